"""Forecasts over any range: from the cache where they are held, and from the workers elsewhere."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pennant.service.config.compute import ComputeSettings
from pennant.service.forecasts.blocks import (
    Block,
    covering,
    into_batches,
    into_chunks,
    share_out,
)
from pennant.service.forecasts.cache import ForecastCache
from pennant.service.forecasts.fingerprint import STRATEGY_CODE, BlockKeys, side_inputs
from pennant.service.forecasts.fitting import fit_blocks
from pennant.service.progress import Progress, silent
from pennant.service.workers.cluster import ClusterPool
from pennant.service.workers.pools import Crew, InlinePool, Pool, ProcessPool
from pennant.strategy.data.history import History
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.labels import label_lookahead
from pennant.strategy.forecasting.spo import spo_of
from pennant.strategy.forecasting.training import SavedWeights
from pennant.strategy.settings import Settings
from pennant.strategy.times import ceil

_UNFORECAST_BARS = 20_000
_BRIEF_BLOCKS = 60


def forecast_stream(
    history: History,
    cache: ForecastCache,
    symbols: Sequence[str],
    settings: Settings,
    compute: ComputeSettings,
    span: tuple[int, int],
    lookback: int,
    progress: Progress = silent,
    saved: SavedWeights | None = None,
    crew: Crew | None = None,
) -> Generator[tuple[Market, Forecasts]]:
    """Consecutive forecasts that cover the span, each with the bars from `lookback` before them."""
    blocks = covering(settings, *span)
    plan = into_batches(settings, blocks)
    scheduler = ForecastScheduler(cache, settings, compute, progress, len(blocks), saved, crew)
    lookahead = label_lookahead(settings) + settings.data.bar
    spans = [(batch[0].start - lookback, batch[-1].end + lookahead) for batch in plan]
    wanted = [
        (min(a, scheduler.keys.oldest(batch[0])), b)
        for batch, (a, b) in zip(plan, spans, strict=True)
    ]
    loaded = _markets(history, symbols, settings.data.bar, wanted)
    ordered: deque[_Batch] = deque()
    try:
        progress("Forecasting", 0.0)
        for index, (batch, market) in enumerate(zip(plan, loaded, strict=True)):
            scheduler.order(market, batch, left := len(plan) - index)
            ordered.append(_Batch(batch, _copy(market, *spans[index])))
            # Order just far enough ahead that no worker waits while the engine takes its turn.
            while ordered and (
                left == 1 or len(ordered) > scheduler.lead or scheduler.has(ordered[0].blocks)
            ):
                oldest = ordered.popleft()
                for chunk in into_chunks(settings, oldest.blocks):
                    if len((forecasts := scheduler.take(chunk).between(*span)).times):
                        yield oldest.market, forecasts
    finally:
        scheduler.close()


def bar_stream(
    history: History,
    symbols: Sequence[str],
    bar: int,
    span: tuple[int, int],
    lookback: int,
    progress: Progress = silent,
) -> Generator[tuple[Market, Forecasts]]:
    """The same for strategies that need no model, with nothing forecast."""
    (start, end), length = span, _UNFORECAST_BARS * bar
    firsts = range(ceil(start, bar), end, length)
    spans = [(first - lookback, min(first + length, end) + bar) for first in firsts]
    for first, market in zip(firsts, _markets(history, symbols, bar, spans), strict=True):
        progress("Trading", (first - start) / (end - start))
        yield market, Forecasts.blank(market.symbols, bar, first, min(first + length, end))


@dataclass(frozen=True)
class _Batch:
    blocks: list[Block]
    market: Market


class ForecastScheduler:
    """Blocks are ordered ahead of need, arrive in any order, and are cached as they do."""

    def __init__(
        self,
        cache: ForecastCache,
        settings: Settings,
        compute: ComputeSettings,
        progress: Progress,
        total: int,
        saved: SavedWeights | None,
        crew: Crew | None,
    ) -> None:
        self._settings, self._compute, self._progress = settings, compute, progress
        self._cache, self._saved, self._crew = cache, saved, crew
        self.keys = BlockKeys(settings)
        self._pool: Pool[tuple[Block, Forecasts]] | None = None
        self._awaited: dict[Block, str] = {}
        self._arrived: dict[Block, Forecasts] = {}
        self._finished, self._total = 0, total

    @property
    def lead(self) -> int:
        """How many batches to keep on order beyond the one that is needed next."""
        return self._pool.size if self._pool and self._pool.size > 1 else 0

    def order(self, market: Market, blocks: Sequence[Block], batches_left: int) -> None:
        for block in blocks:
            key = self.keys.key(market, block)
            if forecasts := self._cache.get(key):
                self._arrive(block, forecasts)
            else:
                self._awaited[block] = key
        if not (missing := [block for block in blocks if block in self._awaited]):
            return
        if self._pool is None:
            one_run = batches_left == 1 and len(share_out(self._settings, missing, 2)) == 1
            alone = one_run or self._is_brief(len(market.symbols))
            self._pool = self._open_pool(1 if alone else self._compute.processes)
        # Each run works out its window's features afresh, so runs are as long as they can be
        # without leaving a worker idle at the end.
        for run in share_out(self._settings, missing, math.ceil(self._pool.size / batches_left)):
            span = self.keys.oldest(run[0]), run[-1].end
            sides = tuple(side_inputs(market, self._settings, *span))
            inputs = replace(market.within(*span), side_series=sides)
            self._pool.start(
                partial(fit_blocks, inputs, self._settings, run, STRATEGY_CODE, self._saved)
            )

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

    def _is_brief(self, coins: int) -> bool:
        """Whether starting workers, which were not asked for, would take longer than the fits."""
        is_plain = self._settings.model.recipe == "volatility" and not spo_of(self._settings)
        return is_plain and not self._compute.workers and coins * self._total <= _BRIEF_BLOCKS

    def _open_pool(self, processes: int) -> Pool[tuple[Block, Forecasts]]:
        portable = all(code.portable for code in self._settings.code.values())
        if self._compute.scheduler and portable:
            return ClusterPool(self._compute.scheduler)
        return ProcessPool(processes, self._crew) if processes > 1 and portable else InlinePool()


def _markets(
    history: History, symbols: Sequence[str], bar: int, spans: Sequence[tuple[int, int]]
) -> Iterator[Market]:
    """The bars of each span in turn. A bar is loaded once, and kept while it is wanted."""
    market, loaded = None, 0
    for oldest, newest in spans:
        fresh = history.market(symbols, bar, max(oldest, loaded), newest)
        market = market.within(oldest, loaded).followed_by(fresh) if market else fresh
        loaded = newest
        yield market


def _copy(market: Market, start: int, end: int) -> Market:
    """A view would keep the whole window of history in memory."""
    part = market.within(start, end)
    columns = {name: values.copy() for name, values in part.columns.items()}
    return replace(part, columns=columns, candle=part.candle.copy())
