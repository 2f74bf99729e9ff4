"""`pennant follow` on perpetuals: longs and shorts in an account of its own."""

import sqlite3
from collections import Counter
from contextlib import closing
from decimal import Decimal

import pytest

from pennant import PennantError
from tests.following.binance import Binance
from tests.following.follower import START, A, B, C
from tests.following.perpetuals import DAY, Perpetuals
from tests.following.replies import HOUR, MINUTE, bid, filled, position
from tests.following.test_accounts import beside, exported, status_of
from tests.following.world import on

D = "DDDUSDT"
COINS = "AAA", "BBB", "CCC", "DDD"
MARKET = "--set", "feed.market=perpetual"
perpetuals = on(Perpetuals, coins=COINS, USDT=1000)


def neutral(**weights):
    return [
        position(f"{coin}USDT", weight, START, ord(coin[0]), "neutral")
        for coin, weight in weights.items()
    ]


def book():
    return neutral(AAA=0.2, BBB=0.2, CCC=-0.2, DDD=-0.2)


def held(world):
    return {s[:-4]: round(float(units), 1) for s, units in world.spot.positions.items() if units}


def orders(world, after=0):
    return [
        (o.side, round(float(o.amount), 1), o.type, *["reduce"] * o.reduces)
        for o in world.placed()[after:]
    ]


@perpetuals
@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda w: w.venue.modes.update(dualSidePosition=True), "Position Mode to One-way"),
        (lambda w: w.venue.modes.update(multiAssetsMargin=True), "Single-Asset"),
        (lambda w: vars(w.venue).update(may_trade=False), "permission for: futures"),
        (lambda w: vars(w.venue).update(may_withdraw=True), "may withdraw"),
        (lambda w: w.spot.place("mine", A, "SELL", "MARKET", Decimal(1)), "in AAAUSDT, and"),
        (lambda w: w.spot.place("mine", B, "BUY", "GTC", Decimal(1), Decimal(9)), "in BBBUSDT"),
        (lambda w: w.venue.stop_orders.append({"symbol": C}), "in CCCUSDT"),
        (lambda w: vars(w.service).update(market="live"), "the same feed.market"),
    ],
)
async def test_an_account_that_is_unfit_or_in_use_is_refused(world, trouble, words):
    world.service.positions = book()
    trouble(world)
    with pytest.raises(PennantError, match=words):
        await world.start()
    assert not world.placed() and world.told(words) == 1


@on(Binance)
async def test_a_spot_follower_refuses_a_service_on_perpetuals(world):
    service = world.service
    service.positions = [position(A, 0.3, START)]
    await world.start("--ledger", "running")
    service.market, service.positions = "live_perpetual", [position(B, 0.3, START, 2)]
    await world.wait(90)
    assert len(world.placed()) == 1 and world.told("the service trades the perpetual market")
    await world.stop()
    with pytest.raises(PennantError, match="Give both the same feed"):
        await world.start()


@perpetuals
@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda spot: spot.isolated.add(C), "Set its margin mode to Cross"),
        (lambda spot: spot.leverage.update({C: 2}), "Set it to 3x or more"),
    ],
)
async def test_a_coin_that_is_badly_set_is_left_out_with_its_hedge_until_mended(
    world, trouble, words
):
    world.service.positions, world.service.risk["max_leverage"] = book(), 2
    trouble(world.spot)
    await world.start(seconds=200)
    assert held(world) == {"AAA": 2, "BBB": 0.2, "DDD": -2} and world.told(words) == 1
    assert len(world.placed()) == 3
    world.spot.isolated.clear()
    world.spot.leverage.clear()
    await world.wait(80)
    assert held(world) == {"AAA": 2, "BBB": 2, "CCC": -2, "DDD": -2}


@perpetuals
async def test_leverage_above_one_is_followed(world):
    world.service.risk |= {"scale": 3, "max_leverage": 3}
    world.service.positions = neutral(AAA=1.5, CCC=-1.2)
    world.service.orders = [bid(B, 90, 0.27, START + HOUR)]
    await world.start()
    assert held(world) == {"AAA": 15, "CCC": -12} and round(world.spot.open[0].amount) == 3


