"""The user's config with a winner in it, and every other strategy as it was."""

from pennant.service.config.ranges import Changes
from pennant.service.config.schema import Config
from pennant.service.config.unread import made
from pennant.service.tuning.findings import TuneResult
from pennant.service.tuning.space import Space


def tuned_config(config: Config, space: Space, winner: Changes, findings: TuneResult) -> Config:
    tuned, searched = config, {}
    for one in space.choice.strategies:
        own = searched[one.name] = space.own(one.name, winner)
        if one.values.get("model.side_series") == "all":
            # A series that is imported later must not change what was tuned.
            own["model.side_series"] = [use.name for use in findings.side_series]
    for name in config.strategies:
        # A variation of a searched strategy keeps the values that it had.
        keys = {key for parent in config.lineage(name)[1:] for key in searched.get(parent, ())}
        before = other.values if keys and (other := made(config, name)) else {}
        kept = {key: before[key] for key in keys & before.keys()}
        tuned = tuned.with_changes(name, kept | searched.get(name, {}))
    if with_a_universe(config, space):
        return tuned
    return tuned.model_copy(update={"symbols": tuple(findings.symbols)})


def with_a_universe(config: Config, space: Space) -> list[str]:
    """Those in use whose universe a list of today's coins would shrink, to the survivors."""
    return [
        name
        for name, entry in config.strategies.items()
        if (entry.enabled or name in space.choice.settings)
        and config.settings_of(name).universe.top
    ]
