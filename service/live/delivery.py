"""What an exchange delivers to the live loop."""

from dataclasses import dataclass

from pennant.service.feeds.protocol import Batch
from pennant.service.live.ticks import Ticks


class StartOver(Exception):
    """The source has lost its place, and the loop must begin again from the journal."""


@dataclass(frozen=True)
class Delivery:
    """What is new since the last one. The fields that it shares with a `Batch` mean the same."""

    ticks: Ticks
    until: int
    now: int
    batch: Batch | None = None
    """All else that the feed has to say."""
