"""What the user says where a file cannot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

from pennant.service.store.side_tables import Stamp


@dataclass(frozen=True)
class Options:
    bar: int | None = None
    """`data.bar` if it is given, to say when candles are too long to make it."""
    symbol: str | None = None
    market: str | None = None
    """`spot` or `perpetual`, whatever the files say."""
    only: tuple[str, ...] = ()
    """If any, the other symbols are left out."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a role such as `price`: a column's name, its number from 1, or `none`."""
    timezone: tzinfo | None = None
    date_order: str | None = None
    decimal: str | None = None
    sides: str | None = None
    """Whose side the file gives: `taker` or `maker`."""
    candle_length: int | None = None
    encoding: str = "utf-8"
    skip_bad_rows: bool = False
    keeps_untraded: bool = False
    """Take candles with no volume at all for a halted coin's, and not for an index."""

    series: str | None = None
    """Read the files as the side series of this name, not as prices."""
    delay: int = 0
    stamp: Stamp | None = None
    all_coins: bool = False
    replace: bool = False
