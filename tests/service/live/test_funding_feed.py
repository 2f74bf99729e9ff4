"""Funding payments and delistings reach the live service, in a simulated market of perpetuals."""

import pandas as pd
import pytest

from pennant.service.live.exchange import Exchange
from pennant.service.live.group_runner import GroupRunner
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.data.funding import payments
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND
from tests.service.live.midnight import CALM, MEMBERS, MIDNIGHT, OUTSIDER, A, B, C, Night
from tests.standin import funding_every

FIRST, LAST = MIDNIGHT - 39 * DAY, MIDNIGHT + 2 * DAY


@pytest.fixture
def awaited(monkeypatch):
    """Asks the exchange that the service opened last."""
    opened, open_ = [], Exchange.open
    monkeypatch.setattr(Exchange, "open", lambda self, *a: opened.append(self) or open_(self, *a))
    return lambda close: opened[-1].awaited(MEMBERS, close)


def night_of(store, intervals=(8, 4, 1), **changes):
    funding = {
        symbol: funding_every(FIRST, LAST, hours * HOUR, seed)
        for seed, (symbol, hours) in enumerate(
            zip((*MEMBERS, OUTSIDER), (*intervals, 8), strict=True)
        )
    }
    usual = {"start": -70, "fall": None, "every": 6, "pace": CALM}
    return Night(store, funding=funding, **usual | changes)


def assert_stored(night, start, end):
    for symbol in MEMBERS:
        truth, stored = night.funding[symbol], payments(night.store.side_series(), symbol)
        times = nanoseconds(truth["time"])
        wanted, stored = (times > start) & (times <= end), stored.between(start, 2**62)
        assert stored.known.tolist() == times[wanted].tolist()
        assert stored.values.tolist() == truth["value"][wanted].tolist()


def warnings_of(night):
    return " ".join(night.snapshots.signals("portfolio").warnings)


def test_a_payment_is_awaited_until_it_is_published_and_then_reaches_the_strategies(
    store, awaited, monkeypatch
):
    night, shown, step = night_of(store), {}, GroupRunner.step

    async def watched(self, given):
        shown.update({name: chunk.market.side_series for name, chunk in given.chunks.items()})
        await step(self, given)

    monkeypatch.setattr(GroupRunner, "step", watched)

    async def script():
        truth = night.exchange.truth
        truth.funding_lag, truth.weight_limit = 20 * SECOND, 2400
        night.serve()
        await night.until(-2)
        assert_stored(night, MIDNIGHT - 10 * DAY, MIDNIGHT - 1)
        assert awaited(MIDNIGHT - MINUTE) == []
        await night.until(19)
        assert awaited(MIDNIGHT) == list(MEMBERS)
        await night.until(24)
        assert awaited(MIDNIGHT + 59 * MINUTE) == []
        assert awaited(MIDNIGHT + HOUR) == [C]
        assert awaited(MIDNIGHT + 4 * HOUR) == [B, C]
        assert_stored(night, MIDNIGHT - 10 * DAY, MIDNIGHT)
        await night.until(70)
        assert [payments(shown[name], A).known[-1] for name in ("trend", "dip")] == [MIDNIGHT] * 2
        assert "side_series" not in [span.cause for span in night._journal.spans()]

    night.play(script)


def test_a_start_just_after_a_payment_awaits_it_and_fills_in_the_downtime(store, awaited):
    night = night_of(store, start=-70)

    async def script():
        night.exchange.truth.funding_lag = 30 * SECOND
        night.serve()
        await night.until(-30)
        await night.stop(killed=True)
        night.skip_to(24 * 3600 + 2)  # The exchange now announces the payments after these.
        night.serve()
        await night.until(24 * 3600 + 20)
        assert awaited(MIDNIGHT + DAY) == list(MEMBERS)
        await night.until(24 * 3600 + 36)
        assert awaited(MIDNIGHT + DAY) == []
        assert_stored(night, MIDNIGHT - 10 * DAY, MIDNIGHT + DAY)

    night.play(script)


def test_a_new_interval_is_followed_and_a_payment_that_never_comes_is_told(store, awaited):
    night = night_of(store, (8, 8, 8), start=3600 - 130, until=3600 + 400, every=60)

    async def script():
        night.serve()
        await night.until(3600 - 100)
        assert awaited(MIDNIGHT + 7 * HOUR) == []
        before = night.funding[B]
        for symbol in (A, B):
            hourly, own = funding_every(MIDNIGHT, LAST, HOUR), night.funding[symbol]
            night.funding[symbol] = pd.concat([own[nanoseconds(own["time"]) <= MIDNIGHT], hourly])
        await night.until(3600 - 5)
        night.funding[B] = before
        await night.until(3600 + 10)
        assert awaited(MIDNIGHT + HOUR) == [B]
        await night.until(3600 + 305, step=5)
        assert awaited(MIDNIGHT + HOUR) == []
        assert f"{B}'s funding payment of 2025-03-12T01:00" in warnings_of(night)
        assert_stored(night, MIDNIGHT - 10 * DAY, MIDNIGHT + HOUR)

    night.play(script)


def test_nothing_is_opened_into_a_delisting_and_it_is_not_taken_for_a_halt(store, awaited):
    night = night_of(store, halts={B: (-20, 10**6)})

    async def script():
        night.exchange.truth.settle(B, night.at(-20))
        night.serve()
        reply = await night.wait(lambda reply: reply.orders, within=45)
        assert {order.symbol for order in reply.orders} == set(reply.target_weights) == {A, C}
        assert f"{B} is not being bought, because it is to be delisted" in warnings_of(night)
        await night.until(5)
        assert f"{B} is no longer followed: it was delisted at" in warnings_of(night)
        assert not night.portfolio.halted and not awaited(MIDNIGHT)
        await night.stop()
        night.serve()
        await night.until(15)
        assert payments(store.side_series(), B).known[-1] == MIDNIGHT - 4 * HOUR

    night.play(script)
