"""Users' code, named in the config file."""

import json
import sys
from contextlib import chdir
from pathlib import Path

import pytest

import pennant
from pennant.service.api.backtest_spec import requested_choice
from pennant.service.backtests import run, streams
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.strategy.results.result import Result
from tests.doors.market import CHECKOUT, RANGE, SPAN, candles, configure, printed
from tests.service.workers.clusters import local_cluster

TUNE = ["tune", "--start", "2025-01-04", "--end", "2025-01-06", "--set=data.bar=15min"]
SEARCH = {"trials": 3, "intervals": 2, "min_trades": 1}
SOURCE = """
class Rising(pennant.Rule):
    lookback: int = 12
    def indicators(self, bars, settings):
        print("chatter")
        return {"rise": bars.close.pct_change(self.lookback)}
    def decide(self, view):
        return (view.series("rise") > 0) / 2

class Range(pennant.Feature):
    bars: int = 3
    def compute(self, bars):
        return (bars.high / bars.low).rolling(self.bars).mean()
"""
PLUGINS = {"rising": "own.py:Rising", "range": "own.py:Range"}
LEARNING = {"model.recipe": "ridge", "model.options": {"alpha": 5}, "model.features": ["range"]}
RIDGE = {"ridge": "sklearn.linear_model:Ridge"}
LIGHT_RIDGE = {"ridge": "tests.doors.ridge:Ridge"}


def forecasts(**settings):
    return pennant.open_store().forecasts(*SPAN, settings=settings)


def cached(store):
    return len(list((store / "cache").glob("*.forecasts")))


def test_a_file_a_module_and_an_entry_point_give_one_result(store, tmp_path, capsys):
    configure(SOURCE)
    Path("site/own-1.dist-info").mkdir(parents=True)
    Path("site/own_rules.py").write_text(Path("own.py").read_text())
    Path("site/own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    Path("site/own-1.dist-info/entry_points.txt").write_text(
        "[pennant.plugins]\nmine = own_rules:Rising\n"
    )
    sys.path.append(str(tmp_path / "site"))
    found = [
        printed(capsys, "backtest", *RANGE, "--set=rule.entry=x", f"--set=plugins.x={where}")
        for where in ("own.py:Rising", "own_rules:Rising", "mine")
    ]
    assert found[0] == found[1] == found[2]
    assert found[0]["summary"]["trades"] > 10


def test_an_edit_to_the_source_or_to_what_it_imports_misses_the_cache(store):
    Path("own_scale.py").write_text("SCALE = 1")
    configure("from own_scale import SCALE\n" + SOURCE, plugins=PLUGINS | RIDGE, **LEARNING)
    first, blocks = forecasts(), cached(store)
    assert forecasts().equals(first)
    assert cached(store) == blocks > 0
    Path("own.py").write_text(Path("own.py").read_text().replace("mean()", "max()"))
    assert not forecasts().equals(first)
    Path("own_scale.py").write_text("SCALE = 2")
    edited = forecasts()
    assert cached(store) == 3 * blocks
    assert not forecasts(**{"model.options.alpha": 1e6}).equals(edited)


def test_workers_and_a_cluster_run_the_source_that_they_are_sent(store):
    configure(SOURCE, plugins=PLUGINS | LIGHT_RIDGE, **LEARNING, **{"compute.cache_megabytes": 0})
    alone = forecasts()
    assert alone.max_up.nunique() > 1000
    assert forecasts(**{"compute.workers": 2}).equals(alone)
    with local_cluster(1) as cluster:
        assert forecasts(**{"compute.scheduler": cluster.scheduler_address}).equals(alone)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_search_over_a_rules_options_writes_a_config_that_runs_anywhere(store, capsys, workers):
    own = {"rule": {"entry": "rising"}}
    search = SEARCH | {"ranges": {"rule.options.lookback": [4, 40]}}
    configure(SOURCE, plugins=PLUGINS, strategies={"mine": own}, tune=search)
    Path("elsewhere").mkdir()
    words = ["--strategy=mine", f"--set=compute.workers={workers}", "--output=elsewhere/won.yaml"]
    found = printed(capsys, *TUNE, *words)
    assert found["current"]["values"] == {"rule.options.lookback": 12}
    start, end = found["held_out"]
    again = pennant.backtest(
        pennant.open_store(), start, end, strategy="mine", config="elsewhere/won.yaml"
    )
    assert again.result.summary.net_return == found["winner"]["held_out"]["net_return"] != 0


