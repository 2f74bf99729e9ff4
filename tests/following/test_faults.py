"""`pennant follow --trade` when the exchange, the clock or the machine misbehaves."""

from decimal import Decimal

import pytest

from pennant import PennantError
from pennant.service.cli import main
from tests.following.binance import Binance
from tests.following.follower import START, A, B
from tests.following.kraken import Kraken
from tests.following.replies import HOUR, MINUTE, bid, filled, position
from tests.following.world import on, seconds_since

TWENTY = [f"C{n:02}" for n in range(20)]
PAIRS = [f"{coin}USDT" for coin in TWENTY]
END = START + 3 * MINUTE
DUST = 0.0011


def bid_for_all(world, until=END):
    world.service.orders = [bid(symbol, 90, 0.02, until) for symbol in PAIRS]


async def hold(world, weight=0.3, *words):
    world.service.positions = [position(A, weight, START)]
    await world.start(*words)
    return world.held(A)


def sold_late_by(world, due):
    return {o.symbol: o.opened - due.timestamp() for o in world.placed("SELL") if o.trades}


@on(coins=TWENTY)
@pytest.mark.parametrize("seen", ["before", "after"])
async def test_one_pairs_time_outs_hold_up_no_other_sale(world, seen):
    bid_for_all(world)
    await world.start(seconds=60)
    for order in world.spot.open:
        world.spot.fill(order)
    await world.wait(30 * (seen == "before"))
    world.venue.failing = {PAIRS[0]}
    await world.wait(-seconds_since(END) + 150)
    late = sold_late_by(world, END)
    assert late.keys() == set(PAIRS[1:]) and max(late.values()) < 7
    assert world.told(PAIRS[0])
    world.venue.failing = set()
    await world.wait(60)
    assert all(world.held(symbol) < DUST for symbol in PAIRS)


@on(coins=TWENTY)
async def test_sales_go_before_cancellations_and_a_stuck_one_is_told(world):
    bid_for_all(world)
    await world.start(seconds=60)
    for order in world.spot.open[1:]:
        world.spot.fill(order, 0.5)
    await world.wait(30)
    world.venue.failing, world.venue.signed = {PAIRS[0]}, []
    await world.wait(-seconds_since(END) + 60)
    late = sold_late_by(world, END)
    assert len(late) == 19 and max(late.values()) < 7
    changes = [name for name in world.venue.signed if name[:3] in ("POS", "DEL", "Add", "Can")]
    assert len(set(changes[:19])) == 1 and changes[0] in ("POST order", "AddOrder")
    # Kraken has ended that bid by itself.
    assert world.told("is not known to be cancelled") == (world.venue.name == "binance")


@on(AAA=70)
@pytest.mark.parametrize(
    ("ratio", "order"),
    [
        *[(ratio, "at once") for ratio in ("0.1", "100", "0.001", "0.5")],
        *[(r, one) for r in ("0.1", "100") for one in ("halted", "balance first", "price first")],
    ],
)
async def test_a_redenomination_keeps_the_worth_and_spares_the_users_coins(world, ratio, order):
    spot, ratio = world.spot, Decimal(ratio)
    spot.total["USDT"], world.service.positions = 10**6, [position(A, 0.3, START)]
    await world.start("--every", "30", budget=100_000)
    before, price = spot.total["AAA"], 100 / ratio

    def restate():
        world.move(A, price)
        world.service.positions = [position(A, 0.3, START, price=float(price))]

    steps = [lambda: spot.convert(A, ratio), restate][:: -1 if order == "price first" else 1]
    spot.halted = {A} if order == "halted" else set()
    for step in steps:
        await world.wait({"at once": 0, "halted": 900}.get(order, 120))
        step()
    spot.halted = set()
    await world.wait(120)
    world.service.orders = [bid(B, 90, 0.02, world.now + HOUR)]
    await world.wait(660)
    assert spot.total["AAA"] == round(before * ratio, 8) and world.told(
        "AAA has been redenominated"
    )
    assert 1900 < spot.open[0].amount * spot.open[0].price <= 2000
    world.service.positions = []
    await world.wait(40)
    assert 0 <= spot.total["AAA"] - 70 * ratio < Decimal("0.001")


@on(AAA=7)
async def test_a_change_by_no_round_ratio_stops_that_coin_until_the_user_answers(world, capsys):
    ours = await hold(world) - 7
    world.spot.convert(A, 1 / 8.37)
    world.move(A, 837)
    world.service.positions = [position(B, 0.3, START, id=2)]
    await world.idle(700)
    assert not world.placed("SELL") and world.held(B) > 2.9
    assert world.told(f"pennant follow --owns AAA={str(ours / 8.37)[:7]}") == 1
    assert main(["follow", "--exchange", world.venue.name, "--owns", "BBB=1"]) == 1
    assert "asks about AAA" in capsys.readouterr().err
    assert main(["follow", "--exchange", world.venue.name, "--owns", "aaa=0.35"]) == 0
    await world.wait(20)
    assert [order.filled for order in world.placed("SELL")] == [Decimal("0.35")]


