"""The live service with shorts and funding, in a simulated market on virtual time."""

import sqlite3

import numpy as np
import pytest

from pennant.service.backtests.choice import Choice
from pennant.service.backtests.run import Workbench
from pennant.service.config.loading import ConfigSource
from pennant.service.journal.journal import Journal
from pennant.service.publishing.snapshot import SnapshotReader
from pennant.service.store import IMPORTED
from pennant.strategy.times import HOUR, SECOND, from_datetime
from tests.service.live.harness import Running
from tests.service.live.midnight import OUTSIDER as D
from tests.service.live.midnight import PERPETUALS, SPARSE, A, B, C
from tests.service.live.perpetuals import (
    ALONE,
    APRIL,
    assert_as_in_a_backtest,
    events_of,
    perpetual_night,
    scripted,
)
from tests.service.live.trio import assert_same_fills
from tests.standin import funding_every
from tests.strategy.slow import wicked

STOP = "exit={kind: lines, options: {stop_loss: 0.1, take_profit: 0.2}}"
DAY = 86_400


def told(night):
    return [(e.effect, e.action, *e.weights, e.reason) for e in events_of(night)]


def causes(night):
    return {span.cause for span in night._journal.spans()}


def test_longs_and_shorts_trade_as_in_a_backtest_across_funding_a_kill_and_a_month(store):
    wants = {-2: {A: 0.3, B: -0.2, C: -0.3}, 0: {A: -0.2, B: -0.1, D: -0.2}, 2: {A: 0.1}}
    settings = scripted(wants, STOP, "account.interest=0.04")
    night = perpetual_night(store, -150, 250, moves={D: (30, 110, 5)}, pace=SPARSE)

    async def script():
        night.exchange.truth.funding_lag = 3 * SECOND
        night.serve(*settings)
        await night.until(-110)
        signals = night.snapshots.signals("portfolio")
        assert signals.message == f"Buy 30% {A}, then sell short 30% {C}, 20% {B}."
        assert (signals.market, signals.action) == ("live_perpetual", "sell")
        assert signals.cash == pytest.approx(0.2)
        short = signals.positions[-1]
        assert short.units[C] < 0
        assert short.stop_prices[C] == pytest.approx(1.1 * short.entry_prices[C])
        assert short.target_prices[C] == pytest.approx(0.8 * short.entry_prices[C])
        await night.until(-35)
        await night.stop(killed=True)
        night.serve(*settings)
        await night.until(15)
        assert night.portfolio.message == (
            f"Sell 30% {A} (the rule said sell), then buy back 30% {C} (the rule said close), then "
            f"rebalance to 20% {A} short, 20% {D} short, 10% {B} short."
        )
        await night.until(250)

    night.play(script)
    assert_as_in_a_backtest(night, settings, ["portfolio", "own"], -180, 240)
    ((stop, seen_at),) = [one for one in night.seen.values() if one[0].reason == "stop_loss"]
    assert (stop.effect, stop.action, stop.sides, stop.late) == ("close", "buy", {D: "buy"}, False)
    assert night.at(seen_at) - from_datetime(stop.time) <= SECOND
    assert stop.net_return < -0.1
    (resize,) = [one for one in events_of(night) if one.effect == "resize"]
    assert (resize.sides, resize.reduces) == ({B: "buy"}, True)
    assert resize.previous_weights[B] == pytest.approx(-0.2, abs=0.005)
    alerts = "\n".join(text for _, text in night.alerts)
    for line in (f"Sell short 20% {D} at", f"Buy back 20% {D} at", f"to 10% {B} short at"):
        assert line in alerts
    assert night.snapshots.performance("own").cash_flow_totals.keys() == {"funding", "interest"}


