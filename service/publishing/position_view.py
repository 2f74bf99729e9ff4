"""A position, held or sold, as the replies give it."""

import math

from pennant.service.publishing.orders import line_prices
from pennant.service.schemas import ClosedTrade, PositionView, Sale
from pennant.strategy.exposure import Exposure
from pennant.strategy.times import MINUTE, to_datetime
from pennant.strategy.trading.position import Position

_PATH_POINTS = 500


def position_view(position: Position, now: int, equity: float | None = None) -> PositionView:
    """Given its account's equity, it also has the weights at the last prices."""
    shares = {} if equity is None else Exposure.of([position], (), equity).coins
    return _view(position, now, position.watch.clock, position.gross_return, shares)


def sale_view(position: Position | None) -> Sale | None:
    if not (position and (sell := position.sell)):
        return None
    gain = position.gross_return if sell.gross_return is None else sell.gross_return
    return Sale(
        time=to_datetime(sell.time),
        reason=sell.reason,
        late=sell.late,
        net_return=position.net_return,
        position=_view(position, sell.time, sell.time, gain, {}),
    )


def trade_view(position: Position, real: bool = True) -> ClosedTrade:
    """A trade whose close has been signalled. Until that has filled, the signal stands for it."""
    assert position.sell
    estimated = position.closed_at is None
    return ClosedTrade(
        position_id=position.id,
        signal_time=to_datetime(position.signal_time),
        entry_time=to_datetime(position.entry_time) if position.entry_time else None,
        exit_time=to_datetime(position.exit_time or position.sell.time),
        weights=position.weights,
        entry_prices=position.entry_prices,
        exit_prices=position.sell.prices if estimated else position.exit_prices,
        reason=position.reason,
        gross_return=position.gross_return,
        net_return=position.net_return,
        real=real,
        estimated=estimated,
    )


def _view(
    position: Position, now: int, priced_at: int, gain: float, shares: dict[str, float]
) -> PositionView:
    lines, entry, watch = position.lines, position.entry_time, position.watch
    age, path = max(0, now - entry) if entry else 0, []
    profit, loss = (_whole_trade_at(position, line) for line in lines.at(age, watch.peak))
    entries = {leg.symbol: leg.entry for leg in position.legs if leg.entry}
    targets, stops = line_prices(lines, entries, position.weights, age, watch.peak)
    if entry:
        closes = [point for point in watch.path if point[0] <= priced_at]
        points = [(entry, 0.0), *closes[:: len(closes) // _PATH_POINTS + 1], (priced_at, gain)]
        path = [(round((time - entry) / MINUTE, 2), round(value, 5)) for time, value in points]
    due = lines.due(entry) if entry else None
    return PositionView(
        id=position.id,
        signal_time=to_datetime(position.signal_time),
        entry_time=to_datetime(entry) if entry else None,
        apex_time=to_datetime(due) if due else None,
        weights=position.weights,
        entry_prices=position.entry_prices,
        gross_return=gain,
        profit_line=profit,
        loss_line=loss,
        profit_line_start=lines.take_profit,
        loss_line_start=lines.stop_loss,
        apex_minutes=lines.time_limit and lines.time_limit / MINUTE,
        apex_return=lines.apex_return,
        path=path,
        strategy=position.strategy,
        stop_prices=stops,
        target_prices=targets,
        from_bid=position.from_bid,
        units={leg.symbol: leg.units for leg in position.legs},
        resized=position.resized,
        weights_now=shares,
    )


def _whole_trade_at(position: Position, line: float) -> float | None:
    """The trade's gross return when what it still holds is on this line."""
    if not math.isfinite(line):
        return None
    if position.sell or not position.resized:
        return float(line)
    prices = [(leg.entry or 0) * (1 + leg.sign * line) for leg in position.legs]
    return float(position.gross_return_at(prices))
