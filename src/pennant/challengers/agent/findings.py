"""What `pennant train` found, as `--json` prints it."""

from typing import Self

from pennant.challengers.agent.options import Hyperparameters
from pennant.strategy.results.result import Benchmark, Summary
from pennant.strategy.schema import Schema


class Row(Schema):
    """On the held-out period, after costs."""

    net_return: float
    daily_sharpe: float | None
    max_drawdown: float
    costs_paid: float | None = None
    trades: int | None = None

    @classmethod
    def of(cls, figures: Summary | Benchmark) -> Self:
        return cls(**figures.model_dump(include=set(cls.model_fields)))


class Seed(Schema):
    file: str
    validation: float
    """The net return that it was chosen by, which flatters it."""
    held_out: Row


class Findings(Schema):
    verdict: str
    """Of the chosen seed, on the held-out period."""
    chosen: int
    symbols: tuple[str, ...]
    training: list[tuple[str, str]]
    validation: list[tuple[str, str]]
    held_out: tuple[str, str]
    hyperparameters: Hyperparameters
    seconds: float
    """The CPU time of all training, with any search."""
    seeds: list[Seed]
    cash: Row
    buy_and_hold: Row
    portfolio: Row | None
    notes: list[str]
