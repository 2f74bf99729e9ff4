"""Everything that `config.yaml` can hold."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from pennant.service.config.alerts import AlertSettings
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.feed import FeedSettings
from pennant.service.config.keys import CHOICES, changed, checked_settings, merged
from pennant.service.config.server import ServerSettings
from pennant.service.config.shipped import (
    CAPITAL,
    PERPETUALS_ONLY,
    SHIPPED,
    THIRDS,
    added_strategies,
    needs_perpetuals,
)
from pennant.service.config.signals import SignalSettings, StoreSettings
from pennant.service.config.tune import TuneSettings
from pennant.strategy.errors import PennantError
from pennant.strategy.reading import DEFAULTS
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.rules import RULES
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import (
    PORTFOLIO,
    AccountSettings,
    Code,
    CostSettings,
    Exclusions,
    Settings,
)
from pennant.strategy.settings_model import SettingsModel, Symbols, flattened
from pennant.strategy.times import format_duration
from pennant.strategy.wording import did_you_mean

LIVE_SYMBOLS = ("BNBUSDT", "BTCUSDT", "ETHUSDT", "SOLUSDT", "XRPUSDT")
MAX_STRATEGIES = 20

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


SHARED = ("account", "costs", "universe.exclude")
"""The settings of a strategy that the top level gives to all of them."""
BRAKE = "brake.max_drawdown"


class StrategyEntry(SettingsModel):
    """A strategy as the file has it: these keys, and any of its own settings."""

    model_config = ConfigDict(extra="allow")

    like: str | None = None
    """Another strategy, whose settings this one starts from. It gets none of that one's capital."""
    enabled: bool = True
    """false keeps it from running live."""
    capital: float = Field(default=0.0, ge=0, le=1)
    """Its share of the portfolio. The shares add up to at most 1, and the rest stays in cash."""


