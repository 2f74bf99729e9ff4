"""Copies the live state into a snapshot for the API, once it has been journalled."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from pennant.service.config.schema import Config
from pennant.service.feeds.listing import Listing
from pennant.service.journal.journal import Journal
from pennant.service.publishing.close_summary import CloseSummary
from pennant.service.publishing.events import Announcer
from pennant.service.publishing.health import (
    Finding,
    StrategyHealth,
    best_of,
    last_decision,
    liquidation,
    watched,
    worst_of,
)
from pennant.service.publishing.replies import Holdings, Positions, Snapshot
from pennant.service.publishing.risk import risk_view, stop_check
from pennant.service.publishing.snapshot import SnapshotReader
from pennant.service.records import record_of
from pennant.service.schemas import LiveRecord, MarketKind
from pennant.service.state import halts
from pennant.service.state.live_state import LiveState, StrategyState, last_sold
from pennant.service.state.strategy_group import StrategyGroup
from pennant.service.store import Store
from pennant.strategy.data.market import Market
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.times import MINUTE, SECOND, floor, iso, to_datetime
from pennant.strategy.trading.position import Position

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """What a loop is given by the service, which outlives it."""

    store: Store
    config: Callable[[], Config]
    journal: Journal
    snapshots: SnapshotReader


class Publishable(Protocol):
    """The part of the loop's `StateStore` that snapshots are taken of."""

    state: LiveState
    group: StrategyGroup
    risk: RiskSettings
    announcer: Announcer
    summaries: dict[str, CloseSummary]
    ungated: dict[str, list[Position]]

    def commit(self) -> None: ...


class Publisher:
    def __init__(self, source: Publishable, market: MarketKind, context: Context) -> None:
        self._source, self._market, self._context = source, market, context
        names = [*source.group.strategies, PORTFOLIO]
        self._records = {name: record_of(context.config(), name) for name in names}
        self._risk = source.risk
        self._logged: dict[str, str] = {}

    def publish(
        self,
        now: int,
        health_of: Callable[[str], StrategyHealth],
        warnings: Sequence[str] = (),
        unread: Sequence[Finding] = (),
        unavailable: Mapping[str, str] | None = None,
        markets: Sequence[Market] = (),
        listings: Mapping[str, Listing] | None = None,
    ) -> None:
        """Journal what has happened, and then show it.

        `unread` has the held coins whose trades are not being read, whoever holds them.
        """
        source, config, snapshots = self._source, self._context.config(), self._context.snapshots
        source.commit()  # Ahead of the health, since how that goes is one of its findings.
        if source.risk != self._risk:
            self._risk, self._records[PORTFOLIO] = source.risk, record_of(config, PORTFOLIO)
        group, states, healths = source.group, source.state.strategies, {}
        ruin = {n: [*liquidation(own.books.published.liquidated_at)] for n, own in states.items()}
        for name in group.strategies:
            health = health_of(name)
            deciding = states[name].undecided and source.risk.trading == "on"
            more = last_decision(source.summaries[name].failure, deciding)
            findings = [*health.findings, *ruin[name], *more]
            healths[name] = replace(health, findings=findings, perpetual=config.feed.perpetual)
            self._log(name, healths[name], now)
        accounts = {
            name: self._holdings(name, health, not states[name].undecided, now)
            for name, health in healths.items()
        }
        # The portfolio is not ok while it lacks what one of its strategies may be about to hold.
        members = {name: healths[name] for name in group.capital}
        undecided = {name: one for name, one in members.items() if states[name].undecided}
        awaited = {name: one for name, one in undecided.items() if not one.lacking}
        decided = not awaited and (not members or len(undecided) < len(members))
        health = best_of(awaited or members)
        health = replace(health, findings=[*health.findings, *ruin[PORTFOLIO]])
        accounts[PORTFOLIO] = self._holdings(PORTFOLIO, health, decided, now)
        followed = watched(healths, group.capital, config.default_strategy)
        snapshots.post(
            Snapshot(
                as_of=now,
                now=now,
                market=self._market,
                config=config,
                group=group,
                accounts=accounts,
                risk=risk_view(source.state, source.risk, config, now),
                summaries=dict(source.summaries),
                watched=list(followed),
                health=StrategyHealth([*worst_of(followed).findings, *ruin[PORTFOLIO], *unread]),
                warnings=[*snapshots.warnings.values(), *warnings],
                unavailable=dict(unavailable or {}),
                markets=markets,
                listings=listings or {},
            )
        )

    def _holdings(self, name: str, health: StrategyHealth, decided: bool, now: int) -> Holdings:
        source, group = self._source, self._source.group
        own, halted = source.state.strategies[name], source.state.halts(now)
        equity, paper, brake = own.books.published.equity, None, None
        strategies = [group.strategies[n] for n in (group.capital if name == PORTFOLIO else [name])]
        strategies.sort(key=lambda one: one.settings.data.bar)
        bar = strategies[0].settings.data.bar if strategies else MINUTE
        if (ungated := source.ungated.get(name)) is not None:
            held = [one for one in ungated if not one.sell]
            paper = Positions.of(held, last_sold([*ungated, own.sold_on_paper]), now)
        if name != PORTFOLIO and (gate := group.brake(name, source.risk)):
            brake = gate.at(own.books.drawdown)
        stop = stop_check(source.risk, own.loss.engaged(source.risk))
        valid_for = self._context.config().signals.valid_for
        return Holdings(
            strategies=strategies,
            bar=bar,
            health=health,
            decided=decided,
            published=Positions.of(own.held, own.sold, now, equity),
            closing=[one.copy() for one in _closing(own)],
            paper=paper,
            bids={strategy: bids.copy() for strategy, bids in own.standing_bids(now).items()},
            trades=[
                one
                for one in source.announcer.orders(name, now, max(bar, valid_for))
                if not stop or one.effect == "close" or one.reduces
            ],
            last_event_id=source.announcer.last_id(name),
            halted=halts.held_in(own.books.published, halted),
            reasons=own.reasons,
            reasons_at=own.reasons_at,
            brake=brake,
            stop=stop,
            members=own.members,
            live=_live_record(own, halted),
            backtest=self._records[name],
        )

    def _log(self, name: str, health: StrategyHealth, now: int) -> None:
        topic = (health.cause or health.status).partition(":")[0]
        if topic != self._logged.get(name):
            self._logged[name] = topic
            well = "Finished" if health.status == "finished" else "Ready"
            level = logging.WARNING if health.status == "stale" else logging.INFO
            log.log(level, "%s  [%s]", health.cause or f"{well} at {iso(floor(now, SECOND))}", name)


def _closing(own: StrategyState) -> list[Position]:
    """The positions whose close has been signalled. A candle that fills one is read as it ends."""
    return [one for one in own.books.published.positions if one.sell and one.filled]


def _live_record(own: StrategyState, halted: set[str]) -> LiveRecord | None:
    score, equity = own.score, halts.equity(own.books.published, halted)
    if not 0 < score.since <= own.reached + 1:
        return None
    return LiveRecord(
        since=to_datetime(score.since),
        net_return=equity - 1,
        drawdown=max(0.0, 1 - equity / score.peak),
        max_drawdown=score.max_drawdown,
        trades=score.trades + len(_closing(own)),
    )
