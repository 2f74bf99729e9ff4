"""What the service tells its clients. Returns are fractions and times are UTC."""

from datetime import date, datetime
from typing import Annotated, Literal, Protocol, cast

from pydantic import Field

from pennant.service.config.markets import MarketKind as MarketKind
from pennant.service.config.markets import Mode as Mode
from pennant.strategy.plugins.checks import Check
from pennant.strategy.risk_settings import Trading
from pennant.strategy.schema import Schema

Side = Literal["buy", "sell"]
Effect = Literal["open", "close", "resize"]
Status = Literal["warming_up", "ok", "stale", "finished", "off"]
Action = Literal["buy", "hold", "sell", "wait"]
SpanCause = Literal[
    "downtime",
    "stale_feed",
    "gap",
    "straggler",
    "no_fit",
    "missed_buy",
    "settings",
    "side_series",
    "late_funding",
]

_MARKET = (
    "`live`, a `replay` of past prices, or `simulated`. On perpetuals, where a position may be "
    "short, each ends in `_perpetual`. Trade only on `live`, or on `live_perpetual` if you can "
    "follow shorts."
)
_STATUS = (
    "`ok`; `warming_up` or `stale`, when buys are paused; `finished`, at a replay's end; or `off`, "
    "for a strategy that a replay's data cannot run."
)
MarketField = Annotated[MarketKind, Field(description=_MARKET)]
StatusField = Annotated[Status, Field(description=_STATUS)]
_DECIDED = (
    "False while it has yet to say what it wants to hold, as after a start with no journal. "
    "Until then, do not sell a coin just because it is not listed."
)
_HALTED = (
    "The held coins that cannot be sold, since the exchange has halted them. Do not buy them. "
    "The record counts them at their last price less `costs.write_off`."
)
_UNAVAILABLE = "The coins that are not being bought for now, and why."
DecidedField = Annotated[bool, Field(description=_DECIDED)]
HaltedField = Annotated[list[str], Field(description=_HALTED)]
UnavailableField = Annotated[dict[str, str], Field(description=_UNAVAILABLE)]
_SPOT_EFFECTS: dict[str, Effect] = {
    "buy": "open",
    "fill": "open",
    "sell": "close",
    "resize": "resize",
}
"""For events that were journalled before they had an `effect`."""


def market_kind(mode: Mode, perpetual: bool) -> MarketKind:
    return cast(MarketKind, f"{mode}_perpetual") if perpetual else mode


def mode_of(market: MarketKind) -> Mode:
    """Say where a market's prices come from, whether it is spot or perpetuals."""
    return cast(Mode, market.removesuffix("_perpetual"))


def is_perpetual(market: MarketKind) -> bool:
    """Say whether a market is of perpetuals, wherever its prices come from."""
    return market != mode_of(market)


class Coin(Schema):
    """A coin's price, and what the exchange asks of an order for it.

    The exchange's rules are null where it states none, and in a replay.
    """

    price: float | None
    """The last price at the latest minute's close, or in a replay the latest candle's."""
    price_step: float | None = None
    """A price is a whole multiple of this."""
    amount_step: float | None = None
    """The same for an amount of the coin."""
    min_amount: float | None = None
    """The smallest order, in the coin."""
    min_cost: float | None = None
    """The smallest order, in the quote currency."""


class Order(Schema):
    """A limit order to buy, which should be resting on the exchange."""

    strategy: str
    """Whose bid it is."""
    symbol: str
    """The coin, such as `BTCUSDT`."""
    price: float
    """On the exchange's price grid, and inside its filters."""
    weight: float
    """What is left to spend at it, as a share of the account's equity."""
    valid_until: datetime
    """Cancel it then, unless it has been stated again."""
    stop_price: float | None = None
    """Where a fill would be sold at a loss; null if nowhere."""
    target_price: float | None = None
    """Where a fill would be sold at a profit; null if nowhere."""
    sell_by: datetime | None = None
    """Sell what it has bought by then, even if no `fill` was published. Null if no clock sells."""


