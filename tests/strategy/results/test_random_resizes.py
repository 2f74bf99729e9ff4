"""What a result must say of random rules that resize, bid and stop, alone and as a portfolio."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pennant.strategy.backtest import Backtest
from pennant.strategy.driver import Chunk
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plan import Bids, Plan
from pennant.strategy.rules.rule import Rule
from pennant.strategy.times import MINUTE
from tests.strategy.markets import at, candles, settings_with, tape_of

BARS, FEE, SLIPPAGE = 90, 0.001, 0.0005
EXITS = [
    *[{"exit.kind": "rule"}] * 4,
    {"exit.kind": "lines", "exit.options": {"take_profit": 0.1, "stop_loss": 0.06}},
    {"exit.kind": "trailing", "exit.options": {"distance": 0.05}},
]
every_seed = pytest.mark.parametrize("seed", range(18))
every_account = pytest.mark.parametrize("name", ["sizer", "bidder", "portfolio"])


class Sizer(Rule):
    """Random weights, with or without cash beside them, as one position or as one for each coin."""

    seed: int

    def lookback(self, settings):
        return 0

    def decide(self, view):
        random = np.random.default_rng([self.seed, view.time])
        weights = random.dirichlet([2] * 3) * [1, random.uniform(0.2, 1)][self.seed % 2]
        if random.random() < 0.3:
            return None
        if self.seed % 4 == 3:
            return Plan([dict(zip("ABC", weights.tolist(), strict=True))])
        return {coin: w for coin, w in zip("ABC", weights.tolist(), strict=True) if w > 0.08}


class Bidder(Rule):
    def lookback(self, settings):
        return 0

    def decide(self, view):
        return Plan(bids=Bids(view.prices * 0.98, 0.25))


@cache
def tape(seed):
    """Wild candles with gaps between them. In every third market, B is redenominated."""
    random, frames = np.random.default_rng(seed), {}
    for coin in "ABC":
        closes = 100 * np.exp(np.cumsum(random.normal(0.002, 0.02, BARS)))
        opens = np.append(100, closes[:-1]) * random.lognormal(0, 0.003, BARS)
        highs = np.maximum(opens, closes) * random.uniform(1, 1.01, BARS)
        lows = np.minimum(opens, closes) * random.uniform(0.98, 1, BARS)
        rows = np.column_stack([opens, highs, lows, closes])
        rows[BARS // 2 :] *= 1000 if coin == "B" and seed % 3 == 2 else 1
        frames[coin] = candles(*map(tuple, rows))
    return tape_of(frames)


@cache
def outcomes(seed, fee=FEE, slippage=SLIPPAGE, only=None):
    """Of every account, or of `only` one. In the larger, the volume limits what the bids get."""
    common = {"sizing.band": 0, "account.size": [1e-3, 15][seed // 4 % 2]}
    strategies = []
    for name, rule, exit in (
        ("sizer", Sizer(seed=seed), EXITS[seed // 3]),
        ("bidder", Bidder(), {"exit.kind": "next_close"}),
    ):
        if only not in (None, name, "portfolio"):
            continue
        settings = settings_with(common, exit)
        # Unchecked, since a break-even fee may be negative, or above any that an exchange asks.
        costs = settings.costs.model_copy(update={"fee": fee, "slippage": slippage})
        strategies.append(Strategy.of(settings.model_copy(update={"costs": costs}), name, rule))
    start, end, market = at(5), at(BARS), tape(seed).market
    capital = {"sizer": 0.6, "bidder": 0.3} if len(strategies) > 1 else None
    run = Backtest(strategies, market.symbols, start, end, capital, wanted=only and [only])
    for first, last in ((start, at(40)), (at(40), end)):
        closes = Forecasts.blank(market.symbols, MINUTE, first, last)
        run.add({s.name: Chunk(market, closes, replace(tape(seed))) for s in strategies}, last)
    return run.finish()


def tolerance(seed):
    """It is exact, but for two things. A line is measured from the mean entry, which moves with
    the orders' sizes. And after a suspect close, orders are sized at another price than that close.
    """
    has_lines = EXITS[seed // 3]["exit.kind"] != "rule"
    return 1e-4 if has_lines or (tape(seed).market["suspect"] > 0).any() else 1e-9


@every_seed
@every_account
def test_the_gross_return_is_that_of_a_run_with_no_costs(seed, name):
    summary, free = outcomes(seed)[name].result.summary, outcomes(seed, 0, 0)[name].result.summary
    assert free.net_return > summary.net_return + 0.002
    assert summary.gross_return == pytest.approx(free.net_return, abs=tolerance(seed))


@every_seed
@every_account
def test_a_run_at_its_break_even_fee_makes_nothing(seed, name):
    fee = outcomes(seed)[name].result.summary.break_even_fee
    at_that_fee = outcomes(seed, fee, only=name)[name].result.summary
    assert at_that_fee.net_return == pytest.approx(0, abs=tolerance(seed))


@every_seed
def test_each_trades_prices_were_paid_and_its_path_ends_at_its_return(seed):
    outcome = outcomes(seed)["portfolio"]
    fills = outcome.track.fills_frame()
    # A redenomination is a free sale and buy. The fills before it are put into the new units.
    for free in fills.query("fee == 0 and side == 'sell'").itertuples():
        earlier = (fills["position_id"] == free.position_id) & (fills["symbol"] == free.symbol)
        earlier &= fills.index < free.Index
        step = fills["price"][free.Index + 1] / free.price
        fills.loc[earlier, ["price", "units"]] *= [step, 1 / step]
    groups = defaultdict(list)
    for fill in fills.query("fee > 0").itertuples():
        groups[fill.position_id, fill.symbol, fill.side].append(fill)
    assert sum(trade.resized for trade in outcome.result.trades) > 0
    for position, trade in zip(outcome.track.trades, outcome.result.trades, strict=True):
        slipped = {"buy": 1 + SLIPPAGE * (trade.strategy == "sizer"), "sell": 1 - SLIPPAGE}
        for side, prices in {"buy": trade.entry_prices, "sell": trade.exit_prices}.items():
            for coin, price in prices.items():
                own = groups[position.id, coin, side]
                paid = sum(f.price * f.units for f in own) / sum(f.units for f in own)
                assert price * slipped[side] == pytest.approx(paid, rel=1e-12)
        if len(trade.weights) == 1 and trade.filled:
            moved = trade.exit_prices[coin] / trade.entry_prices[coin] - 1
            assert moved == pytest.approx(trade.gross_return, abs=1e-12)
        assert trade.path[-1][1] == round(trade.gross_return, 5)


@pytest.mark.parametrize("seed", [0, 1, 7, 13])
def test_a_path_gives_the_whole_trades_return_at_every_close(seed):
    outcome, market = outcomes(seed, 0, 0)["sizer"], tape(seed).market
    for position, trade in zip(outcome.track.trades, outcome.result.trades, strict=True):
        fills = [fill for fill in outcome.track.fills if fill.position_id == position.id]
        for minutes, value in trade.path[1:-1]:
            time = position.entry_time + round(minutes) * MINUTE
            closes = dict(zip("ABC", market.between(time, time + 1)["close"][0], strict=True))
            done = [(f, 1 if f.side == "buy" else -1) for f in fills if f.time < time]
            gain = sum(f.cash + sign * f.units * closes[f.symbol] for f, sign in done)
            spent = -sum(f.cash for f, sign in done if sign > 0)
            assert value == pytest.approx(gain / spent, abs=5.1e-6)  # It is rounded to five places.
