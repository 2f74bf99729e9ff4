import sqlite3

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pennant.service.store import Series
from pennant.strategy.data.bars import (
    BAR_COLUMNS,
    bars_at,
    bars_from_ticks,
    coarsen,
    nanoseconds,
    timestamps,
)
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, parse_time

START = parse_time("2025-01-01")
END = START + DAY


def candles_of(ticks, bar=MINUTE):
    return bars_from_ticks(ticks, bar)[["time", "open", "high", "low", "close", "volume"]]


def assert_holds(store, ticks, bar=MINUTE):
    stored = store.bars("A", bar, START, END)
    assert_frame_equal(stored, bars_at(ticks, bar), check_exact=True)


def test_a_store_that_does_not_exist_reads_as_empty_and_stays_absent(store):
    assert store.series() == store.side_series() == []
    assert list(store.bars("A", MINUTE, START, END)) == BAR_COLUMNS
    assert store.ticks("A", START, END).empty
    assert store.missing("A", START, END) == [(START, END)]
    assert store.side_revision() == 0
    assert not store.root.exists()


@pytest.mark.parametrize("kind", ["Int64", float])
def test_a_ticks_missing_side_id_and_count_are_stored_as_unknown(store, kind):
    whole = {"time": timestamps(START + np.arange(3)), "price": 10.0, "size": 1.0}
    patchy = {"side": [1, None, -1], "id": [7, None, 9], "trades": [2, None, 3]}
    store.add_ticks({"A": pd.DataFrame(patchy, dtype=kind).assign(**whole)}, "import")
    stored = store.ticks("A", START, END)[list(patchy)].to_dict("list")
    assert stored == {"side": [1, 0, -1], "id": [7, -1, 9], "trades": [2, 1, 3]}


def test_a_newer_format_is_refused(store, make_ticks):
    store.add_ticks({"A": make_ticks()}, "import")
    with sqlite3.connect(store.root / "catalogue.sqlite") as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(PennantError, match=r"format version 2.*upgrade"):
        store.series()


def test_ticks_come_back_as_they_went_in(store, make_ticks):
    ticks = make_ticks(150_000, minutes=600)
    store.add_ticks({"A": ticks.sample(frac=1, random_state=0)}, "binance")
    times = nanoseconds(ticks["time"])
    hour = ticks[(times >= START + 4 * HOUR) & (times < START + 5 * HOUR)]
    stored = store.ticks("A", START + 4 * HOUR, START + 5 * HOUR)
    assert_frame_equal(stored, hour.reset_index(drop=True), check_exact=True)
    assert store.series() == [
        Series("A", "binance", START, START + 10 * HOUR, True, MINUTE, 150_000, 0)
    ]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_bars_are_exact_however_the_ticks_arrive(store, make_ticks, seed, has_ids):
    ticks = make_ticks(seed=seed).drop(columns=[] if has_ids else ["id"])
    random = np.random.default_rng(seed)
    cuts = [0, *np.sort(random.choice(len(ticks), 11, replace=False)), len(ticks)]
    for n in random.permutation(12):
        store.add_ticks({"A": ticks[cuts[n] : cuts[n + 1] + random.integers(0, 50)]}, "import")
    for bar in (MINUTE, 5 * MINUTE, 10 * SECOND, 90 * SECOND):
        assert_holds(store, ticks, bar)


def test_a_straggler_takes_its_place(store, make_ticks):
    ticks = make_ticks()
    store.add_ticks({"A": ticks.drop(index=[5, 700])}, "binance")
    store.add_ticks({"A": ticks.loc[[5, 700]]}, "binance")
    assert_holds(store, ticks)


def test_a_tick_with_no_real_price_is_not_stored(store, make_ticks):
    ticks = make_ticks(5)
    store.add_ticks({"A": ticks.assign(price=[1, 0, -1, np.nan, 2])}, "binance")
    assert store.ticks("A", START, END)["price"].tolist() == [1, 2]


def test_adding_the_same_again_changes_no_byte(store, make_ticks):
    ticks = make_ticks(20_000)
    contents = []
    for _ in range(2):
        store.add_ticks({"A": ticks, "B": ticks.drop(columns="id")}, "import")
        store.add_candles({"A": candles_of(ticks)}, MINUTE, "import")
        contents.append({p: p.read_bytes() for p in store.root.rglob("*") if p.is_file()})
    assert contents[0] == contents[1]


