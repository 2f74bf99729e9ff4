"""`pennant follow --trade` through seeded mixes of faults, judged by the exchange's own books.

`PENNANT_TEST_RUNS=200 pytest tests/following/test_mixed_faults.py` runs more of them.
"""

import os
import random
from decimal import Decimal

import pytest

from tests.following.binance import Binance
from tests.following.follower import START
from tests.following.kraken import Kraken
from tests.following.replies import MINUTE, bid, filled, position
from tests.following.spot import MIN_COST, STEP, TICK
from tests.following.world import run

SEEDS = int(os.environ.get("PENNANT_TEST_RUNS", 6))
PAIRS = [f"{coin}USDT" for coin in ("AAA", "BBB", "CCC", "DDD")]
CASH, BID_WEIGHT, PERIOD, STEP_SECONDS, STEPS = Decimal(10**6), 0.1, 5 * MINUTE, 20, 90
TREND_WEIGHTS = 0.05, 0.15
GRACE = 100
"""Seconds in which a sale is due: it may wait for a lost order, a pause and a few rounds."""
HALT_GRACE = 400
"""The list of pairs is read every five minutes."""


class Story:
    def __init__(self, world, seed):
        self.world, self.spot, self.random = world, world.spot, random.Random(seed)
        self.budget = self.most = 20_000
        self.own = {s: Decimal(self.random.choice([0, 3, 400])) for s in PAIRS}
        self.spot.total.update({s[:-4]: units for s, units in self.own.items()})
        self.trend, self.fills, self.bids, self.ids = {}, [], [], iter(range(1, 10**6))
        self.converted = set()
        self.excused = dict.fromkeys(PAIRS, 0)
        """Until when each coin may go unsold, in seconds from the start."""
        self.repairs, self.changed_at, self.peak = [], 0, Decimal(self.budget)
        place = self.spot.place

        def checked(*terms, **more):
            order = place(*terms, **more)
            share = max(TREND_WEIGHTS) * 1.02  # The price moves while an order is on its way.
            price = min(order.price or 0, self.spot.prices[order.symbol])
            if order.amount * price > self.peak * Decimal(share):
                self.faults.append(f"too large an order: {order}")
            return order

        self.spot.place, self.faults = checked, []

    @property
    def seconds(self):
        return (self.world.now - START).total_seconds()

    def ours(self, symbol):
        return self.spot.total[symbol[:-4]] - self.own[symbol]

    @property
    def profit(self):
        held = sum(self.ours(s) * self.spot.prices[s] for s in PAIRS)
        return self.spot.total["USDT"] - CASH + held

    async def start(self):
        await self.world.start("--every", "10", budget=self.budget, seconds=0)

    async def tell(self):
        await self.start()
        await self.world.wait(15)  # A first start gives up if the exchange does not answer.
        for step in range(STEPS + 30):
            is_calm = step >= STEPS
            self.signal(is_calm)
            self.move_prices()
            for due, repair in [one for one in self.repairs if one[0] <= self.seconds]:
                self.repairs.remove((due, repair))
                repair()
            if not self.world.task and (is_calm or self.random.random() < 0.4):
                await self.start()
            if not is_calm and self.random.random() < 0.25:
                await self.random.choice(FAULTS)(self, self.random.choice(PAIRS))
            self.peak = max(self.peak, self.most + self.profit)
            await self.world.wait(STEP_SECONDS)
            self.check()
        assert not self.spot.open and max(self.excused.values()) < self.seconds

    def signal(self, is_calm):
        now, prices, chance = self.world.now, self.spot.prices, self.random.random
        for symbol in PAIRS:
            if symbol in self.trend and (is_calm or chance() < 0.06):
                del self.trend[symbol]
            elif not is_calm and chance() < 0.06:
                weight, price = self.random.choice(TREND_WEIGHTS), float(prices[symbol])
                self.trend[symbol] = position(symbol, weight, now, next(self.ids), price=price)
        self.fills = [one for one in self.fills if one.apex_time > now]
        if not any(order.valid_until > now for order in self.bids):
            until = START + ((now - START) // PERIOD + 1) * PERIOD
            pairs = [s for s in PAIRS if not is_calm and chance() < 0.6]
            self.bids = [bid(s, float(prices[s]) * 0.9, BID_WEIGHT, until) for s in pairs]
        self.publish()

    def publish(self):
        self.world.service.positions = [*self.trend.values(), *self.fills]
        self.world.service.orders = list(self.bids)
        for symbol in self.trend:
            self.excuse(symbol, STEP_SECONDS)
        for order in self.bids:
            self.excuse(order.symbol, (order.valid_until - self.world.now).total_seconds())

    def move_prices(self):
        for symbol in sorted(set(PAIRS) - self.spot.halted):
            price = self.spot.prices[symbol] * Decimal(self.random.uniform(0.99, 1.01))
            self.spot.trade_at(symbol, price // TICK * TICK)

    def excuse(self, symbol, seconds, grace=GRACE):
        for one in [symbol] if symbol else PAIRS:
            self.excused[one] = max(self.excused[one], self.seconds + seconds + grace)

    def for_a_while(self, symbol, repair, grace=GRACE):
        seconds = self.random.choice([20, 60, 120])
        self.repairs.append((self.seconds + seconds, repair))
        self.excuse(symbol, seconds + STEP_SECONDS, grace)

    def check(self):
        spot = self.spot
        assert not self.faults
        if not self.world.task:
            self.excuse(None, STEP_SECONDS)
            self.changed_at = self.seconds if self.most > self.budget else self.changed_at
        for symbol in PAIRS:
            assert self.ours(symbol) > -Decimal("1e-7"), f"it sold the user's {symbol}"
            sellable = self.ours(symbol) // STEP * STEP * spot.prices[symbol] >= MIN_COST * 2
            assert not sellable or self.seconds < self.excused[symbol], f"{symbol} is left unsold"
        resting = sum((order.amount - order.filled) * order.price for order in spot.open)
        assert CASH - spot.total["USDT"] + resting <= 20_000, "it spent more than any budget"
        if self.seconds > self.changed_at + GRACE and self.most > self.budget:
            self.most, self.peak = self.budget, self.budget + max(self.profit, 0)
        self.peak = max(self.peak, self.most + self.profit)
        for order in spot.open:
            if order.symbol not in self.world.venue.failing and self.seconds > self.quiet_since:
                limit = self.peak * Decimal(BID_WEIGHT * 1.01)
                assert order.amount * order.price <= limit, f"a bid is beyond the budget: {order}"

    quiet_since = 0
    """After this, no fault has been keeping a cancellation from going out."""

    def disturb(self):
        self.quiet_since = self.seconds + 120 + STEP_SECONDS + GRACE


async def wick(story, symbol):
    """The market passes the bid for a moment. The signal and the account may each get a fill."""
    spot, order = story.spot, next((one for one in story.bids if one.symbol == symbol), None)
    if order and symbol not in spot.halted:
        price = spot.prices[symbol]
        spot.trade_at(symbol, round(order.price * 0.99, 2), story.random.choice([0, 0.3, 1]))
        spot.trade_at(symbol, price)
        if story.random.random() < 0.7:
            story.bids.remove(order)
            story.fills.append(filled(order, id=next(story.ids)))
            story.publish()


async def time_outs(story, symbol):
    failing = story.world.venue.failing
    failing.add(symbol)
    story.for_a_while(symbol, lambda: failing.discard(symbol))
    story.disturb()


async def lost_replies(story, symbol):
    story.world.venue.unanswered = 3


async def slow_network(story, symbol):
    """Requests arrive after the follower has given up on them."""
    story.world.lag = story.random.choice([3, 9.97])
    story.for_a_while(None, lambda: setattr(story.world, "lag", 0))
    story.disturb()


async def thin_book(story, symbol):
    story.spot.depth = Decimal("0.4")
    story.for_a_while(None, lambda: setattr(story.spot, "depth", 1))


async def expiring_sales(story, symbol):
    story.spot.out_of_range.add(symbol)
    story.for_a_while(symbol, lambda: story.spot.out_of_range.discard(symbol))


async def kill(story, symbol):
    if story.world.task:
        await story.world.wait(story.random.uniform(0, 10))
        await story.world.kill()
        story.excuse(None, STEP_SECONDS)


async def new_budget(story, symbol):
    await kill(story, symbol)
    story.budget, story.changed_at = story.random.choice([2000, 20_000]), story.seconds
    story.most = max(story.most, story.budget)


async def halt(story, symbol):
    story.spot.halted.add(symbol)
    story.for_a_while(symbol, lambda: story.spot.halted.discard(symbol), HALT_GRACE)


async def redenomination(story, symbol):
    """Once for a coin. The balances change during a halt, and the price when trading resumes."""
    if symbol in story.converted or symbol in story.spot.halted:
        return
    story.converted.add(symbol)
    spot, ratio = story.spot, Decimal(story.random.choice(["0.1", "0.01", "2", "100"]))
    is_sudden = story.random.random() < 0.5
    spot.convert(symbol, ratio)
    story.own[symbol] *= ratio
    spot.prices[symbol] = spot.prices[symbol] / ratio // TICK * TICK
    story.bids = [one for one in story.bids if one.symbol != symbol]
    if one := story.trend.get(symbol):
        price = one.entry_prices[symbol] / float(ratio)
        story.trend[symbol] = position(
            symbol, one.weights[symbol], one.signal_time, one.id, price=price
        )
    story.publish()
    if not is_sudden:
        await halt(story, symbol)


FAULTS = [wick, wick, wick, time_outs, lost_replies, slow_network, thin_book, expiring_sales]
FAULTS += [kill, new_budget, halt, redenomination]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_it_spares_the_users_coins_keeps_to_its_budget_and_sells_what_it_can(seed):
    kind, prices = (Binance, Kraken)[seed % 2], dict.fromkeys(PAIRS, 100)
    world = run(lambda world: Story(world, seed).tell(), kind, prices, USDT=CASH)
    assert world.placed("SELL")
