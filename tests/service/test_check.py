"""`pennant check`, against stand-ins on loopback."""

import logging
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pytest

from pennant.service.checkup import stream
from pennant.service.checkup.alerts import check_webhooks
from pennant.service.checkup.folder import check_folder
from pennant.service.checkup.stream import excess
from pennant.service.cli import check, main
from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.config.signals import SignalSettings
from pennant.service.feeds.outages import Pauses
from pennant.service.feeds.protocol import Tick
from pennant.service.store import Store
from pennant.strategy.times import DAY, HOUR, MILLISECOND, MINUTE
from tests.service.live.harness import of_threshold
from tests.service.live.receiver import SECRET, receiving
from tests.standin import StandIn, random_ticks

COIN = "AAAUSDT"
SHORT_MEMORY = of_threshold("model.recipe=volatility", "model.window=1d", "guard.enabled=false")
THRESHOLD_ALONE = "strategies.trend.enabled=false", "strategies.dip.enabled=false"


@pytest.fixture
def on_threads(workers_on_threads, monkeypatch):
    """The check of the exchange adds a log handler that is meant to end with its process."""
    monkeypatch.setattr(logging.getLogger("pennant.service.feeds"), "handlers", [])


@pytest.fixture
def listening_briefly(monkeypatch):
    """For a test that is not about the stream, which is heard for seconds on the real clock."""
    monkeypatch.setattr(stream, "_LEAST", 0)


