"""The exit watcher, which takes a trade to a sell and waits for no fit, store or request.

A book owns its positions, but moves only when a minute has closed. So the watcher reads on from the
book's position to the newest trade, and publishes the sell. The book then records it.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from pennant.service.live.early_trades import bring_forward
from pennant.service.live.gaps import Candles, Gap, trades_only
from pennant.service.live.market_data import MarketData
from pennant.service.live.state_store import StateStore
from pennant.service.live.ticks import Delivery, Ticks
from pennant.service.state.halts import is_stuck, mind_halts
from pennant.service.state.live_state import Watched
from pennant.strategy.data.market import silence
from pennant.strategy.data.tape import Tape, TickSource
from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading.advance import follow
from pennant.strategy.trading.execution import Execution
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, Reason

_NO_LINES = Lines()
_no_bars = cache(partial(silence, ()))
_NEVER = 2**62
_PATIENCE_SECONDS = 1
"""How long an exit that missing trades could change waits for them, while none come."""
_LONGEST_WAIT_SECONDS = 5

Key = tuple[str, int]
"""A position, by the name of its book and its id."""


@dataclass
class _Wait:
    """An exit that has been found, and waits for missing trades or for the present price."""

    moment: int
    found_at: float
    whole_until: int
    gained_at: float

    def goes_on(self, moment: int, whole_until: int) -> bool:
        """True for as long as a refill is gaining on the exit, within a limit."""
        clock = time.monotonic()
        if whole_until > self.whole_until + SECOND:
            self.whole_until, self.gained_at = whole_until, clock
        if moment != self.moment:
            self.moment, self.found_at = moment, clock
        gaining = clock - self.gained_at < _PATIENCE_SECONDS
        return gaining and clock - self.found_at < _LONGEST_WAIT_SECONDS


class ExitWatcher:
    def __init__(self, state_store: StateStore, market: MarketData) -> None:
        self._state_store, self._market, self._gaps = state_store, market, market.gaps
        self._waits: dict[Key, _Wait] = {}

    def begin(self, since: int, now: int) -> None:
        """Deliveries will start at `since`. What a position has missed before that is a gap."""
        self._market.begin(since, now)
        for watched in self._watched().values():
            if watched.origin.watch.clock < since:
                watched.origin = watched.position
            if (clock := watched.position.watch.clock) < since:
                for symbol in watched.position.symbols:
                    self._gaps.lose(symbol, clock, since)
        self.check()

    def take(self, delivery: Delivery) -> None:
        stragglers = self._market.take(delivery, keep_glimpses=bool(self._waits))
        for symbol, (start, _) in delivery.batch.lost.items():
            for watched in self._holding({symbol}):
                # The trade that filled it in the last process cannot be read again.
                entry = watched.position.entry_time
                if watched.outdated and entry and start <= entry >= watched.origin.watch.clock:
                    watched.origin = watched.position
        for coin in sorted(set(stragglers["coin"].tolist())):
            symbol, trades = self._market.followed[coin], stragglers[stragglers["coin"] == coin]
            for watched in self._holding({symbol}):
                watched.outdated = True
                if reason := _touched_earlier(watched.origin, symbol, trades):
                    watched.origin.watch.overdue = watched.position.watch.overdue = reason
                    self._state_store.touch()
        self.check()

    def check(self, blind: bool = False) -> None:
        """Read every position on, and sell those that have met an exit.

        With `blind` the feed has brought nothing for a while, so time limits go by the clock.
        """
        state_store, watching = self._state_store, self._watched()
        until = self._market.advance([watched.position for watched in watching.values()])
        state_store.state.followed = max(state_store.state.followed, until)
        waits, self._waits = self._waits, {}
        for key, watched in watching.items():
            found = self._exit_of(watched, until, blind, waits.get(key))
            if isinstance(found, _Wait):
                self._waits[key] = found
            elif found and found.sell:
                state_store.sell(key[0], found)
        for position in (one for positions in state_store.ungated.values() for one in positions):
            if position.lines != _NO_LINES and not position.sell:
                follow(position, self._tape(position, self._market.ticks.of_coin), until, {})

    async def mend(self, candles: Candles, now: Callable[[], int]) -> None:
        """Read the positions through each gap again when its candles come, for ever."""

        def mended(gap: Gap) -> None:
            for watched in self._holding(gap.symbols):
                watched.outdated, watched.late_before = True, now()
            self.check()

        await self._gaps.mend(candles, now, mended)

    def after_step(self, close: int) -> None:
        """Take up the books' positions, and drop the ticks before `close` that no exit may need."""
        self.check()
        for name, own in self._state_store.state.strategies.items():
            for booked in own.books.published.positions:
                if (watched := own.watched.get(booked.id)) and (name, booked.id) not in self._waits:
                    self._move_origin(watched, booked)
        watching = self._watched().values()
        coins = {symbol for watched in watching for symbol in watched.origin.symbols}
        since = min([close, *(watched.origin.watch.clock for watched in watching)])
        since = self._market.ticks.forget_before(close, coins, since)
        self._gaps.forget_before(close, since)
        for watched in watching:
            if watched.origin.watch.clock < since:  # There was no room for all of its ticks.
                watched.origin = watched.position

    def _read_in_order(self, watched: Watched, until: int) -> tuple[Position, Position | None]:
        """Read the ordered ticks. Returns the position as last held and, if it sells, as sold."""
        again = watched.outdated and until >= watched.position.watch.clock
        held, ticks = watched.origin if again else watched.position, self._market.ticks.of_coin
        position = self._read(held, ticks, until, until)
        if (position.entry_time or _NEVER) > (watched.position.entry_time or _NEVER):
            # The trade that filled it did not come again, so this reading is worse than the last.
            held = watched.origin = watched.position
            position = self._read(held, ticks, until, until)
        if position.sell:
            return held, position
        if position.entry_time != watched.position.entry_time:
            self._state_store.touch()
        watched.position, watched.outdated = position, watched.outdated and not again
        return position, None

    def _exit_of(
        self, watched: Watched, until: int, blind: bool, wait: _Wait | None
    ) -> Position | _Wait | None:
        """The position with its sell, if it has one now, or else any wait for that sell."""
        market, now = self._market, self._market.clock.now()
        held, sold = self._read_in_order(watched, until)
        whole = {symbol: market.whole_until(symbol) for symbol in held.symbols}
        whole_until = min(whole.values())
        if not (sold or blind or whole_until > until + 1 or market.early.any_from(until, whole)):
            return None

        # What is not in order yet may change, so it is read afresh each time.
        known = {symbol: market.all_trades(symbol, held.watch.clock) for symbol in whole}
        newest = {symbol: int(ticks.times.max(initial=0)) for symbol, ticks in known.items()}
        end = max(whole_until, max(newest.values()) + 1)
        if held.entry_time is not None:
            bring_forward(known, whole)
        read = partial(self._read, held, lambda s, a, b: known[s].within(a, b), whole_until, end)
        position = sold or read()
        if not (sell := position.sell):
            return read(max(now, end + 1)) if blind else None

        # With one coin and a known entry, a trade beyond a line needs no other to make it so.
        entered = (position.entry_time or _NEVER) < max(whole_until, held.watch.clock)
        sure = sell.time < whole_until or (len(whole) == 1 and entered and "stop" in sell.reason)
        # The price may have been beyond the line for all the time that nothing was seen.
        seen = max(whole_until, *(t[t < sell.time].max(initial=0) for t, *_ in known.values()))
        timely = market.timely(now)
        late = sell.time < max(timely, watched.late_before) or seen < min(sell.time, timely)
        priced = all(max(whole[symbol], newest[symbol]) >= timely for symbol in whole)
        if not ((sure or sold) and (priced or not late)):
            wait = wait or _Wait(sell.time, clock := time.monotonic(), whole_until, clock)
            if wait.goes_on(sell.time, whole_until):
                watched.late_before = now if late else watched.late_before
                return wait
        return read(max(now, end + 1)) if late else position

    def _read(
        self, start: Position, ticks: TickSource, whole_until: int, end: int, sell_at: int = 0
    ) -> Position:
        """A copy of `start` that has read on to `end`. Beyond `whole_until`, trades may be missing.

        With `sell_at`, any exit that is due by then is made then, at the latest prices, as late.
        """
        position, tape = start.copy(), self._tape(start, ticks)
        position.watch.exits_deferred_until = sell_at
        if sell_at or not position.watch.overdue:
            for stretch, stop in self._gaps.stretches(tape, whole_until):
                follow(position, stretch, stop, {})
            follow(position, trades_only(tape), end, {})
        if not position.sell and (sell_at or position.watch.overdue):
            Execution(position).on_clock(sell_at)
        return position

    def _watched(self) -> dict[Key, Watched]:
        """The published positions that have lines. One that its book has changed starts afresh.

        One that is stuck in a halt is left to its book, until its coin trades again.
        """
        found, market, state = {}, self._market, self._state_store.state
        halted = state.halts(now := market.clock.now())
        for name, own in state.strategies.items():
            before, own.watched = own.watched, {}
            for booked in own.books.published.positions:
                key, watched = (name, booked.id), before.get(booked.id)
                if booked.sell or booked.id in own.published_sells or booked.lines == _NO_LINES:
                    continue
                if is_stuck(watched.position if watched else booked, halted):
                    continue
                if not watched or (key not in self._waits and _has_changed(booked, watched)):
                    watched = _watch(booked, halted, now)
                watched.late_before = max(watched.late_before, market.started)
                if watched.origin.watch.clock < market.ticks.whole_from:
                    watched.origin = watched.position
                found[key] = own.watched[booked.id] = watched
        return found

    def _move_origin(self, watched: Watched, booked: Position) -> None:
        """Keep the origin a minute behind the book, once all that the book missed has been read."""
        # A book that missed the trade which filled the position would move the client's lines.
        latest = booked if booked.entry_time == watched.position.entry_time else watched.position
        earlier = watched.next_origin = watched.next_origin or latest
        since = earlier.watch.clock
        unread = watched.outdated or self._gaps.awaits_candles(booked.symbols, since)
        if booked.watch.clock >= since + MINUTE and not unread:
            watched.next_origin = latest
            if since > watched.origin.watch.clock:
                watched.origin, watched.outdated = earlier.copy(), True

    def _holding(self, symbols: set[str]) -> list[Watched]:
        return [w for w in self._watched().values() if not symbols.isdisjoint(w.position.symbols)]

    def _tape(self, position: Position, ticks: TickSource) -> Tape:
        bar = self._state_store.group.strategies[position.strategy].settings.data.bar
        return Tape(_no_bars(bar), ticks)


