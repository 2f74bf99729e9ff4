"""The `strategy` query parameter."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import HTTPException, Query

from pennant.service.schemas import Publisher
from pennant.strategy.settings import THRESHOLD

UNKNOWN = {404: "No such strategy is running"}


def named_strategy(publisher: Publisher) -> Callable[[str], Awaitable[str]]:
    async def named(
        strategy: Annotated[
            str, Query(max_length=40, description="A strategy's name, or `portfolio`")
        ] = THRESHOLD,
    ) -> str:
        if strategy not in (names := publisher.names()):
            raise HTTPException(
                404, f"{strategy!r} is not running; add ?strategy= and one of {', '.join(names)}"
            )
        return strategy

    return named
