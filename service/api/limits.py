"""How large a backtest the API accepts, and how much of the machine it may then use."""

import asyncio
import time
from contextlib import suppress

import psutil

from pennant.service.config.compute import ComputeSettings
from pennant.service.config.server import ServerSettings
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, SECOND, format_duration

MAX_BODY_BYTES = 64 * 1024

_ELSEWHERE = "or run `pennant backtest`, which has no such limit"
_GIGABYTE = 1_000_000_000
_LOOK_SECONDS = 0.25


def check_length(limits: ServerSettings, start: int, end: int) -> None:
    if end - start > limits.max_range:
        raise PennantError(
            f"the range spans {(end - start) / DAY:,.0f} days and the limit is "
            f"{format_duration(limits.max_range)} (server.max_range); shorten it, raise the "
            f"limit, {_ELSEWHERE}"
        )


def within_memory(limits: ServerSettings, compute: ComputeSettings, pools: int) -> ComputeSettings:
    """A worker on each of many cores would pass the limit on the smallest job."""
    most = max(1, int(limits.max_memory_gb / pools))
    return compute.model_copy(update={"workers": compute.workers or min(compute.processes, most)})


class Meter:
    """What a process and all its descendants use, as the system counts it."""

    def __init__(self, pid: int) -> None:
        self._pid, self._began = pid, time.monotonic()
        self._seconds: dict[psutil.Process, float] = {}
        """Of processor time. A worker that has ended keeps its last count."""

    async def until_over(self, limits: ServerSettings) -> str:
        """Returns once a limit is passed, with the cause and the way out."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            memory = await asyncio.to_thread(self._look)
            if memory > limits.max_memory_gb * _GIGABYTE:
                return (
                    f"the backtest was stopped at {memory / _GIGABYTE:,.2f} GB of memory, with its "
                    f"workers, and the limit is {limits.max_memory_gb:g} GB "
                    "(server.max_memory_gb); use fewer symbols or compute.workers, a longer "
                    f"data.bar or a shorter model.window, raise the limit, {_ELSEWHERE}"
                )
            # One that hangs, or waits on a cluster, uses no processor here and still has the turn.
            spent = {
                "on the clock": time.monotonic() - self._began,
                "of processor time, with its workers": sum(self._seconds.values()),
            }
            for measure, seconds in spent.items():
                if seconds * SECOND > limits.max_work:
                    return (
                        f"the backtest was stopped at its limit of "
                        f"{format_duration(limits.max_work)} {measure} (server.max_work); use a "
                        "shorter range, fewer symbols or a smaller model, raise the limit, "
                        f"{_ELSEWHERE}. Finished forecasts stay in the cache"
                    )

    def kill(self) -> None:
        """A worker whose plug-in holds the GIL would not notice that its parent has gone."""
        for process in list(self._seconds):
            with suppress(psutil.Error):
                process.kill()

    def _look(self) -> int:
        """Gives the resident bytes."""
        memory = 0
        with suppress(psutil.Error):
            root = psutil.Process(self._pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error):
                    times = process.cpu_times()
                    self._seconds[process] = times.user + times.system
                    memory += process.memory_info().rss
        return memory
