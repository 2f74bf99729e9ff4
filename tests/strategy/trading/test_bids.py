"""Unless a test says otherwise, all of the account is bid for A at 97, from minute 1 to 4."""

import pytest

from pennant.strategy.plugins.plan import Bids, Plan
from pennant.strategy.times import HOUR
from pennant.strategy.trading.events import BidsPlaced, BidsWithdrawn
from tests.strategy.markets import at, candles, tape_of, ticks
from tests.strategy.trading.scripts import fills_of, played

BID = Plan(bids=Bids({"A": 97}, 1, bars=3))
DIP = (100, 100, 96, 100)
STOP = {"exit.kind": "lines", "exit.options": {"take_profit": 0.01, "stop_loss": 0.02}}


def bid_on(*rows, changes=None):
    return fills_of(played({"A": candles(*rows)}, {1: BID}, changes))


@pytest.mark.parametrize(
    ("rows", "minute"),
    [
        ([100, DIP], 1),
        ([100, 100, 100, DIP], 3),
        ([100, 96], 1),
        ([100, (100, 100, 96.8, 100)], 1),
        ([100, (100, 100, 96.81, 100)], None),
        ([DIP, 100], None),
        ([100, 100, 100, 100, DIP], None),
        ([96, 95], None),
    ],
)
def test_a_bid_fills_at_its_price_only_when_traded_through_while_it_stands(rows, minute):
    assert bid_on(*rows) == ([(minute, "buy", "A", 97, 1)] if minute else [])


def test_the_book_has_an_event_for_each_placing_and_each_early_withdrawal():
    def changes(frame, plans):
        events = played({"A": frame}, plans).events
        found = [one for one in events if isinstance(one, BidsPlaced | BidsWithdrawn)]
        return [(type(one), one.time, one.cash.tolist()) for one in found]

    calm, none = candles(*[100] * 6), Plan(bids=Bids({}, 1))
    placed = BidsPlaced, at(1), [1]
    assert changes(candles(100, DIP, 100), {1: BID}) == [placed]
    assert changes(calm, {1: BID, 2: BID}) == [placed, (BidsPlaced, at(2), [1])]
    assert changes(calm, {1: BID, 2: none}) == [placed, (BidsWithdrawn, at(2), [1])]
    assert changes(calm, {1: BID, 4: none}) == [placed]


def test_a_bid_pays_the_fee_and_no_slippage():
    changes = {"costs.fee": 0.01, "costs.slippage": 0.01}
    assert bid_on(100, DIP, changes=changes) == [(1, "buy", "A", 97, round(1 / 1.01, 6))]


@pytest.mark.parametrize(("latency", "minute"), [("2s", 1), ("50s", 2), ("2min", 3)])
def test_a_candle_that_passed_within_the_latency_fills_nothing(latency, minute):
    assert bid_on(100, DIP, DIP, DIP, changes={"costs.latency": latency})[0][0] == minute


@pytest.mark.parametrize(("second", "fills"), [(59, 0), (62, 0), (63, 1), (239, 1), (240, 0)])
def test_a_trade_fills_a_bid_only_between_the_latency_and_its_end(second, fills):
    frame = ticks((0, 100), (second, 96), (second + 0.5, 100), (300, 100))
    assert len(fills_of(played({"A": frame}, {1: BID}))) == fills


@pytest.mark.parametrize(("size", "worth"), [(10, 0.2425), (100, 0.02425)])
def test_a_bid_gets_a_share_of_the_volume_below_it_and_fills_on_in_one_position(size, worth):
    # A quarter of the candle's range, and so of its one unit, lies below the bid.
    run = played({"A": candles(100, DIP, DIP)}, {1: BID}, {"account.size": size})
    assert fills_of(run) == [(1, "buy", "A", 97, worth), (2, "buy", "A", 97, worth)]
    assert [trade.stake for trade in run.trades] == [pytest.approx(2 * worth)]


def test_on_ticks_only_the_trades_below_the_bid_count_as_its_volume():
    frame = ticks((0, 100), (70, 97), (71, 96.9), (72, 96), (73, 100))
    run = played({"A": frame}, {1: BID}, {"account.size": 100})
    assert fills_of(run) == [(1, "buy", "A", 97, 0.194)]


@pytest.mark.parametrize(
    ("rows", "sale"),
    [
        ([(100, 100, 94, 100)], (1, 95.06)),
        ([(100, 103, 96, 97), 97], None),
        ([(100, 100, 96, 100), 99], (2, 99)),
        ([(94, 99, 93, 99)], (1, 94)),
    ],
    ids=["the low came after", "the high came before", "a rebound waits", "a gap over the stop"],
)
def test_inside_the_fills_candle_the_worst_order_is_assumed(rows, sale):
    sales = [(fill[0], fill[3]) for fill in bid_on(100, *rows, changes=STOP)[1:]]
    assert sales == ([sale] if sale else [])