@perpetuals
async def test_a_flip_closes_and_then_opens_and_a_close_may_be_below_the_smallest_order(world):
    world.service.positions = neutral(AAA=0.3)
    await world.start()
    world.service.positions = neutral(AAA=-0.1)
    await world.wait(20)
    assert orders(world, 1) == [("SELL", 3, "MARKET", "reduce"), ("SELL", 1, "IOC")]
    assert world.placed()[-1].price == Decimal("99.5")
    world.move(A, 1)
    world.service.positions = []
    await world.wait(20)
    assert orders(world, 3) == [("BUY", 1, "MARKET", "reduce")] and not world.alerts


@perpetuals
async def test_strategies_on_opposite_sides_of_a_coin_trade_only_the_difference(world):
    trend = position(A, 0.3, START)
    world.service.positions = [trend, *neutral(AAA=-0.2)]
    await world.start()
    assert orders(world) == [("BUY", 1, "IOC")]
    assert status_of(world, "-perpetual").is_in_step
    world.service.positions, world.service.status = neutral(AAA=-0.2), "stale"
    await world.wait(20)
    assert orders(world, 1) == [("SELL", 1, "MARKET", "reduce"), ("SELL", 2, "MARKET")]
    world.service.positions = []
    await world.wait(20)
    assert not any(world.spot.positions.values())


@perpetuals
async def test_a_short_that_passes_between_strategies_in_part_is_closed_to_the_last_step(world):
    world.service.positions = neutral(AAA=-0.9)
    await world.start()
    for number in range(2, 12):
        world.move(A, 100 - 3 * number)
        names = ("neutral", "trend")[:: (-1) ** number]
        world.service.positions = [position(A, -0.9 + 0.08 * number, START, number, names[1])]
        await world.wait(10)
    world.service.positions = []
    await world.wait(70)
    assert not world.spot.positions[A] and not world.alerts


@perpetuals
async def test_a_bid_that_fills_against_a_short_is_sold_and_leaves_the_short_whole(world):
    order = bid(A, 90, 0.27, START + 20 * MINUTE)
    world.service.positions, world.service.orders = neutral(AAA=-0.2), [order]
    await world.start()
    world.spot.trade_at(A, 89)
    world.service.positions, world.service.orders = [*neutral(AAA=-0.2), filled(order)], []
    await world.wait(20)
    assert held(world) == {"AAA": 1}
    world.service.positions = neutral(AAA=-0.2)
    await world.wait(20)
    assert world.spot.positions[A] == -2 and not world.alerts


@perpetuals
@pytest.mark.parametrize(("minutes", "ends"), [(60, 60), (3, 11)])
async def test_a_bid_ends_on_the_exchange_if_the_follower_is_dead(world, minutes, ends):
    world.service.orders = [bid(A, 90, 0.1, START + minutes * MINUTE)]
    await world.start()
    await world.kill()
    await world.wait(60 * ends - 30)
    assert world.spot.open
    await world.wait(20)
    assert not world.spot.open


@perpetuals
async def test_a_fill_from_over_a_week_ago_is_found_and_closed(world):
    world.service.orders = [bid(A, 90, 0.1, START + HOUR), bid(B, 90, 0.1, START + HOUR)]
    await world.start()
    await world.kill()
    world.spot.trade_at(A, 89)
    world.service.orders = []
    await world.wait(8 * DAY)
    await world.start(seconds=60)
    assert not held(world) and not status_of(world, "-perpetual").notes


@perpetuals
@pytest.mark.parametrize(
    "trouble",
    [
        lambda w: vars(w.service).update(status="stale", braked=True, age=2 * MINUTE),
        lambda w: w.service.risk.update(trading="flat"),
        lambda w: w.move(A, 500),
        lambda w: w.spot.isolated.add(A) or w.spot.barred.add(A),
        lambda w: w.spot.place("mine", B, "SELL", "MARKET", Decimal(1)),
        lambda w: w.venue.broken.update(["income", "symbolConfig", "allOrders"]),
        lambda w: vars(w.spot).update(bids_block_closes=True),
    ],
)
async def test_no_fault_holds_up_a_shorts_close(world, trouble):
    world.service.positions = neutral(AAA=-0.1)
    world.service.orders = [bid(A, 50, 0.02, START + HOUR)]
    await world.start()
    trouble(world)
    await world.wait(130)
    world.service.positions = []
    await world.wait(20 if world.spot.bids_block_closes else 6)
    assert not world.spot.positions[A]


