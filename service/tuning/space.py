"""What a search may change: the user's ranges that a strategy reads, or else its rule's own."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from pennant.service.backtests.choice import Choice
from pennant.service.config.keys import FIELDS, with_overrides
from pennant.service.config.ranges import Between, Changes, Choices, read_range, split_key
from pennant.service.config.schema import Config
from pennant.service.config.unread import why_unread
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.reading import within
from pennant.strategy.settings import PORTFOLIO

Ranges = dict[str, Choices | Between]


@dataclass(frozen=True)
class Space:
    choice: Choice
    """What the search starts from."""
    ranges: Ranges
    """In a portfolio, each key begins with `strategies.NAME`."""
    notes: tuple[str, ...]
    """On whatever was asked for and is not searched."""

    @classmethod
    def of(cls, config: Config, name: str) -> Self:
        ranges: Ranges = {}
        choice, notes = Choice.of(config, [name]), []
        for owner, _ in map(split_key, config.tune.ranges):
            if owner and owner not in config.strategies:
                raise PennantError(
                    f"tune.ranges names the strategy {owner[:40]}, and there are only "
                    f"{', '.join(config.strategies)}"
                )
        found = [(one, *_ranges_of(config, one)) for one in choice.strategies]
        searched = {key for _, own, _ in found for key in own}
        for strategy, own, unread in found:
            prefix = f"strategies.{strategy.name}." * (name == PORTFOLIO)
            ranges |= {prefix + key: values for key, values in own.items()}
            notes += _left_out(strategy, {k: why for k, why in unread.items() if k not in searched})
            notes += [_nothing_to_search(strategy)] * (not own)
        if not ranges:
            raise PennantError("; ".join(notes))
        return cls(choice, ranges, tuple(notes))

    @property
    def name(self) -> str:
        return self.choice.names[0]

    def own(self, name: str, by_key: Mapping[str, Any]) -> dict[str, Any]:
        """One strategy's share of the ranges or the changes, by its own keys."""
        pairs = ((split_key(key), value) for key, value in by_key.items())
        return {key: value for (owner, key), value in pairs if owner in (None, name)}

    def changed(self, changes: Changes) -> Choice:
        each = self.choice.settings.items()
        settings = {name: with_overrides(one, self.own(name, changes)) for name, one in each}
        return replace(self.choice, settings=settings)

    def extremes(self) -> list[list[Strategy]]:
        """Each strategy as it is, and then with one key at a time at each end or choice."""
        return [
            list(_extremes(one, self.own(one.name, self.ranges))) for one in self.choice.strategies
        ]

    def readers(self, start: int, coins: int) -> list[Strategy]:
        """The strategies, and under names of their own the extremes that read other history."""
        found: dict[object, Strategy] = {}
        for usual, *others in self.extremes():
            found[usual.name, usual.settings.universe, usual.data_start(start)] = usual
            for number, one in enumerate(others):
                with suppress(PennantError):
                    one.check_runnable(coins)
                    needs = one.name, one.settings.universe, one.data_start(start)
                    found.setdefault(needs, replace(one, name=f"{one.name} {number}"))
        return list(found.values())

    def data_start(self, start: int) -> int:
        """Several settings can reach further back together than any does alone, but never by more
        than the sum."""
        starts = ([one.data_start(start) for one in each] for each in self.extremes())
        return min(usual - sum(max(usual - one, 0) for one in others) for usual, *others in starts)


def _ranges_of(config: Config, strategy: Strategy) -> tuple[Ranges, dict[str, str]]:
    """With the reason for each key that is left out. One that can only be a slip is refused."""
    keys = [(*split_key(key), read_range(key, given)) for key, given in config.tune.ranges.items()]
    shared = {key: values for owner, key, values in keys if owner is None}
    named = {key: values for owner, key, values in keys if owner == strategy.name}
    unread = _unread(strategy, shared | named)
    ranges = {key: values for key, values in (shared | named).items() if key not in unread}
    for key, reason in unread.items():
        slip = (not ranges or key not in FIELDS) and not _anyone_reads(config, key, shared)
        if key not in strategy.rule.tune_ranges and (key in named or slip):
            raise PennantError(
                f"searching {key} would change nothing in {strategy.name}: {reason}; mend that, or "
                "take the key out of tune.ranges"
            )
    if ranges:
        return ranges, unread
    try:
        defaults = _read(strategy.rule.tune_ranges)
    except ValueError as error:
        raise PennantError(f"in {type(strategy.rule).__name__}.tune_ranges, {error}") from None
    idle = _unread(strategy, defaults)
    ranges = {key: values for key, values in defaults.items() if key not in idle}
    return ranges, unread if strategy.rule.built_in else unread | idle


def _unread(strategy: Strategy, ranges: Ranges) -> dict[str, str]:
    """The keys that no form of the strategy in this search reads, each with the reason."""
    listed = [f"gates.{name}" for name in strategy.settings.gates]
    listed += [f"constraints.{name}" for name in strategy.settings.constraints]
    listed += [f"model.features.{name}" for name in strategy.settings.model.features]
    # To search a gate's option must not add the gate.
    sound = {
        key: values
        for key, values in ranges.items()
        if within(key, listed) or not within(key, ("gates", "constraints", "model.features"))
    }
    read = {key for form in _extremes(strategy, sound) for key in form.reads}
    return {key: why_unread(strategy, key) for key in ranges if key not in read}


def _anyone_reads(config: Config, key: str, ranges: Ranges) -> bool:
    for name in config.strategies:
        with suppress(PennantError):
            if key not in _unread(Strategy.of(config.settings_of(name), name), ranges):
                return True
    return False


def _extremes(strategy: Strategy, ranges: Ranges) -> Iterator[Strategy]:
    yield strategy
    for key, values in ranges.items():
        for value in values.values:
            with suppress(PennantError):
                yield Strategy.of(with_overrides(strategy.settings, {key: value}), strategy.name)


def _read(ranges: Mapping[str, object]) -> Ranges:
    return {key: read_range(key, given) for key, given in ranges.items()}


def _left_out(strategy: Strategy, unread: Mapping[str, str]) -> list[str]:
    return [
        f"Not searched, as it would change nothing in {strategy.name}: "
        f"{', '.join(key for key in unread if unread[key] == reason)} ({reason})"
        for reason in dict.fromkeys(unread.values())
    ]


def _nothing_to_search(strategy: Strategy) -> str:
    numbers = [(n, v) for n, v in strategy.rule if type(v) in (int, float) and v > 0]
    name, value = numbers[0] if numbers else ("period", 10)
    low = max(value // 2, 1) if isinstance(value, int) else value / 2
    first = "" if numbers else "give its rule an option, like `period: int = 10`, and "
    return (
        f"{strategy.name} has no ranges to search; {first}list some under tune.ranges in the "
        f"config file, like `strategies.{strategy.name}.rule.options.{name}: [{low}, {2 * value}]`"
    )
