"""One line for each thing that a person would want to know, on standard error."""

import logging
import time

from pennant.service.schemas import MarketKind


def start_logging(market: MarketKind) -> None:
    """Each line names the market, so that a simulated buy can never be read as a real one."""
    formatter = logging.Formatter(
        f"%(asctime)s {market} %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%SZ"
    )
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Other libraries stay at warnings: below that, httpx logs URLs, which may hold secrets.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pennant").setLevel(logging.INFO)