class Event(Schema):
    id: int
    """Rises by one within its strategy, and is never used again."""
    time: datetime
    """Of the signal."""
    action: Literal["buy", "sell", "resize", "bids", "withdraw", "fill"]
    """`buy`, `sell` and `resize` are to be followed at market. A short opens with `sell` and closes
    with `buy`. `bids` replaces all the resting bids of its strategy, `withdraw` cancels them, and
    `fill` says that one has been hit."""
    effect: Effect | None = Field(default_factory=lambda own: _SPOT_EFFECTS.get(own["action"]))
    """What it does to its position. Null for `bids` and `withdraw`."""
    weights: dict[str, float]
    """The position that is opened, closed, resized to or filled, negative for a short; or each
    bid's share."""
    prices: dict[str, float]
    """The last prices at the signal, which are not fills; or the bids' prices."""
    reason: str
    """For an opening, the rule that made it. For a close, its exit, as in `Sale.reason`. For a
    withdrawal, the cause, such as `stale_feed`."""
    position_id: int
    """Zero for `bids` and `withdraw`."""
    market: MarketField
    valid_until: datetime
    """Do not enter after this. A close that you missed should still be followed."""
    late: bool
    """The exit fell while the service or its feed was down, and was issued on its return."""
    strategy: str
    """Whose it is. In the history of `portfolio`, the strategy that it came from."""
    stop_prices: dict[str, float] = Field(default={})
    """Where the loss line starts, measured from `prices` or, for a resize, from the mean entry of
    what will be held. Several coins are sold on their weighted return, and not one by one.
    Empty if there is no such line."""
    target_prices: dict[str, float] = Field(default={})
    """The same for the profit line."""
    orders: list[Order] = Field(default=[])
    """For `bids`, those to rest; for `withdraw`, those to cancel."""
    from_bid: bool = False
    """A resting bid bought this position. If yours did not fill, the event is not for you."""
    reduces: bool = False
    """True for a `resize` that only makes the position smaller."""
    sides: dict[str, Side] = Field(default={})
    """Whether to buy or to sell each coin. A resize leaves out any coin that it does not trade.
    Like the next three, it is empty in events that release 0.3.0 or earlier recorded."""
    previous_weights: dict[str, float] = Field(default={})
    """For a resize, each coin's share of the equity just before it."""
    entry_prices: dict[str, float] = Field(default={})
    """For a close, the mean price at which each coin was entered."""
    net_return: float | None = None
    """For a close, the trade's result after costs, if it fills at the last prices."""


class CoinForecast(Schema):
    horizon: str
    """How far ahead of the last close the forecast looks, like `1h` or `7d`."""
    price: float | None
    """At the last close. Null if it has no fresh price."""
    max_up: float | None
    """The largest rise to expect over the horizon. Null if the coin cannot be bought: it is
    stale, or has too little history."""
    max_drop: float | None
    """The largest fall to expect over the horizon, as a positive fraction."""


