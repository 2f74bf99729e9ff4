"""How long the other coins wait for one whose missed trades do not come."""

from pennant.strategy.times import MINUTE, SECOND

NEARLY_LEVEL = 5 * SECOND
"""A coin that is no further behind the stream than this is not being waited for."""
FAILING_PATIENCE = 30 * SECOND
"""While its requests fail, by the exchange's clock."""
PATIENCE = 45 * SECOND
"""While it does not gain on the stream for any other reason, such as a request that hangs."""
SHARED_PATIENCE = 2 * MINUTE
"""In place of both while no coin is ready to go on, as under a rate limit's pause."""
_TURN = 10 * SECOND
"""When such a pause ends, the coins' requests take turns."""


class Wait:
    """The wait for one coin. A long refill that is catching up is waited for to its end."""

    def __init__(self) -> None:
        self.failing_since: int | None = None
        """The exchange's time when its requests began to fail."""
        self._began: tuple[int, int] | None = None
        """The monotonic clock and how far the coin was whole, when it last gained on the stream."""
        self._not_before = 0

    def end(self) -> None:
        self._began = None

    def has_failed_too_long(self, now: int) -> bool:
        return self.failing_since is not None and now - self.failing_since > FAILING_PATIENCE

    def is_too_long(self, whole: int, stream: int, clock: int, awaited: bool) -> bool:
        """`whole` and `stream` say how far each has come, and `clock` is the monotonic one.

        `awaited` says whether another coin is ready to go on.
        """
        if stream - whole <= NEARLY_LEVEL:
            self.end()
            return False
        if not self._began or whole - self._began[1] > clock - self._began[0]:
            self._began = clock, whole
        waited = min(clock - self._began[0], stream - whole)
        if not awaited:
            self._not_before = clock + _TURN
        if clock < self._not_before:
            return waited > SHARED_PATIENCE
        return waited > PATIENCE or self.has_failed_too_long(stream)
