"""Everything that `config.yaml` can hold."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator

from pennant.service.config.alerts import AlertSettings
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.feed import FeedSettings
from pennant.service.config.keys import flattened, merged, with_overrides
from pennant.service.config.server import ServerSettings
from pennant.service.config.shipped import SHIPPED
from pennant.service.config.signals import SignalSettings, StoreSettings
from pennant.service.config.tune import TuneSettings
from pennant.strategy.errors import PennantError
from pennant.strategy.rules import RULES
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import PORTFOLIO, THRESHOLD, RuleSettings, Settings
from pennant.strategy.settings_model import SettingsModel, Symbols
from pennant.strategy.times import MINUTE

LIVE_SYMBOLS = ("BNBUSDT", "BTCUSDT", "ETHUSDT", "SOLUSDT", "XRPUSDT")
MAX_STRATEGIES = 20

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


class StrategyEntry(SettingsModel):
    """Besides these two keys, it holds any strategy settings that differ from the top level's."""

    model_config = ConfigDict(extra="allow")

    enabled: bool = True
    capital: float = Field(default=0.0, ge=0, le=1)


class Config(Settings):
    """The strategy settings at its top level are `threshold`'s, and every other's defaults."""

    default_strategy: str = PORTFOLIO
    """What the API, webhooks, the command line and Python give when no strategy is named."""
    symbols: Symbols = ()
    """Coins to trade. Empty: all that are stored, or BTC, ETH, SOL, XRP and BNB when live."""
    strategies: dict[Name, StrategyEntry] = Field(
        default={}, validate_default=True, max_length=MAX_STRATEGIES
    )
    """Named strategies. Each has its share of the portfolio's capital, and any of the settings
    from data to gates that differ from those below. enabled: false keeps one from running live.
    dip pays a costs.slippage of at least 0.001, unless it is given its own here."""
    plugins: dict[Name, str] = Field(default={})
    """Your own code, by the name that settings call it: like rsi: my_rule.py:Rsi, or
    lightgbm: lightgbm:LGBMRegressor, or an entry point's name."""
    feed: FeedSettings = FeedSettings()
    signals: SignalSettings = SignalSettings()
    alerts: AlertSettings = AlertSettings()
    store: StoreSettings = StoreSettings()
    server: ServerSettings = ServerSettings()
    compute: ComputeSettings = ComputeSettings()
    tune: TuneSettings = TuneSettings()

    @property
    def strategy(self) -> Settings:
        return self.settings_of(THRESHOLD)

    @property
    def capital(self) -> dict[str, float]:
        """The portfolio's strategies, with their shares. The rest of it stays in cash."""
        return {
            name: one.capital
            for name, one in self.strategies.items()
            if one.enabled and one.capital
        }

    def settings_of(self, name: str) -> Settings:
        (name,) = self.members([name])
        try:
            own = merged({}, self.strategies[name].model_extra or {})
            rule = RULES.get(str(flattened(own).get("rule.entry", self.rule.entry)), Rule)
            least = {"costs.slippage": max(self.costs.slippage, rule.least_slippage)}
            own = merged(merged({}, least), own)
            _check_options_placed(own)
            settings = with_overrides(self, own)
            if not {*self.universe.exclude} <= {*settings.universe.exclude}:
                both = self.universe.exclude + settings.universe.exclude
                settings = with_overrides(settings, {"universe.exclude": both})
            return settings
        except PennantError as error:
            raise PennantError(f"in the strategy {name}, {error}") from None

    @property
    def gives_bar(self) -> bool:
        """Whether the top level's `data.bar` was set, and is not just the default."""
        return "bar" in self.data.model_fields_set

    def with_default_bar(self, bar: int) -> Self:
        """These settings, with `bar` as `data.bar` wherever none was given."""
        if self.gives_bar:
            return self
        return self.model_copy(update={"data": self.data.model_copy(update={"bar": bar})})

    def members(self, names: Sequence[str]) -> list[str]:
        """The strategies that these names stand for, each once."""
        for name in names:
            if name not in (known := [*self.strategies, PORTFOLIO]):
                guess = "".join(f" (did you mean {s}?)" for s in get_close_matches(name, known, 1))
                raise PennantError(
                    f"there is no strategy {name[:40]!r}{guess}; there are {', '.join(known)}"
                )
            if name == PORTFOLIO and not self.capital:
                raise PennantError("the portfolio is empty; give some of the strategies capital")
        return list(
            dict.fromkeys(
                m for name in names for m in (self.capital if name == PORTFOLIO else [name])
            )
        )

    @field_validator("strategies", mode="before")
    @classmethod
    def _over_the_shipped(cls, value: object) -> object:
        if not isinstance(value, Mapping):
            return value
        return merged(SHIPPED, {name: {} if one is None else one for name, one in value.items()})

    @model_validator(mode="after")
    def _strategies_hold_together(self) -> Self:
        if PORTFOLIO in self.strategies:
            raise ValueError("strategies.portfolio is the name of their blend; choose another")
        if (total := sum(self.capital.values())) > 1 + 1e-9:
            shares = ", ".join(f"{name} {share:g}" for name, share in self.capital.items())
            raise ValueError(
                f"strategies: their capital adds up to {total:g} ({shares}), and 1 is all there is"
            )
        for name, entry in self.strategies.items():
            meant = get_close_matches(name, SHIPPED.keys() - {THRESHOLD}, 1, 0.8)
            if meant and "rule.entry" not in flattened(entry.model_extra or {}):
                raise ValueError(
                    f"strategies.{name} would be a new strategy, with none of {meant[0]}'s "
                    f"settings; write strategies.{meant[0]}, or give it a rule.entry"
                )
            self.settings_of(name)
        if self.default_strategy != PORTFOLIO:  # An empty portfolio is refused only when it is run.
            try:
                self.members([self.default_strategy])
            except PennantError as error:
                raise ValueError(f"default_strategy: {error}") from None
        return self

    @field_validator("symbols")
    @classmethod
    def _in_one_order(cls, symbols: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(symbols)))

    @model_validator(mode="after")
    def _cap_can_be_met(self) -> Self:
        if self.symbols:
            self.check_cap(len(self.symbols))
        return self

    @model_validator(mode="after")
    def _bars_outlast_their_ticks(self) -> Self:
        if self.store.keep_ticks and self.data.bar % MINUTE:
            raise ValueError(
                "store.keep_ticks leaves one-minute bars, which cannot make this data.bar; "
                "use whole minutes, or set store.keep_ticks to null"
            )
        return self


def _check_options_placed(own: Mapping[str, Any]) -> None:
    """A built-in rule's option that is put anywhere else would be taken for a misspelt setting."""
    keys = flattened(own)
    rule = RULES.get(str(keys.get("rule.entry")))
    for option in rule.model_fields if rule else ():
        for key in keys.keys() & {option, f"rule.{option}"}:
            if key not in Settings.model_fields and key[5:] not in RuleSettings.model_fields:
                raise PennantError(f"{key} is not a setting: did you mean rule.options.{option}?")