class PositionView(Schema):
    id: int
    """The `position_id` of its events."""
    signal_time: datetime
    """When the buy was signalled, or its bid was placed."""
    entry_time: datetime | None
    """When it was bought, or its bid was hit. Null until every coin has filled."""
    apex_time: datetime | None
    """When the clock sells it. Null before the entry, and if it never does."""
    weights: dict[str, float]
    """Each coin's share of the equity, as it was last sized. Negative for a short."""
    entry_prices: dict[str, float]
    """The mean market price at which each coin was entered."""
    gross_return: float
    """Of the whole trade so far, before costs, with any part that was closed on the way. It is
    positive when the trade gains, for a short too."""
    profit_line: float | None
    """The `gross_return` at which it would take its profit now. A line that the exit does not have
    is null; a triangle has all."""
    loss_line: float | None
    """The same for the stop-loss, which is below zero for a loss."""
    profit_line_start: float | None
    """The take-profit at the entry, as a gross return."""
    loss_line_start: float | None
    """The stop-loss at the entry."""
    apex_minutes: float | None
    """The longest hold, from the entry. Null if there is none."""
    apex_return: float | None
    """The return at which the two lines meet. Null if they do not."""
    path: list[tuple[float, float]]
    """Minutes since entry and gross return, up to now."""
    strategy: str
    """Whose it is."""
    stop_prices: dict[str, float] = Field(default={})
    """The loss line now, as each coin's price if all of them moved alike."""
    target_prices: dict[str, float] = Field(default={})
    """The same for the profit line."""
    from_bid: bool = False
    """A resting bid bought it. If yours did not fill, leave it out: never buy it at market."""
    units: dict[str, float] = Field(default={})
    """Held, in an account that began with 1 in cash; negative for a short. A resize changes them
    even where it only restores the same `weights`."""
    weights_now: dict[str, float] = Field(default={})
    """Each coin's share of the equity at the last prices, once its orders have filled. It drifts
    from `weights` as prices move. Empty for a position that is closed, or on paper."""
    resized: bool = False
    """Whether it has been added to, or partly sold. The lines' starts and `apex_return` then apply
    to the return on what is still held."""


class Sale(Schema):
    """The latest position to be closed, as it stood at that signal."""

    time: datetime
    """Of the sell signal."""
    reason: str
    """Its exit: `stop_profit`, `stop_loss`, `trailing_stop`, `apex`, `time_limit`, `rule`,
    `unfilled`, `partial_fill`, `write_off` or `end`."""
    late: bool
    """The exit fell while the service or its feed was down."""
    net_return: float
    """After costs. It is an estimate until every coin's sale has filled."""
    position: PositionView
    """Its path, return and lines end at the sell signal."""


class ModelView(Schema):
    id: str
    """The recipe, the time of the fit, and a digest."""
    fitted_at: datetime
    """It has seen no later data."""
    expires_at: datetime
    """When the next fit is due to take over."""
    history_days: float
    """How much history it learnt from. Under `window_days`, the fit used what there was."""
    window_days: float
    """How much it should learn from: `model.window`."""


class PaperRecord(Schema):
    """The bare rule's recent trades on paper, after costs."""

    window_days: float
    """How far back it goes, which may be to before the service began."""
    trades: int
    """Those that closed in that time, counted one at a time."""
    net_mean: float | None
    """Their mean return. Null with no trades."""
    interval: tuple[float, float] | None
    """95%, for the mean."""
    drawdown: float
    """How far the record stands below its peak."""


class BareSignal(Schema):
    """The rule's own signal, before the guard, the cooldown and the filter."""

    action: Action
    """What the rule would do with nothing to stop it. It is not a signal."""
    target_weights: dict[str, float]
    """What it holds on paper."""
    position: PositionView | None
    """Its oldest paper position."""
    last_sale: Sale | None = None
    """Its latest paper position to be sold."""


