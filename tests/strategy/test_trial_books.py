"""Trying a strategy's orders must leave the portfolio's book as a trial on a whole copy does."""

import numpy as np
import pytest

from pennant.strategy.rules.rule import Rule
from pennant.strategy.times import HOUR
from pennant.strategy.trading import ordering
from pennant.strategy.trading.book import Book
from tests.strategy.slow import day, run, wicked
from tests.strategy.test_risk import FIRST, drive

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


class Switches(Rule):
    """It holds these weights from the first hour to the third, or from the third on."""

    weights: dict[str, float]
    first: bool

    def decide(self, view):
        return self.weights if (view.time < FIRST + 3 * HOUR) == self.first else {}


def test_a_trial_that_waits_for_another_strategys_sale_leaves_the_book_alone(monkeypatch):
    copy, submit, trials, waited = Book.for_trial, ordering.submit, [], []

    def for_trial(book, strategy):
        trials.append((book, book.copy()))
        return copy(book, strategy)

    def watched(book, *terms):
        submit(book, *terms)
        if trials:
            real, before = trials.pop()
            assert real.positions == before.positions
            waited.extend(one.strategy for one in book.positions if one.watch.pays_for)

    monkeypatch.setattr(Book, "for_trial", for_trial)
    monkeypatch.setattr(ordering, "submit", watched)
    rules = {
        "a": Switches(weights={"AUSDT": 1}, first=True),
        "b": Switches(weights={"BUSDT": 1}, first=False),
    }
    drive(rules, 5, scale=2)
    assert "a" in waited
