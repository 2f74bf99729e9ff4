"""The `strategy` query parameter."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import HTTPException, Query

from pennant.service.config.schema import Config
from pennant.service.schemas import SignalSource

UNKNOWN = {404: "No such strategy is running"}
Asked = Annotated[
    str | None,
    Query(max_length=40, description="A strategy, or `portfolio`. By default `default_strategy`"),
]


def named_strategy(
    publisher: SignalSource, config: Callable[[], Config]
) -> Callable[[Asked], Awaitable[str]]:
    async def named(strategy: Asked = None) -> str:
        name = config().default_strategy if strategy is None else strategy
        if name not in (names := publisher.names()):
            raise HTTPException(
                404, f"{name!r} is not running; add ?strategy= and one of {', '.join(names)}"
            )
        return name

    return named
