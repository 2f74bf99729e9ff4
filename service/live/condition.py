"""How a strategy is doing: its status, and the checks behind it. It changes nothing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Batch
from pennant.service.journal.journal import Journal
from pennant.service.live.engine import ON_TIME
from pennant.service.live.fits import Fits
from pennant.service.live.runner import Runner
from pennant.service.publishing.health import StrategyHealth
from pennant.strategy.checks import Check, check, yes_no
from pennant.strategy.forecasting.walk_forward import fit_time
from pennant.strategy.settings import Settings
from pennant.strategy.times import MILLISECOND, MINUTE, SECOND, ceil, floor, format_duration, iso

_STUCK_SECONDS = 60
_WORTH_A_WARNING = 50 * MILLISECOND


@dataclass(frozen=True)
class Vitals:
    now: int
    lag: int | None
    """None until the exchange has been reached."""
    news: Batch
    disk: Check
    journal: Journal
    fault: str | None
    blind: str | None
    """Why one of the strategy's lines could be crossed unseen."""
    deciding_seconds: float


def live_condition(config: Config, runner: Runner, vitals: Vitals) -> StrategyHealth:
    standing, fits, now, lag = runner.standing, runner.fits, vitals.now, vitals.lag
    if fault := vitals.fault or standing.fault:
        return StrategyHealth("stale", f"Buys are paused because of an error: {fault}", lag=lag)
    if standing.stage or lag is None:
        return StrategyHealth(
            "warming_up", standing.stage, [], lag, standing.trying, standing.lacking
        )
    settings, disk, journal = runner.strategy.settings, vitals.disk, vitals.journal
    feed, writable = feed_check(config, lag), journal_check(journal)
    problem = vitals.news.problem or next(iter(_late_coins(vitals.news)), None)
    close = floor(now, settings.data.bar)
    model = [model_check(settings, fits, close, now)] if fits else []

    checks = [feed, *model, disk, writable]
    if vitals.blind:
        return StrategyHealth("stale", vitals.blind, checks, lag)
    if journal.error:
        trouble = f"the journal cannot be written: {journal.error}"
    elif not feed.passed:
        trouble = f"the feed is behind: by {lag / SECOND:.0f}s{f'; {problem}' if problem else ''}"
    elif not disk.passed:
        trouble = "the disk is nearly full: free some space for the data folder"
    elif not writable.passed:
        trouble = "the journal has no reserve: it is made as soon as the data folder takes 4 MB"
    elif fits and not model[0].passed:
        late = f"the fit for {iso(fit_time(settings, close))} is not ready"
        trouble = f"the model has expired: {fits.error or late}"
    elif cause := standing.failure or (fits.leak if fits else None):
        trouble = cause
    elif vitals.deciding_seconds > _STUCK_SECONDS:
        trouble = f"no decision has been made: for {vitals.deciding_seconds:.0f}s"
    elif standing.first_forecast:
        return StrategyHealth(
            "warming_up", _short_history(now, standing.first_forecast), checks, lag
        )
    else:
        return StrategyHealth("ok", None, checks, lag)
    return StrategyHealth("stale", f"Buys are paused because {trouble}", checks, lag)


def model_check(settings: Settings, fits: Fits, close: int, now: int) -> Check:
    due = fit_time(settings, close)
    overdue = 0 if fits.has_tried(due) else max(now - due - settings.model.delay, 1)
    detail = "Seconds since the model expired with no newer one fitted"
    return check(
        "model_overdue", overdue / SECOND, "at most", 0, detail, "model's delay", "seconds"
    )


def feed_check(config: Config, lag: int) -> Check:
    detail = "Seconds that the feed is behind the exchange"
    limit = config.signals.max_lag / SECOND
    return check("feed_lag", lag / SECOND, "at most", limit, detail, "feed's lag", "seconds")


def journal_check(journal: Journal) -> Check:
    sound = journal.has_reserve and not journal.error
    detail = f"The journal {'can' if sound else 'cannot'} be written with room left for a sell"
    return yes_no("journal", sound, detail, "journal")


def unread(news: Batch, held: Collection[str]) -> str | None:
    """Why a line could be crossed unseen, if it could."""
    for symbol in held:
        if cause := news.dropped.get(symbol):
            return f"{symbol} is held but gone from the exchange: {cause}"
        if cause := news.unread.get(symbol) or news.stalled.get(symbol):
            return f"{symbol} is held but its trades are not being read: {cause}"
    return None


def feed_warnings(news: Batch, unavailable: Mapping[str, str]) -> list[str]:
    gone = [f"{symbol} is no longer followed: {cause}" for symbol, cause in news.dropped.items()]
    others = {symbol: why for symbol, why in unavailable.items() if symbol not in news.dropped}
    gone += [f"{symbol} is not being bought, because {why}" for symbol, why in others.items()]
    return gone + _late_coins(news)


def _late_coins(news: Batch) -> list[str]:
    return [
        f"{symbol}'s trades are arriving {late / SECOND:.2f}s behind the other coins'"
        for symbol, late in news.lateness.items()
        if late >= _WORTH_A_WARNING
    ]


def _short_history(now: int, ready: int) -> str:
    wait = format_duration(ceil(max(ready - now, 1), MINUTE))
    return (
        "Too little history for a model (model.min_history): the first forecast is due at about "
        f"{iso(ready)}, in {wait}"
    )


def on_time(config: Config, close: int, now: int, started: int) -> Check:
    """A bar that closed before this start is past, however little ago."""
    limit = min(config.signals.max_lag, config.signals.valid_for) if close >= started else 0
    detail = "Seconds from the bar's close to the decision; a buy is never for a moment past"
    delay = (max(now, started) - close) / SECOND
    return check(ON_TIME, delay, "at most", limit / SECOND, detail, "decision's delay", "seconds")
