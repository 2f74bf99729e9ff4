"""Every setting that can change a decision."""

from collections.abc import Mapping
from typing import Annotated, Any, Protocol, Self

from pydantic import (
    ConfigDict,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pennant.strategy.errors import PennantError
from pennant.strategy.forecast_settings import ModelSettings
from pennant.strategy.settings_model import (
    MAX_BACKTEST_COINS,
    TYPED,
    Caps,
    Chosen,
    Coins,
    Delay,
    Duration,
    Options,
    SettingsModel,
)
from pennant.strategy.symbols import Pair
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, ceil, format_duration

THRESHOLD, PORTFOLIO = "threshold", "portfolio"
"""The strategy that has the default settings, and the blend of those that have capital."""

MAX_COINS = 100
"""In a live service. A backtest takes `MAX_BACKTEST_COINS`."""
MAX_HISTORY_BARS = 600_000
MAX_LEARNED = 15_000_000
"""Coins times the bars of a model's window. It is about what 100 coins' minutes need by default."""
_REAL_COST: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(le=0.02, allow_inf_nan=False)])


class DataSettings(SettingsModel):
    """How ticks become bars."""

    bar: Duration = MINUTE
    """Length of a bar. If it is left out, a backtest takes the finest that is stored."""
    stale_after: Duration = 30 * MINUTE
    """A coin with no trade for this long cannot be bought, and the silence is an outage."""

    @model_validator(mode="after")
    def _bar_fits_the_clock(self) -> Self:
        if DAY % self.bar or self.bar % SECOND:
            raise ValueError("data.bar must be whole seconds that divide a day, like 1min or 1h")
        return self


class Exclusions(SettingsModel):
    exclude: Coins = ()
    """Coins or pairs that no strategy ever buys, like [BNB, XRPUSDT]."""

    @field_validator("exclude")
    @classmethod
    def _in_one_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(names)))

    def excludes(self, symbol: str, pair: Pair) -> bool:
        return not pair.names(symbol).isdisjoint(self.exclude)


class UniverseSettings(Exclusions):
    """Which of the coins may be bought. With top set, they are chosen anew each month."""

    top: int | None = Field(default=None, ge=1, le=MAX_BACKTEST_COINS)
    """How many of the most traded coins. null: all the symbols, all the time."""
    window: Duration = 30 * DAY
    """The days whose median quote volume ranks them."""
    min_age: Duration = 90 * DAY
    """A coin must have traded for this long."""


class PortfolioSettings(SettingsModel):
    """How the equity is shared among the coins."""

    up_weight: float = Field(default=0.05, ge=0, le=1000)
    """Lambda 1, the pull of the forecast rise. Near 1, the risk term stops mattering. Weights
    minimise  -up_weight * max_up + drop_weight * max_drop + semi-variance."""
    drop_weight: float = Field(default=0.04, ge=0, le=1000)
    """Lambda 2, the push of the forecast fall."""
    risk_window: Duration = DAY
    """Returns that the semi-covariance is taken from."""
    benchmark: float = Field(default=0.0, ge=-0.1, le=0.1)
    """A bar's return counts as risk below this fraction."""
    max_weight: float = Field(default=1.0, gt=0, le=1)
    """Cap on one coin's share, as a fraction."""
    caps: Caps = Field(default={})
    """The largest share of the strategy's equity that a coin or a group may have, like
    {BTC: 0.2, DOGE SHIB: 0.05}."""


class RuleSettings(SettingsModel):
    """The rule says what to hold."""

    model_config = ConfigDict(extra="allow")  # The options of parts that are written under it.

    entry: str = "threshold"
    """trend, dip, market_neutral, threshold, crossover, or the name of a rule under plugins."""
    options: Options = Field(default={})


class ExitSettings(SettingsModel):
    """What sells a position, besides the rule."""

    kind: str = "default"
    """default (the rule's choice), triangle, lines, trailing, time_limit, next_close, rule (only
    the rule sells), or the name of an exit under plugins."""
    options: Options = Field(default={})


class SizingSettings(SettingsModel):
    """From the rule's weights to orders."""

    exposure: float = Field(default=1.0, gt=0, le=1)
    """Every weight is multiplied by this, and the rest stays in cash."""
    band: float = Field(default=0.1, ge=0, le=1)
    """A position is resized only when it is off its target by more than this share of it."""


class AccountSettings(SettingsModel):
    """The money behind the signals."""

    size: float = Field(default=10_000.0, gt=0)
    """Starting equity, in the quote currency. The larger it is, the more a market order moves the
    price, and the less of a resting bid fills."""
    interest: float = Field(default=0.0, ge=0, le=0.5)
    """What idle cash earns in a year, as a fraction (0.04 is 4%). Sharpe ratios are of the return
    above it."""


