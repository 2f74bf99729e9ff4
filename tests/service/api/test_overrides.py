"""A request can choose among the config's plug-ins, and can never name code."""

import json
import sys
from pathlib import Path

import pytest

from tests.service.api.served import RANGE, job_processes, serving

PLUG_INS = """
from pydantic import ImportString
from pennant.strategy.exits import Exit, Lines
from pennant.strategy.gates.gate import Gate
from pennant.strategy.plugins.indicators import Feature
from pennant.strategy.rules.rule import Rule

class Mine(Rule):
    default_exit = "leave"
    helper: ImportString = "math"
    share: float = 0.0
    def decide(self, view): return {"SIM.A": self.share}

class Leave(Exit):
    helper: ImportString = "math"
    def lines(self, view, weights): return Lines()

class Allow(Gate):
    helper: ImportString = "math"
    def check(self, view, weights, record): return True

class Column(Feature):
    helper: ImportString = "math"
    def compute(self, bars): return bars.close

class Model:
    def __init__(self, **parameters): ...
    def fit(self, rows, labels): ...
    def predict(self, rows): ...
"""
NAMES = {"mine": "Mine", "leave": "Leave", "allow": "Allow", "column": "Column", "model": "Model"}
CODE = "stranger.py:Rule"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "mine.py").write_text(PLUG_INS)
    (folder / "stranger.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    return folder


@pytest.fixture(scope="module")
def served(store_root, folder):
    settings = {
        "plugins": {name: f"{folder}/mine.py:{kind}" for name, kind in NAMES.items()},
        "strategies.own.rule": {"entry": "mine", "options": {"helper": "json"}},
        "strategies.learnt.model": {"recipe": "model", "options": {"log": "a.txt"}},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PENNANT_TOKEN", raising=False)
        with serving(store_root, settings) as running:
            yield running


def overriding(overrides, strategy="threshold"):
    return {"overrides": overrides, "strategy": strategy}


NAMING_CODE = [
    ({"plugins": {"x": CODE}}, "plugins is not a field here"),
    ({"preset": CODE}, "preset is not a field here"),
    ({"config": "config.yaml"}, "config is not a field here"),
    ({"strategy": CODE}, "there is no strategy"),
    (overriding({"plugins.x": CODE, "rule.entry": "x"}), "plugins cannot be overridden"),
    (overriding({"plugins": {"mine": CODE}}, "own"), "plugins cannot be overridden"),
    (overriding({"plugins": None}), "plugins cannot be overridden"),
    (overriding({"strategies.own.plugins.x": CODE}, "own"), "plugins cannot be overridden"),
    (overriding({"strategies.own.rule.options.helper": "stranger"}, "own"), "can be set only"),
    (overriding({"strategies.threshold.like": "own"}), "like cannot be overridden"),
    *(
        (overriding({key: {"x": CODE}}), "is not a setting")
        for key in ["Plugins", " plugins", ".plugins", "rule.plugins", "_code", "code", "preset"]
    ),
    (overriding({"__pydantic_private__._code.x": CODE}), "is not a setting"),
    *(
        (
            overriding({"model.recipe": "pooled"} | {key: name}),
            "is not under plugins in the config file",
        )
        for key in ["rule.entry", "exit.kind", "model.recipe", "model.features", "gates"]
        for name in [CODE, "stranger:Rule", "stranger"]
    ),
    (overriding({"model.options.log": "b.txt"}, "learnt"), "model.options can be set only"),
    (overriding({"model": {"options.port": 9}}, "learnt"), "model.options can be set only"),
    (overriding({"model.options": {"ranges": {}}}, "learnt"), "model.options can be set only"),
    (overriding({"model.recipe": "model", "model.options.n": 1}), "model.options can be set only"),
    (overriding({"model.options.regressor": "stranger"}), "is not one of its options"),
    (overriding({"rule.options.helper": "stranger"}, "own"), "rule.options.helper can be set only"),
    (overriding({"rule.options.helper": ["stranger"]}, "own"), "can be set only"),
    (overriding({"exit.options.helper": "stranger"}, "own"), "exit.options.helper can be set only"),
    (overriding({"exit": {"kind": "leave", "options.helper": "stranger"}}), "can be set only"),
    (overriding({"gates.allow.helper": "stranger"}), "gates.allow.helper can be set only"),
    (overriding({"model.features.column.helper": "stranger"}), "can be set only"),
    (overriding({"gates.allow.helper": "stranger"}, "portfolio"), "can be set only"),
]


@pytest.mark.parametrize(("changes", "words"), NAMING_CODE, ids=lambda one: ascii(one)[:70])
def test_a_request_cannot_name_code(served, folder, monkeypatch, changes, words):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    reply = served.client.post("/backtest?wait=false", content=json.dumps(RANGE | changes))
    assert reply.status_code == 422
    assert words in reply.json()["detail"]
    assert not Path("ran").exists() and "stranger" not in sys.modules and not job_processes()


@pytest.mark.parametrize("key", ["plugins", "plugins.x", "preset", "overrides", "strategy"])
def test_nor_can_a_query(served, key):
    assert served.client.get("/backtest", params=RANGE | {key: CODE}).status_code == 422


def test_a_configured_plug_in_runs_in_the_job_with_a_number_from_the_request(served):
    # What the config already holds may be sent back as it is.
    overrides = {"rule.options": {"helper": "json", "share": "0.5"}}
    reply = served.client.post("/backtest", json=RANGE | overriding(overrides, "own"))
    assert reply.status_code == 200, reply.text
    assert [trade["weights"] for trade in reply.json()["trades"]] == [
        {"SIM.A": pytest.approx(0.5, 0.05)}
    ]