def test_trades_and_their_aggregates_count_once(store, make_ticks):
    aggregates = make_ticks()
    trades = aggregates.loc[aggregates.index.repeat(2)].assign(id=np.arange(4_000) + 10**9)
    store.add_ticks({"A": aggregates[:1_500]}, "import")
    store.add_ticks({"A": trades.assign(size=trades["size"] / 2)[1_002:]}, "import")
    assert store.ticks("A", START, END)["size"].sum() == pytest.approx(aggregates["size"].sum())


def test_the_same_trades_at_another_precision_count_once(store, make_ticks):
    ticks = make_ticks()
    store.add_ticks({"A": ticks}, "import")
    rounded = ticks.assign(time=ticks["time"].dt.floor("s")).drop(columns="id")
    store.add_ticks({"A": rounded}, "import")
    assert_holds(store, ticks)


def test_ticks_win_over_candles_in_either_order(store, make_ticks):
    ticks = make_ticks()
    store.add_ticks({"A": ticks}, "import")
    store.add_candles({"A": candles_of(ticks), "B": candles_of(ticks)}, MINUTE, "import")
    store.add_ticks({"B": ticks}, "import")
    assert_holds(store, ticks)
    assert store.bars("B", MINUTE, START, END)["from_ticks"].all()


@pytest.mark.parametrize("bar", [MINUTE, 5 * MINUTE])
def test_ticks_for_part_of_a_candle_do_not_shrink_it(store, make_ticks, bar):
    ticks = make_ticks()
    store.add_candles({"A": candles_of(ticks)}, MINUTE, "import")
    store.add_ticks({"A": ticks[250:1_150]}, "import")
    bars = store.bars("A", bar, START, END)
    assert_frame_equal(bars[list(candles_of(ticks))], candles_of(ticks, bar))
    assert bars["from_ticks"].sum() == {MINUTE: 8, 5 * MINUTE: 1}[bar]


def test_a_candle_that_was_still_forming_is_finished(store, make_ticks):
    ticks = make_ticks()
    store.add_candles({"A": candles_of(ticks[:1_050])}, MINUTE, "import")
    store.add_candles({"A": candles_of(ticks)[10:]}, MINUTE, "import")
    assert_frame_equal(candles_of(ticks), store.bars("A", MINUTE, START, END).iloc[:, :6])


def test_candles_are_coarsened_but_never_refined(store, make_ticks):
    candles = bars_from_ticks(make_ticks(minutes=180), 5 * MINUTE).assign(from_ticks=False)
    store.add_candles({"A": candles}, 5 * MINUTE, "import")
    assert_frame_equal(store.bars("A", HOUR, START + 1, END), coarsen(candles[12:], HOUR))
    with pytest.raises(PennantError, match=r"data\.bar=5min"):
        store.bars("A", MINUTE, START, END)


@pytest.mark.parametrize("stored", ["ticks", "candles", "hours"])
@pytest.mark.parametrize("offered", ["ticks", "candles", "hours"])
def test_another_market_is_refused(store, make_ticks, stored, offered):
    def add(kind, ticks):
        if kind == "ticks":
            return store.add_ticks({"A": ticks}, "import")
        bar = HOUR if kind == "hours" else MINUTE
        return store.add_candles({"A": candles_of(ticks, bar)}, bar, "import")

    spot = make_ticks(minutes=240)
    add(stored, spot)
    before = store.series()
    with pytest.raises(PennantError, match=r"contradicts the stored A.*--data"):
        add(offered, spot.assign(price=spot["price"] * 0.9995, size=spot["size"] * 3))
    assert store.series() == before


def test_even_a_few_rows_can_contradict(store, make_ticks):
    ticks, candles = make_ticks(2), candles_of(make_ticks())[::3]
    store.add_ticks({"A": ticks}, "import")
    store.add_candles({"B": candles}, MINUTE, "import")
    with pytest.raises(PennantError, match="contradicts"):
        store.add_ticks({"A": ticks.assign(price=5.0)}, "import")
    for other in ({"volume": candles["volume"] * 2}, {"close": candles["high"]}):
        with pytest.raises(PennantError, match="contradicts"):
            store.add_candles({"B": candles.assign(**other)}, MINUTE, "import")