class Signals(Schema):
    as_of: datetime
    """The market's time, which in a replay or the demo is not the wall clock's."""
    valid_until: datetime
    """When a `buy` or a `sell` turns to `hold` or `wait`; otherwise the next bar's close."""
    status: StatusField
    market: MarketField
    action: Action
    """The latest thing to do. `to_trade` has all, if there are several at once."""
    target_weights: dict[str, float]
    """What to hold by trading at market, as shares of the equity, negative for a short. It leaves
    out what resting bids have bought, which is in `positions` with `from_bid`."""
    message: str
    """The situation in one line."""
    reasons: list[Check]
    """The checks for a buy, the lasting ones first. A rule that holds one position at a time keeps
    those of its buy until it has sold. The portfolio has its strategies', named like
    `trend.trend_score`."""
    forecasts: dict[str, CoinForecast]
    """By coin, as made at the last close. The portfolio has each coin's from the strategy that
    decides most often; `/forecasts` has every horizon."""
    position: PositionView | None
    """The oldest of `positions`."""
    model: ModelView | None
    """The fit that made the forecasts, or for the portfolio the most frequent of them. Null if
    there is none."""
    guarded: bool
    """Whether the guard is on, so that a buy needs a good paper record."""
    paper_record: PaperRecord
    """What the guard goes by."""
    bare: BareSignal
    """The rule without its risk checks, on paper."""
    feed_lag_seconds: float | None
    """How far the prices are behind the exchange. Null in a replay, and until it is reached."""
    warnings: list[str]
    """What an operator should know, such as a rejected edit of `config.yaml`."""
    last_event_id: int
    """The newest event in this strategy's history; zero if there is none."""
    strategy: str
    """Whose signals these are."""
    positions: list[PositionView] = Field(default=[])
    """All that are held, oldest first."""
    cash: float = 1.0
    """The share that `target_weights` leaves over, with a short counted by its size. Bids, resting
    or filled, are paid from it."""
    orders: list[Order] = Field(default=[])
    """The bids to rest now. Cancel any other."""
    to_trade: list[Event] = Field(default=[])
    """The closes, openings and resizes to follow now, oldest first. A close stays here for as long
    as an opening that came before it had expired."""
    last_sale: Sale | None = None
    """Null until something has been sold."""
    checked_at: dict[str, datetime] = Field(default={})
    """When each of `reasons` was measured, by its name."""
    decided: DecidedField = True
    halted: HaltedField = Field(default=[])
    unavailable: UnavailableField = Field(default={})
    trading: Trading = "on"
    """`risk.trading`; or `paused` for the portfolio while its loss limit is engaged. Unless it is
    `on`, open and enlarge nothing."""


class PastReturn(Schema):
    """What a shipped strategy's backtest made in one period, after costs."""

    start: date
    """Of the period."""
    end: date
    """Of the period, not included."""
    net_return: float
    """Over the period."""
    btc_return: float | None
    """Of holding BTC over the period."""


class BacktestRecord(Schema):
    """A shipped strategy's long backtest, after costs."""

    start: datetime
    """Of its range."""
    end: datetime
    """Of its range, not included."""
    net_return: float
    """Over the whole range."""
    sharpe: float
    """Of daily returns, by the year."""
    max_drawdown_from_lows: float
    """Its deepest fall from a peak, with each holding valued at its bar's low."""
    market: Literal["spot", "perpetual"] = "spot"
    """Which of Binance's USDT markets its prices are from."""
    btc_return: float | None = None
    """Of holding BTC over the range. Like the four below, null only from an older service."""
    yearly_return: float | None = None
    """The net return as a compound rate a year."""
    volatility: float | None = None
    """The standard deviation of daily returns, by the year."""
    longest_underwater_days: float | None = None
    """The longest time from a peak until the equity was back at it."""
    recent_yearly_return: float | None = None
    """The return a year in the range's last two years. The earlier ones flatter."""
    years: list[PastReturn] = Field(default_factory=list)
    """Each calendar year of the range."""
    later: list[PastReturn] = Field(default_factory=list)
    """Backtests of later periods, on other sets of coins."""
    settings_digest: str
    """Of the settings that it was run with, as `records.digest` gives it."""
    same_settings: bool = True
    """Whether those are still in force. If not, these figures are of something else."""


class Expected(Schema):
    """The returns of 98 in 100 of the backtest's stretches as long as the live record."""

    low: float
    """One stretch in 100 made less. The portfolio's follows `risk.scale`."""
    high: float
    """One stretch in 100 made more."""
    inside: bool
    """Whether the live return lies from `low` to `high`."""
    sentence: str
    """The same for people, with any reason why the backtest is a poor guide."""


class LiveRecord(Schema):
    """What following the published signals would have earned, after costs."""

    since: datetime
    """When the record began."""
    net_return: float
    """Since then, with what is held at the last prices."""
    drawdown: float
    """How far the equity is now below its highest value at any bar's close."""
    max_drawdown: float
    """The furthest that it has been below a peak."""
    trades: int
    """Positions whose close has been signalled."""
    expected: Expected | None = None
    """Null with no shipped backtest, on a simulated market, and after two years."""


