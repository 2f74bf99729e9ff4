"""Real buys go out only while the paper record justifies them."""

from collections.abc import Sequence

from pennant.strategy.checks import Check, check
from pennant.strategy.gates.record import PaperTrade, Record, closed_within
from pennant.strategy.settings import GuardSettings
from pennant.strategy.times import format_duration


def guard(
    settings: GuardSettings, trades: Sequence[PaperTrade], now: int, context: Sequence[float] | None
) -> list[Check]:
    record = Record.of(closed_within(trades, now, settings.window))
    count = (
        f"Paper trades in the last {format_duration(settings.window)}. With too few the guard "
        "stays shut; guard.enabled=false turns it off"
    )
    edge = "The paper trades' mean net return, in standard errors above zero"
    fall = "How far the paper record stands below its peak"
    return [
        check("guard_trades", record.trades, "at least", settings.min_trades, count),
        check("guard_edge", record.t_statistic, "above", settings.min_t, edge),
        check("guard_drawdown", record.drawdown, "at most", settings.max_drawdown, fall),
    ]
