import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pennant.service.importing import limits, scratch, text_table
from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.times import HOUR, MINUTE, SECOND

START = 1_741_089_600


def trades(count=600):
    """Buys lift the price, and several trades share each second."""
    random = np.random.default_rng(0)
    sell = random.random(count) < 0.5
    return pd.DataFrame(
        {
            "id": np.arange(count) + 100,
            "time": START + np.sort(random.integers(0, count // 2, count)),
            "price": 10_000 + np.cumsum(np.where(sell, -1.0, 1.0)),
            "side": np.where(sell, "sell", "buy"),
            "size": random.integers(1, 1_000, count) / 8,
        }
    )


def candles(step, count=30):
    return "time,open,high,low,close,volume\n" + "".join(
        f"{START // 86_400 * 86_400 + n * step},10,12,9,11,5\n" for n in range(count)
    )


def csv(frame):
    return frame.to_csv(index=False, float_format="%.3f")


@pytest.mark.parametrize("order", ["sorted", "shuffled", "newest first", "newest first, no ids"])
def test_a_file_in_many_blocks_gives_the_same_bars(pennant, write, monkeypatch, order):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(scratch, "_PIECE_ROWS", 1_024)
    ticks = trades(6_000)
    rows = {"sorted": ticks, "shuffled": ticks.sample(frac=1, random_state=0)}.get(
        order, ticks[::-1]
    )
    pennant("import", write(csv(rows.drop(columns="id") if "no ids" in order else rows)))
    truth = ticks.assign(time=ticks["time"] * SECOND, side=np.where(ticks["side"] == "buy", 1, -1))
    stored = pennant.store.bars("BTCUSDT", MINUTE, 0, 2**62)
    pd.testing.assert_frame_equal(stored, bars_from_ticks(truth, MINUTE), check_exact=True)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_blocks_are_never_cut_inside_a_row(pennant, write, monkeypatch, line_end, encoding):
    monkeypatch.setattr(text_table, "_BLOCK_BYTES", 1_001)
    ticks = trades(200).assign(note='a "b"' if line_end == "\r" else 'é\nb\n"c"\nd')
    text = ticks.to_csv(index=False, lineterminator=line_end)
    pennant("import", write(text.encode(encoding)), "--encoding", encoding)
    assert pennant.ticks()["size"].tolist() == ticks["size"].tolist()


@pytest.mark.parametrize("ids", ["numbers", "text", "row numbers", "none"])
def test_overlapping_files_do_not_double_the_volume(pennant, write, ids):
    ticks = trades()
    for number, rows in enumerate((ticks[:400], ticks[251:])):
        spelled = {
            "numbers": rows["id"],
            "text": "f7-" + rows["id"].astype(str),
            "row numbers": np.arange(len(rows)),
            "none": None,
        }
        write(csv(rows.assign(id=spelled[ids])), f"BTCUSDT/{number}.csv")
    pennant("import", "BTCUSDT")
    assert pennant.ticks()["size"].tolist() == ticks["size"].tolist()


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_that_lost_its_seconds_adds_nothing(pennant, write, order):
    ticks = trades()[30:].drop(columns="id")
    for rows in [ticks, ticks.assign(time=ticks["time"] // 60 * 60)][::order]:
        pennant("import", write(csv(rows)))
    assert pennant.ticks()["size"].tolist() == ticks["size"].tolist()


@pytest.mark.parametrize("prefix", ["", "f7-"])
def test_a_repeated_id_counts_once(pennant, write, prefix):
    ticks = trades().assign(id=lambda rows: prefix + rows["id"].astype(str))
    assert "7, counted once" in pennant("import", write(csv(pd.concat([ticks, ticks[50:57]]))))
    assert pennant.ticks()["size"].tolist() == ticks["size"].tolist()


def test_ids_that_different_trades_share_drop_nothing(pennant, write):
    ticks = trades().assign(id=7)
    pennant("import", write(csv(pd.concat([ticks[:1], ticks]))))
    assert len(pennant.ticks()) == 601


def test_sides_that_run_against_the_price_must_be_settled(pennant, write):
    ticks = trades()
    path = write(csv(ticks.replace({"buy": "sell", "sell": "buy"})))
    assert "--sides maker" in pennant.refusal("import", path)
    pennant("import", path, "--sides", "maker")
    pennant("import", path, "--sides", "taker", "--symbol", "ASGIVEN")
    bought = (ticks["side"] == "buy").tolist()
    assert (pennant.ticks()["side"] == 1).tolist() == bought
    assert (pennant.ticks("ASGIVEN")["side"] == -1).tolist() == bought


def test_symbols_in_one_file_are_kept_apart(pennant, write):
    path = write(csv(trades().assign(pair=["btc/usdt", "ETH-USDT", "BTCUSDT"] * 200)), "all.csv")
    assert "several symbols" in pennant.refusal("import", path, "--symbol", "SOLUSDT")
    assert "400 rows of other symbols" in pennant("import", path, "--symbol", "ETHUSDT")
    pennant("import", path)
    assert {s.symbol: s.ticks for s in pennant.store.series()} == {"BTCUSDT": 400, "ETHUSDT": 200}


def test_one_symbol_cannot_take_the_files_of_several(pennant, write):
    paths = [write(csv(trades()), name) for name in ("BTCUSDT.csv", "ETHUSDT.csv")]
    assert "different markets" in pennant.refusal("import", *paths, "--symbol", "BTCUSDT")


def test_a_dry_run_says_what_it_understood_and_stores_nothing(pennant, write):
    rows = ["0,5,1,b", "1,0,1,b", "2,NaN,1,s", "3,5,-1,s", "7203,6,2,s"]
    lines = (f"{START + int(row.split(',')[0])},{row.partition(',')[2]}\n" for row in rows)
    assert pennant("import", write("ts,px,qty,side\n" + "".join(lines)), "--dry-run") == (
        "BTCUSDT.csv\n"
        "  columns    time = ts, price = px, size = qty, side = side\n"
        "  times      seconds since 1970\n"
        "  sides      s is a taker's sell\n"
        "  set aside  2 rows with a missing, zero or negative price\n"
        "  set aside  1 row with a missing, zero or negative size\n"
        "  BTCUSDT    2 ticks, 2025-03-04T12:00:00Z to 2025-03-04T14:00:03Z\n"
        "  gaps       1 over 30min, the longest 2h from 2025-03-04T12:00:00Z\n"
        "  repeats    none\n"
    )
    assert [path.name for path in Path().iterdir()] == ["BTCUSDT.csv"]


def test_coarse_candles_import_as_they_are_and_name_the_setting(pennant, write):
    path = write(candles(3_600))
    assert "data.bar" not in pennant("import", path, "--dry-run")
    assert "--set data.bar=1h" in pennant("import", path, "--set", "data.bar=1min")
    assert "--set data.bar=1h" in pennant.refusal("bars", "BTCUSDT", "--set", "data.bar=1min")
    assert len(pennant.bars()) == 30
    assert pennant.bars("BTCUSDT", "--set", "data.bar=6h")["volume"].tolist() == [30] * 5


GOOD = csv(trades())
PACKED = gzip.compress(GOOD.encode())
BAD_FILES = {
    "empty.csv": ("", "no rows"),
    "header.csv": ("time,price,size\n", "no rows"),
    "page.csv": ("<html><body>404 Not Found</body></html>", "no rows"),
    "cut in a row.csv": (GOOD[:-20] + "\n", "line 601 has the wrong number of cells"),
    "cut in a cell.csv": (GOOD[:-3], "stops partway"),
    "zeroed.csv": (GOOD + "\0" * 4_096, "corrupt"),
    "quote.csv": (GOOD.replace("buy", '"buy', 1), "quote"),
    "cut.csv.gz": (PACKED[:-30], "cut short"),
    "flipped.csv.gz": (PACKED[:900] + b"\0\0" + PACKED[902:], ""),
    "cut.zip": (b"PK\3\4 and no more", "cut short"),
    "cut.parquet": (trades().to_parquet()[:-50], "cut short"),
    "cut.json": (trades().to_json(orient="records")[:-1], "cut short"),
    "bomb.parquet": (pd.DataFrame({"time": np.zeros(2_000_000)}).to_parquet(), "100 times"),
    "deep.json": ("[" * 100_000, "corrupt"),
    "sheet.xlsx": ("PK", "cut short"),
    "word.csv": (GOOD + f"\n9,{START},about 5,buy,1\n", "line 603 has 'about 5' as its price"),
    "side.csv": (GOOD + f"9,{START},5,hold,1\n", "'hold' as its side"),
    "far future.csv": (GOOD + "9,57111-01-01,5,buy,1\n", "not a time from 2000 to 2099"),
    "rounded.csv": ("time,price,size\n1.74109E+12,5,1\n", "spreadsheet has rounded"),
    "day numbers.csv": ("time,price,size\n45720.5,5,1\n", "day numbers"),
    "size as price.csv": (
        trades()[["time", "size", "price"]].to_csv(header=False, index=False),
        "jump",
    ),
    "high first.csv": (
        candles(60).replace("10,12,9", "12,9,10").partition("\n")[2],
        "--column low",
    ),
    "weekly.csv": (candles(7 * 86_400), "7d apart"),
    "one candle.csv": (candles(60, 1), "--candle-length"),
    "off the clock.csv": (candles(60).replace("0,10,", "7,10,"), "off the UTC clock"),
    "two markets.csv": (candles(60) + candles(60).replace(",12,", ",13,"), "--column symbol"),
    "mark price.csv": (candles(60).replace(",5\n", ",0\n"), "--series"),
    "rates.csv": (f"calc_time,last_funding_rate\n{START},0.0001\n", "--series"),
    "book.csv": (csv(trades().assign(is_snapshot=False)), "order-book"),
    "venues.csv": (csv(trades().assign(exchange=["a", "b"] * 300)), "mixes exchanges"),
    "path.csv": (csv(trades().assign(symbol="../../x")), "is not a symbol"),
    "simulated.csv": (csv(trades().assign(symbol="SIM.A")), "simulated market"),
    "long.csv": (GOOD + "1," * limits.LINE_BYTES, "limit of 1 MB"),
    "long.json": ('[{"a": "' + "x" * 3 * limits.LINE_BYTES, "limit of 1 MB"),
    "wide.csv": ("1," * 2_000 + "\n", "limit of 1,000 columns"),
    "bomb.csv.gz": (
        gzip.compress(f"{START},5.0000000000,1\n".encode() * 50_000) * 1_000,
        "100 times",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause_and_stores_nothing(pennant, write, name):
    content, cause = BAD_FILES[name]
    refusal = pennant.refusal("import", write(GOOD), write(content, f"ETHUSDT {name}"))
    assert name in refusal
    assert cause in refusal.partition(name)[2]
    assert pennant.store.series() == []


def test_a_zip_past_the_limit_is_refused_unopened(pennant):
    with zipfile.ZipFile("BTCUSDT.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("BTCUSDT.csv", b"0" * (limits.EXPANSION_FREE_BYTES + 1))
    assert "100 times" in pennant.refusal("import", "BTCUSDT.zip")


def test_a_checksum_beside_a_file_must_match(pennant, write):
    write("0" * 64 + "  BTCUSDT.csv", "BTCUSDT.csv.CHECKSUM")
    assert "does not match" in pennant.refusal("import", write(GOOD))


def test_a_file_cannot_drive_the_terminal(pennant, write):
    assert "\x1b" not in pennant("import", write(GOOD, "BTCUSDT \x1b[2J.csv"))
    assert "\x1b" not in pennant.refusal("import", write(GOOD.replace("price", "\x1b[2J")))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nowhere.csv", "does not exist"),
        ("--symbol ../x", "is not a symbol"),
        ("--symbols ETHUSDT", "hold none of"),
        ("--column cost=size", "the roles are"),
        ("--column price=cost", "its columns are id, time"),
        ("--timezone Mars/Olympus", "is not a time zone"),
        ("--encoding klingon", "is not an encoding"),
        ("--candle-length 7min", "divide a day"),
        ("--series oi", "needs --delay"),
        ("--series ../oi --delay 1h", "cannot name a series"),
        ("--series oi --delay 1h", "Add --column NAME"),
        ("--delay 1h", "need --series"),
        ("--data BTCUSDT.csv", "BTCUSDT.csv is a file"),
        ("--data BTCUSDT.csv/store", "--data is a writable folder"),
    ],
)
def test_a_bad_option_is_explained(pennant, write, words, cause):
    assert cause in pennant.refusal("import", write(GOOD), *words.split())


def test_a_side_series_can_describe_all_coins_and_be_replaced(pennant, write):
    words = "--series", "fear", "--delay", "1h", "--stamp", "known", "--column", "Index"
    path = write("date,index,rank\n2025-03-05,-20,1\n2025-03-04,35.5,2\n2025-03-06,,3\n", "f.csv")
    assert "--all-coins" in pennant.refusal("import", path, *words)
    pennant("import", path, *words, "--all-coins")
    (series,) = pennant.store.side_series()
    assert (series.symbol, series.values.tolist()) == (None, [35.5, -20])
    assert series.known[0] == START * SECOND - 11 * HOUR
    assert "fear         all coins  2025-03-04 01:00" in pennant("data")

    write("date,index\n2025-03-04,36\n", "f.csv")
    assert "--replace" in pennant.refusal("import", path, *words, "--all-coins")
    pennant("import", path, *words, "--all-coins", "--replace")
    assert pennant.store.side_series()[0].values.tolist() == [36]


def test_bars_print_empty_minutes_within_the_range_asked_for(pennant, write):
    pennant("import", write(f"{START},5,1,b\n{START + 1},7,3,s\n{START + 300},6,2,b\n"))
    assert pennant("bars", "btc-usdt", "--end", "2025-03-04T12:02") == (
        "time,open,high,low,close,volume,vwap,trades,signed_volume\n"
        "2025-03-04T12:00:00Z,5,7,5,7,4,6.5,2,-2\n"
        "2025-03-04T12:01:00Z,7,7,7,7,0,,0,0\n"
    )
    assert pennant.bars("BTCUSDT", "--start", "2025-03-04T12:03")["close"].tolist() == [7, 7, 6]
    assert "covers 2025-03-04T12:00" in pennant.refusal("bars", "BTCUSDT", "--start", "2026-01-01")
    assert "it holds BTCUSDT" in pennant.refusal("bars", "ETHUSDT")


def test_data_lists_what_is_held(pennant, write):
    assert "is empty" in pennant("data")
    pennant("import", write(GOOD))
    assert pennant("data").splitlines() == [
        "Symbol   Source  From (UTC)        To                Bar   Ticks  Candles  Missing",
        "BTCUSDT  import  2025-03-04 12:00  2025-03-04 12:05  1min    600        -        -",
    ]


def test_bars_print_numbers_of_any_size_to_fifteen_digits(pennant):
    random = np.random.default_rng(0)
    prices = [1e-4, 9.9e-5, 1e9, 1e15, 0.1 + 0.2, 1234567.890123456, 123456789012345.6]
    prices += [float(f"{10 ** random.uniform(-12, 17):.{n % 17}e}") for n in range(500)]
    times = pd.date_range("2025-01-01", periods=len(prices), freq="min", tz="UTC")
    columns = dict.fromkeys(["open", "high", "low", "close", "volume"], prices)
    pennant.store.add_candles({"BTCUSDT": pd.DataFrame({"time": times, **columns})}, MINUTE, "x")
    printed = [line.split(",")[4] for line in pennant("bars", "BTCUSDT").splitlines()[1:]]
    assert printed == [f"{price:.15g}" for price in prices]