class Brake(Schema):
    max_drawdown: float
    """The drawdown beyond which buys stop."""
    drawdown: float
    """How far the equity is now below its highest value at any decision to trade. The brake goes by
    this, which misses a peak between two decisions and so can be less than `live.drawdown`."""
    engaged: bool
    """While it is, nothing is bought."""


class ScaleRecord(Schema):
    """The shipped portfolio's backtest at one `risk.scale`, after costs."""

    data: str
    """The data set: `hours`, `hours-recent` or `crash`."""
    start: datetime
    """Of its range."""
    end: datetime
    """Of its range, not included."""
    scale: float
    """The `risk.scale` that it was run with."""
    net_return: float
    """Over the whole range."""
    yearly_return: float | None
    """Compounded. Null where the range is too short to say."""
    volatility: float | None
    """Of daily returns, by the year."""
    max_drawdown_from_lows: float
    """Its deepest fall from a peak, with each holding valued at its bar's low."""


class Risk(Schema):
    """How large the portfolio is, what it could lose, and whether it is trading."""

    scale: float
    """`risk.scale`, which multiplies every position and bid."""
    trading: Trading
    """`on`; `paused`, when nothing may be opened or enlarged; or `flat`, when all is closed."""
    max_leverage: float
    """The cap on `leverage`."""
    leverage: float
    """The positions, long or short, and the resting bids, over the equity."""
    crash_loss: float
    """The worst hour: the share of the equity that is lost, before costs, if every bid fills and
    all coins halve. On perpetuals it is the worse of that and all coins doubling."""
    crash_loss_money: float
    """The same in the quote currency, for an equity of `account.size`."""
    max_crash_loss: float
    """Sizes are cut to keep `crash_loss` within this."""
    cut: str | None
    """What keeps the sizes below what `scale` asks for, and by how much. Null if nothing does."""
    loss_limit: Brake | None
    """`risk.max_drawdown`. Once engaged, it stays so until `pennant resume`. Null if it is off."""
    scales: list[ScaleRecord]
    """What the shipped portfolio did at several scales."""


class StrategyView(Schema):
    name: str
    """As `?strategy=` takes it."""
    status: StatusField
    capital: float
    """Its share of the portfolio."""
    needs: str | None
    """What keeps it from buying, such as its guard, or history and how long that will take."""
    risks: list[str]
    """What a follower must know. Show these ahead of any return."""
    brake: Brake | None
    """Null if no drawdown stops its buys."""
    live: LiveRecord | None
    """Null until its first decision."""
    backtest: BacktestRecord | None
    """Null unless it is a shipped strategy that has one."""
    target_weights: dict[str, float]
    """As shares of its own equity."""
    last_event_id: int
    """The newest event in its own history."""
    universe: dict[date, list[str]] = Field(default={})
    """Live: the coins that it may buy, most traded first, by the first day of this month and, once
    they are settled, of the next. Empty without `universe.top`, and while they are being chosen."""
    decided: DecidedField = True
    summary: str = ""
    """What it does, in a sentence. Empty if its rule does not say."""
    needs_bot: bool = False
    """Whether its orders come too often, or must be followed too quickly, to be placed by hand."""


