"""A whole tuning: search, then test the winner once on the period that was held out."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from pennant.service.backtests.run import Workbench
from pennant.service.config.ranges import Changes, split_key
from pennant.service.config.schema import Config
from pennant.service.forecasts.cache import kept_problems
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.service.tuning.findings import Candidate, Searched, Trial, TuneResult
from pennant.service.tuning.records import open_records
from pennant.service.tuning.search import open_pool, run_beside, search
from pennant.service.tuning.sensitivity import sensitivity_of
from pennant.service.tuning.space import Space
from pennant.service.tuning.study import Study, plan_study
from pennant.service.tuning.trial import outcome_of
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import custom_features
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import Plugin
from pennant.strategy.reading import values_of
from pennant.strategy.results.leaks import no_verdict
from pennant.strategy.results.result import Result, SideSeriesUse
from pennant.strategy.settings_model import flattened
from pennant.strategy.times import DAY, format_duration, to_datetime
from pennant.strategy.tuning.intervals import FEWEST_DAYS
from pennant.strategy.tuning.score import Outcome
from pennant.strategy.tuning.verdict import judge, nothing_to_judge


class _HeldOut(NamedTuple):
    candidate: Candidate
    result: Result
    outcome: Outcome


def run_tuning(
    store: Store, config: Config, space: Space, start: int, end: int, progress: Progress = silent
) -> TuneResult:
    study, tune = plan_study(store, config, space, start, end), config.tune
    quota = study.quota
    with open_records(store.root / "tuning.sqlite", study) as records:
        # These go first: they fill the cache on every core, for the trials to share.
        with kept_problems(store.root, config.compute.cache_megabytes):
            searched = outcome_of(study, config.compute, study.scored({}), progress)
        current, before, usual = _hold_out(study, {}, searched, progress)
        with closing(open_pool(study, tune, config.compute)) as pool:
            refusals = search(study, tune, pool, records, progress)
            trials = sorted(
                records.trials(), key=lambda t: (quota.shortfall(t[1]) > 0, -t[1].score)
            )
            if not trials:
                raise PennantError(f"no trial could be run; change tune.ranges: {refusals[0]}")
            winner = None if quota.shortfall(trials[0][1]) else trials[0]
            beside = run_beside(study, winner[0], pool, records, progress) if winner else {}
        holdout_uses = records.look(space.changed(winner[0])) if winner else 0

    table = [
        Trial(
            values={key: changes[key] for key in space.ranges},
            eligible=not quota.shortfall(outcome),
            **dict(Searched.of(outcome)),
        )
        for changes, outcome in trials
    ]
    findings = TuneResult(
        risks=before.risks,
        verdict=nothing_to_judge([one for _, one in trials], quota, study.gated),
        strategy=space.name,
        edge=False,
        market=before.market,
        symbols=study.symbols,
        side_series=_worst(study.side_series, before.side_series),
        intervals=[(to_datetime(a), to_datetime(b)) for a, b in study.split.intervals],
        held_out=(before.start, before.end),
        judged_by=format_duration(study.split.period),
        ranges={key: list(values.values) for key, values in space.ranges.items()},
        scored="guarded" if study.gated else "bare",
        trials=len(table),
        eligible=sum(trial.eligible for trial in table),
        current=current,
        table=table,
        sensitivity=[
            sensitivity_of(key, values, table, winner, beside.get(key, ()), quota, space.name)
            for key, values in space.ranges.items()
        ],
        buy_and_hold=before.benchmarks.buy_and_hold.net_return,
        notes=list(_notes(study, [one for _, one in trials])),
    )
    if refusals:
        findings.notes.append(f"{len(refusals):,} draws could not be run: {refusals[0]}.")
    after = before
    if winner:
        changes, best = winner
        findings.winner, after, held_out = _hold_out(study, changes, best, progress)
        findings.deflated_sharpe = best.sharpe.deflated(len(trials))
        findings.held_out_confidence = held_out.sharpe.deflated(holdout_uses)
        findings.edge, findings.verdict = judge(best, held_out, usual, len(trials), holdout_uses)
        findings.side_series = _worst(findings.side_series, after.side_series)
        if searched.net_return > best.net_return:
            findings.notes.append("Your current settings returned more in the search.")
        if holdout_uses > 1:
            findings.notes.append(
                f"{holdout_uses} winners have now been tested on this held-out period, so it "
                "is no longer unseen. The held-out confidence allows for that."
            )
    findings.notes += _held_out_notes(before, after)
    if withheld := no_verdict(findings.side_series):
        findings.edge, findings.verdict = False, withheld
    if findings.market == "simulated":
        findings.verdict = f"Simulated market, so no evidence of profit. {findings.verdict}"
    return findings


def _hold_out(study: Study, changes: Changes, searched: Outcome, progress: Progress) -> _HeldOut:
    space, split = study.space, study.split
    choice = space.changed(changes)
    found = choice.run(
        Workbench.of(study.store, study.compute),
        study.symbols,
        *split.held_out,
        lambda _, done: progress("Testing on the held-out period", done),
    )[space.name]
    result = found.result
    _, _, failure = result.verdict.partition("No verdict: ")
    if failure and not no_verdict(result.side_series):
        raise PennantError(f"in the held-out period, {failure}")
    each, values = {one.name: _values(one) for one in choice.strategies}, {}
    for key in space.ranges:
        owner, setting = split_key(key)
        value = changes.get(key, each[owner or space.name].get(setting))
        values[key] = "default" if value is None else value
    candidate = Candidate(
        values=values,
        search=Searched.of(searched),
        held_out=result.summary,
        held_out_bare=result.bare,
        guarded=result.guarded,
    )
    track = found.track if study.gated else found.ungated
    interest = result.benchmarks.cash.yearly_return or 0
    return _HeldOut(candidate, result, Outcome.of(track, [split.held_out], split.period, interest))


def _values(strategy: Strategy) -> dict[str, Any]:
    """By dotted key, with the options that were left at a plug-in's defaults."""
    features = custom_features(strategy.settings)
    parts: dict[str, Plugin] = {"rule.options": strategy.rule, "exit.options": strategy.exit}
    parts |= {f"gates.{name}": gate for name, gate in strategy.gates.items()}
    parts |= {f"constraints.{name}": one for name, one in strategy.constraints.items()}
    parts |= {f"model.features.{name}": feature for name, feature in features.items()}
    options = flattened({place: part.model_dump(mode="json") for place, part in parts.items()})
    return values_of(strategy.settings) | options


