"""A pause after a run of losses."""

from collections.abc import Sequence
from itertools import takewhile

from pennant.strategy.checks import Check, check
from pennant.strategy.gates.record import PaperTrade
from pennant.strategy.settings import CooldownSettings
from pennant.strategy.times import format_duration


def cooldown(
    settings: CooldownSettings,
    trades: Sequence[PaperTrade],
    now: int,
    context: Sequence[float] | None,
) -> list[Check]:
    recent = bool(trades) and now - trades[-1].closed_at < settings.pause
    run = sum(1 for _ in takewhile(lambda trade: trade.net_return < 0, reversed(trades)))
    detail = f"Paper losses in a row; buys pause {format_duration(settings.pause)} after the last"
    return [check("cooldown", run if recent else 0, "below", settings.losses, detail)]
