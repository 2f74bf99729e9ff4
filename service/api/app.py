"""The routes, put together behind the access check and what holds for every request."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version

from fastapi import Depends
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pennant.service.api.access import gate
from pennant.service.api.backtest_routes import backtest_routes
from pennant.service.api.connections import Connections
from pennant.service.api.jobs import JobQueue
from pennant.service.api.limits import MAX_BODY_BYTES
from pennant.service.api.problems import TOO_LARGE, explain_problems, refusal, refusals
from pennant.service.api.signal_routes import signal_routes
from pennant.service.api.view_routes import view_routes
from pennant.service.config.schema import Config
from pennant.service.config.server import ServerSettings
from pennant.service.page.routes import add_page
from pennant.service.schemas import MarketKind, SignalSource
from pennant.service.store import Store


def create_app(
    publisher: SignalSource,
    config: Callable[[], Config],
    store: Store,
    jobs: JobQueue,
    connections: Connections,
    limits: ServerSettings,
    token: str | None,
    closing: asyncio.Event,
) -> ASGIApp:
    market = publisher.health().market
    app = FastAPIOffline(
        title="Pennant",
        version=version("pennant-signals"),
        description="Crypto trading signals. It places no orders. Returns are fractions and "
        f"times are UTC. This service's market is **{market}**.",
        redoc_url=None,
        # By default the page sends its address to a public validator.
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        max_body_size=MAX_BODY_BYTES,
    )
    # The scheme checks nothing: it gives the OpenAPI page its Authorize button.
    scheme = [Depends(HTTPBearer(auto_error=False))] if token else []
    denied = {401: "The token is missing or wrong"} if token else {403: "Asked by another site"}
    for routes in (
        signal_routes(publisher, market, config, connections, closing),
        backtest_routes(config, store, jobs, connections, limits),
        view_routes(publisher, market, config, store),
    ):
        app.include_router(
            routes,
            dependencies=[Depends(gate(token)), *scheme],
            responses=refusals(denied | {422: "Bad input"}),
        )
    add_page(app)
    explain_problems(app, market)
    return enveloped(app, market)


def enveloped(app: ASGIApp, market: MarketKind) -> ASGIApp:
    added = [
        (b"pennant-market", market.encode()),
        (b"cache-control", b"no-cache"),
        (b"x-content-type-options", b"nosniff"),
        (b"x-frame-options", b"DENY"),
        (b"cross-origin-resource-policy", b"same-origin"),
    ]

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                message["headers"] = [*message["headers"], *(h for h in added if h[0] not in own)]
            await send(message)

        # The framework would refuse a declared length too, but without saying what the limit is.
        too_large = int(Headers(scope=scope).get("content-length", 0)) > MAX_BODY_BYTES
        handler = refusal(market, 413, TOO_LARGE) if too_large else app
        await handler(scope, receive, send_with_headers)

    return handle
