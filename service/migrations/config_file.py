"""Config files of 0.1.0 and 0.2.0, which had a strategy's settings at their top level.

Those were `threshold`'s, and the defaults of every other strategy. No file has a version, so such a
key is known by its place, and is moved to each strategy that had it then.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pennant.service.config.keys import CHOICES, checked_settings, merged
from pennant.service.config.ranges import read_range
from pennant.service.config.schema import BRAKE, Config, StrategyEntry
from pennant.service.config.shipped import CAPITAL, NEUTRAL, SHIPPED, added_strategies
from pennant.strategy.reading import DEFAULTS, departures
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.rules import RULES
from pennant.strategy.settings import THRESHOLD, Settings
from pennant.strategy.settings_model import flattened

_MODEL = "horizon refit delay window min_history rebuild trees depth learning_rate bins min_leaf"
_OF_BOTH: dict[str, Any] = {
    "data": {"bar": 0, "stale_after": 0},
    "universe": {"top": 0},
    "model": dict.fromkeys([*_MODEL.split(), "max_rows", "side_series"], 0)
    | {"recipe": "swing", "features": []},
    "exit": {"kind": "default"},
    "brake": {"max_drawdown": 0},
    "guard": {"enabled": False},
    "spo": {"enabled": False},
}
_HAD_THEIR_OWN = {
    "trend": merged(_OF_BOTH, {"rule.entry": "trend", "model.sample_every": 0, "sizing.band": 0}),
    "dip": merged(_OF_BOTH, {"rule.entry": "dip", "model.label_clip": 0}),
}
"""The keys that these did not take from the top level. Only the names of parts matter as values."""
FORMER_DEFAULTS = {"signals.webhook_strategies": (THRESHOLD,)}
"""Generated files have these values, which their users did not choose."""
_MEANT_WHEN_WRITTEN = ("data.bar", "guard.enabled")
"""Left out, these do not always have their default values."""
_WRITTEN_BY_INIT = 50
"""A top level with more keys than this was generated, so its default values are nobody's choice."""
_LISTED_BY_INIT = 20
"""A shipped strategy with more keys than this was generated too."""
_RANGES = {
    "rule.stop_profit": [0.005, 0.04],
    "rule.stop_loss": [0.004, 0.03],
    "rule.up_multiple": [0.15, 1.0],
    "rule.drop_multiple": [0.4, 2.0],
    "rule.apex": ["20min", "3h"],
    "portfolio.up_weight": [0.01, 0.2],
    "portfolio.drop_weight": [0.01, 0.2],
}
"""Every generated file had these `tune.ranges`, and they said nothing of any other rule."""


@dataclass(frozen=True)
class Upgraded:
    values: dict[str, Any]
    """The file's content, in today's layout."""
    chosen: dict[str, Any]
    """The strategy settings that the user gave at the top level, by dotted key."""
    inherited: dict[str, set[str]]
    """The keys that each strategy but `threshold` took from there."""


def upgraded(values: Mapping[str, Any], perpetual: bool = False) -> Upgraded:
    """Move the strategy settings at a file's top level to the strategies that had them."""
    rest = dict(values)
    top = {
        name: rest.pop(name) for name in {*Settings.model_fields} & {*rest} - {"account", "costs"}
    }
    if isinstance(universe := top.get("universe"), Mapping) and "exclude" in universe:
        top["universe"] = dict(universe)
        rest["universe"] = {"exclude": top["universe"].pop("exclude")}
    changed, written = departures(checked_settings(top)) if top else {}, flattened(top)
    typed = {key: DEFAULTS[key] for key in written if DEFAULTS.get(key, {}) != {}} | changed
    moved = changed | {key: typed[key] for key in _MEANT_WHEN_WRITTEN if key in typed}
    inherited: dict[str, set[str]] = {}
    if isinstance(entries := rest.get("strategies") or {}, Mapping):
        strategies = dict.fromkeys([THRESHOLD, *_HAD_THEIR_OWN]) | dict(entries)
        for name, entry in strategies.items():
            if isinstance(own := entry or {}, Mapping) and not own.get("like"):
                if name in added_strategies(perpetual, {name: own}):
                    continue  # No file of that layout had it.
                if _has_a_generated_brake(name, own, rest):
                    own = merged(own, {BRAKE: "default"})
                taken = moved and _taken(moved, merged(_HAD_THEIR_OWN.get(name, {}), own))
                strategies[name] = merged(merged({}, taken), own)
                inherited[name] = set() if name == THRESHOLD else set(taken)
        rest = _with_own_ranges(rest | {"strategies": strategies})
    return Upgraded(rest, changed if len(written) > _WRITTEN_BY_INIT else typed, inherited)