@perpetuals
@pytest.mark.parametrize(("price", "closed"), [(89, True), (91, False), (119, False), (500, True)])
async def test_a_shorts_own_lines_close_it_while_the_service_is_down(world, price, closed):
    lines = {"stop_prices": {A: 120}, "target_prices": {A: 90}}
    world.service.positions = [position(A, -0.1, START, **lines)]
    await world.start()
    world.service.refusal = 503, "down"
    world.move(A, price)
    await world.wait(10)
    assert held(world) == ({} if closed else {"AAA": -1})


@on(Binance, Perpetuals, USDT=1000)
@pytest.mark.parametrize(
    "stop",
    [
        {"trading": "paused"},
        {"loss_limit": {"max_drawdown": 0.2, "drawdown": 0.3, "engaged": True}},
    ],
)
async def test_a_follower_that_is_out_of_step_opens_nothing_while_trading_is_stopped(world, stop):
    service, usual = world.service, dict(world.service.risk)
    service.positions = [position(A, 0.3, START)]
    await world.start()
    await world.stop()
    service.risk |= stop
    service.positions += [position(B, 0.3, START, 2)]
    await world.start(budget=1200, seconds=90)
    assert len(world.placed()) == 1 and world.told("Nothing is opened") == 1
    service.positions = service.positions[1:]
    await world.wait(10)
    assert [order.side for order in world.placed()] == ["BUY", "SELL"]
    service.risk = usual
    await world.wait(10)
    assert world.placed()[-1].symbol == B


@on(Binance, Perpetuals, USDT=1000)
async def test_flat_closes_a_fill_that_the_service_did_not_count(world):
    world.service.orders = [bid(A, 90, 0.1, START + HOUR)]
    await world.start()
    world.spot.fill(world.spot.open[0], 0.5)
    world.service.orders, world.service.risk["trading"] = [], "flat"
    await world.wait(6)
    assert [order.side for order in world.placed()] == ["BUY", "SELL"] and not world.spot.open


@perpetuals
@pytest.mark.parametrize("route", ["openOrders", "positionRisk", "balance", "price"])
async def test_an_account_that_cannot_be_read_gets_only_reduce_only_closes(world, route):
    service, trend, short = world.service, position(B, 0.3, START), neutral(BBB=-0.2)
    service.positions = [trend, *short, position(A, -0.2, START, 2)]
    await world.start()
    world.venue.broken.add(route)
    for wanted in ([position(A, -0.1, START, 2)], []):
        service.positions = [*short, position(C, 0.1, START, 3), *wanted]
        await world.wait(40)
    assert not held(world) and all(order.reduces for order in world.placed()[2:])
    assert world.told("The exchange cannot be read") == 1
    world.venue.broken.clear()
    await world.wait(20)
    assert held(world) == {"BBB": -2, "CCC": 1}
    assert status_of(world, "-perpetual").record.equity == pytest.approx(float(world.spot.equity))


@perpetuals
async def test_a_close_does_not_open_a_netted_coin_again_that_was_closed_by_hand(world):
    world.service.positions = [position(A, 0.3, START), *neutral(AAA=-0.2, BBB=0.2)]
    await world.start()
    world.spot.force(A, "web_1")
    await world.wait(20)
    del world.service.positions[0]
    await world.wait(100)
    assert held(world) == {"BBB": 0.1}


