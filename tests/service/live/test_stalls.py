"""Trouble with one coin's trades or candles holds up no other coin's exit."""

import pytest

from pennant.strategy.times import DAY, MINUTE, parse_time
from tests.service.live.midnight import MEMBERS, OUTSIDER, SPARSE, A, B, C, Night, slow_to_warm_up
from tests.service.live.virtual import FAILURES


def said(night, words):
    return any(words in warning for warning in night.snapshots.signals("portfolio").warnings)


def assert_all_was_sold(night, by, coins=MEMBERS):
    for strategy in ("trend", "dip"):
        sold = night.published("sell", strategy)
        assert all(0 <= sold[coin] <= by for coin in coins), sold


@pytest.mark.parametrize(
    ("coin", "failure"), [(OUTSIDER, "500"), *((B, one) for one in (*FAILURES, "unknown"))]
)
@pytest.mark.usefixtures("history_is_stored")
def test_trend_sells_at_midnight_though_one_coins_missed_trades_cannot_be_fetched(
    store, coin, failure
):
    night = Night(store, start=-140, fall=-95, pace=SPARSE)

    async def script():
        night.serve()
        await night.invested()
        night.exchange.failing["aggTrades", coin] = failure
        night.exchange.muted.add(coin)
        await night.until(-70)
        night.exchange.cut()
        night.exchange.muted.clear()
        await night.until(3)
        assert not night.portfolio.target_weights
        assert said(night, f"Some trades of {coin} from before")

    night.play(script)
    others = [one for one in MEMBERS if one != coin]
    assert_all_was_sold(night, 3, others)
    assert all(night.published("fill", "dip")[one] < 0 for one in others)
    night.assert_nothing_false_is_stored()


@pytest.mark.parametrize("candles", [True, False], ids=["with candles", "with none"])
@pytest.mark.usefixtures("history_is_stored")
def test_a_held_coin_that_cannot_be_read_at_all_is_named_and_rejoins(store, candles):
    night = Night(store, start=-250, fall=-130, pace=SPARSE)

    async def script():
        night.serve()
        await night.invested()
        exchange = night.exchange
        exchange.muted.add(B)
        exchange.failing["aggTrades", B] = "500"
        if not candles:
            exchange.failing["klines", B] = "500"
        exchange.cut()
        reply = await night.wait(lambda reply: B in reply.unavailable)
        assert reply.unavailable[B].endswith("cannot be fetched: 127.0.0.1:9 answered HTTP 500")
        assert said(night, f"{B} is not being bought")
        assert not night.snapshots.health().healthy
        await night.wait(lambda reply: {one.symbol for one in reply.orders} == {A, C})
        await night.until(5)
        # Its candles show the fall. Without them, its last known price still says to hold it.
        assert set(night.portfolio.target_weights) == (set() if candles else {B})
        exchange.muted.clear()
        exchange.failing.clear()
        await night.wait(lambda reply: not (reply.unavailable or reply.target_weights))
        await night.until(night.now + 40)
        assert night.snapshots.health().healthy

    night.play(script)
    assert_all_was_sold(night, 5, [A, C])
    alerts = "\n".join(text for _, text in night.alerts)
    assert f"{B}: Not being bought, because its trades cannot be fetched." in alerts
    assert f"{B}: Available again." in alerts
    night.assert_nothing_false_is_stored()
    assert len(store.bars(B, MINUTE, night.at(-240), night.at(0))) == 4


@pytest.mark.usefixtures("history_is_stored")
def test_the_time_after_a_coin_was_dropped_is_not_stored_as_having_had_no_trades(store):
    night = Night(store, start=-268, fall=None, pace=SPARSE)

    async def script():
        night.serve()
        await night.invested()
        night.exchange.truth.delisted.add(OUTSIDER)
        night.exchange.cut()
        await night.wait(lambda reply: OUTSIDER in reply.unavailable)
        await night.until(night.now + 15)

    night.play(script)
    night.assert_nothing_false_is_stored()


