"""What is worth an alert, found by reading what the API shows."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby

from pydantic import BaseModel

from pennant.service.alerts import messages
from pennant.service.schemas import Event, LiveRecord, Portfolio, SignalSource, mode_of
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.wording import moment

SETTLE_SECONDS = 30.0
"""Live, a state must last this long to be told, so that one which flickers is not."""
_SUMMARY_AFTER_MIDNIGHT = timedelta(minutes=10)
"""By then the daily strategies have traded."""
_WARM_UP_SECONDS = 600
_STILL_NEWS = timedelta(hours=1)
"""How old a trade from before a start may be, to be told after it."""
_MOST_RECALLED = 200
_BACK_IN_RANGE = timedelta(days=7)
"""How long a live return must be back in the backtest's range before its next exit is told."""


class Reported(BaseModel):
    """What people were last told, which a restart must not tell them again."""

    events: dict[str, int] = {}
    """By strategy, the id of the last one."""
    states: dict[str, bool] = {}
    """By strategy and topic, like `trend stale`: whether it stands in the way of buys."""
    day: date | None = None
    """Of the last summary."""
    records: dict[str, LiveRecord] = {}
    """As they stood then."""
    halted: list[str] = []
    """The held coins that cannot be sold."""
    coins: dict[str, list[str]] = {}
    """By strategy, those of its universe."""
    stopped: bool = False
    """Whether the loss limit was engaged."""
    trading: str = "on"
    outside: dict[str, date] = {}
    """By strategy and side, like `trend below`: the last day outside the backtest's range."""


