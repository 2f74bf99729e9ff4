"""A backtest over the store, streamed so that memory does not grow with the range."""

from collections.abc import Callable, Sequence
from contextlib import closing

from pennant.service.backtests.forecasting import stretches
from pennant.service.backtests.settings import ComputeSettings
from pennant.service.history import check_range, choose_symbols, stored_ticks
from pennant.service.progress import Progress, silent
from pennant.service.store import Store
from pennant.strategy.backtest import Backtest
from pennant.strategy.engine import warm_up_start
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.forecasts import Forecasts
from pennant.strategy.results.result import Result
from pennant.strategy.settings import Settings
from pennant.strategy.times import iso

__all__ = ["run_backtest", "stretches"]


def run_backtest(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    compute: ComputeSettings,
    start: int,
    end: int,
    progress: Progress = silent,
    on_forecasts: Callable[[Forecasts], None] | None = None,
) -> Result:
    """Empty `symbols` means all that are stored."""
    symbols = choose_symbols(store, symbols)
    settings.check_runnable(len(symbols))
    check_range(store, symbols, settings, start, end)
    backtest = Backtest(settings, symbols, start, end)
    ticks = stored_ticks(store, symbols, settings.data.bar)
    first = warm_up_start(settings, start)
    with closing(stretches(store, symbols, settings, compute, first, end, progress)) as parts:
        for market, forecasts in parts:
            backtest.add(market, forecasts, ticks)
            if on_forecasts:
                on_forecasts(forecasts.between(start, end))
    if not backtest.decided:
        raise PennantError(
            f"no coin had a fresh price and enough history from {iso(start)} to {iso(end)}; "
            "`pennant data` shows what the store covers"
        )
    return backtest.result()
