"""Caps and constraints in the service."""

import inspect
from pathlib import Path

import pytest

from pennant.service.live import warm_up
from pennant.strategy import portfolio
from tests.service.live.harness import Running
from tests.service.live.midnight import A, B, C, Night
from tests.service.live.trio import END, START, TRIO, assert_same_fills, backtests, ticks

SPREAD = """
import cvxpy, pennant

class Spread(pennant.Constraint):
    lookback: int = 0
    def constrain(self, view, weights):
        return cvxpy.norm(weights) <= 0.2
"""


def test_a_replay_under_caps_and_a_constraint_gives_the_backtests_fills(store):
    store.add_ticks(ticks(), "import")
    Path("spread.py").write_text(SPREAD)
    limits = (
        "plugins.spread=spread.py:Spread",
        "strategies.trend.constraints=spread",
        "strategies.trend.portfolio.caps.btc=0.1",
        "strategies.dip.portfolio.caps={BTC DOGE: 0.3}",
        "strategies.threshold.portfolio.caps={DOGE: 0.4}",
    )
    free, expected = (backtests(store, one, START, END) for one in (TRIO, TRIO + limits))
    with Running(store, TRIO + limits, (START, END, None)) as service:
        service.finish()
        for name, outcome in expected.items():
            assert outcome.track.fills != free[name].track.fills
            assert_same_fills(service.journal.fills(name), outcome.track)


def test_live_weights_and_bids_are_capped_with_nothing_compiled_at_a_decision(store, monkeypatch):
    night, compiled = Night(store, start=100, fall=None), []

    class Watched(dict):
        def __setitem__(self, shape, problem):
            compiled.append(any(frame.function == "decide" for frame in inspect.stack(0)))
            super().__setitem__(shape, problem)

    monkeypatch.setattr(portfolio, "COMPILED", Watched())
    warm_up.load_libraries.cache_clear()
    portfolio._solver.cache_clear()

    async def script():
        caps = "portfolio.caps={BTC ETH: 0.1, ETHH: 0}"
        night.serve(f"strategies.trend.{caps}", f"strategies.dip.{caps}")
        reply = await night.invested()
        weights, bids = reply.target_weights, {one.symbol: one.weight for one in reply.orders}
        assert weights[A] + weights[B] == pytest.approx(0.06) and weights[C] > 0.1
        assert bids == pytest.approx({A: 0.02, B: 0.02, C: 0.4 / 3}, rel=0.01)
        assert any("ETHH" in warning for warning in night.snapshots.signals("trend").warnings)

    night.play(script)
    assert compiled and not any(compiled)
