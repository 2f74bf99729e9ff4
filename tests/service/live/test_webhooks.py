import hashlib
import hmac
import json
import threading

import pytest

from pennant.service.config.loading import ConfigSource
from pennant.service.config.schema import Config
from pennant.service.config.signals import SignalSettings
from pennant.service.journal.journal import Journal
from pennant.service.publishing.webhooks import targets
from pennant.service.schemas import Event
from pennant.service.store import SIMULATED
from pennant.strategy.data.simulation import simulate
from pennant.strategy.errors import PennantError
from pennant.strategy.times import HOUR, parse_time
from tests.service.live.harness import EAGER, Running, wait_for
from tests.service.live.receiver import SECRET, receiving

START = parse_time("2025-03-03")


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def test_events_arrive_signed_in_order_and_once_across_an_outage_and_a_restart(
    store, receiver, monkeypatch, caplog
):
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", SECRET)
    store.add_ticks(simulate(START - 3 * HOUR, START + 3 * HOUR, coins=1), SIMULATED)
    url = f"http://127.0.0.1:{receiver.server_port}/hidden-path"
    settings = (*EAGER, f"signals.webhooks={url}", "signals.webhook_markets=simulated")
    replay = START, START + 3 * HOUR, None
    with Running(store, settings, replay) as service:
        events = service.finish()
        (warning,) = service.wait(lambda signals: signals.warnings).warnings
    assert warning == "The webhook at 127.0.0.1 has not taken event 3 of threshold (HTTP 503)"

    receiver.room = 1000
    with Running(store, settings, replay):
        wait_for(lambda: len(receiver.taken) >= len(events))

    bodies = [json.loads(body) for _, body in receiver.taken]
    assert bodies == [event.model_dump(mode="json") for event in events]
    for headers, body in receiver.taken:
        signed = headers["Pennant-Timestamp"].encode() + b"." + body
        digest = hmac.new(SECRET.encode(), signed, hashlib.sha256).hexdigest()
        assert headers["Pennant-Signature"] == f"sha256={digest}"
    kept = caplog.text.encode() + service.journal.path.read_bytes()
    assert SECRET.encode() not in kept and b"hidden-path" not in kept


def test_events_that_are_rejected_block_no_later_one(store, receiver, monkeypatch):
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", SECRET)
    monkeypatch.setattr("pennant.service.publishing.webhooks.REJECTED_SECONDS", 0)
    store.add_ticks(simulate(START - 3 * HOUR, START + 3 * HOUR, coins=1), SIMULATED)
    url, receiver.room, receiver.rejects = f"http://127.0.0.1:{receiver.server_port}", 1000, (2, 3)
    settings = (*EAGER, f"signals.webhooks={url}", "signals.webhook_markets=simulated")
    with Running(store, settings, (START, START + 3 * HOUR, None)) as service:
        last = len(service.finish())
        wait_for(lambda: len(receiver.taken) == last - 2)
        (warning,) = service.wait(lambda s: "went on" in "".join(s.warnings)).warnings
    assert [json.loads(body)["id"] for _, body in receiver.taken] == [1, *range(4, last + 1)]
    assert warning.endswith("rejected event 2 of threshold (HTTP 400), and went on from event 4")


def test_an_event_that_cannot_be_read_waits_and_the_service_goes_on(store, receiver, monkeypatch):
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", SECRET)
    store.add_ticks(simulate(START - 3 * HOUR, START + 3 * HOUR, coins=1), SIMULATED)
    url, readable = f"http://127.0.0.1:{receiver.server_port}", threading.Event()
    settings = (*EAGER, f"signals.webhooks={url}", "signals.webhook_markets=simulated")
    read = Journal.events
    monkeypatch.setattr(
        Journal,
        "events",
        lambda *query: read(*query) if readable.is_set() else [Event.model_validate_json("{")],
    )
    with Running(store, settings, (START, START + 3 * HOUR, None)) as service:
        signals = service.wait(lambda signals: signals.warnings and signals.status == "finished")
        assert "has not taken event 1" in signals.warnings[0]
        assert "damaged" in signals.warnings[0]
        readable.set()
        wait_for(lambda: len(receiver.taken) == 2)


def test_a_webhook_gets_the_strategies_that_are_named_and_no_other(store, receiver, monkeypatch):
    monkeypatch.setenv("PENNANT_WEBHOOK_SECRET", SECRET)
    store.add_ticks(simulate(START - 3 * HOUR, START + 3 * HOUR, coins=1), SIMULATED)
    url, receiver.room = f"http://127.0.0.1:{receiver.server_port}", 1000
    assert targets(Config(signals=SignalSettings(webhooks=[url])), "live") == ((url, "portfolio"),)
    settings = (*EAGER, f"signals.webhooks={url}", "signals.webhook_markets=simulated")
    settings += ("strategies.twin={capital: 0.5}", "signals.webhook_strategies=portfolio")
    with Running(store, settings, (START, START + HOUR, None)) as service:
        assert service.finish()
        events = service.events("portfolio")
        wait_for(lambda: len(receiver.taken) == len(events))
    assert [Event.model_validate_json(body) for _, body in receiver.taken] == events
    assert {headers["Pennant-Strategy"] for headers, _ in receiver.taken} == {"portfolio"}
    assert {event.strategy for event in events} == {"twin"}


def test_only_live_posts_by_default_and_it_needs_a_secret(monkeypatch):
    monkeypatch.delenv("PENNANT_WEBHOOK_SECRET", raising=False)
    settings = Config(signals=SignalSettings(webhooks=["http://127.0.0.1:9/hook"]))
    assert targets(settings, "replay") == targets(settings, "simulated") == ()
    with pytest.raises(PennantError, match="PENNANT_WEBHOOK_SECRET"):
        targets(settings, "live")


def test_a_bad_url_is_refused_without_being_quoted():
    with pytest.raises(PennantError, match="must look like") as error:
        ConfigSource(assignments=("signals.webhooks=ftp://key",)).load()
    assert "key" not in str(error.value)
