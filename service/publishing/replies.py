"""The replies of /signals and /portfolio, each a pure function of a snapshot.

The loop only copies its state into the snapshot. A reply is built by whoever asks for it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import inf
from operator import attrgetter, itemgetter

import numpy as np

from pennant.service.config.schema import Config
from pennant.service.feeds.listing import Listing
from pennant.service.publishing.close_summary import CloseSummary, last_prices
from pennant.service.publishing.health import TOO_LITTLE_HISTORY, StrategyHealth
from pennant.service.publishing.messages import Situation, is_short, lasting_obstacle, message
from pennant.service.publishing.orders import orders_of
from pennant.service.publishing.position_view import position_view, sale_view
from pennant.service.publishing.risk import TRADING, not_reached_by
from pennant.service.records import expected
from pennant.service.schemas import (
    Action,
    BacktestRecord,
    BareSignal,
    Brake,
    Coin,
    CoinForecast,
    Event,
    LatestForecasts,
    LiveRecord,
    MarketKind,
    MissingForecast,
    Order,
    PaperRecord,
    Portfolio,
    PositionView,
    Risk,
    Sale,
    Signals,
    Status,
    StrategyView,
    mode_of,
)
from pennant.service.state.strategy_group import StrategyGroup
from pennant.strategy.data.funding import paid_in_bars, payments
from pennant.strategy.data.market import Market
from pennant.strategy.data.universe import Members
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.checks import DROPPED, YES_NO, Check, check
from pennant.strategy.settings import PORTFOLIO
from pennant.strategy.symbols import read_pairs
from pennant.strategy.times import (
    DAY,
    HOUR,
    SECOND,
    ceil,
    format_duration,
    from_datetime,
    month_start,
    to_datetime,
)
from pennant.strategy.trading.bids import RestingBids
from pennant.strategy.trading.position import Position
from pennant.strategy.wording import some_of

_NO_RECORD = PaperRecord(window_days=0, trades=0, net_mean=None, interval=None, drawdown=0)


@dataclass(frozen=True)
class Positions:
    """Copies of what a book holds, and what it sold last. They become views when asked for."""

    held: list[Position]
    sold: Position | None
    now: int
    equity: float | None
    """None on paper, where no weights are shown."""

    @classmethod
    def of(
        cls, held: Iterable[Position], sold: Position | None, now: int, equity: float | None = None
    ) -> "Positions":
        return cls([one.copy() for one in held], sold and sold.copy(), now, equity)

    @cached_property
    def views(self) -> list[PositionView]:
        return [position_view(one, self.now, self.equity) for one in self.held]

    @cached_property
    def last_sale(self) -> Sale | None:
        return sale_view(self.sold)


@dataclass(frozen=True)
class Holdings:
    """A copy of one account: a strategy's own, or the portfolio's."""

    strategies: list[Strategy]
    """Those that trade it, shortest bars first."""
    bar: int
    health: StrategyHealth
    decided: bool
    published: Positions
    closing: list[Position]
    """Those whose close has been signalled, and has yet to fill."""
    paper: Positions | None
    """The ungated rule's. None where nothing can stop a buy, so that it holds what is published."""
    bids: dict[str, RestingBids]
    trades: list[Event]
    """The orders at market that are valid or have lately expired, oldest first."""
    last_event_id: int
    halted: list[str]
    reasons: list[Check]
    """The checks of the last decision, which was made at `reasons_at`."""
    reasons_at: int
    brake: Check | None
    stop: Check | None
    """The failed check of a pause, or of the portfolio's loss limit."""
    members: Members
    live: LiveRecord | None
    backtest: BacktestRecord | None

    @property
    def positions(self) -> list[PositionView]:
        return self.published.views

    @cached_property
    def orders(self) -> list[Order]:
        return [one for name, bids in self.bids.items() for one in orders_of(name, bids)]


