"""The same three trades, and the same three candles, in the ways that people save them."""

import bz2
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pennant.service.importing.file_names import symbol_in
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import parse_time

PLAIN = """\
time,price,size,side
1741089600000,1200.5,0.25,buy
1741089630000,1201,1500,buy
1741089660000,1199.25,2,sell
"""
EPOCHS = "1741089600000", "1741089630000", "1741089660000"
TRADES = [
    [parse_time("2025-03-04T12:00:00"), 1200.5, 0.25, 1],
    [parse_time("2025-03-04T12:00:30"), 1201, 1500, 1],
    [parse_time("2025-03-04T12:01:00"), 1199.25, 2, -1],
]
FRAME = pd.read_csv(io.StringIO(PLAIN))
HEADER, *LINES = PLAIN.splitlines(keepends=True)


def stored(pennant):
    ticks = pennant.ticks()
    return ticks.assign(time=nanoseconds(ticks["time"])).astype(object).iloc[:, :4].values.tolist()


def with_times(*times):
    text = PLAIN
    for epoch, time in zip(EPOCHS, times, strict=True):
        text = text.replace(epoch, time)
    return text


def with_dates(spelling, hours=0):
    times = pd.to_datetime(FRAME["time"], unit="ms") + pd.Timedelta(hours=hours)
    return with_times(*times.dt.strftime(spelling))


def with_sides(name, buy, sell):
    return PLAIN.replace("buy", buy).replace("sell", sell).replace("side", name)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


