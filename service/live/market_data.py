"""What the feed has delivered: the ticks, how far they are complete, and how late that is."""

import time
from collections.abc import Callable, Sequence

from pennant.service.feeds.clock import Clock
from pennant.service.feeds.protocol import Batch
from pennant.service.live.early_trades import EarlyTrades
from pennant.service.live.gaps import Gaps
from pennant.service.live.ticks import Delivery, TickBuffer, Ticks
from pennant.service.publishing.publisher import Context
from pennant.service.schemas import SpanCause
from pennant.strategy.data import tape
from pennant.strategy.trading.position import Position


class MarketData:
    """Both the exits and the decisions read it."""

    def __init__(
        self,
        followed: Sequence[str],
        clock: Clock,
        context: Context,
        mark: Callable[[int, int, SpanCause], None],
    ) -> None:
        """`mark` notes a span that a backtest may not repeat."""
        self.followed, self.clock, self._context, self._mark = tuple(followed), clock, context, mark
        self.ticks, self.early, self.gaps = TickBuffer(followed), EarlyTrades(), Gaps(followed)
        self.batch = Batch((), 0, 0)
        """The feed's latest, which says what is wrong with it."""
        self.started = 0
        """When the exchange was reached. Zero until then."""
        self.delivered = 0
        """Every coin's trades have come as far as this, except in a gap."""
        self.until = 0
        """The watermark: the exits have read the trades before this, and bars may close on them."""
        self._newest = 0
        self.behind_since: float | None = time.monotonic()

    def begin(self, since: int, now: int) -> None:
        self.started, self.delivered, self.until = now, since, since

    def take(self, delivery: Delivery, keep_glimpses: bool) -> Ticks:
        """Returns the stragglers: the ticks that came after the feed had passed their time."""
        (ticks, batch), measures = delivery, self._context.snapshots.measures
        self.ticks.add(ticks)
        self.early.take(batch, keep_glimpses)
        self._newest = max([self._newest, *ticks["time"][-1:].tolist()])
        stragglers = ticks[: ticks["time"].searchsorted(self.delivered)]
        if len(stragglers):
            self._mark(int(stragglers["time"][0]), self.delivered, "straggler")
        measures.ticks.inc(len(ticks))
        measures.stragglers.inc(len(stragglers))
        measures.set_aside.inc(batch.set_aside)
        measures.rejected.inc(batch.rejected)
        self.mind_the_lag()  # After a stall, one delivery can bring all that was missed.
        self.batch, self.delivered = batch, max(self.delivered, batch.until)
        for symbol, span in batch.lost.items():
            self._mark(*span, "gap")
            self.gaps.lose(symbol, *span)
        self.mind_the_lag()
        return stragglers

    def advance(self, watched: Sequence[Position]) -> int:
        """Move the watermark on. Returns how far these positions may read now.

        They wait a moment at a gap for its candles, but an old gap does not put the feed behind.
        """
        self.gaps.claim(watched)
        passable = self.gaps.passable(self.delivered)
        self.until = max(self.until, passable)
        return passable

    def whole_until(self, symbol: str) -> int:
        """How far none of a coin's trades is missing, counting its early ones."""
        # More trades may yet share the newest instant, but an exit does not wait for them.
        ordered = max(self.delivered, self._newest + 1)
        return self.gaps.passable(max(ordered, self.batch.whole.get(symbol, 0)))

    def all_trades(self, symbol: str, since: int) -> tape.Ticks:
        """Every trade of a coin that has come, whether or not it is in order yet."""
        return self.early.added_to(self.ticks.of_coin(symbol, since, 2**62), symbol, since)

    def mind_the_lag(self) -> None:
        now = self.clock.now()
        if now - self.delivered <= self._context.config().signals.max_lag:
            self.behind_since = None
            return
        self.behind_since = self.behind_since or time.monotonic()
        if self.delivered > self.started > 0:
            self._mark(self.delivered, now, "stale_feed")

    def lag(self, now: int) -> int:
        return max(0, now - self.until, *self.batch.lateness.values())

    def timely(self, now: int) -> int:
        """An exit from before this is late."""
        return max(self.started, now - self._context.config().signals.max_lag)
