"""Charging each recorded funding payment, on what was held at its time.

What each position held is remembered until a payment has been charged on it. So the amount is the
same whether the payment is known in advance, as in a backtest, or is published late.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pennant.strategy.data.anomalies import CLOSE, OPEN
from pennant.strategy.data.clean_bars import CleanBars
from pennant.strategy.data.funding import FUNDING, payments
from pennant.strategy.data.tape import Tape
from pennant.strategy.times import DAY, ceil, floor
from pennant.strategy.trading.account import CashFlow, Fill
from pennant.strategy.trading.position import Position
from pennant.strategy.trading.quote import SMALL_RATIO

_ROUNDING = 1e-9
_KEPT_WHILE_HELD, _KEPT_ONCE_CLOSED = 30 * DAY, DAY
"""A payment that is published later than this is not charged."""


@dataclass(slots=True)
class HeldLeg:
    """One coin of one position, since the last payment that it was charged."""

    strategy: str
    position_id: int
    symbol: str
    held: list[tuple[int, float, float]]
    """Times, each with the units held from then on and the price. No payment up to the first is
    still to be charged."""

    def restart(self, time: int, price: float | None = None) -> float:
        """Forget what came before `time`, and give the worth of what was held just before it."""
        held = self.held
        if len(held) > 1:
            del held[: bisect_left(held, (time,)) - 1]
        _, units, known = held[0]
        held[0] = time, units, price or known
        return units * (price or known)


def note_fills(exposures: list[HeldLeg], fills: Iterable[Fill]) -> None:
    by_leg = {(one.position_id, one.symbol): one for one in exposures}
    for fill in fills:
        if (one := by_leg.get(leg := (fill.position_id, fill.symbol))) is None:
            exposures.append(one := by_leg.setdefault(leg, HeldLeg(fill.strategy, *leg, [])))
        units = fill.change + (one.held[-1][1] if one.held else 0)
        units *= abs(units) > _ROUNDING * fill.units
        one.held.append((fill.time, units, fill.market_price or fill.price))


def charge(
    exposures: list[HeldLeg], positions: Sequence[Position], tapes: Mapping[str, Tape], until: int
) -> list[CashFlow]:
    """The payments up to `until` that are recorded and not yet charged. Each leg is told of its."""
    flows: list[CashFlow] = []
    by_id, kept = {position.id: position for position in positions}, []
    for one in exposures:
        position, reached = by_id.get(one.position_id), until
        if position and position.closed_at is None:
            reached = min(until, position.watch.clock)  # A candle is read only at its close.
        if tape := tapes.get(one.strategy):
            flows += _charge(one, position, tape, reached)
        last, units, _ = one.held[-1]
        if one.held[0][0] < reached - _KEPT_WHILE_HELD:
            one.restart(reached - _KEPT_WHILE_HELD)
        if units or (len(one.held) > 1 and last > until - _KEPT_ONCE_CLOSED):
            kept.append(one)
    exposures[:] = kept
    return sorted(flows)


def _charge(one: HeldLeg, position: Position | None, tape: Tape, until: int) -> list[CashFlow]:
    symbol, flows = one.symbol, []
    coins = position.symbols if position else (symbol,)
    if (noted := tape.notes.get(key := (FUNDING, coins, symbol))) is None:
        paid = payments(tape.market.side_series, symbol)
        noted = tape.notes[key] = (
            paid.known.tolist(),
            paid.values.tolist(),
            dict[int, float | None](),
        )
    times, rates, prices = noted
    leg = position.legs[coins.index(symbol)] if position else None
    for row in range(bisect_right(times, one.held[0][0]), len(times)):
        if (time := times[row]) > until:
            break
        if row not in prices:  # Several accounts ask in turn.
            prices[row] = _price(tape, coins, symbol, time)
        if amount := -rates[row] * one.restart(time, prices[row]):
            if leg:
                leg.funding += amount
            flows.append(CashFlow(time, one.strategy, symbol, "funding", amount, one.position_id))
    return flows


def _price(tape: Tape, coins: tuple[str, ...], symbol: str, time: int) -> float | None:
    """The last price before `time` in the finest data that the position reads, if it is believed.

    A candle that cannot be split gives its open.
    """
    if symbol not in tape.market.symbols:
        return None
    close = ceil(time, tape.market.bar)
    clean = CleanBars.of(tape, coins).inside(tape, close)
    start, finest = close - tape.market.bar, clean or tape.finer(coins, close) or tape
    market, bar = finest.market, finest.market.bar
    if clean and not time % bar:
        return market["close"].item((time - market.first) // bar, market.symbols.index(symbol))
    if time % bar:
        if len(prices := tape.ticks(symbol, floor(time, bar), time).prices):
            usual = float(np.median(prices[-3:]))
            return prices.item(-1) if 1 / SMALL_RATIO < prices[-1] / usual < SMALL_RATIO else usual
        (candle,) = finest.candles((symbol,), ceil(time, bar)) or [None]
        if candle and finest.is_candle((symbol,), ceil(time, bar)):
            return None if candle.suspect & OPEN else candle.open
    for earlier in range(floor(time, bar), start, -bar):
        (candle,) = finest.candles((symbol,), earlier) or [None]
        if candle:
            return None if candle.suspect & CLOSE else candle.close
    return None
