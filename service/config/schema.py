"""Everything that `config.yaml` can hold."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from pennant.service.api.settings import ServerSettings
from pennant.service.backtests.settings import ComputeSettings
from pennant.service.feeds.settings import FeedSettings
from pennant.service.live.settings import SignalSettings, StoreSettings
from pennant.service.tuning.settings import TuneSettings
from pennant.strategy.settings import MAX_COINS, Settings
from pennant.strategy.settings_model import Symbol
from pennant.strategy.times import MINUTE

LIVE_SYMBOLS = ("BNBUSDT", "BTCUSDT", "ETHUSDT", "SOLUSDT", "XRPUSDT")


class Config(Settings):
    symbols: tuple[Symbol, ...] = Field(default=(), max_length=MAX_COINS)
    """Coins to trade. Empty: all that are stored, or BTC, ETH, SOL, XRP and BNB when live."""
    feed: FeedSettings = FeedSettings()
    signals: SignalSettings = SignalSettings()
    store: StoreSettings = StoreSettings()
    server: ServerSettings = ServerSettings()
    compute: ComputeSettings = ComputeSettings()
    tune: TuneSettings = TuneSettings()

    @property
    def strategy(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})

    @field_validator("symbols", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str):
            return [part for part in value.split(",") if part.strip()]
        return () if value is None else value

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
