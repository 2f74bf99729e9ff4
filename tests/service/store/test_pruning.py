import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from pennant.service.config.compute import ComputeSettings
from pennant.service.config.loading import ConfigSource
from pennant.service.store import Claim, Store, claiming
from pennant.strategy.data.bars import bars_from_ticks, nanoseconds
from pennant.strategy.data.simulation import simulate
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, from_datetime, parse_time
from tests.service.backtests.markets import run_backtest
from tests.service.live.harness import EAGER

START = parse_time("2025-01-01")
END = START + 4 * HOUR
CUTOFF = START + 2 * HOUR + 2 * MINUTE
CANDLE = ["time", "open", "high", "low", "close", "volume"]
ADDED_UP = ["volume", "vwap", "signed_volume"]


def between(ticks, start, end):
    times = nanoseconds(ticks["time"])
    return ticks[(times >= start) & (times < end)].reset_index(drop=True)


def record(store, ticks, start=START, end=END, step=25 * MINUTE + SECOND):
    for first in range(start, end, step):
        span = first, min(first + step, end)
        store.record_ticks({"A": between(ticks, *span)}, "binance", span)


def backtest(store, assignments, start, end):
    settings = ConfigSource(assignments=assignments).load().settings_of("threshold")
    return run_backtest(store, (), settings, ComputeSettings(workers=1), start, end)


def prune(store, before=CUTOFF, symbol="A"):
    return sum(iter(lambda: store.prune_ticks(symbol, before), None))


@pytest.fixture
def ticks(make_ticks):
    return make_ticks(60_000, minutes=240)


@pytest.mark.parametrize("candles", [None, MINUTE, 5 * MINUTE, HOUR])
def test_bars_of_any_whole_minutes_read_the_same_after_pruning(store, ticks, candles):
    # The pruned minutes of the bar at the cutoff hold next to none of its volume.
    ticks.loc[ticks["id"].isin(between(ticks, CUTOFF - 2 * MINUTE, CUTOFF)["id"]), "size"] = 1e-9
    record(store, ticks)
    if candles:
        store.add_candles({"A": bars_from_ticks(ticks, candles)[CANDLE]}, candles, "binance")
    lengths = [minutes * MINUTE for minutes in (1, 2, 5, 7, 60, 1440)]
    before = [store.bars("A", bar, START - DAY, END) for bar in lengths]

    assert prune(store) == len(between(ticks, START, CUTOFF))
    assert_frame_equal(store.ticks("A", START, END), between(ticks, CUTOFF, END))
    for bar, old in zip(lengths, before, strict=True):
        new = store.bars("A", bar, START - DAY, END)
        assert np.array_equal(new.pop("from_ticks"), nanoseconds(new["time"]) >= CUTOFF)
        rounded = ADDED_UP if bar > MINUTE else []
        exact = new.columns.drop(rounded)
        assert_frame_equal(new[exact], old[exact], check_exact=True)
        assert_frame_equal(new[rounded], old[rounded], rtol=1e-12, atol=1e-12)


def test_coverage_stays_true_and_the_files_go(store, ticks):
    record(store, ticks, end=START + HOUR + 30 * SECOND, step=DAY)
    record(store, ticks, start=START + 90 * MINUTE, step=DAY)
    downtime = START + HOUR + 30 * SECOND, START + 90 * MINUTE
    prune(store)
    assert store.missing("A", START, END) == [downtime]
    assert store.missing("A", START, END, ticks=True) == [
        (START, START + HOUR),
        (downtime[0], CUTOFF),
    ]
    assert list(store.root.glob("market/*"))
    prune(store, END)
    assert not list(store.root.glob("market/*"))
    assert store.series()[0].ticks == len(between(ticks, START + HOUR, downtime[0]))
    with pytest.raises(PennantError, match="1min candles"):
        store.bars("A", 30 * SECOND, CUTOFF, END)


@pytest.mark.parametrize("source", ["import", "binance"])
@pytest.mark.parametrize("comes_first", [True, False])
def test_ticks_that_were_imported_or_downloaded_are_never_pruned(store, ticks, source, comes_first):
    theirs = between(ticks, START + 30 * MINUTE + 20 * SECOND, START + HOUR + 20 * SECOND)
    steps = [lambda: record(store, ticks), lambda: store.add_ticks({"A": theirs}, source)]
    for step in steps[::-1] if comes_first else steps:
        if comes_first and store.series():  # The exchange must first prove to be the same market.
            store.add_candles({"A": bars_from_ticks(theirs, MINUTE)[1:-1]}, MINUTE, "binance")
        step()
    prune(store, END)
    whole_minutes = between(ticks, START + 30 * MINUTE, START + 61 * MINUTE)
    assert_frame_equal(store.ticks("A", START, END), whole_minutes)


def test_pruned_ticks_can_be_brought_back_and_then_stay(store, ticks):
    record(store, ticks)
    prune(store, END)
    store.add_ticks({"A": ticks}, "import")
    assert prune(store, END) == 0
    assert_frame_equal(store.bars("A", HOUR, START, END), bars_from_ticks(ticks, HOUR))


def test_ticks_stay_where_finer_candles_would_hide_their_bars(store, ticks):
    record(store, ticks)
    seconds = bars_from_ticks(between(ticks, START, START + HOUR), SECOND)[CANDLE]
    store.add_candles({"A": seconds}, SECOND, "binance")
    before = store.bars("A", MINUTE, START, END).drop(columns="from_ticks")
    assert prune(store, END) == len(between(ticks, START + HOUR, END))
    assert_frame_equal(store.bars("A", MINUTE, START, END)[before.columns], before)


def test_what_a_running_backtest_reads_is_pruned_only_after_it(store, ticks):
    record(store, ticks)
    with claiming(store.root, Claim("a backtest", ["A"], START + HOUR)):
        assert prune(store) == len(between(ticks, START + HOUR, CUTOFF))
    assert prune(store) == len(between(ticks, START, START + HOUR))


@pytest.mark.parametrize("bar", ["1min", "5min"])
def test_a_backtest_trades_pruned_bars_as_candles_and_later_ticks_as_ticks(store, tmp_path, bar):
    start, cutoff, end = START + 4 * HOUR, START + 10 * HOUR + 2 * MINUTE, START + 16 * HOUR
    ticks, settings = simulate(START, end, coins=2, edge=3), (*EAGER, f"data.bar={bar}")
    store.record_ticks(ticks, "simulated", (START, end))
    assert all(prune(store, cutoff, symbol) for symbol in ticks)
    trades = backtest(store, settings, start, end).trades

    candles = Store(tmp_path / "candles")
    minutes = {symbol: bars_from_ticks(rows, MINUTE) for symbol, rows in ticks.items()}
    candles.add_candles(minutes, MINUTE, "simulated")

    def early(trades):
        return [
            (trade.signal_time, trade.sell_signal_time, trade.reason, round(trade.net_return, 9))
            for trade in trades
            if from_datetime(trade.sell_signal_time) < cutoff - 10 * MINUTE
        ]

    assert early(trades) == early(backtest(candles, settings, start, end).trades)
    assert len(early(trades)) >= 5
    assert any(from_datetime(trade.entry_time) % MINUTE for trade in trades[len(early(trades)) :])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [(["store.keep_ticks=1h"], "at least 1d"), (["store.keep_ticks=9d", "data.bar=30s"], "whole")],
)
def test_a_retention_that_would_lose_too_much_is_refused(settings, complaint):
    with pytest.raises(PennantError, match=f"store.keep_ticks.*{complaint}"):
        ConfigSource(assignments=tuple(settings)).load()
