"""One line of the check's report."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "fault"]
    """The service runs in spite of a warning. A fault stops it, or spoils its signals."""
    topic: str
    text: str
    """Unless all is well: what is wrong, and what to do."""


Report = Callable[[Finding], None]
