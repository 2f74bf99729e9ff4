"""How far back the exchange's one-minute candles go, by asking for a few hours at a few ages."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from pennant.service.checkup.finding import Finding, Report
from pennant.service.config.schema import Config
from pennant.service.feeds.protocol import Feed, FeedError
from pennant.strategy.backtest import data_start
from pennant.strategy.times import DAY, HOUR, MINUTE, ceil, floor, format_duration

TOPIC = "History"
_PROBE = 3 * HOUR
_PAUSE_SECONDS = 0.25
"""The stream is starting meanwhile, under the same rate limit."""
_AGES = 30 * DAY, 6 * DAY, DAY


async def check_history(
    feed: Feed, symbols: Sequence[str], config: Config, now: int, deadline: float, report: Report
) -> None:
    now = floor(now, MINUTE) - MINUTE
    wanted = ceil(now - data_start(config, now), MINUTE)
    least = ceil(config.model.min_history + config.model.horizon, MINUTE)

    async def depth(symbol: str, age: int) -> int:
        """The age of the oldest candle in the hours that begin `age` ago, or zero."""
        await asyncio.sleep(_PAUSE_SECONDS)
        start = now - age
        pages = [page async for page in feed.candles(symbol, start, min(start + _PROBE, now))]
        return max((now - page["time"].iat[0].value for page in pages if len(page)), default=0)

    first = symbols[0]
    for age in sorted({wanted, *(a for a in (*_AGES, least, _PROBE) if a < wanted)}, reverse=True):
        if found := await depth(first, age):
            break
    if not found or (age > _PROBE and not await depth(first, _PROBE)):
        raise FeedError(
            f"{feed.source} has no candles of {first} for the last {format_duration(_PROBE)}; "
            "choose a coin that trades, or another feed.exchange"
        )
    has = f"{first} has candles from {_length(found)} ago"
    unless = "unless the store has more (see `pennant import`)"
    if age == wanted:
        report(Finding("ok", TOPIC, f"{has}, as a first start needs"))
    elif found >= least:
        text = f"{has}, but not {_length(wanted)}; the model and the guard start on less, {unless}"
        report(Finding("warning", TOPIC, text))
    else:
        text = f"{has}, and a model needs {_length(least)}; the first forecast waits, {unless}"
        report(Finding("warning", TOPIC, text))

    with suppress(TimeoutError):  # The rest, as far as the exchange's rate limit allows.
        async with asyncio.timeout_at(deadline - 1):
            for symbol in symbols[1:]:
                if not await depth(symbol, age):
                    text = (
                        f"{symbol} has no candles from {_length(age)} ago, so it is newer or "
                        "thinner; it is traded once it has model.min_history"
                    )
                    report(Finding("warning", TOPIC, text))


def _length(duration: int) -> str:
    return f"{duration / DAY:.0f} days" if duration >= 2 * DAY else f"{duration / HOUR:.1f} hours"
