import json
from functools import cache

import pytest

from pennant.service.backtests.run import Workbench
from pennant.service.cli import main
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.keys import with_overrides
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.config.template import render_config
from pennant.service.config.tune import TuneSettings
from pennant.service.tuning import search, trial
from pennant.service.tuning.run import run_tuning
from pennant.service.tuning.space import Space
from pennant.service.tuning.study import plan_study
from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.data.simulation import simulate
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.reading import departures
from pennant.strategy.settings_model import nested
from pennant.strategy.times import HOUR, iso, to_datetime
from pennant.strategy.tuning.score import Outcome
from tests.service.backtests.markets import BAR, QUICK, day, store_of

ALONE = ComputeSettings(workers=1)
SETTINGS = with_overrides(
    QUICK,
    {"model": {"window": "6d", "rebuild": "2d", "trees": 20, "sample_every": 1, "prior": "0s"}},
)
RANGES = {"rule.up_multiple": [0.2, 0.5], "rule.drop_multiple": [0.4, 0.9]}
SHORT = day(4), day(8)
SMALL = {"trials": 4, "intervals": 2, "min_trades": 2, "ranges": RANGES}


@cache
def market(edge):
    columns = ["time", "open", "high", "low", "close", "volume", "signed_volume"]
    ticks = simulate(day(0), day(20), coins=2, edge=edge)
    return {symbol: bars_from_ticks(rows, BAR)[columns] for symbol, rows in ticks.items()}


@pytest.fixture(scope="module")
def forecast_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def store(tmp_path, forecast_cache):
    """Most tests here need the same forecasts, and none is about fitting them."""
    store = store_of(tmp_path / "data", market(0))
    (store.root / "cache").symlink_to(forecast_cache)
    return store


@pytest.fixture
def tried(monkeypatch):
    """The changes of each trial that was run in this process."""
    changes = []

    def watched(*arguments):
        changes.append(arguments[-1])
        return trial.run_trial(*arguments)

    monkeypatch.setattr(search, "run_trial", watched)
    return changes


def backtest(store, settings, study):
    bench = Workbench.of(store, ALONE)
    return bench.backtest([Strategy.of(settings, "threshold")], (), *study.split.searched)[
        "threshold"
    ]


def config_of(settings, **more):
    own = nested(departures(settings))
    shared = {name: own.pop(name) for name in ("costs", "account") if name in own}
    return Config(strategies={"threshold": own}, **shared, **more)


def configured(settings=SETTINGS, compute=ALONE, **terms):
    config = config_of(settings, compute=compute, tune=TuneSettings(**terms))
    return config, Space.of(config, "threshold")


def plan(store, span=SHORT, settings=SETTINGS, **terms):
    return plan_study(store, *configured(settings, **terms), *span)


def tune(store, span=SHORT, settings=SETTINGS, compute=ALONE, progress=lambda *_: None, **terms):
    return run_tuning(store, *configured(settings, compute, **SMALL | terms), *span, progress)


@pytest.mark.parametrize("edge", [0, 3])
def test_a_planted_edge_is_found_and_none_where_there_is_none(tmp_path, edge):
    store = store_of(tmp_path / "data", market(edge))
    findings = tune(store, (day(4), day(20)), trials=8, intervals=3, min_trades=10, held_out=0.4)
    assert findings.winner
    assert findings.edge == bool(edge)
    assert (findings.deflated_sharpe > 0.95) == bool(edge)
    assert findings.verdict.startswith("Simulated market, so no evidence of profit.")
    assert ("no better than luck" in findings.verdict) == (not edge)


@pytest.mark.parametrize("gate", [{}, {"guard.min_t": [-2, 1]}], ids=["bare", "guarded"])
def test_a_trial_scores_the_trades_that_a_backtest_makes(store, gate):
    guard = {"enabled": True, "window": "1d", "min_trades": 2, "min_t": -3, "max_drawdown": 1}
    settings = with_overrides(SETTINGS, {"guard": guard})
    study = plan(store, SHORT, settings, ranges=RANGES | gate)
    trial.outcome_of(study, ALONE, study.scored({}))
    # These need more history than the trial before them left in memory.
    changes = {"guard.window": "2d", "portfolio.risk_window": "3d"}
    got = trial.outcome_of(study, ALONE, study.scored(changes))

    run = backtest(store, with_overrides(settings, changes), study)
    assert 0 < len(run.result.trades) < len(run.result.bare_trades)
    assert got == Outcome.of(run.track if gate else run.ungated, study.split.intervals, HOUR)


def test_ticks_kept_between_trials_fill_as_a_backtests_do(tmp_path):
    store = store_of(tmp_path / "ticks", {})
    store.add_ticks(simulate(day(2), day(5), coins=1), "simulated")
    study = plan(store, (day(3), day(5)), QUICK, **SMALL)
    track = backtest(store, QUICK, study).track
    assert track.trades
    for _ in range(2):
        got = trial.outcome_of(study, ALONE, study.scored({}))
        assert got == Outcome.of(track, study.split.intervals, HOUR)


