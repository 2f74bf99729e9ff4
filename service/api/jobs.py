"""Backtests in turn, each in a process of its own. Everything here runs on the event loop."""

import asyncio
import json
import logging
import os
import secrets
import signal
import sys
import tempfile
import weakref
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

from fastapi import HTTPException

from pennant.service.api.order import Order
from pennant.service.config.server import ServerSettings

log = logging.getLogger(__name__)

JobStatus = Literal["queued", "running", "done", "failed", "cancelled"]
_CHUNK_BYTES = 64 * 1024


class Job:
    def __init__(self, order: Order, turn: asyncio.Lock) -> None:
        self.id = secrets.token_hex(8)
        self.order = order
        self.status: JobStatus = "queued"
        self.stage, self.progress = "Waiting for its turn", 0.0
        self.error: str | None = None
        self.refused = False
        """It failed because of what was asked, and not by accident."""
        # The file has no name, so not even a crash leaves it behind. It closes with the last
        # reference to the job, which may be a reply that is still being sent.
        self._result = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._result.close)
        self.task = asyncio.create_task(self._run(turn))

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")

    async def cancel(self) -> None:
        """Returns once its process has ended."""
        if self.active:
            self.status, self.stage = "cancelled", "Cancelled"
            self.task.cancel()
        await asyncio.wait([self.task])

    async def result(self) -> AsyncIterator[bytes]:
        """The JSON as the job's process wrote it. Parsing it here would hold up the signals."""
        offset = 0
        while chunk := os.pread(self._result.fileno(), _CHUNK_BYTES, offset):
            yield chunk
            offset += len(chunk)
            await asyncio.sleep(0)

    async def _run(self, turn: asyncio.Lock) -> None:
        async with turn:
            self.status, self.stage = "running", "Starting"
            try:
                code = await self._follow_process()
            except OSError as error:
                code, self.error = 1, f"the backtest could not start: {error}; try again"
        if code == 0 and not self.error:
            self.status, self.stage, self.progress = "done", "Done", 1.0
            return
        self.status, self.stage = "failed", "Failed"
        if not self.error:
            self.error = (
                f"the backtest's process ended unexpectedly (status {code}). If memory ran out, "
                "use fewer symbols or compute.workers; otherwise see the service's log"
            )
        if not self.refused:
            log.error("Backtest %s failed: %s", self.id, self.error)

    async def _follow_process(self) -> int:
        result = self._result.fileno()
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "pennant.service.api.job_process", str(result)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            pass_fds=[result],
            # One signal reaches a whole group, and Ctrl-C does not. A new session would do as well,
            # but Linux shares the processor between sessions equally, however nice they are.
            process_group=0,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(self.order.model_dump_json().encode() + b"\n")
            async for line in process.stdout:
                report = json.loads(line)
                if "error" in report:
                    self.error, self.refused = report["error"], report["refused"]
                else:
                    self.stage, self.progress = report["stage"], report["progress"]
            return await process.wait()
        finally:
            # The pool's workers are in groups of their own, and end when their pipe closes.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.stdin.close()
            await process.wait()


class JobQueue:
    def __init__(self, limits: ServerSettings) -> None:
        self._limits = limits
        self._pending: dict[str, Job] = {}
        self._ended: dict[str, Job] = {}
        self._turn = asyncio.Lock()
        self._closed = False

    def submit(self, order: Order, keep: bool) -> Job:
        """With `keep`, it can still be found for a while after it has ended."""
        if self._closed:
            raise HTTPException(503, "the service is stopping; try again once it is back")
        if len(self._pending) > self._limits.max_queued:
            raise HTTPException(
                429,
                f"a backtest is running and {self._limits.max_queued} more may wait "
                "(server.max_queued); try again later, or cancel one with DELETE /backtest/{id}",
                {"Retry-After": "10"},
            )
        try:
            job = Job(order, self._turn)
        except OSError as error:
            raise HTTPException(
                503, f"no temporary file for the result: {error.strerror}; free space and try again"
            ) from None
        job.task.add_done_callback(lambda _: self._retire(job, keep))
        self._pending[job.id] = job
        return job

    def find(self, job_id: str) -> Job:
        if job := self._pending.get(job_id) or self._ended.get(job_id):
            return job
        raise HTTPException(
            404,
            f"there is no such job. The last {self._limits.kept_jobs} finished ones are kept "
            "(server.kept_jobs), until a restart; start it again with POST /backtest",
        )

    def forget(self, job: Job) -> None:
        self._ended.pop(job.id, None)

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(job.cancel() for job in self._pending.values()))

    def _retire(self, job: Job, keep: bool) -> None:
        del self._pending[job.id]
        if keep:
            self._ended[job.id] = job
        if len(self._ended) > self._limits.kept_jobs:
            del self._ended[next(iter(self._ended))]