def test_a_search_reaches_features_and_regressors(store, capsys):
    ranges = {"model.features.range.bars": [2, 9], "model.options.alpha": [0.1, 1000.0]}
    configure(SOURCE, plugins=PLUGINS | RIDGE, tune=SEARCH | {"ranges": ranges}, **LEARNING)
    found = printed(capsys, *TUNE)
    assert found["current"]["values"]["model.features.range.bars"] == 3
    assert found["winner"]["search"]["score"] != found["current"]["search"]["score"]


def test_an_edited_rule_uses_the_held_out_period_again(store, capsys):
    search = SEARCH | {"ranges": {"rule.options.lookback": [4, 40]}}
    counted = []
    for source in (SOURCE, SOURCE, SOURCE.replace("/ 2", "* 0.5")):
        configure(source, plugins=PLUGINS, tune=search, **{"rule.entry": "rising"})
        counted.append("2 winners have now" in str(printed(capsys, *TUNE, "--trials=1")["notes"]))
    assert counted == [False, False, True]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--set=rule.entry=risng"], "did you mean rising"),
        (["--set=rule.options.lookback=long"], "the rule rising: lookback must be a valid integer"),
        (["--set=rule.options.lookback=-1"], "lookback must be a whole number of bars"),
        (["--set=rule.entry=dip", "--set=plugins.dip=own.py:Rising"], "name of a built-in rule"),
        (["--set=rule.entry=range"], "must be a subclass of pennant.Rule"),
        (["--set=plugins.rising=gone.py:Rising"], "cannot read"),
        (["--set=plugins.rising=own.py:Risng"], "has nothing called Risng"),
        (["--set=plugins.rising=own.py"], "must be like my_rule.py:MyRule"),
        (["--set=plugins.rising=not_there:Rising"], "not_there is not installed"),
        (
            [
                f"--set=plugins.ridge={RIDGE['ridge']}",
                "--set=rule.entry=threshold",
                "--set=model={recipe: ridge, options.alfa: 1}",
            ],
            "argument 'alfa'",
        ),
    ],
)
def test_a_mistake_is_named(store, capsys, words, message):
    configure(SOURCE, plugins=PLUGINS, **{"rule.entry": "rising"})
    assert main(["backtest", *RANGE, *words]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "message"),
    [("rule.options.lookbak", "are: lookback"), ("model.trees", "change nothing")],
)
def test_a_search_that_could_change_nothing_is_refused(store, capsys, key, message):
    configure(SOURCE, plugins=PLUGINS, tune={"ranges": {key: [2, 9]}}, **{"rule.entry": "rising"})
    assert main(TUNE) == 1
    assert message in capsys.readouterr().err


FAULTY = """
def fault(time):
    while time >= 1736208000e9:  # 2025-01-07
        {fault}

class Rule(pennant.Rule):
    default_exit = "triangle"
    def decide(self, view):
        fault(view.time)
        return dict.fromkeys(view.symbols, 0.5)

class Gate(pennant.Gate):
    def check(self, view, weights, record):
        fault(view.time)
        return True

class Exit(pennant.Exit):
    def lines(self, view, weights):
        fault(view.time)
        return pennant.Lines(time_limit=3600 * 10**9)

class Feature(pennant.Feature):
    def compute(self, bars):
        fault(bars.times[-1])
        return bars.volume

class Forecaster(pennant.Forecaster):
    def build(self, history, time):
        fault(time)
"""
WAITS = "__import__('time').sleep(0.01)"
DOORS = {
    "Rule": {"rule.entry": "own"},
    "Gate": {"gates": ["own"]},
    "Exit": {"exit.kind": "own"},
    "Feature": {"model.features": ["own"]},
    "Forecaster": {"model.recipe": "own"},
}
AROUND_THE_FAULT = "2025-01-06T18:00", "2025-01-07T14:00"


