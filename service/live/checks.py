"""The live service's checks of a strategy. One list gives both its status and its vetoes."""

import time
from collections.abc import Iterable, Iterator

from pennant.service.feeds.funding import LATEST_ARRIVAL
from pennant.service.journal.disk import disk_check
from pennant.service.live.exchange import Exchange
from pennant.service.live.market_data import MarketData
from pennant.service.live.runner import Runner
from pennant.service.live.terms import ON_TIME
from pennant.service.publishing.health import (
    TOO_LITTLE_HISTORY,
    Finding,
    StrategyHealth,
    paused,
    vetoes_of,
)
from pennant.service.publishing.publisher import Context
from pennant.service.state.live_state import LiveState
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.plugins.checks import SERVICE, Check, check, yes_no
from pennant.strategy.times import MILLISECOND, MINUTE, SECOND, ceil, floor, format_duration, iso
from pennant.strategy.wording import some_of

_STUCK_SECONDS = 60
_FUNDING_PATIENCE = LATEST_ARRIVAL + MINUTE
"""How long a payment is waited for, even if the exchange cannot be asked for it."""
_WORTH_A_WARNING = 50 * MILLISECOND


class LiveChecks:
    def __init__(
        self, exchange: Exchange, state: LiveState, market: MarketData, context: Context
    ) -> None:
        self._exchange, self._state, self._market = exchange, state, market
        self._clock, self._context = market.clock, context
        self.disk = disk_check(context.store.root)
        self.feed_error: str | None = None
        """Why no price will come again."""
        self._unpaid: dict[str, int] = {}
        """By contract, since when a funding payment has been awaited."""

    def health(self, runner: Runner) -> StrategyHealth:
        now, market = self._clock.now(), self._market
        lag = market.lag(now) if market.started else None
        findings = self._findings(runner, floor(now, runner.strategy.settings.data.bar), now, lag)
        return StrategyHealth(list(findings), lag, runner.warming, runner.lacking)

    def vetoes(self, runner: Runner, close: int, catching_up: bool = False) -> list[Check]:
        """List the checks that its buys at that close must pass, besides its gates."""
        signals, market = self._context.config().signals, self._market
        self._clock.notice_sleep(signals.max_lag)
        now = self._clock.now()
        if catching_up:
            return vetoes_of(self._findings(runner, close, now, market.lag(now)))
        # A bar that closed before this start is past, unless the rule would say the same now.
        started = 0 if runner.strategy.rule.catches_up else market.started
        limit = min(signals.max_lag, signals.valid_for) if close >= started else 0
        detail = "Seconds from the bar's close to the decision; a buy is never for a moment past"
        on_time = _seconds(ON_TIME, max(now, started) - close, limit, detail, "decision's delay")
        # That covers the feed's own lag, which leaves the coins whose trades come late.
        late = [by for symbol, by in market.batch.lateness.items() if symbol in runner.symbols]
        return [on_time, *vetoes_of(self._findings(runner, close, now, max(late, default=0)))]

    def awaited(self, symbols: Iterable[str], close: int) -> list[str]:
        """List those whose funding payment of this close is still worth waiting for."""
        now, exchange = self._clock.now(), self._exchange
        since = {s: self._unpaid.get(s, now) for s in exchange.awaited(self._market.followed, now)}
        self._unpaid = since
        late = exchange.awaited(symbols, close)
        return [symbol for symbol in late if now - since.get(symbol, now) < _FUNDING_PATIENCE]

    def lacks_funding(self, runner: Runner, close: int) -> bool:
        """Whether a strategy must wait for funding before it decides or fits at a close."""
        close = floor(close, runner.strategy.settings.data.bar)
        return runner.reads_funding and bool(self.awaited(runner.symbols, close))

    def unread(self, held: Iterable[str]) -> Iterator[Finding]:
        """Find the coins whose lines could be crossed unseen. A halted one has no trades to see."""
        news = self._market.batch
        for symbol in (one for one in held if one not in self._state.halted):
            if cause := news.dropped.get(symbol):
                yield Finding("stale", f"{symbol} is held but gone from the exchange: {cause}")
            elif cause := news.unread.get(symbol) or news.stalled.get(symbol):
                yield Finding(
                    "stale", f"{symbol} is held but its trades are not being read: {cause}"
                )

    @property
    def unavailable(self) -> dict[str, str]:
        """The coins that may not be bought for now, and why. What follows a colon is detail."""
        news, lacking, ends = (
            self._market.batch,
            self._exchange.lacking,
            self._exchange.delistings(),
        )
        return (
            {symbol: f"its candles cannot be fetched: {why}" for symbol, why in lacking.items()}
            | {s: f"its trades cannot be fetched: {why}" for s, why in news.stalled.items()}
            | {s: f"it is to be delisted: at {iso(end)}" for s, end in ends.items()}
            | dict.fromkeys(self._state.halted, "the exchange has halted its trading")
            | dict.fromkeys(news.dropped, "it is gone from the exchange")
        )

    @property
    def warnings(self) -> list[str]:
        dropped = self._market.batch.dropped
        others = {symbol: why for symbol, why in self.unavailable.items() if symbol not in dropped}
        return [
            *(f"{symbol} is no longer followed: {why}" for symbol, why in dropped.items()),
            *(f"{symbol} is not being bought, because {why}" for symbol, why in others.items()),
            *self._late_coins(),
            *self._late_funding(),
        ]

    def _findings(self, runner: Runner, close: int, now: int, lag: int | None) -> Iterator[Finding]:
        """Check all that a buy at this close depends on, in the order in which causes are told."""
        journal, fits, settings = self._context.journal, runner.fits, runner.strategy.settings
        if error := self.feed_error or runner.error:
            yield paused(f"of an error: {error}")
        # A decision reads these on its thread, while the event loop may change them.
        for task, error in self._exchange.failures.copy().items():
            failed = f"the task that {task} has failed: {error}"
            yield paused(failed, yes_no("task", False, failed, "background task", SERVICE))
        if runner.stage:
            yield Finding("warming_up", runner.stage)
        held = self._state.strategies[runner.strategy.name].held
        yield from self.unread(symbol for position in held for symbol in position.symbols)

        if journal.error:
            yield paused(f"the journal cannot be written: {journal.error}")
        if lag is not None:
            limit = self._context.config().signals.max_lag
            detail = "Seconds that the feed is behind the exchange"
            problem = self._market.batch.problem or next(iter(self._late_coins()), None)
            behind = (
                f"the feed is behind: by {lag / SECOND:.0f}s{f'; {problem}' if problem else ''}"
            )
            yield paused(behind, _seconds("feed_lag", lag, limit, detail, "feed's lag"))
        yield paused("the disk is nearly full: free some space for the data folder", self.disk)
        sound = journal.has_reserve and not journal.error
        detail = f"The journal {'can' if sound else 'cannot'} be written with room left for a sell"
        no_reserve = "the journal has no reserve: it is made as soon as the data folder takes 4 MB"
        yield paused(no_reserve, yes_no("journal", sound, detail, "journal", SERVICE))

        if fits:
            due = fit_time(settings, close)
            overdue = 0 if fits.has_tried(due) else max(now - due - settings.model.delay, 1)
            detail = "Seconds since the model expired with no newer one fitted"
            expired = (
                f"the model has expired: {fits.error or f'the fit for {iso(due)} is not ready'}"
            )
            yield paused(expired, _seconds("model_overdue", overdue, 0, detail, "model's delay"))
        if failure := runner.model_failure:
            yield paused(failure, yes_no("plug_in", False, failure, "plug-in", SERVICE))
        if fits and fits.leak:
            yield paused(
                fits.leak, yes_no("side_series", False, fits.leak, "external data", SERVICE)
            )
        seconds = time.monotonic() - runner.deciding_since if runner.deciding_since else 0
        if seconds > _STUCK_SECONDS:
            yield paused(f"no decision has been made: for {seconds:.0f}s")
        if ready := runner.first_forecast:
            wait = format_duration(ceil(max(ready - now, 1), MINUTE))
            due_at = f"the first forecast is due at about {iso(ready)}, in {wait}"
            yield Finding("warming_up", f"{TOO_LITTLE_HISTORY}: {due_at}")

    def _late_funding(self) -> Iterator[str]:
        timely = self._clock.now() - self._context.config().signals.max_lag
        late = self._exchange.awaited(self._market.followed, timely)
        if late and 0 < self._market.started < timely:
            yield (
                f"The latest funding payment of {some_of(late)} is not known yet. It is charged "
                "when it is, and a decision that reads it waits some minutes"
            )

    def _late_coins(self) -> list[str]:
        return [
            f"{symbol}'s trades are arriving {late / SECOND:.2f}s behind the other coins'"
            for symbol, late in self._market.batch.lateness.items()
            if late >= _WORTH_A_WARNING
        ]


def _seconds(name: str, duration: int, limit: int, detail: str, label: str) -> Check:
    value, most = duration / SECOND, limit / SECOND
    return check(name, value, "at most", most, detail, label, "seconds", source=SERVICE)
