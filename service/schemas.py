"""What the service tells its clients. Returns are fractions and times are UTC."""

from datetime import datetime
from typing import Literal, Protocol

from pennant.strategy.checks import Check
from pennant.strategy.schema import Schema

MarketKind = Literal["live", "replay", "simulated"]
Status = Literal["warming_up", "ok", "stale", "finished"]
Action = Literal["buy", "hold", "sell", "wait"]
SpanCause = Literal[
    "downtime", "stale_feed", "gap", "straggler", "no_fit", "missed_buy", "settings", "side_series"
]


class Event(Schema):
    id: int
    """Rises by one, and is never used again."""
    time: datetime
    """Of the signal."""
    action: Literal["buy", "sell"]
    weights: dict[str, float]
    """The position that is bought or sold."""
    prices: dict[str, float]
    """The last prices at the signal. They are not fills."""
    reason: str
    position_id: int
    market: MarketKind
    valid_until: datetime
    late: bool
    """The exit fell while the service or its feed was down, and was issued on its return."""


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
    weights: dict[str, float]
    entry_prices: dict[str, float]
    gross_return: float
    profit_line: float
    """Where the line is now."""
    loss_line: float
    profit_line_start: float
    loss_line_start: float
    apex_minutes: float
    apex_return: float
    path: list[tuple[float, float]]
    """Minutes since entry and gross return, up to now."""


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
    model: ModelView | None
    guarded: bool
    paper_record: PaperRecord
    bare: BareSignal
    feed_lag_seconds: float | None
    warnings: list[str]
    """What an operator should know, such as a rejected edit of `config.yaml`."""
    last_event_id: int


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


class Publisher(Protocol):
    """The loop as the API sees it. Every call is quick, and safe from any thread."""

    def signals(self) -> Signals: ...

    def events(self, after: int, limit: int) -> list[Event]:
        """Journalled events with an id above `after`, oldest first."""

    async def wait_for_event(self, after: int) -> None:
        """Return once there is an event with an id above `after`."""

    def health(self) -> Health: ...

    def chart(self, symbol: str, bars: int) -> Chart | None:
        """None if the symbol is not followed."""

    def performance(self) -> Performance: ...

    def metrics(self) -> bytes:
        """In Prometheus's text format."""