@on(AAA=7)
async def test_a_price_that_jumps_alone_sizes_no_order_and_waits_for_the_users_word(world):
    await hold(world)
    world.move(A, 100_000)
    world.service.positions, world.service.orders = [], [bid(B, 90, 0.02, START + HOUR)]
    await world.idle(700)
    world.service.orders = [bid(B, 90, 0.02, START + 2 * HOUR)]
    await world.wait(30)
    assert not world.placed("SELL") and world.spot.open[0].amount * 90 <= 20
    assert world.told("price of AAA has jumped") == 1
    owned = f"AAA={world.spot.total['AAA'] - 7}"
    assert world.told(owned[:5])
    assert main(["follow", "--exchange", world.venue.name, "--owns", owned]) == 0
    await world.wait(80)
    assert 7 <= world.held(A) < 7 + DUST and world.told("This is over")


@on(AAA=7)
async def test_a_crash_is_no_reason_to_hold_a_sale_back(world):
    await hold(world)
    world.move(A, 35)
    world.service.positions = []
    await world.wait(10)
    assert world.held(A) < 7 + DUST


@on(AAA=7)
@pytest.mark.parametrize("change", ["-7", "-1.234", "+30"])
async def test_the_users_own_trades_in_the_coin_hold_up_no_sale(world, change):
    world.service.positions = [position(A, 0.3123, START)]
    await world.start()
    world.spot.total["AAA"] += Decimal(change)
    world.service.positions = []
    await world.wait(10)
    assert world.held(A) == pytest.approx(7 + float(change), abs=DUST) and not world.alerts


@on()
@pytest.mark.parametrize("skew", [-2, 15, -7200])
@pytest.mark.parametrize("when", ["from the start", "later"])
async def test_it_keeps_the_exchanges_time(world, skew, when):
    def set_clocks():
        world.venue.skew = world.service.skew = skew

    if when == "from the start":
        set_clocks()
    elif skew < -60:  # A service whose time goes back is rightly not followed.
        skew = -skew
    world.service.orders = [bid(B, 90, 0.1, world.now + 3 * HOUR)]
    assert await hold(world) > 2.9 and world.spot.open
    set_clocks()
    world.service.positions = []
    await world.wait(8)
    assert world.held(A) < DUST
    await world.stop()
    assert not world.spot.open


@on(coins=TWENTY, USDT=20_000)
@pytest.mark.parametrize("is_reachable", [True, False])
async def test_a_restart_with_a_smaller_budget_resizes_the_bids_at_once(world, is_reachable):
    bid_for_all(world, START + HOUR)
    await world.start(budget=10_000, seconds=60)
    await world.kill()
    await world.wait(30)
    world.service.refusal = None if is_reachable else (503, "busy")
    await world.start(budget=1000, seconds=15)
    costs = [order.amount * order.price for order in world.spot.open]
    assert len(costs) == 20 * is_reachable and all(19 < cost <= 20 for cost in costs)
    assert world.told("after it was killed") == 1


@on()
async def test_a_halted_coin_is_told_not_counted_and_sold_when_it_trades_again(world):
    await hold(world)
    world.spot.halted = {A}
    await world.idle(370)
    assert world.told("Cannot sell AAA") == 1
    world.service.positions, world.service.orders = [], [bid(B, 90, 0.1, START + HOUR)]
    await world.wait(20)
    assert 69 < world.spot.open[0].amount * 90 < 70
    world.spot.halted = set()
    await world.wait(70)
    assert world.held(A) < DUST


@on(coins=TWENTY)
async def test_sales_that_expire_are_told_and_tried_again(world, caplog):
    world.service.positions = [position(s, 0.04, START, id=n) for n, s in enumerate(PAIRS)]
    await world.start(seconds=60)
    world.spot.out_of_range, world.service.positions = set(PAIRS), []
    await world.wait(30)
    reason = "price range rule" if world.venue.name == "binance" else "Price protection"
    assert world.told(reason) == 20
    await world.wait(570)
    assert world.told(reason) == 20 and len(world.placed("SELL")) < 20 * 45
    world.spot.out_of_range = set()
    await world.wait(30)
    assert all(world.held(symbol) < DUST for symbol in PAIRS)


