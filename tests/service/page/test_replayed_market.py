"""The page over a real replay."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from pennant.service.store import Store
from pennant.strategy.times import MINUTE, SECOND
from tests.service.api.served import answering
from tests.service.live.stepped import END, GUARDED, START, Stepped, fill
from tests.service.page.tab import chart, leave

FIFTH = START + 5 * MINUTE


@pytest.fixture
def replaying(page, port, monkeypatch, tmp_path):
    store = Store(tmp_path / "data")
    fill(store, FIFTH - 40 * SECOND, candles=True)

    @contextmanager
    def replay(until, *settings):
        with (
            Stepped(store, monkeypatch, *settings, f"server.port={port}") as service,
            answering(service.snapshots, service.service.config, store.root) as served,
        ):
            service.go_to(until)
            page.goto(served.server.url)
            yield service
            leave(page)

    return replay


def traces(page, name):
    return chart(page, name).evaluate("chart => chart.data.map(({name, x, y}) => ({name, x, y}))")


def test_a_sell_and_the_buy_of_its_minute_both_show_and_the_sale_touches_its_line(page, replaying):
    with replaying(FIFTH + 10 * SECOND) as service:
        expect(page.locator("#action")).to_have_text("Sell, then buy")
        expect(page.locator("#message")).to_contain_text("Sell 100% BTCUSDT (stop-loss), then buy")
        expect(page.locator("#position-head")).to_have_text("Just soldAt the signal−0.93%")
        sale = re.compile(r"Stop-loss, 2025-03-03 11:55 · the whole trade −1\.\d\d% after costs")
        expect(page.locator("#position-foot")).to_contain_text(sale)
        expect(page.locator("#standing")).to_contain_text("Its guard is off and it has no brake")
        *_, stop, _, path, dot = traces(page, "triangle")
        assert path["x"] == [0, 1, 2, 3, 4, 5]
        assert dot["y"][0] == pytest.approx(stop["y"][0] * (1 - 5 / 60), abs=2e-4)

        service.go_to(FIFTH + 3 * MINUTE + 10 * SECOND)
        expect(page.locator("#action")).to_have_text("Hold")
        expect(page.locator("#position-foot")).to_contain_text(
            re.compile(f"Last sold.*{sale.pattern}")
        )
        times = ["Checks at the buy of 2025-03-03 11:55", "Checks for a buy, now"]
        expect(page.locator("#checks .heading")).to_have_text(times)


def test_a_trade_is_in_the_tiles_before_the_candle_that_fills_its_sale_has_ended(page, replaying):
    with replaying(START + 2 * MINUTE + 10 * SECOND, "rule.apex=2min"):
        expect(page.locator("#standing")).to_contain_text("1 closed trade")
        expect(page.locator("#recent")).to_contain_text("Time stop")


def test_a_shut_guard_is_the_first_reason_and_no_two_figures_disagree(page, replaying):
    with replaying(START + 3 * MINUTE + SECOND, *GUARDED, "rule.apex=10min"):
        expect(page.locator("#message")).to_have_text(
            re.compile(
                r"^Wait\. The guard blocks buys until .* is under the 2 needed\. A paper pos"
            )
        )
        expect(page.locator("#checks .heading").first).to_contain_text("at the paper buy of")
        expect(page.locator("#checks .check").nth(1)).to_contain_text("Number of paper trades")
        expect(page.locator("#vitals")).to_contain_text(re.compile(r"last 24 h.*\d+ trades"))
        expect(page.locator("#recent")).to_contain_text("paper record also counts the days before")
        expect(page.locator("#worth .legend")).to_contain_text(re.compile(r"BTC −0.*Signals 0.00%"))
        expect(page.locator("#standing")).not_to_contain_text("Its guard is off")
        key_or_fraction = r"[a-z]_[a-z]|\b0\.00\d*(?![\d%])"
        assert not re.search(key_or_fraction, page.locator("#strategy-view").inner_text())


def test_a_finished_replay_gives_the_same_page_after_a_restart(page, replaying):
    seen = []
    for _ in range(2):
        with replaying(END):
            expect(page.locator("#status")).to_have_text("Finished")
            expect(page.locator("#charted")).to_have_text("BTCUSDT")
            charts = [traces(page, name) for name in ("candles", "worth", "triangle")]
            seen.append((page.locator("main").inner_text(), charts))
    assert seen[0] == seen[1]
    text, ((band, _, candles, *_), *_) = seen[1]
    assert (len(candles["x"]), sum(map(bool, band["y"]))) == (180, 20)
    assert "Fitted 2025-03-03 12:00" in text