def test_trades_that_jump_over_the_stop_are_not_sold_at_its_line():
    frame = ticks((0, 100), (70, 98), (71, 94), (80, 97))
    assert [fill[3] for fill in fills_of(played({"A": frame}, {1: BID}, STOP))] == [97, 94]


def test_the_fall_that_stops_a_part_fills_the_rest():
    fills = bid_on(
        100,
        DIP,
        (96, 96, 94, 94),
        changes={"account.size": 20} | STOP | {"exit.options": {"stop_loss": 0.02}},
    )
    assert [fill[:2] for fill in fills] == [(1, "buy"), (2, "buy"), (2, "sell"), (2, "sell")]


@pytest.mark.parametrize(("volume", "fills"), [(1, 0), (1e6, 1)])
def test_a_low_with_no_volume_behind_it_fills_nothing(volume, fills):
    frame = candles(*[(100, 100.1, 99.9, 100)] * 20, (100, 100, 80, 100), 100)
    frame.loc[20, "volume"] = volume
    assert len(fills_of(played({"A": frame}, {20: BID}))) == fills


CALM = [(100, 100.1, 99.9, 100)] * 20


@pytest.mark.parametrize(
    ("rows", "sale"),
    [
        ([(100, 100, 50, 50), 50], 50),
        ([(100, 100, 90, 90), 90], 90),
        ([(100, 100, 20, 96), 96], 96),
        ([(100, 100, 50, 50), 100], 97),
        ([(100, 100, 90, 90), 100], 97),
    ],
    ids=["a collapse", "a crash", "a bad wick", "a bad close", "a less bad close"],
)
def test_a_fall_to_a_suspect_close_fills_the_bid_and_can_lose_but_never_gain(rows, sale):
    frame = candles(*CALM, *rows, rows[-1])
    fills = fills_of(
        played({"A": frame}, {20: Plan(bids=Bids(97, 1))}, {"exit.kind": "next_close"})
    )
    assert [(fill[1], fill[3]) for fill in fills] == [("buy", 97), ("sell", sale)]


def test_a_suspect_fall_that_is_borne_out_may_end_in_a_gain():
    frame = candles(*CALM, (100, 100, 90, 90), 90, 93, 96, 99, 99)
    assert fills_of(played({"A": frame}, {20: BID, 25: {}}))[-1][1:4] == ("sell", "A", 99)


def test_a_redenomination_withdraws_the_bid():
    frame = candles(*[100] * 20, *[0.1] * 9)
    assert not fills_of(played({"A": frame}, {19: Plan(bids=Bids(97, 1, bars=9))}))


def test_bids_shrink_to_the_cash_that_holdings_leave():
    frames = {"A": candles(100, DIP), "B": candles(100, DIP), "C": candles(100, 100)}
    plan = Plan([{"C": 0.6}], Bids({"A": 97, "B": 97}, {"A": 0.6, "B": 0.2}))
    worths = {fill[2]: fill[4] for fill in fills_of(played(frames, {1: plan}))}
    assert worths == {"A": 0.3, "B": 0.1, "C": 0.6}


def test_new_bids_replace_those_that_stand():
    run = played({"A": candles(100, 100, DIP)}, {1: BID, 2: Plan(bids=Bids(90, 1))})
    assert not fills_of(run)


def test_a_bid_is_funded_by_a_sale_at_the_same_close():
    frames = {"A": candles(100, DIP, (99, 99, 96, 99), 99, bar=HOUR)}
    plan, changes = Plan(bids=Bids(97, 1)), {"data.bar": "1h", "exit.kind": "next_close"}
    assert fills_of(played(frames, {1: plan, 2: plan}, changes), HOUR)[:3] == [
        (1, "buy", "A", 97, 1),
        (2, "sell", "A", 99, round(99 / 97, 6)),
        (2, "buy", "A", 97, round(99 / 97, 6)),
    ]


def test_plain_weights_sell_every_position_that_bids_left_in_a_coin():
    half = Plan(bids=Bids(97, 0.4))
    run = played({"A": candles(100, DIP, DIP, 100, 100, 100)}, {1: half, 2: half, 4: {}})
    assert [trade.reason for trade in run.trades] == ["rule", "rule"]


@pytest.mark.parametrize("leaving", ["next_close", "rule"])
def test_a_coin_that_dies_after_the_fill_is_written_off(leaving):
    frames = {"A": candles(100, (100, 100, 96, 96))}
    run = played(frames, {1: BID}, {"exit.kind": leaving, "costs.write_off": 0.5})
    run.engine.advance(tape := tape_of(frames), at(200))
    (book := run.engine.books.published).finish(at(200), {"threshold": tape.market.bar})
    assert (run.trades[0].reason, book.account.cash) == ("write_off", pytest.approx(48 / 97))


def test_a_stop_that_the_market_gapped_over_waits_for_an_exit_delay_too():
    fills = bid_on(100, 94, 93, 92, 91, changes=STOP | {"costs.exit_delay": "2min"})
    assert fills[1][:4] == (4, "sell", "A", 91)