@on()
async def test_a_position_below_the_smallest_order_is_told_and_sold_once_it_is_not(world):
    await hold(world, 0.006)
    world.move(A, 70)
    world.service.positions = []
    await world.wait(20)
    assert world.told("less than the exchange's smallest order") == 1
    world.move(A, 100)
    await world.wait(10)
    assert world.held(A) < DUST


@on()
async def test_a_pair_that_the_account_may_not_trade_is_told_once_and_seldom_tried(world):
    world.spot.barred = {A}
    world.service.positions = [position(A, 0.3, START), position(B, 0.3, START, id=2)]
    await world.start("--every", "45", seconds=3600)
    tries = world.venue.signed.count("POST order") + world.venue.signed.count("AddOrder")
    assert world.held(B) > 2.9 and world.told("universe.exclude") == 1 and tries < 16


@on()
async def test_a_sale_spares_the_users_own_order_that_it_meets(world):
    await hold(world)
    own = world.spot.place("mine", A, "BUY", "LIMIT", Decimal(1), Decimal(99))
    world.move(A, 99)
    world.service.positions = []
    await world.wait(20)
    assert own.is_open and world.told("Cannot sell AAAUSDT")


@on()
async def test_an_order_that_timed_out_but_arrived_is_not_made_again(world):
    world.venue.unanswered = 1
    await hold(world)
    await world.wait(120)
    world.service.positions = []
    await world.wait(10)
    assert len(world.placed("BUY")) == 1 and world.held(A) < DUST


@on()
async def test_a_bid_whose_placing_and_cancelling_both_time_out_has_its_fill_sold(world):
    await world.start()
    place = world.spot.place

    def fill_half(*terms, **more):
        world.spot.fill(order := place(*terms, **more), 0.5 * order.is_open)
        world.spot.place = place
        world._stop.set()
        return order

    world.spot.place, world.venue.unanswered = fill_half, 2
    world.service.orders = [bid(B, 90, 0.1, END)]
    await world.wait(60)
    assert not world.task and not world.spot.open and world.held(B) > 0.5
    await world.start(seconds=200)
    assert world.held(B) < DUST


@on()
async def test_a_kill_and_a_partial_fill_lead_to_no_second_buy(world):
    world.service.orders = [bid(B, 90, 0.1, END)]
    await hold(world)
    await world.kill()
    world.spot.fill(world.spot.open[0], 0.5)
    await world.start()
    await world.stop()
    assert [order.type for order in world.placed()] == ["IOC", "LIMIT_MAKER"]
    await world.wait(30)
    await world.start(seconds=10)
    assert world.spot.open[0].amount == Decimal("0.555")
    await world.wait(200)
    assert not world.spot.open and world.held(B) < DUST


@on()
async def test_a_stop_says_which_bid_could_not_be_cancelled(world):
    world.service.orders = [bid(A, 90, 0.1, START + HOUR), bid(B, 90, 0.1, START + HOUR)]
    await world.start()
    world.venue.failing = {A}
    with pytest.raises(PennantError, match=r"cancel them yourself: bid 1.11 AAAUSDT at 90$"):
        await world.stop()
    assert [order.symbol for order in world.spot.open] == [A] and world.told("cancel them yourself")


@on()
async def test_a_rate_limit_is_waited_out_and_a_long_outage_is_told_once(world):
    await hold(world)
    world.venue.limited, world.service.positions = 40, []
    await world.wait(600)
    assert world.told("The exchange cannot be read") == 1 and world.held(A) < DUST


@on()
async def test_a_restart_waits_for_an_exchange_that_is_down(world):
    await hold(world)
    await world.kill()
    world.lag, world.service.positions = 20, []
    await world.start(seconds=120)
    assert world.told("cannot start yet") == 1
    world.lag = 0
    await world.wait(40)
    assert world.held(A) < DUST


@on()
async def test_a_ledger_that_cannot_be_written_withdraws_the_bids(world, monkeypatch):
    def full(*_):
        raise PennantError("the disk is full")

    world.service.orders = [bid(B, 90, 0.1, START + HOUR)]
    await world.start()
    monkeypatch.setattr("pennant.following.ledger_file.LedgerFile.save", full)
    with pytest.raises(PennantError, match="disk is full"):
        await world.wait(60)
    assert not world.spot.open and world.told("disk is full")


@on()
@pytest.mark.parametrize(
    "sign", [{"last_event_id": 1}, {"live": None}, {"own": {"trend": {"decided": False}}}]
)
async def test_a_strategy_that_has_not_decided_is_not_taken_to_hold_nothing(world, sign):
    await hold(world)
    vars(world.service).update({"own": {"trend": {"status": "warming_up"}}} | sign, positions=[])
    await world.wait(60)
    assert not world.placed("SELL")
    world.service.own = {}
    await world.wait(10)
    assert world.held(A) < DUST


