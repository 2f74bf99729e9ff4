"""One search's fixed terms: the data, the range, and the settings that it starts from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256

from pennant.service.backtests.fingerprint import (
    bars_digest,
    code_version,
    side_digest,
    side_inputs,
)
from pennant.service.config.loading import with_overrides
from pennant.service.history import check_range, choose_symbols, load_market
from pennant.service.store import Store
from pennant.service.tuning.ranges import Changes, read_range
from pennant.service.tuning.settings import TuneSettings
from pennant.strategy.engine import warm_up_start
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.rolling import history_start
from pennant.strategy.outlook import outlook_memory
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.results.result import SideSeriesUse
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, format_duration
from pennant.strategy.tuning.intervals import Split, split_range

_GATES = ("guard", "cooldown", "filter")
_BARE: Changes = {"guard.enabled": False}
_CODE = code_version("pennant.service.tuning.trial", "pennant.service.tuning.records")


@dataclass(frozen=True)
class Study:
    key: str
    """A digest of all that a trial's outcome depends on, besides its own changes."""
    store: Store
    symbols: tuple[str, ...]
    settings: Settings = field(compare=False)
    split: Split
    gated: bool
    """Whether trials are scored on what the gates let through. That is only when a gate is being
    searched: otherwise a guard that stays shut would hide every difference between rules."""
    side_series: list[SideSeriesUse] = field(compare=False)
    """Those that any trial can learn from, as they behaved before the held-out period."""

    def scored_settings(self, changes: Changes) -> Settings:
        settings = with_overrides(self.settings, changes | ({} if self.gated else _BARE))
        settings.check_runnable(len(self.symbols))
        return settings


def plan_study(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    tune: TuneSettings,
    start: int,
    end: int,
) -> Study:
    """Empty `symbols` means all that are stored."""
    symbols = choose_symbols(store, symbols)
    settings.check_runnable(len(symbols))
    _check_switched_on(settings, tune)
    gated = any(key.partition(".")[0] in _GATES for key in tune.ranges)
    extremes = [settings, *_extremes(settings, tune)]
    fills = 2 * (settings.costs.latency + settings.data.bar) + settings.costs.buy_timeout
    purge = max(max(one.rule.apex + fills, one.model.horizon) for one in extremes)
    split = split_range(start, end, tune.intervals, tune.held_out, purge)
    for interval in (*split.intervals, split.held_out):
        check_range(store, symbols, settings, *interval)

    # Several settings can reach further back together than any does alone, but never by more
    # than the sum.
    usual, *others = (_oldest_bar(one, start) for one in extremes)
    oldest = usual - sum(max(usual - other, 0) for other in others)
    window = max(one.model.side_window for one in extremes)
    terms = (_CODE, symbols, settings.model_dump_json(), sorted(tune.ranges.items()), split)
    digest = sha256(repr(terms).encode())
    reader = max(extremes, key=lambda one: one.model.recipe == "pooled")
    widest = with_overrides(reader, {"model.side_window": format_duration(window)})
    leaks = LeakTest(widest)
    for first in range(oldest, split.held_out.start + 1, 30 * DAY):
        last = min(first + 30 * DAY, split.held_out.start + 1)
        market = load_market(store, symbols, settings.data.bar, first, last)
        digest.update(bars_digest(market, first, last))
        digest.update(side_digest(side_inputs(market, widest, first, last)))
        leaks.add(market.between(first, last))
    return Study(digest.hexdigest(), store, symbols, settings, split, gated, leaks.report())


def _check_switched_on(settings: Settings, tune: TuneSettings) -> None:
    for key in tune.ranges:
        section = key.partition(".")[0]
        for owner in (section, "guard") if section in _GATES else (section,):
            on = getattr(getattr(settings, owner), "enabled", True)
            if not on and f"{owner}.enabled" not in tune.ranges:
                raise PennantError(
                    f"searching {key} would change nothing while {owner}.enabled is false; "
                    "turn that on, or take the key out of tune.ranges"
                )


def _extremes(settings: Settings, tune: TuneSettings) -> Iterator[Settings]:
    """The settings with one key at a time at each of its ends or choices."""
    for key, given in tune.ranges.items():
        for value in read_range(key, given).values:
            with suppress(PennantError):
                yield with_overrides(settings, {key: value})


def _oldest_bar(settings: Settings, start: int) -> int:
    first = warm_up_start(settings, start)
    return min(history_start(settings, first), first - outlook_memory(settings))
