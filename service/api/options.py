"""The options of a strategy's own parts, described so that a client can make a form of them."""

from collections.abc import Iterator
from typing import Any, Literal

from pennant.service.config.keys import description
from pennant.strategy.descriptions import descriptions
from pennant.strategy.parts import Strategy
from pennant.strategy.reading import option_key
from pennant.strategy.schema import Schema

Kind = Literal["switch", "number", "list", "text"]
_KINDS: dict[type, Kind] = {bool: "switch", int: "number", float: "number", list: "list"}


class Option(Schema):
    strategy: str
    """Whose it is."""
    key: str
    """As `overrides` takes it, after `strategies.NAME.`."""
    description: str
    """What it does. Empty if a plug-in does not say."""
    kind: Kind
    """A `switch` is true or false."""
    value: Any
    """Null if it is not set, and for a plug-in's, which may be a secret."""


def options_of(strategy: Strategy) -> Iterator[Option]:
    """The options that its rule and its exit read, and then its risk checks."""
    described = {
        option_key(type(part), section, name): (text, getattr(part, name))
        for section, part in (("rule", strategy.rule), ("exit", strategy.exit))
        for name, text in descriptions(type(part)).items()
        # A request may give a user's code nothing but numbers.
        if part.built_in or isinstance(getattr(part, name), int | float)
    }
    general = ["sizing.band", "brake.max_drawdown"]
    general += ["guard.enabled", "model.recipe"] * strategy.rule.guarded
    described |= {key: (description(key), 0.0) for key in general}
    own = strategy.rule.built_in, strategy.exit.built_in
    for key, (text, example) in described.items():
        is_public = key in general or own[key.startswith("exit.")] or ".options." not in key
        value = strategy.values.get(key) if is_public else None
        if key in strategy.reads:
            yield Option(
                strategy=strategy.name,
                key=key,
                description=" ".join(text.split()),
                kind=_KINDS.get(type(example if value is None else value), "text"),
                value=value,
            )
