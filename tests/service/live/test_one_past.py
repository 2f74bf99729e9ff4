"""Live follows other coins than a backtest loads, and a rule that ranks them sees the same."""

from pathlib import Path

import pytest

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.loading import ConfigSource
from pennant.service.store import IMPORTED
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import DAY, HOUR, SECOND
from tests.service.live.harness import ALONE, Running, wait_for
from tests.service.live.trio import BUSIEST, NEWCOMER, START, assert_same_fills, ticks
from tests.standin import StandIn

APRIL = START + DAY
FIRST, LAST = APRIL - 3 * HOUR, APRIL + 3 * HOUR
CONFIG = """
plugins: {ranks: 'tests.service.live.ranks:Ranks', across: 'tests.doors.nosy:NosyFeature'}
strategies.threshold.enabled: false
strategies.ranks:
  {capital: 1, data.bar: 1h, data.stale_after: 2h, rule.entry: ranks, guard.enabled: false,
   sizing.band: 0, universe: {top: 2, window: 3d, min_age: 5d},
   model: {recipe: swing, horizon: 1h, refit: 1h, window: 3d, min_history: 1d, trees: 3,
           min_leaf: 5, features: [across]}}
"""
SETTINGS = (*ALONE, "compute.workers=1", "signals.max_lag=3d", "signals.valid_for=3d")


@pytest.fixture
def frames():
    Path("config.yaml").write_text(CONFIG)
    return ticks(80)


def backtest(store, settings, end):
    config = ConfigSource(assignments=settings).load()
    bench = Workbench.of(store, config.compute)
    return Choice.of(config, ["ranks"]).run(bench, config.symbols, FIRST, end)["ranks"].track


def live_and_backtest(store, frames, *more):
    """The fills that were served, the warnings at each close, and the backtest's track."""
    with StandIn(frames, now=FIRST + SECOND) as exchange:
        settings = *SETTINGS, *exchange.assignments(), *more
        with Running(store, settings, lead="ranks") as service:
            service.wait(lambda signals: signals.status == "ok")
            warnings = {}
            for close in range(FIRST, LAST + 1, HOUR):
                exchange.clock.set(close + SECOND)
                wait_for(lambda close=close: service.decided("ranks") == close)
                signals = service.wait(lambda s: s.status == "ok")
                warnings[close] = [one for one in signals.warnings if "changes nothing" not in one]
            fills = service.journal.fills("ranks")
    return fills, warnings, backtest(store, settings, LAST + SECOND)


def test_live_equals_a_backtest_across_a_change_of_the_universe(store, frames):
    fills, warnings, expected = live_and_backtest(store, frames)
    assert {fill.symbol for fill in fills} == {"BTCUSDT", BUSIEST, NEWCOMER}
    assert_same_fills(fills, expected, LAST - 2 * SECOND, rel=1e-8)
    assert any(
        f"{NEWCOMER} could not be reached: it was out" in one for one in warnings[FIRST + HOUR]
    )


def test_a_replay_equals_a_backtest_that_ends_before_the_change(store, frames):
    store.add_ticks(frames, IMPORTED)
    with Running(store, SETTINGS, (FIRST, LAST, None), lead="ranks") as service:
        service.finish()
        fills = service.journal.fills("ranks")
    assert_same_fills(fills, backtest(store, SETTINGS, LAST))
    before = [fill for fill in fills if fill.time.month == 3]
    assert_same_fills(before, backtest(store, SETTINGS, APRIL - SECOND), APRIL - HOUR // 2)


def test_with_no_universe_live_sees_a_new_listing_at_the_same_close_as_a_backtest(store, frames):
    new = frames[NEWCOMER]
    frames[NEWCOMER] = new[nanoseconds(new["time"]) > FIRST + HOUR]
    everyone = f"symbols=BTCUSDT,{BUSIEST},{NEWCOMER}", "strategies.ranks.universe.top=null"
    fills, warnings, expected = live_and_backtest(store, frames, *everyone)
    assert NEWCOMER in {fill.symbol for fill in fills}
    assert_same_fills(fills, expected, LAST - 2 * SECOND, rel=1e-8)
    assert any(
        f"{NEWCOMER} could not be reached: it had no" in one for one in warnings[FIRST + HOUR]
    )
    assert warnings[LAST] == []
