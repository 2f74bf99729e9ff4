import json
import tracemalloc
from itertools import islice
from pathlib import Path

import pytest

from pennant.service.schemas import Signals
from pennant.strategy.errors import PennantError
from tests.service.api import examples
from tests.service.api.served import serving


@pytest.fixture
def served(shared):
    return shared


def events_of(lines):
    return (json.loads(line[5:]) for line in lines if line.startswith("data:"))


def publish(served, *actions):
    for action in actions:
        served.publisher.publish(action)


def test_signals_are_the_publishers(served):
    assert Signals(**served.client.get("/signals").json()) == served.publisher.signals()


def test_history_pages_by_id(served):
    publish(served, "buy", "sell", "buy", "sell")
    events = served.client.get("/signals/history?after=1&limit=2").json()["events"]
    assert [(one["id"], one["action"]) for one in events] == [(2, "sell"), (3, "buy")]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("before=9999&limit=2", [249, 250]),
        ("before=3", [1, 2]),
        ("before=1", []),
        ("after=2&before=6&limit=2", [3, 4]),
        ("before=9999&limit=2&bids=false", [2, 250]),
        ("after=1&bids=false", [2, 250]),
        ("before=240&limit=120", [*range(120, 240)]),
        ("after=3&limit=120", [*range(4, 124)]),
    ],
)
def test_history_pages_back_from_the_newest_with_or_without_bids(served, query, ids):
    for action in ("buy", "sell", *["bids"] * 247, "buy"):
        served.publisher.publish(action)
    events = served.client.get(f"/signals/history?{query}").json()["events"]
    assert [one["id"] for one in events] == ids


