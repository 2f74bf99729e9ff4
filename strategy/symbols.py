"""One spelling for each market."""

import re

from strategy.errors import PennantError

# The dot cannot survive `normalise_symbol` in any other name, so no real market can collide.
SIMULATED_PREFIX = "SIM."


def normalise_symbol(text: str) -> str:
    """`BTC/USDT`, `btc_usdt`, `BTC-USDT` and `BTCUSDT` all give `BTCUSDT`.

    A settlement suffix, as in `BTC/USDT:USDT`, is dropped.
    """
    symbol = re.sub(r"[/_\- ]", "", text.strip().upper().split(":")[0])
    if not re.fullmatch(rf"({re.escape(SIMULATED_PREFIX)})?[A-Z0-9]{{1,30}}", symbol):
        raise PennantError(
            f"{text[:60]!r} is not a symbol; use up to 30 letters and digits, like BTCUSDT"
        )
    return symbol