@pytest.mark.parametrize("form", ["model: false", "risk_bars: 10, edge: 1"], ids=["plain", "model"])
def test_neutral_trades_as_in_a_backtest_across_a_days_downtime_and_a_month(store, form):
    own = "universe: {top: 3, window: 3d, min_age: 5d}"
    own += ", model: {horizon: 1d, window: 25d, min_history: 2d, trees: 3, min_leaf: 2}"
    options = f"{form}, lookbacks: [5, 10], high_bars: 20, max_weight: 0.5, max_net: 0.3"
    settings = (
        *ALONE,
        "compute.workers=1",
        f"strategies.neutral={{enabled: true, capital: 1, {own}, rule.options: {{{options}}}}}",
    )
    night = perpetual_night(store, -DAY - 50, 130, quiet=(-DAY + 120, -300))
    for (
        symbol,
        paid,
    ) in night.funding.items():  # Seven days are known only at the first close.
        night.funding[symbol] = paid[paid["time"] > "2025-03-24T00:00Z"]

    async def script():
        night.serve(*settings)
        await night.until(-DAY + 70)
        await night.stop(killed=True)
        night.skip_to(-70)
        night.serve(*settings)
        await night.until(130)

    night.play(script)
    assert_as_in_a_backtest(night, settings, ["portfolio", "neutral"], -DAY, 120)
    weights = night.replies[-1].target_weights
    assert min(weights.values()) < 0 < max(weights.values())
    assert C in events_of(night)[0].weights | events_of(night)[1].weights
    assert C not in weights


@pytest.mark.parametrize("comes", [True, False], ids=["late", "never"])
def test_a_decision_waits_for_its_funding_for_a_time_and_each_payment_is_charged_once(store, comes):
    held = {A: 0.3, B: -0.2}
    wants = dict.fromkeys([-1, *range(7)], held) if not comes else {-1: held, 0: held}
    settings = scripted(wants, "sizing.band=0.5")
    night = perpetual_night(store, -90, 130 if comes else 400)

    async def script():
        night.exchange.truth.funding_lag = (75 if comes else 3000) * SECOND
        night.serve(*settings)
        await night.until(20)
        assert "is not known yet" in " ".join(night.snapshots.signals("own").warnings)
        if comes:
            await night.stop(killed=True)
            night.serve(*settings)
        await night.until(130 if comes else 290, step=2)
        assert night.portfolio.target_weights == held
        if not comes:
            await night.wait(lambda reply: A not in reply.target_weights, 110, step=2)
            assert "has not been published" in " ".join(night.snapshots.signals("own").warnings)

    night.play(script)
    assert "late_funding" in causes(night)
    if comes:
        flows, fills = night._journal.cash_flows("own"), night._journal.fills("own")
        for fill, flow in zip(fills, flows, strict=True):
            price = [t.price for t in night.trades[fill.symbol] if t.time < night.midnight][-1]
            rate = night.funding[fill.symbol].set_index("time")["value"][flow.time]
            units = fill.units if fill.side == "buy" else -fill.units
            assert flow.amount == pytest.approx(-rate * units * price, rel=1e-12)


@pytest.mark.parametrize("fault", ["journal", "brake"])
def test_a_fault_opens_no_short_and_holds_up_the_close_of_none(store, monkeypatch, fault):
    held = {A: 0.2, B: -0.2, C: -0.2}
    wants = {-3: held, -2: held | {A: -0.2, B: -0.1}, -1: {A: -0.2, C: -0.4}}
    settings = scripted(wants, STOP, *["brake.max_drawdown=0.00001"] * (fault == "brake"))
    night = perpetual_night(store, -200, 0, moves={C: (-100, -80, 1.3)})

    def fail(*_):
        raise sqlite3.OperationalError("disk I/O error")

    async def script():
        night.serve(*settings)
        await night.until(-130)
        if fault == "journal":
            monkeypatch.setattr(Journal, "_write", fail)
        await night.until(-110)
        signals = night.snapshots.signals("portfolio")
        assert (signals.action, len(signals.to_trade)) == ("buy", 2)
        assert signals.to_trade[1].sides == {B: "buy"}
        assert "Buys are paused" not in signals.message
        await night.until(-50)

    night.play(script)
    assert told(night)[3:] == [
        ("close", "sell", A, "rule"),
        ("resize", "resize", B, "rule"),
        ("close", "buy", C, "stop_loss"),
        ("close", "buy", B, "rule"),
    ]