class Portfolio(Schema):
    """The strategies that have capital, as one account. One reply is all that a client needs."""

    as_of: datetime
    """The market's time, which in a replay or the demo is not the wall clock's."""
    status: Status
    """`ok` once all have decided and any can trade; `strategies` says how each is doing."""
    market: MarketField
    target_weights: dict[str, float]
    """All that is held, as shares of the equity: net by coin, and negative for a short. Unlike
    `/signals`, this counts what bids have bought, so leave out the `positions` with `from_bid` that
    you did not get."""
    cash: float
    """The rest, with a short counted by its size. Resting bids are paid from it."""
    orders: list[Order]
    """The bids to rest now. Cancel any other."""
    strategies: list[StrategyView]
    """All that are running, with or without capital."""
    last_event_id: int
    """In the history of `?strategy=portfolio`."""
    message: str
    """The situation in one line."""
    positions: list[PositionView]
    """All that are held, oldest first."""
    live: LiveRecord | None
    """The account's record. Null until the first decision."""
    backtest: BacktestRecord | None
    """The long backtest of the shipped blend. Null if it holds any other strategy."""
    decided: DecidedField = True
    halted: HaltedField = Field(default=[])
    unavailable: UnavailableField = Field(default={})
    coins: dict[str, Coin] = Field(default={})
    """Every coin that any strategy follows or holds."""
    quote: str = ""
    """The currency of their prices, such as `USDT`. Empty if their names do not say."""
    risk: Risk | None = None
    """Null only from a service of release 0.3.0 or earlier."""


class Spread(Schema):
    """A forecast, and its 50, 90 and 99% quantiles. A backtest's `coverage` says how they held."""

    mean: float
    """The expected size of the move, as a positive fraction."""
    q50: float | None
    """Exceeded half the time. The quantiles are null while there is too little history."""
    q90: float | None
    """Meant to be exceeded one time in ten. Falls over days exceed it more often: about one time in
    eight, and over one in five in wild months."""
    q99: float | None
    """Meant to be exceeded one time in 100. Falls over days exceed it about one time in 30."""


class HorizonForecast(Schema):
    symbol: str
    """The coin, such as `BTCUSDT`."""
    strategy: str
    """The one whose model made it."""
    horizon: str
    """Like `30min` or `7d`."""
    start: datetime
    """The close that it was made at. The rise and the fall are measured from there to `end`."""
    end: datetime
    """`start` plus the horizon."""
    price: float | None
    """At `start`."""
    max_up: Spread
    """The largest rise at any time in the period."""
    max_drop: Spread
    """The largest fall."""
    trend_score: float | None
    """From 0 to 1 where the strategy has one: the share of look-backs with a standing breakout."""
    trend_days: tuple[float, float] | None = None
    """The shortest and the longest of those look-backs, in days."""
    low: float | None = None
    """The lowest price since `start`. Null until a bar has closed since."""
    high: float | None = None
    """The highest."""


class MissingForecast(Schema):
    """A coin for which a strategy that forecasts has no range."""

    symbol: str
    """The coin, such as `BTCUSDT`."""
    strategy: str
    """The one whose model would make it."""
    horizon: str
    """Like `30min` or `7d`."""
    reason: str
    """Why it has none, in a sentence."""


class LatestForecasts(Schema):
    as_of: datetime
    """The market's time, which in a replay or the demo is not the wall clock's."""
    market: MarketField
    forecasts: list[HorizonForecast]
    """By symbol, shortest horizon first. A coin with no forecast is left out."""
    missing: list[MissingForecast] = Field(default=[])
    """Those that are left out or have no quantiles, in the same order."""


class Health(Schema):
    healthy: bool
    """Whether every strategy with capital, and `default_strategy`, is fit to buy on, and every held
    coin's trades are being read. If nothing has capital, it goes by all the strategies."""
    status: StatusField
    market: MarketField
    cause: str | None
    """Why it is not healthy."""


class Chart(Schema):
    """One coin's recent bars, as columns. A forecast is the one made at its bar's close."""

    market: MarketField
    symbol: str
    """The coin, such as `BTCUSDT`."""
    times: list[datetime]
    """Each bar's open."""
    open: list[float]
    """Each bar's first price."""
    high: list[float]
    """Its highest."""
    low: list[float]
    """Its lowest."""
    close: list[float]
    """Its last."""
    volume: list[float | None]
    """In the coin. Null where the source gave none."""
    max_up: list[float | None]
    """The forecast rise from each close. Null where none was made."""
    max_drop: list[float | None]
    """The forecast fall, as a positive fraction."""


