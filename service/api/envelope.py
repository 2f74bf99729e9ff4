"""What holds for every request and reply, whatever the route."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pennant.service.api.limits import MAX_BODY_BYTES
from pennant.service.api.problems import TOO_LARGE, refusal
from pennant.service.schemas import MarketKind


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
