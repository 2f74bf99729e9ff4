"""How the service itself is doing: its status, and the checks behind it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Batch
from pennant.service.live.fits import Fits
from pennant.service.live.journal import Journal
from pennant.service.schemas import Status
from pennant.strategy.checks import Check, check
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.times import MILLISECOND, MINUTE, SECOND, ceil, floor, format_duration, iso

_WORTH_A_WARNING = 50 * MILLISECOND


@dataclass(frozen=True)
class Condition:
    status: Status
    cause: str | None = None
    """Why it is not healthy. What follows a colon is detail, and a change there is not logged."""
    checks: list[Check] = field(default_factory=list)
    lag: int | None = None


def live_condition(
    config: Config, now: int, lag: int, news: Batch, fits: Fits, disk: Check, journal: Journal
) -> Condition:
    feed, writable = feed_check(config, lag), journal_check(journal)
    problem = news.problem or next(iter(_late_coins(news)), None)
    due = fit_time(config, floor(now, config.data.bar))
    overdue = 0 if fits.has_tried(due) else now - due - config.model.delay
    detail = "Seconds since the model expired with no newer one fitted"
    model = check("model_overdue", overdue / SECOND, "at most", 0, detail)

    checks = [feed, model, disk, writable]
    if journal.error:
        trouble = f"the journal cannot be written: {journal.error}"
    elif not feed.passed:
        trouble = f"the feed is behind: by {lag / SECOND:.0f}s{f'; {problem}' if problem else ''}"
    elif not disk.passed:
        trouble = "the disk is nearly full: free some space for the data folder"
    elif not writable.passed:
        trouble = "the journal has no reserve: it is made as soon as the data folder takes 4 MB"
    elif not model.passed:
        trouble = f"the model has expired: {fits.error or f'the fit for {iso(due)} is not ready'}"
    else:
        return Condition("ok", None, checks, lag)
    return Condition("stale", f"Buys are paused because {trouble}", checks, lag)


def feed_check(config: Config, lag: int) -> Check:
    detail = "Seconds that the feed is behind the exchange"
    return check("feed_lag", lag / SECOND, "at most", config.signals.max_lag / SECOND, detail)


def journal_check(journal: Journal) -> Check:
    detail = "1 while the journal can be written and has its reserve, so that a sell will fit"
    return check("journal", journal.has_reserve and not journal.error, "at least", 1, detail)


def unread(news: Batch, held: Collection[str]) -> str | None:
    """Why a line could be crossed unseen, if it could."""
    for symbol in held:
        if cause := news.dropped.get(symbol):
            return f"{symbol} is held but gone from the exchange: {cause}"
        if cause := news.unread.get(symbol):
            return f"{symbol} is held but its trades are not being read: {cause}"
    return None


def feed_warnings(news: Batch) -> list[str]:
    gone = [f"{symbol} is no longer followed: {cause}" for symbol, cause in news.dropped.items()]
    return gone + _late_coins(news)


def _late_coins(news: Batch) -> list[str]:
    return [
        f"{symbol}'s trades are arriving {late / SECOND:.2f}s behind the other coins'"
        for symbol, late in news.lateness.items()
        if late >= _WORTH_A_WARNING
    ]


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
