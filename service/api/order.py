"""A backtest that has been checked and is ready to run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from pennant.service.api.limits import check_size
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.feed import FeedSettings
from pennant.service.config.keys import with_overrides
from pennant.service.config.schema import Config
from pennant.service.config.server import ServerSettings
from pennant.service.history import check_range, choose_symbols
from pennant.service.store import IMPORTED, SIMULATED, Store
from pennant.strategy.settings import Settings


class Order(BaseModel):
    """All that the job's process is told."""

    store_root: Path
    symbols: tuple[str, ...]
    start: int
    end: int
    settings: Settings
    compute: ComputeSettings
    feed: FeedSettings

    @classmethod
    def checked(
        cls,
        config: Config,
        store: Store,
        limits: ServerSettings,
        span: tuple[int, int],
        symbols: Sequence[str],
        overrides: Mapping[str, Any],
    ) -> Self:
        """Refuse now whatever can be known now, so that no mistake waits in the queue."""
        settings = with_overrides(config.strategy, overrides)
        symbols = choose_symbols(store, symbols or config.symbols)
        settings.check_runnable(len(symbols))
        check_size(limits, settings, len(symbols), *span)
        sources = {one.source for one in store.series() if one.symbol in symbols}
        if sources <= {IMPORTED, SIMULATED}:  # An exchange may yet supply what is lacking.
            check_range(store, symbols, settings, *span)
        return cls(
            store_root=store.root.resolve(),
            symbols=symbols,
            start=span[0],
            end=span[1],
            settings=settings,
            compute=config.compute,
            feed=config.feed,
        )
