"""Which settings a strategy reads, by dotted key.

The generated config file, the refusal of a setting that would change nothing, the ranges of a
search and a strategy's digest all come from `keys_read`.
"""

from collections.abc import Container, Iterator
from typing import Any

from pennant.strategy.constraints import Constraint
from pennant.strategy.exits import EXITS, Exit
from pennant.strategy.forecasting.models import FORECASTERS, custom_features, forecaster_of
from pennant.strategy.forecasting.regressor import RegressorForecaster
from pennant.strategy.forecasting.spo import Spo, spo_of
from pennant.strategy.gates.gate import Gate
from pennant.strategy.plugins.plugin import Plugin
from pennant.strategy.rules import RULES
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import flattened

BUILT_IN: tuple[type[Plugin], ...] = (*RULES.values(), *EXITS.values(), *FORECASTERS.values(), Spo)
STRAIGHT = tuple(kind for kind in BUILT_IN if kind.written_under)
"""The parts whose options are written straight under a section."""
DEFAULTS = flattened(Settings().model_dump(mode="json")) | {
    f"{kind.written_under}.{name}": value
    for kind in STRAIGHT
    for name, value in kind().model_dump(mode="json").items()
}

_COSTS = "fee slippage impact latency exit_delay spread_window buy_timeout sell_timeout write_off"
_ALWAYS = (
    *("data", "universe.top", "universe.exclude", "rule.entry", "exit.kind"),
    *("sizing.exposure", "brake", "guard.enabled", "gates", "portfolio.caps", "constraints"),
    "account.interest",
    *(f"costs.{name}" for name in _COSTS.split()),
)
_WITH_A_UNIVERSE = ("universe.window", "universe.min_age")
_WITH_THE_GUARD = ("guard.check_record", "cooldown.enabled", "filter.enabled")
_WITH_FORECASTS = tuple(
    f"model.{name}" for name in ("recipe", "horizon", "refit", "delay", "window", "min_history")
)
_THROUGH_A_VIEW = ("portfolio.benchmark", "model.side_window")
"""What any user's code reads if it asks for a semi-covariance or a side series."""
_FOR_ANY_PLAN = ("sizing.band", "account.size", "costs.trade_through", "costs.volume_share")
"""What is read if a user's rule resizes a position or rests a bid."""


def values_of(settings: Settings) -> dict[str, Any]:
    """Every setting's value, read or not. Of the keys under `options`, only those given."""
    return DEFAULTS | flattened(settings.model_dump(mode="json"))


def departures(settings: Settings) -> dict[str, Any]:
    """The values that are not the defaults."""
    values = values_of(settings).items()
    return {key: value for key, value in values if key not in DEFAULTS or DEFAULTS[key] != value}


def option_key(kind: type[Plugin], section: str, name: str) -> str:
    """Where an option of a rule, an exit or a model is written."""
    straight = f"{kind.written_under}.{name}"
    return straight if straight in DEFAULTS else f"{section}.options.{name}"


def keys_read(
    settings: Settings,
    rule: Rule,
    leaving: Exit,
    gates: dict[str, Gate],
    constraints: dict[str, Constraint],
) -> set[str]:
    """The keys that these parts, and the engine that runs them, read under these settings."""
    advisers = rule, leaving, *gates.values(), *constraints.values()
    wanted = [*_ALWAYS, *_declared(rule, "rule"), *_declared(leaving, "exit")]
    wanted += _WITH_A_UNIVERSE * bool(settings.universe.top)
    wanted += ["account.size"] * bool(settings.costs.impact)
    wanted += _WITH_THE_GUARD * settings.guard.enabled
    wanted += _THROUGH_A_VIEW * any(not part.built_in for part in advisers)
    if not rule.built_in:
        wanted += [*_FOR_ANY_PLAN, *(key for key in rule.tune_ranges if within(key, ["portfolio"]))]
    for name, gate in gates.items():
        wanted += _of_a_listed_part(gate, f"gates.{name}") if name in settings.gates else gate.reads
    for name, constraint in constraints.items():
        wanted += _of_a_listed_part(constraint, f"constraints.{name}")
    if "spo.enabled" in wanted and (spo := spo_of(settings)):
        wanted += _declared(spo, "spo")
    if any(part.uses_forecasts for part in advisers):
        wanted += _for_forecasts(settings)
    values = values_of(settings)
    sections = {key.partition(".")[0] for key in values} - {"gates", "constraints"}
    named = {*wanted}
    return {key for key in values if within(key, named)} | named - sections


def _for_forecasts(settings: Settings) -> Iterator[str]:
    forecaster = forecaster_of(settings)
    yield from _WITH_FORECASTS
    if isinstance(forecaster, RegressorForecaster):
        yield from ("model.options", *forecaster.reads)
    else:
        yield from _declared(forecaster, "model")
    if forecaster.reads_side_series:
        yield "model.side_series"
        yield from ["model.side_window"] * bool(settings.model.side_series)
    if forecaster.reads_features:
        yield "model.features"
        for name, feature in custom_features(settings).items():
            yield from ("model.side_window", *_of_a_listed_part(feature, f"model.features.{name}"))


def _declared(part: Plugin, section: str) -> list[str]:
    options = [name for name in type(part).model_fields if name not in part.unused_options]
    return [*part.reads, *(option_key(type(part), section, name) for name in options)]


def _of_a_listed_part(part: Plugin, place: str) -> list[str]:
    return [*part.reads, *(f"{place}.{name}" for name in type(part).model_fields)]


def within(key: str, wanted: Container[str]) -> bool:
    """Whether a key is one of these, or stands under one."""
    while key and key not in wanted:
        key = key.rpartition(".")[0]
    return bool(key)