TEXTS = {
    "plain": PLAIN,
    "a BOM and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "CR": "A title\r" + PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "a title and details": "Trades of 2025, part 1\nExported,2025-03-05\n\n" + PLAIN,
    "blank rows": PLAIN.replace("buy\n", "buy\n\n  \n,,,\n"),
    "units and a total": HEADER + "ms,USDT,BTC,\n" + "".join(LINES) + "Total,,1502.25,\n",
    "files joined end to end": HEADER + LINES[0] + HEADER + LINES[1] + LINES[2],
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", " "),
    "padding": PLAIN.replace(",", ", "),
    "decimal commas": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": "".join(LINES).replace(",", ";").replace(".", ","),
    "thousands": PLAIN.replace("1200.5", '"$1,200.5"').replace("1500", '"1,500"'),
    "thousands points": PLAIN.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "quotes and a note": FRAME.assign(note='two\nlines, "here"').to_csv(quoting=1),
    "a trailing separator": HEADER + "".join(LINES).replace("\n", ",\n"),
    "a header that is not UTF-8": PLAIN.replace("price", "price/价格").encode("gbk"),
    "other names and order": FRAME.set_axis(["Trade Time (UTC)", "PX", "Qty", "Direction"], axis=1)
    .iloc[:, ::-1]
    .to_csv(index=False),
    "an amount that is the cost": FRAME.rename(columns={"size": "volume"})
    .assign(amount=FRAME["price"] * FRAME["size"])
    .to_csv(index=False),
    "newest first": HEADER + "".join(LINES[::-1]),
    "unsorted": HEADER + LINES[1] + LINES[2] + LINES[0],
    "seconds": with_times("1741089600", "1741089630.0", "1741089660"),
    "mixed units": with_times("1741089600", "1741089630000000", "1741089660000000000"),
    "ISO": with_dates("%Y-%m-%d %H:%M:%S"),
    "ISO to the picosecond": with_dates("%Y-%m-%dT%H:%M:%S.000000000000Z"),
    "an offset": with_dates("%Y-%m-%dT%H:%M:%S+05:30", 5.5),
    "mixed zones": with_times("2025-03-04 12:00Z", "2025-03-04 07:00:30 -0500", "2025-03-04 12:01"),
    "month names": with_dates('"%b %d, %Y %I:%M:%S %p"'),
    "BitMEX": with_dates("%Y-%m-%dD%H:%M:%S.%f000"),
    "a zone's short name": with_dates("%Y-%m-%d %H:%M:%S EST", -5),
    "Go": with_dates("%Y-%m-%d %H:%M:%S +0100 CET", 1),
    "Java": with_dates("%Y-%m-%dT%H:%M:%S+01:00[Europe/Paris]", 1),
    "JavaScript": with_dates("%a %b %d %Y %H:%M:%S GMT+0900 (Japan Standard Time)", 9),
    "dotted dates under an unknown name": with_dates("%Y.%m.%d %H:%M:%S").replace("time", "Zeit"),
    "a column of zones that are UTC": FRAME.assign(tz="UTC").to_csv(),
    "a cost beside a size of unknown name": FRAME.rename(columns={"size": "Filled"})
    .assign(Amount=FRAME["price"] * FRAME["size"])
    .to_csv(index=False),
    "thousands as K": PLAIN.replace("1500", "1.50K"),
    "a coin that looks like a pair": FRAME.assign(fee_coin="FDUSD", base="BTC").to_csv(),
    "a short maker flag": with_sides("is_maker", "false", "true"),
    "packed": with_dates("%Y%m%d%H%M%S"),
    "date and time apart": with_dates("%Y.%m.%d,%H:%M:%S").replace("time", "<DATE>,<TIME>"),
    "a rounded count beside dates": with_dates("1.74109E+12,%Y-%m-%d %H:%M:%S").replace(
        "time", "timestamp,datetime"
    ),
    "letters": with_sides("side", "B", "s"),
    "True for a sell": with_sides("side", "False", "True"),
    "a maker flag": with_sides("isBuyerMaker", "0", "1"),
    "a taker flag": with_sides("is_buy", "TRUE", "FALSE"),
    "signs": with_sides("side", "1", "-1"),
    "the maker's side, so named": with_sides("maker_side", "SELL", "BUY"),
    "an unknown name for the side": with_sides("Richtung", "Buy", "Sell"),
}
RECORDS = FRAME.to_dict("records")
FILES = {
    "csv.gz": gzip.compress(PLAIN.encode()),
    "CSV.bz2": bz2.compress(PLAIN.encode()),
    "csv.zst": pa.compress(PLAIN.encode(), "zstd", asbytes=True),
    "zip": zipped({"a/1.csv": HEADER + LINES[0], "2.csv": PLAIN, "__MACOSX/._2.csv": "\0"}),
    "parquet.zip": zipped({"trades.parquet": FRAME.to_parquet()}),
    "parquet": FRAME.assign(time=pd.to_datetime(FRAME["time"], unit="ms", utc=True))
    .astype({"side": "category", "price": "float32"})
    .set_index("time")
    .tz_convert("Asia/Tokyo")
    .to_parquet(),
    "json": json.dumps(RECORDS, indent=2),
    "jsonl": "\n".join(map(json.dumps, RECORDS)),
    "python.json": json.dumps([row | {"fee": float("nan"), "wei": 10**20} for row in RECORDS])[:-1]
    + ",]",
    "commas.jsonl": "".join(json.dumps(row) + ",\n" for row in RECORDS),
    "ccxt.jsonl": "\n".join(json.dumps(row | {"fees": [{"cost": 1}]}) for row in RECORDS),
    "reply.json": json.dumps({"code": 0, "result": {"list": RECORDS}}),
    "binance.json": json.dumps(
        [
            {"a": n, "p": str(p), "q": str(q), "f": n, "l": n, "T": t, "m": s == "sell", "M": True}
            for n, (t, p, q, s) in enumerate(FRAME.itertuples(index=False))
        ]
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_is_read_however_it_was_saved(pennant, write, name):
    pennant("import", write(TEXTS[name]))
    assert stored(pennant) == TRADES


@pytest.mark.parametrize("suffix", FILES)
def test_every_container_is_read(pennant, write, suffix):
    pennant("import", write(FILES[suffix], f"BTCUSDT.{suffix}"))
    assert stored(pennant) == TRADES


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (with_dates("%d/%m/%Y %H:%M:%S"), "--date-order dmy"),
        (with_dates("%m/%d/%y %I:%M:%S %p"), "--date-order mdy"),
        (with_dates("%Y-%m-%d %H:%M:%S", 8).replace("time", "Time(UTC+8)"), "--timezone +08:00"),
        (with_dates("%Y-%m-%d %H:%M:%S", 9).replace("time", "Local time"), "--timezone Asia/Tokyo"),
        ("Times in CET\n" + with_dates("%Y-%m-%d %H:%M:%S", 1), "--timezone Europe/Paris"),
        (
            with_dates("%Y-%m-%d,%H:%M:%S", -5).replace("time", "Date (EST),Time"),
            "--timezone America/New_York",
        ),
        (
            with_dates("%Y-%m-%d %H:%M:%S,JST", 9).replace("time", "time,timezone"),
            "--timezone Asia/Tokyo",
        ),
        (PLAIN.replace("1201", "1201 €").encode("cp1252"), "--encoding cp1252"),
        (PLAIN.replace("price", "Kurs"), "--column price=Kurs"),
        (
            PLAIN.replace("side", "side,price").replace("y\n", "y,1\n").replace("l\n", "l,1\n"),
            "--column price=2",
        ),
        (PLAIN.encode("utf-16"), "--encoding utf-16"),
        (PLAIN + "1741089670000,#VALUE!,1,buy\n", "--skip-bad-rows"),
    ],
)
def test_what_a_file_cannot_tell_is_asked_for_by_name(pennant, write, content, option):
    assert option.split()[0] in pennant.refusal("import", write(content))
    pennant("import", write(content), *option.split())
    assert stored(pennant) == TRADES


