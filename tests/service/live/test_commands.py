"""`pennant serve` and `pennant demo`, as a user runs them."""

import signal

import psutil
import pytest

from pennant.service.cli import main
from pennant.service.store import SIMULATED
from pennant.strategy.data.simulation import simulate
from pennant.strategy.times import DAY, HOUR, iso, parse_time
from tests import warm_start
from tests.service.live.harness import EAGER, Command, Running, as_options, wait_for
from tests.service.live.kills import check_against, survive_kills
from tests.service.workers.running import workers_named
from tests.standin import StandIn, random_ticks

START = parse_time("2025-03-03")


@pytest.mark.usefixtures("real_clock")
def test_a_killed_replay_gives_the_events_of_an_unbroken_one(store, tmp_path):
    end = START + 12 * HOUR
    store.add_ticks(simulate(START - DAY, end, coins=2, edge=3), SIMULATED)
    settings = (*EAGER, "guard.enabled=true", "guard.check_record=false", "cooldown.losses=2")
    with Running(store, settings, (START, end, None)) as service:
        unbroken = [event.model_dump(mode="json") for event in service.finish()]
        record = service.snapshots.signals("threshold").paper_record.model_dump(mode="json")
    service.journal.path.unlink()

    words = "serve", "--data", store.root, "--replay", f"{iso(START)}/{iso(end)}"
    words += tuple(as_options(settings))
    seen = survive_kills(tmp_path / "log", (*words, "--speed", 20_000), 4, seed=1, warm=True)
    with Command(tmp_path / "log", *words, "--speed", "max", warm=True) as last:
        signals = last.wait(lambda signals: signals["status"] == "finished")
        assert check_against(seen, last) == unbroken
        assert last.get("/health").status_code == 200
    assert len(unbroken) > 20
    assert signals["paper_record"] == record


@pytest.mark.usefixtures("real_clock")
def test_live_names_the_terms_records_its_ticks_and_stops_cleanly(store, tmp_path, capsys):
    ticks = {"AAAUSDT": random_ticks(START - 3 * HOUR, START + HOUR, 4000)}
    with StandIn(ticks, now=START) as exchange:
        settings = *EAGER, *exchange.assignments(), "model.window=1d", "signals.max_lag=1h"
        words = "serve", "--data", store.root, "--symbols", "aaa/usdt", *as_options(settings)
        with Command(tmp_path / "log", *words) as service:
            service.wait(lambda signals: signals["status"] == "ok")
            exchange.clock.advance(90 * 10**9)
            assert service.wait(lambda signals: signals["action"] == "buy")["market"] == "live"
            assert "pennant_feed_lag_seconds" in service.get("/metrics").text
            # On a busy machine it may take longer to start than a stop allows.
            (recording,) = workers_named("recording", psutil.Process(service.process.pid))
            wait_for(lambda: recording.status() == psutil.STATUS_SLEEPING)
            service.process.send_signal(signal.SIGTERM)
            assert service.process.wait() == 0
        first_minute = "AAAUSDT", START, START + 60 * 10**9
        assert len(store.ticks(*first_minute)) == len(exchange.ticks(*first_minute)) > 0
    assert "non-commercial" in service.log
    assert "BUY   2025-03-03T00:01:00Z  100% AAAUSDT" in service.log
    assert "Traceback" not in service.log
    assert main(["serve", "--data", str(store.root), "--spans"]) == 0
    assert "unbroken" in capsys.readouterr().out


@pytest.mark.usefixtures("real_clock")
def test_the_demo_buys_and_sells_under_the_guard_and_leaves_nothing_behind(tmp_path, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    warm_start.fork_server()  # First, since it has a temporary folder of its own.
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TMPDIR", str(folder))
    with Command(tmp_path / "log", "demo", warm=True):
        wait_for(lambda: any(path.is_dir() for path in folder.iterdir()))
    assert list(folder.iterdir())  # That one was killed.
    words = "demo", "--speed", 600, "--set", "compute.workers=1"
    with Command(tmp_path / "log", *words) as demo:
        bought = demo.wait(lambda signals: signals["action"] == "buy", 300, strategy="threshold")
        demo.wait(lambda signals: signals["action"] == "sell", strategy="threshold")
        wait_for(lambda: "INFO    FILL" in demo.log, 300)
        portfolio = demo.get("/portfolio").json()
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait() == 0
    assert (bought["market"], bought["guarded"]) == ("simulated", True)
    assert all(symbol.startswith("SIM.") for symbol in bought["target_weights"])
    assert "simulated INFO    BUY" in demo.log
    assert "simulated INFO    SELL" in demo.log
    assert {order["strategy"] for order in portfolio["orders"]} == {"dip"}
    assert next(one for one in portfolio["strategies"] if one["name"] == "trend")["target_weights"]
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("serve --replay 2025-03-03", "needs a start and an end"),
        ("serve --replay 2025-03-04/2025-03-03", "reversed"),
        ("serve --replay 2025-03-03/2025-03-04", "is empty"),
        ("serve --replay 2025-03-03/2025-03-04 --speed nan", "--speed must be"),
        ("serve --replay 2025-03-03/2025-03-04 --port 99999", "server.port"),
        ("serve --spans", "no live service has run here"),
        ("demo --coins 0", "--coins must be"),
        ("demo --edge -1", "--edge must be"),
        ("demo --symbols BTCUSDT", "--coins"),
    ],
)
def test_bad_options_are_explained(words, complaint, capsys):
    assert main(words.split()) == 1
    assert complaint in capsys.readouterr().err