def test_a_long_history_is_never_held_whole(served, monkeypatch):
    served.publisher.publish("bids")
    first, newest = (
        served.publisher.journal[0],
        Signals(**examples.SIGNALS | {"last_event_id": 2000}),
    )

    def events(after, limit, strategy):
        numbers = range(after + 1, after + 1 + limit)
        return [first.model_copy(update={"id": n, "reason": str(n % 10) * 5000}) for n in numbers]

    monkeypatch.setattr(served.publisher, "events", events)
    monkeypatch.setattr(served.publisher, "signals", lambda _: newest)
    served.client.get("/signals/history?limit=1")
    tracemalloc.start()
    with served.client.stream("GET", "/signals/history?limit=2000") as reply:
        size = sum(map(len, reply.iter_raw()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size > 10_000_000 > 2 * peak


def test_another_strategys_events_are_given_only_when_it_is_named(served):
    with (
        served.client.stream("GET", "/signals/stream") as plain,
        served.client.stream("GET", "/signals/stream?strategy=dip") as named,
    ):
        served.publisher.publish("bids", "dip")
        publish(served, "buy")
        firsts = [next(events_of(reply.iter_lines())) for reply in (plain, named)]
    assert [(one["id"], one["action"]) for one in firsts] == [(1, "buy"), (1, "bids")]
    assert served.client.get("/signals/history").json()["events"] == firsts[:1]
    assert served.client.get("/signals/history?strategy=dip").json()["events"] == firsts[1:]
    assert served.client.get("/performance?strategy=dip").json()["strategy"] == "dip"


def test_a_strategy_that_is_not_running_is_refused_with_those_that_are(served):
    for path in ("/signals", "/signals/history", "/signals/stream", "/performance", "/chart"):
        reply = served.client.get(path, params={"strategy": "dips", "symbol": "SIM.A"})
        assert reply.status_code == 404
        assert "threshold, dip, portfolio" in reply.json()["detail"]


def test_a_bad_page_size_names_the_limit(served):
    reply = served.client.get("/signals/history?limit=10001")
    assert reply.status_code == 422
    assert reply.json()["detail"] == "limit: must be less than or equal to 10000"


def test_a_new_stream_gives_only_what_happens_next(served):
    publish(served, "buy")
    with served.client.stream("GET", "/signals/stream") as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        publish(served, "sell")
        assert next(events_of(reply.iter_lines()))["id"] == 2


def test_a_stream_resumes_from_the_header_without_a_gap_or_a_repeat(served):
    publish(served, *["buy", "sell"] * 125)
    headers = {"Last-Event-ID": "2"}
    with served.client.stream("GET", "/signals/stream?after=0", headers=headers) as reply:
        events = events_of(reply.iter_lines())
        assert [one["id"] for one in islice(events, 248)] == list(range(3, 251))
        publish(served, "buy")
        assert next(events)["id"] == 251


def test_each_streamed_event_carries_its_id_for_resuming(served):
    publish(served, "buy", "sell")
    with served.client.stream("GET", "/signals/stream?after=0") as reply:
        ids = (line for line in reply.iter_lines() if line.startswith("id:"))
        assert list(islice(ids, 3)) == ["id: 0", "id: 1", "id: 2"]


@pytest.mark.parametrize("path", ["/signals/stream", "/signals/history?after=40"])
def test_an_id_from_another_journal_is_refused_and_not_waited_for(served, path):
    reply = served.client.get(path, headers={"Last-Event-ID": "40"})
    assert reply.status_code == 409
    assert "whose last is 0" in reply.json()["detail"]


def test_health_is_503_with_the_cause(served):
    assert served.client.get("/health").status_code == 200
    served.publisher.cause = "no trade for 90 s"
    reply = served.client.get("/health")
    assert (reply.status_code, reply.json()["cause"]) == (503, "no trade for 90 s")


def test_metrics_are_plain_text(served):
    reply = served.client.get("/metrics")
    assert reply.text == "pennant_feed_lag_seconds 0.2\n"
    assert reply.headers["content-type"].startswith("text/plain; version=0.0.4")


def test_a_chart_takes_any_spelling_of_a_followed_symbol(served):
    assert served.client.get("/chart?symbol=sim.b").json()["symbol"] == "SIM.B"
    reply = served.client.get("/chart?symbol=btc/usdt")
    assert reply.status_code == 404
    assert reply.json()["detail"].startswith("BTCUSDT is not followed")


def test_data_gives_what_the_store_covers(served):
    series = served.client.get("/data").json()["series"]
    assert [(one["symbol"], one["start"], one["end"]) for one in series] == [
        (symbol, "2025-05-01T00:00:00Z", "2025-05-05T00:00:00Z") for symbol in ("SIM.A", "SIM.B")
    ]


def test_settings_are_the_strategys_and_hold_no_url(served):
    reply = served.client.get("/settings")
    assert reply.json()["settings"]["rule"]["up_multiple"] == 0.3
    assert "://" not in reply.text


def test_settings_are_given_for_any_strategy_and_leave_out_what_plug_ins_are_given(store_root):
    Path("mine.py").write_text("import pennant\nclass Mine(pennant.Rule):\n    key: str\n")
    secret = {"key": "hunter2"}
    own = {
        "plugins.mine": f"{Path.cwd()}/mine.py:Mine",
        "rule.entry": "mine",
        "rule.options": secret,
    }
    own |= {"model.options": secret, "exit.options": secret, "gates.mine": secret}
    own |= {"model.features.mine": secret, "strategies.dip.rule.options.min_depth": 0.12}
    with serving(store_root, own) as served:
        first, dip, blend = (
            served.client.get("/settings", params=query)
            for query in ({}, {"strategy": "dip"}, {"strategy": "portfolio"})
        )
    assert "hunter2" not in first.text + dip.text
    places = "exit.options gates.mine model.features.mine model.options rule.options"
    assert first.json()["hidden"] == [f"{place}.key" for place in places.split()]
    settings = dip.json()["settings"]
    assert (settings["data"]["bar"], settings["rule"]["options"]["min_depth"]) == ("1h", 0.12)
    shares = {name: one["capital"] for name, one in blend.json()["settings"]["strategies"].items()}
    assert shares == {"trend": 0.6, "dip": 0.4}
    assert "hunter2" not in blend.text


def test_every_reply_of_a_simulated_market_says_so(served):
    paths = "/signals /signals/history /health /chart?symbol=SIM.A /performance /data /settings"
    paths += " /portfolio /forecasts"
    for path in [*paths.split(), "/backtest", "/backtest/nothing", "/nowhere"]:
        reply = served.client.get(path)
        assert reply.json()["market"] == reply.headers["pennant-market"] == "simulated", path
    assert served.client.get("/metrics").headers["pennant-market"] == "simulated"


def test_a_journal_that_cannot_be_read_is_a_503_and_ends_a_stream(served, monkeypatch, caplog):
    def unreadable(*_):
        raise PennantError("cannot use the journal: disk I/O error")

    with served.client.stream("GET", "/signals/stream") as stream:
        monkeypatch.setattr(served.publisher, "events", unreadable)
        monkeypatch.setattr(served.publisher, "performance", unreadable)
        served.publisher.publish("sell")
        stream.read()
    for path in ("/signals/history", "/signals/stream?after=0", "/performance"):
        reply = served.client.get(path)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert "disk I/O error" in reply.json()["detail"]
    assert served.client.get("/signals").status_code == 200
    assert not caplog.records
