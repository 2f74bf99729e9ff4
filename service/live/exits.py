"""From a delivery to a sell. Nothing here waits for a fit, the store or a request for history.

The books move only with their decisions. So copies of the published positions that have lines are
followed here to the newest trade, and the books are told of the sells.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Batch
from pennant.service.live.delivery import Delivery
from pennant.service.live.early_exits import EarlyExitCheck, expire
from pennant.service.live.gaps import Candles, Gap, Gaps, trades_only
from pennant.service.live.state_store import StateStore
from pennant.service.live.ticks import TickBuffer, Ticks
from pennant.service.publishing.metrics import Metrics
from pennant.service.state.checkpoints import Watched
from pennant.service.state.halts import is_stuck, mind_halts
from pennant.strategy import tape
from pennant.strategy.arrays import Floats
from pennant.strategy.market import silence
from pennant.strategy.tape import Tape
from pennant.strategy.trading.advance import follow
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position

_NO_LINES = Lines()


class ExitPath:
    def __init__(
        self,
        state_store: StateStore,
        followed: Sequence[str],
        config: Callable[[], Config],
        measures: Metrics,
    ) -> None:
        self._state_store, self.followed = state_store, tuple(followed)
        self._config, self._measures = config, measures
        self.ticks = TickBuffer(followed)
        self.news = Batch((), 0, 0)
        """The feed's last word on itself."""
        self.started = self._delivered = 0
        self.until = 0
        """The watched positions have been shown the trades before this."""
        self.behind_since: float | None = time.monotonic()
        self._gaps = Gaps(followed)
        self._early_exits = EarlyExitCheck(self._gaps)

    def begin(self, since: int, now: int) -> None:
        """Deliveries will start at `since`. What a position has missed before that is a gap."""
        self.started, self._delivered, self.until = now, since, since
        self._defer(now)
        for _, watched in self._watching():
            if (clock := watched.position.watch.clock) < since:
                for symbol in watched.position.symbols:
                    self._gaps.lose(symbol, clock, since)
            if watched.reread and watched.reread.watch.clock < since:
                watched.reread = None
        self.follow()

    def take(self, delivery: Delivery, now: int) -> None:
        ticks = delivery.ticks
        self._measures.ticks.inc(len(ticks))
        self.ticks.add(ticks)
        stragglers = ticks[: np.searchsorted(ticks["time"], self._delivered)]
        if len(stragglers):
            self._measures.stragglers.inc(len(stragglers))
            self._state_store.mark(int(stragglers["time"][0]), self._delivered, "straggler")
        self.mind_the_lag(now)  # After a stall, one delivery can bring all that was missed.
        self._delivered = max(self._delivered, delivery.until)
        if delivery.batch:
            self._hear(delivery.batch)
        self.mind_the_lag(now)
        self._go_back(stragglers, now)
        self.follow()
        # More trades may yet share the newest instant, so it is read early only for an exit.
        if len(ticks) and ticks["time"][-1] == self.until and self._would_sell(self.until + 1):
            self._delivered = max(self._delivered, self.until + 1)
            self.follow()
        self.look_ahead(now)

    def follow(self) -> None:
        """Move the positions on as far as the ordered trades go."""
        state_store, watching = self._state_store, self._watching()
        self._gaps.claim([watched.position for _, watched in watching])
        until = self._gaps.passable(self._delivered)
        self.until = max(self.until, until)  # One coin's old gap does not put the feed behind.
        state_store.state.followed = max(state_store.state.followed, until)
        for name, watched in watching:
            position = watched.position
            entered = position.entry_time
            watched.note()
            for stretch, stop in self._gaps.stretches(self._tape(position), until):
                follow(position, stretch, stop, {})
                if position.sell:
                    state_store.sell(name, position)
                    break
                watched.note()
            if position.entry_time != entered:
                state_store.touch()
        for position in (one for positions in state_store.ungated.values() for one in positions):
            if position.lines != _NO_LINES and not position.sell:
                follow(position, self._tape(position), until, {})

    def look_ahead(self, now: int) -> None:
        timely, watching = self.timely(now), self._watching()
        self._early_exits.keep_only({(name, watched.position.id) for name, watched in watching})
        for name, watched in watching:
            held = watched.position
            if sold := self._early_exits.exit_of(
                (name, held.id), held, self._tape(held), now, timely
            ):
                self._state_store.sell(name, sold)

    def sell_if_due(self, now: int) -> None:
        """With no prices to go by, an exit that is already known to be due must still go out."""
        self._defer(now)
        for name, watched in self._watching():
            expire(watched.position, now)
            if watched.position.sell:
                self._state_store.sell(name, watched.position)

    def mind_the_lag(self, now: int) -> None:
        """While the feed is behind, an exit on the ordered tape waits for the present price."""
        if now - self._delivered > self._config().signals.max_lag:
            self.behind_since = self.behind_since or time.monotonic()
            self._defer(now)
            if self._delivered > self.started > 0:
                self._state_store.mark(self._delivered, now, "stale_feed")
        elif self.behind_since:
            self.behind_since = None
            self._defer(max(self._delivered, self.started))

    def timely(self, now: int) -> int:
        """An exit from before this is late."""
        return max(self.started, now - self._config().signals.max_lag)

    def lag(self, now: int) -> int:
        return max(0, now - self.until, *self.news.lateness.values())

    async def mend(self, candles: Candles, now: Callable[[], int]) -> None:
        """Follow the positions through each gap again when its candles come, for ever."""

        def mended(gap: Gap) -> None:
            self._rewind(gap.symbols, gap.start)
            self._defer(now())
            self.follow()
            self.look_ahead(now())

        await self._gaps.mend(candles, now, mended)

    def forget_before(self, close: int) -> None:
        """Every book has been shown the trades before this."""
        watching = [watched for _, watched in self._watching()]
        coins = {symbol for watched in watching for symbol in watched.position.symbols}
        since = min([close, *(watched.earliest for watched in watching)])
        since = self.ticks.forget_before(close, coins, since)
        for watched in watching:
            watched.forget_before(since)
        self._gaps.forget_before(close, since)

    def _watching(self) -> list[tuple[str, Watched]]:
        """A position that the books have opened or changed gets a new copy here.

        One that is stuck in a halt is left to the books, until its coin trades again.
        """
        found, now = [], self._state_store.timely()[0]
        halted = self._state_store.state.halts(now)
        for name, strategy_state in self._state_store.state.strategies.items():
            for position in strategy_state.held:
                if is_stuck(position, halted):
                    strategy_state.watched.pop(position.id, None)
                elif position.lines != _NO_LINES:
                    if position.id not in strategy_state.watched:
                        strategy_state.watched[position.id] = Watched.of(position)
                        mind_halts(strategy_state.watched[position.id].position, halted, now)
                    found.append((name, strategy_state.watched[position.id]))
        return found

    def _defer(self, now: int) -> None:
        """An exit that is found before `now` will be issued at `now`, marked late."""
        for _, watched in self._watching():
            watched.position.watch.exits_deferred_until = now

    def _would_sell(self, until: int) -> bool:
        trials = [watched.position.copy() for _, watched in self._watching()]
        for trial in trials:
            follow(trial, self._tape(trial), until, {})
        return any(trial.sell for trial in trials)

    def _hear(self, batch: Batch) -> None:
        self.news = batch
        self._early_exits.take(batch)
        self._measures.set_aside.inc(batch.set_aside)
        self._measures.rejected.inc(batch.rejected)
        for symbol, span in batch.lost.items():
            self._state_store.mark(*span, "gap")
            self._gaps.lose(symbol, *span)

    def _go_back(self, stragglers: Ticks, now: int) -> None:
        """Set the positions back to before the trades that they were not shown."""
        for _, watched in self._watching():
            watch = watched.position.watch
            if (past := watched.reread) and self._delivered >= watch.clock:
                # Trades that were on their way when the last process ended have now come in order.
                watched.reread = None
                if not watch.overdue:
                    watched.amend(past)
                    watched.go_back(past.watch.clock)
        for coin in np.unique(stragglers["coin"]).tolist():
            own, symbol = stragglers[stragglers["coin"] == coin], self.followed[coin]
            first = int(own["time"][0])
            for watched in self._rewind({symbol}, first):
                # Too old for any checkpoint, it is still that coin's latest word.
                position, times = watched.position, own["time"]
                # What traded before a bid had filled says nothing of its lines.
                opened = position.signal_time if position.legs[0].order else position.entry_time
                old = own[
                    (times < position.watch.clock) & (times > (opened or position.signal_time))
                ]
                if len(old):
                    self._read_now(watched, symbol, old["price"])
                if now - first > self._config().signals.max_lag:
                    position.watch.exits_deferred_until = now

    def _rewind(self, symbols: set[str], moment: int) -> list[Watched]:
        touched = [w for _, w in self._watching() if not symbols.isdisjoint(w.position.symbols)]
        for watched in touched:
            watched.go_back(moment)
        return touched

    def _read_now(self, watched: Watched, symbol: str, prices: Floats) -> None:
        position, watch = watched.position, watched.position.watch
        clock = watch.clock
        # An exit is only noted.
        watch.exits_deferred_until = max(watch.exits_deferred_until, clock + 2)
        at_once = Tape(self._tape(position).market, partial(_at_once, symbol, prices))
        follow(position, trades_only(at_once), clock + 1, {})
        watch.clock = clock
        watched.amend(position)

    def _tape(self, position: Position) -> Tape:
        bar = self._state_store.group.strategies[position.strategy].settings.data.bar
        return Tape(silence((), bar), self.ticks.of_coin)


def _at_once(coin: str, prices: Floats, symbol: str, start: int, _: int) -> tape.Ticks:
    prices = prices[: len(prices) * (symbol == coin)]
    return tape.Ticks(np.full(len(prices), start), prices, np.ones(len(prices)))
