"""Warm-up and `pennant download` against the stand-in."""

import asyncio
import re
import subprocess
import sys

import pandas as pd
import pytest

from pennant.service.cli import main
from pennant.service.feeds import open_feed
from pennant.service.feeds.download import download, fetch_missing
from pennant.service.feeds.history import fill_candles
from pennant.service.feeds.protocol import FeedError
from pennant.service.progress import silent
from pennant.service.store import IMPORTED, Store
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.settings import Settings
from pennant.strategy.times import DAY, HOUR, MINUTE, SECOND, parse_time
from tests.service.feeds.following import (
    START,
    SYMBOLS,
    assert_bars_are_true,
    at,
    both_feeds,
    needs_ccxt,
    two_coins,
)
from tests.standin import StandIn, random_ticks

# Across the new year, when the archive went from milliseconds to microseconds.
LISTED, JANUARY_10 = parse_time("2024-12-10"), parse_time("2025-01-10")
THRESHOLD = [Strategy.of(Settings())]
NOT_IN_CCXT_CANDLES = ("vwap", "trades", "signed_volume")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def exchange():
    with StandIn(two_coins(2 * DAY, 5000), now=START + DAY + 30 * SECOND) as exchange:
        yield exchange


@pytest.fixture
def winter():
    ticks = {"BTCUSDT": random_ticks(LISTED, JANUARY_10 + DAY, 10_000)}
    with StandIn(ticks, now=JANUARY_10 + HOUR) as exchange:
        yield exchange


def warm_up(exchange, store, start, end, progress=silent, /, **changes):
    async def run():
        feed, symbols = open_feed(exchange.settings(**changes)), sorted(exchange.markets)
        try:
            await feed.open(symbols)
            exchange.requests.clear()
            await fill_candles(feed, store, symbols, start, end, progress)
        finally:
            await feed.close()

    asyncio.run(run())


def fetch(exchange, store, start, end, ticks=False, progress=silent, **changes):
    symbols, settings = sorted(exchange.markets), exchange.settings(**changes)
    download(settings, store, symbols, start, end, ticks=ticks, progress=progress)


def zips(exchange):
    paths = [path for path, _ in exchange.requests]
    return [date for path in paths for date in re.findall(r"(\d{4}[-\d]+)\.zip$", path)]


def rest_pages(exchange):
    return [query for _, query in exchange.requests if query.get("limit") == "1000"]


def assert_true(exchange, store, start, end, ticks):
    for symbol in exchange.markets:
        assert_bars_are_true(store, exchange, symbol, start, end)
        assert store.missing(symbol, start, end, ticks) == []
        if ticks:
            truth = exchange.ticks(symbol, start, end)
            stored = store.ticks(symbol, start, end)[truth.columns]
            pd.testing.assert_frame_equal(stored, truth, check_dtype=False, check_exact=True)
    assert exchange.violations == []


@both_feeds
def test_the_forming_kline_is_neither_stored_nor_counted_as_covered(exchange, store, name):
    closed = START + DAY
    without = NOT_IN_CCXT_CANDLES if name != "binance" else ()
    warm_up(exchange, store, START, closed + HOUR, exchange=name)
    assert {series.last for series in store.series()} == {closed}
    assert store.missing("BTCUSDT", START + HOUR, closed + HOUR) == [(closed, closed + HOUR)]
    assert store.bars("BTCUSDT", MINUTE, START, closed)[list(without)].isna().all(axis=None)

    exchange.clock.advance(HOUR)
    warm_up(exchange, store, START, closed + HOUR, exchange=name)
    for symbol in SYMBOLS:
        assert_bars_are_true(store, exchange, symbol, START, closed + HOUR, without)


@both_feeds
def test_a_feed_gives_a_kline_only_once_it_has_closed_and_rest_has_caught_up(name):
    async def volumes(exchange):
        feed = open_feed(exchange.settings(exchange=name, margin="400ms"))
        await feed.open(["BTCUSDT"])
        exchange.clock.run()
        pages = [page async for page in feed.candles("BTCUSDT", START, START + MINUTE + 1)]
        await feed.close()
        return pd.concat(pages)["volume"].tolist()

    with StandIn({"BTCUSDT": at(1, 59.999, 60)}, now=START + MINUTE) as exchange:
        exchange.rest_lag = SECOND // 3
        assert asyncio.run(volumes(exchange)) == [2]


def test_only_what_the_store_lacks_is_fetched_and_progress_ends_at_one(exchange, store):
    warm_up(exchange, store, START, START + 10 * HOUR)
    seen = []
    warm_up(exchange, store, START, START + DAY, lambda _, done: seen.append(done))
    assert {int(query["startTime"]) * 10**6 for query in rest_pages(exchange)} == {
        START + 10 * HOUR
    }
    assert seen == sorted(seen) and seen[-1] == 1
    warm_up(exchange, store, START, START + DAY)
    assert not exchange.requests
    assert_true(exchange, store, START, START + DAY, ticks=False)


