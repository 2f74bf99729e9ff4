"""Whether a strategy reads a setting, so that no search is spent on one that changes nothing."""

from collections.abc import Collection

from pennant.strategy.exits import Triangle
from pennant.strategy.forecasting.models import FORECASTERS
from pennant.strategy.parts import Strategy
from pennant.strategy.rules.dip import Dip
from pennant.strategy.rules.threshold import Crossover, Threshold
from pennant.strategy.rules.trend import Trend

GATES = ("guard", "cooldown", "filter")

_WITH_A_MODEL: dict[type, tuple[str, ...]] = {
    Dip: ("drop_multiple",),
    Trend: ("min_score", "correlation", "pull", "max_risk"),
}
_RECIPES = {
    "lags": ("paper",),
    **dict.fromkeys(("prior", "top_up_trees", "top_up_rate", "lead"), ("pooled",)),
    **dict.fromkeys(("linear_share", "ridge"), ("pooled", "swing")),
    **dict.fromkeys(
        ("trees", "depth", "learning_rate", "bins", "min_leaf"), ("pooled", "swing", "paper")
    ),
}
"""Of the built-in recipes, those that read each of these settings."""


def mistake(strategy: Strategy, key: str, searched: Collection[str] = ()) -> str | None:
    """An option that it does not have, or a part that is off. `searched` may turn that on."""
    settings, (section, name, *rest) = strategy.settings, key.split(".")
    parts = {"rule.options": strategy.rule, "exit.options": strategy.exit}
    if section == "gates" and name not in strategy.gates:
        return f"it has no gate {name}"
    if part := strategy.gates[name] if section == "gates" else parts.get(f"{section}.{name}"):
        if rest[0] not in (options := type(part).model_fields):
            whose = name if section == "gates" else section
            return f"the options of its {whose} are: {', '.join(options) or 'none'}"
        return None
    for owner in (section, "guard") if section in GATES else (section,):
        on = getattr(getattr(settings, owner), "enabled", True)
        if not on and f"{owner}.enabled" not in searched:
            return f"it is off while {owner}.enabled is false"
    return None


def reads(strategy: Strategy, key: str) -> bool:
    """A user's rule is taken to read its options, and none of the threshold rule's settings."""
    settings, rule, (section, name, *rest) = strategy.settings, strategy.rule, key.split(".")
    weighs, crosses = isinstance(rule, Threshold), isinstance(rule, Crossover)
    thresholds, triangle = weighs and not crosses, isinstance(strategy.exit, Triangle)
    match section, name:
        case "rule", "options":
            return strategy.rule.uses_forecasts or rest[0] not in _WITH_A_MODEL.get(type(rule), ())
        case "rule", "stop_profit" | "stop_loss":
            return thresholds or triangle
        case "rule", "up_multiple" | "drop_multiple":
            return thresholds
        case "rule", "profit_line_multiple" | "loss_line_multiple" | "apex" | "apex_return":
            return triangle
        case "rule", "fast_average" | "slow_average":
            return crosses
        case "portfolio", "benchmark":
            return weighs or not rule.built_in or (isinstance(rule, Trend) and rule.model)
        case "portfolio" | "spo", _:
            return weighs
        case "model", "features":
            return strategy.uses_forecasts and rest[0] in settings.model.features
        case "model", _:
            recipe = settings.model.recipe
            others = recipe in FORECASTERS and recipe not in _RECIPES.get(name, FORECASTERS)
            return strategy.uses_forecasts and not others
        case "universe", "window" | "min_age":
            return bool(settings.universe.top)
        case "sizing", "band":
            return not (rule.one_position or type(rule) is Dip)
    return True
