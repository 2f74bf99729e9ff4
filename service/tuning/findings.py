"""What `pennant tune` reports."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from pennant.service.config.ranges import Changes
from pennant.strategy.results.result import SideSeriesUse, Summary
from pennant.strategy.tuning.score import Outcome


class Searched(BaseModel):
    """Figures over the search's intervals. For the winner they are too good: it was picked so."""

    trades: tuple[int, ...]
    """In each interval."""
    net_return: float
    sharpe: float
    """Annual, from hourly returns."""
    score: float

    @classmethod
    def of(cls, outcome: Outcome) -> "Searched":
        return cls(
            trades=outcome.trades,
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


class TuneResult(BaseModel):
    verdict: str
    edge: bool
    market: Literal["history", "simulated"]
    symbols: tuple[str, ...]
    side_series: list[SideSeriesUse]
    """Those that the models learned from."""
    intervals: list[tuple[datetime, datetime]]
    held_out: tuple[datetime, datetime]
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
    buy_and_hold: float
    """Net return over the held-out period."""
    notes: list[str]
    config: str | None = None
    """The file that the winner was written to."""
