"""Faults at random, in a simulated market, on virtual time. All of the service is the real one.

PENNANT_TEST_RUNS=200 tries more seeds.
"""

import asyncio
import os
import random
import time
from contextlib import closing, suppress

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.journal.journal import Journal
from pennant.service.journal.tables import Entry
from pennant.service.live.exchange import Exchange
from pennant.service.live.loop import Loop
from pennant.service.live.state_store import StateStore
from pennant.service.publishing import replies
from pennant.service.publishing.publisher import Context
from pennant.service.publishing.snapshot import SnapshotReader
from pennant.service.schemas import Event, market_kind
from pennant.service.state.live_state import LiveState, StrategyState
from pennant.strategy.engine import Books
from pennant.strategy.times import (
    DAY,
    HOUR,
    MILLISECOND,
    MINUTE,
    SECOND,
    from_datetime,
    parse_time,
    to_datetime,
)
from pennant.strategy.trading.account import Account
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, Watch
from pennant.strategy.trading.quote import Quote
from tests.service.live.harness import ALONE
from tests.service.live.midnight import MEMBERS, OUTSIDER, PERPETUALS, Night
from tests.service.live.trio import follow
from tests.service.live.virtual import FAILURES, FEED, Print, VirtualExchange
from tests.standin import funding_every
from tests.virtual_time import virtual_clock

T = parse_time("2025-03-03T11:50")
COINS = ("AAAUSDT", "BBBUSDT", "CCCUSDT")
FAULTS_BEGIN, FAULTS_END, END = 35, 65, 135
"""In seconds. A minute ends among the faults, so that the books decide in the midst of them."""
LINE, APEX, LATENCY = 0.02, 60 * MINUTE, 2 * SECOND
PROMPT = 6 * SECOND
"""The longest that an exit may wait for a refill, and a pulse."""
SETTINGS = (
    f"symbols={','.join(COINS)}",
    *FEED,
    "model.recipe=volatility",
    "guard.enabled=false",
    "costs.latency=2s",
    *ALONE,
)


RUNS = int(os.environ.get("PENNANT_TEST_RUNS", 3))


def trades_of(symbol, chance, jumps, squeeze=False):
    """Noise well inside the lines. A jump is one trade far beyond them, or a lasting move.

    A squeeze takes the place of the jump: the price rises fivefold within 40 seconds.
    """
    lag, trades, moment = chance.choice([0, 0, 0.1, 1, 4, 12]), [], T - 2 * SECOND
    jump_at = T + chance.randint(FAULTS_BEGIN + 10, FAULTS_END) * SECOND if jumps else 2**62
    jump, lasts = chance.choice([0.94, 1.06]), chance.random() < 0.3
    while (moment := moment + chance.randint(1, 2000) * MILLISECOND) < T + END * SECOND:
        price, stamp = 100 + chance.uniform(-0.2, 0.2), moment
        if chance.random() < 0.03 and moment > T:
            # Believing it would set off a sell.
            price, stamp = 94, moment + chance.choice([10 * MINUTE, DAY])
        elif moment >= jump_at and squeeze:
            price *= 5 ** min((moment - jump_at) / (40 * SECOND), 1)
        elif moment >= jump_at:
            price, jump_at = price * jump, jump_at if lasts else 2**62
        copies = chance.choices([0, 1, 2], [5, 90, 5])[0]
        late = chance.uniform(0, 1.5) * (chance.random() < 0.05)
        trades.append(Print(symbol, len(trades) + 1, moment, price, stamp, [lag] * copies, late))
    return trades


def oracle(trades, held, sign):
    """The first trade beyond a line, with the reason, from the true record. Or None."""
    sound = [t for symbol in held for t in trades[symbol] if t.stamp == t.time]
    entry, last, entered = {}, {}, None
    for trade in sorted(sound, key=lambda trade: trade.time):
        last[trade.symbol] = trade.price
        if trade.time > T + LATENCY:
            entry.setdefault(trade.symbol, trade.price)
        if len(entry) == len(held):
            entered = entered or trade.time
            gain = sign * sum(last[symbol] / entry[symbol] - 1 for symbol in held) / len(held)
            if abs(gain) >= LINE * (1 - (trade.time - entered) / APEX):
                return trade, "stop_profit" if gain > 0 else "stop_loss"
    return None


