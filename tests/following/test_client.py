"""The client's dealings with the service and with its ledger."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

import pennant
from pennant.following import Market, Report
from tests.following.follower import A, B, account_of, carry_out
from tests.following.replies import HOUR, Service, bid, position
from tests.following.spot import Spot


@pytest.fixture
def service():
    with Service() as service:
        service.positions = [position(A, 0.3, datetime.now(UTC))]
        yield service


@pytest.fixture
def spot():
    return Spot({A: 100, B: 100}, USDT=1000)


def client_of(service, **changes):
    return pennant.Client(**{"url": service.url, "budget": 1000, "ledger": "ledger"} | changes)


def ask(client, spot):
    return client.steps(**vars(account_of(spot, client.pending)))


def test_an_order_is_in_the_ledger_before_it_is_given_out(service, spot):
    with client_of(service) as client:
        steps = ask(client, spot)
    carry_out(spot, steps)
    with client_of(service) as client:
        assert client.pending == steps.place != []
        assert not ask(client, spot).place and not client.pending
        service.positions = []
        assert list(map(str, ask(client, spot).place)) == ["sell 2.997 AAAUSDT at market"]


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ({"refusal": (503, "busy")}, "answers 503"),
        ({"refusal": (200, "<html>")}, "no portfolio"),
        ({"token": "other"}, "PENNANT_TOKEN"),
        ({"market": "simulated"}, "simulated, not live"),
    ],
)
def test_trouble_with_the_service_is_a_note_and_sells_nothing(service, spot, trouble, words):
    with client_of(service) as client:
        carry_out(spot, ask(client, spot))
        vars(service).update(trouble, positions=[])
        steps = ask(client, spot)
    assert not steps.place and words in steps.notes[0]


def test_a_service_that_has_stopped_is_a_note(spot):
    with Service() as service:
        pass
    with client_of(service) as client:
        assert "cannot be reached" in ask(client, spot).notes[0]


def test_the_token_comes_from_the_environment(service, spot, monkeypatch):
    service.token = "t0ken"
    monkeypatch.setenv("PENNANT_TOKEN", "t0ken\n")
    with client_of(service) as client:
        assert ask(client, spot).place


def test_a_paper_account_can_follow_a_replay_on_its_clock(service, spot):
    service.market, service.age = "replay", 999 * HOUR
    service.orders = [bid(B, 90, 0.1, datetime.now(UTC) - 998 * HOUR)]
    with client_of(service, market="replay", ledger=":memory:") as client:
        assert [order.type for order in ask(client, spot).place] == ["immediate", "resting"]


def test_a_ledger_serves_one_follower_of_one_market(service):
    for _ in range(2):  # When it is new, and when it is not.
        with client_of(service) as client:
            with pytest.raises(pennant.PennantError, match="no other follower"):
                client_of(service)
            client.steps([], {}, {})
    with pytest.raises(pennant.PennantError, match="live market in USDT"):
        client_of(service, market="replay")


def test_a_damaged_ledger_is_refused_and_not_begun_again(service):
    with client_of(service) as client:
        client.steps([], {}, {})
    with closing(sqlite3.connect("ledger")) as file, file:
        file.execute("UPDATE ledger SET json = '{'")
    with pytest.raises(pennant.PennantError, match="damaged"):
        client_of(service)
    Path("ledger").write_text("Not a database. " * 99)
    with pytest.raises(pennant.PennantError, match="cannot be used"):
        client_of(service)


@pytest.mark.parametrize(
    "bad",
    [
        {"budget": -1},
        {"budget": float("nan")},
        {"fee": 0.1},
        {"url": "localhost:8000"},
        {"token": "two words"},
        {"ledger": ""},
        {"ledger": "no/such/folder"},
    ],
)
def test_bad_terms_are_refused_by_name(service, bad):
    with pytest.raises(pennant.PennantError, match=f"(?i){next(iter(bad))}"):
        client_of(service, **bad)


def test_figures_that_would_break_the_budget_are_refused():
    with pytest.raises(ValueError, match="cost"):
        Report(id="a", state="ended", filled=1)
    for bad in ({"price": 0}, {"price": float("nan")}, {"min_notional": 5}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            Market(**{"base": "A", "price": 1, "amount_step": 1, "price_step": 1} | bad)


def test_it_imports_none_of_the_heavy_libraries():
    script = "import pennant, sys; pennant.Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "httpx" in loaded and not {"numpy", "pandas", "fastapi"} & set(loaded)
