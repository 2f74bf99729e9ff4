"""The tallies of a backtest, put together as its result."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pennant.strategy.arrays import Floats
from pennant.strategy.results import perpetuals, timeline
from pennant.strategy.results.benchmarks import NO_RANDOM_ENTRIES, MarketTally
from pennant.strategy.results.leaks import no_verdict
from pennant.strategy.results.model_tally import feature_words
from pennant.strategy.results.notes import size_notes, trade_notes
from pennant.strategy.results.performance import (
    benchmark,
    cash_curve,
    correlations,
    drawdowns,
    excess_returns,
    reported_sharpe,
    summarise,
)
from pennant.strategy.results.result import (
    Benchmarks,
    GateReport,
    Result,
    Stress,
    Summary,
    TradeReport,
)
from pennant.strategy.results.robustness import robustness
from pennant.strategy.results.strategy_tally import StrategyTally
from pennant.strategy.results.track import Track
from pennant.strategy.results.verdict import verdict, verdict_by_days
from pennant.strategy.symbols import SIMULATED_PREFIX
from pennant.strategy.times import DAY, YEAR, to_datetime
from pennant.strategy.wording import counted, figure, when


def report(
    name: str,
    track: Track,
    tallies: Sequence[StrategyTally],
    market: MarketTally,
    settings: dict[str, Any],
    stressed: Mapping[str, Track],
) -> Result:
    """`tallies` are those of the strategies that traded in `track`: one, or a portfolio's."""
    own = tallies[0] if track is tallies[0].published else None
    ungated, model = own.ungated if own else track, own.model if own else None
    guarded, times, data = ungated is not track, track.times, market.data
    held, btc = market.buy_and_hold.equity(len(times)), market.btc(len(times))
    cash = cash_curve(times, _interest(tallies, settings))
    perpetual = tallies[0].strategy.settings.perpetual
    size = tallies[0].strategy.settings.account.size
    summary = summarise(track, cash, perpetual, size)
    bare = summarise(ungated, cash, perpetual, size) if guarded else summary
    uses = [use for tally in tallies for use in tally.side_series()]
    uses.sort(key=lambda use: bool(use.leak))  # Of a series' tests, one that found a leak counts.
    side_series = list({(use.name, use.symbol): use for use in uses}.values())
    failure = next((tally.failure for tally in tallies if tally.failure), None)
    line = _withheld(tallies, failure, int(times[0])) or no_verdict(side_series)
    if track.liquidated_at and not line:
        line = f"Lost everything: the account was liquidated at {when(track.liquidated_at)}."
    tests = robustness(track, btc, [_stress(*named, cash) for named in stressed.items()], cash)
    recent = timeline.recent(track, btc, cash)
    rules = [tally.strategy.rule for tally in tallies]
    if tests and summary.trades and not (own and rules[0].one_position):
        line = line or verdict_by_days(summary, tests, recent)
    days = (times[-1] - times[0]) / DAY
    line = line or verdict(summary, bare, tallies[0].obstacle(), days, recent)
    simulated = any(symbol.startswith(SIMULATED_PREFIX) for symbol in data.symbols)
    notes = dict.fromkeys(_strategy_notes(track, tallies))
    coverage = [one for t in tallies if t.model for one in t.model.skill.coverage(t.strategy.name)]
    importance = model.importance() if model else {}
    curves = {one.strategy.name: (one.published.equity, one.published.times) for one in tallies}
    curves |= {} if btc is None else {"BTC": (btc, times)}
    members = {one.strategy.name: one.published for one in tallies}
    risks = [*perpetuals.risks(track, members)] if perpetual else []
    return Result(
        risks=risks + [risk for rule in rules for risk in rule.risks],
        verdict=f"Simulated market, so no evidence of profit. {line}" if simulated else line,
        failure=failure,
        strategy=name,
        market="simulated" if simulated else "history",
        start=to_datetime(times[0]),
        end=to_datetime(times[-1]),
        symbols=data.coins,
        perpetual=perpetual,
        missing_data=data.missing(),
        side_series=side_series,
        guarded=guarded,
        summary=summary,
        bare=bare,
        capacities={} if own else {one.strategy.name: one.capacity() for one in tallies},
        recent=recent,
        correlations={} if own else correlations(curves),
        benchmarks=Benchmarks(
            cash=benchmark(cash, times, cash),
            buy_and_hold=benchmark(held, times, cash),
            btc=None if btc is None else benchmark(btc, times, cash),
            random_entries=own.random.report(ungated.trades) if own else NO_RANDOM_ENTRIES,
        ),
        skill=model.skill.skill() if model else {},
        coverage=coverage,
        importance=importance,
        feature_names={key: feature_words(key) for key in importance},
        gates=own.gate_report() if own else GateReport(),
        blocked=own.blockers.blockers() if own else [],
        months=timeline.months(track, ungated, held),
        years=timeline.years(track, btc, cash),
        robustness=tests,
        notes=[*notes, *trade_notes(ungated, guarded), *_short_range(summary, days), *data.notes()],
        settings=settings,
        equity=timeline.equity(times, track.equity, ungated.equity, held, btc),
        trades=[TradeReport.of(trade) for trade in track.trades],
        bare_trades=[TradeReport.of(trade) for trade in ungated.trades if guarded],
    )


def _interest(tallies: Sequence[StrategyTally], settings: Mapping[str, Any]) -> float:
    """The rate that idle cash earns. A portfolio's is its strategies', weighted by capital."""
    shares = [one["capital"] for one in settings.get("strategies", {}).values()]
    rates = [tally.strategy.settings.account.interest for tally in tallies]
    return float(np.average(rates, weights=shares if any(shares) else None))


def _short_range(summary: Summary, days: float) -> Iterator[str]:
    if summary.trades and summary.yearly_return is not None and days < YEAR / DAY:
        yield (
            f"The return a year is extrapolated from {figure(days, 'days', 1)}, as if they "
            "repeated all year. Do not expect it."
        )


def _stress(name: str, track: Track, cash: Floats) -> Stress:
    return Stress(
        name=name,
        net_return=track.equity[-1] - 1,
        daily_sharpe=reported_sharpe(*excess_returns(track.equity, track.times, DAY, cash)),
        max_drawdown_from_lows=drawdowns(track.equity, track.low).max(),
    )


def _withheld(tallies: Sequence[StrategyTally], failure: str | None, start: int) -> str | None:
    """What stands in place of a verdict if a plug-in failed, or was trained on this range."""
    if failure:
        return f"No verdict: {failure}."
    seen = next(filter(None, (tally.strategy.in_sample(start) for tally in tallies)), None)
    return seen and f"In-sample, so no verdict: {seen}; start the backtest no earlier."


def _strategy_notes(track: Track, tallies: Sequence[StrategyTally]) -> Iterator[str]:
    yield from perpetuals.notes(track)
    yield from (note for tally in tallies if tally.model for note in tally.model.notes())
    yield from (
        f"The brake stopped the entries of {tally.strategy.name} at "
        f"{counted(one.blocked, 'bar')}. To allow a deeper fall, raise brake.max_drawdown."
        for tally in tallies
        for one in tally.blockers.blockers()
        if one.source == "brake"
    )
    yield from (note for tally in tallies for note in tally.dropped.notes(tally.strategy.name))
    for strategy in (tally.strategy for tally in tallies):
        yield from size_notes(track, strategy.name, strategy.settings)
