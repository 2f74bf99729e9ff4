"""A held coin that the exchange lists as halted."""

import pytest

from pennant.strategy.times import DAY, SECOND
from tests.service.live.midnight import CALM, A, B, C, Night

DAYS = DAY // SECOND


def alerts_of(night, words):
    return [moment for moment, text in night.alerts if words in text]


@pytest.mark.usefixtures("history_is_stored")
def test_it_is_told_at_once_marked_down_and_not_bid_for_also_after_a_restart(store):
    night = Night(store, start=-260, fall=-100, halts={B: (-240, 50)}, pace=CALM)

    async def script():
        night.serve()
        await night.invested()
        reply = await night.wait(lambda reply: reply.halted, within=40)
        assert reply.halted == night.snapshots.signals("trend").halted == [B]
        assert f"{B} cannot be sold: the exchange has halted trading." in reply.message
        assert B not in [order.symbol for order in reply.orders]

        reply = await night.wait(lambda reply: reply.orders, within=70)
        assert {order.symbol for order in reply.orders} == {A, C}
        fills = night.snapshots.performance("portfolio").fills
        cash = 1 - sum(fill.units * fill.price + fill.fee for fill in fills)
        last = {
            coin: [one.price for one in own if one.time < night.at(-180)][-1]
            for coin, own in night.trades.items()
        }
        worth = cash + sum(f.units * last[f.symbol] * (1 - 0.05 * (f.symbol == B)) for f in fills)
        assert reply.live.net_return == pytest.approx(worth - 1, abs=1e-9)

        await night.until(-30)
        await night.stop(killed=True)
        night.serve()
        assert night.portfolio.halted == [B]
        await night.until(45)
        assert list(night.portfolio.target_weights) == night.portfolio.halted == [B]
        assert B not in [order.symbol for order in night.portfolio.orders]
        assert night.snapshots.health().healthy

        # At midnight its last close still said to hold it, and it does until the next one.
        reply = await night.wait(lambda reply: not reply.halted, within=25)
        assert not reply.unavailable

    night.play(script)
    (told,) = alerts_of(night, f"{B} is held and cannot be sold")
    assert told < -240 + 17
    assert len(alerts_of(night, f"{B} is trading again")) == 1
    assert [e.reason for e, _ in night.seen.values() if e.action == "withdraw"][:1] == ["halted"]


@pytest.mark.usefixtures("history_is_stored")
def test_exits_that_fall_due_in_a_halt_wait_for_it_to_end_and_get_a_real_price(store):
    """The halt comes after the fall, so both strategies want to sell at midnight."""
    back = 14 * 3600
    night = Night(
        store,
        start=-150,
        fall=-110,
        halts={B: (-50, back + 30)},
        until=back + 200,
        every=10,
        pace=CALM,
    )

    def sales():
        fills = night.snapshots.performance("portfolio").fills
        return [fill for fill in fills if (fill.symbol, fill.side) == (B, "sell")]

    async def script():
        night.serve()
        await night.invested()
        await night.until(10)
        assert [list(one.weights) for one in night.portfolio.positions] == [[B], [B]]
        await night.stop()
        night.skip_to(back)  # Past the time after which an unsold coin is written off.
        night.serve()
        await night.until(back + 29)
        assert (night.portfolio.halted, len(night.portfolio.positions), sales()) == ([B], 2, [])
        await night.wait(lambda reply: not reply.positions, within=25)
        await night.wait(lambda _: len(sales()) == 2, within=120)
        assert all(sale.time.timestamp() * SECOND > night.at(back + 30) for sale in sales())

    night.play(script)
    sells = [e for e, _ in night.seen.values() if e.action == "sell" and B in e.weights]
    assert {(e.strategy, e.reason, e.late) for e in sells} == {
        ("dip", "time_limit", True),
        ("trend", "rule", False),
    }


def test_a_halted_coin_is_not_bought_until_it_has_traded_again(store):
    night = Night(store, start=-500, fall=None, halts={B: (-550, -470)}, pace=CALM)

    async def script():
        night.serve()
        reply = await night.wait(lambda reply: reply.status == "ok")
        assert set(reply.target_weights) == {order.symbol for order in reply.orders} == {A, C}
        assert (reply.halted, list(reply.unavailable)) == ([], [B])
        await night.wait(lambda reply: B in reply.target_weights, within=90)

    night.play(script)
    assert night.published("buy", "trend")[B] > -420  # Its first minute has given a price.


@pytest.mark.usefixtures("history_is_stored")
def test_a_coin_that_stays_halted_for_thirty_days_counts_as_delisted(store):
    later = 31 * DAYS
    night = Night(store, start=-500, fall=None, halts={B: (-420, 2 * later)})

    async def script():
        night.serve()
        await night.invested()
        await night.wait(lambda reply: reply.halted, within=100)
        await night.stop()
        night.skip_to(later)
        night.serve()
        await night.wait(lambda reply: reply.status == "ok" and B not in reply.target_weights)

    night.play(script)
    assert len(alerts_of(night, f"{B} is still out of reach")) == 1
    assert not alerts_of(night, "trading again")
