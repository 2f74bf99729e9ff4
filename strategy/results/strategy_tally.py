"""All that is noted of one strategy as a backtest goes by."""

from functools import partial

from pennant.strategy.driver import Chunk, Pass
from pennant.strategy.dropped import UNFILLED, as_checks
from pennant.strategy.engine import Decision, Engine
from pennant.strategy.plugins.checks import yes_no
from pennant.strategy.results.benchmarks import RandomBuyer
from pennant.strategy.results.blockers import BlockerTally, blocker
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.results.model_tally import ModelTally
from pennant.strategy.results.notes import DroppedTally
from pennant.strategy.results.performance import cash_curve, mean_or_none
from pennant.strategy.results.repricing import Repricing
from pennant.strategy.results.result import Blocker, GateReport, SideSeriesUse
from pennant.strategy.results.track import Track
from pennant.strategy.wording import counted, when


class StrategyTally:
    def __init__(self, engine: Engine, start: int, end: int, coins: int, wanted: bool) -> None:
        """`wanted` is false if it runs only for the portfolio's result."""
        self.engine, self.strategy, self._start = engine, engine.strategy, start
        self.published = Track(start)
        self.ungated = Track(start) if engine.books.ungated else self.published
        self.blockers, self.random = BlockerTally(), RandomBuyer(engine, start, end)
        self.model: ModelTally | None = None
        if self.strategy.uses_forecasts:
            self.model = ModelTally(self.strategy.settings, start, end, coins, wanted)
        self.dropped = DroppedTally()
        self._leaks, self._series_read = LeakTest(), set[str]()
        self._filtered: dict[int, bool] = {}
        """By the time of a buy: whether the filter passed it."""
        self._failures: list[tuple[int, str]] = []

    def add(self, chunk: Chunk, done: Pass, until: int) -> None:
        books = self.engine.books
        self.published.add(chunk.market, until, books.published.take_events())
        if books.ungated:
            self.ungated.add(chunk.market, until, books.ungated.take_events())
        for decision in done.decisions:
            self.blockers.add(decision)
            if decision.failure:
                self._failures.append((decision.time, decision.failure))
            for one in decision.gate_checks:
                if one.name == "filter":
                    self._filtered[decision.time] = one.passed
        self._note_dropped()
        if done.market.times:
            explain = partial(self.engine.explain, done.market)
            self.blockers.add_screened(done.misses, chunk.forecasts.times >= self._start, explain)
            if self.model:
                self.model.add(chunk.market, chunk.forecasts)
            self._series_read |= done.market.series_read
            if used := chunk.market.series_named(self._series_read):
                self._leaks.add(chunk.market.between(done.market.times[0], until), used)
        self.random.add(done.market, chunk.tape, until)

    def finish(self, end: int) -> None:
        books = self.engine.books
        self.published.finish(end, books.published.take_events())
        if books.ungated:
            self.ungated.finish(end, books.ungated.take_events())

    def _note_dropped(self) -> None:
        dropped, self.engine.dropped = self.engine.dropped, []
        self.dropped.add(dropped)
        # The others are among the checks of the decision that dropped them.
        for one in dropped:
            if one.cause in UNFILLED:
                self.blockers.add(Decision(one.time, as_checks([one]), (), None))

    def obstacle(self) -> Blocker | None:
        """What best explains a run with no trade."""
        if (found := self.blockers.decisive()) or not self.engine.has_bid:
            return found
        unreached = "The rule bid, and the market never traded through a bid (costs.trade_through)"
        return blocker(yes_no("bid_reached", False, unreached, "bid reached"), 1)

    @property
    def failure(self) -> str | None:
        """How a plug-in first failed."""
        if not self._failures:
            return None
        (time, cause), bars = self._failures[0], counted(len(self._failures), "bar")
        return f"{cause}. That was at {when(time)}, and it stopped buys at {bars}"

    def side_series(self) -> list[SideSeriesUse]:
        """Those that its model learned from, and those that it read itself."""
        return [*(self.model.leaks.report() if self.model else ()), *self._leaks.report()]

    def capacity(self) -> float | None:
        account, track = self.strategy.settings.account, self.published
        repricing = Repricing(track.bars_of_fills, self.strategy.settings.perpetual)
        return repricing.capacity(account.size, cash_curve(track.times, account.interest)[-1])

    def gate_report(self) -> GateReport:
        judged = [t for t in self.ungated.trades if t.filled and t.signal_time in self._filtered]
        wins = [(trade.net_return > 0, self._filtered[trade.signal_time]) for trade in judged]
        return GateReport(
            spo_open_rate=self.model.spo_open_rate if self.model else None,
            win_rate_with_filter=mean_or_none([won for won, passed in wins if passed]),
            win_rate_without_filter=mean_or_none([won for won, _ in wins]),
        )