def test_trials_that_change_only_the_rule_load_forecasts_once(store, monkeypatch):
    loads, chunks = [], Workbench.chunks
    monkeypatch.setattr(
        Workbench, "chunks", lambda *given: loads.append(given[3:5]) or chunks(*given)
    )
    tune(store)
    searched = plan(store, **SMALL).split.searched
    assert loads.count(tuple(searched)) == 1


def test_model_settings_can_be_searched(store):
    findings = tune(store, trials=2, ranges={"model.trees": [1, 5]})
    assert 1 <= findings.winner.values["model.trees"] <= 5
    assert findings.winner.search != findings.current.search


def test_the_search_never_sees_the_held_out_period(store, tmp_path):
    usual = tune(store)
    frames = {symbol: rows.copy() for symbol, rows in market(0).items()}
    for symbol, rows in frames.items():
        later = rows["time"] >= usual.held_out[0]
        rows.loc[later] = market(3)[symbol].loc[later]
    changed = tune(store_of(tmp_path / "changed", frames))
    assert (changed.winner.values, changed.winner.search) == (
        usual.winner.values,
        usual.winner.search,
    )
    assert changed.current.held_out != usual.current.held_out


def test_the_gaps_outlast_the_longest_hold_that_is_searched(store):
    split = plan(store, ranges={"rule.apex": ["1h", "5h"]}).split
    assert split.held_out.start - split.intervals[-1].end == 6 * HOUR


def test_an_interrupted_search_resumes_to_what_two_workers_find_in_one_go(store, tmp_path, tried):
    def interrupt(stage, done):
        if stage.startswith("Trial 5 "):
            raise KeyboardInterrupt

    terms = {"trials": 14, "at_once": 2}
    with pytest.raises(KeyboardInterrupt):
        tune(store, progress=interrupt, **terms)
    assert len(tried) == 5
    resumed = tune(store, **terms)
    assert resumed.trials == 14
    assert len(tried) == 14 + sum(len(one.neighbours) for one in resumed.sensitivity)
    tried.clear()
    assert tune(store, **terms) == resumed
    assert not tried

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "run_trial", trial.run_trial)
        fresh = store_of(tmp_path / "fresh", market(0))
        assert tune(fresh, compute=ComputeSettings(workers=2), **terms) == resumed


def test_other_data_range_or_settings_make_another_study(store, tmp_path):
    def key(store=store, settings=SETTINGS, span=SHORT, **terms):
        return plan(store, span, settings, **SMALL | terms).key

    frames = {symbol: rows.copy() for symbol, rows in market(0).items()}
    frames["SIM.A"].loc[frames["SIM.A"]["time"] == to_datetime(day(1)), "volume"] += 1
    others = [
        key(store=store_of(tmp_path / "other", frames)),
        key(settings=with_overrides(SETTINGS, {"costs.fee": 0})),
        key(span=(day(5), day(9))),
        key(ranges={"rule.up_multiple": [0.3, 0.9]}),
    ]
    assert len({key(), *others}) == 5
    assert key(trials=9, seed=2) == key()


def test_every_seeds_trials_and_every_look_at_the_held_out_period_are_counted(store):
    first = tune(store)
    assert not any("no longer unseen" in note for note in tune(store).notes)
    assert tune(store, seed=2).trials == 2 * first.trials
    again = tune(store, ranges={"rule.stop_profit": [0.01, 0.02]})
    assert any("no longer unseen" in note for note in again.notes)


def test_settings_that_hardly_trade_cannot_win_by_losing_least(store):
    findings = tune(store, trials=8, ranges={"rule.up_multiple": [0.2, 9, 10]})
    assert findings.eligible == 1 < findings.trials
    assert findings.winner.values == {"rule.up_multiple": 0.2}
    assert findings.winner.search.net_return < 0


def test_a_guard_that_stays_shut_has_no_winner(store):
    guarded = with_overrides(SETTINGS, {"guard": {"enabled": True, "window": "1d"}})
    findings = tune(store, settings=guarded, trials=2, ranges={"guard.min_t": [8, 9]})
    assert (findings.winner, findings.edge) == (None, False)
    assert "none made a trade past the risk checks" in findings.verdict


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"span": (day(4), day(4.5))}, "too short to tune on"),
        ({"span": (day(16), day(24))}, "there is no data"),
        ({"ranges": {"cooldown.losses": [2, 5]}}, "while guard.enabled is false"),
        ({"ranges": {"portfolio.max_weight": [0.1, 0.2]}}, "no trial could be run.*add up to 1"),
    ],
)
def test_a_search_that_cannot_work_says_why(store, terms, message):
    with pytest.raises(PennantError, match=message):
        tune(store, **terms)


