"""`pennant follow` as a process of its own, over real sockets and signals."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pennant.service.cli import main
from tests.following.binance import Binance
from tests.following.follower import A, B
from tests.following.kraken import Kraken
from tests.following.loopback import Loopback
from tests.following.replies import HOUR, Service, bid, position
from tests.following.spot import Spot

pytest.importorskip("ccxt")


class Listener(Loopback):
    """Both a monitor of the heartbeat and a receiver of alerts."""

    def __init__(self):
        super().__init__()
        self.beats, self.alerts = 0, []

    def answer(self, method, path, text, headers):
        self.beats += path == "/beat"
        self.alerts += [json.loads(text)["message"]] if path == "/alert" else []
        return 200, "{}", {}


@pytest.fixture(params=[Binance, Kraken])
def world(request, monkeypatch):
    monkeypatch.setenv("EXCHANGE_KEY", request.param.key)
    monkeypatch.setenv("EXCHANGE_SECRET", request.param.secret)
    spot, now = Spot({A: 100, B: 100}, USDT=5000, AAA=7), datetime.now(UTC)
    with Service() as service, request.param(spot) as venue, Listener() as listener:
        service.positions, service.orders = [position(A, 0.3, now)], [bid(B, 90, 0.1, now + HOUR)]
        words = [
            *("follow", "--budget", "1000", "--every", "0.2", "--pennant", service.url),
            *("--set", f"feed.exchange={venue.name}", "--exchange-url", venue.api),
            *("--set", f"alerts.urls={listener.url.replace('http', 'json')}/alert"),
            *("--heartbeat", f"{listener.url}/beat"),
        ]
        yield SimpleNamespace(spot=spot, venue=venue, listener=listener, words=words)


@contextmanager
def running(world, *words):
    argv = [sys.executable, "-m", "pennant", *world.words, *words]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def test_it_trades_shows_its_status_and_withdraws_its_bids_at_a_stop(world, capsys):
    spot, listener = world.spot, world.listener
    with running(world, "--trade") as follower:
        wait_for(lambda: spot.open and listener.beats, follower)
        assert main([*world.words, "--status"]) == 0 and "AAA" in capsys.readouterr().out
        follower.terminate()
        log = follower.stderr.read()
        assert follower.wait() == 0, log
    assert "  buy 3 AAAUSDT at 100.5" in log and "  cancel bid 1.11 BBBUSDT at 90" in log
    assert not spot.open and "Stopped" in listener.alerts[-1]
    assert world.venue.secret not in log and "signature" not in log and "Unclosed" not in log


@pytest.mark.parametrize("world", [Binance], indirect=True)
def test_by_default_it_signs_nothing_and_it_waits_out_a_rate_limit(world):
    world.venue.limited = 1
    with running(world) as follower:
        said = [follower.stderr.readline().partition("  dry run  ")[2].strip() for _ in range(4)]
    assert "a pause of 1 seconds" in said[0]
    assert said[2:] == ["buy 3 AAAUSDT at 100.5", "bid 1.11 BBBUSDT at 90"]
    assert not world.venue.signed and not world.spot.orders


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "--budget 1000"),
        ("--budget 1 --trade", "EXCHANGE_KEY"),
        ("--budget 1 --exchange krakn", "did you mean kraken"),
        ("--budget 1 --every 0", "--every"),
        ("--budget nan", "budget must be"),
        ("--budget 1 --fee 0.1", "0.001 is 0.1%"),
        ("--budget 1 --heartbeat example.org", "--heartbeat must be a URL"),
        ("--budget 1 --symbols BTCUSDT", "the service chooses the coins"),
        ("--status", "there is no ledger"),
    ],
)
def test_a_mistake_is_named_before_the_exchange_is_asked(words, said, capsys, monkeypatch):
    monkeypatch.delenv("EXCHANGE_KEY", raising=False)
    assert main(["follow", "--exchange-url", "http://127.0.0.1:9", *words.split()]) == 1
    assert said in capsys.readouterr().err


def test_only_the_tested_exchanges_are_traded_on(capsys, monkeypatch):
    monkeypatch.setenv("EXCHANGE_KEY", "a")
    monkeypatch.setenv("EXCHANGE_SECRET", "b")
    words = "--budget 1 --trade --exchange okx --exchange-url http://127.0.0.1:9"
    assert main(["follow", *words.split()]) == 1
    assert "only on binance and kraken" in capsys.readouterr().err
