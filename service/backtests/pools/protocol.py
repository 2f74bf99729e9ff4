"""What a place that runs jobs must provide."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Job = Callable[[], Iterable[Item]]
"""Work that can be pickled, and that yields its results one at a time."""


class Pool(Protocol[Item]):
    size: int
    """How many jobs run at once."""

    def start(self, job: Job[Item]) -> None:
        """Queue a job. Jobs begin in the order given."""

    def receive(self) -> Item:
        """Wait for the next result of any job, or raise what a job raised."""

    def close(self) -> None:
        """Abandon whatever is unfinished."""
