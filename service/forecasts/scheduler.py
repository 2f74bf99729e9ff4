"""Forecasts over any range: from the cache where they are held, and from the workers elsewhere."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path

from pennant.service.config.compute import ComputeSettings
from pennant.service.forecasts.blocks import Block, covering, into_batches, into_chunks, share_out
from pennant.service.forecasts.cache import ForecastCache, WeightsOnDisk
from pennant.service.forecasts.fingerprint import STRATEGY_CODE, BlockKeys, check_code, side_inputs
from pennant.service.progress import Progress
from pennant.service.workers.fork import may_fork
from pennant.service.workers.pools import ClusterPool, Crew, InlinePool, Pool, ProcessPool
from pennant.strategy.data.history import History
from pennant.strategy.data.market import Market
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.labels import label_lookahead
from pennant.strategy.forecasting.spo import spo_of
from pennant.strategy.forecasting.walk_forward import Refit, WalkForward, fit_times, predict
from pennant.strategy.settings import Settings
from pennant.strategy.times import ceil

_UNFORECAST_BARS = 20_000
_BRIEF_BLOCKS = 60


def bar_stream(
    history: History,
    symbols: Sequence[str],
    bar: int,
    span: tuple[int, int],
    lookback: int,
    progress: Progress,
) -> Generator[tuple[Market, Forecasts]]:
    """Give the span's bars with blank forecasts, for strategies that need no model."""
    (start, end), length = span, _UNFORECAST_BARS * bar
    firsts = range(ceil(start, bar), end, length)
    window = _Window(history, symbols, bar)
    for first in firsts:
        market = window.over(first - lookback, min(first + length, end) + bar)
        progress("Trading", (first - start) / (end - start))
        yield market, Forecasts.blank(market.symbols, bar, first, min(first + length, end))


class ForecastScheduler:
    """Orders one model's blocks ahead of need. They arrive in any order, and are then cached."""

    def __init__(
        self,
        data_folder: Path,
        settings: Settings,
        compute: ComputeSettings,
        progress: Progress,
        crew: Crew | None,
    ) -> None:
        self._settings, self._compute, self._progress = settings, compute, progress
        if limit := compute.cache_megabytes * 1_000_000:
            with suppress(OSError):  # The cache says so itself if it cannot be written.
                data_folder.mkdir(exist_ok=True)
        self._cache, self._keys = ForecastCache(data_folder / "cache", limit), BlockKeys(settings)
        self._saved = WeightsOnDisk(data_folder, settings) if limit else None
        self._crew = crew
        self._pool: Pool[tuple[Block, Forecasts]] | None = None
        self._awaited: dict[Block, str] = {}
        self._arrived: dict[Block, Forecasts] = {}
        self._finished = self._total = 0

    def stream(
        self, history: History, symbols: Sequence[str], span: tuple[int, int], lookback: int
    ) -> Generator[tuple[Market, Forecasts]]:
        """Give the span's forecasts in order, each with the bars from `lookback` before them."""
        settings, blocks = self._settings, covering(self._settings, *span)
        plan, self._total = into_batches(settings, blocks), len(blocks)
        lookahead = label_lookahead(settings) + settings.data.bar
        spans = [(batch[0].start - lookback, batch[-1].end + lookahead) for batch in plan]
        window = _Window(history, symbols, settings.data.bar)
        ordered: deque[tuple[list[Block], Market]] = deque()
        try:
            self._progress("Forecasting", 0.0)
            for index, (batch, (first, end)) in enumerate(zip(plan, spans, strict=True)):
                # While all is cached, the bars that the models learn from are only passed through.
                oldest = self._keys.oldest(batch[0]) if self._pool else self._keys.unseen(batch[0])
                self._look_up(window.over(min(first, oldest), end), batch)
                left, missing = len(plan) - index, [one for one in batch if one in self._awaited]
                if missing:
                    oldest = min(first, self._keys.oldest(batch[0]))
                    self._order(window.over(oldest, end), missing, left)
                ordered.append((batch, window.copied(first, forget=not self._pool)))
                # Order just far enough ahead that no worker waits while the engine takes its turn.
                lead = self._pool.size if self._pool and self._pool.size > 1 else 0
                while ordered and (left == 1 or len(ordered) > lead or self._has(ordered[0][0])):
                    due, bars = ordered.popleft()
                    for chunk in into_chunks(settings, due):
                        if len((forecasts := self._take(chunk, bars.symbols).between(*span)).times):
                            yield bars, forecasts
        finally:
            if self._pool:
                self._pool.close()

    def _look_up(self, market: Market, blocks: Sequence[Block]) -> None:
        for block in blocks:
            key = self._keys.key(market, block)
            if forecasts := self._cache.get(key):
                self._arrive(block, forecasts)
            else:
                self._awaited[block] = key

    def _order(self, market: Market, missing: Sequence[Block], batches_left: int) -> None:
        if self._pool is None:
            one_run = batches_left == 1 and len(share_out(self._settings, missing, 2)) == 1
            alone = one_run or self._is_brief(len(market.symbols))
            self._pool = self._open_pool(1 if alone else self._compute.processes)
        # Each run works out its window's features afresh, so runs are as long as they can be
        # without leaving a worker idle at the end.
        for run in share_out(self._settings, missing, math.ceil(self._pool.size / batches_left)):
            span = self._keys.oldest(run[0]), run[-1].end
            sides = tuple(side_inputs(market, self._settings, *span))
            inputs = replace(market.within(*span), side_series=sides)
            self._pool.start(
                partial(fit_blocks, inputs, self._settings, run, STRATEGY_CODE, self._saved)
            )

    def _has(self, blocks: Sequence[Block]) -> bool:
        return self._awaited.keys().isdisjoint(blocks)

    def _take(self, blocks: Sequence[Block], symbols: tuple[str, ...]) -> Forecasts:
        while self._pool and not self._has(blocks):
            block, forecasts = self._pool.receive()
            self._cache.put(self._awaited.pop(block), forecasts)
            self._arrive(block, forecasts)
        return Forecasts.join([self._arrived.pop(block).among(symbols) for block in blocks])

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
        if processes == 1 or not portable:
            return InlinePool()
        if may_fork.get() and self._settings.model.recipe != "volatility":
            import_module("xgboost")  # Once, for all the workers.
        return ProcessPool(processes, self._crew)


