import marshal
from importlib.util import find_spec

import pytest

from tests.standin.quick_ccxt import names_to_alias

pytest.register_assert_rewrite("tests.service.feeds.through_ccxt.following")
collect_ignore_glob = [] if find_spec("ccxt") else ["test_*.py"]


@pytest.fixture
def slow_pulse(monkeypatch):
    """Replies and deliveries with nothing new in them would be most of a service's cost."""
    monkeypatch.setattr("pennant.service.live.loop._PULSE_SECONDS", 1)
    monkeypatch.setattr("pennant.service.feeds.merge._IDLE_SECONDS", 1)


@pytest.fixture(autouse=True)
def ccxt_aliases_its_methods_once(monkeypatch):
    monkeypatch.setattr("ccxt.async_support.Exchange.__dir__", names_to_alias, raising=False)


@pytest.fixture(autouse=True)
def ccxt_parses_each_trade_once(monkeypatch):
    """A lane that polls REST is given much the same page of trades every few seconds."""
    from pennant.service.feeds.through_ccxt.exchange import Exchange

    set_up = Exchange.__init__

    def remembering(self, settings):
        set_up(self, settings)
        parse, parsed = self._parse, {}

        def parse_once(row, market=None):
            if (key := (marshal.dumps(row, 2), market and market["symbol"])) not in parsed:
                parsed[key] = parse(row, market)
            return dict(parsed[key])

        self._parse = parse_once

    monkeypatch.setattr(Exchange, "__init__", remembering)
