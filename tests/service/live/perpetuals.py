"""A simulated market of perpetuals round a month's change, and a rule that is long and short in it.

`BTCUSDT` is in the universe throughout, `SOLUSDT` leaves it in April, and `DOGEUSDT` joins it.
"""

from pathlib import Path

import numpy as np
import pytest

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.loading import ConfigSource
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, parse_time, to_datetime
from tests.service.live.midnight import CALM, MEMBERS, OUTSIDER, PERPETUALS, SETTINGS, Night
from tests.service.live.trio import assert_same_fills
from tests.service.live.virtual import Print
from tests.standin import funding_every

APRIL = parse_time("2025-04-01")
COINS = (*MEMBERS, OUTSIDER)
RULE = '''
import numpy as np
import pennant


class Scripted(pennant.Rule):
    """At each of these minutes from midnight it wants those weights, in the coins with funding."""

    wants: dict[int, dict[str, float]] = {}
    lookback: int = 5

    def indicators(self, bars, settings):
        return {"funding": bars.funding}

    def decide(self, view):
        wanted = self.wants.get((view.time - %d) // %d)
        known = {s for s, rate in zip(view.symbols, view["funding"]) if np.isfinite(rate)}
        return wanted and {coin: weight for coin, weight in wanted.items() if coin in known}
''' % (APRIL, MINUTE)  # noqa: UP031
ALONE = ("strategies.trend.enabled=false", "strategies.dip.enabled=false", "risk.max_crash_loss=1")


def scripted(wants, *more):
    """The settings under which that rule has all of the portfolio."""
    Path("scripted.py").write_text(RULE)
    Path("config.yaml").write_text("plugins: {scripted: scripted.py:Scripted}\n")
    own = (
        "capital=1",
        "rule.entry=scripted",
        f"rule.options.wants={wants}",
        "data.bar=1min",
        "universe={top: 3, window: 3d, min_age: 5d}",
        *more,
    )
    return (*ALONE, *(f"strategies.own.{one}" for one in own))


def perpetual_night(store, start, until, moves=None, quiet=(0, 0), pace=CALM):
    """Times are in seconds from April. `moves` multiplies a coin's price evenly over a span.

    There is a trade every few seconds, but one an hour long before the start and while `quiet`.
    """
    spans = zip(COINS, (8, 4, 1, 8), strict=True)
    funding = {
        symbol: funding_every(APRIL - 39 * DAY, APRIL + DAY, hours * HOUR, seed)
        for seed, (symbol, hours) in enumerate(spans)
    }
    night = Night(store, start, None, midnight=APRIL, pace=pace, until=-600, funding=funding)
    for seed, symbol in enumerate(COINS):
        random = np.random.default_rng(seed)
        dense = np.arange(night.at(start - 180), night.at(until + 30), 5 * SECOND)
        dense = dense[(dense < night.at(quiet[0])) | (dense >= night.at(quiet[1]))]
        hourly = np.arange(APRIL - 40 * DAY + 30 * MINUTE, night.at(until), HOUR)
        times = np.union1d(hourly, dense + random.integers(1, 4000, len(dense)) * MILLISECOND)
        hours = np.diff(times, prepend=times[0]) / HOUR
        prices = 100 * np.exp(np.cumsum(0.01 * np.sqrt(hours) * random.normal(size=len(times))))
        began, ended, factor = (moves or {}).get(symbol, (0, 1, 1))
        prices *= factor ** np.clip((times - night.at(began)) / ((ended - began) * SECOND), 0, 1)
        sizes = np.full(len(times), 1e6 if symbol != MEMBERS[2] else 2e5)
        if symbol == OUTSIDER:
            sizes[times < APRIL - 10 * DAY] = 1e3
        rows = zip(times.tolist(), prices.round(4).tolist(), sizes.tolist(), strict=True)
        night.trades[symbol] = [
            Print(symbol, n, at, price, at, [0], size=size)
            for n, (at, price, size) in enumerate(rows, 1)
        ]
    return night


def events_of(night):
    return [event for event, _ in night.seen.values()]


def assert_as_in_a_backtest(night, settings, names, start, end):
    """The journal's fills and cash flows before `end` are those of a backtest of the store."""
    config = ConfigSource(assignments=(*SETTINGS, *PERPETUALS, *settings)).load()
    bench, end = Workbench.of(night.store, config.compute), night.at(end)
    runs = Choice.of(config, names).run(bench, config.symbols, night.at(start), end)
    for name in names:
        track, reader = runs[name].track, night._journal
        before = to_datetime(end - SECOND)
        fills = [one for one in reader.fills(name) if one.time < before]
        assert_same_fills(fills, track, end - SECOND, rel=1e-9)
        flows = {(x.time, x.strategy, x.symbol, x.kind): x.amount for x in reader.cash_flows(name)}
        assert len(flows) == len(reader.cash_flows(name)) > 0
        expected = {
            (to_datetime(x.time), x.strategy, x.symbol, x.kind): x.amount
            for x in track.cash_flows
            if x.time < end
        }
        assert flows == pytest.approx(expected, rel=1e-9)
