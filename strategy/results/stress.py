"""The same signals, followed by accounts that fare worse."""

from collections.abc import Callable

from pennant.strategy.settings import Settings
from pennant.strategy.times import HOUR


def _harsher_fills(settings: Settings) -> Settings:
    costs = settings.costs
    through, share = max(0.01, costs.trade_through), costs.volume_share / 2
    return _with(
        settings, trade_through=through, volume_share=share, slippage=costs.slippage + 0.001
    )


def _triple_costs(settings: Settings) -> Settings:
    return _with(settings, fee=3 * settings.costs.fee, slippage=3 * settings.costs.slippage)


def _late_exits(settings: Settings) -> Settings:
    return _with(settings, exit_delay=settings.costs.exit_delay + HOUR)


def _with(settings: Settings, **costs: float) -> Settings:
    return settings.model_copy(update={"costs": settings.costs.model_copy(update=costs)})


STRESSES: dict[str, Callable[[Settings], Settings]] = {
    "harsher fills": _harsher_fills,
    "triple costs": _triple_costs,
    "exits an hour late": _late_exits,
}
