"""What must hold whatever the rules ask for, and however time is cut up."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest

from pennant.strategy.data.screening import without_suspects
from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading import advance
from pennant.strategy.trading.account import Fill
from pennant.strategy.trading.events import Signal
from pennant.strategy.trading.position import Position
from tests.strategy.markets import instants, track_of, walk
from tests.strategy.random_runs import (
    END,
    KINDS,
    START,
    books_of,
    driven,
    random_frames,
    random_strategies,
    stored_as,
    tapes_of,
)

SEEDS = range(8)
every_seed = pytest.mark.parametrize("seed", SEEDS)


@cache
def case(seed):
    kind = KINDS[seed % len(KINDS)]
    strategies = random_strategies(seed, kind)
    return strategies, tapes_of(strategies, stored_as(kind, random_frames(seed)))


@cache
def in_one_go(seed):
    return driven(*case(seed))


def events(book, kind):
    return [event for event in book.events if isinstance(event, kind)]


def story(driver, before=END + 1):
    """Each book's fills and signals, with their figures apart."""
    words, figures = [], []
    for name, book in books_of(driver).items():
        fills = [fill for fill in events(book, Fill) if fill.time < before]
        for fill in sorted(fills, key=lambda fill: fill[:5]):
            words.append((name, *fill[:5]))
            figures += fill[5:]
        signals = [(name, s.time, s.position_id, s.action, s.reason) for s in events(book, Signal)]
        words += sorted(signal for signal in signals if signal[1] < before)
    return words, figures


def assert_same(one, other):
    assert one[0] == other[0]
    np.testing.assert_allclose(one[1], other[1], rtol=1e-7)


def assert_balanced(driver):
    for book in books_of(driver).values():
        fills, held = events(book, Fill), defaultdict(float)
        legs = [leg for position in book.positions for leg in position.legs]
        for leg in legs:
            held[leg.symbol] += leg.units
        for symbol in "ABC":
            moves = [f.units * (1 if f.side == "buy" else -1) for f in fills if f.symbol == symbol]
            dust = 1e-12 * max(moves, default=0)
            assert held[symbol] == pytest.approx(sum(moves), abs=dust)
            assert held[symbol] == pytest.approx(book.account.units.get(symbol, 0), abs=dust)
        cash = book.account.cash
        assert cash >= 0
        assert cash == pytest.approx(1 + sum(fill.cash for fill in fills), abs=1e-12)
        realised = sum(x.net for p in (*events(book, Position), *book.positions) for x in p.legs)
        assert cash + sum(leg.basis for leg in legs) == pytest.approx(1 + realised)
        ordered = sum(leg.order.cash for leg in legs if leg.order)
        resting = sum(bids.cash.sum() - bids.shortfall for bids in book.bids.values())
        assert ordered + resting <= cash + 1e-12


@every_seed
def test_cash_units_and_fees_always_balance_and_the_fills_give_the_equity(seed):
    strategies, tapes = case(seed)
    driver = driven(strategies, tapes, range(START, END, 3 * MINUTE), watch=assert_balanced)
    driver.finish(END)
    assert_balanced(driver)
    tape = tapes["one"]
    bars = without_suspects(tape.market.between(START - 20 * MINUTE, END + 1))
    closes = pd.DataFrame(bars["close"], bars.times, bars.symbols).dropna().to_dict("index")
    for book in (driver.portfolio, driver.engines["one"].books.leader):
        fills = sorted(events(book, Fill), key=lambda fill: fill.time)
        assert len(fills) > 5 and not book.account.units
        assert np.cumsum([fill.cash for fill in fills]).min() > -1 - 1e-12
        rates = Counter(round(fill.fee / (fill.price * fill.units), 12) for fill in fills)
        assert rates.keys() <= {0.001, 0} and rates[0] < rates[0.001]  # A redenomination is free.
        track = track_of(tape, book.events, START, END)
        assert track.equity[-1] == pytest.approx(book.account.cash)
        assert (track.low <= track.equity + 1e-12).all() and track.low.min() > 0.5
        for time, equity in zip(track.times, track.equity, strict=True):
            if time in closes and time < END:
                signs, now = {"buy": 1, "sell": -1}, closes[time]
                gains = (
                    f.cash + signs[f.side] * f.units * now[f.symbol] for f in fills if f.time < time
                )
                assert equity == pytest.approx(1 + sum(gains), rel=1e-9)


@every_seed
def test_any_cutting_of_time_gives_the_same_fills(seed):
    strategies, tapes = case(seed)
    expected = story(in_one_go(seed))
    moments = np.concatenate([instants(rows["time"]) + 1 for rows in random_frames(seed).values()])
    first = START + seed % 7 * 20 * MINUTE
    ticks = np.unique(moments[(moments > first) & (moments < first + 40 * MINUTE)])
    for cuts in (range(START, END, MINUTE), ticks.tolist()):
        assert_same(story(driven(strategies, tapes, cuts)), expected)
    assert_same(story(driven(strategies, tapes, every_close=True)), expected)
    cuts = range(START, END, 10 * MINUTE + 7 * SECOND)
    assert_same(story(driven(strategies, tapes, cuts, copied=True)), expected)


@every_seed
def test_skipping_quiet_stretches_changes_nothing(seed, monkeypatch):
    def told(driver):
        paths = [p.watch.path for p in events(driver.portfolio, Position)]
        return story(driver), np.concatenate([np.ravel(path) for path in paths])

    quick, paths = told(in_one_go(seed))
    monkeypatch.setattr(advance, "is_idle", lambda *_: False)
    slow, all_paths = told(driven(*case(seed)))
    assert_same(quick, slow)
    np.testing.assert_allclose(paths, all_paths, atol=1e-12)


@every_seed
def test_nothing_that_several_strategies_did_depends_on_what_came_later(seed):
    kind, (strategies, _) = KINDS[seed % len(KINDS)], case(seed)
    cut = START + int(np.random.default_rng(seed).integers(6, 15)) * 10 * MINUTE
    future = walk(3, seed + 1000, start=cut)
    changed = {
        symbol: pd.concat([rows[instants(rows["time"]) < cut], future[symbol]])
        for symbol, rows in random_frames(seed).items()
    }
    one, other = in_one_go(seed), driven(strategies, tapes_of(strategies, stored_as(kind, changed)))
    assert_same(story(one, cut), story(other, cut))
    assert story(one, cut)[0] and story(one)[1] != story(other)[1]
