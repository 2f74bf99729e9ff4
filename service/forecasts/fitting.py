"""A worker's job: fit a run of blocks. It is handed all that it reads, but for saved weights."""

from collections.abc import Iterator, Sequence
from itertools import chain

from pennant.service.forecasts.blocks import Block
from pennant.service.forecasts.fingerprint import STRATEGY_CODE
from pennant.strategy.data.market import Market
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.forecasting.training import SavedWeights
from pennant.strategy.forecasting.walk_forward import Refit, WalkForward, fit_times, predict
from pennant.strategy.settings import Settings


def fit_blocks(
    market: Market,
    settings: Settings,
    blocks: Sequence[Block],
    code: str,
    saved: SavedWeights | None = None,
) -> Iterator[tuple[Block, Forecasts]]:
    """`code` is the caller's `STRATEGY_CODE`, under which the results will be cached."""
    if code != STRATEGY_CODE:
        raise PennantError(
            "a worker has another version of Pennant, XGBoost or NumPy than this process, so its "
            "forecasts could differ; install the same versions everywhere and start again"
        )
    times = [fit_times(settings, *block) for block in blocks]
    models = WalkForward(market, settings, saved).fits(chain.from_iterable(times))
    held: list[Refit] = []
    for block, (*_, last) in zip(blocks, times, strict=True):
        # A refit with too little history gives no model, so this can run into a later block.
        while (not held or held[-1].fit.time < last) and (model := next(models, None)):
            held.append(model)
        yield block, predict(market, settings, held, *block)
        held = [model for model in held if model.fit.time > last]
