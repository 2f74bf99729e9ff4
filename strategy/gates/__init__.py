"""What stands between the rule's buy and a published one."""

from pennant.strategy.gates.cooldown import Cooldown
from pennant.strategy.gates.gate import Gate
from pennant.strategy.gates.guard import Guard
from pennant.strategy.gates.trade_filter import TradeFilter
from pennant.strategy.plugins.plugin import create
from pennant.strategy.settings import Settings


def gates_of(settings: Settings) -> dict[str, Gate]:
    """In the order in which they are asked."""
    switches: dict[str, tuple[bool, type[Gate]]] = {
        "guard": (settings.guard.check_record, Guard),
        "cooldown": (settings.cooldown.enabled, Cooldown),
        "filter": (settings.filter.enabled, TradeFilter),
    }
    own = {name: kind() for name, (on, kind) in switches.items() if on and settings.guard.enabled}
    return own | {
        name: create(Gate, {}, settings, "gates", name, options)  # type: ignore[type-abstract]
        for name, options in settings.gates.items()
    }
