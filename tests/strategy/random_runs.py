"""Random markets, and random rules that use every kind of order and exit."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np

from pennant.strategy.driver import Chunk, Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.exits import Exit
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plan import Bids, Plan
from pennant.strategy.rules.rule import Rule
from pennant.strategy.times import MINUTE
from pennant.strategy.trading.lines import Lines
from tests.strategy.markets import (
    T0,
    as_candles,
    at,
    code_of,
    instants,
    settings_with,
    tape_of,
    walk,
    without,
)

START, END = at(20), at(200)
KINDS = ("ticks", "candles", "ticks and candles", "minutes and longer candles")


@cache
def _draw(seed, time):
    return np.random.default_rng([seed, time, 0]).random()


class Whim(Rule):
    seed: int
    often: float

    def lookback(self, settings):
        return 0

    def screen(self, times, columns, settings):
        return {"whim": np.array([_draw(self.seed, time) for time in times]) - self.often}

    def decide(self, view):
        if _draw(self.seed, view.time) >= self.often:
            return None
        # Led by the prices, so that a look at later ones would show.
        random = np.random.default_rng([self.seed, view.time, int(np.nansum(view.prices) * 1e3)])
        a, b, c = (random.dirichlet([0.7] * 3) * random.choice([1, 1, 0.5])).tolist()
        if view.settings.perpetual:
            a, b, c = (random.choice([-1, 1], 3) * [a, b, c]).tolist()
        bids = Bids(
            view.prices * (1 - random.uniform(0, 0.002, 3)),
            random.uniform(0, 0.5, 3),
            int(random.integers(1, 6)),
            random.uniform(0.5, 2, 3),
        )
        sales = [dict.fromkeys(key, 0.0) for key in {tuple(h.weights) for h in view.holdings}]
        answers = [
            {"A": a, "B": b, "C": c},
            {"A": a + b, "C": c},
            {"B": a + b + c},
            Plan([{"A": a, "B": b + c}]),
            Plan([{"A": a, "B": b}, {"C": c}], bids),
            Plan([{"A": 0, "B": b}]),
            Plan(bids=bids),
            Plan(sorted(sales, key=tuple), bids),
        ]
        return answers[random.integers(len(answers))]


class Tightening(Exit):
    def lookback(self, settings):
        return 0

    def lines(self, view, weights):
        return Lines(stop_loss=-0.01)

    def revise(self, view, holding):
        return Lines(stop_loss=max(holding.lines.stop_loss, holding.gross_return - 0.004))


EXITS = [
    {"exit.kind": "triangle", "rule.stop_profit": 0.004, "rule.stop_loss": 0.004},
    {"exit.kind": "lines", "exit.options": {"take_profit": 0.003, "stop_loss": 0.005}},
    {"exit.kind": "trailing", "exit.options": {"distance": 0.004}},
    {"exit.kind": "time_limit", "exit.options": {"after": "17min"}},
    {"exit.kind": "next_close"},
    {"exit.kind": "rule"},
    {"exit.kind": "tightening"},
]


def random_frames(seed):
    """Ticks, with a silence and then a death, a redenomination or a bad print."""
    random, frames = np.random.default_rng(seed), walk(3.5, seed)
    first, odd = at(random.integers(30, 150)), at(random.integers(40, 180))
    frames["A"] = without(frames["A"], first, first + int(random.integers(3, 25)) * MINUTE)
    later = instants(frames["B"]["time"]) >= odd
    if (fate := random.integers(4)) == 1:
        frames["B"] = frames["B"][~later]
    elif fate:
        rows = later if fate == 2 else later & (later.cumsum() == 1)
        frames["B"].loc[rows, "price"] *= random.choice([1000, 0.001])
    return frames


def stored_as(kind, frames):
    lengths = {
        "ticks": {},
        "candles": dict.fromkeys("ABC", "1min"),
        "ticks and candles": {"A": "1min"},
        "minutes and longer candles": {"A": "5min", "B": "1min"},
    }[kind]
    return frames | {s: as_candles({s: frames[s]}, length)[s] for s, length in lengths.items()}


def random_strategies(seed, kind, perpetual=False):
    random, strategies = np.random.default_rng([seed, 1]), []
    costs = {"fee": 0.001, "slippage": 0.0002, "sell_timeout": "20min", "trade_through": 0.0002}
    for name, bar in (("one", "5min" if "longer" in kind else "1min"), ("two", "10min")):
        changes = {
            "data.bar": bar,
            "costs": costs | {"latency": str(random.choice(["0s", "2s", "2s", "70s"]))},
            "account.size": float(random.choice([1, 100])),
            "guard": {"enabled": bool(random.integers(3) == 0), "check_record": False},
            "cooldown": {"losses": 2, "pause": "8min"},
        }
        changes["account.interest"] = 0.3 * perpetual
        settings = settings_with(changes, EXITS[random.integers(len(EXITS))]).on_market(perpetual)
        rule = Whim(seed=seed, often=0.2 if bar == "1min" else 0.7)
        strategies.append(
            Strategy.of(settings.with_code(code_of(tightening=Tightening)), name, rule)
        )
    return strategies


def tapes_of(strategies, frames, sides=()):
    return {one.name: tape_of(frames, one.settings.data.bar, sides) for one in strategies}


def driven(strategies, tapes, cuts=(), copied=False, watch=lambda _: None, **options):
    """The driver, after it has been run to each cut in turn and then to the end."""
    capital = {"one": 0.6, "two": 0.4}
    driver, reached = Driver([Engine(one, Books(START)) for one in strategies], capital), START
    for until in (*cuts, END):
        chunks = {}
        for name, tape in tapes.items():
            market = tape.market
            closes = Forecasts.blank(market.symbols, market.bar, reached, until)
            chunks[name] = Chunk(market.between(T0, END + 1), closes, replace(tape))
        driver.run(chunks, until, **options)
        watch(driver)
        reached = until
        if copied:
            engines = [Engine(e.strategy, e.books.copy()) for e in driver.engines.values()]
            past = {id(event): event for event in driver.portfolio.events}  # These need no copy.
            driver = Driver(engines, capital, deepcopy(driver.portfolio, past))
    return driver


def books_of(driver):
    books = {"portfolio": driver.portfolio}
    for name, engine in driver.engines.items():
        books |= {name: engine.books.published, f"{name}, ungated": engine.books.leader}
    return books
