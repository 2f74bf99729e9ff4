"""A backtest that has been checked, and all that its process needs in order to run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pennant.service.api.limits import check_length, within_memory
from pennant.service.api.overrides import requested_choice
from pennant.service.api.public_settings import public_result
from pennant.service.backtests.choice import Choice, reply
from pennant.service.backtests.extent import with_stored_bar
from pennant.service.backtests.run import Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.config.feed import FeedSettings
from pennant.service.config.schema import Config
from pennant.service.config.server import ServerSettings
from pennant.service.feeds.download import fetch_missing
from pennant.service.history import StoredHistory, check_range, choose_symbols
from pennant.service.store import IMPORTED, SIMULATED, Claim, Store, claiming
from pennant.service.workers.process import WorkerError
from pennant.service.workers.worker import Tell


@dataclass(frozen=True)
class BacktestSpec:
    store_root: Path
    symbols: tuple[str, ...]
    start: int
    end: int
    choice: Choice
    compute: ComputeSettings
    feed: FeedSettings

    @classmethod
    def checked(
        cls,
        config: Config,
        store: Store,
        limits: ServerSettings,
        span: tuple[int, int],
        names: Sequence[str],
        symbols: Sequence[str],
        overrides: Mapping[str, Any],
    ) -> Self:
        """Refuse now whatever can be known now, so that no mistake waits in the queue."""
        check_length(limits, *span)
        history = StoredHistory(store)
        config = with_stored_bar(config, history, symbols, downloads=True)
        choice = requested_choice(config, names, overrides)
        strategies = choice.strategies
        symbols = choose_symbols(history, symbols or config.symbols, strategies, span)
        sources = {one.source for one in store.series() if one.symbol in symbols}
        for strategy in strategies:
            strategy.check_runnable(len(symbols))
            if sources <= {IMPORTED, SIMULATED}:  # An exchange may yet supply what is lacking.
                check_range(history, symbols, strategy, *span)
        compute = within_memory(limits, config.compute, pools=len(strategies))
        return cls(store.root.resolve(), symbols, *span, choice, compute, config.feed)

    def run(self, tell: Tell) -> bytes:
        """The result as JSON. It tells each stage, with the finished fraction of that."""

        def progress(stage: str, done: float) -> None:
            tell((stage, min(1.0, max(0.0, done))))

        store, symbols, choice, end = Store(self.store_root), self.symbols, self.choice, self.end
        try:
            with claiming(store.root, Claim("a backtest", symbols, end)):
                strategies = choice.strategies
                fetch_missing(self.feed, store, strategies, symbols, self.start, end, progress)
                bench = Workbench.of(store, self.compute)
                outcomes = choice.run(bench, symbols, self.start, end, progress)
        except OSError as error:
            raise WorkerError(f"{error}; check the disk's free space and try again") from None
        results = [public_result(one.result, choice) for one in outcomes.values()]
        for result in results:
            result.notes.extend(f"{warning}." for warning in choice.warnings)
        return reply(results).model_dump_json().encode()
