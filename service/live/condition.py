"""How the service itself is doing: its status, and the checks behind it."""

from dataclasses import dataclass, field

from pennant.service.config.schema import Config
from pennant.service.live.fits import Fits
from pennant.service.live.messages import Status
from pennant.strategy.checks import Check, check
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.times import MINUTE, SECOND, ceil, floor, format_duration, iso


@dataclass(frozen=True)
class Condition:
    status: Status
    cause: str | None = None
    """Why it is not healthy. What follows a colon is detail, and a change there is not logged."""
    checks: list[Check] = field(default_factory=list)
    lag: int | None = None


def live_condition(
    config: Config, now: int, lag: int, problem: str | None, fits: Fits, disk: Check
) -> Condition:
    detail = "Seconds that the feed is behind the exchange"
    feed = check("feed_lag", lag / SECOND, "at most", config.signals.max_lag / SECOND, detail)
    due = fit_time(config, floor(now, config.data.bar))
    overdue = 0 if fits.has_tried(due) else now - due - config.model.delay
    detail = "Seconds since the model expired with no newer one fitted"
    model = check("model_overdue", overdue / SECOND, "at most", 0, detail)

    checks = [feed, model, disk]
    if not feed.passed:
        trouble = f"the feed is behind: by {lag / SECOND:.0f}s{f'; {problem}' if problem else ''}"
    elif not disk.passed:
        trouble = "the disk is nearly full: free some space for the data folder"
    elif not model.passed:
        trouble = f"the model has expired: {fits.error or f'the fit for {iso(due)} is not ready'}"
    else:
        return Condition("ok", None, checks, lag)
    return Condition("stale", f"Buys are paused because {trouble}", checks, lag)


def short_history(now: int, ready: int) -> str:
    wait = format_duration(ceil(max(ready - now, 1), MINUTE))
    return (
        "Too little history for a model (model.min_history): the first forecast is due at about "
        f"{iso(ready)}, in {wait}"
    )


def on_time(config: Config, close: int, now: int, started: int) -> Check:
    """A bar that closed before this start is past, however little ago."""
    limit = min(config.signals.max_lag, config.signals.valid_for) if close >= started else 0
    detail = "Seconds from the bar's close to the decision; a buy is never for a moment past"
    return check("on_time", (max(now, started) - close) / SECOND, "at most", limit / SECOND, detail)