@on(Binance, Perpetuals, USDT=1000)
async def test_flat_closes_what_a_service_with_no_prices_cannot(world):
    service = world.service
    service.positions = [position(A, 0.3, START)]
    await world.start()
    service.status, service.risk["trading"] = "stale", "flat"
    await world.wait(6)
    assert [order.side for order in world.placed()] == ["BUY", "SELL"]
    service.status, service.risk["trading"] = "ok", "on"
    await world.wait(10)
    assert [order.side for order in world.placed()] == ["BUY", "SELL", "BUY"]


@on(Binance, Perpetuals, USDT=1000)
async def test_bids_follow_a_change_of_scale_between_two_rounds(world):
    await world.start()
    for scale in (1, 0.5, 2):
        world.service.risk["scale"] = scale
        world.service.orders = [bid(A, 90, 0.18 * scale, START + HOUR)]
        await world.wait(15)
        assert [round(order.amount) for order in world.spot.open] == [2 * scale]


@perpetuals
async def test_when_a_short_is_refused_the_longs_are_cut_once_and_restored_with_it(world):
    world.spot.barred.add(C)
    world.service.positions = book()
    await world.start(seconds=400)
    assert held(world) == {"AAA": 1.1, "BBB": 1.1, "DDD": -2} and len(world.placed()) == 5
    assert world.told("neutral's longs are kept below their size") == 1
    world.spot.barred.clear()
    await world.wait(200)
    assert held(world) == {"AAA": 2, "BBB": 2, "CCC": -2, "DDD": -2}


@perpetuals
async def test_shorts_that_are_too_small_to_open_hold_the_longs_back(world):
    world.service.positions = neutral(AAA=0.09, BBB=-0.03, CCC=-0.03, DDD=-0.03)
    world.spot.prices |= {B: Decimal(40_000), C: Decimal(40_000)}
    await world.start(seconds=200)
    assert held(world) == {"AAA": 0.4, "DDD": -0.3} and len(world.placed()) == 2


@perpetuals
async def test_a_short_that_cannot_be_closed_counts_against_the_other_shorts(world):
    world.service.positions = neutral(AAA=0.2, CCC=-0.2)
    await world.start()
    world.spot.out_of_range.add(C)
    world.service.positions = neutral(AAA=0.2, DDD=-0.2)
    await world.wait(200)
    assert held(world) == {"AAA": 2, "CCC": -2, "DDD": -0.1}
    world.spot.out_of_range.clear()
    await world.wait(30)
    assert held(world) == {"AAA": 2, "DDD": -2}


@perpetuals
async def test_a_strategy_that_is_only_long_cuts_no_other_when_its_buy_fails(world):
    world.spot.barred.add(D)
    world.service.positions = [position(D, 0.4, START), *neutral(AAA=0.2, CCC=-0.2)]
    await world.start(seconds=200)
    assert held(world) == {"AAA": 2, "CCC": -2}


@perpetuals
@pytest.mark.parametrize(
    ("close", "cause", "returns"),
    [
        (lambda spot: spot.force(C, price=95), "auto-deleveraging", True),
        (lambda spot: spot.force(C, "web_1", price=95), "an order that was not Pennant's", True),
        (lambda spot: spot.delist(C), "the contract's delisting", False),
    ],
)
async def test_a_short_that_is_closed_for_it_is_told_unhedged_and_left_for_a_day(
    world, close, cause, returns
):
    world.service.positions = book()
    await world.start()
    close(world.spot)
    await world.wait(80)
    assert held(world) == {"AAA": 1.1, "BBB": 1.1, "DDD": -2}
    assert world.told(f"2 of the short in CCCUSDT was closed by {cause}") == 1
    assert status_of(world, "-perpetual").record.equity == pytest.approx(float(world.spot.equity))
    await world.stop()
    await world.wait(DAY - 300)
    await world.start(seconds=100)
    assert len(world.placed()) == 6
    await world.wait(200)
    assert ("CCC" in held(world)) == returns == (held(world)["AAA"] == 2)


@perpetuals
async def test_a_short_that_was_closed_days_before_a_restart_is_not_opened_at_once(world):
    world.service.positions = neutral(CCC=-0.2)
    await world.start()
    await world.stop()
    world.spot.force(C)
    await world.wait(2 * DAY)
    await world.start(seconds=100)
    assert not held(world) and world.told("auto-deleveraging")