def test_a_halt_and_the_time_before_a_listing_have_no_bars_and_are_not_asked_for_twice(store):
    halt = (START + 5 * HOUR, START + 8 * HOUR)
    with StandIn(two_coins(2 * DAY), now=START + 2 * DAY, halts=[halt]) as exchange:
        fetch(exchange, store, START - 900 * DAY, START + DAY)
        assert len(exchange.requests) < 30
        assert store.bars("BTCUSDT", MINUTE, *halt).empty
        assert_true(exchange, store, START - 900 * DAY, START + DAY, ticks=False)


@needs_ccxt
def test_an_exchange_with_little_history_gives_what_it_has_and_claims_no_more(exchange, store):
    exchange.kline_depth = 720
    warm_up(exchange, store, START - 100 * DAY, START + DAY, exchange="ccxt:binance")
    first = START + DAY - 719 * MINUTE
    assert store.missing("BTCUSDT", START, START + DAY) == [(START, first)]
    assert_bars_are_true(store, exchange, "BTCUSDT", first, START + DAY, NOT_IN_CCXT_CANDLES)


@pytest.mark.parametrize("ticks", [False, True])
def test_a_download_takes_monthly_files_then_daily_files_then_rest(winter, store, ticks):
    winter.archive.headers = ticks
    fetch(winter, store, LISTED, JANUARY_10 + DAY, ticks)
    assert sorted(zips(winter)) == ["2024-12", *(f"2025-01-0{day}" for day in range(1, 9))]
    assert len(rest_pages(winter)) == 2
    assert_true(winter, store, LISTED, JANUARY_10 + HOUR, ticks)
    assert store.missing("BTCUSDT", JANUARY_10, JANUARY_10 + DAY) == [
        (JANUARY_10 + HOUR, JANUARY_10 + DAY)
    ]


@pytest.mark.parametrize("ticks", [False, True])
def test_bad_checksums_and_truncated_or_absent_files_cost_no_row(winter, store, ticks, caplog):
    winter.archive.corrupt.add("2025-01-02")
    winter.archive.truncated |= {"2024-12.zip", "2025-01-03"}
    winter.archive.absent.add("2025-01-01")
    start, end = LISTED + DAY, parse_time("2025-01-04")
    fetch(winter, store, start, end, ticks)
    assert "2025-01-02.zip is damaged (its checksum does not match)" in caplog.text
    assert "2024-12-25" in zips(winter)
    assert_true(winter, store, start, end, ticks)


def test_a_warm_up_does_not_depend_on_the_archive(winter, store):
    with StandIn({"BTCUSDT": at(1)}, now=START) as dead:
        dead.offline = True
        start = LISTED + 18 * DAY
        warm_up(winter, store, start, start + 5 * DAY, archive_url=dead.values()["archive_url"])
        assert dead.requests
    assert_true(winter, store, start, start + 5 * DAY, ticks=False)


def test_binances_own_archive_is_not_read_for_another_market(winter, store, monkeypatch):
    monkeypatch.setattr("pennant.service.feeds.sources._BINANCE_HOSTS", {"localhost"})
    official = winter.values()["archive_url"].replace("127.0.0.1", "localhost")
    fetch(winter, store, LISTED + DAY, LISTED + 2 * DAY, archive_url=official)
    assert zips(winter) == []
    assert_true(winter, store, LISTED + DAY, LISTED + 2 * DAY, ticks=False)


