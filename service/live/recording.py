"""The recording process's side. It imports only the store, as the process is always running."""

from collections.abc import Mapping, Sequence

from pennant.service.live.ticks import Ticks, to_rows
from pennant.service.store import Store
from pennant.service.store.coverage import Span
from pennant.service.workers.worker import Tell


def get_ready(_: Tell) -> None:
    """Unpickling this loads all that a write needs."""


def write_ticks(
    store: Store,
    source: str,
    symbols: Sequence[str],
    ticks: Ticks,
    covers: Span,
    gaps: Mapping[str, list[Span]],
    _: Tell,
) -> None:
    rows = {s: to_rows(ticks[ticks["coin"] == coin]) for coin, s in enumerate(symbols)}
    store.record_ticks(rows, source, covers, gaps)
