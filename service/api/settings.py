"""How the API is served."""

from pydantic import Field

from strategy.section import Section


class ServerSettings(Section):
    """The API and the page."""

    host: str = "127.0.0.1"
    """Address to listen on."""
    port: int = Field(8000, ge=0, le=65535)
    """Port to listen on."""
