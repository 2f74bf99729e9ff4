"""What each pair is: by the exchange's listing, and else by its name and `not_coins.toml`."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files

from pennant.strategy.symbols import STABLECOIN, Pair, is_currency, read_pairs


def identify(symbols: Iterable[str], listed: Mapping[str, Pair]) -> dict[str, Pair]:
    """Each symbol's base, quote and kind. `listed` is what the exchange has said of any."""
    return {
        symbol: pair._replace(kind=pair.kind or _kind_of(pair.base))
        for symbol, pair in read_pairs(symbols, listed).items()
    }


def _kind_of(base: str) -> str:
    if is_currency(base):
        return STABLECOIN
    return next((kind for kind, names in _not_coins().items() if names.fullmatch(base)), "")


@cache
def _not_coins() -> dict[str, re.Pattern[str]]:
    kinds = tomllib.loads(files("pennant.service").joinpath("not_coins.toml").read_text("utf-8"))
    return {kind: re.compile("|".join(names)) for kind, names in kinds.items()}
