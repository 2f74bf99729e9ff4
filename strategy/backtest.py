"""Drive strategies over history, a chunk at a time, and gather the results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pennant.strategy.data.market import Market
from pennant.strategy.data.tape import Tape
from pennant.strategy.driver import Chunk, Driver, Vetoes
from pennant.strategy.engine import Books, Engine
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.loss_limit import LossRecord
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import Caller
from pennant.strategy.results.benchmarks import MarketTally
from pennant.strategy.results.report import report
from pennant.strategy.results.result import Result
from pennant.strategy.results.risk_tally import RiskTally, risk_notes
from pennant.strategy.results.robustness import FEWEST_DAYS, STRESSES
from pennant.strategy.results.strategy_tally import StrategyTally
from pennant.strategy.results.track import Track
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.settings_model import nested
from pennant.strategy.times import DAY
from pennant.strategy.trading.book import Book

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


@dataclass(frozen=True)
class _Entry:
    """A result in the making."""

    capital: Mapping[str, float]
    finest: str
    """The strategy whose bars its equity is counted on."""
    market: MarketTally
    risk: RiskTally
    followers: dict[str, tuple[Book, Track]] = field(default_factory=dict)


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
        wanted: Sequence[str] | None = None,
        risk: RiskSettings | None = None,
    ) -> None:
        """With `capital`, those strategies make a portfolio. By default every result is wanted."""
        self._end, self._risk = end, risk or RiskSettings()
        engines = {one.name: Engine(one, Books.for_results(start), caller) for one in strategies}
        self._driver = Driver(list(engines.values()), capital, Book(announces=False), risk)
        wanted = wanted or [*engines, *[PORTFOLIO] * bool(capital)]
        self._tallies = {
            name: StrategyTally(engine, start, end, len(symbols), name in wanted)
            for name, engine in engines.items()
        }
        self._entries: dict[str, _Entry] = {}
        for name in wanted:
            shares = capital if name == PORTFOLIO and capital else {name: 1.0}
            finest = min(
                (engines[n].strategy for n in shares), key=lambda one: one.settings.data.bar
            )
            sized = self._risk if name == PORTFOLIO else None
            tally = RiskTally(finest.settings, sized.scale if sized else 1.0)
            self._driver.observers[name] = tally.add
            entry = _Entry(shares, finest.name, MarketTally(symbols, finest.settings, start), tally)
            if name == PORTFOLIO:
                entry.followers[name] = self._driver.portfolio, Track(start)
            waits = any(engines[member].strategy.rule.one_position for member in shares)
            for stress, change in (
                STRESSES.items() if end - start >= FEWEST_DAYS * DAY and not waits else ()
            ):
                entry.followers[stress] = (
                    (book := Book(announces=False)),
                    Track(start, keeps_trades=False),
                )
                self._driver.follow(book, shares, change, sized)
            self._entries[name] = entry

    def add(self, chunks: Mapping[str, Chunk], until: int, vetoes: Vetoes | None = None) -> None:
        for name, done in self._driver.run(chunks, until, vetoes).items():
            self._tallies[name].add(chunks[name], done, until)
        for entry in self._entries.values():
            if chunk := chunks.get(entry.finest):
                entry.market.add(chunk.market, until)
                for book, track in entry.followers.values():
                    track.add(chunk.market, until, book.take_events())

    def could_decide(self, name: str) -> bool:
        """Whether it had a price, and any forecast that it needs, anywhere in the range."""
        tally = self._tallies[name]
        if tally.model and not tally.engine.strategy.rule.manages_without_forecasts:
            return tally.model.first_forecast is not None
        return any(entry.market.data.any_traded for entry in self._entries.values())

    def finish(self) -> dict[str, Outcome]:
        """By name, in the order wanted."""
        self._driver.finish(self._end)
        for tally in self._tallies.values():
            tally.finish(self._end)
        return {name: self._outcome(name, entry) for name, entry in self._entries.items()}

    def _outcome(self, name: str, entry: _Entry) -> Outcome:
        for book, track in entry.followers.values():
            track.finish(self._end, book.take_events())
        tracks = {key: track for key, (_, track) in entry.followers.items()}
        tallies = [self._tallies[member] for member in entry.capital]
        each = [nested(tally.engine.strategy.values) for tally in tallies]
        if name == PORTFOLIO:
            track = ungated = tracks.pop(name)
            shares = zip(entry.capital.items(), each, strict=True)
            settings = {"strategies": {n: {"capital": share, **own} for (n, share), own in shares}}
            settings["risk"] = self._risk.for_backtests
        else:
            track, ungated, settings = tallies[0].published, tallies[0].ungated, each[0]
        result = report(name, track, tallies, entry.market, settings, tracks)
        risk = entry.risk.report(self._driver.loss if name == PORTFOLIO else LossRecord())
        notes = [*risk_notes(risk), *result.notes]
        return Outcome(result.model_copy(update={"risk": risk, "notes": notes}), track, ungated)
