"""Each way to buy too much, fail to sell, churn, or touch what is not Pennant's."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from pennant.following import Market, Report
from pennant.following.ledger import Setback
from pennant.strategy.schema import Schema
from tests.following.follower import START, A, B, Follower, account_of, carry_out
from tests.following.replies import HOUR, MINUTE, bid, filled, position

END = START + HOUR
BID = bid(B, 90.004, 0.1, END)
DUST = 0.001


def holding(weight=0.3, **account):
    follower = Follower(**account)
    follower.service.positions = [position(A, weight, START)]
    follower.settle()
    return follower


def bidding(order=BID, share=0, **account):
    follower = Follower(**account)
    follower.service.orders = [order]
    follower.settle()
    follower.spot.fill(follower.spot.open[0], share)
    return follower


def test_a_late_joiner_buys_the_positions_and_rests_the_bids():
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START - 99 * HOUR)]
    follower.service.orders = [BID]
    assert follower.settle() == ["buy 3 AAAUSDT at 100.5", "bid 1.11 BBBUSDT at 90"]
    assert follower.last.notes == []
    assert follower.last.equity == Decimal("999.7")


def test_an_order_is_given_once_however_often_it_is_asked_for():
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START)]
    first = follower.ask()
    assert not any(follower.ask().place for _ in range(5))
    follower.now += timedelta(seconds=20)
    carry_out(follower.spot, first)  # It was slow to arrive.
    follower.now += HOUR
    assert follower.settle() == []


def test_a_sell_is_given_once_although_the_user_has_more_of_the_coin():
    follower = holding(AAA=7)
    follower.service.positions = []
    assert [len(follower.ask().place) for _ in range(3)] == [1, 0, 0]


def test_an_order_that_never_arrived_is_given_again_but_not_one_that_is_only_unreported():
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START)]
    follower.ask()
    for _ in range(2):
        follower.now += HOUR
        assert not follower.ask(account_of(follower.spot, [])).place
    assert follower.noted("No report")
    assert not follower.ask().place
    follower.now += MINUTE
    assert follower.settle() == ["buy 3 AAAUSDT at 100.5"]


def test_a_buy_that_partly_fills_is_made_up():
    follower = Follower()
    follower.service.positions, follower.spot.depth = [position(A, 0.3, START)], 0.4
    carry_out(follower.spot, follower.ask())
    follower.spot.depth = 1
    assert follower.settle() == ["buy 1.8 AAAUSDT at 100.5"]


def test_a_wrong_price_for_a_moment_does_not_size_the_buy():
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START)]
    follower.move(A, 1)
    steps = follower.ask()
    follower.move(A, 100)
    carry_out(follower.spot, steps)
    assert follower.settle() == ["buy 3 AAAUSDT at 100.5"]


def test_drift_trades_nothing_and_a_resize_to_the_same_weight_does():
    follower = holding()
    for price in (60, 100, 150):
        follower.move(A, price)
        assert follower.settle() == []
    follower.service.positions = [position(A, 0.3, START, units=0.0023)]
    assert follower.settle() == ["sell 0.697 AAAUSDT at market"]


def test_a_sell_and_a_new_buy_of_one_coin_trade_only_the_difference():
    follower = holding()
    follower.service.positions = [position(A, 0.4, START, id=2)]
    assert follower.settle() == ["buy 1.001 AAAUSDT at 100.5"]


def test_a_buy_waits_for_the_sale_that_pays_for_it():
    follower = holding(0.9)
    follower.service.positions = [position(B, 0.9, START, id=2)]
    assert follower.settle() == ["sell 8.991 AAAUSDT at market", "buy 8.983 BBBUSDT at 100.5"]


@pytest.mark.parametrize("fee_in_cash", [False, True])
def test_the_users_own_coins_orders_and_cash_are_left_alone(fee_in_cash):
    follower = Follower(USDT=50_000, AAA=7, BBB=2, fee_in_cash=fee_in_cash)
    own = follower.spot.place("mine", A, "BUY", "LIMIT", Decimal(1), Decimal(50))
    follower.service.positions = [position(A, 1, START)]
    follower.settle()
    assert 49_000 <= follower.spot.total["USDT"] < 49_010
    follower.service.positions = []
    follower.settle()
    assert 7 <= follower.held(A) < 7 + DUST
    assert follower.held(B) == 2 and own.is_open


def test_a_budget_beyond_the_account_is_sized_by_the_account():
    assert holding(budget=1_000_000).held(A) == pytest.approx(2.997)


@pytest.mark.parametrize("budget", [1000, 9000])
def test_a_buy_that_is_paid_for_but_not_yet_reported_sells_nothing_else(budget):
    follower = Follower(budget)
    follower.service.positions = [position(A, 0.3, START), position(B, 0.3, START, id=2)]
    carry_out(follower.spot, steps := follower.ask())
    assert not follower.ask(account_of(follower.spot, steps.place[:1])).place
    assert follower.settle() == []


def test_a_sale_that_is_paid_for_but_not_yet_reported_is_not_counted_twice():
    follower = holding(0.5, budget=9000)
    follower.service.positions = []
    carry_out(follower.spot, follower.ask())
    follower.service.positions = [position(B, 0.3, START, id=2)]
    (buy,) = follower.ask(account_of(follower.spot, [])).place
    assert float(buy.amount) == pytest.approx(3, abs=0.01)


def test_a_new_budget_resizes_and_none_winds_down():
    follower = holding(USDT=5000)
    follower.budget, follower.service.orders = 2000, [BID]
    assert follower.settle() == ["buy 3.002 AAAUSDT at 100.5", "bid 2.219 BBBUSDT at 90"]
    follower.budget, follower.reachable = 0, False
    assert follower.settle() == ["cancel bid 2.219 BBBUSDT at 90", "sell 5.995 AAAUSDT at market"]
    follower.budget, follower.reachable = 2000, True
    assert len(follower.settle()) == 2


def test_coins_that_are_locked_are_sold_once_they_are_free():
    follower = holding()
    follower.spot.place("mine", A, "SELL", "LIMIT", Decimal(2), Decimal(200))
    follower.service.positions = []
    assert follower.settle() == ["sell 0.997 AAAUSDT at market"]
    assert follower.noted("not free")
    follower.now += HOUR
    follower.settle()
    follower.spot.cancel("mine")
    assert follower.settle() == ["sell 2 AAAUSDT at market"]


@pytest.mark.parametrize(("away", "sold"), [(MINUTE, 1), (HOUR, 0)])
def test_coins_that_stay_gone_are_forgotten_so_that_the_users_next_are_not_sold(away, sold):
    follower = holding()
    follower.spot.total["AAA"] = 0
    assert follower.settle() == [] and follower.noted("2.997 AAA has left")
    follower.now += away
    assert follower.settle() == []
    follower.spot.total["AAA"], follower.service.positions = 5, []
    assert len(follower.settle()) == sold


def test_what_is_too_small_is_left_out_and_dust_goes_with_the_next_sale():
    follower = bidding(share=0.03)
    follower.service.positions = [position(A, 0.004, START)]
    follower.now, follower.service.orders = END, [bid(B, 90, 0.1, END + HOUR)]
    assert follower.settle() == ["cancel bid 1.11 BBBUSDT at 90", "bid 1.11 BBBUSDT at 90"]
    assert follower.noted("AAAUSDT is below the smallest order")
    follower.spot.fill(follower.spot.open[0])
    follower.now += HOUR
    follower.settle()
    assert follower.held(B) < DUST


@pytest.mark.parametrize(("budget", "bids"), [(260, 0), (280, 0), (290, 0), (300, 1)])
def test_nothing_is_bought_that_its_fee_would_leave_too_small_to_sell(budget, bids):
    follower = Follower(budget)
    follower.service.orders = [bid(A, 58_800, 0.02, END)]
    market = Market(base="AAA", price=65_000, amount_step=1e-5, price_step=0.01, min_cost=5)
    steps = follower.ask(replace(account_of(follower.spot, []), markets={A: market}))
    assert len(steps.place) == bids and follower.noted("smallest order") == (not bids)


def test_a_fill_that_falls_below_the_smallest_order_is_a_warning():
    follower = bidding(bid(B, 90, 0.02, END), share=1, budget=260)
    follower.move(B, 86)
    follower.now = END
    for follower.budget in (260, 0):
        assert follower.settle() == [] and "Cannot sell 0.056 BBB" in follower.last.warnings[0]


def test_a_bids_fill_is_kept_through_a_redenomination():
    order = bid(B, 90, 0.1, END, sell_by=None)
    follower = bidding(order, share=1)
    follower.service.orders, follower.service.positions = [], [filled(order)]
    follower.settle()
    follower.spot.convert(B, 0.1)
    follower.move(B, 1000)
    follower.service.positions = [filled(order.model_copy(update={"price": 900}))]
    assert follower.settle() == []
    follower.service.positions = []
    assert follower.settle() == ["sell 0.11 BBBUSDT at market"]


def test_a_sale_beyond_the_largest_order_goes_in_parts():
    market = Market(base="A", price=1, amount_step=0.1, price_step=0.1, max_amount=2.05)
    assert market.tradable(Decimal(9), market.price) == 2


def test_a_halted_coin_is_not_counted_and_is_sold_when_it_trades_again():
    follower = holding()
    follower.service.positions = [position(B, 0.5, START, id=2)]
    del follower.spot.prices[A]
    assert follower.settle() == ["buy 3.5 BBBUSDT at 100.5"]
    assert follower.noted("AAAUSDT is not among the markets")
    follower.move(A, 100)
    assert follower.settle() == ["sell 2.997 AAAUSDT at market"]


def test_orders_from_a_lost_ledger_stop_the_buys():
    lost, follower = bidding(), Follower()
    follower.spot, follower.service = lost.spot, lost.service
    follower.service.positions = [position(A, 0.3, START)]
    assert follower.settle() == [] and follower.noted("not this ledger")


def test_a_report_that_lags_takes_no_fill_back():
    follower = bidding(share=0.5)
    follower.settle()
    old = Report(id=follower.spot.open[0].id, state="ended")
    steps = follower.ask(replace(account_of(follower.spot, []), reports=[old]))
    assert not steps.place and follower.ledger.units(B) == follower.spot.total["BBB"]


# Bids.


@pytest.mark.parametrize("share", [1, 0.5])
@pytest.mark.parametrize("reachable", [True, False])
def test_a_fill_that_pennant_did_not_count_is_not_bid_for_again_and_is_sold_by_the_clock(
    share, reachable
):
    follower = bidding(share=share)
    follower.reachable, follower.now = reachable, END - MINUTE
    assert follower.settle() == [] and follower.held(B) > 0.5
    follower.now = END
    follower.settle()
    assert follower.held(B) < DUST and not follower.spot.open


def test_a_fill_that_only_pennant_counted_is_not_bought():
    follower = bidding()
    follower.service.orders, follower.service.positions = [], [filled(BID)]
    assert follower.settle() == ["cancel bid 1.11 BBBUSDT at 90"]
    joiner = Follower()
    joiner.service.positions = [filled(BID).model_copy(update={"apex_time": None})]
    assert joiner.settle() == []


def test_a_fill_that_both_counted_is_sold_with_pennants_and_leaves_the_trend_holding():
    follower = bidding(share=1)
    trend = position(B, 0.3, START)
    follower.service.orders, follower.service.positions = [], [trend, filled(BID)]
    assert follower.settle() == ["buy 3.032 BBBUSDT at 100.5"]
    follower.service.positions = [trend]
    assert follower.settle() == ["sell 1.108 BBBUSDT at market"]


def test_a_bid_that_is_withdrawn_and_stated_again_is_for_what_is_left():
    follower = bidding(share=0.5)
    follower.service.orders = []
    assert follower.settle() == ["cancel bid 1.11 BBBUSDT at 90"]
    follower.service.orders = [BID]
    assert follower.settle() == ["bid 0.555 BBBUSDT at 90"]


def test_the_next_hours_bid_waits_for_the_last_and_for_what_that_bought_as_it_was_cancelled():
    follower = bidding()
    follower.now, follower.service.orders = END, [bid(B, 80, 0.1, END + HOUR)]
    steps = follower.ask()
    assert len(steps.cancel) == 1 and not steps.place
    follower.spot.fill(follower.spot.open[0])
    assert follower.settle() == ["sell 1.108 BBBUSDT at market", "bid 1.248 BBBUSDT at 80"]


def test_no_bid_is_placed_through_the_market_or_as_it_expires():
    follower = Follower()
    follower.service.orders = [BID]
    follower.move(B, 89)
    assert follower.settle() == [] and follower.noted("not below the market")
    follower.move(B, 100)
    follower.now = END - timedelta(seconds=5)
    assert follower.settle() == []


@pytest.mark.parametrize("price", [79, 111])
def test_an_uncounted_fill_is_sold_at_its_own_lines(price):
    follower = bidding(bid(B, 90, 0.1, END, stop_price=80, target_price=110), share=0.5)
    assert follower.settle() == []
    follower.move(B, price)
    assert follower.settle() == ["cancel bid 1.11 BBBUSDT at 90", "sell 0.554 BBBUSDT at market"]


@pytest.mark.parametrize("counted", [False, True])
def test_a_fill_that_no_clock_sells_is_kept_only_if_pennant_holds_it_too(counted):
    order = bid(B, 90, 0.1, END, sell_by=None)
    follower = bidding(order, share=1)
    follower.service.orders, follower.service.positions = [], [filled(order)] * counted
    follower.now = END + MINUTE
    assert follower.settle() == []
    follower.now = END + HOUR
    assert len(follower.settle()) == (not counted)


# A service that is not well.


@pytest.mark.parametrize(
    "trouble",
    [{"status": "stale"}, {"status": "warming_up"}, {"braked": True}, {"age": 2 * MINUTE}],
)
def test_a_service_that_is_unwell_is_followed_out_but_not_in(trouble):
    follower = holding()
    follower.now += HOUR
    vars(follower.service).update(trouble, positions=[position(B, 0.3, START, 2)], orders=[BID])
    assert follower.settle() == ["sell 2.997 AAAUSDT at market"] and follower.noted(
        "Nothing is opened"
    )


@pytest.mark.parametrize(
    "trouble",
    [
        {"market": "simulated"},
        {"market": "replay"},
        {"age": HOUR},
        {"status": "warming_up", "last_event_id": 0},
        {"status": "stale", "last_event_id": 0},
    ],
)
def test_another_market_an_old_reply_and_a_new_journal_are_not_followed_at_all(trouble):
    follower = holding()
    vars(follower.service).update(trouble, positions=[position(B, 0.3, START, 2)], orders=[BID])
    assert follower.settle() == [] and follower.noted("Not followed")


@pytest.mark.parametrize(("age", "buys"), [(MINUTE / 2, 1), (2 * MINUTE, 0)])
def test_a_trade_with_a_time_limit_is_joined_only_at_its_start(age, buys):
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START - age, apex_time=END)]
    assert len(follower.settle()) == buys


def test_the_last_trades_dust_is_no_reason_to_join_a_timed_trade_late():
    follower = Follower()
    follower.service.positions = [position(A, 0.3333, START)]
    follower.settle()
    follower.service.positions = []
    follower.settle()
    follower.service.positions = [position(A, 0.3, START, id=2, apex_time=END)]
    assert follower.held(A) and follower.ask().place  # The order is lost, and the follower stops.
    for _ in range(2):
        follower.now += 20 * MINUTE
        assert follower.settle() == []
    assert follower.noted("has expired")


@pytest.mark.parametrize(("wait", "price"), [(HOUR, 100), (MINUTE, 94)])
def test_without_the_service_the_time_limit_and_the_stop_sell_for_good(wait, price):
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START, apex_time=END, stop_prices={A: 95})]
    follower.settle()
    follower.move(A, price)
    assert follower.settle() == []  # The service is watching.
    follower.reachable, follower.now = False, START + wait
    assert follower.settle() == ["sell 2.997 AAAUSDT at market"]
    follower.reachable = True
    assert follower.settle() == []


def wait(follower, minutes):
    """A round now, and one after that long. Gives all that was done."""
    done = follower.settle()
    follower.now += minutes * MINUTE
    return done + follower.settle()


@pytest.mark.parametrize(
    ("balance", "price"),
    [("37.2997", 1000), ("0.02", 10**6), ("145.994", 70)],
    ids=["10:1 and a deposit", "another coin with its name", "a deposit that doubles it"],
)
def test_a_change_that_may_be_a_redenomination_is_never_believed_by_waiting(balance, price):
    follower = holding(AAA=70)
    follower.spot.total["AAA"], follower.service.positions = Decimal(balance), []
    follower.move(A, price)
    assert wait(follower, 60) == [] and follower.noted("--owns AAA=")


@pytest.mark.parametrize("first", ["100", "0"], ids=["a stale price", "no balance yet"])
def test_a_split_whose_halves_come_an_hour_apart_is_sold_whole(first):
    follower = holding()
    follower.spot.convert(A, first)
    follower.move(A, 100 if first == "100" else 1)
    follower.service.positions = []
    assert wait(follower, 60) == []
    follower.spot.total["AAA"] = Decimal("299.7")
    follower.move(A, 1)
    assert follower.settle() == ["sell 299.7 AAAUSDT at market"]


def test_a_doubt_from_before_a_halt_does_not_count_as_having_lasted():
    follower = holding()
    follower.spot.total["AAA"] = 0
    follower.settle()
    del follower.spot.prices[A]
    wait(follower, 60)
    follower.move(A, 100)
    follower.settle()
    follower.spot.total["AAA"], follower.service.positions = Decimal("2.997"), []
    assert follower.settle() == ["sell 2.997 AAAUSDT at market"]


def test_a_fill_that_is_reported_only_after_a_split_is_sold_whole():
    follower = bidding(share=1)
    follower.spot.convert(B, 2)
    follower.move(B, 50)
    follower.ask(account_of(follower.spot, []))
    follower.now = END
    assert follower.settle() == ["sell 2.217 BBBUSDT at market"]


def test_dust_is_no_reason_to_ask_about_a_coin():
    follower = holding(0.3123, AAA=70)
    follower.service.positions = []
    follower.settle()
    follower.spot.convert(A, 1 / 837)
    follower.move(A, 83_700)
    follower.service.positions = [position(A, 0.3, START, id=2, price=83_700)]
    assert follower.settle() == ["buy 0.003 AAAUSDT at 84118.5"] and not follower.last.notes


def test_coins_that_are_forgotten_are_told_of():
    follower = holding()
    follower.spot.total["AAA"] = 0
    follower.settle()
    follower.now += HOUR
    assert "2.997 AAA is gone" in follower.ask().warnings[0]


@pytest.mark.parametrize(("price", "sized"), [(150, "249.55"), (60, "0.00")])
def test_a_new_budget_says_what_the_profit_or_loss_makes_of_it(price, sized):
    follower = holding()
    follower.move(A, price)
    follower.budget = 100
    assert follower.ask().warnings[0].endswith(f"sized on {sized}")


def test_an_account_with_less_than_the_budget_says_so():
    assert holding(USDT=400).noted("too little USDT for the budget")
    assert not holding().last.notes


def test_a_late_joiner_buys_the_share_that_the_service_holds_now_and_keeps_it_as_prices_drift():
    follower = Follower()
    follower.service.positions = [position(A, 0.3, START, price=200, weights_now={A: 0.18})]
    assert follower.settle() == ["buy 1.8 AAAUSDT at 100.5"]
    follower.service.positions = [position(A, 0.3, START, price=200, weights_now={A: 0.1})]
    assert follower.settle() == []


def test_a_sale_that_is_seen_after_a_fall_is_not_turned_into_a_buy():
    follower = holding(0.3)
    follower.move(A, 70)  # The service sold a sixth at 100, and holds 175 of its 925 in the coin.
    follower.service.positions = [position(A, 0.25, START, weights_now={A: 175 / 925})]
    follower.settle()
    assert follower.held(A) == pytest.approx(175 / 925 * 910 / 70, rel=0.01)


def test_a_draft_of_the_ledger_shares_nothing_that_can_be_changed():
    def changeable(value):
        if isinstance(value, Schema) or not (
            type(value) in (list, dict) or hasattr(value, "__dict__")
        ):
            return set()
        parts = value if isinstance(value, list) else getattr(value, "__dict__", value).values()
        return {id(value)}.union(*map(changeable, parts))

    follower = holding()
    follower.service.orders = [BID]
    follower.settle()
    ledger = follower.ledger
    ledger.setbacks["open buy"] = Setback(reason="no", count=1, retry_at=END, is_certain=True)
    assert ledger.holdings and ledger.bids and ledger.coins and ledger.tickets
    assert (draft := ledger.draft()) == ledger
    assert not changeable(draft) & changeable(ledger)
