"""What the service tells its clients. Returns are fractions and times are UTC."""

from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field

from pennant.strategy.checks import Check
from pennant.strategy.schema import Schema
from pennant.strategy.settings import THRESHOLD

MarketKind = Literal["live", "replay", "simulated"]
Status = Literal["warming_up", "ok", "stale", "finished"]
Action = Literal["buy", "hold", "sell", "wait"]
SpanCause = Literal[
    "downtime", "stale_feed", "gap", "straggler", "no_fit", "missed_buy", "settings", "side_series"
]


class Order(Schema):
    """A limit order to buy, which should be resting on the exchange."""

    strategy: str
    symbol: str
    price: float
    """On the exchange's price grid, and inside its filters."""
    weight: float
    """What is left to spend at it, as a share of the account's equity."""
    valid_until: datetime
    """Cancel it then, unless it has been stated again."""
    stop_price: float | None = None
    """Where a fill would be sold at a loss; null if nowhere."""
    target_price: float | None = None
    sell_by: datetime | None = None
    """Sell what it has bought by then, even if no `fill` was published. Null if no clock sells."""


class Event(Schema):
    id: int
    """Rises by one within its strategy, and is never used again."""
    time: datetime
    """Of the signal."""
    action: Literal["buy", "sell", "resize", "bids", "withdraw", "fill"]
    """`buy`, `sell` and `resize` are to be followed at market. `bids` replaces all the resting bids
    of its strategy, `withdraw` cancels them, and `fill` says that one has been hit."""
    weights: dict[str, float]
    """The position that is bought, sold, resized to or filled; or each bid's share."""
    prices: dict[str, float]
    """The last prices at the signal, which are not fills; or the bids' prices."""
    reason: str
    position_id: int
    """Zero for `bids` and `withdraw`."""
    market: MarketKind
    valid_until: datetime
    late: bool
    """The exit fell while the service or its feed was down, and was issued on its return."""
    strategy: str = THRESHOLD
    """Whose it is. In the history of `portfolio`, the strategy that it came from."""
    stop_prices: dict[str, float] = Field(default={})
    """Where the loss line starts, measured from `prices`. Several coins are sold on their weighted
    return, and not one by one. Empty if there is no such line."""
    target_prices: dict[str, float] = Field(default={})
    """The same for the profit line."""
    orders: list[Order] = Field(default=[])
    """For `bids`, those to rest; for `withdraw`, those to cancel."""


class CoinForecast(Schema):
    price: float | None
    max_up: float | None
    """Null if the coin cannot be bought: it is stale, or has too little history."""
    max_drop: float | None


class PositionView(Schema):
    id: int
    signal_time: datetime
    entry_time: datetime | None
    """Null until every coin has filled."""
    apex_time: datetime | None
    """When the clock sells it. Null before the entry, and if it never does."""
    weights: dict[str, float]
    entry_prices: dict[str, float]
    gross_return: float
    profit_line: float | None
    """Where the line is now. A line that the exit does not have is null; a triangle has all."""
    loss_line: float | None
    profit_line_start: float | None
    loss_line_start: float | None
    apex_minutes: float | None
    apex_return: float | None
    path: list[tuple[float, float]]
    """Minutes since entry and gross return, up to now."""
    strategy: str = THRESHOLD
    stop_prices: dict[str, float] = Field(default={})
    """The loss line now, as each coin's price if all of them moved alike."""
    target_prices: dict[str, float] = Field(default={})
    from_bid: bool = False
    """A resting bid bought it. If yours did not fill, leave it out: never buy it at market."""
    units: dict[str, float] = Field(default={})
    """Held, in an account that began with 1 in cash. A resize changes them even where it only
    restores the same `weights`."""


class ModelView(Schema):
    id: str
    fitted_at: datetime
    expires_at: datetime
    history_days: float
    """Under `window_days`, the fit used what there was."""
    window_days: float


class PaperRecord(Schema):
    """The bare rule's recent trades on paper, after costs."""

    window_days: float
    trades: int
    net_mean: float | None
    interval: tuple[float, float] | None
    """95%, for the mean."""
    drawdown: float


class BareSignal(Schema):
    """The rule's own signal, before the guard, the cooldown and the filter."""

    action: Action
    target_weights: dict[str, float]
    position: PositionView | None


class Signals(Schema):
    as_of: datetime
    """The market's time, which in a replay or the demo is not the wall clock's."""
    valid_until: datetime
    status: Status
    market: MarketKind
    action: Action
    target_weights: dict[str, float]
    """What to hold now. Empty when flat."""
    message: str
    """The situation in one line."""
    reasons: list[Check]
    forecasts: dict[str, CoinForecast]
    position: PositionView | None
    """The oldest of `positions`."""
    model: ModelView | None
    guarded: bool
    paper_record: PaperRecord
    bare: BareSignal
    feed_lag_seconds: float | None
    warnings: list[str]
    """What an operator should know, such as a rejected edit of `config.yaml`."""
    last_event_id: int
    strategy: str = THRESHOLD
    positions: list[PositionView] = Field(default=[])
    """All that are held, oldest first."""
    cash: float = 1.0
    """The share that `target_weights` leaves over. Resting bids are paid from it."""
    orders: list[Order] = Field(default=[])
    """The bids to rest now. Cancel any other."""


