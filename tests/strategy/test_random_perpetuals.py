"""What must hold on perpetuals for random long and short rules, however time is cut up."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from pennant.strategy.data.funding import FUNDING
from pennant.strategy.data.screening import without_suspects
from pennant.strategy.data.side_series import SideSeries
from pennant.strategy.times import MINUTE, SECOND
from pennant.strategy.trading import advance, margin
from pennant.strategy.trading.account import CashFlow, Fill
from pennant.strategy.trading.position import Position
from tests.strategy.markets import at, instants, track_of, walk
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
from tests.strategy.test_random_runs import assert_same, events, story

every_seed = pytest.mark.parametrize("seed", range(4))


def funding(seed, before=END + 1):
    """Payments on no grid, and far more often than an exchange's."""
    random, found = np.random.default_rng([seed, 2]), []
    for symbol in "ABC":
        times = at(0) + np.unique(random.integers(200, size=25)) * MINUTE
        rates = random.normal(0, 0.002, len(times)) * np.where(times < before, 1, -3)
        found.append(SideSeries(FUNDING, symbol, times, rates))
    return found


def frames_of(seed):
    """C rises fivefold within an hour."""
    frames = random_frames(seed)
    into = np.clip((instants(frames["C"]["time"]) - at(90)) / (60 * MINUTE), 0, 1)
    frames["C"]["price"] *= 5**into
    return frames


def case(seed, frames, sides):
    kind = KINDS[seed % len(KINDS)]
    strategies = random_strategies(seed, kind, perpetual=True)
    return strategies, tapes_of(strategies, stored_as(kind, frames), sides)


@cache
def usual(seed):
    return case(seed, frames_of(seed), funding(seed))


@cache
def in_one_go(seed):
    return driven(*usual(seed))


def told(driver, before=END + 1):
    words, figures = story(driver, before)
    for name, book in books_of(driver).items():
        flows = [flow for flow in events(book, CashFlow) if flow.time < before]
        for flow in sorted(flows, key=lambda flow: (*flow[:4], flow.position_id)):
            words.append((name, *flow[:4]))
            figures.append(flow.amount)
    return words, figures


@every_seed
def test_fills_cash_flows_and_prices_give_the_equity(seed):
    strategies, tapes = usual(seed)
    driver, tape = driven(strategies, tapes), tapes["one"]
    driver.finish(END)
    bars = without_suspects(tape.market.between(START, END))
    closes = pd.DataFrame(bars["close"], bars.times, bars.symbols).dropna()
    for book in (driver.portfolio, driver.engines["one"].books.leader):
        track, flows = track_of(tape, book.events, START, END), events(book, CashFlow)
        fills, paid = track.fills_frame(), track.cash_flows_frame()
        units = fills["units"].where(fills["side"] == "buy", -fills["units"])
        cash = -units * fills["price"] - fills["fee"]
        coins, filled_at = closes.columns.get_indexer(fills["symbol"]), instants(fills["time"])
        cash, units, amounts = cash.to_numpy(), units.to_numpy(), paid["amount"].to_numpy()
        for time, prices in zip(closes.index[::4], closes.to_numpy()[::4], strict=True):
            gains = (cash + units * prices[coins])[filled_at < time]
            expected = 1 + gains.sum() + amounts[instants(paid["time"]) <= time].sum()
            assert track.equity[track.times.searchsorted(time)] == pytest.approx(expected, 1e-9)
        assert {fill.short for fill in events(book, Fill)} == {True, False}
        assert "funding" in {flow.kind for flow in flows} and not book.account.units
        assert track.equity[-1] == pytest.approx(book.account.cash) and track.equity.min() > 0
        gains = sum(trade.net_return * trade.stake for trade in events(book, Position))
        others = sum(flow.amount for flow in flows if flow.kind != "funding")
        assert book.account.cash == pytest.approx(1 + gains + others, abs=1e-9)


def test_each_payment_is_the_rate_times_the_net_worth_held_just_before_it():
    frames, checked = walk(3.5, 0), 0
    book = driven(*case(0, frames, funding(0))).portfolio
    for series in funding(0):
        trades = frames[series.symbol]
        fills = [fill for fill in events(book, Fill) if fill.symbol == series.symbol]
        flows = [flow for flow in events(book, CashFlow) if flow.symbol == series.symbol]
        for time, rate in zip(series.known.tolist(), series.values.tolist(), strict=True):
            minute = trades["price"][(time - 1 - instants(trades["time"])) // MINUTE == 0]
            if len(minute):
                held = sum(fill.change for fill in fills if fill.time < time)
                paid = sum(flow.amount for flow in flows if flow.time == time)
                assert paid == pytest.approx(-rate * held * minute.iloc[-1], rel=1e-9, abs=1e-14)
                checked += bool(paid)
    assert checked > 20


@every_seed
def test_neither_the_cutting_of_time_nor_any_shortcut_changes_a_fill_or_a_payment(
    seed, monkeypatch
):
    expected = told(in_one_go(seed))
    cuts = range(START, END, 3 * MINUTE + 20 * SECOND)
    assert_same(told(driven(*usual(seed), cuts=cuts, copied=True)), expected)
    monkeypatch.setattr(advance, "is_idle", lambda *_: False)
    monkeypatch.setattr(margin, "is_safe", lambda *_: False)
    assert_same(told(driven(*usual(seed), every_close=True)), expected)


@every_seed
def test_nothing_depends_on_later_prices_or_later_funding(seed):
    cut = at(100 + 10 * seed)
    future = walk(3, seed + 1000, start=cut)
    changed = {
        symbol: pd.concat([rows[instants(rows["time"]) < cut], future[symbol]])
        for symbol, rows in frames_of(seed).items()
    }
    one, other = in_one_go(seed), driven(*case(seed, changed, funding(seed, before=cut)))
    assert_same(told(one, cut), told(other, cut))
    assert told(one, cut)[0] and told(one)[1] != told(other)[1]
