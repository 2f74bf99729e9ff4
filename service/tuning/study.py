"""One search's fixed terms: the data, the range, and the settings that it starts from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from pennant.service.backtests.run import PLUGIN_SECONDS
from pennant.service.config.keys import with_overrides
from pennant.service.config.ranges import Changes, read_range
from pennant.service.config.tune import TuneSettings
from pennant.service.forecasts.fingerprint import (
    bars_digest,
    code_version,
    side_digest,
    side_inputs,
)
from pennant.service.history import StoredHistory, check_range, choose_symbols, load_market
from pennant.service.patience import PatientCaller
from pennant.service.store import Store
from pennant.strategy.errors import PennantError
from pennant.strategy.exits import Triangle
from pennant.strategy.forecasting.models import forecaster_of
from pennant.strategy.lookahead.columns import refuse_leaks
from pennant.strategy.lookahead.probe import Probe
from pennant.strategy.parts import Strategy
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.results.result import SideSeriesUse
from pennant.strategy.rules.threshold import Threshold
from pennant.strategy.settings import THRESHOLD, Settings
from pennant.strategy.times import DAY, format_duration
from pennant.strategy.tuning.intervals import Split, split_range

_GATES = ("guard", "cooldown", "filter")
_THRESHOLD_ONLY = ("rule.", "portfolio.", "spo.")
_UNGATED: dict[str, Any] = {"guard.enabled": False, "gates": []}
_CODE = code_version("strategy", "service/tuning")


@dataclass(frozen=True)
class Study:
    key: str
    """A digest of all that a trial's outcome depends on, besides its own changes."""
    store: Store
    name: str
    symbols: tuple[str, ...]
    settings: Settings = field(compare=False)
    split: Split
    gated: bool
    """Whether trials are scored on what the gates let through. That is only when a gate is being
    searched: otherwise a guard that stays shut would hide every difference between rules."""
    side_series: list[SideSeriesUse] = field(compare=False)
    """Those that any trial can learn from, as they behaved before the held-out period."""

    def scored_settings(self, changes: Changes) -> Settings:
        settings = with_overrides(self.settings, changes | ({} if self.gated else _UNGATED))
        Strategy.of(settings, self.name).check_runnable(len(self.symbols))
        return settings


def plan_study(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    tune: TuneSettings,
    start: int,
    end: int,
    name: str = THRESHOLD,
) -> Study:
    """Empty `symbols` means all that are stored."""
    history, strategy = StoredHistory(store), Strategy.of(settings, name)
    symbols = choose_symbols(history, symbols)
    strategy.check_runnable(len(symbols))
    _check_switched_on(strategy, tune)
    gated = any(key.partition(".")[0] in (*_GATES, "gates") for key in tune.ranges)
    extremes = [strategy, *_extremes(strategy, tune)]
    fills = 2 * (settings.costs.latency + settings.data.bar) + settings.costs.buy_timeout
    holds = ((one.exit.longest_hold(one.settings) or 0) + fills for one in extremes)
    purge = max(*holds, *(one.settings.model.horizon * one.uses_forecasts for one in extremes))
    split = split_range(start, end, tune.intervals, tune.held_out, purge)
    for interval in (*split.intervals, split.held_out):
        check_range(history, symbols, strategy, *interval)

    caller = PatientCaller(PLUGIN_SECONDS, for_good=True)
    for one in extremes:
        refuse_leaks(Probe(history, one, symbols, split.searched, caller))

    # Several settings can reach further back together than any does alone, but never by more
    # than the sum.
    usual, *others = (one.data_start(start) for one in extremes)
    oldest = usual - sum(max(usual - other, 0) for other in others)
    window = max(one.settings.model.side_window for one in extremes)
    code = [(name, one.digest) for name, one in sorted(settings.code.items())]
    terms = (_CODE, symbols, settings.model_dump_json(), code, sorted(tune.ranges.items()), split)
    digest = sha256(repr(terms).encode())
    reader = max(extremes, key=lambda one: forecaster_of(one.settings).reads_side_series)
    widest = with_overrides(reader.settings, {"model.side_window": format_duration(window)})
    leaks = LeakTest(widest)
    for first in range(oldest, split.held_out.start + 1, 30 * DAY):
        last = min(first + 30 * DAY, split.held_out.start + 1)
        market = load_market(store, symbols, settings.data.bar, first, last)
        digest.update(bars_digest(market, first, last))
        digest.update(side_digest(side_inputs(market, widest, first, last)))
        if any(one.uses_forecasts for one in extremes):
            leaks.add(market.between(first, last))
    return Study(digest.hexdigest(), store, name, symbols, settings, split, gated, leaks.report())


def _check_switched_on(strategy: Strategy, tune: TuneSettings) -> None:
    settings = strategy.settings
    for key in tune.ranges:
        section = key.partition(".")[0]
        if (
            section == "model" and not strategy.uses_forecasts and "rule.entry" not in tune.ranges
        ) or (
            key.startswith(_THRESHOLD_ONLY)
            and not isinstance(strategy.rule, Threshold)
            and not (key.startswith("rule.") and isinstance(strategy.exit, Triangle))
            and not key.startswith(("rule.options", "rule.entry"))
        ):
            raise PennantError(
                f"searching {key} would change nothing in {strategy.name}; list its own settings "
                "under tune.ranges, like rule.options.period: [5, 30]"
            )
        if key.startswith(("rule.options.", "exit.options.")):
            part, choice = (
                (strategy.rule, "entry") if section == "rule" else (strategy.exit, "kind")
            )
            options = type(part).model_fields
            if key.split(".")[2] not in options and f"{section}.{choice}" not in tune.ranges:
                raise PennantError(
                    f"tune.ranges has {key}, but the options of {strategy.name}'s {section} are: "
                    f"{', '.join(options) or 'none'}"
                )
        for owner in (section, "guard") if section in _GATES else (section,):
            on = getattr(getattr(settings, owner), "enabled", True)
            if not on and f"{owner}.enabled" not in tune.ranges:
                raise PennantError(
                    f"searching {key} would change nothing while {owner}.enabled is false; "
                    "turn that on, or take the key out of tune.ranges"
                )


def _extremes(strategy: Strategy, tune: TuneSettings) -> Iterator[Strategy]:
    """The strategy with one key at a time at each of its ends or choices."""
    for key, given in tune.ranges.items():
        for value in read_range(key, given).values:
            with suppress(PennantError):
                yield Strategy.of(with_overrides(strategy.settings, {key: value}), strategy.name)