@on(Kraken)
async def test_a_dead_followers_bid_ends_on_time_where_the_exchange_can_expire_it(world):
    world.service.orders = [bid(B, 90, 0.1, END)]
    await world.start()
    await world.kill()
    assert world.spot.open
    await world.wait(180)
    assert not world.spot.open


@on(Binance)
async def test_a_bid_that_is_cancelled_by_hand_after_a_crash_still_has_its_fill_sold(world):
    world.service.orders = [bid(B, 90, 0.1, END)]
    await world.start()
    await world.kill()
    world.spot.fill(order := world.spot.open[0], 0.5)
    world.spot.cancel(order.id).id = "renamed"
    await world.wait(200)
    await world.start()
    assert world.held(B) < DUST


@on(Binance)
async def test_a_bid_that_was_archived_in_a_long_gap_does_not_block_the_next(world):
    world.service.orders = [bid(B, 90, 0.1, START + HOUR)]
    await world.start()
    world.spot.cancel(world.spot.open[0].id)
    world.venue.months_later = True
    await world.wait(60)
    assert world.spot.open


@on(Binance)
async def test_a_fill_whose_trades_are_not_listed_yet_is_waited_for(world):
    world.venue.trades_lag = True
    await hold(world)
    world.venue.trades_lag, world.service.positions = False, []
    await world.wait(10)
    assert [order.amount for order in world.placed()] == [3, Decimal("2.997")]


@on(Binance, USDT=10**6)
async def test_a_bid_that_fills_in_over_a_page_of_trades_is_sold_whole(world):
    order = bid(B, 90, 0.5, END)
    world.service.orders = [order]
    await world.start(budget=10**6)
    for _ in range(1001):
        world.spot.fill(world.spot.open[0], 0.0001)
    world.service.orders, world.service.positions = [], [filled(order)]
    await world.wait(200)
    assert len(world.placed("BUY")[0].trades) == 1001 and world.held(B) < DUST


@on(Binance, coins=("AAA", "BBB", "BNB"))
async def test_fees_that_come_out_of_its_own_bnb_are_not_taken_for_missing_coins(world):
    service = world.service
    service.positions = [position("BNBUSDT", 0.3, START)]
    await world.start()
    world.spot.fee_coin = "BNB"
    service.positions = [*service.positions, position(A, 0.3, START, id=2)]
    await world.wait(90)
    assert 2.99 < world.held("BNBUSDT") < 2.995 and not world.alerts


@on(Kraken)
async def test_cash_and_coins_in_kraken_rewards_are_traded(world):
    world.venue.rewards = True
    assert await hold(world) == 3
    await world.idle(700)
    world.service.positions = []
    await world.wait(20)
    assert world.held(A) == 0 and not world.alerts


@on(Kraken)
async def test_a_bid_that_is_accepted_and_then_cancelled_as_post_only_is_told(world):
    world.venue.asks, world.service.orders = {B: 89}, [bid(B, 90, 0.1, START + HOUR)]
    await world.start(seconds=60)
    assert world.told("Post only order") == 1 and not world.spot.open
    world.venue.asks = {}
    await world.wait(30)
    assert world.spot.open


@on(Binance)
async def test_one_orders_senseless_reply_holds_up_no_other_sale(world):
    world.service.orders = [bid(B, 90, 0.1, START + HOUR)]
    await hold(world)
    trades = world.venue._trades
    world.venue._trades = lambda query: [{}] if query["symbol"] == B else trades(query)
    world.spot.fill(world.spot.open[0])
    world.service.positions = []
    await world.wait(20)
    assert world.held(A) < DUST


@on(Binance)
async def test_a_time_limit_that_passes_during_a_round_is_not_slept_through(world):
    world.service.orders = [bid(B, 90, 0.1, END)]
    await world.start("--every", "175", seconds=10)
    world.spot.fill(world.spot.open[0])
    world.service.positions, world.venue.failing = [position(A, 0.3, START)], {A}
    await world.wait(200)
    assert sold_late_by(world, END)[B] < 7


@on()
async def test_a_halt_that_the_service_reports_stops_the_buy_and_is_soon_told(world):
    await hold(world)
    world.spot.halted, world.service.halted = {A, B}, [A, B]
    world.service.positions += [position(B, 0.3, START, id=2)]
    world.venue.signed = []
    await world.wait(60)
    assert world.told("Cannot sell AAA") == 1
    assert not {"POST order", "AddOrder"} & set(world.venue.signed)