def test_a_damaged_record_is_named(store):
    (store.root / "tuning.sqlite").write_text("not a database, though long enough to be read")
    with pytest.raises(PennantError, match=r"tuning.sqlite.*delete it"):
        tune(store)


def test_with_no_edge_a_config_is_written_only_when_asked_and_it_gives_the_result(
    store, tmp_path, capsys
):
    config = config_of(SETTINGS, compute=ALONE, tune=TuneSettings(**SMALL))
    (tmp_path / "config.yaml").write_text(render_config(config))
    command = [
        "tune",
        "--strategy=threshold",
        "--data",
        str(store.root),
        "--start",
        iso(SHORT[0]),
        "--end",
        iso(SHORT[1]),
    ]

    assert main([*command, "--json", "--trials", "3", "--output", "won.yaml"]) == 0
    findings = json.loads(capsys.readouterr().out)
    assert (findings["trials"], findings["config"]) == (3, "won.yaml")
    assert "No edge found" in (tmp_path / "won.yaml").read_text()
    tuned = ConfigSource(tmp_path / "won.yaml").load()
    pinned = findings["winner"]["values"] | {"model.side_series": []}
    assert tuned.settings_of("threshold") == with_overrides(SETTINGS, pinned)
    start, end = findings["held_out"]
    replay = ["--config", "won.yaml", "--start", start, "--end", end, "--json"]
    assert main(["backtest", "--strategy=threshold", "--data", str(store.root), *replay]) == 0
    assert json.loads(capsys.readouterr().out)["summary"] == findings["winner"]["held_out"]

    assert main(command) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "Trials: 4" in shown
    assert "(the deflated Sharpe ratio)" in shown
    assert "judged on its equity every hour" in shown
    assert "too short to judge by days" in shown
    assert "Wrote no config" in shown
    assert {path.name for path in tmp_path.glob("*.yaml")} == {"config.yaml", "won.yaml"}

    assert main([*command, "--output", "config.yaml"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert (tmp_path / "config.yaml").read_text() == render_config(config)


def test_tuning_threshold_leaves_the_other_strategies_as_they_were(store, tmp_path, capsys):
    terms = SMALL | {"ranges": {"sizing.exposure": [0.2, 0.5], "rule.up_multiple": [0.2, 0.3]}}
    config = config_of(SETTINGS, compute=ALONE, tune=TuneSettings(**terms))
    (tmp_path / "config.yaml").write_text(render_config(config))
    command = [
        "tune",
        "--strategy=threshold",
        "--data",
        str(store.root),
        "--start",
        iso(SHORT[0]),
        "--end",
        iso(SHORT[1]),
    ]
    assert main([*command, "--output=won.yaml"]) == 0
    assert "leaves symbols empty" in " ".join(capsys.readouterr().out.split())
    tuned = ConfigSource(tmp_path / "won.yaml").load()
    assert tuned.settings_of("threshold").sizing.exposure <= 0.5
    assert (tuned.symbols, tuned.settings_of("dip").sizing.exposure) == ((), 1)

    alone = [f"--set=strategies.{name}.enabled=false" for name in ("trend", "dip")]
    assert main([*command, *alone, "--output=alone.yaml"]) == 0
    assert ConfigSource(tmp_path / "alone.yaml").load().symbols == ("SIM.A", "SIM.B")


def test_an_edge_from_a_series_that_knows_the_future_gets_no_verdict(store, tmp_path, capsys):
    close = market(0)["SIM.A"].set_index("time")["close"]
    rows = close.resample("1h").last().pct_change().dropna().rename("value").reset_index()
    with store.change("simulated") as change:
        change.add_side_rows("tip", "SIM.A", rows, 0)
    config = config_of(SETTINGS, tune=SMALL, compute=ALONE, default_strategy="threshold")
    (tmp_path / "config.yaml").write_text(render_config(config))
    span = ["--start", iso(SHORT[0]), "--end", iso(SHORT[1]), "--data", str(store.root), "--json"]
    assert main(["tune", *span, "--output=won.yaml"]) == 0
    findings = json.loads(capsys.readouterr().out)
    assert not findings["edge"]
    assert "No verdict: the external data tip knows the future" in findings["verdict"]
    assert ConfigSource(tmp_path / findings["config"]).load().settings_of(
        "threshold"
    ).model.side_series == ("tip",)

    assert main(["backtest", *span, "--set", "model.side_series=none"]) == 0
    assert json.loads(capsys.readouterr().out)["side_series"] == []
    assert main(["backtest", *span, "--set", "model.side_series=top"]) == 1
    assert "the side series here are: tip" in capsys.readouterr().err
