"""A range of history, with every observation worked out, for any number of episodes to share."""

from bisect import bisect_left
from contextlib import closing
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Self

from pennant.challengers.agent.design import BARE, NAME, Answer, Design
from pennant.challengers.agent.observation import BAR_COLUMNS, Observer
from pennant.service.backtests.run import PLUGIN_SECONDS, Workbench
from pennant.service.config.keys import with_overrides
from pennant.service.forecasts.fingerprint import bars_digest
from pennant.service.history import check_range
from pennant.service.patience import PatientCaller
from pennant.service.progress import Progress, silent
from pennant.strategy.data.history import History
from pennant.strategy.data.tape import Tape
from pennant.strategy.engine import Books, Engine
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import used_series
from pennant.strategy.lookahead.columns import refuse_leaks
from pennant.strategy.lookahead.probe import Probe
from pennant.strategy.market_view import MarketView
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.reading import departures
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.settings import MAX_COINS, Settings
from pennant.strategy.times import iso
from pennant.strategy.tuning.intervals import Interval
from pennant.strategy.view import View

MAX_FIGURES = 500_000_000


class Steered(Observer):
    """It answers whatever the environment has put in its `slot`."""

    given: Design
    slot: list[Any]

    @property
    def design(self) -> Design:
        return self.given

    def decide(self, view: View) -> Answer:
        answer: Answer = self.slot[0]
        return answer


@dataclass(frozen=True)
class Course:
    design: Design
    settings: Settings
    chunks: list[tuple[MarketView, Tape]]
    closes: list[tuple[int, int, int]]
    """Each one's time, its chunk, and its row there."""

    @classmethod
    def load(
        cls,
        bench: Workbench,
        design: Design,
        settings: Settings,
        span: Interval,
        progress: Progress = silent,
    ) -> Self:
        course = cls(design, with_overrides(design.fitted(settings), BARE), [], [])
        strategy, symbols = course.strategy(Steered(given=design, slot=[])), design.symbols
        _check(bench.history, strategy, design, span)
        engine, sides = Engine(strategy, Books(span.start)), LeakTest()
        with closing(bench.chunks([strategy], symbols, *span, progress)) as parts:
            for chunk, until in ((chunks[NAME], until) for chunks, until in parts):
                market = MarketView(chunk.market, chunk.forecasts, course.settings)
                if not market.times:
                    continue
                engine.prepare(market)
                if "window" not in market.columns:
                    decision = engine.decide(market, 0)
                    raise PluginError(decision and decision.failure)
                bars = chunk.market.between(market.times[0], until)
                learned = used_series(bars, course.settings) if design.forecasts else ()
                names = market.series_read | {series.name for series in learned}
                sides.add(bars, bars.series_named(names))
                place = len(course.chunks)
                course.closes.extend((time, place, row) for row, time in enumerate(market.times))
                course.chunks.append((market, chunk.tape))
        if use := next((use for use in sides.report() if use.leak), None):
            raise PennantError(
                f"the side series {use.name} knows the future ({use.leak}); import it again with "
                "--replace and the right --stamp, --delay and --timezone, or leave it out"
            )
        if not course.closes:
            raise PennantError(f"no bar closes from {iso(span.start)} to {iso(span.end)}; widen it")
        return course

    def strategy(self, rule: Steered) -> Strategy:
        return Strategy.of(self.settings, NAME, rule)

    def rows(self, interval: Interval) -> range:
        """The indices of the `closes` that lie in the interval."""
        return range(*(bisect_left(self.closes, (time,)) for time in interval))

    def digest(self) -> str:
        """A digest of all that an episode depends on. A new setting does not change it."""
        digest = sha256(f"{self.design!r}{sorted(departures(self.settings).items())}".encode())
        for market, _ in self.chunks:
            end = market.times[-1] + market.market.bar + 1
            digest.update(bars_digest(market.market, market.times[0], end))
            for name in ("window", "max_up", "max_drop"):
                digest.update(market.columns[name].tobytes())
        return digest.hexdigest()


def _check(history: History, strategy: Strategy, design: Design, span: Interval) -> None:
    if (coins := len(design.symbols)) > MAX_COINS:
        raise PennantError(f"an agent takes at most {MAX_COINS} coins; name a few with symbols")
    strategy.check_runnable(coins)
    check_range(history, design.symbols, strategy, *span)
    columns = BAR_COLUMNS + len(design.features) + len(design.side_series)
    bars = (span.end - span.start) // strategy.settings.data.bar
    if (figures := bars * coins * design.window * columns) > MAX_FIGURES:
        raise PennantError(
            f"the observations would hold {figures:,} figures and the limit is {MAX_FIGURES:,}; "
            "name fewer symbols, shorten the range or the window, or raise data.bar"
        )
    if design.features:
        caller = PatientCaller(PLUGIN_SECONDS, for_good=True)
        refuse_leaks(Probe(history, strategy, design.symbols, span, caller))