def without_generated_shares(values: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Take out the shares that `pennant init` wrote on spot, so that the shipped ones apply.

    They were nobody's choice. They stand if either was edited, or if `neutral` is given no capital
    in the file or in the assignments, `given`.
    """
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # The file's check names these.
        listed = {name: dict(values["strategies"][name].items()) for name in CAPITAL}
        own = merged(values, given)["strategies"].get(NEUTRAL) or {}
        neutral = StrategyEntry.model_validate({"capital": 1} | own)
        if (
            {name: float(one.pop("capital")) for name, one in listed.items()} == CAPITAL
            and min(len(flattened(one)) for one in listed.values()) > _LISTED_BY_INIT
            and neutral.enabled
            and neutral.capital
        ):
            return {**values, "strategies": values["strategies"] | listed}
    return dict(values)


def guard_lines(config: Config) -> list[str]:
    """The lines that keep the guard for each strategy that had it by default until 0.2.0."""
    return [
        f"strategies.{name}.guard.enabled: true"
        for name, entry in config.strategies.items()
        if (name == THRESHOLD or name not in config.shipped)
        and not entry.like
        and "guard.enabled" not in flattened(entry.model_extra or {})
        and not config.settings_of(name).guard.enabled
    ]


def _has_a_generated_brake(name: str, own: Mapping[str, Any], file: Mapping[str, Any]) -> bool:
    """Until 0.3.0, `pennant init` wrote the shipped brakes as numbers, and no `risk` section."""
    flat, section = flattened(own), {f"risk.{key}" for key in RiskSettings.model_fields}
    is_old = len(flat) > _LISTED_BY_INIT and not section <= flattened(file).keys()
    shipped = flattened(SHIPPED.get(name, {})).get(BRAKE)
    return is_old and shipped is not None and str(flat.get(BRAKE)) == str(shipped)


def _taken(top: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The top level's keys that a strategy's own did not replace."""
    flat = flattened(own)
    others = tuple(
        f"{key.partition('.')[0]}.options."
        for key in CHOICES
        if key in flat and flat[key] != top.get(key, DEFAULTS[key])
    )
    left = flattened(merged(merged({}, top), own)).keys() - flat.keys()
    return {key: value for key, value in top.items() if key in left and not key.startswith(others)}


def _with_own_ranges(values: dict[str, Any]) -> dict[str, Any]:
    """Keep the generated `tune.ranges` from strategies that have another rule."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # The file's check names these.
        ranges = values["tune"]["ranges"]
        if all(read_range(key, ranges[key]) == read_range(key, _RANGES[key]) for key in _RANGES):
            added = {key: given for key, given in ranges.items() if key not in _RANGES}
            named = {
                f"strategies.{name}.{key}": given
                for name, entry in values["strategies"].items()
                if name not in _HAD_THEIR_OWN and _has_the_threshold_rule(entry or {})
                for key, given in _RANGES.items()
                if any(not key.startswith("strategies.") or f".{name}." in key for key in added)
            }
            return merged(values, {"tune": {"ranges": named | added}})
    return values


def _has_the_threshold_rule(entry: Mapping[str, Any]) -> bool:
    rule = RULES.get(flattened(entry).get("rule.entry", THRESHOLD))
    return not entry.get("like") and rule is not None and issubclass(rule, RULES[THRESHOLD])
