"""With nothing named, every way in gives the portfolio, or says how to get its data."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import pennant
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.store import IMPORTED, Store
from pennant.strategy.times import HOUR, iso
from tests.service.api.served import RANGE, FakePublisher, answering
from tests.strategy.slow import day, wicked

SPAN = {"start": iso(day(0))[:10], "end": iso(day(10))[:10]}
OPTIONS = [f"--{name}={value}" for name, value in SPAN.items()]
SMALL = {"model": {"trees": 2, "window": "70d"}}


class Even(pennant.Rule):
    lookback: int = 1

    def decide(self, view):
        return None if view.weights else dict.fromkeys(view.symbols, 1 / len(view.symbols))


@pytest.fixture
def data():
    random = np.random.default_rng(3)
    frames = {f"{coin}USDT": wicked(150, random, start=day(-135)) for coin in "AB"}
    Store(Path("pennant-data")).add_candles(frames, HOUR, IMPORTED)
    configure()
    return pennant.open_store()


def configure(**more):
    own = {"strategies": {"trend": SMALL, "dip": SMALL}, "compute.workers": 1, "server.port": 0}
    Path("config.yaml").write_text(json.dumps(own | more))


@pytest.fixture
def post(workers_on_threads):
    def post(root="pennant-data", query="", **body):
        with answering(FakePublisher(), ConfigSource().load(), Path(root)) as served:
            return served.client.post(f"/backtest{query}", json=SPAN | body).json()

    return post


@pytest.mark.parametrize("default", [None, "dip"])
def test_a_range_alone_gives_the_same_result_by_each_way_in(default, data, post, capsys):
    configure(**{"default_strategy": default} if default else {})
    named = pennant.backtest(data, *SPAN.values(), strategy=default or "portfolio").result
    assert main(["backtest", *OPTIONS, "--json"]) == 0
    from_python = pennant.backtest(data, *SPAN.values()).result.model_dump(mode="json")
    for result in (json.loads(capsys.readouterr().out), post(), from_python):
        assert result["strategy"] == named.strategy
        assert result["summary"]["net_return"] == named.summary.net_return != 0


def test_the_portfolios_tables_have_each_of_its_strategies(data):
    for table in (data.forecasts, data.features):
        both = table(*SPAN.values())
        assert both.index.names == ["strategy", "close_time", "symbol"]
        alone = table(*SPAN.values(), "trend")
        assert both.loc["trend", alone.columns].equals(alone)
        assert len(both.loc["dip"]) == 24 * len(both.loc["trend"]) == 24 * 10 * 2


def test_a_programs_rule_or_weights_are_a_new_strategy_with_the_shared_costs(data):
    configure(**{"costs.fee": 0.002, "strategies.threshold.sizing.exposure": 0.1})
    weights = data.prices(*SPAN.values()).iloc[:1] * 0 + 0.5
    by_rule = pennant.backtest(data, *SPAN.values(), rule=Even).result
    by_table = pennant.backtest(data, *SPAN.values(), weights=weights).result
    assert (by_rule.strategy, by_table.strategy) == ("rule", "weights")
    for result in (by_rule, by_table):
        assert [sum(trade.weights.values()) for trade in result.trades] == [0.5, 0.5]
        assert result.summary.costs_paid > 0.004
    assert pennant.lookahead(data, *SPAN.values(), rule=Even, cuts=2).empty


def test_a_preset_means_threshold_whatever_the_file_says_unless_another_is_assigned():
    configure(default_strategy="portfolio")
    assert ConfigSource(preset="paper").load().default_strategy == "threshold"
    assert ConfigSource(None, "paper", ("default_strategy=dip",)).load().default_strategy == "dip"


def test_an_override_goes_to_whoever_reads_it_and_none_is_ignored(data, post):
    overrides = {"rule.options.min_depth": 0.12, "strategies.trend.brake.max_drawdown": 0.1}
    result = post(overrides=overrides)
    trend, dip = result["settings"]["strategies"].values()
    assert (trend["brake"]["max_drawdown"], dip["brake"]["max_drawdown"]) == (0.1, 0.25)
    assert dip["rule"]["options"]["min_depth"] == 0.12 and "stop_loss" not in dip["rule"]
    assert post(overrides=result["settings"])["summary"] == result["summary"]
    for key, words in {
        "rule.stop_loss": "loss limit is brake.max_drawdown",
        "rule.options.min_dept": "did you mean rule.options.min_depth?",
        "strategies.trend.rule.options.min_depth": "min_score",
        "strategies.threshold.rule.stop_loss": "the run is of trend, dip",
        "strategies.dip.capital": "capital cannot be overridden",
        "strategies.dip": "settings by name",
    }.items():
        assert words in post(overrides={key: 0.02})["detail"]
    assert "strategy" in post(query="?strategy=trend")["detail"]
    assert (
        "rule.stop_loss would change nothing"
        in post(overrides={"rule.stop_loss": 0.01})["notes"][-1]
    )


def test_a_store_that_lacks_the_data_gives_the_command_that_gets_it(data, post, store_root, capsys):
    command = "`pennant download --top 20 --start {start} --end {end}`"
    assert command.format(**SPAN) in post("empty")["detail"]
    earlier = {"start": "2019-01-01", "end": "2020-01-01"}
    assert "--start 2019-01-01 --end 2020-01-01`" in post(**earlier)["detail"]
    ticks = post(store_root, **RANGE)["detail"]
    assert command.format(**RANGE) in ticks and "strategy=threshold" in ticks
    for verb in ("backtest", "tune"):
        assert main([verb, f"--data={store_root}", *(f"--{k}={v}" for k, v in RANGE.items())]) == 1
        assert "--strategy threshold" in capsys.readouterr().err


@pytest.mark.parametrize("words", [["init"], ["init", "--upgrade"]])
def test_no_file_that_pennant_writes_chooses_the_default(words):
    if "--upgrade" in words:
        Path("config.yaml").write_text("rule.stop_loss: 0.02")
    assert main(words) == 0
    assert "default_strategy" not in yaml.safe_load(Path("config.yaml").read_text())
