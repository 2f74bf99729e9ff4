"""What holds whatever the service, the market and the network do, and in whatever order."""

from datetime import timedelta
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.following.follower import START, A, B, C, Follower, carry_out
from tests.following.replies import HOUR, bid, filled, position
from tests.following.spot import FEE, MIN_COST, STEP

SYMBOLS = st.sampled_from([A, B, C])
SHARES = st.sampled_from([0.003, 0.05, 0.3, 0.6, 1.0])
HAPPENINGS = st.one_of(
    st.tuples(st.just("hold"), st.dictionaries(SYMBOLS, SHARES)),
    st.tuples(st.just("bid"), st.dictionaries(SYMBOLS, SHARES)),
    st.tuples(st.just("move"), st.tuples(SYMBOLS, st.integers(20, 300))),
    st.tuples(st.sampled_from(["hit", "depth"]), SHARES),
    st.tuples(st.just("wait"), st.sampled_from([1, 40, 700, 4000])),
    st.tuples(st.sampled_from(["count", "stale", "down", "lose", "settle"]), st.none()),
)


def happen(follower, what, how):
    service, spot, now = follower.service, follower.spot, follower.now
    if what == "hold":
        service.positions = [position(s, w, now, id=ord(s[0])) for s, w in how.items()]
    elif what == "bid":
        until = START + ((now - START) // HOUR + 1) * HOUR
        service.orders = [bid(s, float(spot.prices[s]) * 0.9, w, until) for s, w in how.items()]
    elif what == "count":
        service.positions += map(filled, service.orders)
        service.orders = []
    elif what == "move":
        follower.move(*how)
    elif what == "hit":
        for order in spot.open[1:]:
            spot.fill(order, how)
    elif what == "depth":
        spot.depth = how
    elif what == "wait":
        follower.now += timedelta(seconds=how)
    elif what == "stale":
        service.status = "stale" if service.status == "ok" else "ok"
    elif what == "down":
        follower.reachable = not follower.reachable
    elif what == "lose":
        follower.ask()  # It crashes before it has sent anything.
    elif what == "settle":
        spot.depth = 1
        follower.settle()
        again = follower.ask()
        assert not again.place and not again.cancel


@settings(max_examples=120)
@given(
    st.lists(st.tuples(HAPPENINGS, st.booleans()), min_size=8, max_size=25),
    st.sampled_from([60, 1000, 9000]),
    st.booleans(),
)
def test_it_keeps_to_its_budget_and_its_own_coins_and_ends_flat(story, budget, fee_in_cash):
    follower = Follower(budget, USDT=3000, AAA=4, fee_in_cash=fee_in_cash)
    spot, own = follower.spot, {A: 4, B: 0, C: 0}
    users = spot.place("mine", C, "BUY", "LIMIT", Decimal(50), Decimal(10))
    for happening, looks in story:
        happen(follower, *happening)
        if looks:
            carry_out(spot, follower.ask())  # Which raises at any order that is not valid.
        promised = sum((o.amount - o.filled) * o.price for o in spot.open[1:]) * (1 + FEE)
        assert spot.total["USDT"] - promised >= max(3000 - budget, 500)
        assert all(follower.held(symbol) >= units for symbol, units in own.items())
    assert users.is_open

    follower.service.positions, follower.service.orders = [], []
    follower.reachable, spot.depth = True, 1
    for _ in range(3):
        follower.now += 2 * HOUR
        follower.settle()
    assert spot.open == [users] and not follower.ledger.tickets and not follower.ledger.lots
    for symbol, units in own.items():
        assert (spot.total[symbol[:3]] - units - STEP) * spot.prices[symbol] < MIN_COST


@settings(max_examples=40)
@given(
    st.lists(st.dictionaries(SYMBOLS, st.sampled_from([0.02, 0.1, 0.32])), min_size=1, max_size=4),
    st.lists(st.integers(20, 300), min_size=3, max_size=3),
)
def test_it_arrives_at_the_weights_and_then_no_price_moves_it(targets, prices):
    follower = Follower(10_000, USDT=10_000)
    for weights in targets:
        happen(follower, "hold", weights)
        follower.settle()
    for symbol in (A, B, C):
        share = follower.held(symbol) * 100 / float(follower.last.equity)
        weight = targets[-1].get(symbol, 0)
        assert abs(share - weight) <= 0.025 * weight + 0.0006
    for symbol, price in zip((A, B, C), prices, strict=True):
        follower.move(symbol, price)
    assert follower.settle() == []
