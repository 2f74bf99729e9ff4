"""What sells a position, besides the rule. Each kind gives plain `Lines` to watch."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Self

from pydantic import Field, model_validator

from pennant.strategy.plugins.plugin import Adviser, Plugin
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Duration
from pennant.strategy.times import HOUR
from pennant.strategy.trading.lines import Lines
from pennant.strategy.view import Holding, View


class Exit(Adviser):
    """Name it in `exit.kind`. It is never asked between closes, so it cannot hold up a sell."""

    revises: ClassVar[bool] = False

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)  # type: ignore[arg-type]
        cls.revises = cls.revise is not Exit.revise

    @abstractmethod
    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        """For a position of these coins, about to be bought. For resting bids it names none."""

    def revise(self, view: View, holding: Holding) -> Lines:
        """The lines from this bar's close on."""
        return holding.lines

    def longest_hold(self, settings: Settings) -> int | None:
        """If it is known, the guard's record can be warmed up from less history."""
        return None


class _BuiltIn(Exit):
    def lookback(self, settings: Settings) -> int:
        return 0


class Levels(Plugin):
    """The two options that the threshold rule and the triangle share."""

    written_under: ClassVar[str] = "rule"

    stop_profit: float = Field(default=0.02, gt=0, lt=1)
    """Profit level, as a fraction (0.02 is 2%)."""
    stop_loss: float = Field(default=0.01, gt=0, lt=1)
    """Loss level, as a positive fraction."""


class Triangle(Levels, _BuiltIn):
    """A take-profit and a stop-loss that close in on each other."""

    profit_line_multiple: float = Field(default=1.0, gt=0, le=100)
    """The triangle's take-profit line starts at this multiple of stop_profit."""
    loss_line_multiple: float = Field(default=1.0, gt=0, le=100)
    """Its stop-loss line starts at this multiple of stop_loss, below zero."""
    apex: Duration = HOUR
    """Time from entry until the lines meet: the longest hold."""
    apex_return: float = 0.0
    """The return at which they meet, as a fraction."""

    @property
    def profit_line(self) -> float:
        return self.profit_line_multiple * self.stop_profit

    @property
    def loss_line(self) -> float:
        return -self.loss_line_multiple * self.stop_loss

    @model_validator(mode="after")
    def _makes_a_triangle(self) -> Self:
        if not self.loss_line < self.apex_return < self.profit_line:
            raise ValueError("rule.apex_return must lie between the starts of the two lines")
        return self

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(self.profit_line, self.loss_line, self.apex, self.apex_return)

    def longest_hold(self, settings: Settings) -> int:
        return self.apex


class FixedLines(_BuiltIn):
    take_profit: float | None = Field(default=None, gt=0)
    """Sell at this gain, as a fraction."""
    stop_loss: float | None = Field(default=None, gt=0, lt=1)
    """Sell at this loss, as a positive fraction."""
    time_limit: Duration | None = None
    """Sell after this long."""

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(self.take_profit, self.stop_loss and -self.stop_loss, self.time_limit)

    def longest_hold(self, settings: Settings) -> int | None:
        return self.time_limit


class TrailingStop(_BuiltIn):
    distance: float = Field(default=0.05, gt=0, lt=1)
    """Sell this fraction below the position's peak."""
    time_limit: Duration | None = None
    """Sell after this long."""

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(trail=self.distance, time_limit=self.time_limit)

    def longest_hold(self, settings: Settings) -> int | None:
        return self.time_limit


class TimeLimit(_BuiltIn):
    after: Duration
    """Sell after this long."""

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(time_limit=self.after)

    def longest_hold(self, settings: Settings) -> int:
        return self.after


class NextClose(_BuiltIn):
    """Sell at the close of the bar after the signal, however late in it the buy filled."""

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(deadline=view.time + view.settings.data.bar)

    def longest_hold(self, settings: Settings) -> int:
        return settings.data.bar


class RulesWord(_BuiltIn):
    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines()


EXITS: dict[str, type[Exit]] = {
    "triangle": Triangle,
    "lines": FixedLines,
    "trailing": TrailingStop,
    "time_limit": TimeLimit,
    "next_close": NextClose,
    "rule": RulesWord,
}
