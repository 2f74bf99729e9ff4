"""Run the engine over history, a stretch at a time, and gather the evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pennant.strategy.arrays import grid
from pennant.strategy.engine import Books, Decision, Engine, Trade, warm_up_start
from pennant.strategy.forecasting.forecasts import Fit, Forecasts
from pennant.strategy.forecasting.rolling import forecast, history_start
from pennant.strategy.frames import read_frames
from pennant.strategy.market import Market
from pennant.strategy.outlook import Outlook
from pennant.strategy.results import timeline
from pennant.strategy.results.benchmarks import BuyAndHold, RandomBuyer
from pennant.strategy.results.blockers import BlockerTally
from pennant.strategy.results.data_notes import DataTally
from pennant.strategy.results.leaks import LeakTest
from pennant.strategy.results.performance import (
    drawdowns,
    mean_or_none,
    net_worth,
    risk_ratios,
    summarise,
)
from pennant.strategy.results.result import (
    Benchmark,
    Benchmarks,
    GateReport,
    Result,
    SideSeriesUse,
    TradeReport,
)
from pennant.strategy.results.skill import SkillTally
from pennant.strategy.results.verdict import verdict
from pennant.strategy.settings import Settings
from pennant.strategy.side_series import SideSeries, check_chosen
from pennant.strategy.symbols import SIMULATED_PREFIX, check_one_quote
from pennant.strategy.tape import Tape, TickSource
from pennant.strategy.times import (
    DAY,
    HOUR,
    ceil,
    floor,
    format_duration,
    iso,
    parse_range,
    to_datetime,
)

_ODD_ENDINGS = {
    "write_off": "{count} ended in a write-off: {coins} stopped trading before it could be sold, "
    "and counts at its last price less costs.write_off.",
    "partial_fill": "{count} had a partial fill: {coins} did not trade within costs.buy_timeout, "
    "so the coins that were bought were sold again.",
    "unfilled": "{count} never filled: {coins} did not trade within costs.buy_timeout.",
}


def data_start(settings: Settings, start: int) -> int:
    """The oldest data that a backtest from `start` can use, for its models and for its guard."""
    return history_start(settings, warm_up_start(settings, start))


class Backtest:
    """Decides in [start, end). Feed it consecutive stretches, from `warm_up_start` to `end`."""

    def __init__(self, settings: Settings, symbols: Sequence[str], start: int, end: int) -> None:
        self._settings, self._symbols, self._start, self._end = settings, symbols, start, end
        self._engine = Engine(settings, Books(start))
        self._trades: list[Trade] = []
        self._filtered: list[tuple[Trade, bool]] = []
        self._fits: dict[int, Fit] = {}
        self._first_forecast: int | None = None
        self._spo: Counter[bool] = Counter()
        self._blockers = BlockerTally()
        self._skill = SkillTally(settings, start, end, len(symbols))
        self._held = BuyAndHold(settings, len(symbols))
        self._data = DataTally(symbols, settings.data.stale_after)
        self._leaks = LeakTest(settings)
        self._random = RandomBuyer(settings, start, end)
        self._reached = start
        self._cut_short = False

    def add(self, market: Market, forecasts: Forecasts, ticks: TickSource | None = None) -> None:
        """`market` must reach from `outlook_memory` before the stretch to `label_reach` after."""
        forecasts = forecasts.between(0, self._end)
        if not len(forecasts.times):
            return
        until = min(int(forecasts.times[-1]) + market.bar, self._end)
        tape, outlook = Tape(market, ticks), Outlook(market, forecasts, self._settings)
        for decision in self._engine.run(outlook, tape, until):
            if decision.flat:
                self._note(decision)
        self._leaks.add(market.between(int(forecasts.times[0]), until))

        inside = forecasts.between(self._start, self._end)
        if not len(inside.times):
            return
        self._blockers.add_skipped(outlook, self._settings, forecasts.times >= self._start)
        self._skill.add(market, inside)
        self._random.add(outlook, tape, until)
        self._held.add(market, self._reached + 1, until + 1)
        self._data.add(market, self._reached + 1, until + 1)
        self._reached = until
        self._fits |= {fit.time: fit for fit in inside.fits}
        known = ~np.isnan(inside.values[..., 0])
        if self._first_forecast is None and known.any():
            self._first_forecast = int(inside.times[known.any(axis=1).argmax()])
        if self._settings.spo.enabled:
            opens = int((inside.spo_cost[known] < 0).sum())
            self._spo.update({True: opens, False: int(known.sum()) - opens})

    @property
    def decided(self) -> bool:
        """Whether there was a forecast to decide on anywhere in the range."""
        return self._first_forecast is not None

    def result(self) -> Result:
        for trade in self._trades:
            self._cut_short |= trade.position.closed_at is None and trade.position.filled
            trade.position.abandon(self._end)
        bare = [trade.position for trade in self._trades]
        real = [trade.position for trade in self._trades if trade.real]
        bar, guarded = self._settings.data.bar, self._settings.guard.enabled
        closes = grid(ceil(self._start + 1, bar), self._end, bar)
        times = np.concatenate([[self._start], closes, [self._end]])
        held = self._held.worth()
        held = np.pad(held, (0, len(times) - len(held)), mode="edge")
        worths = [net_worth(real, times), net_worth(bare, times), held]

        bare_summary = summarise(bare, times)
        summary = summarise(real, times) if guarded else bare_summary
        simulated = any(symbol.startswith(SIMULATED_PREFIX) for symbol in self._symbols)
        blocked, side_series = self._blockers.blockers(), self._leaks.report()
        return Result(
            verdict=verdict(summary, bare_summary, blocked, simulated, side_series),
            market="simulated" if simulated else "history",
            start=to_datetime(self._start),
            end=to_datetime(self._end),
            symbols=list(self._symbols),
            missing_data=self._data.missing(),
            side_series=side_series,
            guarded=guarded,
            summary=summary,
            bare=bare_summary,
            benchmarks=Benchmarks(
                cash=Benchmark(net_return=0, max_drawdown=0, sharpe=None),
                buy_and_hold=Benchmark(
                    net_return=held[-1] - 1,
                    max_drawdown=drawdowns(held).max(),
                    sharpe=risk_ratios(held, times)[0],
                ),
                random_entries=self._random.report(sum(position.filled for position in bare)),
            ),
            skill=self._skill.skill(),
            importance=self._importance(),
            gates=self._gate_report(),
            blocked=blocked,
            months=timeline.months(times, worths, real, bare),
            notes=[*self._notes(), *_side_notes(side_series), *self._data.notes()],
            settings=self._settings.model_dump(mode="json"),
            equity=timeline.equity(times, *worths),
            trades=[TradeReport.of(position) for position in real],
            bare_trades=[TradeReport.of(position) for position in bare if guarded],
        )

    def _note(self, decision: Decision) -> None:
        self._blockers.add(decision.checks)
        if trade := decision.trade:
            self._trades.append(trade)
            self._filtered += [(trade, c.passed) for c in decision.checks if c.name == "filter"]

    def _importance(self) -> dict[str, float]:
        total: Counter[str] = Counter()
        for fit in self._fits.values():
            total.update(fit.importance)
        return {name: gain / len(self._fits) for name, gain in total.most_common()}

    def _gate_report(self) -> GateReport:
        wins = [(t.position.net_return > 0, ok) for t, ok in self._filtered if t.position.filled]
        return GateReport(
            spo_open_rate=self._spo[True] / self._spo.total() if self._spo.total() else None,
            win_rate_with_filter=mean_or_none([won for won, passed in wins if passed]),
            win_rate_without_filter=mean_or_none([won for won, _ in wins]),
        )

    def _notes(self) -> list[str]:
        notes, model = [], self._settings.model
        if self._first_forecast and self._first_forecast >= self._start + self._settings.data.bar:
            notes.append(f"No coin could be forecast before {iso(self._first_forecast)}.")
        least = min((fit.history for fit in self._fits.values()), default=model.window)
        if least < model.window - HOUR and model.recipe != "volatility":
            had = format_duration(floor(least, DAY if least > 2 * DAY else HOUR))
            notes.append(
                f"Some fits had only {had} of history, short of model.window "
                f"({format_duration(model.window)}), and used what there was."
            )
        if self._cut_short:
            notes.append("The last position was still open, and is counted at the last prices.")
        whose = "bare trade" if self._settings.guard.enabled else "trade"
        for reason, story in _ODD_ENDINGS.items():
            if odd := [t.position for t in self._trades if t.position.reason == reason]:
                legs = [leg for position in odd for leg in position.legs]
                written_off = reason == "write_off"
                coins = {x.symbol for x in legs if (x.written_off if written_off else not x.entry)}
                count = f"{len(odd):,} {whose}{'s' * (len(odd) > 1)}"
                notes.append(story.format(count=count, coins=", ".join(sorted(coins))))
        return notes


def _side_notes(side_series: Sequence[SideSeriesUse]) -> list[str]:
    names = ", ".join(dict.fromkeys(use.name for use in side_series))
    notes = [f"The models learned from the side series {names} (model.side_series)."] * bool(names)
    return notes + [f"{use.name} knows the future: {use.leak}." for use in side_series if use.leak]


def backtest(
    frames: Mapping[str, pd.DataFrame],
    start: str,
    end: str,
    settings: Settings | None = None,
    side_series: Sequence[SideSeries] = (),
) -> Result:
    """Backtest frames held in memory: for each symbol, ticks or OHLCV candles."""
    settings = settings or Settings()
    settings.check_runnable(len(frames))
    first, last = parse_range(start, end)
    market, ticks = read_frames(frames, settings.data.bar, side_series)
    check_one_quote(market.symbols)
    check_chosen(settings.model.side_series, side_series)
    run = Backtest(settings, market.symbols, first, last)
    forecasts = forecast(market, settings, warm_up_start(settings, first), last)
    run.add(market, forecasts, ticks)
    return run.result()
