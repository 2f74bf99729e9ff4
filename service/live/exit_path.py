"""From a delivery to a sell. Nothing here waits for a fit, the store or a request for history."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from pennant.strategy.position import Position

from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Batch
from pennant.service.live.checkpoints import Checkpoints
from pennant.service.live.gaps import Candles, Gap, Gaps, trades_only
from pennant.service.live.lookout import Lookout
from pennant.service.live.metrics import Metrics
from pennant.service.live.source import Delivery
from pennant.service.live.ticks import TickBuffer, Ticks
from pennant.service.live.trader import Trader
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.market import Market
from pennant.strategy.tape import Tape


class ExitPath:
    def __init__(
        self,
        trader: Trader,
        followed: Sequence[str],
        no_candles: Market,
        config: Callable[[], Config],
        measures: Metrics,
        live: bool,
    ) -> None:
        self._trader, self._ledger, self._followed = trader, trader.ledger, followed
        self._no_candles, self._config, self._measures = no_candles, config, measures
        self.ticks = TickBuffer(followed)
        self.candles: Market | None = None
        self.news = Batch((), 0, 0)
        """The feed's last word on itself."""
        self.started = 0
        self.until = 0
        """The open positions have been shown the trades before this."""
        self.behind_since: float | None = time.monotonic() if live else None
        self._live, self._delivered = live, 0
        self._checkpoints, self._gaps = Checkpoints(), Gaps(followed)
        self._lookout = Lookout(self._gaps)
        self._reread: Position | None = None

    def begin(self, since: int, now: int) -> None:
        """Deliveries will start at `since`. What a position has missed before that is a gap."""
        self.started, self._delivered, self.until = now, since, since
        if not self._live:
            return
        for position in self._positions:
            if position.clock < since:
                for symbol in position.weights:
                    self._gaps.lose(symbol, position.clock, since)
        held, past = self._ledger.held, self._ledger.checkpoint
        if held and past and past.signal_time == held.signal_time and since <= past.clock:
            self._reread = past
        self.follow()

    def take(self, delivery: Delivery, now: int) -> None:
        ticks, batch, trader = delivery.ticks, delivery.batch, self._trader
        self._measures.ticks.inc(len(ticks))
        self.ticks.add(ticks)
        self.candles = delivery.candles
        stragglers = ticks[: np.searchsorted(ticks["time"], self._delivered)]
        if len(stragglers):
            self._measures.stragglers.inc(len(stragglers))
            trader.mark(int(stragglers["time"][0]), self._delivered, "straggler")
        self._delivered = max(self._delivered, delivery.until)
        if batch:
            self._hear(batch)
            self.mind_the_lag(now)
            self._go_back(stragglers, now)
        self.follow()
        # More trades may yet share the newest instant, so it is read early only for an exit.
        newest = len(ticks) and ticks["time"][-1] == self.until
        if newest and trader.would_sell(self._tape, self.until + 1):
            self._delivered = max(self._delivered, self.until + 1)
            self.follow()
        self.look_ahead(now)

    def follow(self) -> None:
        """Move the open positions on as far as the ordered trades go."""
        if self._live:
            self._gaps.claim(self._positions)
            self._checkpoints.note(self._positions)
        self.until = self._gaps.passable(self._delivered)
        for tape, stop in self._gaps.stretches(self._tape, self.until):
            self._trader.follow(tape, stop)
            if self._live:
                self._checkpoints.note(self._positions)
        if self._live and not self._reread:
            held = self._ledger.held
            self._ledger.checkpoint = self._checkpoints.settled(held) if held else None

    def look_ahead(self, now: int) -> None:
        if self._live and self.started and (held := self._ledger.held):
            timely = max(self.started, now - self._config().signals.max_lag)
            if sold := self._lookout.exit_of(held, self._tape, now, timely):
                self._trader.sell_as(sold)

    def mind_the_lag(self, now: int) -> None:
        """While the feed is behind, an exit on the ordered tape waits for the present price."""
        if now - self._delivered > self._config().signals.max_lag:
            self.behind_since = self.behind_since or time.monotonic()
            self._trader.resume(now)
            if self._delivered > self.started > 0:
                self._trader.mark(self._delivered, now, "stale_feed")
        elif self.behind_since:
            self.behind_since = None
            self._trader.resume(max(self._delivered, self.started))

    def lag(self, now: int) -> int:
        return max(0, now - self.until, *self.news.lateness.values())

    async def mend(self, candles: Candles, now: Callable[[], int]) -> None:
        """Follow the positions through each gap again when its candles come, for ever."""

        def mended(gap: Gap) -> None:
            self._rewind(gap.symbols, gap.start)
            self._trader.resume(now())
            self.follow()
            self.look_ahead(now())

        await self._gaps.mend(candles, now, mended)

    def forget_before(self, close: int) -> None:
        """The bars up to here have been decided on."""
        since = min(close, self._checkpoints.earliest or close)
        if self._reread:
            since = min(since, self._reread.clock)
        coins = {symbol for position in self._positions for symbol in position.weights}
        since = self.ticks.forget_before(close, coins, since)
        self._checkpoints.forget_before(since)
        self._gaps.forget_before(close, since)

    def _hear(self, batch: Batch) -> None:
        self.news = batch
        self._lookout.take(batch)
        self._measures.set_aside.inc(batch.set_aside)
        self._measures.rejected.inc(batch.rejected)
        for symbol, span in batch.lost.items():
            self._trader.mark(*span, "gap")
            self._gaps.lose(symbol, *span)

    def _go_back(self, stragglers: Ticks, now: int) -> None:
        """Set the positions back to before the trades that they were not shown."""
        held = self._ledger.held
        if (past := self._reread) and (not held or self._delivered >= held.clock):
            # Trades that were on their way when the last process ended have now come in order.
            self._reread = None
            if held and not held.overdue and held.signal_time == past.signal_time:
                self._checkpoints.amend(past)
                self._rewind(set(held.weights), past.clock)
        for coin in np.unique(stragglers["coin"]).tolist():
            own, symbol = stragglers[stragglers["coin"] == coin], self._followed[coin]
            first = int(own["time"][0])
            for position in self._rewind({symbol}, first):
                # Too old for any checkpoint, it is still that coin's latest word.
                old = own[(own["time"] < position.clock) & (own["time"] > position.signal_time)]
                if len(old):
                    self._read_now(position, symbol, old["price"])
            if held and symbol in held.weights and now - first > self._config().signals.max_lag:
                self._trader.resume(now)

    def _rewind(self, symbols: set[str], moment: int) -> list[Position]:
        touched = [t for t in self._trader.open_trades if symbols & t.position.weights.keys()]
        for trade in touched:
            trade.position = self._checkpoints.back(trade.position, moment)
        return [trade.position for trade in touched]

    def _read_now(self, position: Position, symbol: str, prices: Floats) -> None:
        if position.sell:
            return
        clock = position.clock
        position.asleep_until = max(position.asleep_until, clock + 2)  # An exit is only noted.
        source = partial(_at_once, symbol, prices)
        position.follow(trades_only(Tape(self._no_candles, source)), clock + 1)
        position.clock = clock
        self._checkpoints.amend(position)

    @property
    def _positions(self) -> list[Position]:
        return [trade.position for trade in self._trader.open_trades]

    @property
    def _tape(self) -> Tape:
        return Tape(self.candles or self._no_candles, self.ticks.prices)


def _at_once(coin: str, prices: Floats, symbol: str, start: int, _: int) -> tuple[Ints, Floats]:
    prices = prices[: len(prices) * (symbol == coin)]
    return np.full(len(prices), start), prices
