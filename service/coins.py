"""Which pairs are coins, by their listing or by `not_coins.toml`, and which a user excludes."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files

from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.symbols import STABLECOIN, Pair, is_currency, read_pairs
from pennant.strategy.wording import did_you_mean, some_of


def identify(symbols: Iterable[str], listed: Mapping[str, Pair]) -> dict[str, Pair]:
    """Each symbol's base, quote and kind. `listed` is what the exchange has said of any."""
    return {
        symbol: pair._replace(kind=pair.kind or _kind_of(pair.base))
        for symbol, pair in read_pairs(symbols, listed).items()
    }


def without_excluded(pairs: Mapping[str, Pair], strategies: Sequence[Strategy]) -> tuple[str, ...]:
    """A run's symbols, less those excluded by a strategy that has no `universe.top`.

    Such a strategy trades all of the run's symbols. One that ranks them leaves out its own.
    """
    kept = dict(pairs)
    for one in (one for one in strategies if not one.settings.universe.top):
        for symbol, pair in pairs.items():
            if not one.settings.universe.excludes(symbol, pair):
                continue
            for other in strategies:
                if not other.settings.universe.excludes(symbol, pair):
                    raise PennantError(
                        f"{one.name} excludes {symbol} and {other.name} does not, but without "
                        "universe.top they share one list of coins; move universe.exclude to the "
                        "top level, or run them apart"
                    )
            kept.pop(symbol, None)
    if pairs and not kept:
        raise PennantError(f"universe.exclude leaves no coin of {some_of(list(pairs))} to trade")
    return tuple(kept)


def unmatched(pairs: Mapping[str, Pair], strategies: Sequence[Strategy], where: str) -> list[str]:
    """A warning for each name in `universe.exclude` that is none of these pairs."""
    names = sorted({name for one in strategies for name in one.settings.universe.exclude})
    known = {name for symbol, pair in pairs.items() for name in pair.names(symbol)}
    return [
        f"universe.exclude names {name}, which matches no pair {where}{did_you_mean(name, known)}"
        for name in names
        if name not in known
    ]


def unseen_caps(strategy: Strategy, symbols: Iterable[str]) -> list[str]:
    """A warning for each coin in `portfolio.caps` that is none of those the strategy may hold."""
    settings, pairs = strategy.settings, read_pairs(symbols).items()
    known = {
        n for s, pair in pairs if not settings.universe.excludes(s, pair) for n in pair.names(s)
    }
    return [
        f"portfolio.caps names {name}, which is never among the coins of {strategy.name}"
        f"{did_you_mean(name, known)}"
        for name in sorted(
            {n for group in settings.portfolio.caps for n in group.split(",")} - known
        )
    ]


def _kind_of(base: str) -> str:
    if is_currency(base):
        return STABLECOIN
    return next((kind for kind, names in _not_coins().items() if names.fullmatch(base)), "")


@cache
def _not_coins() -> dict[str, re.Pattern[str]]:
    kinds = tomllib.loads(files("pennant.service").joinpath("not_coins.toml").read_text("utf-8"))
    return {kind: re.compile("|".join(names)) for kind, names in kinds.items()}
