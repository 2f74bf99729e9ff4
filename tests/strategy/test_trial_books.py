"""Trying a strategy's orders must leave the portfolio's book as a trial on a whole copy does."""

import numpy as np
import pytest

from pennant.strategy.trading.book import Book
from tests.strategy.slow import day, run, wicked

PLAIN = {f"strategies.{name}.rule.options.model": False for name in ("trend", "dip")}


@pytest.mark.parametrize("exit_delay", ["0s", "2h"])
def test_the_fills_are_those_of_trials_on_whole_copies(exit_delay, monkeypatch):
    random = np.random.default_rng(0)
    frames = {f"{coin}USDT": wicked(50, random) for coin in "ABCD"}
    changes = {"risk": {"scale": 4, "max_drawdown": None}, "costs.exit_delay": exit_delay}

    def outcome():
        return run(frames, ["portfolio"], day(32), day(50), PLAIN, changes)["portfolio"]

    found = outcome()
    monkeypatch.setattr(Book, "for_trial", lambda book, strategy: book.copy())
    assert found.track.fills == outcome().track.fills
    assert found.result.risk.cut_by
