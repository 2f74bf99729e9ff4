"""The page's files. They hold no data, so they need no token."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from pennant.service.page import HOME, PLOTLY, STATIC

# Plotly styles its charts inline.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'"


class _CachedFiles(StaticFiles):
    """Files that a browser keeps and never asks about again."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


def add_page(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        # The scripts and styles have a new address whenever one of them changes.
        digest = sha256(b"".join(map(Path.read_bytes, sorted(STATIC.glob("*.*"))))).hexdigest()[:12]
        html = (HOME / "index.html").read_text("utf-8").replace('"static/', f'"static/{digest}/')
        return HTMLResponse(html, headers={"Content-Security-Policy": _POLICY})

    app.mount("/static/{digest}", _CachedFiles(directory=STATIC))
    app.mount("/plotly", StaticFiles(directory=PLOTLY.parent))
