"""Each live strategy's universe, chosen a day before its month so that it can be followed."""

import asyncio
import logging
from collections.abc import Callable, Collection

from pennant.service.coins import identify
from pennant.service.feeds.clock import StartOver
from pennant.service.live.exchange import Exchange
from pennant.service.live.state_store import StateStore
from pennant.service.progress import Progress
from pennant.strategy.data.universe import NOTICE, Members
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.times import DAY, HOUR, MINUTE, floor, month_start, months_of

log = logging.getLogger(__name__)

_SETTLING = 5 * MINUTE
"""How long a ranking waits, so that the exchange has the last daily candle that it reads."""
_LAST_CALL = HOUR
"""Before the month, to dial and warm up in, whatever is held."""
_POLL_SECONDS = 0.25
_RETRY_SECONDS = 60


class Universes:
    def __init__(self, exchange: Exchange, state_store: StateStore, now: Callable[[], int]) -> None:
        self._exchange, self._state_store, self._now = exchange, state_store, now
        everyone = state_store.group.strategies.values()
        self._ranked = [one for one in everyone if one.settings.universe.top]
        for one in self._ranked:
            own = state_store.state.strategies[one.name]
            # They may have been chosen before an upgrade that added one to `not_coins.toml`.
            if any(pair.kind for pair in identify(self.coins(one.name), {}).values()):
                own.members, own.warm = {}, False
        self._progress: tuple[str, float] = "Choosing its coins", 0
        self.error: str | None = None

    def coins(self, name: str) -> set[str]:
        """The coins to follow: this month's, the next one's once known, and yesterday's."""
        members = self._state_store.state.strategies[name].members
        months = [month for month in members if month >= month_start(self._now() - DAY)]
        return {coin for month in months or sorted(members)[-1:] for coin in members[month]}

    async def members(self, strategy: Strategy, progress: Progress) -> Members:
        """Should a new month's not be had in time, the last month's coins stay."""
        while True:
            members, now = self._state_store.state.strategies[strategy.name].members, self._now()
            if members and (month_start(now) in members or self.error):
                ahead = months_of(last := max(members), now + 365 * DAY)
                return dict.fromkeys(ahead, members[last]) | dict(members)
            if self.error:
                raise PennantError(self.error)
            progress(*self._progress)
            await asyncio.sleep(_POLL_SECONDS)

    async def run(self, followed: Collection[str]) -> None:
        while self._ranked:
            now = self._now()
            end = now + NOTICE - _SETTLING
            if due := [one for one in self._ranked if self._is_due(one.name, end)]:
                await self._choose(due, floor(now, DAY), end, followed)
            await asyncio.sleep(_RETRY_SECONDS if self.error else 4 * _POLL_SECONDS)

    def _is_due(self, name: str, end: int) -> bool:
        """Choose for a new month, and again once a coin that went unranked has its candles."""
        own = self._state_store.state.strategies[name]
        back = set(own.unranked) - self._exchange.lacking.keys()
        return bool(back) or month_start(end - 1) not in own.members

    async def _choose(
        self, due: list[Strategy], start: int, end: int, followed: Collection[str]
    ) -> None:
        def report(stage: str, done: float) -> None:
            self._progress = stage, done

        try:
            found = await self._exchange.universe(due, start, end, report)
        except PennantError as error:
            if not self.error:
                log.warning("The universe could not be chosen; trying each minute: %s", error)
            self.error = f"the universe could not be chosen: {error}"
            return
        self.error, needed, unranked = None, [], sorted(self._exchange.lacking)
        for name, members in found.items():
            own = self._state_store.state.strategies[name]
            before, own.members = own.members, members
            if (this := month_start(start)) in before and own.unranked != unranked:
                # It decides again, now that these have their place in this month's universe.
                own.left_out = sorted({*members[this]} - {*before[this]} | {*own.left_out})
            own.unranked = unranked
            changed = [month for month in members if members[month] != before.get(month)]
            if changed and (before or not self.coins(name) <= set(followed)):
                needed.append(max(changed) if before else 0)
            log.info("Chose %s  [%s]", ", ".join(members[max(members)]) or "no coin", name)
        self._state_store.commit(always=True)
        if needed:
            # No trade is read while the link is dialled, so an exit would be late.
            while self._state_store.state.is_watching and self._now() < min(needed) - _LAST_CALL:
                await asyncio.sleep(_POLL_SECONDS)
            raise StartOver("There are new coins to follow")
