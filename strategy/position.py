"""One trade, from its buy signal to its last fill.

A position reads the tape from its own clock onwards, so it ends the same way whether it is shown
a tick at a time or a month at once. It carries its own lines and costs, and is plain data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from pennant.strategy.leg import Leg
from pennant.strategy.settings import CostSettings
from pennant.strategy.tape import Candle, Tape
from pennant.strategy.times import floor
from pennant.strategy.triangle import Triangle

Reason = Literal["stop_profit", "stop_loss", "apex", "unfilled", "partial_fill", "write_off", "end"]

# A price that sits on a line must touch it, whichever way the division rounded.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class SellSignal:
    time: int
    reason: Reason
    prices: dict[str, float]
    late: bool = False


@dataclass
class Position:
    signal_time: int
    legs: list[Leg]
    """In order of symbol."""
    triangle: Triangle
    costs: CostSettings
    clock: int
    """Everything before this time has been read."""
    entry_time: int | None = None
    sell: SellSignal | None = None
    exit_time: int | None = None
    closed_at: int | None = None
    """When the exit was known: for a candle that is its close, even if it sold at the open."""
    path: list[tuple[int, float]] = field(default_factory=list)
    """The gross return at each bar close since entry."""
    asleep_until: int = 0
    """Nobody could be told of an exit before this time."""
    overdue: Reason | None = None

    @property
    def weights(self) -> dict[str, float]:
        return {leg.symbol: leg.weight for leg in self.legs}

    @property
    def filled(self) -> bool:
        return any(leg.entry for leg in self.legs)

    @property
    def reason(self) -> Reason:
        """How it ended: as its sell signal said, unless a coin could not be sold."""
        assert self.sell
        return "write_off" if any(leg.written_off for leg in self.legs) else self.sell.reason

    @property
    def gross_return(self) -> float:
        """Before fee, spread and slippage; at the last prices for whatever is still held."""
        return self._return([leg.exit or leg.last for leg in self.legs])

    @property
    def net_return(self) -> float:
        return self.net_at_fee(self.costs.fee)

    def net_at_fee(self, fee: float) -> float:
        net = 0.0
        for leg in self.legs:
            if leg.entry:
                friction = self.costs.slippage + leg.half_spread
                kept = (1 - friction) * (1 - fee) / ((1 + friction) * (1 + fee))
                net += leg.weight * (leg.growth(leg.exit or leg.last) * kept - 1)
        return net

    def is_open_at(self, time: int) -> bool:
        return self.closed_at is None or self.closed_at > time

    def follow(self, tape: Tape, until: int) -> None:
        """Read the trades before `until`, and the bars that close by it."""
        bar, symbols = tape.market.bar, [leg.symbol for leg in self.legs]
        while self.closed_at is None and self.clock < until:
            close = floor(self.clock, bar) + bar
            stop = min(close, until)
            if candles := tape.candles(symbols, close):
                if stop < close:
                    return
                self._on_candle(close - bar, close, candles)
            else:
                for time, index, price in tape.ticks(symbols, self.clock, stop):
                    self._on_clock(time)
                    if self.closed_at is not None:
                        break
                    self._on_tick(time, self.legs[index], price)
            self._on_clock(stop, close if candles else 0)
            self.clock = stop
            if stop == close and self.entry_time is not None and self.closed_at is None:
                if not candles:
                    self._check_lines(close, [leg.printed for leg in self.legs])
                self.path.append((close, self.gross_return))

    def abandon(self, time: int) -> None:
        """End at the last prices, because the range has."""
        if self.closed_at is None:
            self.sell = self.sell or self._signal(time, "end")
            self._fill_sells([leg.last for leg in self.legs], time, time)

    def expire(self, now: int) -> None:
        """Order the sell if it is due by `now`, though the trades up to then are not to be had."""
        if self.sell is None:
            self._on_clock(now)

    def _on_clock(self, now: int, earliest: int = 0) -> None:
        """Act on the deadlines that have come. One at the very time of a trade comes first.

        A candle cannot be split, so a deadline inside one waits for its close, `earliest`.
        """
        if self.sell is None and self.overdue is None:
            if self.entry_time is not None:
                if now >= (apex := self.entry_time + self.triangle.apex):
                    self._order_sell(max(apex, earliest), "apex")
            elif now >= (limit := self.signal_time + self.costs.latency + self.costs.buy_timeout):
                self._order_sell(
                    max(limit, earliest), "partial_fill" if self.filled else "unfilled"
                )
        if self.sell is None and self.overdue and now >= self.asleep_until:
            self._order_sell(max(self.asleep_until, earliest), self.overdue)
        if self.sell and self.closed_at is None:
            limit = self.sell.time + self.costs.latency + self.costs.sell_timeout
            if now >= limit:
                kept = max(1 - self.costs.write_off, _ROUNDING)
                for leg in self.legs:
                    leg.written_off = bool(leg.entry and not leg.exit)
                self._fill_sells([leg.lowest * kept for leg in self.legs], limit, limit)

    def _on_tick(self, time: int, leg: Leg, price: float) -> None:
        """Any trade can set off the sell, but only one that is believed can fill an order."""
        leg.see_tick(time, price)
        if self.sell:
            if time > self.sell.time + self.costs.latency and not leg.doubted:
                prices = [price if other is leg else None for other in self.legs]
                self._fill_sells(prices, time, time + 1)
            return
        if leg.entry is None and time > self.signal_time + self.costs.latency:
            self._fill_buy(leg, time)
        self._check_lines(time, [one.printed for one in self.legs])

    def _on_candle(self, start: int, close: int, candles: Sequence[Candle | None]) -> None:
        traded = [(leg, bar) for leg, bar in zip(self.legs, candles, strict=True) if bar]
        for leg, candle in traded:
            leg.see_open(start, candle)
            ordered = close > self.signal_time + self.costs.latency
            if ordered and leg.entry is None and not self.sell:
                self._fill_buy(leg, start)
        opens = self._believed(candles)
        if self.sell:
            if close > self.sell.time + self.costs.latency:
                self._fill_sells(opens, max(start, self.sell.time), close)
        elif self._check_lines(start, [leg.lowest for leg in self.legs]):
            self._fill_sells(opens, start, close)
        elif self.entry_time is not None and not self.overdue:
            self._check_inside(start - self.entry_time, close, candles)
        for leg, candle in traded:
            leg.see_close(close, candle)

    def _check_inside(self, age: int, close: int, candles: Sequence[Candle | None]) -> None:
        """Sell at a line if the candles prove that it was reached. The loss is looked for first."""
        bars = [leg.for_selling(c) for leg, c in zip(self.legs, candles, strict=True)]
        profit_line, loss_line = self.triangle.lines(age)
        lows = [bar.low for bar in bars]
        reason: Reason
        if self._return(lows) <= loss_line + _ROUNDING:
            reason, line, far = "stop_loss", loss_line, lows
        elif self._return([bar.high for bar in bars]) < profit_line - _ROUNDING:
            return  # As on most bars. No proof can do better than all the highs together.
        else:
            proofs = [[*lows[:i], bar.high, *lows[i + 1 :]] for i, bar in enumerate(bars)]
            far = max([[bar.close for bar in bars], *proofs], key=self._return)
            if self._return(far) < profit_line - _ROUNDING:
                return
            reason, line = "stop_profit", profit_line
        # Each coin is taken the same share of the way there, so that together they are on the line.
        at_open = self._return([bar.open for bar in bars])
        share = (line - at_open) / (self._return(far) - at_open)
        for leg, bar, price in zip(self.legs, bars, far, strict=True):
            leg.last, leg.doubted = bar.open + share * (price - bar.open), None
        if self._order_sell(close, reason):
            self._fill_sells(self._believed(candles), close, close)

    def _believed(self, candles: Sequence[Candle | None]) -> list[float | None]:
        """The price that each coin can be sold at now, if there is one."""
        pairs = zip(self.legs, candles, strict=True)
        return [leg.last if candle and not leg.doubted else None for leg, candle in pairs]

    def _check_lines(self, time: int, prices: Sequence[float]) -> bool:
        if self.entry_time is None or self.sell or self.overdue:
            return False
        profit_line, loss_line = self.triangle.lines(time - self.entry_time)
        now = self._return(prices)
        if now <= loss_line + _ROUNDING:
            return self._order_sell(time, "stop_loss")
        return now >= profit_line - _ROUNDING and self._order_sell(time, "stop_profit")

    def _fill_buy(self, leg: Leg, time: int) -> None:
        if not self.overdue and not leg.doubted:
            leg.entry = leg.last
            if all(other.entry for other in self.legs):
                self.entry_time = time

    def _order_sell(self, time: int, reason: Reason) -> bool:
        if time < self.asleep_until:
            self.overdue = reason
            return False
        self.sell = self._signal(time, reason)
        self._fill_sells([None] * len(self.legs), time, time)  # Done at once if nothing filled.
        return True

    def _fill_sells(self, prices: Sequence[float | None], time: int, known: int) -> None:
        for leg, price in zip(self.legs, prices, strict=True):
            if leg.entry and not leg.exit:
                leg.exit = price
        if all(leg.exit or not leg.entry for leg in self.legs):
            self.exit_time, self.closed_at = time, known

    def _signal(self, time: int, reason: Reason) -> SellSignal:
        prices = {leg.symbol: leg.printed for leg in self.legs}
        return SellSignal(time, reason, prices, late=self.overdue is not None)

    def _return(self, prices: Sequence[float]) -> float:
        total = 0.0
        for leg, price in zip(self.legs, prices, strict=True):
            total += leg.weight * (leg.growth(price) - 1)
        return total
