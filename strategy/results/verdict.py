"""The result in one line of plain words."""

from collections.abc import Sequence

from pennant.strategy.results.leaks import no_verdict
from pennant.strategy.results.result import Blocker, SideSeriesUse, Summary

_FEWEST_TRADES = 30
# The order in which a buy is checked. The last one reached is what finally stood in the way.
_ORDER = (
    *("coins", "crossover", "max_up", "max_drop", "solver", "spo"),
    *("guard_trades", "guard_edge", "guard_drawdown", "cooldown", "filter_trades", "filter"),
)
_PLAIN = {"guard_edge": "the mean paper trade, in standard errors"}


def verdict(
    summary: Summary,
    bare: Summary,
    blocked: Sequence[Blocker],
    simulated: bool,
    side_series: Sequence[SideSeriesUse] = (),
) -> str:
    line = _judged(summary) if summary.trades else _why_not(bare, blocked)
    line = no_verdict(side_series) or line
    return f"Simulated market, so no evidence of profit. {line}" if simulated else line


def _judged(summary: Summary) -> str:
    interval = summary.mean_trade_interval
    if summary.net_return > 0 and (interval is None or summary.trades < _FEWEST_TRADES):
        reading = "too few trades or days to tell an edge from luck"
    elif summary.net_return > 0 and interval and interval[0] > 0:
        reading = "the mean trade is above zero with 95% confidence; confirm it on another period"
    elif summary.net_return > 0:
        reading = "luck could explain it"
    elif summary.gross_return > 0:
        reading = "costs took more than the signals earned"
    else:
        reading = "no sign of an edge"
    return f"{_outcome(summary).capitalize()}: {reading}."


def _why_not(bare: Summary, blocked: Sequence[Blocker]) -> str:
    if not blocked:
        return "No trades: the range holds no bar close to decide at."
    if bare.trades:
        gates = [one for one in blocked if _ORDER.index(one.check) >= _ORDER.index("guard_trades")]
        # With too few trades to judge, their mean is beside the point.
        blocker = max(gates, key=lambda one: (one.blocked, -_ORDER.index(one.check)))
        return (
            f"No trades: the guard stayed shut, while the bare rule (guard.enabled=false) "
            f"{_outcome(bare)}. To open it, {_shortfall(blocker)}."
        )
    # Where both thresholds block, the one that blocked more often is the one to move.
    stage = {name: _ORDER.index("max_up" if name == "max_drop" else name) for name in _ORDER}
    return f"No trades: {_shortfall(max(blocked, key=lambda b: (stage[b.check], b.blocked)))}."


def _shortfall(blocker: Blocker) -> str:
    name = (
        f"{blocker.check} ({_PLAIN[blocker.check]})" if blocker.check in _PLAIN else blocker.check
    )
    needed = f"{name} must be {blocker.needs} {blocker.limit:.4g}"
    if blocker.closest is None:
        return f"{needed}, and could not be measured"
    gap = abs(blocker.closest - blocker.limit)
    return f"{needed}, and came no closer than {blocker.closest:.4g} (off by {gap:.2g})"


def _outcome(summary: Summary) -> str:
    verb = "made" if summary.net_return > 0 else "lost"
    trades = f"{summary.trades:,} trade{'s' * (summary.trades != 1)}"
    return f"{verb} {abs(summary.net_return):.1%} after costs in {trades}"
