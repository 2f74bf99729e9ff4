from importlib.util import find_spec

import pytest

pytest.register_assert_rewrite("tests.service.feeds.through_ccxt.following")
collect_ignore_glob = [] if find_spec("ccxt") else ["test_*.py"]


@pytest.fixture(autouse=True)
def ccxt_parses_each_trade_once(monkeypatch):
    """A lane that polls REST is given much the same page of trades every few seconds."""
    from pennant.service.feeds.through_ccxt.exchange import Exchange

    set_up = Exchange.__init__

    def remembering(self, settings):
        set_up(self, settings)
        parse, parsed = self._parse, {}

        def parse_once(row, market=None):
            if (key := (repr(row), market and market["symbol"])) not in parsed:
                parsed[key] = parse(row, market)
            return dict(parsed[key])

        self._parse = parse_once

    monkeypatch.setattr(Exchange, "__init__", remembering)