@pytest.mark.usefixtures("history_is_stored")
def test_trades_that_the_stream_dropped_just_before_a_stop_are_not_stored_as_complete(store):
    night = Night(store, start=-268, fall=None, every=1, pace=SPARSE)

    async def script():
        night.serve()
        await night.until(-245)
        night.exchange.failing["aggTrades", B] = "500"
        night.exchange.muted.add(B)
        await night.until(-233)
        await night.stop()
        night.exchange.failing.clear()
        night.exchange.muted.clear()
        night.serve()
        await night.until(-220)

    night.play(script)
    night.assert_nothing_false_is_stored()
    assert not store.missing(A, night.at(-260), night.at(-230), ticks=True)


@pytest.mark.usefixtures("history_is_stored")
def test_a_coin_whose_trades_come_very_late_does_not_hold_up_a_missed_decision(store, monkeypatch):
    night = Night(store, start=-140, fall=-100, every=1, pace=SPARSE)
    for trade in night.trades[OUTSIDER]:
        trade.delays = [20 * (trade.time > night.at(-10))]

    async def script():
        night.serve()
        await night.invested()
        await night.until(-5)
        night.exchange.failing["aggTrades", OUTSIDER] = "500"
        await night.stop()
        night.skip_to(15)
        slow_to_warm_up(monkeypatch, "trend", 60)  # By then the coin is known to be late.
        night.serve()
        await night.wait(lambda reply: not reply.target_weights, within=65)

    night.play(script)


def test_in_a_quiet_market_one_coins_failing_checks_do_not_stop_the_clock(store):
    night = Night(store, start=-100, fall=-500, every=100)

    async def script():
        night.serve()
        await night.wait(lambda reply: reply.status == "ok")
        await night.until(-90)
        night.exchange.failing["aggTrades", OUTSIDER] = "hang"
        lags = []
        night.watchers.append(
            lambda _: lags.append(night.snapshots.signals("dip").feed_lag_seconds)
        )
        await night.until(0)
        assert max(lags) < 10
        assert {coin for reply in night.replies for coin in reply.unavailable} == {OUTSIDER}

    night.play(script)


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.usefixtures("history_is_stored")
def test_after_a_long_downtime_one_coins_history_holds_up_no_other_coins_sale(store, failure):
    back = 3 * 3600
    night = Night(store, start=-140, fall=-60, until=back + 200, every=6, pace=SPARSE)

    async def script():
        night.serve()
        await night.invested()
        await night.stop()
        night.skip_to(back)
        night.exchange.failing = {("klines", B): failure, ("aggTrades", B): failure}
        night.serve()
        reply = await night.wait(lambda reply: set(reply.target_weights) <= {B})
        assert B in reply.unavailable
        await night.until(night.now + 5)
        night.exchange.failing.clear()
        await night.wait(lambda reply: not (reply.unavailable or reply.target_weights), 90)

    night.play(script)
    assert_all_was_sold(night, back + 60, [A, C])


def test_a_first_start_goes_on_without_a_coin_and_ranks_it_once_it_has_candles(store):
    night = Night(store, start=-500, fall=None, pace=SPARSE)

    async def script():
        night.exchange.failing["klines", B] = "500"
        night.serve()
        reply = await night.wait(lambda reply: reply.status == "ok")
        assert set(reply.target_weights) == {A, C, OUTSIDER}
        assert list(reply.unavailable) == [B]
        night.exchange.failing.clear()
        await night.wait(lambda reply: set(reply.target_weights) == set(MEMBERS), 120)

    night.play(script)


def test_while_no_coin_has_candles_nothing_is_decided_without_them(store):
    night = Night(store, start=-500, fall=None)

    async def script():
        night.exchange.failing = {("klines", coin): "500" for coin in night.trades}
        night.serve()
        await night.until(-430)
        assert {(reply.status, reply.decided) for reply in night.replies} == {("warming_up", False)}
        night.exchange.failing.clear()
        await night.invested()

    night.play(script)


def test_a_new_months_universe_is_chosen_though_one_pairs_candles_fail(store):
    """The service was down when the month's coins were due to be chosen."""
    night = Night(
        store, start=-2 * DAY / 1e9, fall=-400, midnight=parse_time("2025-04-01"), pace=SPARSE
    )

    async def script():
        night.serve()
        await night.invested()
        await night.stop()
        night.skip_to(30)
        night.exchange.failing["klines", OUTSIDER] = "500"
        night.serve()
        await night.wait(lambda reply: not reply.target_weights)

    night.play(script)
    assert night.published("sell", "trend").keys() == set(MEMBERS)
