"""The result of a backtest. Returns are fractions, and a figure that does not exist is null."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from pennant.strategy.plugins.checks import Needs
from pennant.strategy.schema import Schema
from pennant.strategy.times import MINUTE, to_datetime
from pennant.strategy.trading.position import Position, Reason


class TradeReport(Schema):
    strategy: str
    """Whose trade it is."""
    signal_time: datetime
    """When the entry was signalled, or its bid was placed."""
    entry_time: datetime
    """When the last coin filled. For an entry that never did, when it was given up."""
    sell_signal_time: datetime
    """When the exit was signalled."""
    exit_time: datetime
    """When the last coin was closed."""
    weights: dict[str, float]
    """Each coin's share of the equity when the position was last sized; negative for a short."""
    entry_prices: dict[str, float]
    """The mean market price of all that opened each coin: for a short, its sales."""
    exit_prices: dict[str, float]
    """The mean market price of all that closed it. Both follow a redenomination."""
    resized: bool = False
    """Whether it was added to or partly closed on the way. The lines then applied to the return on
    what was still held, which is not the `path`."""
    profit_line: float | None
    """Where the take-profit began, as a return. Like the three below, null if there is none."""
    loss_line: float | None
    """Where the stop-loss began, as a return."""
    apex_minutes: float | None
    """The time limit."""
    apex_return: float | None
    """The return at which the two lines meet, at the time limit."""
    reason: Reason
    """Why it ended. `stop_profit` is the take-profit, and `apex` the time stop."""
    filled: bool
    """False if no coin filled at all. Such a trade is left out of means and win rates."""
    not_bought: list[str]
    """Coins whose entry never filled. Their share stayed in cash."""
    written_off: list[str]
    """Coins that could not be closed, and count at their last price, `costs.write_off` worse."""
    gross_return: float
    """Before costs and funding. A short's is positive if the price fell."""
    net_return: float
    """After funding and all costs, on what was put to the trade."""
    path: list[tuple[float, float]]
    """Minutes since entry, and the gross return on all that had been put to the trade by then: at
    bar closes and at the exit."""

    @classmethod
    def of(cls, position: Position) -> "TradeReport":
        assert position.sell and position.exit_time is not None
        entry, lines = position.entry_time or position.sell.time, position.lines
        path = [(entry, 0.0), *position.watch.path, (position.exit_time, position.gross_return)]
        return cls(
            strategy=position.strategy,
            signal_time=to_datetime(position.signal_time),
            entry_time=to_datetime(entry),
            sell_signal_time=to_datetime(position.sell.time),
            exit_time=to_datetime(position.exit_time),
            weights=position.weights,
            entry_prices=position.entry_prices,
            exit_prices=position.exit_prices,
            resized=position.resized,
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


class Benchmark(Schema):
    """The figures of any equity curve."""

    net_return: float
    """Over the whole range, after costs."""
    yearly_return: float | None
    """The net return as a compound rate for 365 days. From a shorter range that is an
    extrapolation, which a few lucky days inflate. Null under a day."""
    volatility: float | None
    """The standard deviation of daily returns, scaled to a year. Null with under two of them."""
    max_drawdown: float
    """The largest fall from a peak, at bar closes, as a positive fraction."""
    longest_underwater_days: float
    """The longest time from a peak until the equity was back at it, or the range ended."""
    worst_day: float
    """The lowest return of a UTC day."""
    worst_month: float
    """The lowest return of a calendar month. The first and the last may be partial."""
    sharpe: float | None
    """From hourly returns above `account.interest`, scaled to a year."""
    daily_sharpe: float | None
    """The same, from daily returns. Null with under ten of them."""


class Summary(Benchmark):
    trades: int
    """Those in which something filled."""
    gross_return: float
    """What the same trades, each for the same share of the equity, return with no costs."""
    costs_paid: float
    """Fees, spread, slippage and market impact, as a fraction of the starting capital."""
    break_even_fee: float | None
    """The fee per side at which those trades make nothing. Negative if they lose with no fee."""
    capacity: float | None
    """The `account.size` at which market impact and the volume behind bids take half of the profit
    that a tiny account makes over cash. Null with no profit, or if no size takes half of it."""
    max_drawdown_from_lows: float
    """As `max_drawdown`, with each holding at its bar's low."""
    sortino: float | None
    """As the Sharpe ratio, but only falls count as risk."""
    win_rate: float | None
    """The share of the trades that gained, after costs."""
    exposure: float
    """The share of the time spent in a position."""
    mean_exposure: float
    """Long and short positions added up, as a share of the equity: the mean over the closes."""
    turnover: float
    """All that was bought and all that was sold, in multiples of the equity, scaled to a year."""
    mean_trade: float | None
    """Net, with each trade weighed by the share of the equity that was put to it."""
    mean_trade_interval: tuple[float, float] | None
    """A 95% bootstrap interval that resamples whole days. Null under five days with a trade."""
    mean_gross_trade: float | None
    """As `mean_trade`, before costs."""
    exit_reasons: dict[str, int]
    """How many trades ended for each `reason`."""
    coins_held: dict[str, float]
    """Each coin's share of what was put to the trades."""


class Recent(Benchmark):
    """The last two years of a longer range. A strategy's early years tend to flatter it."""

    start: datetime
    """730 days before the range's end."""
    max_drawdown_from_lows: float
    """As `max_drawdown`, with each holding at its bar's low."""
    btc: float | None
    """The return of holding BTC."""


class RandomEntries(Schema):
    """One coin at a time, bought at random moments and sold by the same triangle."""

    samples: int
    """How many such trades were drawn. Zero where they would be no fair comparison."""
    mean_trade: float | None
    """Their mean return, after costs."""
    mean_gross_trade: float | None
    """Their mean return, before costs."""
    win_rate: float | None
    """The share of them that gained, after costs."""
    net_return: float
    """What as many of these as the strategy made without its risk checks would compound to."""


class Benchmarks(Schema):
    cash: Benchmark
    """Holding nothing, and earning `account.interest`."""
    buy_and_hold: Benchmark
    """Equal weights in the coins that traded in the range, after fee and slippage. With a
    universe, the coins are those of its first month."""
    btc: Benchmark | None
    """Holding BTC, if it is among the symbols."""
    random_entries: RandomEntries
    """What the exit earns with no skill in the entry."""


class Month(Schema):
    month: str
    """Like `2025-05`, in UTC."""
    trades: int
    """Of those that were signalled in it, how many bought something."""
    net_return: float
    """The change in the equity, after costs."""
    bare_trades: int
    """As `trades`, without the risk checks."""
    bare_net_return: float
    """As `net_return`, without the risk checks."""
    buy_and_hold: float
    """The return of holding the coins."""


class Year(Schema):
    year: int
    """The first and the last may be partly outside the range."""
    trades: int
    """Of those that were signalled in it, how many bought something."""
    net_return: float
    """The change in the equity, after costs."""
    daily_sharpe: float | None
    """From its daily returns, scaled to a year. Null with under ten of them."""
    max_drawdown_from_lows: float
    """Its largest fall from a peak, with each holding at its bar's low."""
    btc: float | None
    """The return of holding BTC."""


class Estimate(Schema):
    """A figure, with its 95% interval from resampling runs of days."""

    value: float
    """As measured."""
    low: float
    """The interval's lower end."""
    high: float
    """The interval's upper end."""


class Stress(Schema):
    """The same signals, followed on worse terms."""

    name: str
    """What is worse, in words."""
    net_return: float
    """Over the whole range, after costs."""
    daily_sharpe: float | None
    """From daily returns, scaled to a year."""
    max_drawdown_from_lows: float
    """The largest fall from a peak, with each holding at its bar's low."""


class Robustness(Schema):
    without_best_days: float
    """The net return without its ten best days."""
    sharpe: Estimate | None
    """From daily returns. Null if the equity never moved."""
    alpha: Estimate | None
    """The yearly return that is left after allowing for `beta`. It is not the lead over BTC."""
    beta: float | None
    """How far the equity moved with BTC: 0.3 is like holding 30% in it."""
    stresses: list[Stress]
    """Empty for a rule that waits for each sale, as worse terms would change its signals."""


class Curve(Schema):
    worth: list[float]
    """Starts at 1."""
    drawdown: list[float]
    """The deepest since the point before."""


class Equity(Schema):
    times: list[datetime]
    """Of each point of the curves. A long range is thinned."""
    strategy: Curve
    """Following the signals, after costs."""
    bare: Curve
    """The strategy without its risk checks."""
    buy_and_hold: Curve
    """Holding the coins in equal shares."""
    btc: Curve | None
    """Holding BTC, if it is among the symbols."""


class Score(Schema):
    r2: float | None
    """The share of the outcomes' variance that the forecasts explain."""
    rank_correlation: float | None
    """Between forecasts and outcomes, from -1 to 1."""
    calibration: list[tuple[float, float]]
    """Mean forecast and mean outcome, for each tenth of the forecasts."""


class Skill(Schema):
    """Out of sample, pooled over coins."""

    model: Score
    """The model's accuracy."""
    volatility_rule: Score
    """That of a forecast from past volatility alone, which a model must beat."""


class Coverage(Schema):
    """The share of outcomes that stayed within the forecast's 50%, 90% and 99% quantiles."""

    strategy: str
    """Whose model made the forecasts."""
    label: str
    """`max_up`, the largest rise, or `max_drop`, the largest fall."""
    horizon: str
    """How far they look ahead, like `30min` or `7d`."""
    overall: list[float]
    """The three shares, over all months."""
    calm_months: list[float] | None
    """In the third of the months with the smallest outcomes. Null with under three months."""
    wild_months: list[float] | None
    """The same, in the third with the largest."""


class Blocker(Schema):
    check: str
    """Its key, for programs."""
    source: str = "rule"
    """Who made the check: `rule`, a gate such as `guard` or `brake`, or `dropped`."""
    blocked: int
    """Bars at which this check stopped a buy."""
    closest: float | None
    """The nearest that its value came to passing."""
    needs: Needs
    """Which side of the limit passes."""
    limit: float
    """In the same unit as `closest`."""
    detail: str
    """What is being checked, in plain words."""
    sentence: str
    """What was needed and how close it came, for people."""


class GateReport(Schema):
    spo_open_rate: float | None = None
    """The share of forecasts for which the SPO+ model would buy."""
    win_rate_with_filter: float | None = None
    """Over the paper trades that the filter passed."""
    win_rate_without_filter: float | None = None
    """Over all the paper trades that it judged."""


class SideSeriesUse(Schema):
    name: str
    """As it was imported."""
    symbol: str | None
    """Null for a series that describes all coins."""
    leak: str | None
    """How it knows of returns that had not yet happened, if it does."""


class RiskReport(Schema):
    """What the account had at stake, and what held it back."""

    scale: float
    """The `risk.scale` that it was run with. Only the portfolio's can be other than 1."""
    crash_loss: float
    """The worst hour: the share of the equity that is lost, before costs, if every bid fills and
    all coins halve. On perpetuals it is the worse of that and all coins doubling. This is its
    highest value at any close that could lead to a trade."""
    crash_loss_money: float
    """The same in the quote currency, for an equity of `account.size`."""
    cut_share: float
    """The share of those closes at which all sizes were cut in proportion."""
    deepest_cut: float
    """The most that was taken off them, as a fraction."""
    cut_by: str | None
    """What made that cut: `cash`, `risk.max_leverage` or `risk.max_crash_loss`."""
    stopped_at: datetime | None
    """When the loss limit stopped the portfolio, if it did."""


class Result(Schema):
    risks: list[str]
    """What to know before reading the returns."""
    verdict: str
    """The result in a few plain sentences."""
    failure: str | None
    """How a plug-in failed, if one did. That stopped buys, so the figures mislead."""
    strategy: str
    """Its name, or `portfolio`."""
    market: Literal["history", "simulated"]
    """A simulated market is no evidence of profit."""
    start: datetime
    """Of the range."""
    end: datetime
    """Decisions were made up to here, and not at it."""
    symbols: list[str]
    """The coins that could be bought at some time."""
    chosen_symbols: list[str] = Field(default_factory=list)
    """The coins that the run was limited to, from which any universe was drawn. Empty for all."""
    funded_by_default: list[str] = Field(default_factory=list)
    """For a portfolio: the strategies that have capital unless a config gives them none."""
    perpetual: bool = False
    """Whether `feed.market` was perpetual."""
    missing_data: dict[str, float]
    """The share of the range in which a coin had no price, for those that lacked one at all."""
    side_series: list[SideSeriesUse]
    """Those that the models learned from, or that a plug-in read."""
    guarded: bool
    """Whether risk checks, such as the guard, stood between the rule and the signals."""
    summary: Summary
    """Following the signals."""
    bare: Summary
    """The strategy without its risk checks. Unless `guarded`, the same as `summary`."""
    recent: Recent | None
    """Following the signals in the last two years. Null unless the range is longer."""
    correlations: dict[str, dict[str, float | None]]
    """Between the daily returns of a portfolio's strategies and of `BTC`. Null for one whose equity
    never moved, and empty unless this is a portfolio over at least ten days."""
    capacities: dict[str, float | None]
    """For a portfolio: the `capacity` of each of its strategies, run alone."""
    benchmarks: Benchmarks
    """What else could have been done with the money."""
    skill: dict[str, Skill]
    """For `max_up`, `max_drop` and `direction`, which is their difference. Empty with no model."""
    coverage: list[Coverage]
    """How often the forecast ranges held."""
    importance: dict[str, float]
    """Each feature's share of the trees' gain, largest first."""
    feature_names: dict[str, str]
    """Each of those features, in words."""
    gates: GateReport
    """How the SPO+ model and the filter did, where they are on."""
    blocked: list[Blocker]
    """The checks that stopped buys, the most frequent first."""
    months: list[Month]
    """Each calendar month of the range."""
    years: list[Year]
    """Each calendar year of the range."""
    robustness: Robustness | None
    """Null for a range of under 60 days."""
    notes: list[str]
    """What else bears on the figures, such as gaps in the data."""
    settings: dict[str, Any]
    """As they were used, by section. A portfolio's are under `strategies`, with their `capital`."""
    equity: Equity
    """The curves to draw."""
    trades: list[TradeReport]
    """Every trade that was signalled."""
    bare_trades: list[TradeReport]
    """Those without the risk checks, on paper. Empty unless `guarded`."""
    risk: RiskReport | None = None
    """The worst hour, and any cuts. Null only in a result of release 0.3.0 or earlier."""


class Comparison(Schema):
    """Several strategies over the same range."""

    market: Literal["history", "simulated"]
    """A simulated market is no evidence of profit."""
    results: list[Result]
    """In the order asked for."""
