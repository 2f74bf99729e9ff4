import json
import os
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pennant.service.cli import main
from pennant.service.config.keys import with_overrides
from pennant.service.store import Store
from pennant.strategy.times import HOUR, MINUTE, parse_range
from tests.service.api.served import (
    CHEAP,
    SLOW_JOB,
    STORED,
    alive,
    busy_job,
    job_processes,
    serving,
)
from tests.service.backtests.markets import run_backtest
from tests.standin import StandIn, random_ticks
from tests.virtual_time import wait_for

RANGE = {"start": "2025-05-04", "end": "2025-05-05"}


def directly(served, store_root, symbols=(), overrides=None):
    settings = with_overrides(served.config.settings_of("threshold"), overrides or {})
    span = parse_range(*RANGE.values())
    result = run_backtest(Store(store_root), symbols, settings, served.config.compute, *span)
    assert result.summary.trades > 10
    return json.loads(result.model_dump_json())


def start(served, body):
    reply = served.client.post("/backtest?wait=false", json=body)
    assert reply.status_code == 202
    return reply.headers["location"]


def ended(served, path):
    wait_for(lambda: served.client.get(path).json()["status"] not in ("queued", "running"))
    return served.client.get(path).json()


@pytest.mark.usefixtures("all_random_entries")
def test_a_waiting_backtest_gives_the_result_of_a_direct_run(served, store_root):
    reply = served.client.get("/backtest", params=RANGE | {"symbols": "sim.b,"})
    assert reply.json() == directly(served, store_root, ["SIM.B"])


@pytest.mark.usefixtures("workers_on_threads")
def test_a_job_with_overrides_ends_with_its_result_until_it_is_deleted(served, store_root):
    overrides = {"costs.fee": 0.0003, "rule": {"apex": "20min"}}
    # As `curl -d` sends it.
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body = json.dumps(RANGE | {"overrides": overrides, "wait": False})
    reply = served.client.post("/backtest", content=body, headers=form)
    assert (reply.status_code, reply.json()["market"]) == (202, "simulated")

    path = reply.headers["location"]
    job = ended(served, path)
    assert (job["status"], job["progress"], job["error"]) == ("done", 1, None)
    assert job["result"] == directly(served, store_root, overrides=overrides)
    assert served.client.delete(path).status_code == 200
    assert served.client.get(path).status_code == 404


@pytest.mark.parametrize("name", ["eager", "portfolio, eager"])
@pytest.mark.usefixtures("workers_on_threads")
def test_a_named_strategy_or_a_comparison_gives_what_the_command_prints(store_root, capsys, name):
    settings = {
        "strategies.eager": {"capital": 0.5, "rule.up_multiple": 0.2},
        "strategies.threshold.capital": 0.25,
        "strategies.trend.capital": 0,
        "strategies.dip.capital": 0,
    }
    with serving(store_root, settings) as served:
        job = ended(
            served, start(served, RANGE | {"strategy": name, "overrides": {"costs.fee": 0}})
        )
    Path("config.yaml").write_text(json.dumps(CHEAP | settings))
    words = ["--data", str(store_root), "--start", RANGE["start"], "--end", RANGE["end"]]
    assert main(["backtest", *words, "--strategy", name, "--set", "costs.fee=0", "--json"]) == 0
    assert job["result"] == json.loads(capsys.readouterr().out)
    results = job["result"].get("results", [job["result"]])
    assert job["strategies"] == [one["strategy"] for one in results] == name.split(", ")
    assert all(one["summary"]["trades"] > 10 for one in results)


@pytest.mark.usefixtures("workers_on_threads")
def test_a_range_that_the_store_lacks_is_fetched_with_its_warm_up(tmp_path):
    first, last = parse_range(*STORED)
    with StandIn({"BTCUSDT": random_ticks(first, last, count=30_000)}, now=last + HOUR) as exchange:
        recent = exchange.bars("BTCUSDT", last - HOUR, last)
        Store(tmp_path).add_candles({"BTCUSDT": recent}, MINUTE, exchange.source)
        with serving(tmp_path, {"feed": exchange.values(), "model.window": "1d"}) as served:
            reply = served.client.get("/backtest?start=2025-05-03&end=2025-05-04")
    assert (reply.status_code, reply.json()["market"]) == (200, "history")
    assert not [note for note in reply.json()["notes"] if "No coin could be forecast" in note]


def test_a_running_job_reports_its_progress(served):
    path = start(served, RANGE | {"overrides": {"model.recipe": "paper", "model.window": "1d"}})
    assert wait_for(lambda: served.client.get(path).json()["progress"]) < 1


@pytest.mark.usefixtures("niced_jobs")
def test_cancel_stops_a_niced_job_with_its_workers_and_the_next_takes_its_turn(store_root):
    with serving(store_root, {"compute.workers": 2}) as served:
        first, second = start(served, SLOW_JOB), start(served, SLOW_JOB)
        processes = busy_job(workers=2)
        assert {process.nice() for process in processes} == {min(19, os.nice(0) + 10)}
        assert served.client.get(second).json()["status"] == "queued"

        assert served.client.delete(first).json()["status"] == "cancelled"
        wait_for(lambda: not alive(processes))
        assert served.client.get(first).json()["status"] == "cancelled"
        assert served.client.get(second).json()["status"] == "running"


def test_hanging_up_cancels_a_waiting_backtest(served):
    body = json.dumps(SLOW_JOB)
    with socket.create_connection(("127.0.0.1", served.client.base_url.port)) as line:
        head = f"POST /backtest HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        line.sendall(f"{head}\r\n\r\n{body}".encode())
        processes = busy_job()
    wait_for(lambda: not alive(processes))