@perpetuals
async def test_a_liquidation_is_booked_with_its_fee_and_nothing_is_opened_again(world):
    world.service.positions = neutral(AAA=0.2, CCC=-0.25)
    await world.start()
    world.spot.trade_at(C, 496)
    await world.wait(200)
    assert not held(world) and len(world.placed()) == 2 and world.told("by a liquidation") == 2
    assert status_of(world, "-perpetual").record.equity == pytest.approx(float(world.spot.equity))


@perpetuals
async def test_a_position_that_goes_with_no_record_is_booked_at_the_last_price(world, capsys):
    world.service.positions = neutral(CCC=-0.2)
    await world.start()
    world.venue.broken.add("allOrders")
    world.spot.force(C, share=0.5)
    await world.wait(80)
    assert exported(world, capsys, *MARKET)[-1]["order_id"] == "estimate"
    world.service.positions = []
    await world.wait(10)
    assert orders(world, 1) == [("BUY", 1, "MARKET", "reduce")]


@perpetuals
async def test_a_position_that_lags_is_not_taken_for_closed(world):
    """Not even when an earlier close by the exchange was for the same amount."""
    world.service.positions = neutral(CCC=-0.2)
    world.spot.fee = Decimal(0)
    await world.start()
    world.spot.force(C)
    await world.wait(20)
    await world.stop()
    await world.wait(DAY)
    world.venue.position_lag = 30
    await world.start(seconds=120)
    assert held(world) == {"CCC": -2} and world.told("was closed by") == 1


@perpetuals
@pytest.mark.parametrize("symbol", [A, B])
async def test_the_users_own_position_stops_openings_and_is_never_closed(world, symbol):
    world.service.positions = neutral(AAA=-0.2)
    await world.start()
    world.spot.place("mine", symbol, "SELL", "MARKET", Decimal(1))
    await world.wait(70)
    world.service.positions = neutral(CCC=0.2)
    await world.wait(20)
    assert held(world) == {symbol[:3]: -1} and world.told("an account of its own") == 1
    world.spot.force(symbol, "mine")
    await world.wait(20)
    assert held(world) == {"CCC": 2}


@on(Perpetuals, coins=("AAA", "BNB"), USDT=1000, BNB=1)
@pytest.mark.parametrize("fee_coin", [None, "BNB"])
async def test_funding_and_fees_are_in_the_status_and_the_export(world, capsys, fee_coin):
    spot, before = world.spot, Counter(world.spot.total)
    spot.fee_coin, world.service.positions = fee_coin, neutral(AAA=0.1, BNB=-0.3)
    await world.start()
    spot.fund("0.01")
    await world.wait(200)
    await world.kill()
    for _ in range(600):  # More than a page.
        await world.wait(60)
        spot.fund("0.00001")
    await world.start(seconds=80)
    assert beside(world, *MARKET, "--status") == 0
    shown = capsys.readouterr().out
    assert "Profit +3.00 USDT, after 0.20 USDT of fees and +3.20 USDT of funding" in shown
    assert "Running, and in step" in shown and "-300.00" in shown
    world.service.positions = []
    await world.wait(10)
    gained = Counter(before)
    for row in exported(world, capsys, *MARKET):
        gained["USDT"] += Decimal(row["cost"]) * (1 if row["side"] == "sell" else -1)
        gained[row["fee_currency"]] -= Decimal(row["fee"])
    assert gained == spot.total


@perpetuals
async def test_a_dry_run_pays_funding_on_what_it_held_then_and_takes_a_fivefold_rise(world):
    spot = world.spot
    spot.fund("0.01")
    world.service.positions = neutral(AAA=-0.1)
    await world.start("--every", "60", "--fee", "0", trade=False, seconds=100)
    spot.fund("0.01")
    await world.wait(1)
    await world.kill()
    spot.trade_at(A, 500)
    world.service.positions = []
    await world.wait(3600)
    for _ in range(2):
        await world.start("--fee", "0", trade=False, seconds=100)
        await world.stop()
    status = status_of(world, "-perpetual-dry-run")
    assert status.funding == 1 and not status.rows and not world.venue.signed
    assert status.record.profit == pytest.approx(1 + 99.98 - 500.1)