def test_one_refused_symbol_undoes_the_whole_call(store, make_ticks):
    ticks = make_ticks(20_000)
    store.add_ticks({"B": ticks}, "import")
    files = set(store.root.rglob("*"))
    with pytest.raises(PennantError):
        store.add_ticks({"A": ticks, "B": ticks.assign(price=5.0)}, "import")
    assert [series.symbol for series in store.series()] == ["B"]
    assert set(store.root.rglob("*")) == files


def test_two_exchanges_are_never_spliced(store, make_ticks):
    store.add_ticks({"A": make_ticks()}, "binance")
    with pytest.raises(PennantError, match=r"comes from binance.*--data"):
        store.add_ticks({"A": make_ticks()}, "kraken")


@pytest.mark.parametrize("sources", [("binance", "import"), ("import", "binance")])
def test_files_and_an_exchange_join_only_where_they_overlap_and_agree(store, make_ticks, sources):
    candles = candles_of(make_ticks())
    store.add_candles({"A": candles[:10]}, MINUTE, sources[0])
    with pytest.raises(PennantError, match=r"not overlap.*--data"):
        store.add_candles({"A": candles[10:]}, MINUTE, sources[1])
    store.add_candles({"A": candles[5:]}, MINUTE, sources[1])
    assert [(series.source, series.candles) for series in store.series()] == [("binance", 20)]


def test_simulated_and_real_data_never_share_a_store(store, make_ticks):
    for symbol, source in (("SIM.A", "import"), ("A", "simulated")):
        with pytest.raises(PennantError, match="simulated market"):
            store.add_ticks({symbol: make_ticks()}, source)
    store.add_ticks({"SIM.A": make_ticks()}, "simulated")
    with pytest.raises(PennantError, match="never share a store"):
        store.add_ticks({"A": make_ticks()}, "import")


def test_a_symbol_cannot_steer_a_path(store, make_ticks):
    with pytest.raises(PennantError, match="not a symbol"):
        store.add_ticks({"../../A": make_ticks()}, "import")


def test_missing_is_what_no_source_has_covered(store, make_ticks):
    store.add_candles({"A": candles_of(make_ticks())}, MINUTE, "binance")
    with store.change("binance") as change:
        change.mark_covered("A", START + HOUR, START + 2 * HOUR, ticks=True)
        change.mark_covered("A", START + 2 * HOUR, START + 3 * HOUR)
    assert store.missing("A", START, END) == [
        (START + 20 * MINUTE, START + HOUR),
        (START + 3 * HOUR, END),
    ]
    assert store.missing("A", START, END, ticks=True) == [
        (START, START + HOUR),
        (START + 2 * HOUR, END),
    ]


def test_only_a_break_in_the_ids_leaves_a_gap_between_appends(store, make_ticks):
    ticks = make_ticks()
    for rows in (ticks[:500], ticks[500:900], ticks[1_000:]):
        store.add_ticks({"A": rows}, "binance")
    times = nanoseconds(ticks["time"])
    assert store.missing("A", times[0], times[-1], ticks=True) == [(times[899] + 1, times[1_000])]


def test_side_rows_are_known_after_their_delay_and_never_change(store):
    def add(values, delay=MINUTE):
        times = timestamps(START + HOUR * np.arange(len(values)))
        with store.change("import") as change:
            change.add_side_rows("oi", None, pd.DataFrame({"time": times, "value": values}), delay)
        return store.side_revision()

    assert 0 < add([1, 2]) == add([1, 2]) < add([1, 2, 3])
    for values, delay in (([1, 5], MINUTE), ([1, 2], HOUR)):
        with pytest.raises(PennantError, match="--replace"):
            add(values, delay)
    (series,) = store.side_series()
    assert (series.name, series.symbol, series.values.tolist()) == ("oi", None, [1, 2, 3])
    assert series.known.tolist() == [START + MINUTE + n * HOUR for n in range(3)]
