"""Health as one list of findings, which gives both the status and the vetoes on a buy."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pennant.service.schemas import Status
from pennant.strategy.plugins.checks import Check
from pennant.strategy.times import to_datetime
from pennant.strategy.wording import buys

TOO_LITTLE_HISTORY = "Too little history for a model (model.min_history)"
_NO_CAPITAL = "No strategy has capital; give some under strategies"
_BEST_FIRST: tuple[Status, ...] = ("ok", "finished", "stale", "warming_up", "off")


@dataclass(frozen=True)
class Finding:
    """What one look at a strategy has found."""

    status: Status = "ok"
    cause: str | None = None
    """What is wrong. What follows a colon is detail, and a change there is not logged."""
    veto: Check | None = None
    """The check that a buy must pass, if this finding can stop one."""
    pauses: bool = False
    """Whether `cause` is why buys are paused, and not a sentence of its own."""


@dataclass(frozen=True)
class StrategyHealth:
    findings: Sequence[Finding]
    """The first that is not all right gives the status and the cause."""
    lag: int | None = None
    busy: bool = False
    """Whether a warm-up is under way."""
    lacking: bool = False
    """Whether the market has too little history for the strategy to hold anything."""
    perpetual: bool = False

    @property
    def status(self) -> Status:
        return self._first.status

    @property
    def cause(self) -> str | None:
        first = self._first
        return paused_message(self.perpetual, first.cause) if first.pauses else first.cause

    @cached_property
    def checks(self) -> list[Check]:
        """The vetoes to show. There are none during a warm-up, when they cannot yet pass."""
        return [] if self.status == "warming_up" else vetoes_of(self.findings)

    def under(self, finding: Finding) -> "StrategyHealth":
        """Return a copy in which this finding comes ahead of all others."""
        return replace(self, findings=[finding, *self.findings])

    @cached_property
    def _first(self) -> Finding:
        return next((one for one in self.findings if one.cause or one.status != "ok"), Finding())


def paused(why: str, veto: Check | None = None) -> Finding:
    """A fault that pauses buys. Given a check, it is a fault only while that check fails."""
    if veto and veto.passed:
        return Finding(veto=veto)
    return Finding("stale", why, veto, pauses=True)


def paused_message(perpetual: bool, why: str | None = None) -> str:
    """Say that nothing is opened for now. On perpetuals a buy may still close a short."""
    said = f"{buys(perpetual).capitalize()} are paused"
    return f"{said} because {why}" if why else said


def vetoes_of(findings: Iterable[Finding]) -> list[Check]:
    return [one.veto for one in findings if one.veto]


def last_decision(failure: str | None, undecided: bool) -> Iterator[Finding]:
    """What a strategy's last close says of it, live or in a replay."""
    if failure:
        yield paused(failure)
    if undecided:
        yield Finding("warming_up", "Deciding what to hold")


def liquidation(time: int | None) -> Iterator[Finding]:
    if time:
        yield Finding(
            "stale",
            f"Its account was liquidated on {to_datetime(time).date()}, and trades no more: to "
            "start again, stop the service and move its journal away",
        )


def best_of(healths: Mapping[str, StrategyHealth]) -> StrategyHealth:
    """The portfolio's health, which is ok as soon as any of these strategies can trade."""
    if not healths:
        return StrategyHealth([Finding("ok", _NO_CAPITAL)])
    return _named(min(healths, key=lambda name: _BEST_FIRST.index(healths[name].status)), healths)


def worst_of(healths: Mapping[str, StrategyHealth]) -> StrategyHealth:
    """The service's health, which is ok only while all of these strategies are."""
    order = ("stale", "warming_up", "ok", "finished")
    return _named(min(healths, key=lambda name: order.index(healths[name].status)), healths)


def watched(
    healths: Mapping[str, StrategyHealth], funded: Collection[str], default: str
) -> dict[str, StrategyHealth]:
    """The strategies that /health and the gauges follow: those with capital, and the default.

    If none of them runs, a client may be following any strategy, so all are watched.
    """
    running = {name: one for name, one in healths.items() if one.status != "off"}
    if not running.keys() & funded:
        return running
    return {name: one for name, one in running.items() if name in funded or name == default}


def _named(name: str, healths: Mapping[str, StrategyHealth]) -> StrategyHealth:
    one = healths[name]
    return one.under(Finding(one.status, one.cause and f"{one.cause} ({name})"))