@perpetuals
async def test_a_dry_run_settles_a_delisted_contract(world):
    world.service.positions = neutral(AAA=-0.1)
    await world.start("--every", "30", "--fee", "0", trade=False)
    world.move(A, 80)
    await world.wait(40)
    world.spot.delist(A)
    await world.wait(460)
    status = status_of(world, "-perpetual-dry-run")
    assert status.record.profit == pytest.approx(19.98) and not any(r.amount for r in status.rows)


@on(Binance, Perpetuals, coins=[f"C{n:03}" for n in range(300)], USDT=10_000)
async def test_fifty_positions_and_twenty_bids_are_placed_quickly_within_the_rate_limits(world):
    pairs, side = list(world.spot.prices), -1 if world.venue.market == "perpetual" else 1
    world.service.positions = [position(pairs[n], 0.01 * side**n, START, n) for n in range(50)]
    world.service.orders = [bid(symbol, 90, 0.01, START + HOUR) for symbol in pairs[40:60]]
    await world.start(budget=10_000, seconds=10)
    assert len(world.placed()) == 70
    await world.wait(60)
    world.service.positions = []
    await world.wait(10)
    assert sum(order.type == "MARKET" for order in world.placed()) == 50


@on(Binance, coins=("AAA", "BNB"), BNB=0.001)
async def test_a_fee_that_pennants_own_bnb_pays_is_counted_once(world):
    spot = world.spot
    spot.fee_coin, world.service.positions = "BNB", [position("BNBUSDT", 0.3, START)]
    await world.start()
    world.service.positions += [position(A, 0.6, START, 2)]
    await world.wait(20)
    worth = spot.total["USDT"] + 100 * (spot.total["AAA"] + spot.total["BNB"])
    assert status_of(world).record.profit == pytest.approx(float(worth) - 5000.1)


@on(Binance)
async def test_a_price_that_moved_while_a_coin_was_not_held_is_no_redenomination_on_paper(world):
    world.service.positions = [position(A, 0.3, START)]
    await world.start(trade=False)
    world.service.positions = []
    await world.wait(20)
    world.move(A, 1000)
    world.service.positions = [position(A, 0.3, START, 2, price=1000)]
    await world.idle(700)
    assert status_of(world, "-dry-run").is_in_step and not world.alerts


@on(Binance)
async def test_a_pair_that_leaves_the_exchanges_list_stops_no_other_pairs_sale(world):
    world.service.positions = [position(A, 0.3, START), position(B, 0.3, START, 2)]
    await world.start()
    del world.spot.prices[B]
    world.service.positions = []
    await world.wait(6)
    assert world.held(A) < 0.002


@on(Binance)
async def test_a_ledger_of_format_2_keeps_its_wait_after_a_refusal(world):
    world.spot.barred.add(A)
    world.service.positions = [position(A, 0.3, START), position(B, 0.3, START, 2)]
    await world.start("--ledger", "old", seconds=300)
    await world.stop()
    with closing(sqlite3.connect("old")) as file, file:
        file.execute("DROP TABLE payments")
        file.execute(
            "UPDATE ledger SET json = json_set(replace(json, 'open buy', 'buy'), '$.format', 2)"
        )
    world.spot.barred.clear()
    await world.start("--ledger", "old", seconds=60)
    assert not world.held(A)
    world.service.positions.pop()
    await world.wait(300)
    assert world.held(A) > 2.9 and world.held(B) < 0.002


@on(Perpetuals, coins=[f"C{number}" for number in range(500)], USDT=500_000)
async def test_orders_do_not_queue_behind_look_ups_and_then_break_the_limit(world):
    world.service.positions = [
        position(symbol, (-1) ** number * 0.0016, START, number, "neutral")
        for number, symbol in enumerate(world.spot.prices, 1)
    ]
    await world.start(budget=500_000, seconds=50)
    assert len(world.placed()) == 500
