"""What stands between the rule's buy and a published one."""

from itertools import compress

from pennant.strategy.gates.cooldown import Cooldown
from pennant.strategy.gates.gate import Gate
from pennant.strategy.gates.guard import Guard
from pennant.strategy.gates.trade_filter import TradeFilter
from pennant.strategy.plugins.plugin import create
from pennant.strategy.settings import Settings

GUARDING: dict[str, type[Gate]] = {"guard": Guard, "cooldown": Cooldown, "filter": TradeFilter}
"""The gates that `guard.enabled` switches off together."""


def gates_of(settings: Settings) -> dict[str, Gate]:
    """Make a strategy's gates, in the order in which they are asked."""
    switches = settings.guard.check_record, settings.cooldown.enabled, settings.filter.enabled
    wanted = compress(GUARDING.items(), switches) if settings.guard.enabled else ()
    return {name: kind() for name, kind in wanted} | {
        name: create(Gate, {}, settings, "gates", name, options)  # type: ignore[type-abstract]
        for name, options in settings.gates.items()
    }
