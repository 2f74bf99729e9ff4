"""Try entry ideas against several exits, choose on one period, and confirm on two others.

    python -m benchmarks.edge_hunt DATA

Every trade goes through the product's own engine, at the default costs.
"""

import itertools
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.real_data import RANGES, SPLIT, arguments, imported, table
from pennant import Exit, Lines, Rule
from pennant.service.backtests.run import Workbench
from pennant.service.config.schema import Config
from pennant.service.history import choose_symbols, load_market
from pennant.strategy.data.tape import Tape
from pennant.strategy.driver import Chunk, Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.parts import Strategy
from pennant.strategy.times import DAY, HOUR, MINUTE, parse_range
from pennant.strategy.trading.position import Position

CONFIG = Config(strategies={"threshold": {"guard.enabled": False}})
SETTINGS = CONFIG.settings_of("threshold")
FEWEST_TRADES = 30
# Each gives the lines' starts and the hold, from the forecast rise and fall.
EXITS = {
    "2%/1%, 1h": lambda up, drop: (0.02, 0.01, HOUR),
    "3x forecast, 1h": lambda up, drop: (3 * up, 3 * drop, HOUR),
    "6x forecast, 4h": lambda up, drop: (6 * up, 6 * drop, 4 * HOUR),
    "15x forecast, 1d": lambda up, drop: (15 * up, 15 * drop, DAY),
}


class Picks(Rule):
    """All in, on the coin that an idea chose at that close."""

    one_position = True
    coins: dict[int, int]

    def screen(self, times, columns, settings):
        return {"idea": np.where(np.isin(times, list(self.coins)), -1.0, 1.0)}

    def decide(self, view):
        return {view.symbols[self.coins[view.time]]: 1.0} if view.time in self.coins else None


class Sloping(Exit):
    """One of `EXITS`, as a triangle."""

    uses_forecasts = True
    name: str

    def lines(self, view, weights):
        coin = view.symbols.index(*weights)
        profit, loss, hold = EXITS[self.name](
            view["max_up"].item(coin), view["max_drop"].item(coin)
        )
        return Lines(max(profit, 1e-4), -max(loss, 1e-4), hold, 0.0)


class Outcome(NamedTuple):
    trades: int
    mean: float
    t: float

    def __str__(self) -> str:
        if self.trades < 2:
            return f"{self.trades} trades"
        return f"{self.mean * 1e4:+.0f} bp, t {self.t:+.1f}, {self.trades} trades"