def test_a_full_queue_is_429_however_many_ask_at_once(store_root):
    with serving(store_root, {"server.max_queued": 1}) as served, ThreadPoolExecutor(6) as pool:
        body = SLOW_JOB | {"wait": False}
        replies = list(pool.map(lambda _: served.client.post("/backtest", json=body), range(6)))
        replies.sort(key=lambda reply: reply.status_code)
        assert [reply.status_code for reply in replies] == [202, 202, 429, 429, 429, 429]
        assert replies[-1].headers["retry-after"] == "10"
        served.client.delete(replies[0].headers["location"])
        start(served, SLOW_JOB)


def test_only_the_newest_finished_jobs_are_kept(store_root):
    with serving(store_root, {"server.kept_jobs": 2}) as served:
        paths = [start(served, SLOW_JOB) for _ in range(4)]
        for path in paths[1:]:
            served.client.delete(path)
        assert [served.client.get(path).status_code for path in paths] == [200, 404, 200, 200]
        served.client.delete(paths[0])
        assert [served.client.get(path).status_code for path in paths] == [200, 404, 404, 200]


def test_a_job_whose_process_is_killed_fails_with_a_reason(served):
    path = start(served, SLOW_JOB)
    busy_job()[0].kill()
    job = ended(served, path)
    assert (job["status"], job["result"]) == ("failed", None)
    assert "ended unexpectedly (status -9)" in job["error"]


@pytest.mark.usefixtures("workers_on_threads")
def test_what_only_the_run_can_find_out_is_still_a_422(served):
    # The store covers this range, but no bar closes in it.
    late = {"start": "2025-05-04T23:59:30", "end": "2025-05-04T23:59:45"}
    reply = served.client.post("/backtest", json=late)
    assert reply.status_code == 422
    assert "no coin had a fresh price" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"start": "2025-05-06"}, "the range is reversed"),
        ({"start": "yesterday"}, "write it like 2025-05-20"),
        ({"start": "2024-01-01", "end": "2024-02-01"}, "the store covers 2025-05-01"),
        ({"start": "2025-05-01", "end": "2025-05-01T06:00"}, "too little warm-up"),
        ({"start": "2010-01-01"}, "the limit is 3660d (server.max_range)"),
        ({"symbols": ["SIM.C"]}, "It holds SIM.A, SIM.B"),
        ({"symbols": ["<b>"]}, "is not a symbol"),
        ({"symbol": "SIM.A"}, "symbol is not a field here"),
        ({"overrides": {"costs.fees": 0}}, "did you mean costs.fee?"),
        ({"overrides": {"costs.fee": -1}}, "costs.fee must be greater than or equal to 0"),
        ({"overrides": {"\ud800": 1}}, ""),
        ({"overrides": {"feed.rest_url": "http://127.0.0.1:9"}}, "feed cannot be overridden"),
        ({"overrides": {"server": {"max_work": "9d"}}}, "server cannot be overridden"),
        ({"overrides": {"compute.workers": 200}}, "compute cannot be overridden"),
        ({"strategy": "trends"}, "did you mean trend?"),
        ({"overrides": {"rule.options.days": 3}}, "has no rule.options.days"),
    ],
    ids=ascii,
)
def test_a_bad_request_is_refused_before_any_job_starts(shared, changes, words):
    reply = shared.client.post("/backtest?wait=false", content=json.dumps(RANGE | changes))
    assert reply.status_code == 422
    assert words in reply.json()["detail"]
    assert not job_processes()


@pytest.mark.parametrize("kind", ["application/json", "text/plain"])
def test_a_body_that_is_not_a_json_object_shows_one_that_is(shared, kind):
    for body in [b"", b"start=2025", b"[]", b"\xff", b"[" * 50_000]:
        reply = shared.client.post("/backtest", content=body, headers={"Content-Type": kind})
        assert reply.status_code in (400, 422)
        assert 'like {"start"' in reply.json()["detail"]


def test_a_large_body_is_413_whether_or_not_its_length_is_declared(shared):
    for body in [b" " * 70_000, iter([b" " * 70_000])]:
        reply = shared.client.post("/backtest", content=body)
        assert reply.status_code == 413
        assert "limit of 64 KB" in reply.json()["detail"]


def test_with_no_room_for_a_result_a_job_is_refused_with_the_cause(served, monkeypatch):
    def full():
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", full)
        reply = served.client.post("/backtest", json=RANGE)
    assert reply.status_code == 503
    assert "No space left" in reply.json()["detail"]


@pytest.mark.usefixtures("workers_on_threads")
def test_a_result_leaves_out_what_plug_ins_are_given(store_root):
    Path("mine.py").write_text(
        "import pennant\nclass Mine(pennant.Rule):\n    key: str\n    def decide(self, view): ...\n"
    )
    mine = {"capital": 0.5, "rule": {"entry": "mine", "options": {"key": "hunter2"}}}
    own = {"plugins.mine": f"{Path.cwd()}/mine.py:Mine", "strategies.mine": mine}
    own |= {"strategies.trend.capital": 0, "strategies.dip.capital": 0}
    with serving(store_root, own) as served:
        span = {"start": "2025-05-04", "end": "2025-05-04T01:00", "strategy": "mine,portfolio"}
        reply = served.client.get("/backtest", params=span)
    alone, blend = reply.json()["results"]
    assert "hunter2" not in reply.text and "keep your own rule.options.key" in alone["notes"][-1]
    assert blend["settings"]["strategies"]["mine"] == {"capital": 0.5, **alone["settings"]}