def test_a_short_whose_coin_rises_fivefold_is_liquidated_as_in_a_backtest(store):
    settings = scripted({-1: {A: 0.2, B: -0.6}, 2: {A: 0.2}})
    night = perpetual_night(store, -90, 190, moves={B: (10, 110, 5)})

    async def script():
        night.serve(*settings)
        await night.until(190)

    night.play(script)
    assert told(night)[2:] == [
        ("close", "sell", A, "liquidation"),
        ("close", "buy", B, "liquidation"),
    ]
    assert_as_in_a_backtest(night, settings, ["portfolio"], -60, 180)
    reply = night.replies[-1]
    assert (reply.positions, reply.live.trades) == ([], 2)
    assert -1 <= reply.live.net_return < -0.9
    assert reply.strategies[0].needs.startswith("Its account was liquidated")
    assert (reply.status, night.snapshots.health().healthy) == ("stale", False)
    assert any("Its account was liquidated" in text for _, text in night.alerts)


def test_a_delisted_short_is_closed_at_once_and_a_halted_one_is_marked_against_it(store):
    settings = scripted({-4: {A: -0.4, B: -0.2}}, "exit={kind: time_limit, options: {after: 1h}}")
    night = perpetual_night(store, -260, 0)
    night.halts[A] = night.at(-200), night.at(600)
    for symbol, end in {A: -200, B: -100}.items():
        night.trades[symbol] = [one for one in night.trades[symbol] if one.time < night.at(end)]

    async def script():
        night.serve(*settings)
        await night.until(-230)
        night.exchange.truth.settle(B, night.at(-100))
        await night.until(-110)
        reply = night.portfolio
        assert f"{A} cannot be closed" in reply.message
        assert reply.live.net_return == pytest.approx(-0.4 * 0.05, abs=0.002)
        await night.until(-90)
        assert told(night)[2:] == [("close", "buy", B, "delisted")]
        await night.until(-50)
        assert [one.reason for one in night.snapshots.performance("own").trades] == ["delisted"]

    night.play(script)


def test_a_replay_charges_what_a_backtest_does_and_warns_of_funding_that_it_lacks(store):
    random, start, end = np.random.default_rng(1), APRIL, APRIL + 30 * HOUR
    with store.change(IMPORTED) as change:
        for symbol, last in {A: end, B: start + 8 * HOUR}.items():
            change.add_candles(symbol, wicked(5, random, start - 3 * 24 * HOUR), HOUR)
            change.add_funding(symbol, funding_every(start - 48 * HOUR, last, 4 * HOUR))
    wants = {60: {A: -0.3, B: -0.2}, 600: {A: 0.3, B: -0.1}}
    own = scripted(wants, "data.bar=1h", "universe.top=null")
    settings = (*PERPETUALS, "strategies.threshold.enabled=false", *own)
    warnings = []
    with pytest.MonkeyPatch.context() as patch:
        post = SnapshotReader.post

        def post_and_read(self, snapshot):
            post(self, snapshot)
            warnings.extend(self.signals("own").warnings)

        patch.setattr(SnapshotReader, "post", post_and_read)
        patch.setattr("pennant.service.replay.loop._STRIDE", 24 * HOUR)  # To see it held.
        with Running(store, settings, (start, end, None), lead="own") as service:
            assert {event.market for event in service.finish()} == {"replay_perpetual"}
            record = service.snapshots.performance("portfolio")
    config = ConfigSource(assignments=settings).load()
    bench = Workbench.of(store, config.compute)
    track = Choice.of(config, ["portfolio"]).run(bench, (), start, end)["portfolio"].track
    assert_same_fills(record.fills, track)
    amounts = [one.amount for one in track.cash_flows]
    assert [one.amount for one in record.cash_flows] == pytest.approx(amounts, rel=1e-12)
    assert len(amounts) == 7 + 2
    assert record.worth[-1] == pytest.approx(track.equity[-1], rel=1e-12)
    assert {one.partition(",")[0] for one in warnings if "funding" in one} == {
        f"The store lacks funding payments of {B}"
    }
