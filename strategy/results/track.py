"""What one book did: its trades, fills and cash flows, and the equity that those give."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from pennant.strategy.arrays import Floats, Ints, carry_forward
from pennant.strategy.data.bars import timestamps
from pennant.strategy.data.market import Market
from pennant.strategy.data.screening import highs_against_shorts, without_suspects
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.deferred import pd
from pennant.strategy.results.repricing import BarOfFills
from pennant.strategy.times import SECOND
from pennant.strategy.trading.account import Account, CashFlow, Fill
from pennant.strategy.trading.events import Event, Signal
from pennant.strategy.trading.position import Position

_AT_THE_OPEN = 5 * SECOND
_Curves = tuple[Ints, Floats, Floats, Floats]
"""Times, and at each the equity, its low and the gross worth of the holdings."""


class Track:
    """One book's record. Add consecutive bars, each time with the events up to their last close."""

    def __init__(self, start: int, keeps_trades: bool = True) -> None:
        """Without `keeps_trades` it holds only the equity, which saves time and much memory."""
        self._keeps_trades = keeps_trades
        self.trades: list[Position] = []
        self.fills: list[Fill] = []
        self.cash_flows: list[CashFlow] = []
        self.liquidated_at: int | None = None
        self.side_series: Sequence[SideSeries] = ()
        """The market's, among which are the funding payments."""
        self.largest: dict[str, tuple[float, str]] = {}
        """By strategy: its fill of the greatest share of a bar's volume, and that fill's coin."""
        self.bars_of_fills: list[BarOfFills] = []
        self._account, self._applied, self._flows_applied = Account(perpetual=True), 0, 0
        self._flowed = 0.0
        self._shorts = Account(perpetual=True)
        """The shorts alone. A coin in which a long cancels one still needs its prices."""
        self._prices: dict[str, float] = {}
        self._sells: dict[int, Signal] = {}
        self._parts: list[_Curves] = [(np.array([start]), np.ones(1), np.ones(1), np.zeros(1))]

    def add(self, market: Market, until: int, events: Iterable[Event]) -> None:
        self._take(events)
        self.side_series = market.side_series
        if not len(bars := market.between(int(self._parts[-1][0][-1]) + 1, until + 1)):
            return
        # In a shared account, a long candle's fills are heard of after later ones in short bars.
        waiting = sorted(self.fills[self._applied :], key=attrgetter("time"))
        self.fills[self._applied :] = waiting
        account, due = self._account, [f for f in waiting if f.time < bars.end - bars.bar]
        self._applied += len(due)
        symbols = sorted({*account.units, *self._shorts.units, *(fill.symbol for fill in due)})
        bars = bars.of_coins(np.array([bars.symbols.index(one) for one in symbols], np.int64))
        column = {symbol: index for index, symbol in enumerate(symbols)}
        shorts = self._shorts.units or any(fill.short for fill in due)
        highs = highs_against_shorts(bars) if shorts else bars["high"]
        bars = without_suspects(bars)
        last_prices = [self._prices.get(symbol, np.nan) for symbol in symbols]
        closes = np.vstack([last_prices, bars["close"]])
        unpriced = np.isnan(closes)
        # Row 0 is the state before these bars. The last column is the cash.
        held = np.full((len(closes), len(symbols) + 1), np.nan)
        held[0] = [*(account.units.get(symbol, 0.0) for symbol in symbols), account.cash]
        dips, by_row = np.zeros(len(bars)), dict[int, tuple[list[str], list[Fill]]]()
        volumes = bars["volume"]
        for fill in due:
            row, coin = max((fill.time - bars.first) // bars.bar + 2, 1), column[fill.symbol]
            if self._keeps_trades:
                if row not in by_row:
                    by_row[row] = [*account.units, *self._shorts.units], []
                by_row[row][1].append(fill)
                if (volume := volumes.item(row - 1, coin)) > 0:
                    share = fill.units / volume, fill.symbol
                    self.largest[fill.strategy] = max(share, self.largest.get(fill.strategy, share))
            account.apply(fill)
            if fill.short:
                self._shorts.apply(fill)
            held[row, coin], held[row, -1] = account.units.get(fill.symbol, 0.0), account.cash
            if unpriced.item(row, coin):
                closes[row, coin] = fill.price
            elif self._may_follow_the_low(fill, bars.bar):
                worst = (highs if fill.short else bars["low"])[row - 1, coin]
                dips[row - 1] += max(fill.cash + fill.change * worst, 0)
        held, closes = (carry_forward(table, len(table)) for table in (held, closes))
        flowed = np.append(self._flowed, self._flowed_by(bars.times))
        self.bars_of_fills += [
            ({s: closes.item(row - 1, column[s]) for s in owned}, fills, flowed.item(row - 1))
            for row, (owned, fills) in by_row.items()
        ]
        held, closes = held[1:], closes[1:]
        self._prices = dict(zip(symbols, closes[-1].tolist(), strict=True))
        units, cash = held[:, :-1], held[:, -1] + flowed[1:]
        lows = np.fmin(bars["low"], closes)
        if (short := units < 0).any():
            lows = np.where(short, np.fmax(highs, closes), lows)
        equity, low = (cash + np.nansum(units * p, axis=1) for p in (closes, lows))
        gross = np.nansum(np.abs(units) * closes, axis=1)
        self._parts.append((bars.times, equity, np.maximum(low - dips, 0), gross))
        if not self._keeps_trades:
            self._forget_trades()

    def _forget_trades(self) -> None:
        """Keep only what is needed to carry the equity on."""
        waiting = {fill.position_id for fill in self.fills[self._applied :]}
        for closed in {trade.id for trade in self.trades} - waiting:
            self._sells.pop(closed, None)
        del self.fills[: self._applied], self.cash_flows[: self._flows_applied]
        self.trades, self._applied, self._flows_applied = [], 0, 0

    def finish(self, end: int, events: Iterable[Event]) -> None:
        """Take the events that closed the book."""
        self._take(events)
        flowed = self._flowed_by(np.array([end])).item()
        self.bars_of_fills.append((self._prices, last := self.fills[self._applied :], flowed))
        for fill in last:
            self._account.apply(fill)
        cash = self._account.cash + flowed
        times, equity, low, gross = map(np.concatenate, zip(*self._parts, strict=True))
        if times[-1] < end:
            times, equity, low = np.append(times, end), np.append(equity, 0), np.append(low, np.inf)
            gross = np.append(gross, 0)
        equity[-1], low[-1] = cash, min(low[-1], cash)
        self._parts = [(times, equity, low, gross)]
        self.trades.sort(key=lambda trade: (trade.signal_time, trade.id))

    @property
    def times(self) -> Ints:
        """The start, and each bar's close after it. Like the three below, once it has finished."""
        return self._parts[0][0]

    @property
    def equity(self) -> Floats:
        return self._parts[0][1]

    @property
    def low(self) -> Floats:
        """The equity with longs at the bar's low and shorts at its high, even if closed in it."""
        return self._parts[0][2]

    @property
    def gross(self) -> Floats:
        """The worth of the longs plus that of the shorts, in money like the equity."""
        return self._parts[0][3]

    @property
    def filled(self) -> list[Position]:
        """The trades in which something was filled."""
        return [trade for trade in self.trades if trade.filled]

    def equity_frame(self) -> pd.DataFrame:
        columns = {"time": timestamps(self.times), "equity": self.equity, "low": self.low}
        return pd.DataFrame(columns)

    def fills_frame(self) -> pd.DataFrame:
        types = {"strategy": "str", "position_id": "int64", "symbol": "str", "side": "str"}
        return _frame(self.fills, types | dict.fromkeys(("price", "units", "fee"), "float64"))

    def cash_flows_frame(self) -> pd.DataFrame:
        types = dict.fromkeys(("strategy", "symbol", "kind"), "str")
        return _frame(self.cash_flows, types | {"amount": "float64"})

    def _flowed_by(self, closes: Ints) -> Floats:
        """The sum of the cash flows up to each of these closes, which follow those of last time."""
        waiting = sorted(self.cash_flows[self._flows_applied :])
        self.cash_flows[self._flows_applied :] = waiting
        counts = np.array([flow.time for flow in waiting], np.int64).searchsorted(closes, "right")
        sums: Floats = np.cumsum([self._flowed] + [flow.amount for flow in waiting])[counts]
        self._flows_applied, self._flowed = self._flows_applied + counts.item(-1), sums.item(-1)
        return sums

    def _may_follow_the_low(self, fill: Fill, bar: int) -> bool:
        """A sale at the open came before the bar's low, and a stop was its holding's own low."""
        sell = self._sells.get(fill.position_id)
        if fill.opens or not sell or sell.time > fill.time + SECOND:
            return False
        if sell.reason in ("stop_loss", "trailing_stop"):
            return False
        # A sale that was due at the open still has to wait for a trade.
        wait = 0 if sell.reason == "stop_profit" else bar // 20
        return fill.time % bar > max(wait, _AT_THE_OPEN)

    def _take(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Fill):
                self.fills.append(event)
            elif isinstance(event, CashFlow):
                self.cash_flows.append(event)
                if event.kind == "liquidation":
                    self.liquidated_at = self.liquidated_at or event.time
            elif isinstance(event, Position):
                self.trades.append(event)
            elif isinstance(event, Signal) and event.effect == "close":
                self._sells[event.position_id] = event


def _frame(events: Sequence[Fill] | Sequence[CashFlow], types: dict[str, str]) -> pd.DataFrame:
    columns: dict[str, Any] = {"time": timestamps(np.array([one.time for one in events], np.int64))}
    for name, kind in types.items():
        columns[name] = pd.Series(list(map(attrgetter(name), events)), dtype=kind)
    return pd.DataFrame(columns)
