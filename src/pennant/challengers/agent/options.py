"""How an agent is trained, and how the range is divided for it."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from pennant.challengers.agent.design import Choices
from pennant.strategy.errors import PennantError
from pennant.strategy.settings_model import SettingsModel
from pennant.strategy.times import ceil, floor, iso, parse_time
from pennant.strategy.tuning.intervals import Interval

_HELD_OUT = 0.2
_FEWEST_BARS = 24


class Hyperparameters(SettingsModel):
    """What a search changes."""

    learning_rate: float = Field(default=0.001, gt=0, le=0.1)
    """the optimiser's step size"""
    gamma: float = Field(default=0.9, ge=0, lt=1)
    """the discount for each bar"""
    entropy: float = Field(default=0.001, ge=0, le=1)
    """the weight of the bonus for exploring"""
    width: int = Field(default=64, ge=2, le=1024)
    """units in each of the two hidden layers"""


class Options(Choices, Hyperparameters):
    algorithm: Literal["ppo", "a2c"] = "ppo"
    """ppo or a2c"""
    steps: int = Field(default=100_000, ge=1, le=10**9)
    """steps for each seed, rounded up to whole checkpoints"""
    checkpoint: int = Field(default=10_240, ge=1, le=10**9)
    """steps between checkpoints, each with a validation"""
    episode: int = Field(default=256, ge=1)
    """bars in a training episode"""
    seeds: int = Field(default=3, ge=1, le=100)
    """agents to train"""
    trials: int = Field(default=0, ge=0, le=1000)
    """trials of an Optuna search for the learning rate, gamma, entropy and width"""
    intervals: int = Field(default=3, ge=1, le=100)
    """training intervals"""
    validation: float = Field(default=0.25, gt=0, lt=1)
    """the share of each interval, at its end, that validates"""
    held_out: str | None = None
    """where the period that is never seen begins (default: the last fifth)"""


@dataclass(frozen=True)
class Periods:
    """|--training--|validation|gap|--training--|validation|----held out----|

    A gap is one window long, so that no training observation holds a validation bar.
    """

    training: tuple[Interval, ...]
    validation: tuple[Interval, ...]
    held_out: Interval

    @classmethod
    def of(cls, span: Interval, bar: int, options: Options) -> "Periods":
        start, end = ceil(span.start, bar), span.end
        last = end - int((end - start) * _HELD_OUT)
        if options.held_out and not start < (last := parse_time(options.held_out)) < end:
            raise PennantError(f"the held-out period must begin from {iso(start)} to {iso(end)}")
        last, gap = floor(last, bar), options.window * bar
        length = floor((last - start + gap) // options.intervals - gap, bar)
        checked = floor(int(length * options.validation), bar)
        if (
            min(checked, end - last) < _FEWEST_BARS * bar
            or length - checked <= options.episode * bar
        ):
            raise PennantError(
                f"the range is too short: each of {options.intervals} training intervals needs "
                f"over {options.episode:,} bars (an episode), and each validation interval and the "
                f"held-out period {_FEWEST_BARS}; widen it, or ask for fewer intervals"
            )
        ends = [last - number * (length + gap) for number in reversed(range(options.intervals))]
        return cls(
            tuple(Interval(stop - length, stop - checked) for stop in ends),
            tuple(Interval(stop - checked, stop) for stop in ends),
            Interval(last, end),
        )

    @property
    def seen(self) -> Interval:
        return Interval(self.training[0].start, self.held_out.start)
