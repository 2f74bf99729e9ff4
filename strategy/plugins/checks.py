"""The reasons behind a decision, and how to say them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, computed_field, with_config

from pennant.strategy.descriptions import describe_fields
from pennant.strategy.wording import apart

Needs = Literal["above", "below", "at least", "at most"]

YES_NO = "yes/no"
SERVICE, DROPPED = "service", "dropped"


@with_config(ConfigDict(json_schema_extra=describe_fields))
@dataclass(frozen=True)
class Check:
    """One condition for a buy: `value` must be `needs` the `limit`."""

    name: str
    """Its key, for programs."""
    passed: bool
    """Whether it allows a buy."""
    value: float | None
    """Null if it could not be measured, which fails."""
    needs: Needs
    """Which side of the limit passes."""
    limit: float
    """In the same unit as the value."""
    detail: str
    """What is being checked, in plain words."""
    label: str = ""
    """The value's name in a word or two, such as `forecast rise`. A plug-in's may be empty."""
    unit: str = ""
    """`fraction` (0.01 is 1%), `seconds`, `yes/no` (1 is yes), any other word, or empty."""
    source: str = "rule"
    """Who made it: `rule`; a gate, such as `guard` or `brake`; `service`, for one that a backtest
    does not make; or `dropped`, for a weight or a bid that came to nothing and stops no other."""
    obstacle: Annotated[str, Field(exclude=True)] = ""
    """For a check that no next bar is likely to change: what its failure means, in a line."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lasting(self) -> bool:
        """Whether it is unlikely to change at the next bar."""
        return bool(self.obstacle)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def sentence(self) -> str:
        """How it stands, for people: The forecast rise, 0.55%, is under the 1% needed."""
        if self.unit == YES_NO:
            return self.detail
        subject = f"The {self.label}" if self.label else self.detail.rstrip(". ") or self.name
        if self.value is None:
            return subject + (" is not known yet" if self.label else ": not known yet")
        value, limit = apart(self.value, self.limit, self.unit)
        standing = _standing(self, limit)
        return f"{subject}, {value}, {standing}" if self.label else f"{subject}: {value} {standing}"


def check(
    name: str,
    value: float | None,
    needs: Needs,
    limit: float,
    detail: str,
    label: str = "",
    unit: str = "",
    *,
    source: str = "rule",
    obstacle: str = "",
) -> Check:
    """Compare a value with its limit. A value that is missing fails.

    `label` and `unit` word it for people: "forecast rise" and "fraction" give "The forecast rise,
    0.55%, is under the 1% needed".
    """
    if value is None or value != value:
        return Check(name, False, None, needs, limit, detail, label, unit, source, obstacle)
    if needs in ("above", "below"):
        passed = value > limit if needs == "above" else value < limit
    else:
        passed = value >= limit if needs == "at least" else value <= limit
    words = detail, label, unit, source, obstacle
    return Check(name, bool(passed), float(value), needs, limit, *words)


def yes_no(name: str, passed: bool, detail: str, label: str, source: str = "rule") -> Check:
    """A check with no figure to show. `detail` says how it stands."""
    return Check(name, passed, float(passed), "at least", 1, detail, label, YES_NO, source)


def all_pass(checks: list[Check]) -> bool:
    return all(one.passed for one in checks)


def _standing(one: Check, limit: str) -> str:
    floor = one.needs in ("above", "at least")
    if one.limit == 0:
        return f"is {one.needs} zero" if one.passed else f"must be {one.needs} zero"
    if one.value == one.limit and not one.passed:
        return f"must be above {limit}" if floor else f"has reached the limit of {limit}"
    if floor:
        return f"{'meets' if one.passed else 'is under'} the {limit} needed"
    if one.needs == "below":
        return f"is {'under' if one.passed else 'over'} the limit of {limit}"
    return f"is {'within' if one.passed else 'over'} the {limit} allowed"
