"""Code that reads the future is named, and code that does not is let through."""

from functools import partial

import numpy as np
import pytest

import pennant
from pennant.service.cli import main
from tests.doors.market import QUICK, RANGE, SPAN, candles, configure, saved

pytestmark = pytest.mark.usefixtures("plugins_on_this_thread")

LEAKS = {
    "shift": lambda c: c.shift(-1),
    "centred": lambda c: c.rolling(9, center=True, min_periods=1).mean(),
    "z-score": lambda c: (c - c.mean()) / c.std(),
    "rank": lambda c: c.rank(pct=True),
    "bfill": lambda c: c.bfill(),
    "bfill of a window": lambda c: c.rolling(20).mean().bfill(),
    "resample": lambda c: c.resample("1h").last().reindex(c.index, method="ffill"),
    "rare event": lambda c: c.shift(-1) / c > 1.01,
}
HONEST = {
    "ewm": lambda c: c.ewm(span=50).mean(),
    "rolling": lambda c: (c - c.rolling(100).mean()) / c.rolling(100).std(),
    "skew": lambda c: c.pct_change().rolling(30).skew(),
    "expanding": lambda c: c.expanding().max(),
    "ffill": lambda c: c.ffill().shift(3),
    "across coins": lambda c: c.pct_change(5).rank(axis=1),
    "resample": lambda c: (
        c.resample("1h", label="right", closed="right").last().reindex(c.index, method="ffill")
    ),
}


def doors(work):
    class Column(pennant.Feature):
        def compute(self, bars):
            return work(bars.close)

    class Reader(pennant.Rule):
        def indicators(self, bars, settings):
            return {"signal": work(bars.close)}

        def decide(self, view):
            return None

    return {"features": [Column]}, {"rule": Reader}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return pennant.from_frames(candles(), folder=tmp_path_factory.mktemp("data"))


@pytest.fixture
def found(data):
    return partial(pennant.lookahead, data, *SPAN, config=saved(QUICK), cuts=8)


@pytest.mark.parametrize("work", LEAKS.values(), ids=LEAKS)
def test_a_leak_is_named_and_its_backtest_refused(data, found, work):
    for parts, name in zip(doors(work), ("the feature column", "the rule reader"), strict=True):
        assert found(**parts).plugin.tolist() == [name]
        with pytest.raises(pennant.PennantError, match=rf"{name}: \w+ of SIM.. at 2025-01-0"):
            pennant.backtest(data, *SPAN, config=saved(QUICK), **parts)


@pytest.mark.parametrize("work", HONEST.values(), ids=HONEST)
def test_honest_code_passes(data, found, work):
    feature, rule = doors(work)
    assert found(**feature).empty
    assert found(**rule).empty
    assert "No trades" in pennant.backtest(data, *SPAN, config=saved(QUICK), **rule).verdict


def test_a_window_longer_than_the_lookback_is_refused(data):
    _, rule = doors(lambda c: c.rolling(200).mean())
    with pytest.raises(
        pennant.PennantError, match="more than 100 earlier bars; raise its lookback"
    ):
        pennant.backtest(data, *SPAN, config=saved(QUICK), **rule)


def test_a_screen_that_reads_later_forecasts(found):
    class Screened(pennant.Rule):
        uses_forecasts = True

        def screen(self, times, columns, settings):
            return {"high": columns["max_up"].mean() - columns["max_up"][:, 0]}

        def decide(self, view):
            return None

    assert found(rule=Screened).column.tolist() == ["screen high"]


def test_a_rule_that_keeps_the_bars_to_peek_at(found):
    kept = {}

    class Peeker(pennant.Rule):
        def indicators(self, bars, settings):
            kept.update(zip(bars.times, bars.close["SIM.A"], strict=True))
            return {}

        def decide(self, view):
            return {"SIM.A": 1 / (1 + kept.get(view.time + view.settings.data.bar, 0))}

    leak = found(rule=Peeker).iloc[0]
    assert (leak.plugin, leak.column) == ("the rule peeker", "targets[0].SIM.A")


def test_hidden_state_and_chance_in_rules_gates_and_exits(found):
    random = np.random.default_rng(0)

    class Peak(pennant.Rule):
        _peak: float = 0

        def decide(self, view):
            self._peak = max(self._peak, view.prices[0])
            return {"SIM.A": view.prices[0] / self._peak}

    class Coin(pennant.Gate):
        def check(self, view, weights, record):
            return random.random() < 0.5

    class Counting(pennant.Exit):
        _calls: list[int] = []  # noqa: RUF012

        def lines(self, view, weights):
            self._calls.append(view.time)
            return pennant.Lines(take_profit=0.01 * len(self._calls))

    assert "keeps state" in found(rule=Peak).story[0]
    assert found(gates=[Coin]).plugin.tolist() == ["the gate coin"]
    assert found(exit=Counting).column.tolist() == ["take_profit"]


@pytest.mark.parametrize("fault", ["labels", "rows", None])
def test_a_forecaster_that_learns_from_later_labels_or_rows(found, fault):
    class Mean:
        def __init__(self, level):
            self.level, self.importance = level, {}

        def predict(self, features):
            sigma = (
                features.sigma * 0 + features.sigma.mean() if fault == "rows" else features.sigma
            )
            return sigma[..., None] * self.level

    class Own(pennant.Forecaster):
        def build(self, history, time):
            known = history.known_at(time + (fault == "labels") * 3600 * 10**9)
            return Mean(known.table(history.settings)[1].mean(axis=0))

    assert found(forecaster=Own).plugin.tolist() == ["the forecaster own"] * bool(fault)


SOURCE = """
class Moved(pennant.Feature):
    by: int = 1
    def compute(self, bars):
        return bars.close.shift(self.by)
"""


def test_the_command_names_the_plugin_and_fails_on_a_leak(store, capsys):
    strategies = {"fair": {"model.features": ["moved"]}, "cheat": {"model.features.moved.by": -1}}
    configure(SOURCE, plugins={"moved": "own.py:Moved"}, strategies=strategies)
    assert main(["lookahead", "--strategy=fair", "--cuts=4"]) == 0
    assert capsys.readouterr().out == "fair: no look-ahead found in moved\n"
    assert main(["lookahead", "--cuts=4"]) == 1
    assert "cheat: the feature moved: moved of SIM.B at 2025-01-0" in capsys.readouterr().out
    assert main(["lookahead", "--strategy=threshold"]) == 1
    assert "no plug-in of yours" in capsys.readouterr().err
    assert main(["backtest", *RANGE, "--strategy=cheat"]) == 1


def test_a_search_is_refused_if_one_end_of_a_range_leaks(store, capsys):
    search = {"intervals": 2, "ranges": {"model.features.moved.by": [-1, 3]}}
    configure(SOURCE, plugins={"moved": "own.py:Moved"}, tune=search, **{"model.features": "moved"})
    assert main(["tune", "--start=2025-01-04", "--end=2025-01-09"]) == 1
    assert "the feature moved" in capsys.readouterr().err


def test_a_gate_at_the_top_level_is_tested_without_months_of_data(store, capsys):
    source = "class Open(pennant.Gate):\n    def check(self, view, weights, record): return True"
    configure(source, plugins={"open": "own.py:Open"}, gates=["open"])
    assert main(["lookahead", "--cuts=1"]) == 0
    assert capsys.readouterr().out == "threshold: no look-ahead found in open\n"
