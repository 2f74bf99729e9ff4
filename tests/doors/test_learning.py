"""A forecaster's further outputs, and its saved weights."""

import shutil
from pathlib import Path

import pennant
from pennant.service.config.code import find_code
from tests.doors.market import SPAN, candles, configure

SOURCE = """
class Level:
    importance = {}
    def __init__(self, weights):
        self.means = np.append(weights["means"], -1)
    def predict(self, features):
        return features.sigma[..., None] * self.means

class Slow(pennant.Forecaster):
    outputs = ("tilt",)
    def build(self, history, time):
        rows = {"targets": history.known_at(time).table(history.settings)[1]}
        return Level(history.trained(self.train, rows))
    def train(self, rows):
        with open("trainings", "a") as file:
            file.write("x")
        return {"means": rows["targets"].mean(axis=0)}

class Tilted(pennant.Rule):
    uses_forecasts = True
    def decide(self, view):
        return (view.series("tilt") == -view.series("sigma")) / 2
"""
OWN = {"plugins": {"slow": "own.py:Slow", "tilted": "own.py:Tilted"}, "model.recipe": "slow"}


def forecast_afresh(frames=None, **settings):
    """The forecasts, and how many models were trained for them."""
    shutil.rmtree("pennant-data/cache", ignore_errors=True)
    Path("trainings").write_text("")
    found = pennant.from_frames(frames or candles()).forecasts(*SPAN, settings=settings)
    return found, len(Path("trainings").read_text())


def test_a_rule_reads_a_forecasters_further_outputs_from_the_cache_too():
    configure(SOURCE, **OWN, **{"rule.entry": "tilted"})
    fitted, cached = (pennant.backtest(candles(), *SPAN).trades for _ in range(2))
    assert fitted.symbol.tolist() == ["SIM.A", "SIM.B"]
    assert fitted.equals(cached)


def test_saved_weights_serve_only_the_same_rows_code_and_settings():
    configure(SOURCE, **OWN)
    first, trainings = forecast_afresh()
    again, more = forecast_afresh()
    assert (trainings, more) == (3, 0)
    assert again.equals(first)
    assert forecast_afresh(**{"model.seed": 2})[1] == 3
    wider = {name: rows.assign(high=rows.high * 1.001) for name, rows in candles().items()}
    assert forecast_afresh(wider)[1] == 3
    for path in Path("pennant-data/models").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert forecast_afresh()[1] == 3
    configure(SOURCE + "# Edited.", **OWN)
    assert forecast_afresh()[1] == 3


def test_a_plugin_that_ships_in_the_package_is_keyed_by_its_source(monkeypatch):
    def digest():
        return find_code("x", "pennant.challengers:Any", Path()).digest

    before, read = digest(), Path.read_bytes
    assert digest() == before
    monkeypatch.setattr(Path, "read_bytes", lambda f: read(f) + b"#" * ("challengers" in f.parts))
    assert digest() != before


def test_the_look_ahead_test_reads_further_outputs():
    leaking = SOURCE.replace("* self.means", "* self.means + [0, 0, features.sigma.mean()]")
    configure(leaking, **OWN)
    (column,) = pennant.lookahead(candles(), *SPAN, cuts=1).column
    assert column.startswith("tilt of")
