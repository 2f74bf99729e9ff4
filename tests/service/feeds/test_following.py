"""The Binance feed against the stand-in, over real sockets."""

import asyncio

import pandas as pd
import pytest

from pennant.service.feeds import open_feed
from pennant.service.feeds.merge import ROOM
from pennant.service.feeds.protocol import FeedError
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND
from tests.service.feeds.following import (
    START,
    at,
    following,
    live,
    two_coins,
)
from tests.standin import StandIn, random_ticks

END = START + 10 * MINUTE


@pytest.fixture
def exchange():
    with StandIn(two_coins(), now=START + MINUTE) as exchange:
        yield exchange


def test_trades_missed_in_a_drop_or_a_shutdown_are_refilled_in_order(exchange, tmp_path):
    with live(exchange) as feed:
        for fault in (exchange.drop, exchange.shutdown):
            exchange.mute()
            exchange.clock.advance(2 * MINUTE)
            fault()
            feed.reach(exchange.clock.now)
        feed.assert_true_until(END, tmp_path)
        feed.assert_watermark_was_honest()


def test_a_shutdown_notice_is_acted_on_without_waiting_for_silence(exchange):
    with live(exchange, silence="1h") as feed:
        exchange.shutdown()
        feed.wait_for(lambda: exchange.dials == 2)


def test_ids_that_the_stream_skips_are_fetched_and_repeats_count_once(exchange, tmp_path):
    with live(exchange) as feed:
        exchange.skip("BTCUSDT", 7)
        exchange.repeat("BTCUSDT", 20)
        exchange.repeat("ETHUSDT", 5)
        feed.assert_true_until(END, tmp_path)
        feed.assert_watermark_was_honest()


def test_the_watermark_waits_at_a_gap_that_rest_cannot_fill_yet(exchange, tmp_path):
    with live(exchange) as feed:
        first_missing = exchange.ticks("BTCUSDT", exchange.clock.now + 1)["time"][0].value
        exchange.rest_lag = DAY
        exchange.skip("BTCUSDT", 3)
        exchange.clock.set(END)
        exchange.requests.clear()
        feed.wait_for(lambda: sum(q.get("limit") == "1000" for _, q in list(exchange.requests)) > 2)
        assert feed.until <= first_missing
        exchange.rest_lag = 0
        feed.assert_true_until(END, tmp_path)
        feed.assert_watermark_was_honest()


def test_trades_that_share_a_millisecond_across_a_page_edge_all_arrive(tmp_path):
    # Seven to a millisecond, so that pages of 500 and of 1,000 both end inside one.
    crowded = at(*(index // 7 for index in range(1300)))
    crowded["size"] = range(1, 1301)
    with (
        StandIn({"BTCUSDT": crowded}, now=END) as exchange,
        following(exchange) as feed,
    ):
        feed.assert_true_until(END, tmp_path)


def test_time_passes_through_a_halt_with_no_bars_made_up(tmp_path):
    halt = (START + 2 * MINUTE, START + 6 * MINUTE)
    with (
        StandIn(two_coins(), now=START + MINUTE, halts=[halt]) as exchange,
        live(exchange) as feed,
    ):
        feed.reach(START + 5 * MINUTE, beyond=feed.settings.margin)
        assert feed.until == START + 5 * MINUTE
        assert feed.ticks[-1].time < halt[0]
        feed.assert_true_until(END, tmp_path)
        assert not feed.problems


@pytest.mark.parametrize("status", [429, 418])
def test_a_refill_sits_out_retry_after_and_says_why(status, tmp_path):
    with StandIn(two_coins(), now=END) as exchange:
        exchange.refuse(status, retry_after=1, endpoint="aggTrades")
        with following(exchange) as feed:
            feed.assert_true_until(END, tmp_path)
            assert f"for 1s (HTTP {status})" in feed.problems
            assert feed.batches[-1].problem is None


def test_a_geo_block_that_begins_later_is_final(exchange):
    with live(exchange) as feed:
        exchange.blocked = True
        exchange.drop()
        with pytest.raises(FeedError, match=r"451.*feed\.exchange"):
            feed.wait_for(lambda: False)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("silence", "silent for 1s"),
        ("mute", "holding trades back"),
    ],
)
def test_the_watermark_never_passes_trades_that_a_link_withholds(
    exchange, fault, problem, tmp_path, caplog
):
    with live(exchange, silence="1s") as feed:
        getattr(exchange, fault)()
        feed.assert_true_until(END, tmp_path)
        feed.assert_watermark_was_honest()
        assert problem in caplog.text


def test_a_trade_that_the_stream_drops_is_found_though_no_later_id_shows_it(tmp_path):
    ticks = {"BTCUSDT": random_ticks(START, START + HOUR, 200_000), "ETHUSDT": at(1, 100)}
    with StandIn(ticks, now=START + 2 * SECOND) as exchange, live(exchange) as feed:
        exchange.skip("ETHUSDT", 1)
        exchange.clock.set(START + 2 * MINUTE)
        exchange.clock.run()
        feed.wait_for(lambda: sum(tick.symbol == "ETHUSDT" for tick in feed.ticks) == 2)


