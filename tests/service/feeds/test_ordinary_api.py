"""`feed.api: ordinary`, with Binance's hosts diverted to the stand-in."""

import asyncio
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import websockets

from pennant.service.checkup.exchange import try_exchange
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.service.store import Store
from pennant.strategy.errors import PennantError
from pennant.strategy.times import DAY, HOUR, MINUTE, parse_time
from tests.service.feeds.ranked import DEATH, FIRST, NOW, SMALL, ranked_exchange
from tests.service.live.harness import EAGER, Running, as_options, wait_for
from tests.service.live.test_live import buy, exchange_with
from tests.service.test_check import COIN, SHORT_MEMORY, THRESHOLD_ALONE, binance

ORDINARY = "feed.api=ordinary"
RANGE = ["--start", "2024-02-01", "--end", "2024-04-20"]


@pytest.fixture
def divert(monkeypatch, tmp_path):
    """Sends every request and dial to a stand-in, and gives the hosts that they were meant for."""
    monkeypatch.chdir(tmp_path)
    hosts, send = set(), httpx.AsyncClient.send

    def to(exchange):
        rest, stream = (urlsplit(exchange.values()[key]) for key in ("rest_url", "stream_url"))

        def diverted_send(client, request, **options):
            hosts.add(request.url.host)
            path = request.url.path.removeprefix("/data.binance.vision") or "/"
            request.url = httpx.URL(rest.geturl(), path=path, query=request.url.query)
            return send(client, request, **options)

        def diverted_dial(url, **options):
            hosts.add((parts := urlsplit(url)).hostname)
            url = parts._replace(scheme="ws", netloc=stream.netloc).geturl()
            return websockets.connect(url, **options)

        monkeypatch.setattr(httpx.AsyncClient, "send", diverted_send)
        monkeypatch.setattr("pennant.service.feeds.binance.stream.connect", diverted_dial)
        return hosts

    return to


@pytest.fixture
def exchange():
    with ranked_exchange() as exchange:
        yield exchange
        assert exchange.violations == []


def pennant(*words, settings=()):
    return main([*words, "--data", "store", *as_options([*SMALL, *settings])])


def test_one_line_in_a_written_config_fetches_the_same_market_by_rest_alone(
    exchange, divert, capsys
):
    hosts, config = divert(exchange), Path("config.yaml")
    assert main(["init"]) == 0
    config.write_text(config.read_text().replace("  api: public-data\n", "  api: ordinary\n"))
    week = "--start", "2024-05-01", "--end", "2024-05-08", "--symbols", "BTCUSDT"
    for words in (["--top", "2", *RANGE], week, [*week, "--ticks"]):
        assert pennant("download", *words) == 0
    assert hosts == {"api.binance.com"}
    said, store = capsys.readouterr(), Store(Path("store"))
    assert "1 stopped trading (DEADUSDT)" in said.out and "no longer lists are missing" in said.out
    assert "Check that binance's terms allow" in said.err and "non-commercial" not in said.err
    stored, start = {one.symbol: one for one in store.series()}, parse_time("2024-05-01")
    assert {one.source for one in stored.values()} == {"binance"}
    assert stored["BTCUSDT"].ticks == len(exchange.ticks("BTCUSDT", start, start + 7 * DAY))
    assert store.missing("BTCUSDT", start, start + 7 * DAY, bar=MINUTE) == []


def test_what_the_ordinary_api_lacks_can_still_be_had_after_switching_back(
    exchange, divert, caplog
):
    hosts, store = divert(exchange), Store(Path("store"))
    exchange.delist("DEADUSDT")
    assert pennant("download", "--top", "2", "--start=2024-01-01", "--end=2024-02-01") == 0
    assert "data.binance.vision" in hosts
    hosts.clear()
    plain = [ORDINARY, "compute.workers=1", "rule.options.model=false"]
    assert pennant("backtest", "--strategy", "dip", *RANGE, settings=plain) == 0
    assert hosts == {"api.binance.com"}
    assert "no longer lists DEADUSDT" in caplog.text
    assert pennant("download", "--top", "2", *RANGE) == 0
    (dead,) = (one for one in store.series() if one.symbol == "DEADUSDT")
    assert dead.last >= DEATH - HOUR and dead.first < FIRST + 200 * DAY


def test_the_check_asks_only_the_ordinary_hosts(divert):
    waits = "feed.heartbeat=250ms", "feed.margin=200ms"
    settings = ORDINARY, f"symbols={COIN}", *waits, *SHORT_MEMORY, *THRESHOLD_ALONE
    with binance() as exchange:
        hosts, found = divert(exchange), []
        asyncio.run(try_exchange(ConfigSource(assignments=settings).load(), 44, found.append))
    assert {one.topic for one in found if one.level == "ok"} >= {"Exchange", "History", "Stream"}
    assert hosts == {"api.binance.com", "stream.binance.com"}


def test_a_live_service_ranks_and_starts_by_rest_and_keeps_its_journal_across_a_switch(
    exchange, workers_on_threads, tmp_path
):
    def serve(*feed):
        settings = *SMALL, "strategies.threshold.enabled=false", "compute.workers=1", *feed
        settings += ("symbols=BTCUSDT,DEADUSDT,NEXTUSDT,THINUSDT",)
        with Running(store, settings, lead="dip") as service:
            service.wait(lambda signals: signals.status == "ok")
            service.wait(lambda signals: signals.status == "ok", "trend")
            service.wait(lambda signals: signals.last_event_id)
            return wait_for(lambda: service.snapshots.portfolio().live).since, service.events("dip")

    store = Store(tmp_path / "store")
    exchange.clock.run()
    urls = [one for one in exchange.assignments() if "archive" not in one]
    since, events = serve(ORDINARY, *urls)
    assert all(path.startswith("/api/v3/") for path, _ in exchange.requests)
    assert {"BTCUSDT", "NEXTUSDT"} <= {one.symbol for one in store.series() if one.last > NOW - DAY}
    since_then, more = serve(*exchange.assignments())
    assert since_then == since and events and more[: len(events)] == events


def test_a_running_service_takes_the_switch_and_keeps_its_position(workers_on_threads, tmp_path):
    with exchange_with() as exchange:
        urls = [one for one in exchange.assignments() if "archive" not in one]
        settings = *EAGER, *urls, f"symbols={COIN}", "signals.max_lag=150s", "model.window=1d"
        with Running(Store(tmp_path / "store"), settings) as service:
            held, dials = buy(exchange, service), exchange.dials
            Path("config.yaml").write_text("feed.api: ordinary")
            after = service.wait(lambda signals: exchange.dials > dials and signals.status == "ok")
    assert (after.target_weights, after.last_event_id) == (held.target_weights, held.last_event_id)
    assert not service.snapshots.warnings


@pytest.mark.parametrize(
    ("other", "error"),
    [
        ("feed.exchange=kraken", "kraken always uses its ordinary API"),
        ("feed.archive_url=http://127.0.0.1:9", "remove feed.archive_url"),
        ("feed.rest_url=https://data-api.binance.vision:443", "names a public-data host"),
        ("feed.api=normal", "'public-data' or 'ordinary'"),
    ],
)
def test_a_setting_that_it_would_ignore_is_refused(other, error):
    with pytest.raises(PennantError, match=error):
        ConfigSource(assignments=(ORDINARY, other)).load()
