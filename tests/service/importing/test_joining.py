"""What happens where files meet each other, or what the store already holds."""

import signal
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, parse_time
from tests.warm_start import run_script

START = parse_time("2025-01-06") // SECOND
OHLCV = ["open", "high", "low", "close", "volume"]


def candles(count=200, step=60):
    closes = 500 + np.cumsum(np.random.default_rng(0).choice([-0.5, 0.5], count))
    opens = np.append(500, closes[:-1])
    prices = {"open": opens, "high": opens + 1, "low": opens - 1, "close": closes}
    return pd.DataFrame({"time": START + step * np.arange(count), **prices, "volume": 10.0})


def csv(rows):
    return rows.to_csv(index=False)


def forming(rows):
    """With its last candle as it was a moment after it opened."""
    rows = rows.copy()
    rows.iloc[-1, 2:] = [rows["open"].iloc[-1]] * 3 + [0.5]
    return rows


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 0, 1, 2), (2, 1, 0, 3)])
def test_candles_saved_while_forming_are_finished_whatever_came_after(pennant, write, order):
    rows = candles(12)
    files = forming(rows[:4]), forming(rows[4:8]), rows[8:], rows
    for n in order:
        pennant("import", write(csv(files[n])))
    assert pennant.bars()[OHLCV].values.tolist() == rows[OHLCV].values.tolist()


def test_joined_downloads_keep_the_finished_candle(pennant, write):
    rows = candles(12)
    pennant("import", write(csv(pd.concat([forming(rows[:4]), rows[3:]]))))
    assert pennant.bars()[OHLCV].values.tolist() == rows[OHLCV].values.tolist()


def test_a_bad_print_does_not_replace_a_stored_candle(pennant, write):
    pennant("import", write(csv(rows := candles(12))))
    rows.loc[5, "high"] *= 10
    assert "contradicts" in pennant.refusal("import", write(csv(rows)))


@pytest.mark.parametrize("volumes", [[0, 7], [0, 0]])
def test_candles_that_moved_with_no_volume_count_as_traded(pennant, write, volumes):
    rows = candles(8, 3_600).assign(volume=volumes * 4)
    pennant("import", write(csv(rows)))
    whole = rows.groupby(rows.index // 4).agg(
        dict(zip(["time", *OHLCV], ["first", "first", "max", "min", "last", "sum"], strict=True))
    )
    bars = pennant.bars("BTCUSDT", "--set", "data.bar=4h")
    assert bars[OHLCV].values.tolist() == whole[OHLCV].values.tolist()
    # They can show another market, and their volume contradicts nothing.
    other = rows.assign(**{name: rows[name] * 1.1 for name in OHLCV[:4]}, volume=0)
    assert "contradicts" in pennant.refusal("import", write(csv(other)))
    pennant("import", write(csv(whole.assign(volume=99))))
    assert "1h, 4h" in pennant("data")


SPOT_NAMES = [
    "Binance_BTCUSDT.csv",
    "BTCUSDT_SPBL.csv",
    "BTC_USDT-1m.csv",
    "spot/BTCUSDT.csv",
    "BTCUSDT_spot.csv",
]
PERPETUAL_NAMES = [
    "BinanceFutures_BTCUSDT.csv",
    "BTCUSDT_UMCBL.csv",
    "BTC_USDT_USDT-1m-futures.csv",
    "futures/um/daily/klines/BTCUSDT/1m/BTCUSDT-1m.csv",
    "BINANCE_BTCUSDT.P, 1.csv",
]


@pytest.mark.parametrize("names", list(zip(SPOT_NAMES, PERPETUAL_NAMES, strict=True)))
@pytest.mark.parametrize("order", [1, -1])
def test_spot_and_perpetuals_of_different_days_never_join(pennant, write, names, order):
    first, second = names[::order]
    write(csv(candles()[:50]), first), write(csv(candles()[100:]), second)
    assert "never share a symbol" in pennant.refusal("import", first, second)
    pennant("import", first)
    assert "never share a symbol" in pennant.refusal("import", second)
    pennant("import", second, "--symbol", "OTHER")