def test_downloaded_trades_that_share_a_millisecond_at_a_page_edge_all_arrive(store):
    crowded = at(*(index // 7 for index in range(2500)), price=[0] + [100] * 2499)
    with StandIn({"BTCUSDT": crowded}, now=START + HOUR) as exchange:
        fetch(exchange, store, START, START + HOUR, ticks=True)
        assert_true(exchange, store, START, START + HOUR, ticks=True)


@pytest.mark.parametrize("status", [429, 503])
def test_a_download_outlasts_a_refusal_and_keeps_to_retry_after(exchange, store, status):
    exchange.refuse(status, endpoint="klines")
    fetch(exchange, store, START, START + DAY)
    assert_true(exchange, store, START, START + DAY, ticks=False)


def test_a_long_ban_ends_a_download_instead_of_hanging_it(exchange, store):
    exchange.refuse(418, retry_after=3600, endpoint="klines")
    with pytest.raises(FeedError, match=r"for 3600s.*run the command again"):
        fetch(exchange, store, START, START + DAY)


def test_an_interrupted_download_resumes_where_it_stopped(winter, store):
    def cut_the_link(stage, done):
        winter.offline = done > 0.5

    start, end = parse_time("2025-01-01"), parse_time("2025-01-07")
    with pytest.raises(FeedError, match="run the command again"):
        fetch(winter, store, start, end, True, cut_the_link, max_backoff="10ms")
    winter.offline = False
    winter.requests.clear()
    fetch(winter, store, start, end, ticks=True)
    assert zips(winter) == ["2025-01-05", "2025-01-06"]
    assert_true(winter, store, start, end, ticks=True)


def test_imported_files_are_added_to_only_if_they_are_the_same_market(exchange, tmp_path):
    same, other = Store(tmp_path / "same"), Store(tmp_path / "other")
    ticks = exchange.ticks("BTCUSDT", START, START + HOUR)
    same.add_ticks({"BTCUSDT": ticks}, IMPORTED)
    other.add_ticks({"BTCUSDT": ticks.assign(price=ticks["price"] * 1.05)}, IMPORTED)
    warm_up(exchange, same, START + 20 * HOUR, START + DAY)
    assert_true(exchange, same, START + 20 * HOUR, START + DAY, ticks=False)
    with pytest.raises(PennantError, match="another market"):
        warm_up(exchange, other, START + 20 * HOUR, START + DAY)


def test_a_backtest_fetches_only_for_series_from_this_exchange(store):
    names = ("AUSDT", "BUSDT", "CUSDT", "DUSDT")
    ticks = dict.fromkeys(names, random_ticks(START, START + DAY, 2000))
    with StandIn(ticks, now=START + DAY) as exchange:
        for name, source in zip(names, (exchange.source, IMPORTED, "kraken"), strict=False):
            store.add_ticks({name: exchange.ticks(name, START, START + HOUR)}, source)
        fetch_missing(exchange.settings(), store, THRESHOLD, names, START, START + DAY, silent)
        assert {query.get("symbol") for _, query in exchange.requests} == {None, "AUSDT"}
        assert_bars_are_true(store, exchange, "AUSDT", START, START + DAY)

        exchange.requests.clear()
        fetch_missing(exchange.settings(), store, THRESHOLD, names, START, START + DAY, silent)
        assert not exchange.requests


def test_a_backtest_goes_on_with_what_is_stored_when_offline(exchange, store, caplog):
    fetch(exchange, store, START, START + HOUR)
    exchange.offline = True
    fetch_missing(exchange.settings(), store, THRESHOLD, SYMBOLS, START, START + DAY, silent)
    assert "Using only what is stored of BTCUSDT, ETHUSDT: cannot reach" in caplog.text


def test_a_backtest_with_nothing_to_fetch_loads_no_network_library():
    script = (
        "import sys, pathlib; from pennant.service.feeds import download as d\n"
        "d.fetch_missing(d.FeedSettings(), d.Store(pathlib.Path()), [], ['BTCUSDT'], 0, 9, print)\n"
        "print({'httpx', 'websockets', 'ccxt'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def command(exchange, *words):
    return main(["download", "--data", "store", *exchange.arguments(), *words])


def test_the_command_gives_the_terms_and_says_what_is_stored(exchange, store, capsys):
    words = ["--symbols", "btc/usdt", "--start", "2025-03-03T01:00", "--end", "2025-03-05"]
    assert command(exchange, *words) == 0
    out, err = capsys.readouterr()
    assert "non-commercial" in err
    assert out.splitlines() == [
        "BTCUSDT: the store has 1,380 candles and 0 ticks, "
        "from 2025-03-03T01:00:00Z to 2025-03-04T00:00:00Z",
        "  not to be had from the exchange: 2025-03-04T00:00:00Z to 2025-03-05T00:00:00Z",
    ]
    assert_bars_are_true(store, exchange, "BTCUSDT", START + HOUR, START + DAY)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--start 2025-03-04 --end 2025-03-03", "reversed"),
        ("--start 2025-04-01 --end 2025-04-02 --symbols BTCUSDT", "give an earlier start"),
        ("--start 2025-03-03 --end 2025-03-04", "no spot market called BNBUSDT, SOLUSDT, XRPUSDT"),
        pytest.param(
            "--start 2025-03-03 --end 2025-03-04 --symbols BTCUSDT --ticks "
            "--set feed.exchange=ccxt:binance",
            "leave out --ticks",
            marks=needs_ccxt,
        ),
    ],
)
def test_the_command_explains_what_it_cannot_do(exchange, store, capsys, words, message):
    assert command(exchange, *words.split()) == 1
    assert message in capsys.readouterr().err
    assert store.series() == []


def test_another_exchanges_series_is_refused_before_any_request(exchange, store):
    store.add_ticks({"BTCUSDT": at(1)}, "kraken")
    with pytest.raises(PennantError, match=r"comes from kraken.*another --data"):
        fetch(exchange, store, START, START + DAY)
    assert not exchange.requests
