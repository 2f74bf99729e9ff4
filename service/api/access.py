"""Who may use the API: the holder of the token or, with none set, programs on this machine."""

import hmac
import ipaddress
import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from pennant.service.config.secrets import TOKEN, read_secret
from pennant.strategy.errors import PennantError

_MAKE_ONE = "python3 -c 'import secrets; print(secrets.token_urlsafe())' makes one"


def read_token(required_for: str | None) -> str | None:
    """`required_for` is the address to listen on, if other machines can reach it."""
    token = read_secret(TOKEN).strip()
    if not token and required_for:
        raise PennantError(
            f"server.host is {required_for}, which other machines can reach, so the API needs a "
            f"token: set {TOKEN} ({_MAKE_ONE}), or listen on 127.0.0.1"
        )
    if token and not re.fullmatch(r"[!-~]+", token):
        raise PennantError(
            f"{TOKEN} must be ASCII with no spaces, or no client could send it; {_MAKE_ONE}"
        )
    return token or None


def gate(token: str | None) -> Callable[[Request], Awaitable[None]]:
    """A dependency for every route that gives data or starts work."""

    async def admit(request: Request) -> None:
        if token:
            _check_token(request, token)
        else:
            _check_host(request)
            _check_origin(request)

    return admit


def _check_token(request: Request, token: str) -> None:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    matches = hmac.compare_digest(offered.strip().encode(), token.encode())
    if scheme.lower() != "bearer" or not matches:
        raise HTTPException(
            401,
            "the token is missing or wrong; send `Authorization: Bearer <token>` with the value "
            f"of the service's {TOKEN}",
            {"WWW-Authenticate": "Bearer"},
        )


def _check_host(request: Request) -> None:
    """A site that points its own name at 127.0.0.1 counts as same-origin, but sends that name."""
    try:
        name = urlsplit("//" + request.headers.get("host", "localhost")).hostname or ""
        local = name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        local = False
    if not local:
        raise HTTPException(
            403,
            "with no token set, the API answers only to localhost and loopback addresses; "
            f"use one, or start the service with {TOKEN}",
        )


def _check_origin(request: Request) -> None:
    """Browsers say who made them ask, even for an image. Other clients send none of this."""
    headers = request.headers
    own = f"{request.scope['scheme']}://{headers.get('host')}"
    if (
        headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
        or "sec-purpose" in headers  # A prefetch can look like an address that the user typed.
        or headers.get("origin", own) != own
        or not (headers.get("referer", own) + "/").startswith(own + "/")
    ):
        raise HTTPException(
            403,
            "this request came from another web page, which may not use the API; "
            "type the address yourself, or call it from a script",
        )