@pytest.mark.parametrize(
    "column",
    [{"symbol": "BTC/USDT:USDT"}, {"exchange": "binance-futures"}, {"market": "swap"}],
)
def test_a_column_can_tell_perpetuals_from_spot(pennant, write, column):
    pennant("import", write(csv(candles()[:50])))
    path = write(csv(candles()[100:].assign(**column)))
    assert "never share a symbol" in pennant.refusal("import", path)


def test_a_title_can_tell_perpetuals_from_spot(pennant, write):
    pennant("import", write(csv(candles()[:50])))
    path = write("Binance USD-M futures\n" + csv(candles()[100:]))
    assert "never share a symbol" in pennant.refusal("import", path)


def test_binances_own_columns_tell_perpetuals_from_spot(pennant, write):
    rows = [f"{n},{500 + n},{1 + n % 3},{n},{n},{START + 60 * n}000,true" for n in range(8)]
    pennant("import", write("".join(f"{row},True\n" for row in rows[:4])))
    assert "never share" in pennant.refusal("import", write("".join(f"{r}\n" for r in rows[4:])))


def test_unmarked_files_join_perpetuals_on_an_overlap_or_the_users_word(pennant, write):
    pennant("import", write(csv(candles()[:50]), "perps/BTCUSDT.csv"))
    pennant("import", write(csv(candles()[40:90])))
    assert "--market perpetual" in pennant.refusal("import", write(csv(candles()[100:])))
    pennant("import", "BTCUSDT.csv", "--market", "perpetual")
    assert "never share" in pennant.refusal("import", "BTCUSDT.csv", "--market", "spot")
    pennant("remove", "--symbol", "BTCUSDT", "--yes")
    pennant("import", "BTCUSDT.csv", "--market", "spot")


def test_a_coin_called_perp_is_not_a_perpetual(pennant, write):
    pennant("import", write(csv(candles()[:50]), "PERP_USDT-1m.csv"))
    pennant("import", write(csv(candles()[100:]), "spot/PERPUSDT.csv"))


def test_bad_prints_are_named_and_stored_as_they_are(pennant, write):
    rows = candles()
    rows.loc[[30, 60, 90, 120, 150], "high"] *= 10
    path = write(csv(rows))
    for report in (pennant("import", path, "--dry-run"), pennant("import", path)):
        assert "suspect candle at 2025-01-06T00:30:00Z" in report
        assert "and 2 more" in report
    assert pennant.bars()["high"].tolist() == rows["high"].tolist()


@pytest.mark.parametrize("commands", [["a b"], ["b a"], ["a", "b"], ["b", "a"], ["hours", "b"]])
def test_a_break_between_files_is_named_once(pennant, write, commands):
    rows = candles()
    after = rows.assign(time=rows["time"] + 40 * 86_400, **{n: rows[n] * 1000 for n in OHLCV[:4]})
    for folder, part in {"a": rows, "b": after, "hours": candles(step=3_600)}.items():
        write(csv(part), f"{folder}/BTCUSDT.csv")
    reports = "".join(pennant("import", *folders.split()) for folders in commands)
    assert reports.count("break at 2025-02-15T00:00:00Z") == 1


def side_file(write, *times):
    return write("time,value\n" + "".join(f"{time},{parse_time(time) % 7}\n" for time in times))


def known(pennant):
    return pennant.store.side_series()[0].known.tolist()


SERIES = "--series", "flow", "--delay", "1min"
PERIODS = {
    "hours": ("T00 T01 T02", "T01 T02 T03"),
    "hours, some missing": ("T00 T01 T02 T09 T10", "T01 T02 T03 T10 T11"),
    "a pace that slows": (
        "T00 T01 T02 T03 T04 T08 T12 T16 T20",
        "T01 T02 T03 T04 T08 T12 T16 T20 2025-01-07",
    ),
    "no pace": ("T00 T03 T05 T10", "T03 T05 T10 T15"),
    "months": ("2025-01-01 2025-02-01 2025-03-01", "2025-02-01 2025-03-01 2025-04-01"),
}


@pytest.mark.parametrize("name", PERIODS)
def test_a_period_stamped_at_its_start_is_used_only_after_its_end(pennant, write, name):
    starts, ends = (text.replace("T", "2025-01-06T").split() for text in PERIODS[name])
    path = side_file(write, *(pd.Timestamp(start).isoformat() for start in starts))
    assert "--stamp start" in pennant.refusal("import", path, *SERIES)
    pennant("import", path, *SERIES, "--stamp", "start")
    assert known(pennant) == [parse_time(end) + MINUTE for end in ends]
    pennant("import", path, *SERIES, "--stamp", "known", "--replace")
    assert known(pennant) == [parse_time(start) + MINUTE for start in starts]