@pytest.fixture(scope="module")
def trades_alone(tmp_path_factory):
    """Those of threshold, with no faulty strategy beside it."""
    with chdir(tmp_path_factory.mktemp("alone")):
        configure()
        return pennant.backtest(candles(), *AROUND_THE_FAULT).trades


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("fault", ["1 / 0", WAITS], ids=["raises", "hangs"])
def test_a_fault_stops_that_strategys_buys_and_nothing_else(
    store, trades_alone, monkeypatch, door, fault
):
    if fault == WAITS:
        limit = (streams, "FIT_SECONDS") if door == "Forecaster" else (run, "PLUGIN_SECONDS")
        monkeypatch.setattr(*limit, 1)
    strategies = {"faulty": DOORS[door] | {"capital": 0.5}, "threshold": {"capital": 0.5}}
    configure(FAULTY.format(fault=fault), plugins={"own": f"own.py:{door}"}, strategies=strategies)
    names = ["faulty", "threshold", "portfolio"]
    runs = pennant.compare(pennant.open_store(), *AROUND_THE_FAULT, strategies=names)
    cause = "has hung" if fault == WAITS else "own.py, line 6): ZeroDivisionError"
    for name in ("faulty", "portfolio"):
        assert "No verdict" in runs[name].verdict
        assert cause in runs[name].verdict
    trades = runs["faulty"].trades
    assert (trades.signal_time < "2025-01-07").all()
    assert (trades.exit_time < "2025-01-07T02:00").all()
    assert len(trades) or door in ("Feature", "Forecaster")
    assert runs["threshold"].trades.equals(trades_alone)
    assert (runs["threshold"].trades.signal_time > "2025-01-07T02:00").any()


@pytest.mark.parametrize("door", ["Rule", "Feature"])
def test_the_command_prints_its_result_and_fails_if_a_plug_in_did(store, capsys, door):
    strategies = {"faulty": DOORS[door]}
    configure(
        FAULTY.format(fault="1 / 0"), plugins={"own": f"own.py:{door}"}, strategies=strategies
    )
    words = ["--start", SPAN[0], "--end", SPAN[1], "--strategy", "threshold,faulty", "--json"]
    assert main(["backtest", *words]) == 1
    printed, complaint = capsys.readouterr()
    sound, faulty = json.loads(printed)["results"]
    assert sound["failure"] is None and "ZeroDivisionError" in faulty["failure"]
    assert "faulty has no verdict" in complaint


def test_a_rule_that_hangs_under_one_strategy_goes_on_under_another(store, monkeypatch):
    monkeypatch.setattr(run, "PLUGIN_SECONDS", 1)
    source = SOURCE.replace(
        "        return (view", f"        while self.lookback == 5: {WAITS}\n        return (view"
    )
    strategies = {"stuck": {"rule.options.lookback": 5}}
    configure(source, plugins=PLUGINS, strategies=strategies, **{"rule.entry": "rising"})
    runs = pennant.compare(pennant.open_store(), *SPAN, strategies=["stuck", "threshold"])
    assert ["has hung" in one.verdict for one in runs.values()] == [True, False]


