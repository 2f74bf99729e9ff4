"""The words of each alert."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime

from pennant.service.publishing.health import paused_message
from pennant.service.schemas import (
    Brake,
    Event,
    LiveRecord,
    MarketKind,
    Portfolio,
    StrategyView,
    is_perpetual,
)
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.wording import buys, counted, exit_name, figure, gain, moment

TITLES: dict[MarketKind, str] = {
    "live": "Pennant, live market",
    "replay": "Pennant, replay of past prices. Do not trade",
    "simulated": "Pennant, simulated market. Do not trade",
    "live_perpetual": "Pennant, live perpetuals",
    "replay_perpetual": "Pennant, replay of perpetuals' past prices. Do not trade",
    "simulated_perpetual": "Pennant, simulated perpetuals. Do not trade",
}

TRADING = {
    "on": "Trading is on again.",
    "paused": "Trading is paused. The bids are withdrawn, and nothing is opened.",
    "flat": "Trading is flat. Everything is being closed, and nothing is opened.",
}
_VERBS = {"resize": "Rebalance to", "fill": "Bid filled: now"}
_SIDES = {"open": ("Buy", "Sell short"), "close": ("Sell", "Buy back")}
"""By effect, the verb for a long and for a short."""
# Services differ in what they read as markup or as a mention, and Discord reads it in any text. So
# each such sign gives way to one that only looks like it.
_LOOKALIKES = str.maketrans("@#<>[]*`~|\\", "＠＃‹›()∗'∼¦/")  # noqa: RUF001
_EMPHASIS = re.compile(r"(?<![a-zA-Z0-9])_|_(?![a-zA-Z0-9])")


def alert(lines: Iterable[str]) -> str:
    """The lines as text that no service reads as markup, a link or a mention."""
    return "\n".join(map(_as_text, lines))


def is_trade(event: Event) -> bool:
    return event.effect is not None


def trades(events: Sequence[Event], in_portfolio: bool) -> str:
    """Of one strategy, within one minute."""
    account = "shares of the portfolio" if in_portfolio else "outside the portfolio"
    heading = f"{events[0].strategy} ({account}), {moment(events[0].time)}"
    return alert([heading, *(line for event in events for line in _trade(event))])


def newcomers(time: datetime, found: Sequence[tuple[str, date, Sequence[str]]]) -> str:
    """`found` has a strategy, a month's first day, and the coins that are new to it then."""
    lines = [f"New coins, {moment(time)}"]
    for name, month, coins in found:
        when = f"from {month}" if month > time.date() else "from now on"
        lines.append(f"{name} may buy {when}: {', '.join(coins)}.")
    example = f"universe.exclude: {found[0][2][-1]}"
    return alert([*lines, f"To keep one out, name it in your config file, as in {example}"])


def guard(name: str, failed: Sequence[str], market: MarketKind) -> str:
    if not failed:
        return f"The guard of {name} now allows {_buys(market)}."
    return f"The guard of {name} now blocks {_buys(market)}. {failed[0]}."


def brake(strategy: StrategyView, market: MarketKind) -> str:
    assert strategy.brake
    fall, limit = (_share(x) for x in (strategy.brake.drawdown, strategy.brake.max_drawdown))
    on, off = ("opens", "open positions") if is_perpetual(market) else ("buys", "buy")
    state = f"on, so it {on} nothing" if strategy.brake.engaged else f"off, so it may {off} again"
    standing = f"It is {fall} below its peak, and the limit is {limit}"
    way_out = " To release it, run pennant resume." * strategy.brake.engaged
    return f"The brake of {strategy.name} is {state}. {standing}.{way_out}"


def loss_limit(limit: Brake | None) -> str:
    if not (limit and limit.engaged):
        return "The portfolio's loss limit is released."
    return (
        f"The portfolio has reached its loss limit. It is {_share(limit.drawdown)} below its peak, "
        f"and the limit is {_share(limit.max_drawdown)}. Its bids are withdrawn, and it opens "
        "nothing until you run pennant resume. It does not force a sale."
    )


def freshness(strategy: StrategyView, market: MarketKind) -> str:
    """It leaves the name out, as several strategies often go stale together."""
    if strategy.status != "stale":
        return "Recovered"
    # What follows a colon can be a library's error, with a path or a URL in it.
    return f"Stale. {(strategy.needs or paused_message(is_perpetual(market))).partition(':')[0]}"


def halt(coin: str, market: MarketKind) -> str:
    return f"{coin} is held and cannot be {_closed(market)}: the exchange has halted its trading."


