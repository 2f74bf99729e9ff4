"""A program's arguments, read as the command line's would be."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from datetime import date
from functools import partial
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from pennant.service.config.code import GivenCode
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.strategy.constraints import Constraint
from pennant.strategy.errors import PennantError
from pennant.strategy.exits import EXITS, Exit
from pennant.strategy.forecasting.forecaster import Forecaster
from pennant.strategy.forecasting.models import FORECASTERS
from pennant.strategy.gates.gate import Gate
from pennant.strategy.plugins.indicators import Feature
from pennant.strategy.rules import RULES
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import PRESETS, Code

log = logging.getLogger(__name__)

Time = str | date
"""Like `2025-05-20` or `2025-05-20T14:30`, or a date or a timestamp. With no zone it is UTC."""


class Setup(TypedDict, total=False):
    """The keywords that say what to run. A plug-in is a class, an instance or a setting's name."""

    symbols: str | Sequence[str]
    """By default the config's or, with none there, every coin."""
    config: str | PathLike[str]
    """By default `config.yaml` in the working folder, if there is one."""
    preset: str
    settings: Mapping[str, Any]
    """By dotted or nested key. They beat the config file, and a named strategy's own."""
    rule: Rule | type[Rule] | str
    exit: Exit | type[Exit] | str
    gates: Sequence[Gate | type[Gate] | str]
    constraints: Sequence[Constraint | type[Constraint] | str]
    features: Sequence[Feature | type[Feature] | str]
    forecaster: Forecaster | Callable[..., Any] | str | object
    """Or a scikit-learn-style regressor."""


_TAKEN = {*RULES, *EXITS, *FORECASTERS, "default", "guard", "cooldown", "filter"}
_OWN_RULE = "rule"
_UNUSED = ("server", "signals", "alerts", "store", "tune")
_KEYS = {
    "rule": "rule.entry",
    "exit": "exit.kind",
    "forecaster": "model.recipe",
    "gates": "gates",
    "constraints": "constraints",
    "features": "model.features",
}


def read_setup(
    setup: Setup,
    strategies: Sequence[str],
    defaults: Mapping[str, Any] | None = None,
    rule: Rule | None = None,
    own_name: str | None = None,
) -> Config:
    """The config that the keywords give. A setting that none of the strategies reads is refused.

    `defaults` lie between the config file and `settings`. `rule` stands in for the strategies'.
    With no strategy or preset named, a program's own rule is a new strategy, and the default.
    """
    if unknown := setup.keys() - Setup.__annotations__.keys():
        raise TypeError(
            f"there is no keyword {min(unknown)}; there are {', '.join(Setup.__annotations__)}"
        )
    given: dict[str, Any] = {name: value for name, value in setup.items() if value is not None}
    if given.get("preset", "paper") not in PRESETS:
        raise PennantError(f"preset must be {' or '.join(PRESETS)}")
    if not isinstance(settings := given.get("settings", {}), Mapping):
        raise PennantError("settings must be a mapping, like {'costs.fee': 0.001}")
    changes, code = dict[str, Any](), dict[str, Code]()
    for keyword, key in _KEYS.items():
        if (value := given.get(keyword)) is None:
            continue
        if keyword in ("gates", "constraints", "features"):
            listed = value if isinstance(value, list | tuple) else [value]
            changes[key] = [_name(one, code) for one in listed]
        else:
            changes[key] = _name(value, code)
    if (symbols := given.get("symbols")) is not None:
        changes["symbols"] = symbols if isinstance(symbols, str) else list(symbols)
    file = Path(given["config"]) if "config" in given else None
    new = None if strategies else own_name or (_OWN_RULE if "rule" in given else None)
    source = ConfigSource(
        file,
        given.get("preset"),
        (),
        tuple(strategies),
        runs_one=True,
        rule=rule,
        new_strategy=new,
        unused=_UNUSED,
    )
    config = source.load(changes, _plain(settings), defaults=defaults, code=code)
    for warning in config.warnings:
        log.warning("%s", warning)
    return config


def _name(plugin: Any, code: dict[str, Code]) -> str:
    """Add a plug-in to `code`, and return its name there: its class's, in snake case."""
    if isinstance(plugin, str):
        return plugin
    own = getattr(plugin, "__name__", type(plugin).__name__)
    stem = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", own).lower()
    numbered = chain([stem], (f"{stem}_{number}" for number in count(2)))
    name = next(one for one in numbered if one not in code and one not in _TAKEN)
    if hasattr(plugin, "fit") and not isinstance(plugin, type):
        plugin = partial(deepcopy, plugin)  # Each fit needs a regressor of its own.
    code[name] = GivenCode(plugin)
    return name


def _plain(value: Any) -> Any:
    """Turn NumPy's numbers, such as a loop over `np.arange` gives, into Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
