"""One symbol's trades: from the stream, and from REST only for the time that it has missed.

The stream is whole from the moment that its subscription took hold. Once the record reaches that
moment the lane is *joined*, and from then on trades and pongs alone move it on.
"""

from collections import deque
from contextlib import aclosing

from pennant.service.concurrency import run_all
from pennant.service.config.feed import FeedSettings
from pennant.service.feeds.merge import Lane, Merge
from pennant.service.feeds.outages import Backoff, Outage
from pennant.service.feeds.protocol import FeedError
from pennant.service.feeds.through_ccxt.exchange import Delisted, Exchange
from pennant.service.feeds.through_ccxt.past import Page, trades_since
from pennant.service.feeds.through_ccxt.sockets import Socket, Sockets
from pennant.service.feeds.through_ccxt.trades import Tally, Trade
from pennant.strategy.times import HOUR, MILLISECOND, MINUTE, SECOND

MOST_WAITING = 20_000
"""Instants that wait behind a gap. Beyond that they are let go, and REST is asked for them too."""
_NEVER = 2**63
_ODD_SILENCE = 10
"""A coin is looked up once it has been silent for this many times its usual wait."""
_RESUBSCRIBE = MINUTE
_SNAPSHOT_WAIT = 2 * SECOND


class TimeLane(Lane):
    def __init__(self, symbol: str, since: int, exchange: Exchange, feed: FeedSettings) -> None:
        super().__init__(symbol)
        self._exchange, self._settings = exchange, feed
        self._tally = Tally(symbol, since, bool(exchange.venue.count_field))
        self._certain = since
        """Trades and REST show the record whole before this time. A refill begins here."""
        self._stream_from = _NEVER
        self._stream_until = self._vouched = 0
        """The stream's newest trade, and the time before which pongs say that it has sent all."""
        self._socket: Socket | None = None
        self._heard = False
        """Whether this socket has brought a trade."""
        self._refused_at = 0
        self._next_number = 0
        self._recent: deque[int] = deque(maxlen=50)
        """The times of the coin's last trades."""
        self._asked_at = self._not_before = 0
        self._rejected: deque[object] = deque(maxlen=20)
        self._clock_in_doubt = False

    async def follow(self, merge: Merge, sockets: Sockets) -> None:
        """Until the coin is delisted."""
        self._merge = merge
        self._leave("its stream is not open yet")
        try:
            await run_all([self._listen(sockets), self._keep_level()])
        except Delisted as cause:
            self._hand_on(_NEVER)
            self._leave(None)
            merge.drop(self, str(cause))

    @property
    def _joined(self) -> bool:
        return self._stream_from <= self._certain

    # The stream.

    async def _listen(self, sockets: Sockets) -> None:
        sockets.serve(self)
        while True:
            try:
                trades = await self._exchange.streamed_trades(self.symbol)
            except Outage as outage:
                self._leave(str(outage))
                await sockets.wait_to_redial(outage)
            else:
                self._hear(trades)

    def attach(self, socket: Socket) -> None:
        if self._socket:  # ccxt dials again in silence if the link broke between two calls.
            self._leave("the trade stream was cut")
        self._socket = socket
        socket.add(self)

    def vouch(self, asked: int) -> None:
        if self._refused_at:
            return
        if self._stream_from == _NEVER:
            # The exchange's clock may be known only to the second.
            self._stream_from = self._merge.clock.by_reading() + SECOND
            self.wait.failing_since = None  # The whole exchange may have been down.
            self._merge.unread(self, None)
            self.changed.set()
        self._vouched = asked - self._settings.margin
        self._merge.reached(self._vouched)
        self._settle()

    def refuse(self, cause: str, by_name: bool) -> None:
        if by_name or not self._heard:
            self._break(_NEVER)
            self._heard = False
            self._refused_at = self._refused_at or self._merge.clock.by_reading()
            self._merge.unread(self, cause)

    def _leave(self, cause: str | None) -> None:
        if self._exchange.venue.snapshot and (self._joined or not self._not_before):
            self._not_before = self._merge.clock.by_reading() + _SNAPSHOT_WAIT
        self._break(_NEVER)
        if self._socket:
            self._socket.listeners.discard(self)
        self._socket, self._heard, self._refused_at = None, False, 0
        self.wait.failing_since = None
        self._merge.unread(self, cause)

    def _hear(self, trades: list[Trade]) -> None:
        merge, new = self._merge, []
        for trade in trades:
            first = trade.number - trade.fills + 1
            if not self._sound(trade):
                if first == self._next_number:
                    self._next_number = trade.number + 1
                continue
            if self._exchange.venue.consecutive and 0 < self._next_number < first:
                self._break(trade.time + MILLISECOND)
            elif not self._heard:
                self._stream_from = min(self._stream_from, trade.time + MILLISECOND)
                self.wait.failing_since = None
            if not self._heard:
                self._heard, self._refused_at = True, 0
                merge.unread(self, None)
                self.changed.set()
            self._stream_until = max(self._stream_until, trade.time)
            if self._note(trade, streamed=True):
                new.append(trade)
        if not self._settle():
            for trade in new:
                merge.glimpse(trade.tick(self.symbol))
            if len(self._tally) > MOST_WAITING:
                self._tally.forget_streamed()
                self._stream_from = self._stream_until + MILLISECOND

    def _break(self, resumes: int) -> None:
        """The stream is whole only from this time on."""
        self._settle(even_if_full=True)
        self._stream_from, self._vouched = resumes, 0
        self.changed.set()

    # The record.

    @property
    def proven_until(self) -> int:
        return self._certain

    def skip_gap(self, merge: Merge) -> None:
        if self._certain < self._stream_from < _NEVER:
            merge.give_up(self, self._stream_from)
            self._certain = self._stream_from
            self._settle()

    def _sound(self, trade: Trade) -> bool:
        """A stamp may seem ahead only as our clock is behind, so REST is then asked for both."""
        if not self._merge.ahead(trade.time):
            return True
        if trade.key in self._rejected:  # It has been counted.
            return False
        self._merge.reject(trade.time)
        self._rejected.append(trade.key)
        self._clock_in_doubt = True
        self.changed.set()
        return False

    def _note(self, trade: Trade, *, streamed: bool) -> bool:
        self._next_number = max(self._next_number, trade.number + 1)
        if not self._recent or trade.time > self._recent[-1]:
            self._recent.append(trade.time)
        new = self._tally.add(trade, streamed=streamed)
        if new and not trade.priced:
            self._merge.add(self, trade.tick(self.symbol))  # To be counted as set aside.
        return new

    def _settle(self, even_if_full: bool = False) -> bool:
        """Hand on what the stream has brought. Returns whether that could be done."""
        if not self._joined or (self.full and not even_if_full):
            return False
        self._certain = max(self._certain, self._stream_until)
        whole = max(self._certain, self._vouched)
        self._hand_on(whole + 1)
        self._merge.advance(self, whole)
        self._merge.failed(self, None)
        return True

    def _hand_on(self, before: int) -> bool:
        """Returns whether any of them is behind the lane's watermark."""
        ticks = self._tally.take(before)
        for tick in ticks:
            self._merge.add(self, tick)
        return bool(ticks) and ticks[0].time < (self.known_until or 0)

    # REST.

    async def _keep_level(self) -> None:
        settings, backoff = self._settings, Backoff(self._settings.max_backoff)
        while True:
            self._settle()
            if self.full or (wait := self._due - self._merge.clock.by_reading()) > 0:
                await self.change(None if self.full else wait / SECOND)
                continue
            try:
                await self._ask()
                backoff.reset()
            except Delisted:
                raise
            except (Outage, FeedError) as error:
                # Not even a final error ends a stream that still brings the trades for an exit.
                if isinstance(error, FeedError) and self._stream_from == _NEVER:
                    raise
                if not self._joined:
                    self._merge.failed(self, str(error))
                await backoff.wait(getattr(error, "wait", settings.max_backoff / SECOND))

    @property
    def _due(self) -> int:
        """When to ask REST next."""
        settings, asked = self._settings, self._asked_at
        interval = max(settings.heartbeat, settings.margin)
        if self._clock_in_doubt:
            return asked + interval
        if not self._joined:
            # REST lags, so it is asked once more when it must hold all that the stream has missed.
            due = self._stream_from + settings.margin
            # By then a busy coin's gap may have left REST's only page, so there is an earlier try.
            if self._heard and asked < (sooner := self._stream_from + settings.margin // 3):
                due = sooner
            return max(min(asked + interval, due), self._not_before)
        # A subscription can die on a socket that still answers. Each look doubles the next wait.
        recent, patience = self._recent, HOUR
        if len(recent) > 5:
            usual = (recent[-1] - recent[0]) // (len(recent) - 1)
            patience = max(_ODD_SILENCE * usual, settings.silence)
        last = max(recent[-1] if recent else 0, self._stream_from)
        return max(last + patience, asked + max(patience, asked - last))

    async def _ask(self) -> None:
        merge, exchange = self._merge, self._exchange
        if self._clock_in_doubt:
            merge.clock.set(await exchange.time())
            self._clock_in_doubt = False
        asked, checking, missed = merge.clock.by_reading(), self._joined, False
        pages = trades_since(exchange, self.symbol, self._certain, self._sound)
        async with aclosing(pages):
            async for page in pages:
                missed |= self._take(page, checking)
                while self.full:
                    await self.change()
        missed |= self._take(Page([], asked - self._settings.margin), checking)
        self._asked_at = asked
        merge.failed(self, None)
        if self._refused_at:
            await exchange.check_listed(self.symbol)
        if self._socket and checking and missed:
            self._socket.hang_up(f"the stream is holding back trades of {self.symbol}")
        elif self._socket and 0 < self._refused_at < asked - _RESUBSCRIBE:
            self._socket.hang_up(f"the stream of {self.symbol} was refused")

    def _take(self, page: Page, checking: bool) -> bool:
        """Returns whether it held trades that the lane had been thought not to have."""
        merge = self._merge
        new = [trade for trade in page.trades if self._note(trade, streamed=False)]
        if page.lost:
            start, end = max(page.lost[0], self._certain), page.lost[1]
            if start < (end := end if checking else min(end, self._stream_from)):
                merge.lost(self.symbol, start, end)
        self._certain = max(self._certain, page.whole)
        missed = self._hand_on(self._certain + 1)
        merge.advance(self, self._certain)
        for trade in new:
            if trade.time > self._certain:
                merge.glimpse(trade.tick(self.symbol))
        return missed
