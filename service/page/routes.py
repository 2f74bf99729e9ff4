"""The page's files. They hold no data, so they need no token."""

from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from pennant.service.page import HOME, PLOTLY, STATIC

# Plotly styles its charts inline.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'"


def add_page(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(HOME / "index.html", headers={"Content-Security-Policy": _POLICY})

    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/plotly", StaticFiles(directory=PLOTLY.parent))