class CostSettings(SettingsModel):
    """What a trade pays. Half the spread is added on each side wherever ticks show one."""

    fee: float = Field(default=0.001, ge=0, le=0.1)
    """Exchange fee per side, as a fraction (0.001 is 0.10%). At most 0.02."""
    slippage: float = Field(default=0.0002, ge=0, le=0.1)
    """Price given up per side, as a fraction. At most 0.02."""
    impact: float = Field(default=1.0, ge=0, le=10)
    """A market order also gives up this multiple of the coin's daily volatility, times the square
    root of the order's share of its daily volume. 0 turns market impact off."""
    latency: Delay = 2 * SECOND
    """An order fills at the first trade after this long."""
    exit_delay: Delay = 0
    """A sell is this much later still, and then gets the market's price and not its line's."""
    spread_window: Duration = 6 * HOUR
    """Ticks that the spread is estimated from."""
    buy_timeout: Duration = 15 * MINUTE
    """A buy that has not filled on every coin this long after the latency is abandoned."""
    sell_timeout: Duration = 12 * HOUR
    """A coin that is still unsold this long after the latency is written off."""
    write_off: float = Field(default=0.05, ge=0, le=1)
    """Fraction of its last price that a written-off coin loses."""
    trade_through: float = Field(default=0.002, gt=0, le=0.1)
    """A resting bid fills only if the market trades this fraction below it. At most 0.02."""
    volume_share: float = Field(default=0.1, gt=0, le=1)
    """It gets at most this share of the volume traded there."""

    @field_validator("fee", "slippage", "trade_through", mode="before")
    @classmethod
    def _not_a_percentage(cls, cost: object, info: ValidationInfo) -> object:
        """Exchanges charge up to about 1.5% a side, so a higher cost was typed as a percentage."""
        return _REAL_COST.validate_python(cost) if info.context == TYPED else cost

    @property
    def sell_latency(self) -> int:
        return self.latency + self.exit_delay


class GuardSettings(SettingsModel):
    """The rule always trades on paper. Real buys go out only while that record justifies them."""

    enabled: bool = True
    """false turns off the guard, the cooldown and the filter, and leaves the bare rule."""
    check_record: bool = True
    """false skips the three checks below, and leaves the cooldown and the filter."""
    window: Duration = 30 * DAY
    """The record is the paper trades that closed within this long."""
    min_trades: int = Field(default=30, ge=2)
    """With fewer paper trades the guard stays shut."""
    min_t: float = 2.0
    """Their mean net return must be this many standard errors above zero."""
    max_drawdown: float = Field(default=0.1, gt=0, le=1)
    """The record may stand at most this fraction below its peak."""


class CooldownSettings(SettingsModel):
    """A pause after a run of losses on paper."""

    enabled: bool = True
    """Needs guard.enabled."""
    losses: int = Field(default=4, ge=1)
    """Losses in a row that start the pause."""
    pause: Duration = 2 * HOUR
    """Time without buys after the last of them."""


class BrakeSettings(SettingsModel):
    """The strategy's loss limit."""

    max_drawdown: float | None = Field(default=None, gt=0, lt=1)
    """Nothing is bought while its equity is more than this fraction below its peak. null: off.
    default is the shipped limit, such as trend's 0.35 and dip's 0.25, and follows risk.scale."""

    _is_shipped: bool = PrivateAttr(default=False)

    @property
    def is_shipped(self) -> bool:
        """Whether the limit is the one that the strategy comes with, and not a user's choice."""
        return self._is_shipped

    def as_shipped(self) -> Self:
        copy = self.model_copy()
        copy._is_shipped = True
        return copy


class FilterSettings(SettingsModel):
    """The trade filter: a second model predicts each trade's own net return from earlier ones."""

    enabled: bool = False
    """Needs guard.enabled."""
    window: Duration = 30 * DAY
    """Finished paper trades that it learns from."""
    min_trades: int = Field(default=40, ge=10)
    """With fewer, it passes nothing."""
    ridge: float = Field(default=50.0, gt=0)
    """Shrinkage towards the mean trade, in trades' worth of evidence."""
    margin: float = Field(default=0.0, ge=-1, le=1)
    """The predicted net return must be above this fraction."""


class Code(Protocol):
    """A user's code, as the config file or a program named it."""

    @property
    def digest(self) -> str:
        """Changes whenever the code does."""

    @property
    def portable(self) -> bool:
        """Whether another process can load it."""

    def load(self) -> object: ...