@contextmanager
def binance(history=9 * DAY, skew=0, every=5 * MINUTE):
    now = time.time_ns() + skew
    old = random_ticks(now - history, now, history // every)
    ticks = pd.concat([old, random_ticks(now, now + 3 * MINUTE, 2000)])
    with StandIn({COIN: ticks}, now=now) as exchange:
        exchange.clock.set(time.time_ns() + skew)
        exchange.clock.run()
        yield exchange


def checked(capsys, settings, *words, symbols=COIN, alone=THRESHOLD_ALONE):
    """The exit status, and what was said under each topic."""
    options = [f"--set={one}" for one in (*SHORT_MEMORY, *alone, *settings)]
    status = main(["check", "--symbols", symbols, *options, *words])
    lines = {}
    for line in capsys.readouterr().out.splitlines():
        topic = line[8:21].strip()
        lines[topic] = lines.get(topic, "") + f"{line[:8].strip()}: {line[21:]}"
    return status, lines


def test_a_sound_setup_passes_and_nothing_is_stored_posted_or_given_away(capsys, monkeypatch):
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", SECRET)
    with binance() as exchange, receiving() as receiver:
        hook = f"signals.webhooks=http://127.0.0.1:{receiver.server_port}/hidden-path"
        status, lines = checked(capsys, [*exchange.assignments(), hook])
    assert status == 0
    for topic in (
        "Settings",
        "Alerts",
        "Webhooks",
        "Data folder",
        "Exchange",
        "Clock",
        "History",
        "Stream",
    ):
        assert lines[topic].startswith("ok: "), lines
    assert "agree with REST" in lines["Stream"]
    assert SECRET not in str(lines) and "hidden-path" not in str(lines)
    assert not receiver.taken and not exchange.violations and not list(Path().iterdir())


@pytest.mark.parametrize("days", [500, 40])
@pytest.mark.usefixtures("on_threads", "listening_briefly")
def test_each_strategy_is_told_whether_there_is_history_enough_of_its_own_bars(capsys, days):
    with binance(history=days * DAY, every=15 * MINUTE) as exchange:
        status, lines = checked(capsys, exchange.assignments(), alone=())
    said = lines["History"]
    assert status == 0
    assert "ok: threshold: AAAUSDT has 1min candles" in said
    assert "warning: trend: AAAUSDT has 1d candles" in said
    assert f"{'ok' if days == 500 else 'warning'}: dip: AAAUSDT has 1h candles" in said
    assert said.count("too young to be chosen") == (0 if days == 500 else 2)


@pytest.mark.usefixtures("on_threads")
def test_a_strategy_that_could_not_start_is_a_fault_of_the_settings(capsys):
    with binance(history=HOUR) as exchange:
        exchange.blocked = True
        _, lines = checked(capsys, [*exchange.assignments(), "strategies.mine.rule.entry=rsi"])
    assert lines["Settings"].startswith("FAULT: rule.entry names 'rsi'")


@pytest.mark.usefixtures("on_threads")
def test_a_wrong_clock_a_short_history_and_a_mute_stream_are_each_named(capsys, monkeypatch):
    monkeypatch.setattr(check, "_EXCHANGE_SECONDS", 16)
    with binance(history=5 * HOUR, skew=-HOUR) as exchange:
        done = threading.Event()

        def keep_mute():
            while not done.wait(0.02):
                exchange.mute()

        threading.Thread(target=keep_mute).start()
        try:
            status, lines = checked(capsys, exchange.assignments())
        finally:
            done.set()
    assert status == 1
    assert lines["Clock"].startswith("FAULT: this machine is 3,600s ahead")
    assert lines["History"].startswith("warning") and "first forecast waits" in lines["History"]
    assert lines["Stream"].startswith("FAULT") and "feed.stream_url" in lines["Stream"]


@pytest.mark.parametrize(
    ("blocked", "symbols", "complaint"),
    [(True, COIN, "does not serve this country"), (False, "ZZZUSDT", "no spot market called ZZZ")],
)
@pytest.mark.usefixtures("on_threads")
def test_a_refusal_is_passed_on_with_its_way_out(capsys, blocked, symbols, complaint):
    with binance(history=HOUR) as exchange:
        exchange.blocked = blocked
        status, lines = checked(capsys, exchange.assignments(), symbols=symbols)
    assert status == 1
    assert complaint in lines["Exchange"]
    assert "Stream" not in lines


@pytest.mark.usefixtures("on_threads")
def test_an_exchange_that_has_banned_the_service_is_left_alone(capsys):
    Path("pennant-data/journals").mkdir(parents=True)
    (pauses := Pauses()).keep_in(Path("pennant-data/journals/pauses.json"))
    with binance(history=HOUR) as exchange:
        pauses.note(exchange.values()["rest_url"].removeprefix("http://"), 418, 3600)
        status, lines = checked(capsys, exchange.assignments())
    assert (status, list(exchange.requests)) == (1, [])
    assert "has banned this address" in lines["Exchange"] and "wait" in lines["Exchange"]


def test_it_ends_though_the_exchange_and_the_store_both_hang(capsys, monkeypatch):
    monkeypatch.setattr(check, "_EXCHANGE_SECONDS", 1)
    monkeypatch.setattr(check, "_SPARE_SECONDS", 5)
    Path("data").mkdir()
    with (
        socket.create_server(("127.0.0.1", 0)) as deaf,
        closing(sqlite3.connect("data/catalogue.sqlite")) as db,
    ):
        db.execute("BEGIN EXCLUSIVE")
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        urls = [f"feed.{key}_url=http://{host}" for key in ("rest", "archive")]
        status, lines = checked(capsys, [*urls, f"feed.stream_url=ws://{host}"], "--data", "data")
    assert status == 1
    for topic in ("Exchange", "Data folder"):
        assert lines[topic].startswith("FAULT") and "did not answer in time" in lines[topic]


def test_it_ends_though_its_settings_cannot_be_read():
    os.mkfifo("config.yaml")
    script = "from pennant.service import cli; cli._CHECK_SECONDS = 0.5; cli.main(['check'])"
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert run.returncode == 1
    assert "the check hung" in run.stderr


def trades(*rows):
    return [Tick(ms * MILLISECOND, COIN, -1, price, size, 1) for ms, price, size in rows]


@pytest.mark.parametrize(
    ("fetched", "agrees"),
    [
        (trades((10, 5, 0.1), (10, 5, 0.2), (20, 6, 1)), True),
        (trades((11, 5, 0.3), (19, 6, 1), (500, 7, 1)), True),
        (trades((10, 5, 0.3), (20, 6, 1), (20, 6, 1)), False),
        (trades((10, 5, 0.3), (20, 6.01, 1)), False),
        (trades((10, 5, 0.3), (25, 6, 1)), False),
        (trades((10, 5, 0.3)), False),
    ],
    ids=["grouped", "rounded", "twice", "price", "time", "missing"],
)
def test_trades_are_compared_by_time_price_and_volume_however_they_are_grouped(fetched, agrees):
    streamed, span = trades((10, 5, 0.3), (20, 6, 1)), (0, 100 * MILLISECOND)
    assert agrees == (not excess(streamed, fetched, *span) and not excess(fetched, streamed, *span))


@pytest.mark.parametrize(
    ("url", "markets", "secret", "level", "complaint"),
    [
        ("https://key.example/key", "live", "", "fault", "PENNANT_WEBHOOK_SECRET"),
        ("https://discord.com/api/webhooks/1/key", "live", SECRET, "fault", "to alerts.urls"),
        ("https://hooks.slack.com/services/key", "live", "", "fault", "to alerts.urls"),
        ("https://key..example/key", "live", SECRET, "fault", "webhook 1 is not a usable URL"),
        ("http://key.example/key", "live", SECRET, "warning", "plain http"),
        ("https://key.example/key", "live", "key", "warning", "short enough to guess"),
        ("https://key.example/key", "live", f"{SECRET}\n", "warning", "white space"),
        ("https://key.example/key", [], SECRET, "warning", "add live"),
        ("https://key.example/key", ["live", "replay"], SECRET, "warning", "replay signals"),
    ],
)
def test_alert_settings_are_judged_without_being_quoted(
    monkeypatch, url, markets, secret, level, complaint
):
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", secret)
    (finding,) = check_webhooks(
        Config(signals=SignalSettings(webhooks=url, webhook_markets=markets))
    )
    assert finding.level == level
    assert complaint in finding.text
    assert "key" not in finding.text and SECRET not in finding.text


@pytest.mark.parametrize(
    ("root", "spoilt", "complaint"),
    [
        ("data", "data/catalogue.sqlite", "damaged"),
        ("data", "data/journals/live.sqlite", "damaged"),
        ("file/data", "file", "cannot be written"),
        ("other", None, "comes from kraken"),
    ],
)
def test_a_data_folder_that_the_service_could_not_use_is_a_fault(root, spoilt, complaint):
    Store(Path("other")).add_ticks({"BTCUSDT": random_ticks(DAY, 2 * DAY, 10)}, "kraken")
    Path("data/journals").mkdir(parents=True)
    if spoilt:
        Path(spoilt).write_text("not what it should be" * 50)
    findings = []
    check_folder(Path(root), ConfigSource().load(), findings.append)
    assert [(finding.level, complaint in finding.text) for finding in findings] == [("fault", True)]


@pytest.mark.usefixtures("on_threads", "listening_briefly")
def test_the_default_coins_are_not_asked_for_where_every_strategy_ranks_its_own(capsys):
    with binance() as exchange:
        options = [*exchange.assignments(), "strategies.threshold.enabled=false"]
        main(["check", *(f"--set={one}" for one in options)])
    assert f"answers, and lists {COIN}" in capsys.readouterr().out
