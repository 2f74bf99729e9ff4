"""Starting, following and cancelling backtests."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from pennant.service.api.backtest_spec import BacktestSpec
from pennant.service.api.connections import Connections
from pennant.service.api.jobs import Job, JobQueue, JobStatus
from pennant.service.api.problems import caller_of, refusals
from pennant.service.config.schema import MAX_STRATEGIES, Config
from pennant.service.config.server import ServerSettings
from pennant.service.store import Store
from pennant.strategy.results.result import Comparison, Result
from pennant.strategy.schema import Schema
from pennant.strategy.settings_model import Symbols
from pennant.strategy.symbols import SIMULATED_PREFIX
from pennant.strategy.times import parse_range, to_datetime

_JSON = "application/json"
_JobId = Annotated[str, Path(description="The `id` of the job")]
# FastAPI takes a query's descriptions from its fields, and not from its JSON schema.
_START = "An ISO date or time. One with no zone is UTC."
_END = "Decisions are made up to here, and not at it."
_STRATEGY = """A strategy of the config, whether or not it runs live, or `portfolio`; by default
`default_strategy`. Name several, in a list or with commas, and the reply is a comparison."""
_SYMBOLS = "By default the service's own, or else all that are stored."
_Wait = Annotated[bool, Field(description="If false, the reply is a job to poll.")]


class BacktestQuery(Schema):
    model_config = ConfigDict(extra="forbid")

    start: str = Field(max_length=40, examples=["2025-05-20"], description=_START)
    end: str = Field(max_length=40, examples=["2025-06-03"], description=_END)
    strategy: list[Annotated[str, Field(max_length=40)]] = Field(
        default=[], max_length=MAX_STRATEGIES + 1, description=_STRATEGY
    )
    symbols: Symbols = Field(default=(), description=_SYMBOLS)
    wait: _Wait = True

    @field_validator("strategy", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        listed = [value] if isinstance(value, str) else [] if value is None else value
        if isinstance(listed, list) and all(isinstance(one, str) for one in listed):
            return [part.strip() for one in listed for part in one.split(",") if part.strip()]
        return listed


_EXAMPLE = {"start": "2025-05-20", "end": "2025-06-03", "overrides": {"costs.fee": 0.00075}}


class BacktestRequest(BacktestQuery):
    overrides: dict[str, Any] | None = None
    """Settings to change, by dotted or nested keys. Each goes to the strategies that read it, or
    to one if it begins with `strategies.NAME.`. One that nothing in the run reads is refused."""


class WaitQuery(Schema):
    model_config = ConfigDict(extra="forbid")

    wait: _Wait = True


class JobView(Schema):
    id: str
    """It is read and cancelled at `/backtest/{id}`."""
    market: Literal["history", "simulated"]
    """A simulated market is no evidence of profit."""
    strategies: list[str]
    """Those that were asked for, in order."""
    status: JobStatus
    """It has ended once this is neither `queued` nor `running`."""
    stage: str
    """What it is doing, in words."""
    progress: float
    """The finished fraction of this stage."""
    start: datetime
    """Of the range."""
    end: datetime
    """Decisions are made up to here, and not at it."""
    symbols: list[str]
    """The coins that it may choose from."""
    error: str | None
    """Why it failed."""
    result: Result | Comparison | None
    """Null until it is done."""


def backtest_routes(
    config: Callable[[], Config],
    store: Store,
    jobs: JobQueue,
    connections: Connections,
    limits: ServerSettings,
) -> APIRouter:
    router = APIRouter(prefix="/backtest", tags=["Backtests"])
    started = {202: {"model": JobView, "description": "With `wait=false`: the job"}} | refusals(
        {429: "The queue is full", 503: "The service is stopping, or the disk is full"}
    )
    found = refusals({404: "No such job"})

    async def start(
        request: Request, query: BacktestQuery, overrides: Mapping[str, Any], wait: bool
    ) -> Response:
        span = parse_range(query.start, query.end)
        asked = span, query.strategy, query.symbols, overrides
        spec = await asyncio.to_thread(BacktestSpec.checked, config(), store, limits, *asked)
        job = jobs.submit(spec, keep=not wait)
        if not wait:
            return Response(
                _view(job, request).model_dump_json(),
                202,
                {"Location": f"/backtest/{job.id}"},
                _JSON,
            )
        gone = asyncio.create_task(_disconnected(request))
        try:
            with connections.keeping(request.state.connection):
                await asyncio.wait([job.task, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            gone.cancel()
            await job.cancel()
        if job.status == "cancelled":
            raise HTTPException(503, "the service is stopping; try again once it is back")
        if job.status == "failed":
            raise HTTPException(422 if job.refused else 500, _view(job, request).error)
        return StreamingResponse(job.result(), media_type=_JSON)

    @router.get("", response_model=Result | Comparison, responses=started)
    async def run_backtest(request: Request, query: Annotated[BacktestQuery, Query()]) -> Response:
        """What the service's settings would have earned over a range. Hanging up cancels it."""
        return await start(request, query, {}, query.wait)

    @router.post(
        "",
        response_model=Result | Comparison,
        responses=started | refusals({400: "The body is not JSON", 413: "The body is too large"}),
    )
    async def run_backtest_with_overrides(
        request: Request,
        body: Annotated[BacktestRequest, BeforeValidator(_as_json), Body(examples=[_EXAMPLE])],
        query: Annotated[WaitQuery, Query()],
    ) -> Response:
        """The same, with any strategy setting changed. `wait` can be in the body or the query."""
        return await start(request, body, body.overrides or {}, query.wait and body.wait)

    @router.get("/{job_id}", response_model=JobView, responses=found)
    async def read_job(request: Request, job_id: _JobId) -> Response:
        """Its progress and, once it is done, its result."""
        job = jobs.find(job_id)
        if job.status == "done":
            return StreamingResponse(_with_result(job, request), media_type=_JSON)
        return Response(_view(job, request).model_dump_json(), media_type=_JSON)

    @router.delete("/{job_id}", response_model=JobView, responses=found)
    async def cancel_job(request: Request, job_id: _JobId) -> Response:
        """Stop a job and its workers. One that has already finished is forgotten."""
        job = jobs.find(job_id)
        if job.active:
            await job.cancel()
        else:
            jobs.forget(job)
        return Response(_view(job, request).model_dump_json(), media_type=_JSON)

    return router


def _as_json(body: object) -> object:
    """`curl -d` labels its JSON as a form, and the framework then hands over the bytes."""
    try:
        return json.loads(body) if isinstance(body, bytes) else body
    except RecursionError:
        raise ValueError("nested too deeply") from None


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _view(job: Job, request: Request) -> JobView:
    spec = job.spec
    return JobView(
        id=job.id,
        market="simulated" if spec.symbols[0].startswith(SIMULATED_PREFIX) else "history",
        strategies=list(spec.choice.names),
        status=job.status,
        stage=job.stage,
        progress=job.progress,
        start=to_datetime(spec.start),
        end=to_datetime(spec.end),
        symbols=list(spec.symbols),
        error=job.error and caller_of(request).reword(job.error),
        result=None,
    )


async def _with_result(job: Job, request: Request) -> AsyncIterator[bytes]:
    yield _view(job, request).model_dump_json(exclude={"result"}).encode()[:-1] + b',"result":'
    async for chunk in job.result():
        yield chunk
    yield b"}"
