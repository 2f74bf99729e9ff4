import pytest

from pennant.strategy.gates.gate import Gate
from pennant.strategy.plugins.plan import Plan
from pennant.strategy.results.result import TradeReport
from pennant.strategy.times import HOUR, MINUTE, SECOND
from pennant.strategy.trading.events import Signal
from tests.strategy.markets import T0, at, candles, tape_of, ticks, track_of
from tests.strategy.trading.scripts import fills_of, played

FLAT = {"A": candles(*[100] * 30), "B": candles(*[50] * 30)}


def signals_of(run):
    return [(e.action, e.weights) for e in run.events if isinstance(e, Signal)]


def test_several_positions_are_held_beside_cash_and_sold_one_by_one():
    frames = FLAT | {"A": candles(100, 100, *[104] * 28)}
    run = played(frames, {1: {"A": 0.5, "B": 0.25}, 5: Plan([{"A": 0}])})
    assert fills_of(run) == [
        (1, "buy", "A", 100, 0.5),
        (1, "buy", "B", 50, 0.25),
        (5, "sell", "A", 104, 0.52),
    ]
    account = run.engine.books.published.account
    assert (account.cash, account.units) == (pytest.approx(0.77), {"B": 0.005})


def test_exposure_leaves_a_share_in_cash():
    run = played(FLAT, {1: {"A": 1}}, {"sizing.exposure": 0.4})
    assert fills_of(run) == [(1, "buy", "A", 100, 0.4)]


def test_a_position_is_resized_up_and_down_but_not_within_the_band():
    run = played(FLAT, {1: {"A": 0.5}, 3: {"A": 0.52}, 5: {"A": 0.8}, 7: {"A": 0.2}})
    assert fills_of(run) == [
        (1, "buy", "A", 100, 0.5),
        (5, "buy", "A", 100, 0.3),
        (7, "sell", "A", 100, 0.6),
    ]
    assert signals_of(run) == [("buy", {"A": 0.5}), ("resize", {"A": 0.8}), ("resize", {"A": 0.2})]


def test_a_resize_that_has_no_cash_is_not_announced():
    run = played(FLAT, {1: {"A": 0.5, "B": 0.5}, 3: Plan([{"A": 0.9}])})
    assert [action for action, _ in signals_of(run)] == ["buy", "buy"]


def test_a_resize_outlasts_a_latency_that_is_longer_than_the_bar():
    answers = {1: {"A": 0.5}} | {close: {"A": 0.8} for close in range(5, 30)}
    assert fills_of(played(FLAT, answers, {"costs.latency": "150s"}))[1:] == [
        (7, "buy", "A", 100, 0.3)
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"B": 1}, {"A": 1}),
        ({"A": 0.2, "B": 0.8}, {"A": 0.7, "B": 0.3}),
        (Plan([{"A": 0.2, "B": 0.8}]), Plan([{"A": 0.7, "B": 0.3}])),
    ],
    ids=["a switch", "two positions", "one basket"],
)
def test_on_candles_a_rebalance_buys_at_the_open_that_it_sells_at(before, after):
    run = played(FLAT, {1: before, 5: after}, {"costs.fee": 0.01})
    sold, bought = fills_of(run)[-2:]
    assert (sold[:4], bought[:4]) == ((5, "sell", "B", 50), (5, "buy", "A", 100))
    assert bought[4] * 1.01 == pytest.approx(sold[4] * 0.99, abs=1e-5)
    assert sold[4] > 0.49


def test_on_ticks_a_buy_waits_for_the_sale_that_pays_for_it():
    frames = {
        "A": ticks((0, 100), (305, 101), (320, 102), (321, 103)),
        "B": ticks((0, 50), (63, 50), (320, 49)),
    }
    run = played(frames, {1: {"B": 1}, 5: {"A": 1}})
    assert fills_of(run, SECOND)[1:] == [(320, "sell", "B", 49, 0.98), (321, "buy", "A", 103, 0.98)]


def test_a_later_stop_of_what_was_trimmed_does_not_hold_up_the_buy():
    frames = FLAT | {"B": candles(50, 50, 50, 50, 50, 50, 50, 48)}
    changes = {"exit.kind": "lines", "exit.options": {"stop_loss": 0.02}}
    run = played(frames, {1: {"B": 1}, 5: {"A": 0.5, "B": 0.5}}, changes)
    assert fills_of(run)[1:] == [
        (5, "sell", "B", 50, 0.5),
        (5, "buy", "A", 100, 0.5),
        (7, "sell", "B", 48, 0.48),
    ]


class Late(Gate):
    def check(self, view, weights, record):
        return view.time >= at(3)


def test_a_published_position_is_sold_though_the_ungated_one_was_stopped_before():
    frames = {"A": candles(100, 100, 99, 99, *[97.5] * 26)}
    changes = {"exit.kind": "lines", "exit.options": {"stop_loss": 0.02}, "gates": {"late": {}}}
    run = played(frames, {1: {"A": 1}, 3: {"A": 1}, 9: {}}, changes, late=Late)
    assert [trade.reason for trade in (*run.ungated, *run.trades)] == ["stop_loss", "rule"]


@pytest.mark.parametrize("factor", [1000, 0.001])
@pytest.mark.parametrize("bar", [MINUTE, HOUR])
def test_a_redenomination_swaps_the_units_and_leaves_the_equity(factor, bar):
    frames = {"A": candles(*[100] * 150, *[100 * factor] * 150)}
    changes = {"data.bar": f"{bar // MINUTE}min"}
    run = played(frames, {1: {"A": 1}, 240 * MINUTE // bar: {}}, changes, bars=300 * MINUTE // bar)
    assert fills_of(run)[1:] == [
        (151, "sell", "A", 100, 1),
        (151, "buy", "A", 100 * factor, 1),
        (240, "sell", "A", 100 * factor, 1),
    ]
    track = track_of(tape_of(frames, bar), run.events, T0, at(300))
    assert [*track.equity, *track.low] == pytest.approx([1] * 2 * len(track.times))


def test_the_path_of_a_trimmed_position_ends_at_its_return():
    run = played(
        {"A": candles(100, 100, 200, 200, 200, *[80] * 9)}, {1: {"A": 1}, 3: {"A": 0.1}, 9: {}}
    )
    report = TradeReport.of(run.trades[0])
    assert report.gross_return == pytest.approx(0.88)
    assert [value for _, value in report.path[-2:]] == [0.88, 0.88]
    assert (report.entry_prices, report.exit_prices) == ({"A": 100}, {"A": pytest.approx(188)})
