"""Forecasts over any range: from the cache where they are held, and from the workers elsewhere."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pennant.service.backtests.blocks import (
    Block,
    covering,
    into_servings,
    into_stretches,
    share_out,
)
from pennant.service.backtests.cache import ForecastCache
from pennant.service.backtests.fingerprint import FORECAST_CODE, BlockKeys, side_inputs
from pennant.service.backtests.fitting import fit_blocks
from pennant.service.backtests.pools.cluster import ClusterPool
from pennant.service.backtests.pools.inline import InlinePool
from pennant.service.backtests.pools.processes import ProcessPool
from pennant.service.backtests.pools.protocol import Pool
from pennant.service.backtests.settings import ComputeSettings
from pennant.service.history import load_market
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.labels import label_reach
from pennant.strategy.market import Market
from pennant.strategy.outlook import outlook_memory
from pennant.strategy.settings import Settings

_MEGABYTE = 1_000_000


def stretches(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    compute: ComputeSettings,
    start: int,
    end: int,
    progress: Progress = silent,
) -> Generator[tuple[Market, Forecasts]]:
    """Consecutive forecasts that cover [start, end), each with the bars that the engine needs."""
    blocks = covering(settings, start, end)
    plan = into_stretches(settings, blocks)
    supply = _Supply(store, settings, compute, progress, len(blocks))
    loaded = _markets(store, symbols, settings, plan, supply.keys)
    ordered: deque[_Stretch] = deque()
    try:
        progress("Forecasting", 0.0)
        for index, stretch in enumerate(plan):
            market, left = next(loaded), len(plan) - index
            supply.order(market, stretch, left)
            ordered.append(_Stretch(stretch, _copy(market, *_engine_span(settings, stretch))))
            # Order just far enough ahead that no worker waits while the engine takes its turn.
            while ordered and (
                left == 1 or len(ordered) > supply.lead or supply.has(ordered[0].blocks)
            ):
                oldest = ordered.popleft()
                for serving in into_servings(settings, oldest.blocks):
                    forecasts = supply.take(serving).between(start, end)
                    if len(forecasts.times):
                        yield oldest.market, forecasts
    finally:
        supply.close()


@dataclass(frozen=True)
class _Stretch:
    blocks: list[Block]
    market: Market


class _Supply:
    """Blocks are ordered ahead of need, arrive in any order, and are cached as they do."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        compute: ComputeSettings,
        progress: Progress,
        total: int,
    ) -> None:
        self._settings, self._compute, self._progress = settings, compute, progress
        self._cache = ForecastCache(store.root / "cache", compute.cache_megabytes * _MEGABYTE)
        self.keys = BlockKeys(settings)
        self._pool: Pool[tuple[Block, Forecasts]] | None = None
        self._awaited: dict[Block, str] = {}
        self._arrived: dict[Block, Forecasts] = {}
        self._finished, self._total = 0, total

    @property
    def lead(self) -> int:
        """How many stretches to keep on order beyond the one that is needed next."""
        return self._pool.size if self._pool and self._pool.size > 1 else 0

    def order(self, market: Market, blocks: Sequence[Block], stretches_left: int) -> None:
        for block in blocks:
            key = self.keys.key(market, block)
            if forecasts := self._cache.get(key):
                self._arrive(block, forecasts)
            else:
                self._awaited[block] = key
        if not (missing := [block for block in blocks if block in self._awaited]):
            return
        if self._pool is None:
            one_run = stretches_left == 1 and len(share_out(self._settings, missing, 2)) == 1
            self._pool = self._open_pool(1 if one_run else self._compute.processes)
        # Each run works out its window's features afresh, so runs are as long as they can be
        # without leaving a worker idle at the end.
        for run in share_out(self._settings, missing, math.ceil(self._pool.size / stretches_left)):
            span = self.keys.oldest(run[0]), run[-1].end
            sides = tuple(side_inputs(market, self._settings, *span))
            inputs = replace(_within(market, *span), side_series=sides)
            self._pool.start(partial(fit_blocks, inputs, self._settings, run, FORECAST_CODE))

    def has(self, blocks: Sequence[Block]) -> bool:
        return self._awaited.keys().isdisjoint(blocks)

    def take(self, blocks: Sequence[Block]) -> Forecasts:
        while self._pool and not self.has(blocks):
            block, forecasts = self._pool.receive()
            self._cache.put(self._awaited.pop(block), forecasts)
            self._arrive(block, forecasts)
        return Forecasts.join([self._arrived.pop(block) for block in blocks])

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _arrive(self, block: Block, forecasts: Forecasts) -> None:
        self._arrived[block] = forecasts
        self._finished += 1
        self._progress("Forecasting", self._finished / self._total)

    def _open_pool(self, processes: int) -> Pool[tuple[Block, Forecasts]]:
        if self._compute.scheduler:
            return ClusterPool(self._compute.scheduler)
        return ProcessPool(processes) if processes > 1 else InlinePool()


def _markets(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    plan: Sequence[Sequence[Block]],
    keys: BlockKeys,
) -> Iterator[Market]:
    """All that each stretch reads. A bar is loaded once, and kept while fits learn from it."""
    market, loaded = None, 0
    for blocks in plan:
        oldest, newest = _engine_span(settings, blocks)
        oldest = min(oldest, keys.oldest(blocks[0]))
        fresh = load_market(store, symbols, settings.data.bar, max(oldest, loaded), newest)
        market = _within(market, oldest, loaded).followed_by(fresh) if market else fresh
        loaded = newest
        yield market


def _engine_span(settings: Settings, blocks: Sequence[Block]) -> tuple[int, int]:
    reach = label_reach(settings) + settings.data.bar
    return blocks[0].start - outlook_memory(settings), blocks[-1].end + reach


def _within(market: Market, start: int, end: int) -> Market:
    """Like `between`, but never padded with silence, which would only be more to work through."""
    return market.between(max(start, market.first), min(end, market.end))


def _copy(market: Market, start: int, end: int) -> Market:
    """A view would keep the whole window of history in memory."""
    part = _within(market, start, end)
    columns = {name: values.copy() for name, values in part.columns.items()}
    return replace(part, columns=columns, candle=part.candle.copy())
