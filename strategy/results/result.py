"""The result of a backtest. Returns are fractions, and a figure that does not exist is null."""

from datetime import datetime
from typing import Any, Literal

from pennant.strategy.checks import Needs
from pennant.strategy.schema import Schema
from pennant.strategy.times import MINUTE, to_datetime
from pennant.strategy.trading.position import Position, Reason


class TradeReport(Schema):
    strategy: str
    signal_time: datetime
    entry_time: datetime
    """When the last coin filled. For a buy that never did, when it was given up."""
    sell_signal_time: datetime
    exit_time: datetime
    weights: dict[str, float]
    """Each coin's share of the equity, when the position was last sized."""
    entry_prices: dict[str, float]
    """The mean market price of each coin's buys."""
    exit_prices: dict[str, float]
    """The market price of each coin's last sale."""
    profit_line: float | None
    """Where it began. Like the three below, null for an exit that has none."""
    loss_line: float | None
    apex_minutes: float | None
    """The time limit."""
    apex_return: float | None
    reason: Reason
    filled: bool
    """False if no coin was bought at all. Such a trade is left out of means and win rates."""
    not_bought: list[str]
    """Coins whose buy never filled. Their share stayed in cash."""
    written_off: list[str]
    """Coins that could not be sold, and count at their last price less `costs.write_off`."""
    gross_return: float
    """Before fee, spread and slippage."""
    net_return: float
    path: list[tuple[float, float]]
    """Minutes since entry, and the return on the entry prices: at bar closes and at the exit."""

    @classmethod
    def of(cls, position: Position) -> "TradeReport":
        assert position.sell and position.exit_time is not None
        entry, lines = position.entry_time or position.sell.time, position.lines
        last = position.return_at(leg.exit or leg.quote.last for leg in position.legs)
        path = [(entry, 0.0), *position.watch.path, (position.exit_time, last)]
        return cls(
            strategy=position.strategy,
            signal_time=to_datetime(position.signal_time),
            entry_time=to_datetime(entry),
            sell_signal_time=to_datetime(position.sell.time),
            exit_time=to_datetime(position.exit_time),
            weights=position.weights,
            entry_prices={leg.symbol: leg.entry for leg in position.legs if leg.entry},
            exit_prices={leg.symbol: leg.exit for leg in position.legs if leg.exit},
            profit_line=lines.take_profit,
            loss_line=lines.stop_loss if lines.trail is None else lines.at(0)[1],
            apex_minutes=lines.time_limit and lines.time_limit / MINUTE,
            apex_return=lines.apex_return,
            reason=position.reason,
            filled=position.filled,
            not_bought=[leg.symbol for leg in position.legs if not leg.entry],
            written_off=[leg.symbol for leg in position.legs if leg.written_off],
            gross_return=position.gross_return,
            net_return=position.net_return,
            path=[(round((time - entry) / MINUTE, 2), round(value, 5)) for time, value in path],
        )


class Summary(Schema):
    trades: int
    net_return: float
    gross_return: float
    costs_paid: float
    """Fees, spread and slippage, as a fraction of the starting capital."""
    break_even_fee: float | None
    """The fee per side at which the net return is zero. Negative if it loses with no fee."""
    max_drawdown: float
    """The largest fall from a peak, at bar closes, as a positive fraction."""
    max_drawdown_from_lows: float
    """The same, with each holding at its bar's low."""
    sharpe: float | None
    """From hourly returns, scaled to a year."""
    daily_sharpe: float | None
    """From daily returns."""
    sortino: float | None
    win_rate: float | None
    exposure: float
    """The share of the time spent in a position."""
    mean_trade: float | None
    """Net, with each trade weighed by the share of the equity that was put to it."""
    mean_trade_interval: tuple[float, float] | None
    """A 95% bootstrap interval that resamples whole days. Null under five days with a trade."""
    mean_gross_trade: float | None
    exit_reasons: dict[str, int]
    coins_held: dict[str, float]
    """Each coin's share of what was put to the trades."""


class Benchmark(Schema):
    net_return: float
    max_drawdown: float
    sharpe: float | None
    daily_sharpe: float | None


class RandomEntries(Schema):
    """One coin at a time, bought at random moments and sold by the same triangle."""

    samples: int
    mean_trade: float | None
    mean_gross_trade: float | None
    win_rate: float | None
    net_return: float
    """What as many of these as the bare rule made would compound to."""


