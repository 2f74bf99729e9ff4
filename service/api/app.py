"""The routes, put together behind the access check."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from pennant.service.api.access import gate
from pennant.service.api.backtest_routes import backtest_routes
from pennant.service.api.connections import Connections
from pennant.service.api.envelope import enveloped
from pennant.service.api.jobs import JobQueue
from pennant.service.api.limits import MAX_BODY_BYTES
from pennant.service.api.problems import explain_problems, refusals
from pennant.service.api.signal_routes import signal_routes
from pennant.service.api.view_routes import view_routes
from pennant.service.config.schema import Config
from pennant.service.config.server import ServerSettings
from pennant.service.page.routes import add_page
from pennant.service.schemas import SignalSource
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
    api = APIRouter(
        dependencies=[Depends(gate(token)), *scheme],
        responses=refusals(denied | {422: "Bad input"}),
    )
    api.include_router(signal_routes(publisher, market, config, connections, closing))
    api.include_router(backtest_routes(config, store, jobs, connections, limits))
    api.include_router(view_routes(publisher, market, config, store))
    app.include_router(api)
    add_page(app)
    explain_problems(app, market)
    return enveloped(app, market)
