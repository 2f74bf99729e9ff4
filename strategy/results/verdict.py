"""The result in one line of plain words."""

from pennant.strategy.results.result import Blocker, Summary

_FEWEST_TRADES = 30
_PLAIN = {"guard_edge": "the mean paper trade, in standard errors"}


def verdict(summary: Summary, bare: Summary, blocker: Blocker | None) -> str:
    if summary.trades:
        return _judged(summary)
    if blocker is None:
        return "No trades: the rule never bought, or none of its bids filled."
    if bare.trades:
        return (
            f"No trades: the guard stayed shut, while the bare rule (guard.enabled=false) "
            f"{_outcome(bare)}. To open it, {_shortfall(blocker)}."
        )
    return f"No trades: {_shortfall(blocker)}."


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
