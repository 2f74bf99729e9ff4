"""Lag, reordering, repeats, bad stamps, drops, bans and restarts at random, in a simulated market.

The feed, the loop and the journal are the real ones. The position is put into the journal, and no
decisions are made. PENNANT_TEST_RUNS=200 tries more seeds.
"""

import asyncio
import os
import random
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.live import view
from pennant.service.live.board import Board
from pennant.service.live.decision_path import DecisionPath
from pennant.service.live.entry import Entry
from pennant.service.live.exchange import Exchange
from pennant.service.live.journal import Journal
from pennant.service.live.ledger import Ledger, Sheet
from pennant.service.live.loop import Loop
from pennant.service.live.publisher import Context
from pennant.service.live.recorder import Recorder
from pennant.service.live.trader import Trader
from pennant.service.schemas import Event
from pennant.strategy.engine import Books
from pennant.strategy.times import (
    DAY,
    MILLISECOND,
    MINUTE,
    SECOND,
    from_datetime,
    parse_time,
    to_datetime,
)
from pennant.strategy.trading.book import Book
from pennant.strategy.trading.leg import Leg, Order
from pennant.strategy.trading.lines import Lines
from pennant.strategy.trading.position import Position, Watch
from pennant.strategy.trading.quote import Quote
from tests.service.live.harness import ALONE
from tests.service.live.virtual import VirtualExchange, VirtualLoop

T = parse_time("2025-03-03T11:50")
COINS = ("AAAUSDT", "BBBUSDT", "CCCUSDT")
FAULTS_END, END = 30, 55
LINE, APEX, LATENCY = 0.02, 60 * MINUTE, 2 * SECOND
PROMPT = 6 * SECOND
"""The longest that an exit may wait for a refill, and a pulse."""
SETTINGS = (
    f"symbols={','.join(COINS)}",
    "feed.rest_url=http://127.0.0.1:9",
    "feed.archive_url=http://127.0.0.1:9",
    "feed.stream_url=ws://127.0.0.1:9",
    "costs.latency=2s",
    *ALONE,
)


@dataclass
class Print:
    symbol: str
    id: int
    time: int
    price: float
    stamp: int
    delays: list[float]
    out_of_turn: float


def trades_of(symbol, chance, jumps):
    """Noise well inside the lines. A jump is one trade far beyond them, or a lasting move."""
    lag, trades, moment = chance.choice([0, 0, 0.1, 1, 4, 12]), [], T - 2 * SECOND
    jump_at = T + chance.randint(10, FAULTS_END) * SECOND if jumps else 2**62
    jump, lasts = chance.choice([0.94, 1.06]), chance.random() < 0.3
    while (moment := moment + chance.randint(1, 2000) * MILLISECOND) < T + END * SECOND:
        price, stamp = 100 + chance.uniform(-0.2, 0.2), moment
        if chance.random() < 0.03 and moment > T:
            # Believing it would set off a sell.
            price, stamp = 94, moment + chance.choice([10 * MINUTE, DAY])
        elif moment >= jump_at:
            price, jump_at = price * jump, jump_at if lasts else 2**62
        copies = chance.choices([0, 1, 2], [5, 90, 5])[0]
        late = chance.uniform(0, 1.5) * (chance.random() < 0.05)
        trades.append(Print(symbol, len(trades) + 1, moment, price, stamp, [lag] * copies, late))
    return trades


def oracle(trades, held):
    """The first trade beyond a line, with the reason, from the true record. Or None."""
    sound = [t for symbol in held for t in trades[symbol] if t.stamp == t.time]
    entry, last, entered = {}, {}, None
    for trade in sorted(sound, key=lambda trade: trade.time):
        last[trade.symbol] = trade.price
        if trade.time > T + LATENCY:
            entry.setdefault(trade.symbol, trade.price)
        if len(entry) == len(held):
            entered = entered or trade.time
            gain = sum(last[symbol] / entry[symbol] - 1 for symbol in held) / len(held)
            if abs(gain) >= LINE * (1 - (trade.time - entered) / APEX):
                return trade, "stop_profit" if gain > 0 else "stop_loss"
    return None


