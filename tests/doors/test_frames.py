"""Frames as people have them give the result of the documented ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pennant
from pennant.service.cli import main

PRICES = ["open", "high", "low", "close"]


def daily(seed=0, days=40):
    random = np.random.default_rng(seed)
    close = (2000 * np.cumprod(1 + random.normal(0, 0.02, days))).round(2)
    opens = np.append(2000, close[:-1])
    high, low = np.maximum(opens, close) + 5, np.minimum(opens, close) - 5
    time = pd.date_range("2024-01-01", periods=days, tz="UTC")
    columns = {"time": time, "open": opens, "high": high, "low": low, "close": close}
    return pd.DataFrame(columns | {"volume": random.uniform(1, 9, days).round(2)})


def titled(frame):
    return frame.set_index("time").rename(columns=str.title).rename_axis("Date")


def counted(frame, unit):
    return frame.assign(time=frame["time"].dt.as_unit(unit).astype("int64"))


class OnlyArrow:
    """All that Pennant uses of a polars frame."""

    def __init__(self, frame):
        self._table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)


def assert_read_as(data, symbol, frame):
    bars = data.bars(symbol, bar="1d")[list(frame)].reset_index(drop=True)
    pd.testing.assert_frame_equal(bars, frame, check_dtype=False)


FORMS = {
    "documented": lambda f: f,
    "Title-case": titled,
    "fields over a ticker": lambda f: pd.concat({"A-USD": titled(f)}, axis=1).swaplevel(axis=1),
    "a ticker over fields": lambda f: pd.concat({"AAPL": titled(f)}, axis=1),
    "two levels, reset": lambda f: (
        pd.concat({"AAPL": titled(f)}, axis=1).swaplevel(axis=1).reset_index()
    ),
    "date": lambda f: f.rename(columns={"time": "date"}),
    "open_time": lambda f: counted(f, "ms").rename(columns={"time": "open_time"}),
    "milliseconds": lambda f: counted(f, "ms"),
    "seconds as the index": lambda f: counted(f, "s").set_index("time").rename_axis(None),
    "ccxt's bare rows": lambda f: pd.DataFrame(counted(f, "ms").to_numpy()),
    "a spare price": lambda f: f.assign(price=f["open"]),
    "other columns": lambda f: f.assign(Close=1.0, max=2.0, tags=[[1]] * len(f), date="x"),
    "thousands marks": lambda f: f.assign(close=f["close"].map("{:,.2f}".format)),
    "all text": lambda f: f.astype(str),
    "objects": lambda f: f.astype(object),
    "datetime.date": lambda f: f.assign(time=f["time"].dt.date),
    "periods": lambda f: f.set_index("time").tz_localize(None).to_period("D"),
    "another zone": lambda f: f.assign(time=f["time"].dt.tz_convert("Asia/Tokyo")),
    "timed by the close": lambda f: f.set_index(
        f["time"].add(pd.Timedelta("1D")).rename("close_time")
    ).drop(columns="time"),
    "newest first, with a repeat": lambda f: pd.concat([f, f[3:5]])[::-1],
    "Arrow-backed": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "nullable": lambda f: f.convert_dtypes(),
    "pyarrow": pa.table,
    "the Arrow interface": lambda f: OnlyArrow(counted(f, "ms")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_frame_gives_the_same_candles(form):
    assert_read_as(pennant.from_frames({"a/usdt": FORMS[form](daily())}), "AUSDT", daily())


@pytest.mark.parametrize("form", ["tickers first", "fields first", "long", "long, indexed"])
def test_one_frame_may_hold_several_coins(form):
    coins = {"AAA-USD": daily(1), "BBB-USD": daily(2)[10:].reset_index(drop=True)}
    wide = pd.concat({name: titled(frame) for name, frame in coins.items()}, axis=1)
    long = pd.concat([frame.assign(symbol=name) for name, frame in coins.items()])
    table = {
        "tickers first": wide,
        "fields first": wide.swaplevel(axis=1).sort_index(axis=1),
        "long": long,
        "long, indexed": long.set_index(["symbol", "time"]),
    }[form]
    data = pennant.from_frames(table)
    assert data.symbols == ["AAAUSD", "BBBUSD"]
    for name, frame in coins.items():
        assert_read_as(data, name, frame)


def test_a_frame_and_its_file_are_read_alike():
    frame = titled(daily()).assign(QuoteVolume=lambda f: f.Volume * f.Close, Count=7)
    frame.to_csv("AUSDT.csv")
    assert main(["import", "AUSDT.csv"]) == 0
    ways = pennant.open_store(), pennant.from_frames({"AUSDT": frame})
    stored, given = (data.bars("AUSDT", bar="1d") for data in ways)
    pd.testing.assert_frame_equal(stored, given)
    assert given["vwap"].to_numpy() == pytest.approx(frame["Close"].to_numpy())


@pytest.mark.parametrize(
    ("sides", "signed"),
    [([1, 1, 1], 7), ([1, 0, -1], np.nan), ([1.0, -1, -1], -5), (["buy", "sell", "buy"], 3)],
)
def test_ticks_are_put_in_order_and_one_is_a_takers_buy(sides, signed):
    times = pd.to_datetime(["2024-01-01 00:00:50", "2024-01-01 00:00:01", "2024-01-01 00:00:20"])
    ticks = pd.DataFrame({"time": times, "price": [12, 10, 11], "size": [1, 2, 4], "side": sides})
    bar = pennant.from_frames({"A": ticks}).bars("A").iloc[0]
    assert (bar.open, bar.close) == (10, 12)
    assert bar.signed_volume == pytest.approx(signed, nan_ok=True)


def test_an_empty_frame_a_halted_coin_and_a_lone_candle_are_taken():
    blank = daily().assign(**dict.fromkeys(PRICES, np.nan))
    halted = daily().assign(**dict.fromkeys(PRICES, 1), volume=0)
    data = pennant.from_frames({"A": daily()[:1], "B": daily()[:0], "C": blank, "D": halted})
    assert data.symbols == ["A", "B", "C", "D"]
    assert data.bars("A", bar="1min")["close"].tolist() == [daily()["close"][0]]


def test_a_few_impossible_candles_are_left_out_and_counted(caplog):
    frame = daily()
    frame.loc[7, "close"] = frame.loc[7, "low"] - 1
    weights = pd.DataFrame({"A": [1]}, frame["time"][1:2])
    data = pennant.from_frames({"A": frame})
    assert_read_as(data, "A", frame.drop(7).reset_index(drop=True))
    notes = pennant.backtest(data, weights=weights, settings={"data.bar": "1d"}).result.notes
    for said in (caplog.text, " ".join(notes)):
        assert "1 row of A whose high and low do not bound" in said


def days_first(frame):
    return frame[:9].assign(time=frame["time"].dt.strftime("%d/%m/%Y"))


MISTAKES = {
    "Coinbase's order": (
        lambda f: f[["time", "low", "high", "open", "close", "volume"]].set_axis(f.columns, axis=1),
        "do not bound the open and close.*rename them",
    ),
    "1970": (lambda f: f.assign(time=pd.to_datetime(counted(f, "ms")["time"])), "unit='ms'"),
    "no low": (lambda f: f.drop(columns="low"), "which column is the low.*give candles the"),
    "no time": (lambda f: f.drop(columns="time"), "which column is the time"),
    "no volume": (lambda f: f.drop(columns="volume"), r"assign\(volume=float\('nan'\)\)"),
    "words": (lambda f: f.assign(close="dear"), "row 0 has 'dear' as its close"),
    "two ways": (days_first, "two ways.*dayfirst=True"),
    "two coins": (lambda f: pd.concat([f, daily(1)]), "same time.*a frame of its own"),
    "two symbols": (
        lambda f: titled(pd.concat([f.assign(symbol=s) for s in ("BUSDT", "CUSDT")])),
        "several symbols.*no dict",
    ),
    "local midnights": (lambda f: f.assign(time=f["time"] + pd.Timedelta("5h")), "off the UTC"),
    "weeks": (lambda f: f[::7], "7d apart.*one length that divides a day"),
    "a broker's clock": (
        lambda f: f.rename(columns={"volume": "tick_volume"}).assign(
            time=f["time"].dt.tz_localize(None), real_volume=1
        ),
        "tz_localize",
    ),
    "no prices": (lambda f: f.assign(close=-1), "none of its rows can be used"),
    "no times": (lambda f: f.assign(time=pd.NaT), "40 rows of A with no time"),
    "spoiled text": (lambda f: f.assign(close="\ufffd1"), "as its close"),
    "a list": (lambda f: f.to_numpy().tolist(), "it is a list; give a pandas or polars"),
    "a series": (lambda f: f["close"], "it is a Series"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_frame_that_would_be_misread_is_refused_in_pythons_terms(mistake):
    spoil, advice = MISTAKES[mistake]
    with pytest.raises(pennant.PennantError, match=f"^A: .*{advice}") as refusal:
        pennant.from_frames({"A": spoil(daily())})
    assert "--" not in str(refusal.value)


def test_the_advice_works():
    frame, dated = daily(), days_first(daily())
    bare = frame.assign(volume=float("nan"))
    assert_read_as(pennant.from_frames({"A": bare}), "A", bare)
    dated = dated.assign(time=pd.to_datetime(dated["time"], dayfirst=True))
    assert_read_as(pennant.from_frames({"A": dated}), "A", frame[:9])
    counts = frame.assign(time=pd.to_datetime(counted(frame, "ms")["time"], unit="ms"))
    assert_read_as(pennant.from_frames({"A": counts}), "A", frame)


@pytest.mark.parametrize(
    ("given", "way_out"),
    [({"A/B": daily(), "ab": daily()}, "given twice"), (daily(), "for each"), ({}, "for each")],
)
def test_each_frame_needs_a_symbol_of_its_own(given, way_out):
    with pytest.raises(pennant.PennantError, match=way_out):
        pennant.from_frames(given)
