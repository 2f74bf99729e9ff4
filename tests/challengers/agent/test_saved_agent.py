"""A saved agent, in backtests and live."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.arguments import read_setup
from pennant.challengers.agent import observation
from pennant.challengers.agent.design import Design
from pennant.challengers.agent.learner import Learner
from pennant.challengers.agent.options import Options, Periods
from pennant.challengers.agent.policy import Card, Policy
from pennant.challengers.agent.rule import Agent
from pennant.challengers.agent.training import train
from pennant.service.cli import main
from pennant.service.progress import silent
from pennant.service.store import Store
from pennant.strategy.data.bars import timestamps
from pennant.strategy.times import HOUR, parse_time
from pennant.strategy.tuning.intervals import Interval
from tests.challengers.agent.markets import (
    BARE,
    CHEAP_MODEL,
    HOURLY,
    Spread,
    candles,
    day,
    mood,
    stored,
)
from tests.challengers.live import assert_live_equals_backtest
from tests.service.live.harness import Running
from tests.service.live.trio import assert_same_fills

SPAN = day(24), day(27)
SEES = {"window": 8, "side_series": ["mood"], "forecasts": True}
SETUP = {
    "settings": BARE
    | {
        "plugins.spread": "tests.challengers.agent.markets:Spread",
        "model": CHEAP_MODEL | {"recipe": "pooled", "trees": 3, "window": "5d"},
        "model.features": ["spread"],
    }
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An agent that sees all that one can, and the store that it was trained on."""
    folder = tmp_path_factory.mktemp("trained")
    rows = pd.DataFrame({"time": timestamps(mood(30).known), "value": mood(30).values})
    with Store(stored(folder / "pennant-data", candles(30, 2))).change("import") as change:
        change.add_side_rows("mood", None, rows, 0)
    options = Options(steps=1, seeds=1, intervals=1, episode=32, held_out=SPAN[0], **SEES)
    config = read_setup(SETUP | {"config": "/dev/null"}, ["threshold"])
    train(
        pennant.open_store(folder / "pennant-data"), config, (day(10), None), options, folder / "a"
    )
    return folder


@pytest.fixture
def file(folder):
    shutil.copytree(folder / "pennant-data", "pennant-data")
    text = (folder / "a/config.yaml").read_text()
    Path("config.yaml").write_text(text.replace(f"{folder}/a/seed-0/", "") + "compute.workers: 1")
    return Path(shutil.copy(folder / "a/seed-0/agent.safetensors", "."))


@pytest.fixture
def seen(monkeypatch):
    """What the saved agent is shown at each close."""
    seen, observe = {}, Agent.observe

    def noting(self, view):
        seen[view.time] = observe(self, view)
        return seen[view.time]

    monkeypatch.setattr(Agent, "observe", noting)
    return seen


def backtest(span=SPAN, **setup):
    return pennant.backtest(pennant.open_store(), *span, strategy="agent", **setup)


def replay():
    times = *map(parse_time, SPAN), None
    with Running(Store(Path("pennant-data")), (), times, lead="agent") as service:
        service.finish()
        return service.journal.fills("agent")


def test_it_sees_and_earns_the_same_in_the_environment_a_backtest_and_the_service(file, seen):
    env = gymnasium.make("pennant:Trading-v0", start=SPAN[0], end=SPAN[1], **SEES, **SETUP)
    policy, shown, over = Policy.load(file), {}, False
    observation, info = env.reset()
    while not over:
        shown[info["time"]] = observation
        observation, _, over, _, info = env.step(policy.act(observation))

    run = backtest()
    assert len(run.fills) > 20 and "In-sample" not in run.verdict
    assert info["equity"] == pytest.approx(1 + run.result.summary.net_return, rel=1e-12)
    np.testing.assert_equal(seen, shown)

    seen.clear()
    assert_same_fills(replay(), run._outcome.track)
    np.testing.assert_equal(seen, shown)


def test_the_live_service_gives_a_backtests_fills():
    frames = {symbol.removeprefix("SIM."): one for symbol, one in candles(30, 2).items()}
    options = Options(steps=1, seeds=1, intervals=1, episode=32, held_out=SPAN[0], window=8)
    config = read_setup({"settings": BARE, "config": "/dev/null"}, ["threshold"])
    train(pennant.from_frames(frames), config, (day(10), None), options, Path("a").resolve())
    shutil.copy("a/config.yaml", ".")
    span = map(parse_time, (day(24), day(26)))
    assert_live_equals_backtest(Store(Path("live")), frames, "agent", (), *span)


