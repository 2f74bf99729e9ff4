"""`pennant download`, from the stand-in for Binance."""

from pathlib import Path

from benchmarks import markets
from benchmarks.measure import pennant
from benchmarks.wide.callers import Rows, expect
from pennant.service.store import Store
from pennant.strategy.times import DAY, HOUR, MINUTE, iso, parse_time
from tests.standin import StandIn, ticks_of

NOW = parse_time("2025-06-11T12:00")
END = parse_time("2025-06-01")


def download(size: float) -> Rows:
    start = END - round(60 * size) * DAY
    ticks = {"BTCUSDT": ticks_of(markets.candles(start, NOW, HOUR, 0), HOUR)}
    yield "`download` 60 days of a coin's minutes", _fetch("minutes", ticks, start)
    expect(_stored("minutes", "candles") == (END - start) // MINUTE, "every candle in the store")

    count, start = round(200_000 * size), END - round(DAY * size)
    ticks = {"BTCUSDT": markets.ticks(start, END, count)}
    yield "`download --ticks`, 200,000", _fetch("ticks", ticks, start, "--ticks")
    expect(_stored("ticks", "ticks") == count, "every tick in the store")

    pairs = round(60 * size)
    ticks = {
        f"C{pair:03}USDT": ticks_of(
            markets.candles(END - 1200 * DAY, NOW // DAY * DAY, DAY, pair), DAY
        )
        for pair in range(pairs)
    }
    yield (
        "`download --top 20`, a month, of 60 pairs",
        _fetch("top", ticks, END - 31 * DAY, "--top", 20),
    )
    expect(len(Store(Path("top")).series()) == pairs, "every pair in the store")


def _fetch(store: str, ticks: dict, start: int, *words: object):
    with StandIn(ticks, NOW) as exchange:
        named = () if "--top" in words else ("--symbols", ",".join(ticks))
        span = "--start", iso(start), "--end", iso(END)
        cost = pennant("download", Path(store), *span, *named, *words, *exchange.arguments())
    expect(not exchange.violations, "the exchange's limits to be kept")
    return cost


def _stored(store: str, what: str) -> int:
    return sum(getattr(series, what) for series in Store(Path(store)).series())
