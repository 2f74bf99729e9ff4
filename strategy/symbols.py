"""One spelling for each market, and what the spelling says about it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from pennant.strategy.errors import PennantError

# The dot cannot survive `normalise_symbol` in any other name, so no real market can collide.
SIMULATED_PREFIX = "SIM."

_DOLLARS = ("USDT", "USDC", "FDUSD", "RLUSD", "PYUSD", "BUSD", "TUSD", "USDE", "USD1", "USD", "DAI")
_FIAT = (
    *("EUR", "GBP", "JPY", "KRW", "TRY", "BRL", "AUD", "CAD", "CHF"),
    *("INR", "IDR", "RUB", "UAH", "PLN", "ZAR", "MXN", "ARS", "NGN", "SGD", "THB"),
)
_COINS = ("BTC", "XBT", "ETH", "BNB")
QUOTES = (*_DOLLARS, *_FIAT, *_COINS)
"""Currencies that prices are given in. One that ends another comes after it."""

# Besides these, whatever has USD in its name.
_PEGGED = {*_FIAT, "DAI", "PAX", "UST", "GHO", "MIM", "VAI", "AEUR", "EURC", "EURI", "EURS", "EURT"}
_CONTRACT = re.compile(r"(PERP|SWAP|\d{6})$")


def normalise_symbol(text: str) -> str:
    """`BTC/USDT`, `btc_usdt`, `BTC-USDT` and `BTCUSDT` all give `BTCUSDT`.

    A settlement suffix, as in `BTC/USDT:USDT`, is dropped. Letters may be of any script.
    """
    symbol = re.sub(
        r"[/_\- ]", "", unicodedata.normalize("NFKC", text).upper().split(":")[0].strip()
    )
    if not re.fullmatch(rf"({re.escape(SIMULATED_PREFIX)})?\w{{1,30}}", symbol):
        raise PennantError(
            f"{text[:60]!r} is not a symbol; use up to 30 letters and digits, like BTCUSDT"
        )
    return symbol


def split_symbol(symbol: str) -> tuple[str, str | None]:
    """The coin and its quote currency, which is None where the name does not show one."""
    return next(iter(_readings(symbol)), (symbol, None))


def is_stablecoin(symbol: str) -> bool:
    """Whether the coin is a currency, or is pegged to one."""
    base = split_symbol(symbol)[0]
    return "USD" in base or base in _PEGGED


def check_one_quote(symbols: Iterable[str]) -> None:
    """An account holds one currency, and a return in another cannot be added to it."""
    readings = {symbol: found for symbol in symbols if (found := _readings(symbol))}
    quotes = [{quote for _, quote in found} for found in readings.values()]
    if not quotes or set.intersection(*quotes):
        return
    groups = defaultdict(list)
    for symbol, ((_, quote), *_) in readings.items():
        groups[quote].append(symbol)
    listed = (f"{quote} ({some_of(group)})" for quote, group in groups.items())
    largest = max(groups.values(), key=len)
    raise PennantError(
        f"these coins are priced in {' and '.join(listed)}, and one account has one quote "
        f"currency; choose coins that share one, as in --symbols {','.join(largest[:3])}"
    )


def is_bitcoin(symbol: str) -> bool:
    return split_symbol(symbol)[0] in ("BTC", "XBT")


def _readings(symbol: str) -> list[tuple[str, str]]:
    """Each way to cut the name into a coin and a quote, the likeliest first."""
    pair = _CONTRACT.sub("", symbol)
    found = [(pair.removesuffix(quote), quote) for quote in QUOTES if pair[1:].endswith(quote)]
    # DOTUSD is DOT in USD, and not DO in TUSD.
    found.sort(key=lambda reading: len(reading[0]) < 3 and reading[1] in ("BUSD", "TUSD"))
    # Upbit and Bittrex put the quote first, as in KRW-BTC.
    for quote in ("KRW", "USDT"):
        if pair.startswith(quote) and pair != quote and all(one in _COINS for _, one in found):
            return [(pair.removeprefix(quote), quote)]
    return [(base, "BTC" if quote == "XBT" else quote) for base, quote in found]


def some_of(symbols: list[str]) -> str:
    return ", ".join(symbols[:3]) + (f" and {len(symbols) - 3} more" if len(symbols) > 3 else "")