def put_a_position_into(path, config, held):
    share, lines = 1 / len(held), Lines(LINE, -LINE, APEX, 0.0)
    legs = [Leg(symbol, share, 0.0, Quote(100.0, T), Order(T, share)) for symbol in held]
    position = Position("threshold", T // SECOND, T, legs, lines, config.costs, Watch(T), 1.0)
    ledger = Ledger(followed=T, recorded=T)
    ledger.sheets["threshold"] = Sheet(Books(T, Book(positions=[position])), decided=T, reached=T)
    bought = Event(
        id=1,
        time=to_datetime(T),
        action="buy",
        weights=position.weights,
        prices=dict.fromkeys(held, 100.0),
        reason="threshold",
        position_id=T // SECOND,
        market="live",
        valid_until=to_datetime(T + MINUTE),
        late=False,
    )
    with closing(Journal(path)) as journal:
        journal.write(ledger, Entry([("threshold", bought)]))


async def idle(*_):
    await asyncio.Event().wait()


async def nothing(*_):
    pass


def only_on_news(signals):
    """Putting the same figures into words at every step would be half of the cost."""
    made = {}

    def remembered(trader, name, *rest):
        key = trader, name, trader.announcer.last_id(name), time.time_ns() // (5 * SECOND)
        if key not in made:
            made[key] = signals(trader, name, *rest)
        return made[key]

    return remembered


async def play(store, config, exchange, chance, crash):
    """Returns each event that a client saw, and when it first did."""
    seen, path = {}, store.root / "journals" / "live.sqlite"

    async def serve():
        with closing(Journal(path)) as journal:
            board = Board(journal)
            loop = Loop(
                Exchange(store, config), COINS, Context(store, lambda: config, journal, board)
            )
            running = asyncio.create_task(loop.run())
            try:
                while not running.done():
                    for event in board.events(0, 10):
                        assert seen.setdefault(event.id, (event, time.time_ns()))[0] == event
                    await asyncio.sleep(0.1)
                running.result()
            finally:
                running.cancel()
                await asyncio.wait([running])

    publishing, service = asyncio.create_task(exchange.publish()), asyncio.create_task(serve())
    for second in range(END):
        await asyncio.sleep(1)
        if 2 in seen and time.time_ns() > seen[2][1] + 4 * SECOND:
            break
        fault = chance.random() if second < FAULTS_END else 1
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


@pytest.mark.parametrize("seed", range(int(os.environ.get("PENNANT_TEST_RUNS", 6))))
def test_no_exit_is_missed_and_none_is_false(store, monkeypatch, seed):
    chance = random.Random(seed)
    held = COINS[: chance.choice([1, 1, 2])]
    mover = chance.choice([*held, *held, None])
    trades = {s: trades_of(s, chance, s == mover or s not in held) for s in COINS}
    config = ConfigSource(assignments=SETTINGS).load()
    put_a_position_into(store.root / "journals" / "live.sqlite", config, held)

    class Crash(pytest.MonkeyPatch):
        """A process that is killed makes no last entry."""

        def __init__(self, killed):
            super().__init__()
            if killed:
                self.setattr(Trader, "commit", lambda *_, **__: None)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.undo()

    with monkeypatch.context() as patch:
        patch.setattr(DecisionPath, "run", idle)
        patch.setattr(view, "signals", only_on_news(view.signals))
        patch.setattr(Recorder, "flush", nothing)
        exchange = VirtualExchange(patch, trades)
        with closing(VirtualLoop(patch, T)) as loop:
            seen = loop.run_until_complete(play(store, config, exchange, chance, Crash))
            loop.run_until_complete(loop.shutdown_asyncgens())

    if not (truth := oracle(trades, held)):
        assert list(seen) == [1]
        return
    trade, reason = truth
    assert list(seen) == [1, 2]
    sell, published = seen[2]
    assert sell.reason == reason
    assert trade.time <= from_datetime(sell.time) <= published + SECOND
    if (handed := exchange.handed.get((trade.symbol, trade.id))) and not sell.late:
        assert from_datetime(sell.time) == trade.time or handed > from_datetime(sell.time)
    if handed:
        assert published <= handed + PROMPT
