"""The many spellings of who took the trade."""

import unicodedata
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from pennant.service.importing.numbers import Cells, distinct, is_missing
from pennant.strategy.arrays import Bools

SIDE_ROLES = ("side", "buyer_maker", "buyer_taker")

_WORDS = dict.fromkeys(["buy", "b", "buyer", "bid", "bought", "long"], 1)
_WORDS |= dict.fromkeys(["sell", "s", "seller", "ask", "a", "sold", "short"], -1)
_WORDS |= dict.fromkeys(["unknown", "u", "no_aggressor"], 0)
_TRUE = ["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero"]
_FALSE = ["false", "f", "no", "n", "0", "falsch", "faux", "falso"]
_UNREADABLE = 2


def side_spellings(role: str, cells: Cells) -> dict[str, int]:
    """+1 for each spelling of a taker's buy, and -1 for a sell."""
    seen = {_word(cell) for cell in set(cells)}
    if role == "side" and seen & {"-1", "2"}:
        return _WORDS | {"1": 1, "-1" if "-1" in seen else "2": -1, "0": 0}
    if role == "side" and not seen & {*_TRUE, *_FALSE} - {"n"}:
        return _WORDS | {"n": 0}
    # A bare True is a sell, as in the paper's files: the buyer was the maker.
    true = 1 if role == "buyer_taker" else -1
    return dict.fromkeys(_TRUE, true) | dict.fromkeys(_FALSE, -true)


def are_sides(role: str, cells: Cells) -> bool:
    spellings = side_spellings(role, cells)
    return sum(_word(cell) in spellings for cell in cells[:200]) > len(cells[:200]) / 2


def are_side_words(cells: Cells) -> bool:
    """Plain enough to need no column name."""
    return {_word(cell) for cell in set(cells)} - {""} in ({"buy", "sell"}, {"b", "s"})


def describe_sides(spellings: Mapping[str, int], cells: Cells) -> str:
    for side, name in ((-1, "sell"), (1, "buy")):
        if examples := [cell for cell in set(cells) if spellings.get(_word(cell)) == side]:
            return f"{min(examples)} is a taker's {name}"
    return "none given"


def read_sides(column: pa.Array, spellings: Mapping[str, int]) -> tuple[np.ndarray, Bools]:
    """The sides, 0 where missing, and which cells are unreadable."""
    cells, codes = distinct(column)
    meanings = [0 if is_missing(w) else spellings.get(w, _UNREADABLE) for w in map(_word, cells)]
    sides = np.array(meanings, np.int8)[codes]
    return sides, sides == _UNREADABLE


def _word(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip(' \t"\0.+').lower().removesuffix(".0")
