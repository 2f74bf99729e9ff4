"""A whole tuning: search, then test the winner once on the period that was held out."""

from collections.abc import Sequence

from pennant.service.backtests.run import Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.keys import flattened, merged, with_overrides
from pennant.service.config.tune import TuneSettings
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.service.tuning.findings import Candidate, Searched, TuneResult
from pennant.service.tuning.records import open_records
from pennant.service.tuning.search import search
from pennant.service.tuning.study import plan_study
from pennant.service.tuning.trial import outcome_of
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.models import custom_features
from pennant.strategy.parts import Strategy
from pennant.strategy.results.leaks import no_verdict
from pennant.strategy.results.result import Result, SideSeriesUse
from pennant.strategy.settings import THRESHOLD, Settings
from pennant.strategy.times import to_datetime
from pennant.strategy.tuning.score import Outcome
from pennant.strategy.tuning.verdict import judge, nothing_to_judge


def run_tuning(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    compute: ComputeSettings,
    tune: TuneSettings,
    start: int,
    end: int,
    progress: Progress = silent,
    name: str = THRESHOLD,
) -> TuneResult:
    """Empty `symbols` means all that are stored."""
    study = plan_study(store, symbols, settings, tune, start, end, name)
    bench = Workbench.of(store, compute)

    def contend(who: Settings, searched: Outcome) -> tuple[Candidate, Result, Outcome]:
        found = bench.backtest(
            [Strategy.of(who, name)],
            study.symbols,
            *study.split.held_out,
            progress=lambda _, done: progress("Testing on the held-out period", done),
        )[name]
        _, _, failure = found.result.verdict.partition("No verdict: ")
        if failure and not no_verdict(found.result.side_series):
            raise PennantError(f"in the held-out period, {failure}")
        held_out = Outcome.of(found.track if study.gated else found.ungated, [study.split.held_out])
        return _candidate(who, tune, searched, found.result), found.result, held_out

    with open_records(store.root / "tuning.sqlite", study) as records:
        # These go first: they fill the cache on every core, for the trials to share.
        searched = outcome_of(study, compute, study.scored_settings({}), progress)
        current, before, usual = contend(settings, searched)
        refusals = search(study, tune, compute, records, progress)
        if not (trials := records.trials()):
            raise PennantError(f"no trial could be run; change tune.ranges: {refusals[0]}")
        eligible = [trial for trial in trials if not trial[1].shortfall(tune.min_trades)]
        findings = TuneResult(
            verdict=nothing_to_judge(len(trials), tune.min_trades, study.gated),
            edge=False,
            market=before.market,
            symbols=study.symbols,
            side_series=_worst(study.side_series, before.side_series),
            intervals=[(to_datetime(a), to_datetime(b)) for a, b in study.split.intervals],
            held_out=(before.start, before.end),
            scored="guarded" if study.gated else "bare",
            trials=len(trials),
            eligible=len(eligible),
            current=current,
            buy_and_hold=before.benchmarks.buy_and_hold.net_return,
            notes=before.notes,
        )
        if refusals:
            findings.notes.append(f"{len(refusals):,} draws could not be run: {refusals[0]}.")
        if eligible:
            changes, best = max(eligible, key=lambda trial: trial[1].score)
            winner = with_overrides(settings, changes)
            holdout_uses = records.look(winner)
            findings.winner, after, held_out = contend(winner, best)
            findings.deflated_sharpe = best.sharpe.deflated(len(trials))
            findings.held_out_confidence = held_out.sharpe.deflated(holdout_uses)
            findings.edge, findings.verdict = judge(
                best, held_out, usual, len(trials), holdout_uses
            )
            findings.side_series = _worst(findings.side_series, after.side_series)
            findings.notes = list(dict.fromkeys([*findings.notes, *after.notes]))
            if searched.net_return > best.net_return:
                findings.notes.append("Your current settings returned more in the search.")
            if holdout_uses > 1:
                findings.notes.append(
                    f"{holdout_uses} winners have now been tested on this held-out period, so it "
                    "is no longer unseen. The held-out confidence allows for that."
                )
    if withheld := no_verdict(findings.side_series):
        findings.edge, findings.verdict = False, withheld
    if findings.market == "simulated":
        findings.verdict = f"Simulated market, so no evidence of profit. {findings.verdict}"
    return findings


def _candidate(who: Settings, tune: TuneSettings, searched: Outcome, result: Result) -> Candidate:
    strategy = Strategy.of(who)
    chosen = {
        "rule": {"options": strategy.rule.model_dump(mode="json")},
        "exit": {"options": strategy.exit.model_dump(mode="json")},
        "gates": {name: gate.model_dump(mode="json") for name, gate in strategy.gates.items()},
        "model": {
            "features": {n: f.model_dump(mode="json") for n, f in custom_features(who).items()}
        },
    }
    values = flattened(merged(who.model_dump(mode="json"), chosen))
    return Candidate(
        values={key: "default" if values.get(key) is None else values[key] for key in tune.ranges},
        search=Searched.of(searched),
        held_out=result.summary,
        held_out_bare=result.bare,
        guarded=result.guarded,
    )


def _worst(some: list[SideSeriesUse], others: list[SideSeriesUse]) -> list[SideSeriesUse]:
    """Each series once, with the leak that either period showed."""
    leaking = [use for use in some if use.leak]
    return list({(use.name, use.symbol): use for use in (*some, *others, *leaking)}.values())
