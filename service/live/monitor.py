"""The live service's vital signs, read off its parts for `condition` to judge."""

import time
from collections.abc import Iterable

from pennant.service.journal.disk import disk_check
from pennant.service.live.clock import Clock
from pennant.service.live.condition import (
    Vitals,
    feed_check,
    journal_check,
    live_condition,
    model_check,
    on_time,
    unread,
)
from pennant.service.live.exchange import Exchange
from pennant.service.live.exits import ExitPath
from pennant.service.live.runner import Runner
from pennant.service.live.state_store import StateStore
from pennant.service.publishing.health import StrategyHealth
from pennant.service.publishing.publisher import Context
from pennant.service.state.strategy_group import catches_up
from pennant.strategy.checks import Check, yes_no

_LABELS = {"side_series": "external data", "plug_in": "plug-in"}


class Monitor:
    def __init__(
        self,
        exchange: Exchange,
        state_store: StateStore,
        exits: ExitPath,
        clock: Clock,
        context: Context,
    ) -> None:
        self._exchange = exchange
        self._state_store, self._exits, self.clock, self._context = (
            state_store,
            exits,
            clock,
            context,
        )
        self.disk = disk_check(context.store.root)
        self.fault: str | None = None
        """Why no price will come again."""
        self.on_trial = context.keep_edit is not None

    @property
    def must_stay_up(self) -> bool:
        """Clients hold a position or a bid, or a sell may not have reached them or the disk."""
        state_store, now = self._state_store, self.clock.now()
        return not self.on_trial and bool(
            self._context.journal.error
            or any(
                strategy_state.held
                or state_store.announcer.orders(name, now)
                or strategy_state.standing_bids(now)
                for name, strategy_state in state_store.state.strategies.items()
            )
        )

    @property
    def unavailable(self) -> dict[str, str]:
        """The coins that may not be bought for now, and why. What follows a colon is detail."""
        news, lacking = self._exits.news, self._exchange.lacking
        return (
            {symbol: f"its candles cannot be fetched: {why}" for symbol, why in lacking.items()}
            | {s: f"its trades cannot be fetched: {why}" for s, why in news.stalled.items()}
            | dict.fromkeys(self._state_store.state.halted, "the exchange has halted its trading")
            | dict.fromkeys(news.dropped, "it is gone from the exchange")
        )

    def unread(self, held: Iterable[str]) -> str | None:
        """Why a line of these coins could be crossed unseen. A halted coin has no trades to see."""
        return unread(
            self._exits.news, [s for s in held if s not in self._state_store.state.halted]
        )

    def vetoes(self, runner: Runner, close: int, catching_up: bool = False) -> list[Check]:
        """What stands in the way of its buys at that close, besides its gates."""
        config, exits, strategy = self._context.config(), self._exits, runner.strategy
        self.clock.notice_sleep(config.signals.max_lag)
        now, news = self.clock.now(), exits.news
        lag = max((late for s, late in news.lateness.items() if s in runner.symbols), default=0)
        checks = [
            feed_check(config, exits.lag(now) if catching_up else lag),
            self.disk,
            journal_check(self._context.journal),
        ]
        if not catching_up:
            # Such a rule would say the same now, so a quick restart need not cost it its close.
            checks.insert(
                0, on_time(config, close, now, 0 if catches_up(strategy) else exits.started)
            )
        if fits := runner.fits:
            if catches_up(strategy):
                checks.append(model_check(strategy.settings, fits, close, now))
            causes = {"side_series": fits.leak, "plug_in": runner.standing.failure}
            checks += [yes_no(n, False, cause, _LABELS[n]) for n, cause in causes.items() if cause]
        return checks

    def condition(self, runner: Runner) -> StrategyHealth:
        now, exits, standing = self.clock.now(), self._exits, runner.standing
        held = self._state_store.state.strategies[runner.strategy.name].held
        since = standing.deciding_since
        vitals = Vitals(
            now,
            exits.lag(now) if exits.started else None,
            exits.news,
            self.disk,
            self._context.journal,
            self.fault,
            self.unread(symbol for position in held for symbol in position.symbols),
            time.monotonic() - since if since else 0,
        )
        return live_condition(self._context.config(), runner, vitals)