def test_a_delay_of_a_whole_period_needs_no_stamp_and_a_month_is_31_days(pennant, write):
    days = [f"2025-01-{day:02}" for day in (6, 7, 8, 9, 10, 13, 14)]
    pennant("import", side_file(write, *days), "--series", "flow", "--delay", "1d")
    assert known(pennant) == [parse_time(day) + DAY for day in days]
    words = "import", side_file(write, "2025-02-01", "2025-03-01"), "--series", "m", "--delay"
    assert "--stamp" in pennant.refusal(*words, "30d")
    pennant(*words, "31d")


def test_later_rows_keep_the_stamp_of_their_series(pennant, write):
    path = side_file(write, "2025-01-06T00:00")
    assert "--stamp known" in pennant.refusal("import", path, *SERIES)
    assert "one row" in pennant.refusal("import", path, *SERIES, "--stamp", "start")
    side_file(write, "2025-01-06T00:00", "2025-01-06T01:00")
    pennant("import", path, *SERIES, "--stamp", "start")
    side_file(write, "2025-01-06T02:00")
    assert "--replace" in pennant.refusal("import", path, *SERIES, "--stamp", "known")
    pennant("import", path, *SERIES)
    assert known(pennant) == [START * SECOND + n * HOUR + MINUTE for n in (1, 2, 3)]


def test_a_store_with_no_labels_opens_unchanged_and_takes_more(pennant, write):
    pennant("import", write(csv(candles()[:50])))
    pennant(
        "import",
        side_file(write, "2025-01-06T00:00", "2025-01-06T01:00"),
        *SERIES,
        "--stamp",
        "known",
    )
    before = pennant("data"), known(pennant)
    with sqlite3.connect("pennant-data/catalogue.sqlite") as db:
        db.execute("DROP TABLE labels")  # As the first release left it.
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    assert (pennant("data"), known(pennant)) == before

    path = side_file(write, "2025-01-06T02:00")
    assert "--stamp known" in pennant.refusal("import", path, *SERIES)
    assert "--replace" in pennant.refusal("import", path, *SERIES, "--stamp", "start")
    pennant("import", path, *SERIES, "--stamp", "known")
    assert known(pennant)[:2] == before[1]
    path = write(csv(candles()[100:]), "futures/BTCUSDT.csv")
    assert "--market perpetual" in pennant.refusal("import", path)
    pennant("import", path, "--market", "perpetual")


def test_longer_candles_that_agree_vouch_for_the_market_too(pennant, write):
    pennant("import", write(csv(rows := candles())))
    totals = dict(zip(rows, ["first", "first", "max", "min", "last", "sum"], strict=True))
    pennant("import", write(csv(rows.groupby(rows.index // 5).agg(totals)), "perps/BTCUSDT.csv"))
    assert "never share" in pennant.refusal("import", "BTCUSDT.csv", "--market", "spot")


KILLED = """
import os, signal, sys, tempfile
from pennant.service.cli import main
from pennant.service.importing import importer
from pennant.service.store import parts
setattr({"reading": importer, "storing": parts.WritableParts}[sys.argv[1]], sys.argv[2],
        lambda *_: os.kill(os.getpid(), signal.SIGKILL))
assert tempfile.gettempdir() == os.environ["TMPDIR"]
main(["import", "BTCUSDT.csv"])
"""


@pytest.mark.parametrize("moment", ["reading _store", "storing commit"])
def test_a_killed_import_leaves_nothing_behind_for_good(pennant, write, moment):
    write(csv(candles(20_000)))
    (temporary := Path("temporary")).mkdir()
    code, _ = run_script(KILLED, *moment.split(), TMPDIR=str(temporary.resolve()))
    assert code == -signal.SIGKILL
    pennant("import", write(csv(candles(3))))
    left = {path.name for path in Path().rglob("*")} - {"market"}
    assert left == {"BTCUSDT.csv", "temporary", "pennant-data", "catalogue.sqlite"}