@pytest.mark.parametrize(
    "changes",
    [
        {"plugins": {"x": "own.py:Rising"}},
        {"plugins.x": "own.py:Rising"},
        {"strategies.x.rule.entry": "rising"},
        {"compute.scheduler": "tcp://127.0.0.1:1"},
        {"model.options.alpha": 1},
        {"model": {"options": {"more": {"deep": 1}}}},
        {"_code": {"x": "own.py:Rising"}},
        {"rule.entry": "own.py:Rising"},
        {"model.recipe": "sklearn.linear_model:Lasso"},
        {"gates": ["own.py:Rising"]},
    ],
    ids=str,
)
def test_a_request_cannot_name_code(changes):
    source = "open('ran', 'w').close()\n" + SOURCE
    configure(source, plugins=LIGHT_RIDGE, **{"model.recipe": "ridge"})
    config = ConfigSource().load()
    with pytest.raises(pennant.PennantError):
        _ = requested_choice(config, ["threshold"], changes).strategies
    assert not Path("ran").exists()


def test_a_request_may_choose_among_the_configs_plugins_and_repeat_its_options():
    configure(SOURCE, plugins=PLUGINS | RIDGE, **LEARNING)
    config = ConfigSource().load()
    repeated = requested_choice(
        config, ["threshold"], config.settings_of("threshold").model_dump(mode="json")
    )
    assert repeated.settings["threshold"].model == config.settings_of("threshold").model
    chosen = requested_choice(config, ["threshold"], {"rule.entry": "rising", "costs.fee": 0})
    assert chosen.settings["threshold"].rule.entry == "rising"


def test_an_assignment_keeps_the_other_features_and_drops_another_rules_options():
    configure(**{"model.features": ["a", "b"], "rule.entry": "x", "rule.options.period": 3})
    config = ConfigSource(assignments=("model.features.a.bars=2", "rule.entry=y")).load()
    settings = config.settings_of("threshold")
    assert settings.model.features == {"a": {"bars": "2"}, "b": {}}
    assert settings.rule.options == {}


def test_the_examples_are_short_trade_and_read_no_future(store):
    plugins = set(CHECKOUT.glob("examples/*.py"))
    assert all(len(file.read_text().splitlines()) < 30 for file in plugins)
    quick = {"data.bar": "5min", "model": {"window": "2d", "refit": "12h", "rebuild": "1d"}}
    quick |= {"rule.up_multiple": 0.2, "compute.workers": 1}
    terms = {"config": CHECKOUT / "examples/config.yaml", "settings": quick}
    data = pennant.open_store()
    runs = pennant.compare(data, *SPAN, strategies=["rsi", "surge", "boosted"], **terms)
    for name, one in runs.items():
        assert len(one.bare_trades) > 5
        assert "No verdict" not in one.verdict
        own = terms | {"settings": {"data.bar": "5min"} if name == "rsi" else quick}
        assert pennant.lookahead(data, *SPAN, strategy=name, cuts=4, **own).empty
    assert "volume_surge" in runs["surge"].result.importance


def test_lightgbm_by_name_leaves_the_json_clean(store, capfd):
    own = {"model.recipe": "lgbm", "model.options": {"n_estimators": 5, "learning_rate": "1e-1"}}
    configure(plugins={"lgbm": "lightgbm:LGBMRegressor"}, **own)
    result = Result.model_validate(printed(capfd, "backtest", *RANGE))
    assert result.importance
    assert result.summary.trades


@pytest.mark.parametrize(("options", "threads"), [({}, 1), ({"n_jobs": 2}, 2)])
def test_lightgbm_fits_on_one_thread_unless_told_otherwise(store, monkeypatch, options, threads):
    import lightgbm

    train, used = lightgbm.sklearn.train, []

    def noted(params, **others):
        used.append(params["num_threads"])
        return train(params | {"num_threads": 1}, **others)

    monkeypatch.setattr(lightgbm.sklearn, "train", noted)
    own = {"model.recipe": "lgbm", "model.options": {"n_estimators": 1, **options}}
    configure(plugins={"lgbm": "lightgbm:LGBMRegressor"}, **own)
    pennant.open_store().forecasts(SPAN[0], f"{SPAN[0]}T01:00")
    assert set(used) == {threads}