class _Window:
    """A moving span of a history. Most bars are loaded once, and kept while they are wanted."""

    def __init__(self, history: History, symbols: Sequence[str], bar: int) -> None:
        self._load = partial(history.market, symbols, bar)
        self._market: Market | None = None
        self._start = self._end = 0

    def over(self, start: int, end: int) -> Market:
        # Joining holds the bars twice for a moment, which is not worth it to keep only a few.
        if self._market is None or 4 * (self._end - start) < end - start:
            market = self._load(start, end)
        else:
            market = self._market.within(start, self._end)
            if start < self._start:
                market = self._load(start, self._start).followed_by(market)
            if end > self._end:
                market = market.followed_by(self._load(self._end, end))
        self._market, self._start, self._end = market, start, end
        return market

    def copied(self, start: int, forget: bool) -> Market:
        """A copy from `start` on, since a view would keep the earlier bars in memory."""
        assert self._market is not None
        part = self._market.within(start, self._end)
        if len(part) < len(self._market):
            columns = {name: values.copy() for name, values in part.columns.items()}
            part = replace(part, columns=columns, candle=part.candle.copy())
        if forget:
            self._market, self._start = part, start
        return part


def fit_blocks(
    market: Market,
    settings: Settings,
    blocks: Sequence[Block],
    code: str,
    saved: WeightsOnDisk | None = None,
) -> Iterator[tuple[Block, Forecasts]]:
    """A worker's job: fit a run of blocks, to be cached under the caller's `STRATEGY_CODE`."""
    check_code(code)
    times = [fit_times(settings, *block) for block in blocks]
    models = WalkForward(market, settings, saved).fits(chain.from_iterable(times))
    held: list[Refit] = []
    for block, (*_, last) in zip(blocks, times, strict=True):
        # A refit with too little history gives no model, so this can run into a later block.
        while (not held or held[-1].fit.time < last) and (model := next(models, None)):
            held.append(model)
        yield block, predict(market, settings, held, *block).without_unknown()
        held = [model for model in held if model.fit.time > last]