def test_an_outage_gives_empty_batches_with_a_problem_until_it_ends(exchange, tmp_path):
    with live(exchange) as feed:
        exchange.offline = True
        feed.wait_for(lambda: feed.batches[-1].problem)
        stalled, seen = feed.until, len(feed.batches)
        exchange.clock.set(END)
        feed.wait_for(lambda: len(feed.batches) > seen + 3)
        for batch in feed.batches[seen:]:
            assert (batch.ticks, batch.until) == ([], stalled)
            assert batch.problem
        assert feed.batches[-1].now > feed.batches[seen].now
        exchange.offline = False
        feed.assert_true_until(END, tmp_path)
        feed.assert_watermark_was_honest()
        feed.wait_for(lambda: feed.batches[-1].problem is None)


def test_the_latest_trades_come_by_rest_oldest_first():
    async def latest(feed):
        try:
            return await feed.latest_trades("BTCUSDT")
        finally:
            await feed.close()

    with StandIn({"BTCUSDT": at(1, 2, 3, 700)}, now=END) as exchange:
        ticks = asyncio.run(latest(open_feed(exchange.settings())))
    assert [tick.id for tick in ticks] == [1, 2, 3]


def test_voided_and_unpriced_rows_are_set_aside_and_counted(tmp_path):
    prices = [100, 0, -1, 101, 0, -5, float("nan"), 102]
    ticks = {"BTCUSDT": at(1, 2, 3, 4, 100, 101, 102, 103, price=prices)}
    with StandIn(ticks, now=START + 5 * SECOND) as exchange, live(exchange) as feed:
        feed.assert_true_until(END, tmp_path)
        assert [tick.price for tick in feed.ticks] == [100, 101, 102]
        assert sum(batch.set_aside for batch in feed.batches) == 5


def test_trades_that_the_exchange_no_longer_has_are_reported_as_a_gap():
    with StandIn({"BTCUSDT": at(1, 2, 3, 4, 5)}, now=END) as exchange:
        exchange.forget("BTCUSDT", [3, 4])
        with following(exchange, START + 2 * SECOND) as feed:
            feed.reach(END)
    assert [tick.id for tick in feed.ticks] == [2, 5]
    gaps = [span for batch in feed.batches for span in batch.lost.values()]
    assert gaps == [(START + 2 * SECOND, START + 5 * SECOND + MILLISECOND)]


def test_a_trade_that_is_late_within_the_window_comes_out_in_its_place():
    ticks = {"BTCUSDT": at(1, 100, 101), "ETHUSDT": at(1, 100, 102)}
    with (
        StandIn(ticks, now=START + 2 * SECOND) as exchange,
        following(exchange, reorder_window="500ms", heartbeat="1h", silence="4h") as feed,
    ):
        feed.wait_for(lambda: len(feed.ticks) == 2)
        exchange.delay("BTCUSDT", 0.02)
        exchange.clock.set(START + 102 * SECOND)
        feed.wait_for(lambda: len(feed.ticks) == 6)
    assert feed.ticks == sorted(feed.ticks)


def test_a_long_refill_comes_merged_and_in_bounded_batches(tmp_path):
    end = START + 6 * HOUR
    with StandIn(two_coins(7 * HOUR, 40_000), now=end) as exchange:
        exchange.clock.run(speed=600, until=end + 30 * MINUTE)
        with following(exchange) as feed:
            feed.assert_true_until(end + 30 * MINUTE, tmp_path)
    feed.assert_watermark_was_honest()
    assert max(len(batch.ticks) for batch in feed.batches) < 4 * ROOM
    first = next(batch for batch in feed.batches if batch.ticks)
    assert first.now - first.until > 3 * HOUR


def test_a_day_in_one_jump_comes_down_the_stream_whole(tmp_path):
    with StandIn(two_coins(DAY + HOUR, 12_000), now=START) as exchange, live(exchange) as feed:
        feed.assert_true_until(START + DAY, tmp_path)
        feed.assert_watermark_was_honest()


def test_pings_are_answered_so_a_quiet_link_stays_up():
    with StandIn({"BTCUSDT": at(1)}, now=START, ping_interval=0.15) as exchange:
        with live(exchange) as feed:
            exchange.clock.run()
            goal = exchange.clock.now + 800 * MILLISECOND
            feed.wait_for(lambda: feed.until > goal)
        assert exchange.dials == 1


def test_real_ticks_come_through_unchanged(real_data, tmp_path):
    trades = pd.read_feather(real_data / "formats/freqtrade/XRP_ETH-trades.feather")
    ticks = pd.DataFrame(
        {
            "time": pd.to_datetime(trades["timestamp"], unit="ms", utc=True),
            "price": trades["price"],
            "size": trades["amount"],
            "side": trades["side"].map({"buy": 1, "sell": -1}).astype(int),
            "id": trades["id"].astype(int),
        }
    )
    start, end = ticks["time"].iloc[0].floor("min").value, ticks["time"].iloc[-1].ceil("min").value
    with StandIn({"XRPETH": ticks}, now=start + DAY) as exchange:
        with live(exchange, since=start) as feed:
            feed.assert_true_until(end, tmp_path)
        assert [tick.id for tick in feed.ticks] == ticks["id"].tolist()