@pytest.mark.parametrize(
    ("header", "ours", "other"),
    [("product", "BTC-USDT", "ETH-USDT"), ("base,quote", "BTC,USDT", "BTC,EUR")],
)
def test_markets_are_kept_apart_whatever_names_them(pennant, write, header, ours, other):
    rows = [f"{ours},{line}" for line in LINES] + [f"{other},1741089610000,1100,1,buy\n"]
    pennant("import", write(f"{header},{HEADER}" + "".join(rows)))
    assert stored(pennant) == TRADES
    assert len(pennant.store.series()) == 2


@pytest.mark.parametrize("time", ["1741090000000", "1.7410897E+12", "00:30.0"])
def test_times_that_a_spreadsheet_spoiled_are_refused(pennant, write, time):
    assert "spreadsheet" in pennant.refusal("import", write(HEADER + f"{time},1,1,buy\n" * 30))


@pytest.mark.parametrize(
    "time", ["03-04 12-30-00", "03-04 12:00 CST", "03-04 12.30", "02-30 12:00"]
)
def test_a_time_that_is_not_clear_is_never_read_as_another(pennant, write, time):
    assert "as its time" in pennant.refusal("import", write(HEADER + f"2025-{time},1,1,buy\n"))


def test_a_lone_comma_in_a_number_is_not_guessed(pennant, write):
    path = write("time;price;size\n1741089600;1,234;2\n")
    assert "--decimal" in pennant.refusal("import", path)
    pennant("import", path, "--decimal", "comma")
    assert pennant.ticks()["price"].tolist() == [1.234]


def test_a_late_date_settles_the_order_of_all(pennant, write):
    pennant("import", write("time,price,size\n" + "03/04/2025,1,1\n" * 3_000 + "13/04/2025,1,1\n"))
    assert pennant.ticks()["time"].iloc[0] == pd.Timestamp("2025-04-03", tz="UTC")


def test_the_hour_that_comes_twice_is_told_apart_by_order(pennant, write):
    rows = [f"2024-11-03 {clock},1,1\n" for clock in ("00:50", "01:10", "01:50", "01:10", "02:00")]
    zone = "--timezone", "America/New_York"
    assert "came twice" in pennant.refusal("import", write("".join(rows[:2])), *zone)
    pennant("import", write("".join(rows)), *zone)
    clocks = pennant.ticks()["time"].dt.strftime("%H:%M").tolist()
    assert clocks == ["04:50", "05:10", "05:50", "06:10", "07:00"]


@pytest.mark.parametrize("order", ["blocks", "blocks, newest first", "mixed"])
def test_each_coin_of_a_file_has_the_repeated_hour_of_its_own(pennant, write, order):
    hours = pd.date_range("2024-10-26T22:00Z", periods=6, freq="h")
    clocks = hours.tz_convert("Europe/Berlin").strftime("%Y-%m-%d %H:%M")
    pairs = [(coin, n) for coin in ("BTCUSDT", "ETHUSDT") for n in range(6)]
    pairs = {"blocks": pairs, "mixed": sorted(pairs, key=lambda p: p[1])}.get(order, pairs[::-1])
    rows = "".join(f"{clocks[n]},{coin},{f'{100 + n},' * 4}1\n" for coin, n in pairs)
    path = write("time,symbol,open,high,low,close,volume\n" + rows, "both.csv")
    pennant("import", path, "--timezone", "Europe/Berlin")
    for coin in ("BTCUSDT", "ETHUSDT"):
        bars = pennant.bars(coin, "--set", "data.bar=1h")
        assert pd.to_datetime(bars["time"]).tolist() == hours.tolist()
        assert bars["close"].tolist() == list(range(100, 106))


def test_one_coins_block_does_not_place_anothers_repeated_hour(pennant, write):
    rows = [
        f"2024-11-03 {t},{coin},1,1\n"
        for coin in ("BTCUSDT", "ETHUSDT")
        for t in ("00:50", "01:10")
    ]
    path = write("time,symbol,price,size\n" + "".join(rows), "both.csv")
    assert "came twice" in pennant.refusal("import", path, "--timezone", "America/New_York")