def halt_ended(coin: str, cause: str | None, market: MarketKind) -> str:
    """`cause` says why it is still not being bought, if it is not."""
    if cause:
        return f"{coin} is still out of reach, because {cause.partition(':')[0]}."
    return f"{coin} is trading again, and can be {_closed(market)}."


def availability(cause: str | None) -> str:
    """Of a coin. Like `freshness`, it leaves out the name and the detail."""
    if not cause:
        return "Available again"
    return f"Not being bought, because {cause.partition(':')[0]}. The other coins go on"


def summary(portfolio: Portfolio, before: Mapping[str, LiveRecord], blocked: Iterable[str]) -> str:
    """`before` has the records at the last one; `blocked`, those whose guard blocks buys."""
    held = sorted(portfolio.target_weights.items(), key=lambda pair: -abs(pair[1]))
    holdings = [_holding(weight, coin) for coin, weight in held[:10]]
    holdings += [counted(len(held) - 10, "more coin")] * (len(held) > 10)
    bids = f" Resting: {counted(len(portfolio.orders), 'bid')}." * bool(portfolio.orders)
    lines = [
        f"Daily summary, {moment(portfolio.as_of)}",
        f"Portfolio: {_record(portfolio.live, before.get(PORTFOLIO))}.",
        f"Hold {', '.join([*holdings, f'{_share(portfolio.cash)} cash'])}.{bids}",
    ]
    lines += (halt(coin, portfolio.market) for coin in portfolio.halted)
    if risk := portfolio.risk:
        lines += [TRADING[risk.trading]] * (risk.trading != "on")
        lines += ["Its loss limit is engaged."] * bool(risk.loss_limit and risk.loss_limit.engaged)
    for one in portfolio.strategies:
        remarks = [_record(one.live, before.get(one.name))]
        remarks += [one.status.replace("_", " ")] * (one.status != "ok")
        remarks += [f"its guard blocks {_buys(portfolio.market)}"] * (one.name in blocked)
        remarks += ["its brake is on"] * bool(one.brake and one.brake.engaged)
        lines.append(f"{one.name}: {'; '.join(remarks)}.")
    return alert(lines)


def _buys(market: MarketKind) -> str:
    return buys(perpetual=is_perpetual(market))


def _closed(market: MarketKind) -> str:
    return "closed" if is_perpetual(market) else "sold"


def _trade(event: Event) -> Iterable[str]:
    for coin, weight in event.weights.items():
        if event.action in ("resize", "fill"):
            line = f"{_VERBS[event.action]} {_holding(weight, coin)}"
        elif weight:
            line = f"{_SIDES[event.effect or 'open'][weight < 0]} {_share(abs(weight))} {coin}"
        else:
            continue
        if coin in event.prices:
            line += f" at {_price(event.prices[coin])}"
        if event.effect == "close":
            line += f": {exit_name(event.reason, weight < 0)}"
            line += ", issued late after an outage" * event.late
        elif event.action == "resize":  # Its lines stay where the entry put them.
            if side := event.sides.get(coin):
                line += f": {side}, from {_share(abs(event.previous_weights[coin]))}"
        else:
            lines = {"stop-loss": event.stop_prices, "take-profit": event.target_prices}
            line += "".join(f", {n} {_price(at[coin])}" for n, at in lines.items() if coin in at)
        yield line


def _record(record: LiveRecord | None, before: LiveRecord | None) -> str:
    if record is None:
        return "no record yet"
    said = f"{gain(record.net_return)} since {record.since.date()}"
    # A new journal starts a new record, and a liquidation may have left nothing.
    if before and before.since == record.since and before.net_return > -1:
        lately = (1 + record.net_return) / (1 + before.net_return) - 1
        said = f"{gain(lately)} since the last summary, {said}"
    return said + f", {record.drawdown:.1%} below its peak" * (record.drawdown >= 0.0005)


def _holding(weight: float, coin: str) -> str:
    return f"{_share(abs(weight))} {coin}{' short' * (weight < 0)}"


def _share(weight: float) -> str:
    return figure(weight, "fraction", 1)


def _price(price: float) -> str:
    return figure(price, digits=2 if price >= 1000 else 4 if price >= 1 else 5)


def _as_text(line: str) -> str:
    shown = "".join(sign if sign.isprintable() else " " for sign in line)
    return _EMPHASIS.sub("‗", shown.translate(_LOOKALIKES)).replace("://", ": //")