@dataclass(frozen=True)
class Snapshot:
    as_of: int
    now: int
    """The time by which orders expire. It runs on past `as_of` while the loop posts nothing."""
    market: MarketKind
    config: Config
    group: StrategyGroup
    accounts: dict[str, Holdings]
    risk: Risk
    summaries: dict[str, CloseSummary]
    watched: list[str]
    """The strategies that `health` and the gauges follow."""
    health: StrategyHealth
    warnings: list[str]
    unavailable: dict[str, str]
    markets: Sequence[Market] = ()
    """Live: the shortest bars of each strategy, which have later prices than its own."""
    listings: Mapping[str, Listing] = field(default_factory=dict)
    built: dict[str, Signals] = field(default_factory=dict, init=False)
    """The replies that have been asked for."""

    @cached_property
    def portfolio(self) -> Portfolio:
        return _portfolio(self)

    @cached_property
    def coins(self) -> dict[str, Coin]:
        """Each followed coin's last price, and the exchange's rules for it."""
        markets = [*self.markets, *(one.market for one in self.summaries.values())]
        prices: dict[str, float | None] = {
            symbol: None for one in self.markets for symbol in one.symbols
        }
        for market in sorted(markets, key=lambda one: one.end - one.bar):
            prices |= last_prices(market, max(market.bar, HOUR))
        return {
            symbol: _coin(prices[symbol], self.listings.get(symbol)) for symbol in sorted(prices)
        }

    @cached_property
    def expires(self) -> float:
        """When the next of its trades and bids stops being valid."""
        ends = [t.valid_until for one in self.accounts.values() for t in one.trades]
        ends += [one.valid_until for account in self.accounts.values() for one in account.orders]
        return min((end for end in map(from_datetime, set(ends)) if end > self.now), default=inf)


def signals(snapshot: Snapshot, name: str) -> Signals:
    """Build the signals of a strategy, or of the portfolio."""
    account, now = snapshot.accounts[name], to_datetime(snapshot.now)
    health, positions, strategies = account.health, account.positions, account.strategies
    checks = _reasons(snapshot, name)
    said, (action, standing) = _situation(snapshot, name, checks), _latest_action(account, now)
    trading = snapshot.risk.trading
    position, shown = next(iter(positions), None), [snapshot.summaries[s.name] for s in strategies]
    return Signals(
        as_of=to_datetime(snapshot.as_of),
        valid_until=standing or to_datetime(ceil(snapshot.as_of + 1, account.bar)),
        status=health.status,
        market=snapshot.market,
        action=action,
        target_weights=dict(said.weights),
        message=message(said),
        reasons=list(said.reasons),
        forecasts=_forecasts(shown),
        position=position,
        model=next((one.model for one in shown if one.model), None),
        guarded=bool(strategies) and all(one.settings.guard.enabled for one in strategies),
        paper_record=_NO_RECORD if name == PORTFOLIO else shown[0].record,
        bare=_bare(snapshot, account, action),
        feed_lag_seconds=None if health.lag is None else round(health.lag / SECOND, 3),
        warnings=[
            *snapshot.warnings,
            *(not_reached_by(snapshot.risk) if name != PORTFOLIO else ()),
            *_unknown_funding(snapshot, positions),
            *(
                f"{reason.detail} [{one.name}]"
                for one in strategies
                for reason in snapshot.accounts[one.name].reasons
                if reason.source == DROPPED
            ),
        ],
        last_event_id=account.last_event_id,
        strategy=name,
        positions=positions,
        cash=_cash(said.weights),
        orders=list(said.orders),
        to_trade=list(said.to_trade),
        last_sale=account.published.last_sale,
        checked_at={one.name: to_datetime(time) for one, time in checks},
        decided=account.decided,
        halted=account.halted,
        unavailable=snapshot.unavailable,
        trading="paused" if account.stop and trading == "on" else trading,
    )


def _portfolio(snapshot: Snapshot) -> Portfolio:
    account = snapshot.accounts[PORTFOLIO]
    said = _situation(snapshot, PORTFOLIO, _reasons(snapshot, PORTFOLIO))
    weights = _weights(snapshot, account.positions)
    return Portfolio(
        as_of=to_datetime(snapshot.as_of),
        status=account.health.status,
        market=snapshot.market,
        target_weights=weights,
        cash=_cash(weights),
        orders=list(said.orders),
        strategies=[_strategy(snapshot, name) for name in snapshot.group.strategies],
        last_event_id=account.last_event_id,
        message=message(said),
        positions=account.positions,
        live=_judged(snapshot, PORTFOLIO),
        backtest=account.backtest,
        decided=account.decided,
        halted=account.halted,
        unavailable=snapshot.unavailable,
        risk=snapshot.risk,
        coins=snapshot.coins,
        quote=next((one.quote for one in read_pairs(snapshot.coins).values() if one.quote), ""),
    )