class Settings(SettingsModel):
    """One strategy's settings. Options are held as they were written, for their parts to check."""

    data: DataSettings = DataSettings()
    universe: UniverseSettings = UniverseSettings()
    model: ModelSettings = ModelSettings()
    portfolio: PortfolioSettings = PortfolioSettings()
    rule: RuleSettings = RuleSettings()
    exit: ExitSettings = ExitSettings()
    sizing: SizingSettings = SizingSettings()
    account: AccountSettings = AccountSettings()
    costs: CostSettings = CostSettings()
    spo: Options = Field(default={})
    guard: GuardSettings = GuardSettings()
    cooldown: CooldownSettings = CooldownSettings()
    brake: BrakeSettings = BrakeSettings()
    filter: FilterSettings = FilterSettings()
    gates: Chosen = Field(default={})
    """Gates under plugins that each buy must pass too: each name, with its options."""
    constraints: Chosen = Field(default={})
    """Constraints under plugins that the weights must meet: each name, with its options."""

    # Private, so that no input, from a request or elsewhere, can ever set it.
    _code: Mapping[str, Code] = PrivateAttr(default={})
    _perpetual: bool = PrivateAttr(default=False)

    @property
    def perpetual(self) -> bool:
        """Whether `feed.market` is perpetual. It is the service's, and no strategy's to change."""
        # Pydantic takes ten times as long to find a private attribute by its name.
        return bool((self.__pydantic_private__ or {})["_perpetual"])

    def on_market(self, perpetual: bool) -> Self:
        copy = self.model_copy()
        copy._perpetual = perpetual
        return copy

    @property
    def code(self) -> Mapping[str, Code]:
        """The plug-ins that a setting may name."""
        return self._code

    @property
    def model_code(self) -> dict[str, Code]:
        """The plug-ins that its forecasts are made by: the model, and then its features."""
        names = self.model.recipe, *self.model.features
        return {name: self._code[name] for name in names if name in self._code}

    def with_code(self, code: Mapping[str, Code]) -> Self:
        copy = self.model_copy()
        copy._code = dict(code)
        return copy

    def check_runnable(self, coins: int, forecasts: bool = True) -> None:
        """Refuse what is fine for storing data (daily bars, say) but cannot make decisions."""
        bar = self.data.bar
        steps = {"model.horizon": self.model.horizon, "model.refit": self.model.refit}
        if forecasts and (split := {key: step for key, step in steps.items() if step % bar}):
            named = " and ".join(f"{key} ({format_duration(step)})" for key, step in split.items())
            whole = (f"--set {key}={format_duration(ceil(at, bar))}" for key, at in split.items())
            raise PennantError(
                f"{named} must be a whole number of bars, and data.bar is {format_duration(bar)}; "
                f"add {' '.join(whole)}, use shorter bars of finer data, or choose another "
                "--strategy"
            )
        if not coins:
            raise PennantError("there is no coin to trade; name at least one symbol")
        if coins > MAX_BACKTEST_COINS and not self.universe.top:
            raise PennantError(
                f"{coins:,} coins is over the limit of {MAX_BACKTEST_COINS:,}; name fewer symbols, "
                "or use a strategy that has a universe.top, as with --strategy portfolio"
            )
        learned = min(coins, self.universe.top or coins)
        bars = learned * (self.model.window // bar)
        if forecasts and learned > MAX_COINS and bars > MAX_LEARNED:
            days = MAX_LEARNED // learned * bar // DAY
            shorter = f"add --set model.window={days}d, " * bool(days)
            raise PennantError(
                f"a model of {learned:,} coins would hold {bars:,} bars in memory, and the limit "
                f"is {MAX_LEARNED:,}; {shorter}raise data.bar, or name fewer symbols"
            )
        self.check_cap(coins)

    def check_live(self, coins: int) -> None:
        """Refuse more coins than a live service follows."""
        if (most := max(coins, self.universe.top or 0)) > MAX_COINS:
            raise PennantError(
                f"a live service follows at most {MAX_COINS} coins, not {most:,}; name fewer "
                "symbols, or lower universe.top"
            )

    def check_cap(self, coins: int) -> None:
        if coins * self.portfolio.max_weight < 1 - 1e-9:
            raise PennantError(
                f"portfolio.max_weight ({self.portfolio.max_weight:g}) cannot add up to 1 over "
                f"{coins} coin(s); raise it to at least 1/{coins}, or add symbols"
            )


_PAPER: dict[str, Any] = {
    "model": {
        "recipe": "paper",
        "window": "1d",
        "trees": 30,
        "depth": 10,
        "learning_rate": 0.3,
        "bins": 256,
        "min_leaf": 1,
    },
    "rule": {"up_multiple": 0.625},
    "guard": {"enabled": False},
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": _PAPER,
    # No fall exceeds 100%, so this lower threshold never binds.
    "spo": _PAPER
    | {"spo": {"enabled": True}, "rule": {"up_multiple": 0.625, "drop_multiple": 100.0}},
}
