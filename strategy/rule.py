"""The bare rule: which coins to buy at a bar close, if any, and why."""

import math

import numpy as np

from pennant.strategy import portfolio
from pennant.strategy.arrays import Bools, Floats, Ints
from pennant.strategy.checks import Check, all_pass, check
from pennant.strategy.outlook import Outlook
from pennant.strategy.settings import Settings

# The two solvers' weights differ by dust and tolerance. A preview that would pass if this much
# weight moved from one coin to another is left for cvxpy to settle.
_MARGIN = 0.005


def coins_needed(settings: Settings) -> int:
    """The fewest coins whose capped weights can add up to 1."""
    return math.ceil(1 / settings.portfolio.max_weight - 1e-9)


def worth_a_look(outlook: Outlook, settings: Settings) -> Bools:
    """The rows at which `propose` could buy. A mix of coins never beats the best single one."""
    if settings.rule.entry == "crossover":
        return np.asarray((outlook.crossed & outlook.buyable).any(axis=1))
    rises = (outlook.max_up > settings.rule.up_threshold).any(axis=1)
    return np.asarray(rises & (outlook.max_drop < settings.rule.drop_threshold).any(axis=1))


def propose(outlook: Outlook, row: int, settings: Settings) -> tuple[Floats | None, list[Check]]:
    """The weights to buy, or None, and every check made on the way."""
    rule, needed = settings.rule, coins_needed(settings)
    coins = outlook.buyable[row].nonzero()[0]
    detail = "Coins with a fresh price and enough history to forecast"
    checks = [check("coins", len(coins), "at least", needed, detail)]
    if not all_pass(checks):
        return None, checks

    if rule.entry == "crossover":
        coins = coins[outlook.crossed[row, coins]]
        detail = "Coins whose fast average has just crossed above the slow one"
        screen = [check("crossover", len(coins), "at least", needed, detail)]
        checks += screen
    else:
        up, drop = outlook.max_up[row, coins].max(), outlook.max_drop[row, coins].min()
        screen = _thresholds(up, drop, settings, "best single coin")
    if not all_pass(screen):
        return None, checks[:1] + screen

    try:
        shares, judged = _optimise(outlook, row, coins, settings)
    except portfolio.SolverError as error:
        return None, [*checks, check("solver", 0, "at least", 1, f"No weights were found: {error}")]
    if not all_pass(judged):
        return None, checks + judged
    weights = np.zeros(len(outlook.symbols))
    weights[coins] = shares
    return weights, checks + judged


def _optimise(
    outlook: Outlook, row: int, coins: Ints, settings: Settings
) -> tuple[Floats, list[Check]]:
    up, drop = outlook.max_up[row, coins], outlook.max_drop[row, coins]
    costs = outlook.forecasts.spo_cost[row, coins]

    def judge(shares: Floats) -> list[Check]:
        checks = []
        if settings.rule.entry == "threshold":
            checks += _thresholds(shares @ up, shares @ drop, settings, "portfolio")
        if settings.spo.enabled:
            cost = shares[shares > 0] @ costs[shares > 0]
            checks.append(check("spo", cost, "below", 0, "The SPO+ model's cost of buying"))
        return checks

    if len(coins) == 1:
        return np.ones(1), judge(np.ones(1))
    linear = settings.portfolio.drop_weight * drop - settings.portfolio.up_weight * up
    risk = outlook.risk(row)
    if len(coins) < len(risk):
        risk = risk[coins][:, coins]
    problem = (linear, risk, settings.portfolio.max_weight)
    if (shares := portfolio.preview(*problem)) is not None:
        checks = judge(shares)
        by_coin = {"max_up": up, "max_drop": drop, "spo": costs}
        if any(_fails_clearly(one, by_coin[one.name]) for one in checks):
            return shares, checks
    shares = portfolio.solve(*problem)
    return shares, judge(shares)


def _fails_clearly(one: Check, by_coin: Floats) -> bool:
    if one.passed or one.value is None:
        return False
    reach = by_coin.max() - by_coin.min()
    return bool(abs(one.value - one.limit) > _MARGIN * reach + 1e-9)


def _thresholds(up: float, drop: float, settings: Settings, whose: str) -> list[Check]:
    rule = settings.rule
    return [
        check("max_up", up, "above", rule.up_threshold, f"Forecast rise of the {whose}"),
        check("max_drop", drop, "below", rule.drop_threshold, f"Forecast fall of the {whose}"),
    ]
