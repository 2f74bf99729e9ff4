"""Every refusal in one shape: a sentence with the cause and the way out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from pennant.service.api.limits import MAX_BODY_BYTES
from pennant.service.callers import HTTP, PAGE, Caller
from pennant.service.schemas import MarketKind
from pennant.strategy.errors import PennantError
from pennant.strategy.schema import Schema

TOO_LARGE = (
    f"the body is over the limit of {MAX_BODY_BYTES // 1024} KB; send only the settings that differ"
)
_JSON_BODY = 'the body must be JSON, like {"start": "2025-05-20", "end": "2025-06-03"}'
# The framework's own refusals, which name no way out.
_REWORDED = {
    "There was an error parsing the body": _JSON_BODY,
    "Not Found": "there is no such route; /docs lists them",
    "Method Not Allowed": "this route does not take that method; /docs lists those that it does",
    "Content Too Large": TOO_LARGE,
}


class Problem(Schema):
    detail: str
    """The cause and the way out."""
    market: MarketKind
    """The market that the service runs on."""


def caller_of(request: Request) -> Caller:
    """The page marks its own requests, so that advice can name its fields."""
    return PAGE if request.headers.get("x-pennant-caller") == "page" else HTTP


def refusals(reasons: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    return {status: {"model": Problem, "description": why} for status, why in reasons.items()}


def refusal(
    market: MarketKind, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    # A message can quote the request, and JSON can spell half a character.
    text = _REWORDED.get(detail, detail)[:2000].encode(errors="replace").decode()
    body = Problem(detail=text, market=market).model_dump_json()
    return Response(body, status, headers, "application/json")


@contextmanager
def reading_the_disk() -> Iterator[None]:
    """A journal or store that cannot be read is no fault of the request's."""
    try:
        yield
    except PennantError as error:
        raise HTTPException(503, str(error), {"Retry-After": "1"}) from None


def explain_problems(app: FastAPI, market: MarketKind) -> None:
    @app.exception_handler(PennantError)
    async def bad_input(request: Request, error: PennantError) -> Response:
        return refusal(market, 422, caller_of(request).reword(str(error)))

    @app.exception_handler(RequestValidationError)
    async def bad_shape(request: Request, error: RequestValidationError) -> Response:
        return refusal(market, 422, "; ".join(map(_explain, error.errors()[:10])))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return refusal(market, error.status_code, error.detail, error.headers)


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"][1:]))[:80]
    if problem["type"] == "json_invalid" or not name:
        return _JSON_BODY
    if problem["type"] == "missing":
        example = "; write it like 2025-05-20" if name in ("start", "end") else ""
        return f"{name} is missing{example}"
    if problem["type"] == "extra_forbidden":
        return (
            f"{name} is not a field here: a backtest takes start, end, strategy, symbols, wait "
            "and, in a POST, overrides"
        )
    if problem["type"] == "value_error":
        return f"{name}: {problem['ctx']['error']}"
    return f"{name}: {problem['msg'].replace('Input should', 'must', 1)}"
