"""What stands between the bare rule's buy and a real one.

A gate sees the paper trades that had closed by now, oldest first, and the candidate's context
(None when there is no candidate). It returns its checks.
"""

from collections.abc import Callable, Sequence
from functools import partial

from pennant.strategy.checks import Check
from pennant.strategy.gates.cooldown import cooldown
from pennant.strategy.gates.guard import guard
from pennant.strategy.gates.record import PaperTrade
from pennant.strategy.gates.trade_filter import trade_filter
from pennant.strategy.settings import Settings

Gate = Callable[[Sequence[PaperTrade], int, Sequence[float] | None], list[Check]]


def gates(settings: Settings) -> list[Gate]:
    switches: list[tuple[bool, Gate]] = [
        (settings.guard.check_record, partial(guard, settings.guard)),
        (settings.cooldown.enabled, partial(cooldown, settings.cooldown)),
        (settings.filter.enabled, partial(trade_filter, settings.filter)),
    ]
    return [gate for enabled, gate in switches if enabled and settings.guard.enabled]


def record_window(settings: Settings) -> int:
    """How far back any gate looks. A run of losses must stay in sight until its pause is over."""
    pause = settings.cooldown.pause * settings.cooldown.enabled
    return max(settings.guard.window + pause, settings.filter.window * settings.filter.enabled)
