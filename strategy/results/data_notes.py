"""What was missing or odd in the bars of a range."""

from collections.abc import Iterator, Sequence

import numpy as np

from pennant.strategy.data.anomalies import MARKS, PRICES, Anomaly, describe
from pennant.strategy.data.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.times import iso
from pennant.strategy.wording import some_of

_NAMED, _MOST_GAPS = 5, 10


class DataTally:
    def __init__(self, symbols: Sequence[str], settings: Settings, start: int) -> None:
        self.symbols, self._stale_after, self._reached = symbols, settings.data.stale_after, start
        # Bars in which each coin was in the universe, and those of them with no price.
        self._wanted, self._stale = np.zeros((2, len(symbols)), int)
        self._chosen = False
        # The first bar's open and the last bar's close. Zero for a coin that has not traded.
        self._first, self._last = np.zeros((2, len(symbols)), np.int64)
        self._stale_at_start = self._stale_at_end = np.zeros(len(symbols), bool)
        self._anomalies: dict[tuple[int, str], Anomaly] = {}

    def add(self, market: Market, until: int) -> None:
        """Take in the bars that have closed since the last call."""
        start, end, self._reached = self._reached + 1, until + 1, max(self._reached, until)
        if not len(bars := market.between(start, end)):
            return
        stale = np.isnan(market.prices(start, end, self._stale_after))
        if not self._wanted.any():
            self._stale_at_start = stale[0]
        wanted = bars.universe_rows()
        self._stale_at_end, self._chosen = stale[-1], bars.members is not None
        self._wanted += wanted.sum(axis=0)
        self._stale += (stale & wanted).sum(axis=0)
        traded, times = bars.traded, bars.times
        seen = traded.any(axis=0)
        firsts = seen & (self._first == 0)
        self._first[firsts] = times[traded.argmax(axis=0)][firsts] - bars.bar
        self._last[seen] = times[::-1][traded[::-1].argmax(axis=0)][seen]
        for coin in np.flatnonzero(((bars["suspect"] > 0) & wanted).any(axis=0)).tolist():
            # The bars on both sides say what a marked one was.
            rows = np.flatnonzero(market.traded[:, coin])
            prices = np.stack([market[name][rows, coin] for name in PRICES])
            marks = (market[name][rows, coin] for name in MARKS)
            for anomaly in describe(market.times[rows] - bars.bar, prices, *marks):
                if (
                    start <= anomaly.time + bars.bar < end
                    and market.in_universe(anomaly.time)[coin]
                ):
                    self._anomalies[anomaly.time, self.symbols[coin]] = anomaly

    @property
    def any_traded(self) -> bool:
        return bool(self._first.any())

    def missing(self) -> dict[str, float]:
        shares = np.where(
            self._first == 0, self._wanted > 0, self._stale / np.maximum(self._wanted, 1)
        ).tolist()
        return {s: share for s, share in zip(self.symbols, shares, strict=True) if share}

    @property
    def coins(self) -> list[str]:
        """Those that could be bought at some time."""
        return [
            s
            for s, bars in zip(self.symbols, self._wanted, strict=True)
            if bars or not self._chosen
        ]

    def notes(self) -> Iterator[str]:
        yield from self._universe_notes() if self._chosen else self._edge_notes()
        partly = [
            (s, share) for s, share in self.missing().items() if self._first[self.symbols.index(s)]
        ]
        if partly:
            partly.sort(key=lambda one: -one[1])
            named = some_of((f"{s} {max(share, 0.001):.1%}" for s, share in partly), _MOST_GAPS)
            span = "its time in the universe" if self._chosen else "the range"
            yield f"Share of {span} with no price: {named}."
        yield from self._anomaly_notes()

    def _universe_notes(self) -> Iterator[str]:
        ended = self._stale_at_end & (self._wanted > 0)
        if dead := [s for s, gone in zip(self.symbols, ended, strict=True) if gone]:
            yield f"Coins of the universe that no longer trade at the end: {', '.join(dead)}."
        elif not any(one.kind == "break" for one in self._anomalies.values()):
            # Under a reused ticker, a coin that died would pass for a survivor.
            yield (
                "All coins of the universe survive to the end. If the store holds only today's "
                "coins, that flatters the result; `pennant download --top` fetches delisted "
                "ones too."
            )

    def _edge_notes(self) -> Iterator[str]:
        first, last = (
            dict(zip(self.symbols, t.tolist(), strict=True)) for t in (self._first, self._last)
        )
        if absent := [symbol for symbol in self.symbols if not first[symbol]]:
            yield f"No data in this range, and so not in buy-and-hold: {', '.join(absent)}."
        late, ended = (
            [
                symbol
                for symbol, stale in zip(self.symbols, edge, strict=True)
                if stale and first[symbol]
            ]
            for edge in (self._stale_at_start, self._stale_at_end)
        )
        if late:
            named = ", ".join(f"{symbol} until {iso(first[symbol])}" for symbol in late)
            yield f"No data for {named}. Buy-and-hold waits in cash, and buys at that bar's close."
        if ended:
            named = ", ".join(f"{symbol} after {iso(last[symbol])}" for symbol in ended)
            yield f"No data for {named}. Buy-and-hold counts the last price."

    def _anomaly_notes(self) -> Iterator[str]:
        for kind, effect in {
            "break": "A new series begins there, and nothing is earned or lost across the step.",
            "suspect": "No forecast reads such a price, and no profit is booked at it.",
        }.items():
            found = [
                f"{s}, {one}" for (_, s), one in sorted(self._anomalies.items()) if one.kind == kind
            ]
            if found:
                more = f"; and {len(found) - _NAMED:,} more" * (len(found) > _NAMED)
                yield f"{'; '.join(found[:_NAMED])}{more}. {effect}"