def test_a_retrained_file_under_the_old_name_is_not_served_from_the_old_journal(file):
    before, policy = replay(), Policy.load(file)
    replace(policy, layers=[(-weights, biases) for weights, biases in policy.layers]).save(file)
    after = replay()
    assert after != before
    assert_same_fills(after, backtest()._outcome.track)


def test_a_backtest_that_reaches_into_its_validation_is_marked_and_so_is_its_portfolio(file):
    span = "2024-01-24T23:00", SPAN[1]
    for run in pennant.compare(
        pennant.open_store(), *span, strategies=["agent", "portfolio"]
    ).values():
        assert f"In-sample, so no verdict: agent was trained on data up to {SPAN[0]}" in run.verdict


def test_the_look_ahead_test_passes_it_and_would_catch_a_scaler_of_all_rows(
    file, monkeypatch, capsys
):
    words = ["lookahead", "--strategy=agent", "--cuts=3", f"--start={SPAN[0]}", f"--end={SPAN[1]}"]
    assert main(words) == 0
    monkeypatch.setattr(observation, "_z_scores", lambda windows: windows / np.nanmean(windows))
    assert main(words) == 1
    assert "the rule agent: window" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data.bar": "2h"}, "data.bar=1h"),
        ({"model.trees": 4}, "model.trees=3"),
        ({"sizing.band": 0.1}, "sizing.band=0"),
        ({"rule.options.file": "other"}, "there is no file other"),
        ({"rule.options.file": "config.yaml"}, "is not an agent"),
    ],
)
def test_settings_under_which_it_would_be_another_agent_are_refused(file, settings, message):
    with pytest.raises(pennant.PennantError, match=message):
        backtest(settings=settings)


def test_a_feature_that_has_been_edited_since_the_training_is_refused(file, monkeypatch):
    monkeypatch.setattr(
        Spread, "compute", lambda _, bars: (bars.high / bars.low).ewm(span=4).mean()
    )
    with pytest.raises(pennant.PennantError, match="feature spread has changed"):
        backtest()


def test_on_other_coins_it_buys_nothing_and_says_why(file):
    run = backtest(symbols=pennant.open_store().symbols[:1])
    assert "trained on other coins" in run.verdict and run.fills.empty


def test_it_sells_a_coin_that_it_cannot_see_and_was_left_with():
    frames, settings = (
        candles(30, 2),
        read_setup({"settings": BARE}, ["threshold"]).settings_of("threshold"),
    )
    design = Design(symbols=("SIM.A",), window=4, actions="weights")
    card = Card(design=design, relies_on=design.relies_on(settings), trained_until=SPAN[0])
    Policy(card, [(np.zeros((1, 20)), np.ones(1))]).save(file := Path("agent.safetensors"))

    class Heir(Agent):
        def decide(self, view):
            return {"SIM.B": 1} if view.time == parse_time(SPAN[0]) else super().decide(view)

    fills = pennant.backtest(frames, *SPAN, rule=Heir(file=file), settings=BARE).fills
    assert list(fills["symbol"] + fills["side"]) == [
        "SIM.Bbuy",
        "SIM.Bsell",
        "SIM.Abuy",
        "SIM.Asell",
    ]


def test_a_pickle_in_its_place_is_never_run(file):
    class Touching:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    file.write_bytes(pickle.dumps(Touching()))
    with pytest.raises(pennant.PennantError, match="is not an agent"):
        backtest()
    assert not Path("ran").exists()


@pytest.mark.parametrize("actions", ["trades", "weights"])
def test_without_torch_it_acts_as_the_network_that_was_trained(actions):
    data, options = pennant.from_frames(candles(30, 2)), Options(intervals=1, episode=32)
    env = gymnasium.make("pennant:Trading-v0", data=data, actions=actions, settings=HOURLY)
    periods = Periods.of(Interval(parse_time(day(1)), parse_time(day(30))), HOUR, options)
    learner = Learner(env.unwrapped.course, periods, options, silent)
    model = learner.model(options, seed=0).learn(1)
    learner.policy(model).save(file := Path("agent.safetensors"))
    policy, observation = Policy.load(file), env.reset()[0]
    for _ in range(50):
        action = model.predict(observation, deterministic=True)[0]
        assert policy.act(observation) == pytest.approx(action, abs=1e-5)
        observation = env.step(action)[0]
    script = f"import sys, {Agent.__module__}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_setting_that_is_newer_than_its_file_may_only_have_its_default(file):
    before, policy = backtest().fills, Policy.load(file)
    older = {key: one for key, one in policy.card.relies_on.items() if key != "model.depth"}
    replace(policy, card=policy.card.model_copy(update={"relies_on": older})).save(file)
    assert backtest().fills.equals(before)
    with pytest.raises(pennant.PennantError, match=r"model\.depth=3"):
        backtest(settings={"model.depth": 4})