class Config(SettingsModel):
    """What the strategies share, the strategies, and the service. The order is the file's."""

    default_strategy: str = PORTFOLIO
    """What the API, webhooks, the command line and Python give when no strategy is named."""
    account: AccountSettings = AccountSettings()
    risk: RiskSettings = RiskSettings()
    costs: CostSettings = CostSettings()
    symbols: Symbols = ()
    """Coins to choose from. Empty: all that are stored or listed. Live, a strategy with no
    universe.top then trades BTC, ETH, SOL, XRP and BNB."""
    universe: Exclusions = Exclusions()
    feed: FeedSettings = FeedSettings()
    strategies: dict[Name, StrategyEntry] = Field(
        default={}, validate_default=True, max_length=MAX_STRATEGIES
    )
    """A variation needs only what differs, like  slow: {like: trend, sizing.band: 0.4}. A strategy
    may also have costs of its own. Without them, dip pays a slippage of at least 0.001."""
    plugins: dict[Name, str] = Field(default={})
    """Your own code, by the name that settings call it: like rsi: my_rule.py:Rsi, or
    lightgbm: lightgbm:LGBMRegressor, or an entry point's name."""
    signals: SignalSettings = SignalSettings()
    alerts: AlertSettings = AlertSettings()
    store: StoreSettings = StoreSettings()
    server: ServerSettings = ServerSettings()
    compute: ComputeSettings = ComputeSettings()
    tune: TuneSettings = TuneSettings()

    # Private, so that no file or request can set them.
    _code: Mapping[str, Code] = PrivateAttr(default={})
    _added: Sequence[str] = PrivateAttr(default=())
    _bar: int | None = PrivateAttr(default=None)
    _warnings: tuple[str, ...] = PrivateAttr(default=())
    _inherited: Mapping[str, Collection[str]] = PrivateAttr(default={})

    def model_post_init(self, _: object) -> None:
        """Settled once, so that a strategy keeps its settings when a run gives it another rule."""
        self._added = _added(self.feed, self.strategies)

    @property
    def code(self) -> Mapping[str, Code]:
        """The plug-ins that a setting may name."""
        return self._code

    @property
    def warnings(self) -> tuple[str, ...]:
        """A sentence for each setting that was given and does not do what it may seem to."""
        return self._warnings

    @property
    def inherited(self) -> Mapping[str, Collection[str]]:
        """The keys that each strategy has only because an older file had them at its top level."""
        return self._inherited

    @property
    def capital(self) -> dict[str, float]:
        """The portfolio's strategies, with their shares. The rest of it stays in cash."""
        return {
            name: one.capital
            for name, one in self.strategies.items()
            if one.enabled and one.capital
        }

    @property
    def enabled(self) -> list[str]:
        """The strategies that run live."""
        return [name for name, one in self.strategies.items() if one.enabled]

    @property
    def shipped(self) -> Mapping[str, Any]:
        """The strategies that Pennant comes with on this market, with their settings."""
        return SHIPPED | {name: PERPETUALS_ONLY[name] for name in self._added}

    @property
    def funded_by_default(self) -> tuple[str, ...]:
        """The shipped strategies that have capital unless a config says otherwise."""
        return tuple(name for name in THIRDS if name in self.shipped)

    def settings_of(self, name: str) -> Settings:
        """A strategy's own settings, over those that all share."""
        if name not in self._checked:
            self._checked[name] = self._check_settings(name)
        return self._checked[name]

    @cached_property
    def _checked(self) -> dict[str, Settings]:
        return {}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """A copy may have been changed, so it checks its strategies' settings afresh."""
        other = super().model_copy(update=update, deep=deep)
        vars(other).pop("_checked", None)
        return other

    def _check_settings(self, name: str) -> Settings:
        (name,) = self.members([name])
        own, entry = self.written(name), self.strategies[name]
        funded = self.funded_by_default
        meant = get_close_matches(name, funded, 1, 0.8) if name not in self.shipped else []
        if meant and not entry.like and "rule.entry" not in flattened(entry.model_extra or {}):
            raise PennantError(
                f"strategies.{name} would be a new strategy, with none of {meant[0]}'s settings; "
                f"write strategies.{meant[0]}, or give it like: {meant[0]} or a rule.entry"
            )
        rule = RULES.get(str(flattened(own).get("rule.entry")), Rule)
        shared = self.model_dump(include={"account", "costs"})
        shared["costs"]["slippage"] = max(self.costs.slippage, rule.least_slippage)
        if self._bar:
            shared["data"] = {"bar": format_duration(self._bar)}
        try:
            settings = checked_settings(merged(shared, own)).with_code(self._code)
        except PennantError as error:
            raise PennantError(f"in the strategy {name}, {error}") from None
        both = sorted({*self.universe.exclude, *settings.universe.exclude})
        universe = settings.universe.model_copy(update={"exclude": tuple(both)})
        chosen = (flattened(self._own(one)) for one in self.lineage(name))
        brake = settings.brake
        if brake.max_drawdown and not any(BRAKE in keys for keys in chosen):
            brake = brake.as_shipped()
        settings = settings.model_copy(update={"universe": universe, "brake": brake})
        return settings.on_market(self.feed.perpetual)

    def lineage(self, name: str) -> list[str]:
        """A strategy, the one that it is like, and so on."""
        chain = [name]
        while like := self.strategies[chain[-1]].like:
            self._check_name(f"strategies.{chain[-1]}.like", like, [*self.strategies])
            if like in chain:
                circle = " is like ".join([*chain, like])
                raise ValueError(f"strategies: {circle}; take like out of one of them")
            chain.append(like)
        return chain

    def written(self, name: str) -> dict[str, Any]:
        """A strategy's settings as they were written, over those of the one that it is like."""
        entry = self.strategies[name]
        if entry.like:
            return changed(self.written(entry.like), self._own(name))
        defaults = merged({}, {key: DEFAULTS[key] for key in CHOICES})
        return changed(changed(defaults, self.shipped.get(name, {})), self._own(name))

    def _own(self, name: str) -> dict[str, Any]:
        """What was written under a strategy's name, without a brake that says `default`."""
        own = merged({}, self.strategies[name].model_extra or {})
        return {key: one for key, one in own.items() if flattened({key: one}) != {BRAKE: "default"}}

    def with_changes(self, name: str, changes: Mapping[str, Any]) -> Self:
        """This config, with some of one strategy's own settings changed."""
        if not changes:
            return self
        own, now = self.strategies[name].model_extra or {}, flattened(self.written(name))
        named = now.keys() & flattened(merged({}, changes)).keys() & {*CHOICES}
        return self.with_own(name, changed(merged(own, {key: now[key] for key in named}), changes))

    def with_own(self, name: str, own: Mapping[str, Any]) -> Self:
        """This config, with `own` in place of all of one strategy's own settings."""
        kept = self.strategies[name].model_dump(include=set(StrategyEntry.model_fields))
        entry = StrategyEntry.model_construct(**{**own, **kept})
        return self.model_copy(update={"strategies": self.strategies | {name: entry}})

    def with_code(self, code: Mapping[str, Code]) -> Self:
        return self.model_copy()._set(_code=dict(code))

    def gives_bar(self, name: str) -> bool:
        """Whether a strategy's `data.bar` was set, and is not just the default."""
        return "data.bar" in flattened(self.written(name))

    def with_default_bar(self, bar: int) -> Self:
        """This config, with `bar` as `data.bar` wherever none was given."""
        return self.model_copy()._set(_bar=bar)

    def with_warnings(self, warnings: Sequence[str]) -> Self:
        return copy(self)._set(_warnings=(*self._warnings, *warnings))

    def with_inherited(self, inherited: Mapping[str, Collection[str]]) -> Self:
        return copy(self)._set(_inherited=inherited)

    def _set(self, **private: object) -> Self:
        """For a new copy. One from `copy` keeps the settings that have been checked."""
        for name, value in private.items():
            setattr(self, name, value)
        return self

    def members(self, names: Sequence[str]) -> list[str]:
        """The strategies that these names stand for, each once."""
        for name in names:
            if name not in (known := [*self.strategies, PORTFOLIO]):
                raise PennantError(_no_such(name, known))
            if name == PORTFOLIO and not self.capital:
                raise PennantError("the portfolio is empty; give some of the strategies capital")
        return list(
            dict.fromkeys(
                m for name in names for m in (self.capital if name == PORTFOLIO else [name])
            )
        )

    @field_validator("strategies", mode="wrap")
    @classmethod
    def _over_the_shipped(
        cls, value: object, check: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> object:
        """Add the shipped strategies, and give each its shipped share unless it has its own."""
        if isinstance(value, Mapping):
            written: dict[str, Any] = {n: {} if one is None else one for n, one in value.items()}
            value = merged({name: {} for name in SHIPPED}, written)
        entries: dict[str, StrategyEntry] = check(value)
        shares = CAPITAL
        if added := _added(info.data.get("feed", FeedSettings()), entries):
            entries = entries | {name: entries.get(name, StrategyEntry()) for name in added}
            is_spent = sum(one.capital for one in entries.values() if one.enabled) > 1 - 1e-9
            shares = {} if is_spent else THIRDS
        return {
            name: one.model_copy(update={"capital": shares.get(name, 0.0)})
            if "capital" not in one.model_fields_set
            else one
            for name, one in entries.items()
        }

    @model_validator(mode="after")
    def _strategies_hold_together(self) -> Self:
        if PORTFOLIO in self.strategies:
            raise ValueError("strategies.portfolio is the name of their blend; choose another")
        if (total := sum(self.capital.values())) > 1 + 1e-9:
            shares = ", ".join(f"{name} {share:g}" for name, share in self.capital.items())
            raise ValueError(
                f"strategies: their capital adds up to {total:g} ({shares}), and 1 is all there is"
                "; lower some, as with strategies.NAME.capital"
            )
        for name in self.strategies:
            self.lineage(name)
        self._check_name("default_strategy", self.default_strategy, [*self.strategies, PORTFOLIO])
        return self

    @model_validator(mode="after")
    def _spot_never_borrows(self) -> Self:
        if self.risk.max_leverage > 1 and not self.feed.perpetual:
            raise ValueError(
                "risk.max_leverage can be above 1 only with feed.market: perpetual, since a spot "
                "account never borrows; risk.scale puts more of its cash to work"
            )
        return self

    @staticmethod
    def _check_name(key: str, name: str, known: Sequence[str]) -> None:
        if name not in known:
            raise ValueError(f"{key}: {_no_such(name, known)}")

    @field_validator("symbols")
    @classmethod
    def _in_one_order(cls, symbols: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(symbols)))


def _added(feed: FeedSettings, entries: Mapping[str, StrategyEntry]) -> list[str]:
    return added_strategies(feed.perpetual, {name: dict(one) for name, one in entries.items()})


def _no_such(name: str, known: Sequence[str]) -> str:
    if name in PERPETUALS_ONLY:
        return needs_perpetuals(name)
    guess = did_you_mean(name, known)
    return f"there is no strategy {name[:40]!r}{guess}; there are {', '.join(known)}"