def put_a_position_into(path, config, held):
    """On perpetuals it is a short, and small enough to outlast a squeeze."""
    short, lines = config.feed.perpetual, Lines(LINE, -LINE, APEX, 0.0)
    stake = 0.1 if short else 1.0
    share = stake / len(held)
    legs = [
        Leg(symbol, -share if short else share, 0.0, Quote(100.0, T), Order(T, share), short=short)
        for symbol in held
    ]
    position = Position("threshold", T // SECOND, T, legs, lines, config.costs, Watch(T), stake)
    state = LiveState(followed=T, recorded=T, market=config.feed.market)
    book = Book(Account(perpetual=short), [position])
    state.strategies["threshold"] = StrategyState(Books(T, book), decided=T, reached=T)
    bought = Event(
        id=1,
        time=to_datetime(T),
        action="sell" if short else "buy",
        effect="open",
        weights=position.weights,
        prices=dict.fromkeys(held, 100.0),
        reason="threshold",
        position_id=T // SECOND,
        market=market_kind("live", short),
        valid_until=to_datetime(T + MINUTE),
        late=False,
        strategy="threshold",
    )
    with closing(Journal(path)) as journal:
        journal.write(state, Entry([("threshold", bought)]))


def only_on_news(signals):
    """Putting the same figures into words at every step would be half of the cost."""
    made = {}

    def remembered(state_store, name, *rest):
        key = state_store, name, state_store.announcer.last_id(name), time.time_ns() // (5 * SECOND)
        if key not in made:
            made[key] = signals(state_store, name, *rest)
        return made[key]

    return remembered


async def play(store, config, exchange, chance, crash):
    """Returns each event that a client saw, and when it first did."""
    seen, path = {}, store.root / "journals" / "live.sqlite"

    async def serve():
        with closing(Journal(path)) as journal:
            snapshots = SnapshotReader(journal)
            loop = Loop(
                Exchange(store, config), COINS, Context(store, lambda: config, journal, snapshots)
            )
            running = asyncio.create_task(loop.run())
            try:
                while not running.done():
                    for event in snapshots.events(0, 10, "threshold"):
                        assert seen.setdefault(event.id, (event, time.time_ns()))[0] == event
                    await asyncio.sleep(0.1)
                running.result()
            finally:
                running.cancel()
                await asyncio.wait([running])

    publishing, service = asyncio.create_task(exchange.publish()), asyncio.create_task(serve())
    for second in range(END):
        await asyncio.sleep(1)
        fault = chance.random() if second < 5 or FAULTS_BEGIN <= second < FAULTS_END else 1
        if fault < 0.05:
            exchange.cut()
        elif fault < 0.08:
            exchange.banned_until = time.time_ns() + chance.randint(2, 15) * SECOND
        elif fault < 0.14:
            with crash(chance.random() < 0.5), suppress(asyncio.CancelledError):
                service.cancel()
                await service
            if 2 not in seen:
                exchange.handed = {}
            await asyncio.sleep(chance.uniform(0, 3))
            service = asyncio.create_task(serve())
    for task in (publishing, service):
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
    return seen


@pytest.mark.parametrize("short", [False, True], ids=["long", "short"])
@pytest.mark.parametrize("seed", range(RUNS))
def test_no_exit_is_missed_and_none_is_false(store, monkeypatch, seed, short):
    chance = random.Random(seed)
    held = COINS[: chance.choice([1, 1, 2])]
    mover = chance.choice([*held, *held, None])
    squeeze = short and not seed % 2
    trades = {s: trades_of(s, chance, s == mover or s not in held, squeeze) for s in COINS}
    config = ConfigSource(assignments=(*SETTINGS, *PERPETUALS * short)).load()
    funding = {s: funding_every(T - DAY, T + DAY, 8 * HOUR) for s in COINS} if short else None
    put_a_position_into(store.root / "journals" / "live.sqlite", config, held)

    class Crash(pytest.MonkeyPatch):
        """A process that is killed makes no last entry."""

        def __init__(self, killed):
            super().__init__()
            if killed:
                self.setattr(StateStore, "commit", lambda *_, **__: None)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.undo()

    with monkeypatch.context() as patch:
        patch.setattr(replies, "signals", only_on_news(replies.signals))
        exchange = VirtualExchange(patch, trades, funding=funding)
        with virtual_clock(T):
            seen = asyncio.run(play(store, config, exchange, chance, Crash))

    if not (truth := oracle(trades, held, -1 if short else 1)):
        assert list(seen) == [1]
        return
    trade, reason = truth
    assert list(seen) == [1, 2]
    with closing(Journal(store.root / "journals" / "live.sqlite")) as journal:
        (booked,) = (one for one in journal.performance("live", "threshold").trades if one.real)
    assert booked.reason == reason
    sell, published = seen[2]
    assert (sell.reason, sell.effect, sell.action) == (reason, "close", "buy" if short else "sell")
    assert trade.time <= from_datetime(sell.time) <= published + SECOND
    if (handed := exchange.handed.get((trade.symbol, trade.id))) and not sell.late:
        assert from_datetime(sell.time) == trade.time or handed > from_datetime(sell.time)
    if handed:
        assert published <= handed + PROMPT


FALL = -170
MENDED = 75
"""In seconds from midnight: when the market falls, and when the last fault ends."""


@pytest.mark.parametrize("seed", range(RUNS))
@pytest.mark.usefixtures("history_is_stored")
def test_one_coins_troubles_hold_up_no_other_coins_exit(store, seed):
    """One coin's requests fail and its stream falls silent, and another may be halted.

    Links are cut and the service is killed meanwhile, and may lose its journal.
    """
    chance = random.Random(seed)
    troubled, halted = chance.sample([*MEMBERS, OUTSIDER], 2)
    began = chance.choice([chance.uniform(-270, -220), chance.uniform(-110, -30)])
    halts = {halted: (began, MENDED)} if chance.random() < 0.6 else {}
    # The last close that is known of these may be from before the fall.
    kept = {troubled, *(halts if began < FALL else ())}
    night = Night(store, start=-290, fall=FALL, halts=halts, seed=seed, every=4)
    restarts = [night.start]

    def strike():
        exchange, fault = night.exchange, chance.random()
        if fault < 0.35:
            exchange.failing["aggTrades", troubled] = chance.choice(FAILURES)
        elif fault < 0.5:
            exchange.failing["klines", troubled] = chance.choice(FAILURES)
        elif fault < 0.7:
            exchange.muted ^= {troubled}
        elif fault < 0.75:
            exchange.failing.clear()
        else:
            exchange.cut()

    async def script():
        night.serve()
        await night.invested()
        if chance.random() < 0.3:
            await night.stop()
            night.lose_journal()
            night.serve()
            await night.invested()
        while night.now < -15:
            strike()
            await night.until(night.now + chance.uniform(0, 14))
            if chance.random() < 0.06 and night.now < 0:
                await night.stop(killed=chance.random() < 0.5)
                await night.until(night.now + chance.uniform(0, 3))
                night.serve()
                restarts.append(night.now)
        await night.until(MENDED)
        night.exchange.failing.clear()
        night.exchange.muted.clear()
        await night.wait(lambda reply: not reply.unavailable and reply.status == "ok", 90)
        await night.wait(lambda reply: set(reply.target_weights) <= kept, 70)
        await night.until(night.now + 10)  # For the next trade to show what the stream left out.

    night.play(script)
    sells = {name: night.published("sell", name) for name in ("trend", "dip")}
    fills = night.published("fill", "dip")
    for coin in set(MEMBERS) - {troubled, *halts}:
        assert 0 <= sells["trend"][coin] <= 60
        if coin in fills:
            assert 0 <= sells["dip"][coin] <= 60
    for coin, (began, ended) in halts.items():
        assert not any(began + 20 < sold.get(coin, -1000) < ended for sold in sells.values())
        told = [text for _, text in night.alerts if f"{coin} is held and cannot be sold" in text]
        assert len(told) == (coin in MEMBERS)
    for reply in night.replies:
        now = (from_datetime(reply.as_of) - night.midnight) / SECOND
        assert reply.status != "ok" or reply.target_weights or now >= 0
        assert not {order.symbol for order in reply.orders} & {*reply.halted}
    assert_fills_were_told(night, fills, restarts, {troubled, *halts})
    assert follow(event for event, _ in night.seen.values())[0] == night.replies[-1].target_weights
    night.assert_nothing_false_is_stored()


def assert_fills_were_told(night, fills, restarts, excused):
    """Each bid that stood when the fall went through it, within a minute of that minute's end."""
    standing = [one for one in night.replies if from_datetime(one.as_of) < night.at(FALL + 30)][-1]
    known = max([-120, *(moment for moment in restarts if moment < -60)])
    for order in standing.orders:
        if order.symbol not in excused and order.price > 85:
            assert fills[order.symbol] <= known + 60
