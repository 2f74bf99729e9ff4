"""The user's config with a winner in it, and every other strategy as it was."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pennant.service.config.keys import checked, flattened, merged
from pennant.service.config.ranges import Changes
from pennant.service.config.schema import Config
from pennant.service.tuning.findings import TuneResult
from pennant.service.tuning.relevance import mistake, reads
from pennant.service.tuning.space import Space
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.settings import THRESHOLD


def tuned_config(config: Config, space: Space, winner: Changes, findings: TuneResult) -> Config:
    changes: dict[str, Any] = {}
    for name, settings in space.choice.settings.items():
        own = space.own(name, winner)
        if settings.model.side_series == "all":
            # A series that is imported later must not change what was tuned.
            own["model.side_series"] = [use.name for use in findings.side_series]
        at_the_top = name == THRESHOLD and not config.strategies[name].model_extra
        changes |= own if at_the_top else {f"strategies.{name}": own}
    if not with_a_universe(config, space):
        changes["symbols"] = findings.symbols
    tuned = checked(Config, merged(config.model_dump(), changes))
    others = [name for name in config.strategies if name not in space.choice.settings]
    kept = {f"strategies.{name}": dict(_inherited(config, tuned, name)) for name in others}
    return checked(Config, merged(tuned.model_dump(), kept))


def with_a_universe(config: Config, space: Space) -> list[str]:
    """Those in use whose universe a list of today's coins would shrink, to the survivors."""
    return [
        name
        for name, entry in config.strategies.items()
        if (entry.enabled or name in space.choice.settings)
        and config.settings_of(name).universe.top
    ]


def _inherited(config: Config, tuned: Config, name: str) -> Iterator[tuple[str, Any]]:
    """What a strategy reads from the top level, where the winner has changed that."""
    before, after = (
        flattened(one.settings_of(name).model_dump(mode="json")) for one in (config, tuned)
    )
    with suppress(PennantError):  # One that cannot run has nothing to keep.
        for key in (key for key in before if after.get(key, before[key]) != before[key]):
            strategy = Strategy.of(config.settings_of(name), name)
            if not mistake(strategy, key) and reads(strategy, key):
                yield key, before[key]