def forecasts(snapshot: Snapshot) -> LatestForecasts:
    summaries = snapshot.summaries.values()
    markets, found = [*snapshot.markets, *(one.market for one in summaries)], []
    for horizons in (one.horizons for one in summaries if one.horizons):
        prices = _extremes(markets, *map(from_datetime, (horizons[0].start, horizons[0].end)))
        for one in horizons:
            own = prices[one.symbol]
            extremes = {"low": min(own, default=None), "high": max(own, default=None)}
            found.append(one.model_copy(update=extremes))
    return LatestForecasts(
        as_of=to_datetime(snapshot.as_of),
        market=snapshot.market,
        forecasts=sorted(found, key=lambda one: (one.symbol, one.end - one.start)),
        missing=sorted(_missing(snapshot), key=attrgetter("symbol")),
    )


def _extremes(markets: Sequence[Market], start: int, end: int) -> Mapping[str, list[float]]:
    """By coin, each market's lowest and highest price in the bars that lie within a period."""
    found: dict[str, list[float]] = defaultdict(list)
    for market in filter(len, (one.within(start + one.bar, end + 1) for one in markets)):
        prices = np.concatenate([market["low"], market["high"]])
        for pick in (np.fmin, np.fmax):
            for symbol, price in zip(market.symbols, pick.reduce(prices).tolist(), strict=True):
                found[symbol] += [price] * (price > 0)
    return found


def _missing(snapshot: Snapshot) -> Iterator[MissingForecast]:
    """Say why a coin that is followed has no range from a strategy that forecasts."""
    summaries, strategies = snapshot.summaries, snapshot.group.strategies.values()
    followed = {s for one in summaries.values() for s in one.coins or one.market.symbols}
    for strategy in sorted(strategies, key=lambda one: one.settings.model.horizon):
        name, horizon = strategy.name, format_duration(strategy.settings.model.horizon)
        summary, health = summaries[name], snapshot.accounts[name].health
        if not strategy.uses_forecasts or health.status == "off":
            continue
        for symbol in followed - {one.symbol for one in summary.horizons if one.max_drop.q90}:
            coin = summary.coins.get(symbol)
            if why := snapshot.unavailable.get(symbol):
                reason = f"It is left out because {why}"
            elif summary.coins and not coin:
                reason = f"It is not among the coins of {name}"
            elif not (coin and summary.model):
                reason = health.cause or TOO_LITTLE_HISTORY
            elif coin.price is None:
                reason = "It had no fresh price at the last close"
            elif coin.max_drop is None:
                reason = summary.failure or "The coin has too little history for a forecast"
            else:
                reason = "Too few past forecasts have been checked to give a range"
            yield MissingForecast(symbol=symbol, strategy=name, horizon=horizon, reason=reason)


def _coin(price: float | None, listing: Listing | None) -> Coin:
    if not listing:
        return Coin(price=price)
    return Coin(
        price=price,
        price_step=listing.tick_size or None,
        amount_step=listing.amount_step or None,
        min_amount=listing.min_amount or None,
        min_cost=listing.min_cost or None,
    )


def _strategy(snapshot: Snapshot, name: str) -> StrategyView:
    account, this_month = snapshot.accounts[name], month_start(snapshot.as_of)
    (strategy,), brake = account.strategies, None
    if found := account.brake:
        brake = Brake(max_drawdown=found.limit, drawdown=found.value or 0, engaged=not found.passed)
    capital = snapshot.group.capital.get(name, 0)
    stop = snapshot.accounts[PORTFOLIO].stop if capital else None
    return StrategyView(
        name=name,
        status=account.health.status,
        capital=capital,
        needs=account.health.cause or (stop.obstacle if stop else _needs(snapshot, name)),
        risks=list(strategy.rule.risks),
        summary=strategy.rule.summary,
        needs_bot=strategy.rule.needs_bot or strategy.settings.data.bar < DAY,
        brake=brake,
        live=_judged(snapshot, name),
        backtest=account.backtest,
        target_weights=_weights(snapshot, account.positions),
        last_event_id=account.last_event_id,
        universe={
            to_datetime(month).date(): list(coins)
            for month, coins in account.members.items()
            if month >= this_month
        },
        decided=account.decided,
    )


