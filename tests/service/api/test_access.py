import logging

import pytest

from pennant.service.api.server import Server
from pennant.service.config.server import ServerSettings
from pennant.strategy.errors import PennantError
from tests.service.api.served import RANGE, job_processes, serving

TOKEN = "a-token-for-this-test"


@pytest.fixture
def locked(store_root, monkeypatch, without_a_token):
    monkeypatch.setenv("PENNANT_TOKEN", TOKEN)
    with serving(store_root) as running:
        yield running


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(PennantError, match="set PENNANT_TOKEN"):
        Server(ServerSettings(host=host, port=0))


def test_a_token_that_no_client_could_send_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("PENNANT_TOKEN", "two wörds")
    with pytest.raises(PennantError, match="ASCII with no spaces") as error:
        Server(ServerSettings(port=0))
    assert "wörds" not in str(error.value)


def test_every_documented_route_needs_the_token(locked):
    paths = locked.client.get("/openapi.json").json()["paths"]
    assert len(paths) == 13
    for path, methods in paths.items():
        for method in methods:
            reply = locked.client.request(method, path)
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), path


def test_only_the_right_token_opens_it_and_none_is_echoed_or_logged(locked, caplog):
    caplog.set_level(logging.DEBUG)
    offers = {f"Bearer {TOKEN}": 200, f"Bearer {TOKEN}x": 401, f"Basic {TOKEN}": 401, TOKEN: 401}
    for offer, status in offers.items():
        reply = locked.client.get("/settings", headers={"Authorization": offer})
        assert reply.status_code == status
        assert TOKEN not in f"{reply.text}{reply.headers}"
    assert TOKEN not in caplog.text


def test_with_the_token_any_host_name_will_do(locked):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "signals.example"}
    assert locked.client.get("/signals", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "none", "Sec-Purpose": "prefetch"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Referer": "http://127.0.0.1:1/"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
    ids=str,
)
def test_without_a_token_another_site_can_neither_read_nor_start_a_job(shared, headers):
    replies = [
        shared.client.get("/signals", headers=headers),
        shared.client.get("/backtest", params=RANGE | {"wait": "false"}, headers=headers),
        shared.client.post("/backtest?wait=false", json=RANGE, headers=headers),
    ]
    assert [reply.status_code for reply in replies] == [403] * 3
    assert not job_processes()


def test_scripts_the_address_bar_and_the_page_itself_need_nothing(shared):
    url = shared.server.url
    for headers in [
        {"Host": "localhost:8000"},
        {"Host": "[::1]:8000"},
        {"Sec-Fetch-Site": "none"},
        {"Sec-Fetch-Site": "same-origin", "Origin": url, "Referer": f"{url}/docs"},
    ]:
        assert shared.client.get("/signals", headers=headers).status_code == 200
