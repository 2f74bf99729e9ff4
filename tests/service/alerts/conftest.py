import pytest

from pennant.service.alerts import outbox
from tests.service.alerts.chat import chat_services


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.setattr(outbox, "GAP_SECONDS", 0.01)
    with chat_services(monkeypatch) as services:
        yield services