def _judged(snapshot: Snapshot, name: str) -> LiveRecord | None:
    """Add the range that the shipped backtest gives for a live record of this length."""
    live, record = snapshot.accounts[name].live, snapshot.accounts[name].backtest
    if not (live and record) or mode_of(snapshot.market) == "simulated":
        return live
    days = (to_datetime(snapshot.as_of) - live.since) / timedelta(days=1)
    found = expected(snapshot.config, name, record, live.net_return, days)
    return live.model_copy(update={"expected": found})


def _unknown_funding(snapshot: Snapshot, positions: Sequence[PositionView]) -> Iterator[str]:
    """In a replay, warn of held contracts whose payments the store lacks. Live, the feed does."""
    if not snapshot.config.feed.perpetual or mode_of(snapshot.market) == "live":
        return
    unknown = set()
    for position in positions:
        summary = snapshot.summaries[position.strategy]
        close, series = np.array([summary.time]), summary.market.side_series
        for symbol in position.weights:
            if np.isnan(paid_in_bars(payments(series, symbol), close, summary.market.bar)).any():
                unknown.add(symbol)
    if unknown:
        yield (
            f"The store lacks funding payments of {some_of(sorted(unknown))}, so the record leaves "
            "them out; add them with `pennant download` or `pennant import --funding`"
        )


def _situation(snapshot: Snapshot, name: str, checks: Sequence[tuple[Check, int]]) -> Situation:
    account, now = snapshot.accounts[name], to_datetime(snapshot.now)
    to_trade, cause = _to_trade(account, now), account.health.cause or ""
    members = [one.name for one in account.strategies if one.name != name]
    listed = {one.id for one in to_trade}
    # Once there are new orders, those of the bar before are no longer news.
    since = from_datetime(to_trade[0].time) - account.bar if to_trade else 0
    missed = [one for one in account.trades if one.effect == "close" and one.id not in listed]
    needs = {member: _needs(snapshot, member) for member in members if not account.stop}
    return Situation(
        to_trade=to_trade,
        missed=[one for one in missed if from_datetime(one.time) > since],
        weights=_at_market(snapshot, account.positions),
        positions=account.positions,
        orders=[one for one in account.orders if one.valid_until > now],
        reasons=[one for one, _ in checks],
        health=account.health,
        halted=account.halted,
        stop=account.stop,
        cut=snapshot.risk.cut if name == PORTFOLIO else None,
        hold_ups=[f"{why} ({member})" for member, why in needs.items() if why and why not in cause],
        simulated=mode_of(snapshot.market) == "simulated",
    )


def _needs(snapshot: Snapshot, name: str) -> str | None:
    """Say what keeps a strategy from buying, if that is likely to last."""
    cause = snapshot.accounts[name].health.cause
    return cause or lasting_obstacle([one for one, _ in _reasons(snapshot, name)])


def _reasons(snapshot: Snapshot, name: str) -> list[tuple[Check, int]]:
    """List the checks for a buy, the lasting ones first, each with the time that it was made."""
    account, now = snapshot.accounts[name], snapshot.as_of
    service = [(one, now) for one in account.health.checks]
    stop = [(account.stop, now)] if account.stop else []
    if name == PORTFOLIO:
        checks = service + [
            (replace(one, name=f"{member.name}.{one.name}"), time)
            for member in account.strategies
            for one, time in _reasons(snapshot, member.name)
            if one not in account.health.checks and one.name != TRADING
        ]
    else:
        summary, brake = snapshot.summaries[name], account.brake
        on_paper = (account.paper or account.published).held
        # A pause or a brake may have been released since that decision.
        past = (one for one in account.reasons if one.source != "brake" and one.name != TRADING)
        checks = [(one, account.reasons_at) for one in past]
        # While a position is open, its own checks stay: they say why it was bought, or why not.
        if not (on_paper and account.reasons):
            checks += [(one, summary.time) for one in summary.gates]
        checks += service + ([(brake, now)] if brake and not brake.passed else [])
        is_busy = account.strategies[0].rule.one_position and (account.positions or on_paper)
        last = _latest_trade(account, to_datetime(snapshot.now))
        opening = (
            last and not _shrinks(last) and account.positions and account.health.status == "ok"
        )
        if is_busy and not opening:
            kind = "position" if account.positions else "paper position"
            detail = f"A {kind} is open, and the rule holds one at a time"
            checks.append((check("flat", 1, "at most", 0, detail, "open position", YES_NO), now))
    latest = {one.name: (one, time) for one, time in stop + checks}
    return sorted(latest.values(), key=lambda one: not one[0].lasting)


