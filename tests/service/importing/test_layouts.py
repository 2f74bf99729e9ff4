"""Made-up rows in the layouts of exchanges and tools, and in some that only look like them."""

import io
import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from pennant.service.importing.file_names import symbol_in
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import HOUR, MILLISECOND, MINUTE

START = 1_736_121_600_000  # 2025-01-06, in milliseconds
OHLCV = ["open", "high", "low", "close", "volume"]


def candles(count=30, step=60_000, level=500):
    random = np.random.default_rng(level)
    closes = level + np.cumsum(random.choice([-1.25, -0.5, 0.75, 1.0], count))
    opens = np.append(level, closes[:-1])
    volume = random.integers(1, 400, count) / 8
    return pd.DataFrame(
        {
            "time": START + step * np.arange(count),
            "open": opens,
            "high": np.maximum(opens, closes) + 0.5,
            "low": np.minimum(opens, closes) - 0.25,
            "close": closes,
            "volume": volume,
        }
    )


def dated(rows, spelling="%Y-%m-%d %H:%M:%S", hours=0):
    times = pd.to_datetime(rows["time"], unit="ms") + pd.Timedelta(hours=hours)
    return rows.assign(time=times.dt.strftime(spelling))


def bare(rows, names=None):
    return rows[names.split() if names else list(rows)].to_csv(index=False, header=False)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def assert_holds(pennant, rows, symbol="BTCUSDT", bar=MINUTE):
    bars = pennant.store.bars(symbol, bar, 0, 2**62)
    assert (nanoseconds(bars["time"]) // MILLISECOND).tolist() == rows["time"].tolist()
    np.testing.assert_allclose(bars[OHLCV], rows[OHLCV], rtol=1e-12)


def with_extras(rows):
    return rows.assign(
        end=rows["time"] + 60_000,
        cost=rows["volume"] * rows["close"],
        vwap=rows["close"],
        n=3,
        zero=0,
        x="x",
    )


@pytest.mark.parametrize("share", [0, 0.8, 1])
def test_a_thin_mexc_file_is_not_taken_for_krakens(pennant, write, share):
    rows = candles()
    rows.loc[: 30 * share - 1, "volume"] = 0
    pennant("import", write(bare(with_extras(rows), "time open high low close volume end cost")))
    assert_holds(pennant, rows)


@pytest.mark.parametrize(
    "names",
    [
        "time open high low close vwap volume n",
        "time open high low close volume end",
        "time cost close high low open volume x",
    ],
)
def test_a_shape_that_the_figures_prove_is_read(pennant, write, names):
    pennant("import", write(bare(with_extras(candles()), names)))
    assert_holds(pennant, candles())


@pytest.mark.parametrize(
    "names",
    [
        "time open high low close volume cost x",
        "time close high low open volume",
        "time high low open close volume",
        "time volume open high low close",
        "time open high low close cost volume",
        "time open high low close vwap volume",
        "time open high low close zero volume",
        "x time open high low close volume",
    ],
)
def test_the_advice_for_an_unknown_shape_leads_to_its_candles(pennant, write, names):
    rows = candles().assign(volume=lambda rows: rows["volume"] * 8)
    pennant.advised("import", write(bare(with_extras(rows), names)))
    assert_holds(pennant, rows)


@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.parametrize("lots", ["vary", "are fixed"])
@pytest.mark.parametrize("names", ["time size price", "time size price side", "time price size"])
def test_price_and_size_are_never_exchanged(pennant, write, names, lots, count):
    rows = candles(count).rename(columns={"close": "price", "volume": "size"}).assign(side="b")
    rows = rows if lots == "vary" else rows.assign(size=2)
    (pennant if names == "time price size" else pennant.advised)("import", write(bare(rows, names)))
    assert pennant.ticks()[["price", "size"]].equals(rows[["price", "size"]].astype(float))


@pytest.mark.parametrize("header", [True, False])
def test_a_coin_that_costs_a_few_satoshis_is_one_market(pennant, write, header):
    rows = candles(40).assign(price=[1e-8, 2e-8, 2e-8, 3e-8] * 10, size=7e5 + np.arange(40))
    pennant("import", write(rows[["time", "price", "size"]].to_csv(index=False, header=header)))
    assert pennant.ticks()["price"].tolist() == rows["price"].tolist()


def test_an_id_is_not_a_price_and_an_ask_is_not_a_size(pennant, write):
    rows = candles().assign(id=np.arange(30) + 5_000, side=[1, 2] * 15)
    assert "prove no known" in pennant.refusal("import", write(bare(rows, "time id close")))
    assert "suggests" not in pennant.refusal("import", write(bare(rows, "time low high")))
    pennant.advised("import", write(bare(rows, "time id close volume side")))
    assert pennant.ticks()[["price", "size"]].values.tolist() == rows[OHLCV[3:]].values.tolist()


def test_hours_and_minutes_in_one_file_are_not_all_minutes(pennant, write):
    rows = [candles().assign(interval="1m"), candles(9, 3_600_000)[1:].assign(interval="1h")]
    assert "mixes candle lengths" in pennant.refusal("import", write(pd.concat(rows).to_csv()))


def test_metatraders_ticks_need_the_zone_too(pennant, write):
    path = write("Time,Bid,Ask,Last,Volume\n2025.01.06 02:00:00.000,4,6,5,1\n")
    assert "--timezone" in pennant.refusal("import", path)


def test_prices_that_leap_between_two_markets_are_still_refused(pennant, write):
    rows = candles(40).assign(price=[100, 2_000] * 20, size=1)[["time", "price", "size"]]
    assert "not one market's" in pennant.refusal("import", write(rows.to_csv(index=False)))


@pytest.mark.parametrize("count", [4, 30])
def test_bitmex_buckets_are_stamped_at_the_close_and_open_at_the_last_one(pennant, write, count):
    rows = candles(count)
    rows.loc[::3, "low"] = rows["close"]
    rows.loc[::3, "high"] = rows["close"]
    buckets = dated(rows.assign(time=rows["time"] + 60_000), "%Y-%m-%dT%H:%M:%S.000Z")
    buckets = buckets.rename(columns={"time": "timestamp"}).assign(lastSize=1, homeNotional=2)
    pennant("import", write(buckets.to_json(orient="records"), "BTCUSDT.json"))
    assert_holds(pennant, rows.assign(open=rows["open"].clip(rows["low"], rows["high"])))


def test_upbit_candles_open_at_their_own_time_and_not_their_last_trades(pennant, write):
    rows = candles(6)
    names = ["candle_date_time_utc", "opening_price", "high_price", "low_price", "trade_price"]
    reply = dated(rows).set_axis([*names, "candle_acc_trade_volume"], axis=1)
    reply = reply.assign(market="KRW-ETH", timestamp=rows["time"] + np.arange(6) * 3_111 + 40_001)
    pennant("import", write(reply[::-1].to_json(orient="records"), "reply.json"))
    assert_holds(pennant, rows, "KRWETH")


@pytest.mark.parametrize("unit", [1, 1_000])
def test_a_time_column_that_is_not_the_open_is_blamed_and_not_the_zone(pennant, write, unit):
    rows = candles()
    late = rows["time"] + np.random.default_rng(0).integers(1, 60_000 // unit, 30) * unit
    path = write(dated(rows).rename(columns={"time": "bucket"}).assign(timestamp=late).to_csv())
    refusal = pennant.refusal("import", path)
    assert "--column time=" in refusal
    assert "--timezone" not in refusal
    pennant("import", path, "--column", "time=bucket")
    assert_holds(pennant, rows)


@pytest.mark.parametrize(
    ("step", "slip"), [(60_000, 14_789), (60_000, 20_000), (3_600_000, 1_680_000)]
)
def test_candles_that_slipped_off_the_clock_are_counted_and_the_rest_kept(
    pennant, write, step, slip
):
    rows = candles(step=step)
    rows.loc[8:24, "time"] += slip
    assert "17 rows off the candles' clock" in pennant("import", write(bare(rows)))
    assert_holds(pennant, rows.drop(index=range(8, 25)), bar=step * MILLISECOND)


def test_candles_on_a_local_clock_blame_the_zone(pennant, write):
    rows = candles(step=86_400_000)
    rows.loc[15:, "time"] -= 3_600_000
    assert "--timezone" in pennant.refusal("import", write(bare(rows)), "--candle-length", "1d")


def test_a_recorded_coinbase_stream_gives_its_matches_and_the_takers_side(pennant, write):
    shared = {"product_id": "BTC-USDT", "side": "sell", "time": "2025-01-06T00:00:01Z"}
    messages = [{"type": "subscriptions", "channels": [{"name": "full", "product_ids": ["x"]}]}]
    for n in range(3):
        messages += [{"type": "heartbeat", "time": shared["time"], "sequence": n}] * 2
        messages += [{"type": "received", "price": "9", "size": "9", "order_id": "o"} | shared] * 2
        match = {"trade_id": n, "maker_order_id": "m", "price": f"10{n}", "size": "1"}
        messages.append({"type": "match"} | match | shared)
    pennant("import", write("\n".join(map(json.dumps, messages)), "feed.jsonl"))
    assert pennant.ticks()[["price", "side"]].values.tolist() == [[100, 1], [101, 1], [102, 1]]


METATRADER = {
    "4": bare(dated(candles(), "%Y.%m.%d,%H:%M", 2)).replace('"', ""),
    "5": dated(candles(), "%Y.%m.%d\t%H:%M:%S", 2)
    .set_axis(
        ["<DATE>\t<TIME>", *(f"<{n[: 3 if n == 'volume' else 5].upper()}>" for n in OHLCV)], axis=1
    )
    .to_csv(sep="\t", index=False)
    .replace('"', ""),
    "saved again": dated(candles(), hours=2).assign(TICKVOL=4).to_csv(),
    "in Python": candles()
    .assign(time=lambda rows: rows["time"] // 1000 + 7_200, tick_volume=4, spread=1)
    .rename(columns={"volume": "real_volume"})
    .to_csv(index=False),
}


@pytest.mark.parametrize("version", METATRADER)
def test_metatrader_needs_its_brokers_zone(pennant, write, version):
    path = write(METATRADER[version])
    assert "--timezone" in pennant.refusal("import", path)
    pennant("import", path, "--timezone", "Europe/Athens")
    assert_holds(pennant, candles())


@pytest.mark.parametrize("title", ["Server Time", "begin_GMT8"])
def test_a_title_that_names_another_clock_needs_its_zone(pennant, write, title):
    path = write(dated(candles(), hours=8).rename(columns={"time": title}).to_csv())
    assert "--timezone" in pennant.refusal("import", path)
    pennant("import", path, "--timezone", "+08:00")
    assert_holds(pennant, candles())


def test_histdata_and_ninjatrader_look_alike_and_neither_is_guessed(pennant, write):
    path = write(bare(dated(candles(), "%Y%m%d %H%M%S", 1 / 60)).replace(",", ";"))
    assert "--column close_time=1" in pennant.refusal("import", path)
    pennant("import", path, "--column", "close_time=1", "--timezone", "UTC")
    assert_holds(pennant, candles())


@pytest.mark.parametrize(
    "titles",
    [
        "end=timestamp n=trades vwap=vwap cost=turnover pair=symbol",  # BitMEX
        "end=T time=t open=o high=h low=l close=c volume=v cost=q zero=V",
        "time=id volume=amount cost=vol n=count",  # HTX
        "date=close_date",
        "date=timestamp same=close_time",
    ],
)
def test_titles_that_mislead_still_give_the_open_and_the_volume(pennant, write, titles):
    rows = with_extras(candles()).assign(pair="BTCUSDT", date=dated(candles(), hours=1 / 60).time)
    rows["same"] = rows["date"]
    names = {name: name for name in OHLCV} | dict(pair.split("=") for pair in titles.split())
    pennant("import", write(rows[list(names)].rename(columns=names).to_csv(index=False)))
    assert_holds(pennant, candles())


def test_a_reply_names_its_own_symbol_and_market(pennant, write):
    def reply(category, rows):
        result = {"category": category, "symbol": "ETHUSDT", "list": rows.values.tolist()}
        return json.dumps({"result": result})

    spot, linear = reply("spot", candles()[:9]), reply("linear", candles()[20:])
    pennant("import", write(spot, "BTCUSDT/1.json"))
    assert_holds(pennant, candles()[:9], "ETHUSDT")
    assert "never share" in pennant.refusal("import", write(linear, "2.json"))
    assert "differ in their category" in pennant.refusal("import", write(spot + linear, "3.jsonl"))


def lean(rows, scale=1, hours=0, is_hourly=False):
    rows = rows.assign(**{name: rows[name] * scale for name in OHLCV[:4]})
    if is_hourly:
        return dated(rows, "%Y%m%d %H:%M", hours)
    return rows.assign(time=rows["time"] - START + hours * 3_600_000)


def test_lean_crypto_bars_and_ticks_take_their_day_and_symbol_from_their_names(pennant, write):
    rows, hours = candles(), candles(step=3_600_000)
    ticks = bare(lean(rows), "time close volume")
    write(zipped({"20250106_btcusdt_minute_trade.csv": bare(lean(rows))}), "q/m/20250106_trade.zip")
    write(zipped({"20250106_solusd_tick_trade.csv": ticks}), "q/t/20250106_trade.zip")
    write(zipped({"ethbtc.csv": bare(lean(hours, is_hourly=True))}), "q/ethbtc_trade.zip")
    pennant("import", "q")
    assert_holds(pennant, rows)
    assert_holds(pennant, hours, "ETHBTC", HOUR)
    assert_holds(pennant, rows.assign(**dict.fromkeys(OHLCV[:3], rows["close"])), "SOLUSD")


@pytest.mark.parametrize("folder", ["equity/usa", "loose"])
@pytest.mark.parametrize(("step", "hours"), [(60_000, -5), (3_600_000, -5), (86_400_000, 0)])
def test_lean_equities_are_scaled_and_on_new_yorks_clock(pennant, write, folder, step, hours):
    rows = candles(6, step).assign(time=lambda rows: rows["time"] + 15 * 3_600_000 * bool(hours))
    names = ("spy", "spy") if step > 60_000 else ("20250106_spy_minute_trade", "20250106_trade")
    text = bare(lean(rows, 10_000, hours, step > 60_000))
    pennant("import", write(zipped({f"{names[0]}.csv": text}), f"{folder}/{names[1]}.zip"))
    assert_holds(pennant, rows, "SPY", step * MILLISECOND)


def test_lean_tells_a_short_coin_from_an_equity_and_keeps_its_scale_under_options(pennant, write):
    rows = candles(6, 3_600_000)
    rows[OHLCV] *= 8
    pennant("import", write(zipped({"opusd.csv": bare(lean(rows, 1, 0, True))}), "opusd_trade.zip"))
    assert_holds(pennant, rows, "OPUSD", HOUR)
    path = write(zipped({"spy.csv": bare(lean(rows, 10_000, -5, True))}), "spy.zip")
    pennant("import", path, "--column", "volume=6")
    assert_holds(pennant, rows, "SPY", HOUR)


def test_lean_quotes_give_midpoints_which_never_join_trades(pennant, write):
    rows = candles()
    bids, asks = (lean(rows).assign(**{n: rows[n] + gap for n in OHLCV[:4]}) for gap in (-1, 1))
    text = bare(pd.concat([bids, asks[OHLCV].add_prefix("ask")], axis=1))
    quotes = write(zipped({"20250106_btcusdt_minute_quote.csv": text}), "q/20250106_quote.zip")
    assert "midpoints" in pennant("import", quotes)
    assert_holds(pennant, rows.assign(volume=np.nan))
    write(zipped({"20250106_btcusdt_minute_trade.csv": bare(lean(rows))}), "q/20250106_trade.zip")
    assert "never share a symbol" in pennant.refusal("import", "q")
    assert "passed over" in pennant("import", "q", "--data", "other")


def side_by_side(form):
    coins = {"BTC-USD": candles(level=900), "1INCH-USD": candles(level=40)}
    frames = {
        coin: dated(rows).set_index("time").rename(columns=str.title)
        for coin, rows in coins.items()
    }
    frames["1INCH-USD"].iloc[:3] = np.nan
    frames["GONE-USD"] = frames["BTC-USD"] * np.nan
    table = pd.concat(frames, axis=1, names=["Ticker", "Price"]).rename_axis("Datetime")
    by_field = table.swaplevel(axis=1).sort_index(axis=1)
    if form == "parquet":
        return by_field.to_parquet()
    if "{" in form:
        return table.set_axis([form.format(*pair) for pair in table], axis=1).to_csv()
    text = {"by ticker": table}.get(form, by_field).to_csv()
    if form == "merged":
        return re.sub(r"(,[A-Z]\w+)\1\1", r"\1,,", text)
    return pd.read_csv(io.StringIO(text)).to_csv(index=False) if form == "saved again" else text


@pytest.mark.parametrize(
    "form", ["by field", "by ticker", "saved again", "merged", "parquet", "{0}_{1}", "{1} {0}"]
)
def test_a_wide_table_gives_each_coin_its_own_columns(pennant, write, form):
    path = write(side_by_side(form), "prices.parquet" if form == "parquet" else "prices.csv")
    assert "several symbols" in pennant.refusal("import", path, "--symbol", "SOLUSD")
    pennant("import", path, "--symbol", "1INCHUSD")
    assert [series.symbol for series in pennant.store.series()] == ["1INCHUSD"]
    pennant("import", path)
    assert_holds(pennant, candles(level=40)[3:], "1INCHUSD")
    assert_holds(pennant, candles(level=900), "BTCUSD")


@pytest.mark.parametrize("ends", [("", ".1"), ("_btc", "_eth"), (" (USD)", " (EUR)")])
def test_two_sets_of_prices_that_name_no_market_are_not_guessed(pennant, write, ends):
    sets = (
        candles(level=n).set_index("time").add_suffix(end)
        for n, end in zip((500, 40), ends, strict=True)
    )
    pennant.advised("import", write(pd.concat(sets, axis=1).to_csv()))
    assert_holds(pennant, candles())


@pytest.mark.parametrize("unit", ["_USD", " (USD)"])
def test_a_currency_or_an_id_is_not_taken_for_the_coin(pennant, write, unit):
    rows = candles().rename(columns={name: name + unit for name in OHLCV[:4]})
    pennant("import", write(rows.assign(symbol_id=7).to_csv(index=False)))
    assert_holds(pennant, candles())


def test_candles_are_read_with_a_delimiter_after_them_and_a_packed_hour(pennant, write):
    rows = candles(step=3_600_000)
    pennant("import", write(bare(dated(rows, "%Y%m%d%H")).replace("\n", ",\n")))
    assert_holds(pennant, rows, bar=HOUR)


def test_a_named_coin_is_not_given_the_unnamed_prices_beside_it(pennant, write):
    table = candles(level=40).join(candles()[OHLCV].add_prefix("ETHUSD_"))
    pennant("import", write(table.to_csv(index=False), "all.csv"), "--symbol", "ETHUSD")
    assert_holds(pennant, candles(), "ETHUSD")


def test_two_coins_trades_side_by_side_are_not_guessed(pennant, write):
    text = f"time,price_btc,size_btc,price_eth,size_eth\n{START},900,1,40,2\n"
    assert "two columns" in pennant.refusal("import", write(text), "--symbol", "ETHUSD")


def test_a_coin_that_lacks_prices_is_not_given_anothers(pennant, write):
    table = candles().set_index("time").add_prefix("BTCUSD_").assign(ETHUSD_close=3)
    assert "lacks" in pennant.refusal("import", write(table.to_csv()), "--symbol", "ETHUSD")


def test_a_wide_table_of_one_figure_is_a_side_series_and_never_candles(pennant, write):
    path = write("date,BTC-USD,ETH-USD\n2025-01-06,1,3\n2025-01-07,2,4\n", "all.csv")
    assert "opens, highs, lows and closes" in pennant.refusal("import", path)
    pennant("import", path, "--series", "users", "--delay", "1d")
    stored = {side.symbol: side.values.tolist() for side in pennant.store.side_series()}
    assert stored == {"BTCUSD": [1, 2], "ETHUSD": [3, 4]}


def workbook(sheets):
    """The least that makes an .xlsx. Style 1 shows a number as a date and time."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c s="{int(40_000 < value < 50_000)}"><v>{value!r}</v></c>'

    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Type="{kind}/worksheet" Target="worksheets/{name}.xml"/>'
        for name in sheets
    )
    members = {
        "_rels/.rels": f'<Relationships><Relationship Id="a" Type="{kind}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
        "</styleSheet>",
    }
    for name, rows in sheets.items():
        cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        members[f"xl/worksheets/{name}.xml"] = (
            f"<worksheet><sheetData>{cells}</sheetData></worksheet>"
        )
    return zipped(members)


def test_each_sheet_of_a_workbook_is_read_as_a_file_is(pennant, write):
    rows = candles()
    as_days = rows.assign(time=rows["time"] / 86_400_000 + 25_569)
    sheets = {"Notes": [["Made up"]], "Sheet1": [list(rows), *as_days.values.tolist()]}
    sheets["ETHUSDT"] = [["A title"], list(rows), *candles(level=40).values.tolist()]
    assert "Notes\n  note       passed over" in pennant(
        "import", write(workbook(sheets), "BTCUSDT.xlsx")
    )
    assert_holds(pennant, rows)
    assert_holds(pennant, candles(level=40), "ETHUSDT")
    assert "no rows" in pennant.refusal("import", write(workbook({"A": [["x"]]}), "BTCUSDT.xlsx"))


@pytest.mark.parametrize(
    ("spelling", "symbol"),
    [
        ("BINANCE:BTCUSDT", "BTCUSDT"),
        ("BYBIT:ETHUSDT.P", "ETHUSDT"),
        ("X:SOLUSD", "SOLUSD"),
        ("BTC/USDT:USDT", "BTCUSDT"),
        ("okx:BTC/USDT:USDT", "BTCUSDT"),
        ("BTCUSDT.BINANCE", "BTCUSDT"),
        ("KRAKEN_SPOT_BTC_EUR", "BTCEUR"),
        ("DOGE:USD", "DOGEUSD"),
        ("BTC-XYZ:XYZ", "BTCXYZ"),
        ("BINANCE_BTCUSDT", "BTCUSDT"),
        ("coinbase-btc-usd-spot", "BTCUSD"),
        ("BTC:BINANCE", "BTC"),
        ("HTX/USDT:USDT", "HTXUSDT"),
        ("BTC/USDT:USDT-250328", "BTCUSDT250328"),
        ("NASDAQ:AAPL", "AAPL"),
        ("币安人生USDT", "币安人生USDT"),
    ],
)
def test_a_symbol_is_told_from_its_exchange_and_contract(pennant, write, spelling, symbol):
    pennant("import", write(candles(3).assign(symbol=spelling).to_csv(), "all.csv"))
    assert [series.symbol for series in pennant.store.series()] == [symbol]


def test_a_symbol_that_the_user_chose_keeps_its_exchange(pennant, write):
    pennant("import", write(candles(3).to_csv()), "--symbol", "bybit_btcusdt")
    assert [series.symbol for series in pennant.store.series()] == ["BYBITBTCUSDT"]


def test_one_pair_on_two_exchanges_is_not_one_market(pennant, write):
    rows = candles(4).assign(symbol=["BINANCE:BTCUSDT"] * 2 + ["OKX:BTCUSDT"] * 2)
    assert "two markets" in pennant.refusal("import", write(rows.to_csv()))


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("XRP_RLUSD-1m.csv", "XRPRLUSD"),
        ("btc_pyusd.csv", "BTCPYUSD"),
        ("WLFI_USD1-1m.csv", "WLFIUSD1"),
        ("ETH_CRVUSD-1m.csv", None),
        ("BTC_AEUR.csv", None),
        ("ETH_WBTC-1m.csv", None),
        ("RENDER_LUSD-1m.csv", None),
        ("PF_XBTUSD.csv", "XBTUSD"),
        ("1000_SHIB_USDT.csv", "1000SHIBUSDT"),
        ("BTC-USDT-250328-trades.csv", "BTCUSDT250328"),
        ("MEXC_SOLUSD.csv", "SOLUSD"),
        ("ABC_BTCUSD.csv", "BTCUSD"),
        ("币安人生USDT-1m.csv", "币安人生USDT"),
        ("历史BTCUSDT.csv", "BTCUSDT"),
    ],
)
def test_a_quote_that_ends_like_another_is_not_taken_for_a_pair(name, symbol):
    assert symbol_in([name]) == symbol
