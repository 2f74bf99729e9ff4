"""An hourly strategy fills and exits on the finest data that there is."""

import pytest

from pennant.service.backtests.run import Workbench
from pennant.service.config.compute import ComputeSettings
from pennant.service.history import StoredHistory
from pennant.service.store import IMPORTED, Store
from pennant.strategy.data.bars import as_bars, coarsen
from pennant.strategy.parts import Strategy
from pennant.strategy.plugins.plan import Bids, Plan
from pennant.strategy.times import HOUR, MINUTE
from tests.strategy.markets import T0, at, candles, in_memory, settings_with, ticks
from tests.strategy.trading.scripts import Script

# In its third and its seventh hour it rises by 2%, and only then falls by as much.
SWING = [*[100] * 10, (100, 102, 100, 100), *[100] * 9, (100, 100, 98, 100), *[100] * 39]
MINUTES = candles(*([100] * 120 + SWING + [100] * 60) * 2)
HOURS = coarsen(as_bars(MINUTES), HOUR)[list(MINUTES)]
BY_MINUTE, BY_HOUR = (130, 101), (179, 99)


def fills(history, folder, answers):
    lines = {"exit.kind": "lines", "exit.options": {"take_profit": 0.01, "stop_loss": 0.01}}
    settings = settings_with(lines, {"data.bar": "1h", "account.size": 0.001})
    strategy = Strategy.of(settings, rule=Script(answers=answers))
    bench = Workbench(history, folder, ComputeSettings(workers=1))
    track = bench.backtest([strategy], (), T0, at(480))["threshold"].track
    return [(f.symbol, f.side, (f.time - T0) // MINUTE, round(f.price, 6)) for f in track.fills]


def sales(history, folder, answers):
    return [(s, *rest) for s, side, *rest in fills(history, folder, answers) if side == "sell"]


@pytest.fixture(params=["store", "frames"])
def history_of(request, tmp_path):
    def made(**frames):
        if request.param == "frames":
            return in_memory(frames)
        store = Store(tmp_path / "data")
        for symbol, rows in frames.items():
            if "price" in rows:
                store.add_ticks({symbol: rows}, IMPORTED)
            else:
                store.add_candles({symbol: rows}, HOUR if rows is HOURS else MINUTE, IMPORTED)
        return StoredHistory(store)

    return made


def test_each_coin_is_sold_on_its_own_finest_data(history_of, tmp_path):
    trades = ticks((0, 100), (3599, 100), (3605, 100), (7300, 102), (7310, 101.5), (7400, 98))
    history = history_of(A=MINUTES, B=HOURS, C=trades)
    found = sales(history, tmp_path, {1: dict.fromkeys("ABC", 0.3)})
    assert found == [("C", 121, 101.5), ("A", *BY_MINUTE), ("B", *BY_HOUR)]


def test_a_basket_is_followed_on_the_bars_that_all_its_coins_have(history_of, tmp_path):
    found = sales(history_of(A=MINUTES, B=HOURS), tmp_path, {1: Plan([{"A": 0.5, "B": 0.5}])})
    assert found == [("A", *BY_HOUR), ("B", *BY_HOUR)]


def test_a_bid_fills_in_the_minute_that_traded_through_it(history_of, tmp_path):
    found = fills(history_of(A=MINUTES, B=HOURS), tmp_path, {2: Plan(bids=Bids(98.5, 0.5))})
    assert found[:3] == [("A", "buy", 140, 98.5), ("A", "sell", 141, 100), ("B", "buy", 179, 98.5)]


@pytest.mark.parametrize(
    ("held", "first", "second"),
    [
        (slice(0, 240), BY_MINUTE, BY_HOUR),
        (slice(240, 480), BY_HOUR, BY_MINUTE),
        (slice(0, 135), BY_HOUR, BY_HOUR),
    ],
    ids=["early", "late", "part of the hour"],
)
def test_minutes_are_read_wherever_they_hold_the_whole_hour(tmp_path, held, first, second):
    store = Store(tmp_path / "data")
    store.add_candles({"A": HOURS}, HOUR, IMPORTED)
    store.add_candles({"A": MINUTES[held]}, MINUTE, IMPORTED)
    found = sales(StoredHistory(store), tmp_path, {1: {"A": 1}, 5: {"A": 1}})
    assert found == [("A", *first), ("A", second[0] + 240, second[1])]
