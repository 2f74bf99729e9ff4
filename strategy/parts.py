"""One strategy's parts, put together from its settings."""

import json
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

from pennant.strategy.constraints import Constraint
from pennant.strategy.errors import PennantError
from pennant.strategy.exits import EXITS, Exit
from pennant.strategy.forecasting.models import FeatureSet, forecaster_of
from pennant.strategy.forecasting.walk_forward import history_start, model_start
from pennant.strategy.gates import gates_of
from pennant.strategy.gates.gate import Gate
from pennant.strategy.illiquidity import impact_window
from pennant.strategy.plugins import indicators
from pennant.strategy.plugins.plugin import Adviser, Training, blamed, create
from pennant.strategy.reading import departures, keys_read, option_key, values_of
from pennant.strategy.rules import RULES
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import MAX_HISTORY_BARS, Settings
from pennant.strategy.times import DAY, floor, iso, parse_duration, parse_time

_WINDOWS = {
    *("model.window", "model.rebuild", "model.top_up_window", "spo.window"),
    *("data.stale_after", "costs.spread_window"),
}


@dataclass(frozen=True)
class Strategy:
    name: str
    settings: Settings
    rule: Rule
    exit: Exit
    gates: dict[str, Gate]
    constraints: dict[str, Constraint]

    @classmethod
    def assembled(cls, settings: Settings, name: str, rule: Rule | None = None) -> "Strategy":
        """Make the parts, and refuse a name or an option that is wrong. None is asked anything."""
        chosen, wanted = settings.rule, settings.exit
        if rule is None:
            rule = create(Rule, RULES, settings, "rule.entry", chosen.entry, chosen.options)  # type: ignore[type-abstract]
        kind = rule.default_exit if wanted.kind == "default" else wanted.kind
        leaving = create(Exit, EXITS, settings, "exit.kind", kind, wanted.options)  # type: ignore[type-abstract]
        constraints = {
            one: create(Constraint, {}, settings, "constraints", one, options)  # type: ignore[type-abstract]
            for one, options in settings.constraints.items()
        }
        return cls(name, settings, rule, leaving, gates_of(settings), constraints)

    @classmethod
    def of(cls, settings: Settings, name: str = "", rule: Rule | None = None) -> "Strategy":
        """Make a strategy, by default under its rule's name. `rule` replaces `rule.entry`."""
        name = name or settings.rule.entry
        strategy = cls.assembled(settings, name, rule)
        forecaster = forecaster_of(settings)
        with blamed(f"a plug-in of {name}"):
            strategy.in_sample(0)
            bars = max(
                strategy.lookback, FeatureSet(forecaster, settings).lookback // settings.data.bar
            )
        if strategy.lookback > MAX_HISTORY_BARS or (
            settings.model.features and bars > 3 * MAX_HISTORY_BARS
        ):
            raise PennantError(
                f"{name} looks back {bars:,} bars and the limit is {MAX_HISTORY_BARS:,}; shorten "
                "its windows, or raise data.bar"
            )
        if settings.model.features and not (forecaster.reads_features and strategy.uses_forecasts):
            raise PennantError(
                f"model.features would change nothing in {name}: it needs a model that reads them, "
                "and a rule with uses_forecasts = True"
            )
        return strategy

    def check_runnable(self, coins: int) -> None:
        """Refuse settings under which it could not decide for this many coins."""
        try:
            self.rule.check_runnable(self.settings)
            self.settings.check_runnable(coins, self.uses_forecasts)
            for key in self.values.keys() & _WINDOWS if self.uses_forecasts else ():
                bars = parse_duration(self.values[key]) // self.settings.data.bar
                if bars > MAX_HISTORY_BARS:
                    raise PennantError(
                        f"{key} spans {bars:,} bars and the limit is {MAX_HISTORY_BARS:,}; "
                        "shorten it, or raise data.bar"
                    )
        except PennantError as error:
            raise PennantError(f"in {self.name}, {error}") from None

    @cached_property
    def reads(self) -> set[str]:
        """The dotted keys of the settings that it reads."""
        return keys_read(self.settings, self.rule, self.exit, self.gates, self.constraints)

    @cached_property
    def values(self) -> dict[str, Any]:
        """The value of each key that it reads, but for the defaults of users' plug-ins."""
        values = values_of(self.settings)
        for section, part in (("rule", self.rule), ("exit", self.exit)):
            options = part.model_dump(mode="json") if part.built_in else {}
            values |= {option_key(type(part), section, n): value for n, value in options.items()}
        return {key: value for key, value in values.items() if key in self.reads}

    @property
    def digest(self) -> str:
        """A digest of all that its decisions depend on, but for the data.

        Defaults are left out, so that a new setting changes no digest. A user's code may read any
        setting or other plug-in without saying so, and then all of them count.
        """
        settings, changed = self.settings, departures(self.settings)
        has_own_model = self.uses_forecasts and settings.model_code
        if all(part.built_in for part in self.advisers) and not has_own_model:
            terms: list[object] = [{key: changed[key] for key in changed.keys() & self.reads}]
        else:
            code = {name: one.digest for name, one in settings.code.items()}
            terms = [changed, code, repr(self.trainings)]
        terms += ["perpetual"] * settings.perpetual
        return sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def advisers(self) -> tuple[Adviser, ...]:
        return (self.rule, self.exit, *self.gates.values(), *self.constraints.values())

    @cached_property
    def limited(self) -> bool:
        """Whether it has a cap or a constraint."""
        return bool(self.settings.portfolio.caps or self.constraints)

    @cached_property
    def trims(self) -> bool:
        """Whether its holdings are held to their limits at every close, whatever the rule says."""
        return self.limited and not self.rule.one_position

    @cached_property
    def trainings(self) -> list[Training]:
        return [found for part in self.advisers if (found := part.training())]

    def in_sample(self, start: int) -> str | None:
        """Why a run from `start` is no evidence, if a plug-in has learned from later data."""
        until = max((parse_time(str(one.until)) for one in self.trainings), default=start)
        return f"{self.name} was trained on data up to {iso(until)}" if start < until else None

    @cached_property
    def uses_forecasts(self) -> bool:
        return any(part.uses_forecasts for part in self.advisers)

    @cached_property
    def needs_forecasts(self) -> bool:
        """Whether it cannot buy a coin that has no forecast."""
        return self.uses_forecasts and not self.rule.manages_without_forecasts

    @cached_property
    def has_indicators(self) -> bool:
        return type(self.rule).indicators is not Rule.indicators

    @cached_property
    def lookback(self) -> int:
        """In bars."""
        return max(part.bars_back(self.settings) for part in self.advisers)

    @cached_property
    def record_window(self) -> int:
        """How far back any gate reads the paper record. With zero, none is kept ahead of time."""
        return max((gate.window(self.settings) for gate in self.gates.values()), default=0)

    @cached_property
    def longest_hold(self) -> int:
        """Of a paper trade that counts, from its signal to its last fill."""
        costs, hold = self.settings.costs, self.exit.longest_hold(self.settings)
        fills = (
            2 * costs.sell_latency  # A buy may wait for other sales.
            + 2 * self.settings.data.bar
            + costs.buy_timeout
            + costs.sell_timeout
        )
        return (self.record_window if hold is None else hold) + fills

    @cached_property
    def market_lookback(self) -> int:
        """How much market a decision needs before its own bar."""
        data = self.settings.data
        spans = [self.lookback * data.bar, self.settings.costs.spread_window]
        if self.settings.costs.impact:
            spans.append(impact_window(self.settings))
        if self.has_indicators:
            spans.append(indicators.reach(self.rule.bars_back(self.settings), self.settings))
        return max(spans) + data.stale_after + 2 * data.bar

    def warm_up_start(self, start: int) -> int:
        """Where to start deciding, so that the gates have their whole record at `start`."""
        return (
            floor(start - self.record_window - self.longest_hold, DAY)
            if self.record_window
            else start
        )

    def universe_start(self, start: int) -> int:
        """The earliest time whose universe the decisions from `start` on depend on."""
        first = self.warm_up_start(start)
        return model_start(self.settings, first) if self.uses_forecasts else first

    def data_start(self, start: int) -> int:
        """The oldest data that decisions from `start` on can depend on."""
        first = self.warm_up_start(start)
        oldest = first - self.market_lookback
        return min(oldest, history_start(self.settings, first)) if self.uses_forecasts else oldest