class AlertDetector:
    """With no memory, trades from before it was made are past. `now` is steady, in seconds."""

    def __init__(self, publisher: SignalSource, reported: Reported, now: float) -> None:
        self._publisher, self.reported, self._began = publisher, reported, now
        self._past = {name: publisher.signals(name).last_event_id for name in publisher.names()}
        reported.events = {
            name: min(max(reported.events.get(name, last), last - _MOST_RECALLED), last)
            for name, last in self._past.items()
        }
        self._differs_since: dict[str, float] = {}

    def look(self, now: float) -> Iterator[str]:
        portfolio = self._publisher.portfolio()
        # The portfolio's signals would only repeat it, and cost the most to build.
        signals = self._publisher.signals
        shown = {n: portfolio if n == PORTFOLIO else signals(n) for n in self._publisher.names()}
        yield from self._halts(portfolio, sorted({c for one in shown.values() for c in one.halted}))
        yield from self._stops(portfolio)
        yield from self._changes(portfolio, now)
        yield from self._newcomers(portfolio)
        yield from self._trades(portfolio, {n: one.last_event_id for n, one in shown.items()})
        yield from self._departures(portfolio)
        yield from self._summary(portfolio, now)

    def _newcomers(self, portfolio: Portfolio) -> Iterator[str]:
        """The coins that have joined a universe. With no memory, that is all of them."""
        found = []
        for one in portfolio.strategies:
            known = set(self.reported.coins.get(one.name, ()))
            for month, coins in sorted(one.universe.items()):
                if new := [coin for coin in coins if coin not in known]:
                    found.append((one.name, month, new))
                    known.update(new)
            if one.universe:  # It is empty while the coins are being chosen again.
                self.reported.coins[one.name] = sorted(set().union(*one.universe.values()))
        if found:
            yield messages.newcomers(portfolio.as_of, found)

    def _trades(self, portfolio: Portfolio, last_ids: dict[str, int]) -> Iterator[str]:
        """A strategy with capital is told of once, in the portfolio's shares."""
        members = {one.name for one in portfolio.strategies if one.capital}
        for name, last in last_ids.items():
            seen, events = self.reported.events.get(name, last), list[Event]()
            if last > seen and name not in members:
                events = self._publisher.events(seen, last - seen, name)
            self.reported.events[name] = last
            past, recent = self._past.get(name, 0), portfolio.as_of - _STILL_NEWS
            news = (one for one in events if one.id > past or one.time > recent)
            for _, together in groupby(
                filter(messages.is_trade, news), lambda one: (one.strategy, moment(one.time))
            ):
                yield messages.trades(list(together), name == PORTFOLIO)

    def _halts(self, portfolio: Portfolio, halted: list[str]) -> Iterator[str]:
        """These are told at once, without waiting to see whether they last."""
        before, self.reported.halted = self.reported.halted, halted
        lines = [messages.halt(coin, portfolio.market) for coin in halted if coin not in before]
        for coin in before:
            if coin not in halted:
                cause = portfolio.unavailable.get(coin)
                lines.append(messages.halt_ended(coin, cause, portfolio.market))
                self.reported.states.pop(f"{coin} coin", None)
        if lines:
            yield messages.alert([moment(portfolio.as_of), *lines])

    def _stops(self, portfolio: Portfolio) -> Iterator[str]:
        """The loss limit and `risk.trading` do not flicker, so a change is told at once."""
        if not (risk := portfolio.risk):
            return
        reported, lines = self.reported, []
        if (engaged := bool(risk.loss_limit and risk.loss_limit.engaged)) != reported.stopped:
            lines.append(messages.loss_limit(risk.loss_limit))
        if risk.trading != reported.trading:
            lines.append(messages.TRADING[risk.trading])
        reported.stopped, reported.trading = engaged, risk.trading
        if lines:
            yield messages.alert([moment(portfolio.as_of), *lines])

    def _changes(self, portfolio: Portfolio, now: float) -> Iterator[str]:
        settle = SETTLE_SECONDS if mode_of(portfolio.market) == "live" else 0
        lines, freshness = [], defaultdict(list)

        def changed(name: str, topic: str, state: bool) -> bool:
            key, states = f"{name} {topic}", self.reported.states
            # A guard or a brake that is seen for the first time has not changed.
            if states.setdefault(key, state and topic in ("guard", "brake")) == state:
                self._differs_since.pop(key, None)
            elif now - self._differs_since.setdefault(key, now) >= settle:
                states[key] = state
                del self._differs_since[key]
                return True
            return False

        for one in portfolio.strategies:
            if one.status in ("ok", "stale") and changed(one.name, "stale", one.status == "stale"):
                freshness[messages.freshness(one, portfolio.market)].append(one.name)
            if one.status != "ok":  # Its paper record may be half rebuilt.
                continue
            if one.brake and changed(one.name, "brake", one.brake.engaged):
                lines.append(messages.brake(one, portfolio.market))
            signals = self._publisher.signals(one.name)
            guard = [check for check in signals.reasons if check.source == "guard"]
            failed = [check.sentence for check in guard if not check.passed]
            if not signals.guarded:
                self.reported.states.pop(f"{one.name} guard", None)
            elif guard and changed(one.name, "guard", bool(failed)):
                lines.append(messages.guard(one.name, failed, portfolio.market))
        # A start has yet to find out which coins are still in trouble.
        starting = all(one.status != "ok" for one in portfolio.strategies)
        known = [key.split()[0] for key in self.reported.states if key.endswith(" coin")]
        for coin in sorted({*portfolio.unavailable, *known} - {*self.reported.halted}):
            cause = portfolio.unavailable.get(coin)
            if (cause or not starting) and changed(coin, "coin", bool(cause)):
                freshness[messages.availability(cause)].append(coin)
        lines += [f"{', '.join(names)}: {said}." for said, names in freshness.items()]
        if lines:
            yield messages.alert([moment(portfolio.as_of), *lines])

    def _departures(self, portfolio: Portfolio) -> Iterator[str]:
        """The live returns that have left their backtest's range. One at its edge is told once."""
        records = {PORTFOLIO: portfolio.live} | {one.name: one.live for one in portfolio.strategies}
        lines, today = [], portfolio.as_of.date()
        for name, live in records.items():
            if live and live.expected and not live.expected.inside:
                key = f"{name} {'below' if live.net_return < live.expected.low else 'above'}"
                if today - self.reported.outside.get(key, date.min) > _BACK_IN_RANGE:
                    lines.append(f"{name}: {live.expected.sentence}")
                self.reported.outside[key] = today
        if lines:
            yield messages.alert([moment(portfolio.as_of), *lines])

    def _summary(self, portfolio: Portfolio, now: float) -> Iterator[str]:
        reported, today = self.reported, (portfolio.as_of - _SUMMARY_AFTER_MIDNIGHT).date()
        reported.day = min(
            reported.day or today, today + timedelta(days=1)
        )  # The clock may be set back.
        warming = any(one.status == "warming_up" for one in portfolio.strategies)
        is_live = mode_of(portfolio.market) == "live"
        waits = warming and is_live and now - self._began < _WARM_UP_SECONDS
        if reported.day < today and not waits:
            records = {one.name: one.live for one in portfolio.strategies}
            blocked = [name for name in records if reported.states.get(f"{name} guard")]
            text = messages.summary(portfolio, reported.records, blocked)
            records[PORTFOLIO] = portfolio.live
            reported.day, reported.records = (
                today,
                {name: one for name, one in records.items() if one},
            )
            yield text
