"""Turns the live state into a snapshot for the API, once it has been journalled."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pennant.service.config.schema import Config
from pennant.service.journal.journal import Journal
from pennant.service.publishing import replies
from pennant.service.publishing.health import StrategyHealth, blend
from pennant.service.publishing.messages import lasting_obstacle
from pennant.service.publishing.snapshot import Snapshot, SnapshotReader
from pennant.service.records import record_of
from pennant.service.schemas import Health, MarketKind, Signals, StrategyView
from pennant.service.store import Store
from pennant.strategy.settings import PORTFOLIO, THRESHOLD
from pennant.strategy.times import SECOND, floor, iso, month_start, to_datetime

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """What a loop is given by the service, which outlives it."""

    store: Store
    config: Callable[[], Config]
    journal: Journal
    snapshots: SnapshotReader
    keep_edit: Callable[[], None] | None = None
    """With it the settings are on trial, and it is called once they have warmed up."""


class Publisher:
    def __init__(
        self, state_store: replies.Publishable, market: MarketKind, context: Context
    ) -> None:
        self._state_store, self._market, self._context = state_store, market, context
        names = [*state_store.group.strategies, PORTFOLIO]
        self._records = {name: record_of(context.config(), name) for name in names}
        self._logged: dict[str, str] = {}

    def publish(
        self,
        now: int,
        conditions: Mapping[str, StrategyHealth],
        warnings: Sequence[str] = (),
        blind: str | None = None,
        unavailable: Mapping[str, str] | None = None,
    ) -> None:
        """`blind` says why some held coin's line could be crossed unseen, if one could."""
        state_store, snapshots, group = (
            self._state_store,
            self._context.snapshots,
            self._state_store.group,
        )
        state_store.commit()
        conditions = {name: self._amended(name, one) for name, one in conditions.items()}
        decided = {name: not state_store.state.strategies[name].undecided for name in conditions}
        members = {name: conditions[name] for name in group.capital}
        # The portfolio is not ok while it lacks what one of its strategies may be about to hold.
        awaited = {n: one for n, one in members.items() if not (decided[n] or one.lacking)}
        shared = blend(awaited or members)
        decided[PORTFOLIO] = not awaited and (not members or any(map(decided.get, members)))
        warnings, halted = [*snapshots.warnings.values(), *warnings], state_store.state.halts(now)
        moment = replies.Moment(
            now, self._market, self._context.config(), warnings, unavailable or {}, conditions
        )
        signals = {
            name: replies.signals(state_store, name, condition, moment, decided[name])
            for name, condition in (conditions | {PORTFOLIO: shared}).items()
        }
        # Clients from before there were several strategies go by /health for threshold, if it runs.
        lead = conditions.get(THRESHOLD)
        if not lead or lead.status == "off":
            lead = blend(conditions)
        if blind and not lead.cause:
            lead = replace(lead, status="stale", cause=blind)
        health = Health(
            healthy=not lead.cause, status=lead.status, market=self._market, cause=lead.cause
        )
        snapshots.post(
            Snapshot(
                signals,
                health,
                dict(state_store.summaries),
                [self._strategy(n, one, signals[n], halted, now) for n, one in conditions.items()],
                replies.live_record(state_store.state.strategies[PORTFOLIO], halted),
                self._records[PORTFOLIO],
                any(one.busy for one in conditions.values()),
            )
        )
        for name, condition in conditions.items():
            self._log(name, condition, now)

    def _amended(self, name: str, condition: StrategyHealth) -> StrategyHealth:
        """It is not ok if a plug-in failed at its last close, or if it has yet to decide."""
        if condition.status != "ok":
            return condition
        if failure := self._state_store.summaries[name].failure:
            return replace(condition, status="stale", cause=f"Buys are paused because {failure}")
        if self._state_store.state.strategies[name].undecided:
            return replace(condition, status="warming_up", cause="Deciding what to hold")
        return condition

    def _strategy(
        self, name: str, condition: StrategyHealth, signals: Signals, halted: set[str], now: int
    ) -> StrategyView:
        state_store = self._state_store
        strategy, strategy_state = (
            state_store.group.strategies[name],
            state_store.state.strategies[name],
        )
        brake, this_month = replies.brake(strategy, strategy_state), month_start(now)
        obstacle = lasting_obstacle(signals.reasons)
        if brake and brake.engaged:
            obstacle = "Its brake is on; raise brake.max_drawdown to buy again"
        return StrategyView(
            name=name,
            status=condition.status,
            capital=state_store.group.capital.get(name, 0),
            needs=condition.cause or obstacle,
            risks=list(strategy.rule.risks),
            brake=brake,
            live=replies.live_record(strategy_state, halted),
            backtest=self._records[name],
            target_weights=replies.total_weights(signals.positions),
            last_event_id=signals.last_event_id,
            universe={
                to_datetime(month).date(): list(coins)
                for month, coins in strategy_state.members.items()
                if month >= this_month
            },
            decided=signals.decided,
        )

    def _log(self, name: str, condition: StrategyHealth, now: int) -> None:
        topic = (condition.cause or condition.status).partition(":")[0]
        if topic != self._logged.get(name):
            self._logged[name] = topic
            well = "Finished" if condition.status == "finished" else "Ready"
            level = logging.WARNING if condition.status == "stale" else logging.INFO
            text = condition.cause or f"{well} at {iso(floor(now, SECOND))}"
            log.log(level, "%s%s", text, f"  [{name}]" * (name != THRESHOLD))
