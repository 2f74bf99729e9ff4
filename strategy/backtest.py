"""Drive strategies over history, a chunk at a time, and gather the results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pennant.strategy.driver import Chunk, Driver
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.market import Market
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins import Caller
from pennant.strategy.results.benchmarks import BuyAndHold
from pennant.strategy.results.data_notes import DataTally
from pennant.strategy.results.report import report
from pennant.strategy.results.result import Result
from pennant.strategy.results.strategy_tally import StrategyTally
from pennant.strategy.results.track import Track
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.tape import Tape

Stream = Iterator[tuple[Market, Forecasts]]
"""Consecutive forecasts, each with the bars that their decisions and their labels need."""


def in_step(
    streams: Sequence[tuple[Sequence[Strategy], Stream]],
    tape: Callable[[Market], Tape],
    start: int,
    end: int,
) -> Iterator[tuple[dict[str, Chunk], int]]:
    """Cut the streams at the same times. Each serves strategies whose forecasts are the same."""
    pieces = [next(stream, None) for _, stream in streams]
    reached = 0
    while reached < end and (held := [piece for piece in pieces if piece]):
        until = min(end, *(int(found.times[-1]) + market.bar for market, found in held))
        chunks = {}
        for index, ((strategies, stream), piece) in enumerate(zip(streams, pieces, strict=True)):
            if piece is None:
                continue
            market, found = piece
            for strategy in strategies:
                first = max(reached, strategy.warm_up_start(start))
                chunks[strategy.name] = Chunk(
                    market, found.between(first, max(first, until)), tape(market)
                )
            if found.times[-1] + market.bar <= until < end:
                pieces[index] = next(stream, None)
        yield chunks, (reached := until)


@dataclass(frozen=True)
class Outcome:
    result: Result
    track: Track
    """The published book's every fill, and its equity at every bar."""
    ungated: Track


class Backtest:
    """Decides in [start, end). Feed it what `in_step` gives, from the strategies' warm-up on."""

    def __init__(
        self,
        strategies: Sequence[Strategy],
        symbols: Sequence[str],
        start: int,
        end: int,
        capital: Mapping[str, float] | None = None,
        caller: Caller | None = None,
    ) -> None:
        """With `capital`, there is a result for the portfolio of those strategies too."""
        self._symbols, self._start, self._end, self._capital = symbols, start, end, capital or {}
        engines = [Engine(strategy, Books(start), caller) for strategy in strategies]
        self._driver = Driver(engines, capital)
        self._tallies = {
            e.strategy.name: StrategyTally(e, start, end, len(symbols)) for e in engines
        }
        self._markets = {
            s.name: (BuyAndHold(s.settings, start), DataTally(symbols, s.settings, start))
            for s in strategies
        }
        self._portfolio = Track(start)
        bars = {strategy.name: strategy.settings.data.bar for strategy in strategies}
        self._finest = min(self._capital, key=bars.__getitem__, default=None)

    def add(self, chunks: Mapping[str, Chunk], until: int) -> None:
        for name, done in self._driver.run(chunks, until).items():
            self._tallies[name].add(chunks[name], done, until)
            for tally in self._markets[name]:
                tally.add(chunks[name].market, until)
        if self._finest and self._finest in chunks:
            self._portfolio.add(
                chunks[self._finest].market, until, self._driver.portfolio.take_events()
            )

    def could_decide(self, name: str) -> bool:
        """Whether it had a price, and any forecast that it needs, anywhere in the range."""
        model = self._tallies[name].model
        return model.first_forecast is not None if model else self._markets[name][1].any_traded

    def finish(self) -> dict[str, Outcome]:
        """By strategy, with the portfolio last."""
        self._driver.finish(self._end)
        outcomes = {}
        for name, tally in self._tallies.items():
            tally.finish(self._end)
            settings = tally.engine.strategy.settings.model_dump(mode="json")
            result = report(name, tally.published, [tally], *self._markets[name], settings)
            outcomes[name] = Outcome(result, tally.published, tally.ungated)
        if self._finest:
            self._portfolio.finish(self._end, self._driver.portfolio.take_events())
            members = [self._tallies[name] for name in self._capital]
            each = {
                n: {"capital": share, **outcomes[n].result.settings}
                for n, share in self._capital.items()
            }
            result = report(
                PORTFOLIO,
                self._portfolio,
                members,
                *self._markets[self._finest],
                {"strategies": each},
            )
            outcomes[PORTFOLIO] = Outcome(result, self._portfolio, self._portfolio)
        return outcomes
