from types import SimpleNamespace

from pennant.service.alerts.messages import freshness


def test_a_stale_strategy_with_no_cause_is_told_in_its_markets_words():
    stale = SimpleNamespace(status="stale", needs=None)
    assert freshness(stale, "live") == "Stale. Buys are paused"
    assert freshness(stale, "live_perpetual") == "Stale. New positions are paused"
