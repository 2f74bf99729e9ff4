"""The reasons behind a decision."""

from dataclasses import dataclass
from typing import Literal

Needs = Literal["above", "below", "at least", "at most"]


@dataclass(frozen=True)
class Check:
    """One condition for a buy: `value` must be `needs` the `limit`."""

    name: str
    passed: bool
    value: float | None
    needs: Needs
    limit: float
    detail: str
    """What is being checked, in plain words."""


def check(name: str, value: float | None, needs: Needs, limit: float, detail: str) -> Check:
    """Compare a value with its limit. A value that is missing fails."""
    if value is None or value != value:
        return Check(name, False, None, needs, limit, detail)
    if needs in ("above", "below"):
        passed = value > limit if needs == "above" else value < limit
    else:
        passed = value >= limit if needs == "at least" else value <= limit
    return Check(name, bool(passed), float(value), needs, limit, detail)


def all_pass(checks: list[Check]) -> bool:
    return all(one.passed for one in checks)