class BacktestRecord(Schema):
    """A shipped strategy's long backtest, after costs."""

    start: datetime
    end: datetime
    net_return: float
    sharpe: float
    """Of daily returns, by the year."""
    max_drawdown_from_lows: float
    settings_digest: str
    """Of the settings that it was run with, as `records.digest` gives it."""
    same_settings: bool = True
    """Whether those are still in force. If not, these figures are of something else."""


class LiveRecord(Schema):
    """What following the published signals would have earned, after costs."""

    since: datetime
    net_return: float
    drawdown: float
    """How far the equity is below its peak now."""
    max_drawdown: float
    trades: int
    """Positions that have closed."""


class Brake(Schema):
    max_drawdown: float
    drawdown: float
    engaged: bool
    """While it is, nothing is bought."""


class StrategyView(Schema):
    name: str
    status: Status
    capital: float
    """Its share of the portfolio."""
    needs: str | None
    """What keeps it from buying, such as history, with how long that will take."""
    risks: list[str]
    """What a follower must know. Show these ahead of any return."""
    brake: Brake | None
    live: LiveRecord | None
    """Null until its first decision."""
    backtest: BacktestRecord | None
    target_weights: dict[str, float]
    """As shares of its own equity."""
    last_event_id: int


class Portfolio(Schema):
    """The strategies that have capital, as one account. One reply is all that a client needs."""

    as_of: datetime
    status: Status
    """`ok` once any of them can trade; `strategies` says how each is doing."""
    market: MarketKind
    target_weights: dict[str, float]
    """What to hold now, as shares of the equity."""
    cash: float
    """The rest. Resting bids are paid from it."""
    orders: list[Order]
    """The bids to rest now. Cancel any other."""
    strategies: list[StrategyView]
    """All that are running, with or without capital."""
    last_event_id: int
    """In the history of `?strategy=portfolio`."""
    message: str
    """The situation in one line."""
    positions: list[PositionView]
    live: LiveRecord | None
    backtest: BacktestRecord | None


class Spread(Schema):
    """A forecast, and the levels that the outcome stays below 50, 90 and 99% of the time."""

    mean: float
    q50: float | None
    """The quantiles are null while there is too little history to calibrate them."""
    q90: float | None
    q99: float | None


class HorizonForecast(Schema):
    symbol: str
    strategy: str
    """The one whose model made it."""
    horizon: str
    """Like `30min` or `7d`."""
    start: datetime
    """The close that it was made at. The rise and the fall are measured from there to `end`."""
    end: datetime
    price: float | None
    """At `start`."""
    max_up: Spread
    max_drop: Spread
    trend_score: float | None
    """From 0 to 1, where the strategy has one."""


class LatestForecasts(Schema):
    as_of: datetime
    market: MarketKind
    forecasts: list[HorizonForecast]
    """By symbol, shortest horizon first. A coin with no forecast is left out."""


class Health(Schema):
    healthy: bool
    status: Status
    market: MarketKind
    cause: str | None


class Chart(Schema):
    """One coin's recent bars, as columns. A forecast is the one made at its bar's close."""

    market: MarketKind
    symbol: str
    times: list[datetime]
    """Each bar's open."""
    open: list[float]
    high: list[float]
    low: list[float]
    close: list[float]
    volume: list[float | None]
    max_up: list[float | None]
    max_drop: list[float | None]


class ClosedTrade(Schema):
    position_id: int
    signal_time: datetime
    exit_time: datetime
    weights: dict[str, float]
    reason: str
    gross_return: float
    net_return: float
    real: bool
    """False if only the bare rule made it."""


class FillView(Schema):
    """In an account that began with 1 in cash, as in a backtest."""

    time: datetime
    strategy: str
    symbol: str
    side: Literal["buy", "sell"]
    price: float
    units: float
    fee: float


class Span(Schema):
    """A stretch in which a backtest may not repeat what the service did."""

    start: datetime
    end: datetime
    cause: SpanCause


class Performance(Schema):
    """What following this journal would have earned, after costs. Each worth starts at 1."""

    market: MarketKind
    times: list[datetime]
    worth: list[float]
    bare_worth: list[float]
    buy_and_hold: list[float]
    trades: list[ClosedTrade]
    """The latest ones, oldest first."""
    unrepeatable: tuple[Span, ...] = ()
    """The latest spans in which a backtest may differ, oldest first."""
    strategy: str = THRESHOLD
    fills: list[FillView] = Field(default=[])
    """The latest ones, oldest first."""


class Publisher(Protocol):
    """The loop as the API sees it. Every call is quick, and safe from any thread.

    `strategy` must be among `names()`.
    """

    def names(self) -> list[str]:
        """The strategies that are running, and `portfolio`."""

    def signals(self, strategy: str = THRESHOLD) -> Signals: ...

    def events(self, after: int, limit: int, strategy: str = THRESHOLD) -> list[Event]:
        """Journalled events with an id above `after`, oldest first."""

    async def wait_for_event(self, after: int, strategy: str = THRESHOLD) -> None:
        """Return once there is an event with an id above `after`."""

    def portfolio(self) -> Portfolio: ...

    def forecasts(self) -> LatestForecasts: ...

    def health(self) -> Health: ...

    def chart(self, symbol: str, bars: int, strategy: str = THRESHOLD) -> Chart | None:
        """None if the symbol is not followed."""

    def performance(self, strategy: str = THRESHOLD) -> Performance: ...

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
