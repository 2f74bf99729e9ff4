"""What sells a position, besides the rule. Each kind gives plain `Lines` to watch."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from pennant.strategy.advice import Adviser
from pennant.strategy.settings import Settings
from pennant.strategy.settings_model import Duration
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


class Triangle(_BuiltIn):
    """Two lines that close in, as set under `rule`."""

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        rule = view.settings.rule
        return Lines(rule.profit_line, rule.loss_line, rule.apex, rule.apex_return)

    def longest_hold(self, settings: Settings) -> int:
        return settings.rule.apex


class FixedLines(_BuiltIn):
    take_profit: float | None = Field(default=None, gt=0)
    stop_loss: float | None = Field(default=None, gt=0, lt=1)
    time_limit: Duration | None = None

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(self.take_profit, self.stop_loss and -self.stop_loss, self.time_limit)

    def longest_hold(self, settings: Settings) -> int | None:
        return self.time_limit


class TrailingStop(_BuiltIn):
    distance: float = Field(default=0.05, gt=0, lt=1)
    time_limit: Duration | None = None

    def lines(self, view: View, weights: Mapping[str, float]) -> Lines:
        return Lines(trail=self.distance, time_limit=self.time_limit)

    def longest_hold(self, settings: Settings) -> int | None:
        return self.time_limit


class TimeLimit(_BuiltIn):
    after: Duration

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
