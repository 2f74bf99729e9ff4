"""Which strategies run, and which of them must move in step."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pennant.service.coins import identify, without_excluded
from pennant.service.config.schema import LIVE_SYMBOLS, Config
from pennant.service.config.unread import settings_or_defaults
from pennant.service.patience import load_patiently
from pennant.service.state.live_state import LiveState
from pennant.strategy.errors import PennantError
from pennant.strategy.gates.brake import Brake
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plugin import blamed
from pennant.strategy.risk_settings import RiskSettings
from pennant.strategy.rules.rule import Rule
from pennant.strategy.settings import PORTFOLIO, GuardSettings, Settings
from pennant.strategy.symbols import check_one_quote
from pennant.strategy.trading.book import Book
from pennant.strategy.view import View


class Closing(Rule):
    """Stands in for a strategy that was switched off while it held something."""

    def lookback(self, settings: Settings) -> int:
        return 0

    def decide(self, view: View) -> Mapping[str, float]:
        return {}


@dataclass(frozen=True)
class StrategyGroup:
    strategies: dict[str, Strategy]
    capital: dict[str, float]
    """The shares of the portfolio. A strategy that has lost its share stays until it has sold."""

    @classmethod
    def of(cls, config: Config, state: LiveState) -> "StrategyGroup":
        strategies = {one.name: one for one in enabled(config)}
        for own in state.strategies.values():
            for name in sorted(_traders(own.books.published) - strategies.keys()):
                data = settings_or_defaults(config, name).data
                settings = Settings(data=data, guard=GuardSettings(enabled=False))
                strategies[name] = Strategy.of(settings, name, Closing())
        left = sorted(_traders(state.strategies[PORTFOLIO].books.published))
        return cls(strategies, dict.fromkeys(left, 0.0) | config.capital)

    @property
    def groups(self) -> list["StrategyGroup"]:
        """The groups that move apart. Only strategies that share an account move together."""
        alone = [
            StrategyGroup({n: s}, {}) for n, s in self.strategies.items() if n not in self.capital
        ]
        return alone + [self.only(list(self.capital))] * bool(self.capital)

    @property
    def names(self) -> list[str]:
        """The names of the states that it moves: its strategies', and the portfolio's."""
        return [*self.strategies, *[PORTFOLIO] * bool(self.capital)]

    def brake(self, name: str, risk: RiskSettings) -> Brake | None:
        """A strategy's brake, which follows the portfolio's scale if the strategy has capital."""
        scale = risk.scale if self.capital.get(name) else 1.0
        return Brake.of(self.strategies[name].settings, scale)

    def only(self, names: Sequence[str]) -> "StrategyGroup":
        capital = {name: share for name, share in self.capital.items() if name in names}
        return StrategyGroup({name: self.strategies[name] for name in names}, capital)


def enabled(config: Config) -> list[Strategy]:
    """Refuses settings that no strategy could run on."""
    names = [name for name, entry in config.strategies.items() if entry.enabled]
    if not names:
        raise PennantError("every strategy has enabled: false; switch one on under strategies")
    for name in config.signals.webhook_strategies:
        if name not in (known := [*config.strategies, PORTFOLIO]):
            raise PennantError(
                f"signals.webhook_strategies names {name[:40]!r}; there are {', '.join(known)}"
            )
    return [_tried(config.settings_of(name), name) for name in names]


def live_symbols(config: Config) -> tuple[str, ...]:
    """Return the coins to follow besides the universes, and refuse settings that cannot run live.

    They are the named coins or, if a strategy ranks no universe, the default ones.
    """
    strategies = enabled(config)
    unranked = [one for one in strategies if not one.settings.universe.top]
    symbols = config.symbols or (LIVE_SYMBOLS if unranked else ())
    check_one_quote(symbols)
    symbols = without_excluded(identify(symbols, {}), unranked)
    for strategy in strategies:
        strategy.settings.check_live(len(symbols))
        strategy.check_runnable(len(symbols) or strategy.settings.universe.top or 0)
    return symbols


def _tried(settings: Settings, name: str) -> Strategy:
    """The strategy, once its plug-ins have answered all that depends on the settings alone.

    The event loop asks those questions too, and there a plug-in that hung would stop every exit.
    """
    who = f"a plug-in of {name}"

    def build() -> Strategy:
        strategy = Strategy.of(settings, name)
        with blamed(who):
            _ = strategy.longest_hold, strategy.data_start(0)
        return strategy

    if not settings.code:
        return Strategy.of(settings, name)
    return load_patiently(who, build)


def settings_digest(strategy: Strategy, symbols: Sequence[str]) -> str:
    """A digest of all that its books depend on, but for the prices."""
    return hashlib.sha256(f"{strategy.digest}{tuple(symbols)}".encode()).hexdigest()[:16]


def _traders(book: Book) -> set[str]:
    return {*(position.strategy for position in book.positions), *book.bids}