def _watch(booked: Position, halted: set[str], now: int) -> Watched:
    """Begin from a copy of the book's position, whose orders do not wait for other sales' cash."""
    mind_halts(position := booked.copy(), halted, now)
    watched = Watched(position, position, late_before=position.watch.exits_deferred_until)
    for order in (leg.order for leg in position.legs):
        if order and order.awaited:
            order.cash, order.awaited, watched.provisional = order.cash + order.awaited, 0.0, True
    return watched


def _has_changed(booked: Position, watched: Watched) -> bool:
    """Whether the book knows better: of the lines, of an order's cash, or of an overdue exit."""
    return (
        booked.lines != watched.position.lines
        or (watched.provisional and booked.watch.clock > watched.origin.watch.clock)
        or bool(booked.watch.overdue and not watched.position.watch.overdue)
    )


def _touched_earlier(origin: Position, symbol: str, trades: Ticks) -> Reason | None:
    """The line touched by any trade that is too old to be read in order, as of the origin."""
    entered, position = origin.entry_time or origin.watch.clock, origin.copy()
    position.watch.exits_deferred_until = 0
    for trade in trades[(trades["time"] > entered) & (trades["time"] < origin.watch.clock)]:
        prices = [trade["price"] if x.symbol == symbol else x.quote.printed for x in position.legs]
        if Execution(position).check_lines(int(trade["time"]), prices):
            return position.reason
    return None