def _notes(study: Study, ranked: Sequence[Outcome]) -> Iterator[str]:
    yield from (f"{note}." for note in study.space.notes)
    if study.split.period < DAY:
        yield (
            "The range is too short to judge by days, so the equity is read every "
            f"{format_duration(study.split.period)}. For days, each interval and the held-out "
            f"period need {FEWEST_DAYS} of them."
        )
    best = max(ranked, key=lambda one: one.score)
    if best is not ranked[0] and best.score > 0 and best.net_return > 0:
        yield (
            f"A trial that traded too rarely to win scored {best.score:.2f}. To let it compete, "
            f"lower tune.min_trades from {study.quota.trades} to {study.quota.reached(best)}."
        )


def _held_out_notes(current: Result, winner: Result) -> Iterator[str]:
    for note in dict.fromkeys([*current.notes, *winner.notes]):
        whose = ", winner" * (note not in current.notes) + ", current" * (note not in winner.notes)
        yield f"Held out{whose}: {note}"


def _worst(some: list[SideSeriesUse], others: list[SideSeriesUse]) -> list[SideSeriesUse]:
    """Each series once, with the leak that either period showed."""
    leaking = [use for use in some if use.leak]
    return list({(use.name, use.symbol): use for use in (*some, *others, *leaking)}.values())