class Benchmarks(Schema):
    cash: Benchmark
    buy_and_hold: Benchmark
    """Equal weights in the coins that traded in the range, after fee and slippage. With a
    universe, the coins are those of its first month."""
    btc: Benchmark | None
    """Holding BTC, if it is among the symbols."""
    random_entries: RandomEntries


class Month(Schema):
    month: str
    trades: int
    net_return: float
    bare_trades: int
    bare_net_return: float
    buy_and_hold: float


class Year(Schema):
    year: int
    trades: int
    net_return: float
    daily_sharpe: float | None
    max_drawdown_from_lows: float
    btc: float | None
    """The return of holding BTC."""


class Estimate(Schema):
    """A figure, with its 95% interval from resampling runs of days."""

    value: float
    low: float
    high: float


class Stress(Schema):
    """The same signals, followed on worse terms."""

    name: str
    net_return: float
    daily_sharpe: float | None
    max_drawdown_from_lows: float


class Robustness(Schema):
    without_best_days: float
    """The net return without its ten best days."""
    sharpe: Estimate | None
    """From daily returns. Null if the equity never moved."""
    alpha: Estimate | None
    """The yearly return that holding some BTC does not explain."""
    beta: float | None
    """How much BTC that is."""
    stresses: list[Stress]
    """Empty for a rule that waits for each sale, as worse terms would change its signals."""


class Curve(Schema):
    worth: list[float]
    """Starts at 1."""
    drawdown: list[float]
    """The deepest since the point before."""


class Equity(Schema):
    times: list[datetime]
    strategy: Curve
    bare: Curve
    buy_and_hold: Curve
    btc: Curve | None


class Score(Schema):
    r2: float | None
    rank_correlation: float | None
    calibration: list[tuple[float, float]]
    """Mean forecast and mean outcome, for each tenth of the forecasts."""


class Skill(Schema):
    """Out of sample, pooled over coins."""

    model: Score
    volatility_rule: Score


class Coverage(Schema):
    """The share of outcomes that stayed within the forecast's 50%, 90% and 99% quantiles."""

    strategy: str
    label: str
    horizon: str
    overall: list[float]
    calm_months: list[float] | None
    """In the third of the months with the smallest outcomes. Null with under three months."""
    wild_months: list[float] | None


class Blocker(Schema):
    check: str
    blocked: int
    """Bars at which this check stopped a buy."""
    closest: float | None
    """The nearest that its value came to passing."""
    needs: Needs
    limit: float
    detail: str


class GateReport(Schema):
    spo_open_rate: float | None = None
    """The share of forecasts for which the SPO+ model would buy."""
    win_rate_with_filter: float | None = None
    """Over the bare trades that the filter passed."""
    win_rate_without_filter: float | None = None
    """Over all the bare trades that it judged."""


class SideSeriesUse(Schema):
    name: str
    symbol: str | None
    """Null for a series that describes all coins."""
    leak: str | None
    """How it knows of returns that had not yet happened, if it does."""


class Result(Schema):
    risks: list[str]
    """What to know before reading the returns."""
    verdict: str
    strategy: str
    market: Literal["history", "simulated"]
    start: datetime
    end: datetime
    symbols: list[str]
    missing_data: dict[str, float]
    """The share of the range in which a coin had no price, for those that lacked one at all."""
    side_series: list[SideSeriesUse]
    """Those that the models learned from."""
    guarded: bool
    """If false, `summary` and `trades` are the bare rule's."""
    summary: Summary
    bare: Summary
    benchmarks: Benchmarks
    skill: dict[str, Skill]
    """For `max_up`, `max_drop` and `direction`, which is their difference. Empty with no model."""
    coverage: list[Coverage]
    importance: dict[str, float]
    """Each feature's share of the trees' gain, largest first."""
    gates: GateReport
    blocked: list[Blocker]
    months: list[Month]
    years: list[Year]
    robustness: Robustness | None
    """Null for a range of under 60 days."""
    notes: list[str]
    settings: dict[str, Any]
    equity: Equity
    trades: list[TradeReport]
    bare_trades: list[TradeReport]
    """Empty unless `guarded`."""


class Comparison(Schema):
    """Several strategies over the same range."""

    market: Literal["history", "simulated"]
    results: list[Result]
