"""From a delivery to a sell. Nothing here waits for a fit, the store or a request for history.

The books move only with their decisions. So copies of the published positions that have lines are
followed here to the newest trade, and the books are told of the sells.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pennant.service.live.early_exits import EarlyExitCheck, expire
from pennant.service.live.gaps import Candles, Gap, trades_only
from pennant.service.live.market_data import MarketData
from pennant.service.live.state_store import StateStore
from pennant.service.live.ticks import Delivery, Ticks
from pennant.service.state.checkpoints import Watched
from pennant.service.state.halts import is_stuck, mind_halts
from pennant.strategy.arrays import Floats
from pennant.strategy.data import tape
from pennant.strategy.data.market import silence
from pennant.strategy.data.tape import Tape
from pennant.strategy.trading.advance import follow
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position

_NO_LINES = Lines()


class ExitPath:
    def __init__(self, state_store: StateStore, market: MarketData) -> None:
        self._state_store, self._market, self._gaps = state_store, market, market.gaps
        self._early_exits, self._behind = EarlyExitCheck(self._gaps), True

    def begin(self, since: int, now: int) -> None:
        """Deliveries will start at `since`. What a position has missed before that is a gap."""
        self._market.begin(since, now)
        self._defer(now)
        for _, watched in self._watching():
            if (clock := watched.position.watch.clock) < since:
                for symbol in watched.position.symbols:
                    self._gaps.lose(symbol, clock, since)
            if watched.reread and watched.reread.watch.clock < since:
                watched.reread = None
        self.follow()

    def take(self, delivery: Delivery, now: int) -> None:
        market, ticks = self._market, delivery.ticks
        self.mind_the_lag(now)
        stragglers = market.take(delivery)
        self._early_exits.take(delivery.batch)
        self.mind_the_lag(now)
        self._go_back(stragglers, now)
        self.follow()
        # More trades may yet share the newest instant, so it is read early only for an exit.
        if len(ticks) and ticks["time"][-1] == market.until and self._would_sell(market.until + 1):
            market.delivered = max(market.delivered, market.until + 1)
            self.follow()
        self.look_ahead(now)

    def follow(self) -> None:
        """Move the positions on as far as the ordered trades go."""
        state_store, watching = self._state_store, self._watching()
        until = self._market.advance([watched.position for _, watched in watching])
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
        timely, watching = self._market.timely(now), self._watching()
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
        (market := self._market).mind_the_lag()
        if market.behind_since or self._behind:
            self._defer(now if market.behind_since else max(market.delivered, market.started))
        self._behind = bool(market.behind_since)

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
        since = self._market.ticks.forget_before(close, coins, since)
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

    def _go_back(self, stragglers: Ticks, now: int) -> None:
        """Set the positions back to before the trades that they were not shown."""
        for _, watched in self._watching():
            watch = watched.position.watch
            if (past := watched.reread) and self._market.delivered >= watch.clock:
                # Trades that were on their way when the last process ended have now come in order.
                watched.reread = None
                if not watch.overdue:
                    watched.amend(past)
                    watched.go_back(past.watch.clock)
        for coin in np.unique(stragglers["coin"]).tolist():
            own, symbol = stragglers[stragglers["coin"] == coin], self._market.followed[coin]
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
                if first < self._market.timely(now):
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
        return Tape(silence((), bar), self._market.ticks.of_coin)


def _at_once(coin: str, prices: Floats, symbol: str, start: int, _: int) -> tape.Ticks:
    prices = prices[: len(prices) * (symbol == coin)]
    return tape.Ticks(np.full(len(prices), start), prices, np.ones(len(prices)))
