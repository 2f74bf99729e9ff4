"""What the data settles for a run over history: its bar where none is given, and its end."""

import math
from collections.abc import Sequence

from pennant.service.config.schema import Config
from pennant.service.history import StoredHistory, choose_symbols
from pennant.service.store import IMPORTED, SIMULATED
from pennant.strategy.data.history import Frames, History
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, MINUTE
from pennant.strategy.wording import some_of, when

_RAGGED = 7 * DAY
"""Files that were saved at different times end this far apart at most."""


def with_stored_bar(
    config: Config, history: History, symbols: Sequence[str] = (), downloads: bool = False
) -> Config:
    """Where no `data.bar` is given, take the finest that all the coins can make, from a minute up.

    With `downloads`, the caller can fetch the minutes of the coins that came from an exchange.
    """
    if not history.spans() or all(map(config.gives_bar, config.strategies)):
        return config
    chosen, lengths = choose_symbols(history, symbols or config.symbols), []
    if isinstance(history, Frames):
        lengths = [history.lengths[symbol] or MINUTE for symbol in chosen]
    elif isinstance(history, StoredHistory):
        stored = history.store.series(chosen)
        lengths = [one.bar for one in stored if one.source in (IMPORTED, SIMULATED)]
        # Pairs that were fetched only for slower strategies are passed over.
        fetched = [one.bar for one in stored if one.source not in (IMPORTED, SIMULATED)]
        lengths += [min(fetched)] if fetched and not downloads else []
    return config.with_default_bar(math.lcm(MINUTE, *lengths))


def common_end(
    history: History, symbols: Sequence[str], settings: Sequence[Settings], start: int, end: int
) -> tuple[int, list[str]]:
    """Where a run must stop so that no coin is written off only because its file ends, with a note.

    A coin whose prices end shortly before the range does, when no other coin's go on for long, is
    taken for a shorter file. One whose prices end any earlier has stopped trading.
    """
    spans = {symbol: span for symbol, span in history.spans().items() if span[1]}
    own = {symbol: spans[symbol] for symbol in symbols if symbol in spans}
    if not own:
        return end, []
    first, last = min(a for a, _ in own.values()), max(b for _, b in own.values())
    ragged = min(_RAGGED, (last - first) // 4)
    # Coins do not all die at once, so the range may run past them. A lone coin shows nothing.
    reached = min(end, max(b for _, b in spans.values())) if len(spans) > 1 else end
    since = max(start + 1, reached - ragged) if last <= end + ragged else end
    dead = end - min(one.costs.sell_timeout for one in settings)
    short = {symbol: b for symbol, (_, b) in own.items() if since <= b <= dead}
    if isinstance(history, StoredHistory):  # An exchange that was asked for more had none.
        unknown = history.store.missing
        short = {s: b for s, b in short.items() if unknown(s, b, min(b + DAY, end), bar=DAY)}
    if not short:
        return end, []
    cut = min(short.values())
    named = some_of([symbol for symbol in short if short[symbol] == cut])
    return cut, [f"The prices of {named} end at {when(cut)}, and so does this result."]
