"""What `pennant tune` reports."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from pennant.service.config.ranges import Changes, Value
from pennant.strategy.results.result import SideSeriesUse, Summary
from pennant.strategy.tuning.score import Effect, Footing, Outcome


class Searched(BaseModel):
    """Figures over the search's intervals. For the winner they are too good: it was picked so."""

    trades: tuple[int, ...]
    """In each interval."""
    days_held: tuple[int, ...]
    """In each interval: the time in the market, in whole days."""
    net_return: float
    sharpe: float
    """Annual, from the returns of each `judged_by`."""
    score: float

    @classmethod
    def of(cls, outcome: Outcome) -> "Searched":
        return cls(
            trades=outcome.trades,
            days_held=outcome.days_held,
            net_return=outcome.net_return,
            sharpe=outcome.annual_sharpe,
            score=outcome.score,
        )


class Candidate(BaseModel):
    values: Changes
    """The searched settings."""
    search: Searched
    held_out: Summary
    """As `pennant backtest` gives it for that period, guard included."""
    held_out_bare: Summary
    guarded: bool


class Trial(Searched):
    values: Changes
    eligible: bool
    """Whether it traded enough to be able to win."""


class RangePart(BaseModel):
    """A third of a range, or one choice."""

    values: str
    trials: int
    eligible: int
    median_score: float | None
    """Like the return, of the eligible trials."""
    median_net_return: float | None


class Neighbour(BaseModel):
    """The winner, with this one setting moved a step."""

    value: Value
    score: float
    net_return: float
    eligible: bool


class Sensitivity(BaseModel):
    setting: str
    parts: list[RangePart]
    effect: Effect
    neighbours: list[Neighbour]
    footing: Footing | None
    """What the winner stands on. Null with no winner, or no neighbour that could be run."""
    reading: str
    """Both, in plain words."""


class TuneResult(BaseModel):
    risks: list[str]
    verdict: str
    strategy: str
    edge: bool
    market: Literal["history", "simulated"]
    symbols: tuple[str, ...]
    side_series: list[SideSeriesUse]
    """Those that the models learned from."""
    intervals: list[tuple[datetime, datetime]]
    held_out: tuple[datetime, datetime]
    judged_by: str
    """The period of the equity's returns: 1d, unless the range is too short for days."""
    ranges: dict[str, list[Value]]
    scored: Literal["bare", "guarded"]
    """Whose trades the search and the verdict count."""
    trials: int
    """Different settings that this study has scored, in this run and earlier ones."""
    eligible: int
    """Those with `tune.min_trades` in every interval."""
    deflated_sharpe: float | None = None
    """Confidence, from 0 to 1, that the winner's search result beats the best of so much luck."""
    held_out_confidence: float | None = None
    """Confidence that its held-out Sharpe ratio is above luck's."""
    current: Candidate
    winner: Candidate | None = None
    table: list[Trial]
    """Every trial: the eligible ones first, and then by score."""
    sensitivity: list[Sensitivity]
    buy_and_hold: float
    """Net return over the held-out period."""
    notes: list[str]
    config: str | None = None
    """The file that the winner was written to: only with an edge, or with `--output`."""
