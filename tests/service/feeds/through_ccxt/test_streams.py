"""ccxt's own classes following the stand-ins, through every fault that those know."""

import asyncio
import os
import random

import pytest

from pennant.service.feeds import open_feed
from pennant.service.feeds.protocol import FeedError
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, floor
from tests.service.feeds.through_ccxt.following import (
    NOW,
    each_venue,
    following,
    in_virtual_time,
    markets,
    opened,
    true_volumes,
    until,
)
from tests.standin.venues import Bitstamp, Bybit, Coinbase, Kraken, Kucoin, Market, Okx
from tests.standin.venues.market import Fill
from tests.standin.venues.venue import Refusal


def among(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


def sell_now(venue, coin="BTC"):
    """A fill that no other resembles."""
    fill = Fill(floor(venue.now, MILLISECOND) + 1234_000, 90.0, 1.0, False)
    venue.markets[coin].add([fill])
    return fill


@each_venue
@in_virtual_time
async def test_quiet_coins_keep_time_moving_and_cost_no_request(kind):
    coins = markets(60, 60, 60, future=0) | {"NEW": Market()}
    async with kind(coins) as venue, following(venue, NOW - 5 * MINUTE) as feed:
        asked, seen = len(venue.requests), len(feed.batches)
        await asyncio.sleep(100)
        assert (venue.requests[asked:], venue.dials) == ([], 1)
        assert max(venue.now - 100 * SECOND - b.until for b in feed.batches[seen:]) < 5 * SECOND
        assert venue.now - feed.last.until < 5 * SECOND
        assert not any(batch.unread or batch.problem for batch in feed.batches[seen:])
        await feed.assert_true()


@each_venue
@in_virtual_time
async def test_a_healthy_stream_needs_nothing_of_rest_and_repeats_count_once(kind):
    async with (
        kind(markets(1, 10, past=MINUTE, future=2 * MINUTE)) as venue,
        following(venue) as feed,
    ):
        venue.rest_down, asked = True, len(venue.requests)
        venue.repeats["BTC"] = 20
        await asyncio.sleep(40)
        await feed.assert_true()
        assert venue.requests[asked:] == []


@each_venue
@pytest.mark.parametrize("fault", ["drop", "silence"])
@in_virtual_time
async def test_what_a_broken_link_missed_is_refilled_once_and_in_order(kind, fault):
    async with kind(markets(2, 20)) as venue, following(venue) as feed:
        venue.stream_down = True
        getattr(venue, fault)()
        await until(lambda: len(feed.last.unread) == 2, seconds=12)
        fill = sell_now(venue)
        await until(lambda: feed.has_shown(fill), seconds=6)
        venue.stream_down = False
        await until(lambda: not feed.last.unread)
        await asyncio.sleep(10)
        await feed.assert_true()


@each_venue
@in_virtual_time
async def test_a_rate_limit_during_a_refill_neither_hides_nor_loses_the_streams_trades(kind):
    async with kind(markets(4, 20)) as venue, following(venue) as feed:
        venue.rate_limited = True
        venue.mute()
        await asyncio.sleep(1)
        venue.drop()
        for _ in range(3):
            await asyncio.sleep(10)
            fill = sell_now(venue)
            await until(lambda fill=fill: feed.has_shown(fill), seconds=0.5)
        assert venue.refused <= 7
        venue.rate_limited = False
        await feed.assert_true(in_order=False)


@among(Kraken, Coinbase)
@in_virtual_time
async def test_a_snapshot_mends_a_short_break_with_no_request(kind):
    async with kind(markets(2, 20)) as venue, following(venue) as feed:
        asked = len(venue.requests)
        sell_now(venue)
        venue.drop()
        await asyncio.sleep(10)
        await feed.assert_true()
        assert venue.requests[asked:] == []


@in_virtual_time
async def test_a_busy_coins_short_break_is_refilled_before_it_leaves_bybits_only_page():
    async with Bybit(markets(0.06, past=MINUTE, future=MINUTE)) as venue, following(venue) as feed:
        start, known = await feed.catch_up(), feed.lost
        venue.stream_down = True
        venue.drop()
        await asyncio.sleep(0.05)
        venue.stream_down = False
        await asyncio.sleep(5)
        end = await feed.catch_up()
        assert feed.volumes("BTCUSDT", start, end) == true_volumes(venue, "BTCUSDT", start, end)
        assert feed.lost == known


@each_venue
@in_virtual_time
async def test_an_outage_stalls_the_watermark_and_says_why_until_it_ends(kind):
    async with kind(markets(5, 20)) as venue, following(venue) as feed:
        venue.stream_down = venue.rest_down = True
        venue.drop()
        cut = venue.now
        await asyncio.sleep(30)
        assert feed.last.until <= cut < feed.last.now - 25 * SECOND
        assert f"cannot reach {kind.name}" in feed.last.problem
        assert venue.dials < 15
        venue.stream_down = venue.rest_down = False
        await feed.assert_true()
        await until(lambda: not feed.last.problem and not feed.last.unread)


@among(Kraken, Coinbase, Okx)
@in_virtual_time
async def test_ids_that_the_stream_skips_are_fetched(kind):
    async with kind(markets(0.3, past=MINUTE, future=MINUTE)) as venue, following(venue) as feed:
        venue.skips["BTC"] = 2
        await asyncio.sleep(10)
        await feed.assert_true()
        assert venue.dials == 1


@each_venue
@in_virtual_time
async def test_a_subscription_that_dies_on_a_live_socket_is_found_and_renewed(kind):
    async with kind(markets(2, 60)) as venue, following(venue) as feed:
        venue.mute()
        await until(lambda: venue.dials == 2, seconds=40)
        await asyncio.sleep(10)
        await feed.assert_true(in_order=False)


@among(Kraken, Okx)
@in_virtual_time
async def test_a_coin_that_comes_far_behind_the_others_is_still_delivered(kind):
    async with (
        kind(markets(1, 2, past=MINUTE, future=2 * MINUTE)) as venue,
        following(venue) as feed,
    ):
        venue.delays["ETH"] = 6 * SECOND
        await asyncio.sleep(30)
        del venue.delays["ETH"]
        await feed.assert_true(in_order=False)


@each_venue
@in_virtual_time
async def test_a_trade_dated_tomorrow_is_rejected_and_moves_nothing(kind):
    async with kind(markets(2, 20)) as venue, following(venue) as feed:
        sell_now(venue).misdated_by = DAY
        await asyncio.sleep(10)
        await feed.assert_true()
        assert sum(batch.rejected for batch in feed.batches) == 1
        assert feed.last.now <= venue.now


@in_virtual_time
async def test_trades_are_not_lost_when_it_is_our_clock_that_is_wrong():
    async with Okx(markets(2)) as venue, following(venue) as feed:
        venue.skew += 20 * SECOND
        await asyncio.sleep(15)
        assert venue.now - feed.ticks[-1].time < 5 * SECOND  # Not once our clock catches up.
        await feed.assert_true(in_order=False)


@in_virtual_time
async def test_unpriced_rows_are_set_aside_and_counted_once():
    rows = [(-5, 100, 1), (-4, 0, 1), (-3, 101, 1), (20, -5, 1), (21, 102, 0), (22, 103, 1)]
    market = Market(Fill(NOW + at * SECOND, price, size, True) for at, price, size in rows)
    async with Okx({"BTC": market}) as venue, following(venue) as feed:
        await asyncio.sleep(20)
        venue.drop()
        await asyncio.sleep(10)
        assert [tick.price for tick in feed.ticks] == [100, 101, 103]
        assert sum(batch.set_aside for batch in feed.batches) == 3


@among(Kraken, Coinbase, Okx)
@in_virtual_time
async def test_a_long_downtime_is_paged_through_with_every_fill_at_a_page_edge(kind):
    coins = markets(1, 400, past=30 * MINUTE, future=2 * MINUTE)
    async with kind(coins) as venue, following(venue, NOW - 20 * MINUTE) as feed:
        assert len(feed.ticks) > 1500
        await feed.assert_true()


@among(Bybit, Kucoin, Okx)
@in_virtual_time
async def test_what_is_beyond_an_exchanges_memory_is_reported_lost(kind, monkeypatch):
    monkeypatch.setattr("pennant.service.feeds.through_ccxt.past._MOST_PAGES_BACK", 2)
    since = NOW - 20 * MINUTE
    async with (
        kind(markets(1, 200, past=HOUR, future=MINUTE)) as venue,
        following(venue, since) as feed,
    ):
        end = await feed.catch_up()
        [(symbol, start, resumed)] = feed.lost
        assert (symbol, start) == ("BTCUSDT", since)
        assert resumed == next(t.time for t in feed.ticks if t.symbol == symbol) + MILLISECOND
        assert feed.volumes(symbol, resumed, end) == true_volumes(venue, symbol, resumed, end)
        assert feed.volumes("ETHUSDT", 0, end) == true_volumes(venue, "ETHUSDT", since, end)


@in_virtual_time
async def test_a_second_too_crowded_for_coinbases_page_is_all_that_is_lost():
    since, crowded = NOW - 2 * MINUTE, NOW - MINUTE
    coins = markets(2, past=10 * MINUTE)
    coins["BTC"].add(Fill(crowded + i * 5 * MILLISECOND, 100, 1, True) for i in range(150))
    async with Coinbase(coins) as venue, following(venue, since) as feed:
        [(symbol, start, end)] = feed.lost
        assert crowded == start < end < crowded + SECOND
        assert feed.volumes(symbol, 0, start) == true_volumes(venue, symbol, since, start)


@in_virtual_time
async def test_past_trades_that_are_refused_are_reported_lost_and_not_asked_for_for_ever():
    class Forgetful(Okx):
        def _trades(self, query, history):
            if history:
                raise Refusal(400, {"code": "51000", "msg": "Parameter after error", "data": []})
            return super()._trades(query, history)

    since = NOW - 20 * MINUTE
    async with Forgetful(markets(1, past=HOUR)) as venue, following(venue, since) as feed:
        assert feed.lost == [("BTCUSDT", since, feed.ticks[0].time + MILLISECOND)]
        assert venue.requests.count("/api/v5/market/history-trades") == 1


@each_venue
@in_virtual_time
async def test_one_order_of_more_fills_than_rest_holds_comes_whole_from_the_stream(kind):
    async with kind(markets(5)) as venue, following(venue) as feed:
        asked, moment = len(venue.requests), venue.now + SECOND
        venue.markets["BTC"].add(Fill(moment, 100 - i // 9 / 100, 0.1, False) for i in range(1100))
        await asyncio.sleep(10)
        await feed.assert_true()
        assert venue.requests[asked:] == []


@each_venue
@in_virtual_time
async def test_rest_and_the_stream_give_the_same_ticks_so_a_restart_stores_none_twice(kind):
    async with kind(markets(3)) as venue:
        async with following(venue) as first:
            await asyncio.sleep(15)
            end = await first.catch_up()
        async with following(venue) as second, opened(venue) as feed:
            latest = await feed.latest_trades("BTCUSDT")
    streamed = [tick for tick in first.ticks if tick.time < end]
    assert len(streamed) > 8
    assert second.ticks[: len(streamed)] == streamed
    assert [tick for tick in latest if first.since <= tick.time < end] == streamed


@in_virtual_time
async def test_what_waits_behind_a_gap_is_bounded_and_fetched_later(monkeypatch):
    monkeypatch.setattr("pennant.service.feeds.through_ccxt.lane.MOST_WAITING", 10)
    async with Okx(markets(0.5, past=MINUTE, future=2 * MINUTE)) as venue, following(venue) as feed:
        venue.rest_down, venue.skips["BTC"] = True, 1
        await asyncio.sleep(20)
        venue.rest_down = False
        await feed.assert_true(in_order=False)


@each_venue
@in_virtual_time
async def test_a_delisted_coin_drops_out_and_the_rest_go_on(kind):
    async with kind(markets(3, 20, 20)) as venue, following(venue) as feed:
        venue.delisted.add("ETH")
        venue.drop()
        await until(lambda: feed.last.dropped, seconds=15)
        await asyncio.sleep(15)
        assert list(feed.last.dropped) == ["ETHUSDT"]
        assert "no longer trades ETHUSDT" in feed.last.dropped["ETHUSDT"]
        await feed.assert_true(["BTCUSDT", "SOLUSDT"])
        assert (feed.last.unread, venue.dials) == ({}, 2)


@in_virtual_time
async def test_a_coin_that_is_delisted_on_an_unbroken_link_drops_out_too():
    async with Kraken(markets(3, 2)) as venue, following(venue) as feed:
        venue.delisted.add("ETH")
        await until(lambda: feed.last.dropped, seconds=60)
        await feed.assert_true(["BTCUSDT"])


@each_venue
@in_virtual_time
async def test_a_refused_subscription_is_unread_polled_and_asked_for_again(kind):
    async with kind(markets(3, 5)) as venue:
        venue.barred.add("ETH")
        async with following(venue) as feed:
            assert list(feed.last.unread) == ["ETHUSDT"]
            venue.barred.clear()
            await until(lambda: venue.dials == 2 and not feed.last.unread)
            await feed.assert_true()


@in_virtual_time
async def test_kucoin_gets_a_new_token_when_the_old_one_is_no_good():
    async with Kucoin(markets(3)) as venue, following(venue) as feed:
        venue.tokens.clear()
        venue.drop()
        await asyncio.sleep(10)
        assert (len(venue.tokens), feed.last.unread) == (1, {})
        await feed.assert_true()


@in_virtual_time
async def test_kucoin_goes_back_to_its_old_token_while_rest_gives_no_new_one():
    async with Kucoin(markets(3)) as venue, following(venue) as feed:
        venue.rate_limited = venue.stream_down = True
        venue.drop()
        await asyncio.sleep(1)
        venue.stream_down = False
        await until(lambda: not feed.last.unread, seconds=5)


@in_virtual_time
async def test_the_stream_url_of_the_settings_outranks_the_one_that_kucoin_hands_out():
    async with Kucoin(markets(3)) as venue, Kucoin({}) as other:
        venue.endpoint = other.host
        async with following(venue) as feed:
            await feed.assert_true()
        assert (venue.dials, other.dials) == (1, 0)


@among(Okx, Bybit, Kucoin)
@in_virtual_time
async def test_a_symbol_may_be_in_any_script(kind):
    coins = dict(zip(("币安人生", "龙虾"), markets(3, 5).values(), strict=True))
    async with kind(coins) as venue, following(venue) as feed:
        await feed.assert_true()


@in_virtual_time
async def test_an_exchange_with_no_clock_is_timed_by_its_replies():
    async with Bitstamp(markets(3, past=2 * HOUR, future=HOUR)) as venue:
        venue.skew = 5 * MINUTE
        async with following(venue, NOW) as feed:
            assert 0 <= venue.now - feed.last.now < 2 * SECOND
            await asyncio.sleep(10)
            venue.drop()
            await asyncio.sleep(10)
            end = floor(await feed.catch_up(), SECOND)
            truth = true_volumes(venue, "BTCUSDT", NOW, end)
            assert feed.volumes("BTCUSDT", 0, end).total() == truth.total()


@in_virtual_time
async def test_bybits_geo_block_is_named_and_not_retried():
    async with Bybit(markets(3)) as venue:
        venue.answer_all = Bybit.GEO_BLOCK
        with pytest.raises(FeedError, match=r"not serve this country.*403.*feed\.exchange"):
            async with opened(venue):
                pass
        assert len(venue.requests) == 1


@in_virtual_time
async def test_bybits_ban_is_sat_out_and_is_not_called_a_geo_block():
    async with Bybit(markets(30)) as venue, following(venue) as feed:
        venue.answer_all = Bybit.BAN
        venue.drop()
        await until(lambda: "for 600s (HTTP 403)" in (feed.last.problem or ""))
        venue.answer_all, asked = None, len(venue.requests)
        await asyncio.sleep(60)
        assert (venue.requests[asked:], feed.last.unread) == ([], {})


@pytest.mark.parametrize("answer", [Bybit.GEO_BLOCK, (451, "Unavailable")], ids=["403", "451"])
@in_virtual_time
async def test_a_geo_block_that_begins_later_is_final_once_the_stream_is_gone(answer):
    async with Bybit(markets(2, future=10 * SECOND)) as venue:
        with pytest.raises(FeedError, match="does not serve this country"):
            async with following(venue) as feed:
                venue.answer_all, asked = answer, len(venue.requests)
                await until(lambda: len(venue.requests) > asked)
                fill = sell_now(venue)
                await until(lambda: feed.has_shown(fill), seconds=1)
                venue.drop()
                await asyncio.sleep(60)
        assert venue.dials > 1


@pytest.mark.parametrize("name", ["bitfinex", "cryptocom", "gemini"])
@in_virtual_time
async def test_no_exchange_is_refused_for_lacking_a_clock(name):
    async with Bitstamp({}) as venue:
        await open_feed(venue.settings(exchange=name)).close()


@each_venue
@pytest.mark.parametrize("seed", range(int(os.environ.get("PENNANT_SEEDS", 1))))
@in_virtual_time
async def test_faults_at_random_lose_no_fill_in_silence_and_count_none_twice(kind, seed):
    rng = random.Random(seed)
    async with kind(markets(2, 8, 60)) as venue, following(venue) as feed:
        for _ in range(15):
            venue.rate_limited, venue.stream_down = rng.random() < 0.3, rng.random() < 0.2
            venue.rest_down = rng.random() < 0.15
            venue.repeats[rng.choice(list(venue.markets))] += 2
            rng.choice([venue.drop, venue.drop, venue.silence, venue.mute, list])()
            await asyncio.sleep(rng.expovariate(1 / 4))
        venue.rate_limited = venue.stream_down = venue.rest_down = False
        venue.drop()
        await asyncio.sleep(5)
        end = await feed.catch_up()
    for symbol in venue.symbols:
        ours, true = feed.volumes(symbol, 0, end), true_volumes(venue, symbol, feed.since, end)
        lost = [range(start, stop) for coin, start, stop in feed.lost if coin == symbol]
        assert not ours - true
        assert all(any(moment in span for span in lost) for moment, *_ in true - ours)
        assert not lost or kind in (Bybit, Kucoin)
