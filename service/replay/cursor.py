"""Hands a backtest's chunks to one group of strategies, each when its time in the replay comes."""

import asyncio
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Lock

from pennant.service.backtests.run import Workbench
from pennant.service.backtests.streams import Failures
from pennant.service.history import check_range, choose_symbols
from pennant.service.live.group_runner import GroupRunner, StepInput
from pennant.service.progress import Progress
from pennant.service.publishing.close_summary import CHART_BARS
from pennant.service.state.live_state import LiveState
from pennant.service.store import Store
from pennant.service.universe import coins_to_load, find_members
from pennant.strategy.data.history import History
from pennant.strategy.driver import Chunk
from pennant.strategy.parts import Strategy
from pennant.strategy.times import HOUR, floor

Piece = tuple[dict[str, Chunk], int]


@dataclass(frozen=True)
class Range:
    wanted: tuple[str, ...]
    """The symbols. Empty means whatever is stored."""
    start: int
    end: int

    def check(self, strategy: Strategy, store: Store, history: History) -> None:
        """Raises what keeps the strategy from being replayed, as a backtest would."""
        span, bar = (self.start, self.end), strategy.settings.data.bar
        symbols = choose_symbols(history, self.wanted, [strategy])
        strategy.check_runnable(len(symbols))
        check_range(history, symbols, strategy, *span)
        members = find_members(history, symbols, [strategy], *span)
        for symbol in coins_to_load(symbols, [strategy], members, *span):
            store.rows(symbol, bar, self.start, self.start + 6 * HOUR)  # They may be too coarse.


class _Stopped(Exception):
    pass


class ReplayCursor:
    def __init__(
        self, group_runner: GroupRunner, state: LiveState, bench: Workbench, whole: Range
    ) -> None:
        self.group_runner, self._state, self._bench, self._range = group_runner, state, bench, whole
        self._pieces: Generator[Piece] | None = None
        self._piece: Piece | None = None
        self._shown = 0
        """The closes before this have been handed over."""
        self._stopped, self._reading = False, Lock()
        self.failures = Failures()

    async def play(self, to: int, progress: Progress, stops: Sequence[int] = ()) -> None:
        """Decide at the closes up to `to`, but for the very end, and read the trades before it.

        It records the same as if it had been played to each of the `stops` in turn.
        """
        end = self._range.end
        bar = min(one.settings.data.bar for one in self._strategies)
        stops = sorted({*stops, *(floor(time, bar) for time in stops)})
        while True:
            if self._piece is None or self._shown >= self._piece[1] < end:
                self._piece = await asyncio.to_thread(self._next, progress)
            assert self._piece, "only a cursor that was stopped has none"
            chunks, limit = self._piece
            # A stop at the last close gives the curves a point there.
            stop = min(limit, to if floor(to, bar) < self._shown or to == end else floor(to, bar))
            first, self._shown = self._shown, max(self._shown, min(stop + 1, limit))
            if stop >= self._resumes - self._charted * (first < self._shown):
                cut = {
                    name: replace(chunk, forecasts=chunk.forecasts.between(first, self._shown))
                    for name, chunk in chunks.items()
                }
                last = stop == end and not self._state.finished
                passed = [time for time in stops if first <= time < stop]
                given = StepInput(cut, stop, self.failures.vetoes, last=last, stops=passed)
                await self.group_runner.step(given)
            if stop == to and (to < limit or to == end):
                return

    async def read_again(self, bench: Workbench) -> None:
        await asyncio.to_thread(self._close)
        self._bench, self._piece = bench, None

    def stop(self) -> None:
        """A thread that is forecasting gives up at its next block."""
        self._stopped = True
        if not self._reading.locked():
            self._close()

    @property
    def _strategies(self) -> Sequence[Strategy]:
        return list(self.group_runner.group.strategies.values())

    @property
    def _resumes(self) -> int:
        """What comes before this has been decided on by an earlier process."""
        return min(self._state.strategies[one.name].decided for one in self._strategies)

    @property
    def _charted(self) -> int:
        """So much of that is read again, for the charts."""
        return CHART_BARS * max(one.settings.data.bar for one in self._strategies)

    def _close(self) -> None:
        if self._pieces:
            self._pieces.close()
        self._pieces = None

    def _next(self, progress: Progress) -> Piece | None:
        def heed(stage: str, done: float) -> None:
            if self._stopped:
                raise _Stopped
            progress(stage, done)

        with self._reading, suppress(_Stopped):
            self._pieces = self._pieces or self._read(heed)
            piece = next(self._pieces)
            if not self._stopped:
                return piece
            self._close()
        return None

    def _read(self, progress: Progress) -> Generator[Piece]:
        whole, history, strategies = self._range, self._bench.history, self._strategies
        states = [self._state.strategies[one.name] for one in strategies]
        # From a close of every strategy, so that each has a chunk however little is left.
        longest = max(one.settings.data.bar for one in strategies)
        start = min(max(one.books.start, one.decided - self._charted) for one in states)
        start = floor(min(start, whole.end - 1), longest)
        span = min(start, whole.start), whole.end
        symbols = choose_symbols(history, whole.wanted, strategies)
        members = find_members(history, symbols, strategies, *span)
        symbols = coins_to_load(symbols, strategies, members, *span)
        terms = start, whole.end, progress, members, self.failures
        pieces = self._bench.chunks(strategies, symbols, *terms)
        try:
            for chunks, until in pieces:
                yield self._with_held_coins(chunks), until
        finally:
            pieces.close()

    def _with_held_coins(self, chunks: Mapping[str, Chunk]) -> dict[str, Chunk]:
        """An edit may have dropped a coin that is still held."""
        history, found = self._bench.history, dict(chunks)
        for name, chunk in chunks.items():
            market = chunk.market
            if more := self._state.coins_of(name) - set(market.symbols):
                coins = [*market.symbols, *more]
                wider = history.market(coins, market.bar, market.first, market.end)
                found[name] = replace(chunk, tape=history.tape(wider))
        return found