def test_nanoseconds_survive_a_row_that_is_not_plain(pennant, write):
    pennant("import", write("time,price,size\n1741089600000000001,1,1\nTotal,,1\n"))
    assert stored(pennant)[0][0] == 1741089600000000001


def test_negative_sizes_are_sells_where_they_are_common(pennant, write):
    rows = "".join(f"{1741089600 + n},5,{size}\n" for n, size in enumerate([1, -2, -3, 4, -5]))
    pennant("import", write("mts,price,amount\n" + rows))
    assert [row[2:] for row in stored(pennant)] == [[1, 1], [2, -1], [3, -1], [4, 1], [5, -1]]


CANDLES = pd.DataFrame(
    {
        "time": 1741089600 + np.array([0, 60, 180]),
        "open": [10, 11, 12],
        "high": [12, 13, 12.5],
        "low": [9, 10.5, 11],
        "close": [11, 12, 11.5],
        "volume": [5, 6, 7],
    }
)
COST = CANDLES["volume"] * CANDLES["close"]
CANDLE_TEXTS = {
    "no header": CANDLES.assign(trades=3).to_csv(index=False, header=False),
    "Coinbase": CANDLES.iloc[:, [0, 3, 2, 1, 4, 5]].to_csv(index=False, header=False),
    "Bitfinex": CANDLES.iloc[:, [0, 1, 4, 2, 3, 5]].to_csv(index=False, header=False),
    "KuCoin": CANDLES.iloc[:, [0, 1, 4, 2, 3, 5]].assign(c=COST).to_csv(index=False, header=False),
    "OKX": CANDLES.assign(a=COST, b=COST, done=1).to_csv(index=False, header=False),
    "letters": CANDLES.set_axis(list("tohlcv"), axis=1).to_csv(),
    "empty minutes": CANDLES.to_csv(index=False) + "1741089720,NaN,NaN,NaN,NaN,NaN\n",
    "volumes under each other's names": CANDLES.rename(columns={"volume": "Volume USDT"})
    .assign(**{"Volume BTC": COST})
    .to_csv(),
    "close times": CANDLES.assign(time=CANDLES["time"] + 60)
    .rename(columns={"time": "close_time"})
    .to_csv(),
    "times just short of the turn": CANDLES.assign(time=CANDLES["time"] * 1000 + 59_999).to_csv(),
    "a repeat": CANDLES.iloc[[0, 1, 1, 2]].to_csv(index=False),
}


@pytest.mark.parametrize("name", CANDLE_TEXTS)
def test_candles_are_read_however_they_were_saved(pennant, write, name):
    pennant("import", write(CANDLE_TEXTS[name]))
    bars = pennant.bars()
    assert bars["time"].tolist() == [f"2025-03-04T12:0{minute}:00Z" for minute in range(4)]
    assert bars.iloc[[0, 1, 3], 1:6].values.tolist() == CANDLES.iloc[:, 1:].values.tolist()
    assert bars.iloc[2, 1:6].tolist() == [12, 12, 12, 12, 0]
    assert bars["signed_volume"].isna().all()


@pytest.mark.parametrize("blank", ["NaN", ""])
def test_empty_rows_show_how_long_the_candles_are(pennant, write, blank):
    cells = [",5" if n in (300, 420) else f",{blank}" for n in range(500)]
    rows = "".join(f"{1741089600 + 60 * n}{cell * 5}\n" for n, cell in enumerate(cells))
    assert "498 rows with no prices" in pennant("import", write("t,o,h,l,c,v\n" + rows))
    assert pennant.bars()["volume"].tolist() == [5, *[0] * 119, 5]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("BTC_USDT_USDT-1m-futures.feather", "BTCUSDT"),
        ("Binance_ETHBTC_d.csv", "ETHBTC"),
        ("HUOBI_BTC_USDT.csv", "BTCUSDT"),
        ("1000SHIBUSDT2023-10-10.csv.gz", "1000SHIBUSDT"),
        ("BTCUSD_PERP-aggTrades-2026-05-08.zip", "BTCUSDPERP"),
        ("BTC-USDT-SWAP-trades-2023-11-18.csv", "BTCUSDTSWAP"),
        ("btcusd_1-min_data.csv", "BTCUSD"),
        ("bitstampUSD_1-min_data.csv", None),
        ("trades_btc.csv", None),
        ("entry.csv", None),
        ("BTCUSDT vs ETHUSDT.csv", None),
    ],
)
def test_a_name_gives_its_symbol_only_when_it_is_plain(name, symbol):
    assert symbol_in([name]) == symbol
