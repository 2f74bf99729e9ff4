"""What must be ready before the first decision."""

import gc
from collections.abc import Sequence
from functools import cache
from importlib import import_module

import numpy as np
from pennant.strategy.outlook import Outlook

from pennant.service.backtests.run import stretches
from pennant.service.config.compute import ComputeSettings
from pennant.service.history import stored_ticks
from pennant.service.store import Store
from pennant.service.workers.worker import Tell
from pennant.strategy import portfolio
from pennant.strategy.arrays import rows_since
from pennant.strategy.engine import Books, Engine, warm_up_start
from pennant.strategy.market import Market
from pennant.strategy.settings import Settings
from pennant.strategy.tape import Tape
from pennant.strategy.times import ceil


def paper_books(
    store: Store,
    symbols: Sequence[str],
    settings: Settings,
    compute: ComputeSettings,
    last: int,
    tell: Tell,
) -> Books:
    """The paper trades that the gates read, as of the decision at `last`. Tells its progress."""
    engine, bar = Engine(settings, Books(last + 1)), settings.data.bar
    if not any(one.symbol in symbols and one.first < last for one in store.series()):
        return engine.books
    ticks, first = stored_ticks(store, symbols, bar), warm_up_start(settings, last + 1)
    for market, forecasts in stretches(
        store, symbols, settings, compute, first, last + 1, lambda _, done: tell(done)
    ):
        if len(forecasts.times):
            until = min(int(forecasts.times[-1]) + bar, last)
            for _ in engine.run(Outlook(market, forecasts, settings), Tape(market, ticks), until):
                pass
    return engine.books


def first_forecast(market: Market, settings: Settings, now: int) -> int:
    """When the best-known coin will have enough history, if trading goes on from `now`."""
    model = settings.model
    prices = market.prices(market.first, market.end, settings.data.stale_after)
    # A label needs a whole horizon with no outage. The first bars have no volatility to learn by.
    unbroken = rows_since(np.isnan(np.vstack([np.full_like(prices[:1], np.nan), prices])))
    lead = market.count(model.horizon) + 2
    labelled, waiting = (unbroken > lead).sum(axis=0), np.maximum(lead - unbroken[-1:], 0)
    lacking = max(model.min_history + int((waiting - labelled).min(initial=lead)) * market.bar, 1)
    return ceil(now + lacking, model.refit) + model.delay


@cache
def load_libraries(coins: int) -> None:
    """Pay for the lazy imports now, and not at the first buy."""
    import_module("xgboost")
    portfolio.solve(np.zeros(coins), np.eye(coins), 1.0)
    # A full collection would walk every object of these libraries, and stall an exit meanwhile.
    gc.freeze()