def _forecasts(shown: Sequence[CloseSummary]) -> dict[str, CoinForecast]:
    """Each coin's forecast, from the first of these strategies that has one."""
    found: dict[str, CoinForecast] = {}
    for symbol, forecast in (pair for one in shown for pair in one.coins.items()):
        if symbol not in found or (found[symbol].max_up is None and forecast.max_up is not None):
            found[symbol] = forecast
    return found


def _at_market(snapshot: Snapshot, positions: Sequence[PositionView]) -> dict[str, float]:
    """The weights that a client may buy at market, where a bid's rebound would be gone."""
    return _weights(snapshot, (one for one in positions if not one.from_bid))


def _weights(snapshot: Snapshot, positions: Iterable[PositionView]) -> dict[str, float]:
    """Each coin's net weight as its positions were last sized, which only an event changes."""
    weights: dict[str, float] = defaultdict(float)
    for position in positions:
        for symbol, weight in position.weights.items():
            weights[symbol] += weight
    total = 1 if snapshot.config.feed.perpetual else sum(weights.values())  # Spot cannot borrow.
    return {s: w / total if total > 1 + 1e-6 else w for s, w in weights.items() if w}


def _cash(weights: Mapping[str, float]) -> float:
    return max(0.0, 1 - sum(map(abs, weights.values())))


def _shrinks(trade: Event) -> bool:
    return trade.effect == "close" or trade.reduces


def _latest_trade(account: Holdings, now: datetime) -> Event | None:
    return next((one for one in reversed(account.trades) if one.valid_until > now), None)


def _latest_action(account: Holdings, now: datetime) -> tuple[Action, datetime | None]:
    """What to do now and, for a buy or a sell, until when."""
    last = _latest_trade(account, now)
    standing = (last.weights, _shrinks(last)) if last else None
    action = _action(account.positions, standing, account.health.status)
    return action, last.valid_until if last and action in ("buy", "sell") else None


def _action(
    held: Sequence[PositionView], standing: tuple[Mapping[str, float], bool] | None, status: Status
) -> Action:
    """`standing` has the weights of an order that is valid, and whether it takes risk off."""
    at_market = any(not one.from_bid for one in held)
    if standing:
        weights, shrinks = standing
        if status != "finished" if shrinks else status == "ok" and at_market:
            return "buy" if shrinks == is_short(weights) else "sell"
    return "hold" if at_market else "wait"


def _to_trade(account: Holdings, now: datetime) -> list[Event]:
    """List the orders to follow. A close is not lost behind an opening that came while it stood."""
    status, ids = account.health.status, {position.id for position in account.positions}
    if status == "finished":
        return []
    others = [
        one
        for one in account.trades
        if one.effect != "close" and one.position_id in ids
        if (status == "ok" or one.reduces) and one.valid_until > now
    ]
    closes = [
        one
        for one in account.trades
        if one.effect == "close"
        if one.valid_until > now or (others and one.valid_until >= others[0].time)
    ]
    return sorted([*closes, *others], key=attrgetter("id"))


def _bare(snapshot: Snapshot, account: Holdings, action: Action) -> BareSignal:
    """Build the rule's own signal. With no gate to stop a buy, that is the published `action`."""
    book = account.paper or account.published
    held, sale = book.views, book.last_sale
    if account.paper:
        since = to_datetime(snapshot.now - snapshot.config.signals.valid_for)
        orders = [(one.signal_time, (one.weights, False)) for one in held]
        orders += [(sale.time, (sale.position.weights, True))] if sale else []
        time, last = max(orders, key=itemgetter(0), default=(since, None))
        action = _action(held, last if time > since else None, account.health.status)
    position = next(iter(held), None)
    return BareSignal(
        action=action, target_weights=_at_market(snapshot, held), position=position, last_sale=sale
    )