class ClosedTrade(Schema):
    position_id: int
    """As in its events."""
    signal_time: datetime
    """When the buy was signalled, or its bid was placed."""
    entry_time: datetime | None = None
    """When its last coin was bought, or its bid was hit. Null if that never happened. Like the
    prices, it is missing from trades that release 0.2.0 or earlier recorded."""
    exit_time: datetime
    """When its last coin was sold."""
    weights: dict[str, float]
    """Each coin's share of the equity. Negative for a short."""
    entry_prices: dict[str, float] = Field(default={})
    """The mean market price at which each coin was entered."""
    exit_prices: dict[str, float] = Field(default={})
    """The mean market price at which it was closed."""
    reason: str
    """Its exit, as in `Sale.reason`."""
    gross_return: float
    """Before costs."""
    net_return: float
    """After fees, spread and slippage."""
    real: bool
    """False if only the bare rule made it."""
    estimated: bool = False
    """Its close has been signalled, but the bar that fills it has not ended. Until then its exit is
    the signal's time and prices."""


class FillView(Schema):
    """In an account that began with 1 in cash, as in a backtest."""

    time: datetime
    """Of the fill."""
    strategy: str
    """Whose order it was."""
    symbol: str
    """The coin, such as `BTCUSDT`."""
    side: Side
    """Whether the coin was bought or sold."""
    price: float
    """With spread and slippage."""
    units: float
    """Of the coin."""
    fee: float
    """In the quote currency."""


class CashFlowView(Schema):
    """A payment that is no fill, in an account that began with 1 in cash."""

    time: datetime
    """When it was due."""
    strategy: str
    """Whose position or borrowing it was for."""
    symbol: str
    """The coin. Empty for interest."""
    kind: str
    """`funding` or `interest`."""
    amount: float
    """Positive when it was received."""


class Span(Schema):
    """A stretch in which a backtest may not repeat what the service did."""

    start: datetime
    """When it began."""
    end: datetime
    """When it ended."""
    cause: SpanCause
    """What happened, such as `downtime` or a `gap` in the trades."""


class Performance(Schema):
    """What following this journal would have earned, after costs. Each worth starts at 1."""

    market: MarketField
    times: list[datetime]
    """Of each point of the curves. A long record is thinned."""
    worth: list[float]
    """The equity from following the published signals."""
    bare_worth: list[float]
    """The equity of the rule without its risk checks, on paper."""
    buy_and_hold: list[float]
    """The equity from holding its coins in equal shares."""
    trades: list[ClosedTrade]
    """The latest ones, oldest first."""
    unrepeatable: tuple[Span, ...] = ()
    """The latest spans in which a backtest may differ, oldest first."""
    strategy: str
    """Whose record this is."""
    fills: list[FillView] = Field(default=[])
    """The latest ones, oldest first."""
    btc: list[float | None] | None = None
    """The equity from holding BTC. Null if BTC is not among its coins, and at any time before it
    was."""
    cash_flows: list[CashFlowView] = Field(default=[])
    """The latest ones, oldest first."""
    cash_flow_totals: dict[str, float] = Field(default={})
    """The sum of all of them since the record began, by kind."""


class SignalSource(Protocol):
    """The loop as the API sees it. Every call is quick, and safe from any thread.

    `strategy` must be among `names()`.
    """

    def names(self) -> list[str]:
        """The strategies that are running, and `portfolio`."""

    @property
    def default_since(self) -> int:
        """The id of the default strategy's newest event at the time when it became the default."""

    def signals(self, strategy: str) -> Signals: ...

    def events(self, after: int, limit: int, strategy: str) -> list[Event]:
        """Journalled events with an id above `after`, oldest first."""

    async def wait_for_event(self, after: int, strategy: str) -> None:
        """Return once there is an event with an id above `after`."""

    def portfolio(self) -> Portfolio: ...

    def forecasts(self) -> LatestForecasts: ...

    def health(self) -> Health: ...

    def chart(self, symbol: str, bars: int, strategy: str) -> Chart | None:
        """None if the symbol is not followed."""

    def performance(self, strategy: str) -> Performance: ...

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
