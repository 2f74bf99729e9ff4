"""The fill rules: what one tick, one candle or the clock does to a position."""

import math
from collections.abc import Mapping, Sequence

from pennant.strategy.data.anomalies import CLOSE, OPEN
from pennant.strategy.data.tape import Candle
from pennant.strategy.times import MILLISECOND, floor
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.costs import Terms, resting
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.position import Position, Reason, SellSignal

ROUNDING = 1e-12
"""A price that sits on a line must touch it, whichever way the division rounded."""

Proceeds = dict[int, tuple[float, int]]
"""By the time of a decision whose buys wait for its sales: their cash so far, and its time."""


class Execution:
    """Changes a position, and lists the fills that its account must be told of."""

    def __init__(self, position: Position, proceeds: Proceeds | None = None) -> None:
        self._proceeds = proceeds or {}
        self.position = position
        self.fills: list[Fill] = []
        self._legs, self._costs, self._watch = position.legs, position.costs, position.watch

    def on_clock(self, now: int, earliest: int = 0) -> None:
        """Act on the deadlines that have come. One at the very time of a trade comes first.

        A candle cannot be split, so a deadline inside one waits for its close, `earliest`.
        """
        position, watch, costs = self.position, self._watch, self._costs
        if position.sell is None and watch.overdue is None:
            if position.entry_time is not None:
                due = position.lines.due(position.entry_time)
                before_the_sell = now if due is None else min(now, due)
                for leg in self._legs:
                    if leg.order and before_the_sell >= (limit := self._deadline(leg.order)):
                        leg.give_up_order(limit)
                        self._pay(max(limit, earliest))
                if due is not None and now >= due:
                    meet = position.lines.apex_return is not None
                    self.order_sell(max(due, earliest), "apex" if meet else "time_limit")
            elif now >= (limit := self._entry_deadline()):
                for leg in self._legs:
                    if leg.order:
                        leg.give_up_order(limit)
                self.order_sell(
                    max(limit, earliest), "partial_fill" if position.filled else "unfilled"
                )
        if position.sell is None and watch.overdue and now >= watch.exits_deferred_until:
            self.order_sell(max(watch.exits_deferred_until, earliest), watch.overdue)
        if position.sell and position.closed_at is None:
            limit = position.sell.time + costs.sell_latency + costs.sell_timeout
            if now >= limit:
                self._sell_out(limit, max(limit, earliest), dead_before=math.inf)

    def on_tick(self, close: int, time: int, leg: Leg, price: float) -> None:
        """Any trade can set off the sell, but only one that is believed can fill an order."""
        position = self.position
        step = leg.quote.see_tick(close, time, price, self._is_buying(leg), leg.short)
        if step != 1:
            self._restate(leg, step, time)
        if position.sell:
            if time > position.sell.time + self._costs.sell_latency and not leg.quote.doubted:
                self._fill_sells([other is leg for other in self._legs], time, time + 1, time)
            return
        order = leg.order
        if order and time > max(order.time + self._costs.latency, order.funded_at):
            self._fill_order(leg, time, time)
        self.check_lines(time, [one.quote.printed for one in self._legs])

    def on_candle(self, start: int, close: int, candles: Sequence[Candle | None]) -> None:
        position, latency, traded = self.position, self._costs.latency, []
        for index, leg in enumerate(self._legs):
            if not (candle := candles[index]):
                continue
            traded.append((leg, candle))
            if candle.step != 1 and leg.quote.restates(candle.step, 2 * start - close, leg.short):
                leg.quote.last *= candle.step
                self._restate(leg, candle.step, start + 1)
            suspect = candle.suspect & OPEN > 0
            leg.quote.see(close, candle.open, suspect, suspect and self._is_buying(leg))
        # Sales come first, since they may pay for the buys.
        for opens in (False, True):
            for leg, _ in traded:
                if not (order := leg.order) or order.opens != opens:
                    continue
                ready, funded = order.time + latency, order.funded_at + 1
                if close > ready and close > funded:
                    self._fill_order(leg, start, max(_inside(ready, start, close), funded))
        if position.sell:
            if close > (ready := position.sell.time + self._costs.sell_latency):
                time = max(start, position.sell.time)
                self._fill_sells(self._believed(candles), time, close, _inside(ready, start, close))
        elif position.lines.has_levels and position.entry_time is not None:
            if self.check_lines(start, [leg.quote.worst(leg.short) for leg in self._legs]):
                if not self._costs.exit_delay:
                    stamp = _inside(start + latency, start, close)
                    self._fill_sells(self._believed(candles), start, close, stamp)
            elif not self._watch.overdue:
                self._check_inside(start - position.entry_time, close, candles)
        for leg, candle in traded:
            suspect = candle.suspect & CLOSE > 0
            leg.quote.see(close, candle.close, suspect, suspect and self._is_buying(leg))

    def on_bid(self, close: int, price: float, cash: float, candle: Candle) -> None:
        """Buy at a resting bid. The candle's high came before the fill, and its low after it."""
        (leg,), entry_time = self._legs, self.position.entry_time or close
        self._open(leg, cash, price, resting(self._costs, price), close - 2 * MILLISECOND)
        # A market that opened below the bid may have been past the stop already.
        leg.quote.last = top = min(price, candle.open)
        leg.quote.doubted = None
        if candle.suspect & CLOSE and candle.close < price:
            leg.quote.ceiling = price
        if self.check_lines(close, [top]):
            self._fill_sells([not self._costs.exit_delay], close, close, close - MILLISECOND)
        elif not self._watch.overdue:
            self._check_inside(close - entry_time, close, [Candle(top, top, candle.low, top)])
        if self.position.closed_at is None:
            leg.quote.see(close, candle.close, bool(candle.suspect & CLOSE), buying=False)
            self.on_clock(close, close)

    def _check_inside(self, age: int, close: int, candles: Sequence[Candle | None]) -> None:
        """Close at a line if the candles prove that it was reached. The loss comes first."""
        bars = [x.quote.for_closing(c, x.short) for x, c in zip(self._legs, candles, strict=True)]
        opens, best, worst, closes = zip(*bars, strict=True)
        upper, lower = self.position.lines.at(age, self._watch.peak)
        return_at = self.position.return_at
        reason: Reason
        if return_at(worst) <= lower + ROUNDING:
            reason, line, far = self._loss(age), lower, worst
        elif return_at(best) < upper - ROUNDING:
            return  # As on most bars. No proof can do better than all the best prices together.
        else:
            proofs = [(*worst[:i], price, *worst[i + 1 :]) for i, price in enumerate(best)]
            far = max([closes, *proofs], key=return_at)
            if return_at(far) < upper - ROUNDING:
                return
            reason, line = "stop_profit", upper
        # Each coin is taken the same share of the way there, so that together they are on the line.
        at_open = return_at(opens)
        share = float((line - at_open) / (return_at(far) - at_open))
        for leg, opened, price in zip(self._legs, opens, far, strict=True):
            leg.quote.last, leg.quote.doubted = opened + share * (price - opened), None
        if self.order_sell(close, reason) and not self._costs.exit_delay:
            self._fill_sells(self._believed(candles), close, close, close - MILLISECOND)

    def check_lines(self, time: int, prices: Sequence[float]) -> bool:
        """Order the sell if these prices are on or beyond a line."""
        position = self.position
        if position.entry_time is None or position.sell or self._watch.overdue:
            return False
        age, now = time - position.entry_time, position.return_at(prices)
        upper, lower = position.lines.at(age, self._watch.peak)
        if now <= lower + ROUNDING:
            return self.order_sell(time, self._loss(age))
        return bool(now >= upper - ROUNDING) and self.order_sell(time, "stop_profit")

    def order_sell(self, time: int, reason: Reason) -> bool:
        """False if it must wait until somebody can be told."""
        for leg in self._legs:
            leg.order = None
        if time < self._watch.exits_deferred_until:
            self._watch.overdue = reason
            self._pay(time)
            return False
        prices = {leg.symbol: leg.quote.printed for leg in self._legs}
        position, late = self.position, self._watch.overdue is not None
        gross = position.gross_return_at([*prices.values()])
        net = position.net_return - position.funding_return
        position.sell = SellSignal(time, reason, prices, late, gross, net)
        self._fill_sells([False] * len(self._legs), time, time, time)  # Done if nothing is held.
        return True

    def close_at_last_price(self, time: int, bar: int) -> None:
        """End, because the range has. A coin that has long been silent is written off."""
        if self.position.closed_at is None:
            self._watch.exits_deferred_until = 0
            if not self.position.sell:
                self.order_sell(time, "end")
            # By the strategy's own bars, whether or not shorter ones were read.
            last_dead = floor(floor(time, bar) - self._costs.sell_timeout - 1, bar)
            self._sell_out(time, time, dead_before=last_dead + 1)

    def liquidate(self, prices: Mapping[str, float], time: int) -> None:
        """End at these prices, because the exchange has closed the account's positions."""
        self._watch.exits_deferred_until = 0
        for leg in self._legs:
            leg.quote.last, leg.quote.doubted = prices[leg.symbol], None
        if not self.position.sell:
            self.order_sell(time, "liquidation")
        self._fill_sells([True] * len(self._legs), time, time, time - MILLISECOND)

    def _deadline(self, order: Order) -> int:
        """When an order is given up. A buy that waits for sales is allowed their delay as well."""
        costs = self._costs
        wait = costs.sell_latency if order.awaited or order.funded_at else costs.latency
        return order.time + wait + costs.buy_timeout

    def _entry_deadline(self) -> int:
        orders = [leg.order or Order(self.position.signal_time) for leg in self._legs]
        return max(map(self._deadline, orders))

    def _open(self, leg: Leg, cash: float, price: float, terms: Terms, stamp: int) -> None:
        self._record(stamp, leg, True, terms, leg.open(cash, price, terms), price, cash)

    def _fill_order(self, leg: Leg, time: int, stamp: int) -> None:
        position, order, price = self.position, leg.order, leg.quote.last
        assert order
        if leg.quote.doubted or order.awaited:
            return
        if order.opens and not order.cash:
            leg.give_up_order(time)  # The sales that were to pay for it brought nothing.
            return
        leg.order, position.resized = None, position.entry_time is not None
        if not order.opens:
            self._close(leg, min(order.units, abs(leg.units)), price, stamp)
            return
        prices = position.last_prices
        before = position.return_at(prices)
        terms = leg.terms(self._costs, price, opens=True, worth=order.cash)
        self._open(leg, order.cash, price, terms, stamp)
        if order.cash < order.wanted * (1 - ROUNDING):
            self.fills[-1] = self.fills[-1]._replace(unfilled=order.wanted - order.cash)
        if position.entry_time is not None:
            # The entry price has moved, and the peak's price has not.
            after = position.return_at(prices)
            if any(one.short for one in self._legs):  # Its return may be -100% or less.
                self._watch.peak += after - before
            else:
                self._watch.peak = (1 + self._watch.peak) * (1 + after) / (1 + before) - 1
            position.stake += order.cash
        elif all(one.entry for one in self._legs):
            position.entry_time = time

    def _sell_out(self, time: int, known: int, dead_before: float) -> None:
        for leg in self._legs:
            if leg.units and leg.quote.believed_at < dead_before:
                leg.written_off = True
                kept = max(1 - leg.sign * self._costs.write_off, ROUNDING)
                leg.quote.last = leg.quote.worst(leg.short) * kept
        self._fill_sells([True] * len(self._legs), time, time, known - MILLISECOND)

    def _fill_sells(self, chosen: Sequence[bool], time: int, known: int, stamp: int) -> None:
        is_flat = True
        for index, leg in enumerate(self._legs):
            if chosen[index] and leg.units:
                self._close(leg, abs(leg.units), leg.quote.last, stamp)
            is_flat = is_flat and not leg.units
        if is_flat and self.position.closed_at is None:
            self.position.exit_time, self.position.closed_at = time, known
            self._pay(stamp)

    def _close(self, leg: Leg, units: float, price: float, stamp: int) -> None:
        price = min(price, leg.quote.ceiling or price)
        terms, basis = leg.terms(self._costs, price, opens=False, worth=units * price), leg.basis
        leg.close(units, price, terms)
        self._record(stamp, leg, False, terms, units, price, abs(leg.basis) - abs(basis))
        if self._watch.pays_for:
            self._pay(self.fills[-1].time, self.fills[-1].cash)

    def _pay(self, time: int, cash: float = 0.0) -> None:
        """Tell the buys that wait for this position of a sale, or of the end of its selling."""
        if (decision := self._watch.pays_for) in self._proceeds:
            so_far, last = self._proceeds[decision]
            self._proceeds[decision] = so_far + cash, max(last, time)
        if not self.position.selling:
            self._watch.pays_for = 0

    def _restate(self, leg: Leg, step: float, stamp: int) -> None:
        """Into the units of a new series, whose price the quote has, with no gain and no loss."""
        held = abs(leg.units)
        leg.restate(step)
        if held:
            self._record(stamp, leg, False, Terms(leg.quote.last / step, 0), held)
            self._record(stamp, leg, True, Terms(leg.quote.last, 0), abs(leg.units))

    def _record(
        self,
        stamp: int,
        leg: Leg,
        opens: bool,
        terms: Terms,
        units: float,
        market_price: float = 0.0,
        staked: float = 0.0,
    ) -> None:
        # A position's fills stay in order, however their stamps were nudged.
        stamp = max(stamp, self.fills[-1].time) if self.fills else stamp
        position, (price, fee, impact), posted = self.position, terms, staked * leg.short
        trade = stamp, position.strategy, position.id, leg.symbol, leg.side(opens), price, units
        self.fills.append(
            Fill(*trade, fee * units, market_price, short=leg.short, posted=posted, impact=impact)
        )

    def _believed(self, candles: Sequence[Candle | None]) -> list[bool]:
        """Which coins have a price to sell at."""
        return [bool(candles[i]) and not leg.quote.doubted for i, leg in enumerate(self._legs)]

    def _is_buying(self, leg: Leg) -> bool:
        return (leg.order.opens if leg.order else not leg.entry) != leg.short

    def _loss(self, age: int) -> Reason:
        lines = self.position.lines
        trailing = lines.at(age, self._watch.peak)[1] > lines.at(age, -1e9)[1]
        return "trailing_stop" if trailing else "stop_loss"


def _inside(time: int, start: int, close: int) -> int:
    """The nearest time that is inside the bar, and not on its edge."""
    return min(max(time, start + MILLISECOND), close - MILLISECOND)
