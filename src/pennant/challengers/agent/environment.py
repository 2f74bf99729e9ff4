"""Gymnasium over the engine: an action is a rule's answer, and a step is a bar."""

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium import spaces

from pennant.arguments import Setup, Time, read_setup
from pennant.challengers.agent.course import Course, Steered
from pennant.challengers.agent.design import TRADES, Choices, Design, Trainee, decode
from pennant.challengers.agent.observation import LIMIT
from pennant.data import Data, open_store
from pennant.service.backtests.extent import common_end
from pennant.service.callers import PYTHON
from pennant.service.config.keys import checked
from pennant.service.history import pairs_in
from pennant.strategy.arrays import Floats
from pennant.strategy.data.history import History, extent
from pennant.strategy.engine import Books, Engine
from pennant.strategy.errors import PennantError
from pennant.strategy.plugins.plugin import PluginError
from pennant.strategy.settings import THRESHOLD, Settings
from pennant.strategy.trading.account import Fill
from pennant.strategy.tuning.intervals import Interval

_RUIN = 1e-12


class TradingEnv(gymnasium.Env):
    """An episode is `episode` bars from a random place in one of the intervals.

    If that is None, it runs through them all and ends as a backtest does, with everything sold.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        course: Course,
        intervals: Sequence[Interval],
        episode: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):  # type: ignore[misc]
            raise PennantError(f"render_mode must be rgb_array or None, not {render_mode!r}")
        self.course, self.render_mode, self._episode = course, render_mode, episode
        self._rule = Steered(given=course.design, slot=[None])
        self._strategy, self._bar = course.strategy(self._rule), course.settings.data.bar
        self._revises = self._strategy.exit.revises
        self._span = Interval(intervals[0].start, intervals[-1].end)
        self._starts = None if episode is None else _starts(course, intervals, episode)
        coins = len(course.design.symbols)
        if course.design.actions == "weights":
            self.action_space = spaces.Box(-1, 1, (coins,), np.float32)
        elif coins > 1:
            self.action_space = spaces.MultiDiscrete([TRADES] * coins)
        else:
            self.action_space = spaces.Discrete(TRADES)
        self._begin(course.rows(self._span))
        self.observation_space = spaces.Box(-LIMIT, LIMIT, self._look().shape, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        if self._episode and self._starts is not None:
            first = int(self.np_random.choice(self._starts))
            self._begin(range(first, first + self._episode))
        else:
            self._begin(self.course.rows(self._span))
        return self._look(), {"time": self._view.time, "equity": 1.0}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._at == self._rows.stop:
            raise PennantError("the episode is over; call reset")
        engine, book = self._engine, self._book
        answer = decode(self.course.design, action, self._view)
        if answer is not None or self._revises:
            self._rule.slot[0] = answer
            decision = engine.decide(self._market, self._row)
            if decision and decision.failure:
                raise PluginError(decision.failure)
        engine.advance(self._tape, time := min(self._view.time + self._bar, self._span.end))
        self._at += 1
        over = self._at == self._rows.stop
        if terminated := over and not self._episode:
            book.finish(time, {self._strategy.name: self._bar})
        else:
            self._go_to(self._at)
        before, equity = self.equity[-1], max(book.equity, _RUIN)
        self.equity.append(equity)
        info = {"time": time, "equity": equity}
        return self._look(), math.log(equity / before), terminated, over and not terminated, info

    @property
    def fills(self) -> list[Fill]:
        """Those of this episode so far."""
        return [event for event in self._book.events if isinstance(event, Fill)]

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from pennant.challengers.agent.picture import draw

        first = self.course.closes[self._rows.start][0]
        return draw(self.course, first, self.equity, self.fills)

    def _begin(self, rows: range) -> None:
        self._engine = Engine(self._strategy, Books(self._span.start))
        self._book, self._rows, self._at = self._engine.books.published, rows, rows.start
        self.equity, self._chunk = [1.0], -1
        self._go_to(rows.start)

    def _go_to(self, at: int) -> None:
        _, chunk, self._row = self.course.closes[at]
        if chunk != self._chunk:
            self._chunk, (self._market, tape) = chunk, self.course.chunks[chunk]
            self._tape = replace(tape)  # Without the notes of other episodes' positions.

    def _look(self) -> Floats:
        self._view = self._engine.view(self._market, self._row, self._book)
        return self._rule.observe(self._view)


def _starts(course: Course, intervals: Sequence[Interval], episode: int) -> Any:
    """The closes at which an episode can start and still end inside its interval."""
    shortest = min(len(course.rows(interval)) for interval in intervals)
    if not (isinstance(episode, int | np.integer) and 0 < episode < shortest):
        raise PennantError(
            f"episode must be a whole number of bars below {shortest:,}, the length of the "
            f"interval that it is drawn from, not {episode!r}; change it, or widen the range"
        )
    return np.concatenate([course.rows(interval)[:-episode] for interval in intervals])


@PYTHON.rewording()
def make(
    data: str | PathLike[str] | Data = "pennant-data",
    start: Time | None = None,
    end: Time | None = None,
    *,
    episode: int | None = None,
    render_mode: str | None = None,
    window: int = Choices().window,
    actions: str = Choices().actions,
    side_series: Sequence[str] = (),
    forecasts: bool = False,
    **setup: Unpack[Setup],
) -> TradingEnv:
    """What `gymnasium.make("pennant:Trading-v0", ...)` calls. `setup` is as for a backtest."""
    if unused := setup.keys() & {"rule", "gates"}:
        raise PennantError(f"the agent is the rule, and has no gates; leave {min(unused)} out")
    named = [side_series] if isinstance(side_series, str) else side_series
    chosen = {"window": window, "actions": actions, "side_series": named, "forecasts": forecasts}
    choices, config = checked(Choices, chosen), read_setup(setup, [THRESHOLD], rule=Trainee())
    if not isinstance(data, str | PathLike | Data):
        raise PennantError("data must be a store's folder, or pennant.from_frames(frames)")
    prices = data if isinstance(data, Data) else open_store(data)
    config = prices.fitted(config)
    settings = config.settings_of(THRESHOLD)
    with prices.workbench(config, start, end) as (bench, symbols, wanted):
        design, span = designed(bench.history, choices, symbols, settings, wanted)
        course = Course.load(bench, design, settings, span)
    return TradingEnv(course, [span], episode, render_mode)


make.metadata = TradingEnv.metadata  # type: ignore[attr-defined]


def designed(
    history: History,
    choices: Choices,
    symbols: Sequence[str],
    settings: Settings,
    span: tuple[int, int],
) -> tuple[Design, Interval]:
    """A design for the coins that `universe.exclude` leaves, and the part of `span` they cover."""
    pairs = pairs_in(history, symbols).items()
    if not (kept := tuple(s for s, pair in pairs if not settings.universe.excludes(s, pair))):
        raise PennantError("universe.exclude leaves the agent no coin to trade")
    chosen = choices.model_dump(include=set(Choices.model_fields))
    design = Design(**chosen, symbols=kept, features=settings.model.features)
    first, last = extent(history, kept)
    start, end = max(span[0], first), min(span[1], last)
    return design, Interval(start, common_end(history, kept, [settings], start, end)[0])