class Period:
    def __init__(self, store, start, end):
        self.start, self.end = parse_range(start, end)
        bench, strategy = Workbench.of(store, CONFIG.compute), Strategy.of(SETTINGS, "threshold")
        symbols = choose_symbols(bench.history, ())
        parts = bench.chunks([strategy], symbols, self.start, self.end)
        self.forecasts = Forecasts.join([chunks[strategy.name].forecasts for chunks, _ in parts])
        bars = load_market(store, symbols, MINUTE, self.start - 45 * DAY, self.end + 1)
        self.market = bars.between(self.start - 45 * DAY, self.end + 1)
        self.ideas = {name: self._best_coins(score) for name, score in self._ideas()}

    def _ideas(self):
        """Each is a score by bar and coin, from past bars alone. Above zero means buy."""
        market, rows = self.market, len(self.forecasts.times)
        close = pd.DataFrame(market["close"]).ffill(limit=30)
        logs, volume = np.log(close), pd.DataFrame(market["volume"]).fillna(0)
        noise = (logs.diff() ** 2).rolling(1440, min_periods=720).mean() ** 0.5

        def now(frame):
            return np.asarray(frame)[-rows - 1 : -1]

        def move(minutes):
            return now(logs.diff(minutes) / noise.shift(min(minutes, 240)) / minutes**0.5)

        def standard(frame):
            week = frame.rolling(7 * 1440, min_periods=1440)
            return now((frame - week.mean()) / week.std())

        for days, z in itertools.product((1, 7, 30), (1, 2)):
            yield f"long memory: up {z}σ over {days}d", move(days * 1440) - z
            yield f"long memory: down {z}σ over {days}d", -move(days * 1440) - z
        # Fractional differencing of order 0.4, on hourly lags over a week.
        weights = np.cumprod([1, *((k - 1.4) / k for k in range(1, 168))])
        memory = sum(w * (logs.shift(60 * k) - logs) for k, w in enumerate(weights))
        for sign, word in ((1, "high"), (-1, "low")):
            yield f"long memory: fractional difference 2σ {word}", sign * standard(memory) - 2
        for minutes, z in itertools.product((5, 30, 240), (3, 4, 6)):
            yield f"rebound: down {z}σ in {minutes}min", -move(minutes) - z
        for minutes, z in itertools.product((5, 30), (3, 5)):
            yield f"breakout: up {z}σ in {minutes}min", move(minutes) - z

        # Without taker sides, where the close sits in its range stands in for them.
        high, low = pd.DataFrame(market["high"]), pd.DataFrame(market["low"])
        guessed = (volume * (2 * close - high - low) / (high - low)).fillna(0)
        signed = pd.DataFrame(market["signed_volume"]).fillna(guessed)
        for minutes, (sign, word) in itertools.product((5, 30), ((1, "buying"), (-1, "selling"))):
            flow = signed.rolling(minutes).sum() / volume.rolling(1440).mean()
            yield f"order flow: {word} 4σ over {minutes}min", sign * standard(flow) - 4

        for minutes in (5, 30):
            own = move(minutes)
            others = (np.nansum(own, axis=1, keepdims=True) - own) / (own.shape[1] - 1)
            yield (
                f"cross-coin: lags a rise of {minutes}min",
                np.minimum(others - 2, others - own - 2),
            )
            yield f"cross-coin: falls alone in {minutes}min", np.minimum(others + 1, -own - 3)
            yield f"cross-coin: all fall 4σ in {minutes}min", np.minimum(-others - 4, -own - 4)

        up, drop = np.moveaxis(self.forecasts.values, -1, 0)
        for gap in (0.001, 0.002, 0.004):
            yield f"forecast: rise beats fall by {gap:.1%}", up - drop - gap

    def _best_coins(self, score):
        score = np.where(np.isnan(score + self.forecasts.values[..., 0]), -1, score)
        rows = np.flatnonzero(score.max(axis=1) > 0)
        return rows, score[rows].argmax(axis=1)

    def trade(self, idea, exit_name):
        """One position at a time. The standard error treats each day as one observation."""
        rows, coins = self.ideas[idea]
        picks = dict(zip(self.forecasts.times[rows].tolist(), coins.tolist(), strict=True))
        strategy = Strategy(idea, SETTINGS, Picks(coins=picks), Sloping(name=exit_name), {})
        driver = Driver([engine := Engine(strategy, Books(self.start))])
        chunk = Chunk(self.market, self.forecasts, Tape(self.market))
        for decision in driver.run({idea: chunk}, self.end)[idea].decisions:
            assert not decision.failure, decision.failure
        driver.finish(self.end)
        trades = [one for one in engine.books.published.take_events() if isinstance(one, Position)]
        days, returns = [t.signal_time // DAY for t in trades], [t.net_return for t in trades]
        if len(set(days)) < 2:
            return Outcome(len(days), float(np.mean(returns or [0])), 0.0)
        mean = np.mean(returns)
        daily = pd.Series(returns - mean).groupby(np.array(days)).sum()
        error = np.sqrt((daily**2).sum() * len(daily) / (len(daily) - 1)) / len(returns)
        return Outcome(len(returns), mean, mean / error)


def main():
    args = arguments(__doc__).parse_args()
    year, (start, end) = imported(args, "year"), RANGES["year"]
    choose = Period(year, start, SPLIT)
    tried = {pair: choose.trade(*pair) for pair in itertools.product(choose.ideas, EXITS)}
    enough = {pair: one for pair, one in tried.items() if one.trades >= FEWEST_TRADES}
    ranked = sorted(enough, key=lambda pair: -enough[pair].t)
    bar = NormalDist().inv_cdf(1 - 0.05 / len(tried))
    print(
        f"{len(tried)} tried ({len(choose.ideas)} entries, {len(EXITS)} exits); {len(enough)} made "
        f"{FEWEST_TRADES} trades; {sum(one.mean > 0 for one in enough.values())} of those were net "
        f"positive; {sum(one.t > bar for one in enough.values())} passed t > {bar:.1f}, the 5% "
        "level for that many tries.\n"
    )
    confirm = [Period(year, SPLIT, end), Period(imported(args, "alts"), *RANGES["alts"])]
    families = {pair[0].split(":")[0]: pair for pair in reversed(ranked)}
    shown = [pair for pair in ranked if pair in ranked[:5] or pair in families.values()]
    table(
        ["Entry", "Exit", "Chosen on: `year`, 8 months", "`year`, last 4", "`alts`"],
        [[*pair, tried[pair], *(period.trade(*pair) for period in confirm)] for pair in shown],
    )


if __name__ == "__main__":
    main()
