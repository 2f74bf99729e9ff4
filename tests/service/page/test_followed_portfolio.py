"""One user, with only a keyboard, follows the live portfolio on the stand-in through a crash."""

import random
import re
from contextlib import contextmanager
from decimal import Decimal

import pandas as pd
import pytest
from playwright.sync_api import expect

from pennant.service.live.state_store import StateStore
from pennant.service.store import Store
from pennant.strategy.data.bars import timestamps
from pennant.strategy.times import HOUR, MINUTE, SECOND
from tests.service.api.served import answering
from tests.service.live.harness import Running, wait_for
from tests.service.live.midnight import FEED, MEMBERS, MIDNIGHT, OUTSIDER, SETTINGS, prints
from tests.service.page.tab import chart, rows
from tests.standin import StandIn

FALL = MIDNIGHT - 5 * MINUTE


def ticks(symbol):
    trades = prints(symbol, MIDNIGHT, FALL, (0, 0), 10, random.Random(0), MIDNIGHT + HOUR)
    times, prices, sizes = zip(*((one.time, one.price, one.size) for one in trades), strict=True)
    return pd.DataFrame({"time": timestamps(times), "price": prices, "size": sizes, "side": 1})


@pytest.fixture
def exchange():
    market = {symbol: ticks(symbol) for symbol in (*MEMBERS, OUTSIDER)}
    with StandIn(market, now=MIDNIGHT - 9 * MINUTE) as exchange:
        yield exchange


@pytest.fixture
def start(page, port, exchange, tmp_path):
    store, own = Store(tmp_path / "data"), [one for one in SETTINGS if one not in FEED]
    own += ["signals.max_lag=1h", f"server.port={port}", *exchange.assignments()]

    @contextmanager
    def start():
        with (
            pytest.MonkeyPatch.context() as patch,
            Running(store, own, lead="portfolio") as service,
            answering(service.snapshots, service.service.config, store.root),
        ):
            service.wait(lambda signals: signals.status == "ok")
            yield service
            page.goto("about:blank")
            # It ends as if killed, with no last entry in the journal.
            patch.setattr(StateStore, "commit", lambda *_, **__: None)

    return start


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(150):
        if target.evaluate("one => one === document.activeElement"):
            return page.keyboard
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard cannot reach {target}")


def cells(page, within):
    return [row.locator("td").all_inner_texts() for row in rows(page, within).all()]


def get_into_step(page, service):
    """Gives the amounts that were bought, by coin."""
    tab_to(page, page.get_by_label("Your account")).type("5000\n")
    expect(page.locator("#plan h1")).to_have_text("Place 3 orders, and rest 3 bids.")
    portfolio, bought = service.snapshots.portfolio(), {}
    for order, amount, *_ in cells(page, "#orders"):
        symbol = order.split()[2]
        coin, bought[symbol] = portfolio.coins[symbol], amount
        assert Decimal(amount) % Decimal(str(coin.amount_step)) == 0
        worth = 5000 * portfolio.target_weights[symbol]
        assert float(amount) * coin.price == pytest.approx(worth, rel=0.002)
    bids = {symbol: float(price) for symbol, price, *_ in cells(page, "#bids")}
    assert bids == {order.symbol: order.price for order in portfolio.orders}
    worst = 2500 * sum([*portfolio.target_weights.values(), *(o.weight for o in portfolio.orders)])
    shown = page.locator("#worst-hour .figure").inner_text()
    assert float(re.sub(r"[^\d.]", "", shown)) == pytest.approx(worst, rel=0.02)

    tab_to(page, page.locator("#orders .copy").first).press("Enter")
    assert page.evaluate("navigator.clipboard.readText()") == next(iter(bought.values()))
    tab_to(page, page.get_by_role("button", name="I have placed these")).press("Space")
    expect(page.locator("#plan h1")).to_have_text("Hold 3 coins, and rest 3 bids.")
    return bought


def assert_shares_follow_prices(service):
    def agree():
        now = service.snapshots.portfolio()
        ((symbol, units),), equity = now.positions[0].units.items(), 1 + now.live.net_return
        share = now.positions[0].weights_now[symbol]
        fallen = share < 0.98 * now.positions[0].weights[symbol]
        return fallen and share == pytest.approx(units * now.coins[symbol].price / equity, rel=1e-3)

    wait_for(agree)


def sell_and_look_round(page, bought):
    news = ["Trend: ▼ Sell", "Dip: ▲ Bid filled", "Dip: ▼ Sell"]
    expect(page.locator("#changed li")).to_contain_text(news)
    sales = page.locator("#bid-sales")
    expect(sales).to_contain_text("sell what they bought. The portfolio sold these by 00:00")
    assert set(re.findall(r"\w+USDT", sales.inner_text())) == set(MEMBERS)
    assert {(*order.split()[1:3], amount) for order, amount, *_ in cells(page, "#orders")} == {
        ("Sell", *one) for one in bought.items()
    }

    page.locator("#portfolio-worth").scroll_into_view_if_needed()
    expect(chart(page, "portfolio-worth")).to_be_visible()

    tab_to(page, page.locator("#away a")).press("Enter")
    expect(rows(page, "#history")).to_have_count(12)
    trend = page.locator("#histories").get_by_text("Trend")
    tab_to(page, trend).press("Enter")
    sold = re.compile(r"Sell .*Rule said sell[\d.]+from [\d.]+−2\d\.\d\d%")
    expect(rows(page, "#history")).to_have_text([sold] * 3 + [re.compile("Buy")] * 3)
    expect(trend).to_be_focused()
    for view, text in [("Strategies", "Know the risks first"), ("Market", "No forecasts yet")]:
        tab_to(page, page.get_by_role("link", name=view)).press("Enter")
        expect(page.get_by_text(text).locator("visible=true")).to_have_count(1)


def test_from_cash_into_step_and_out_again_after_a_night_and_a_kill(page, port, exchange, start):
    url = f"http://127.0.0.1:{port}"
    with start() as service:
        service.wait(lambda signals: len(signals.orders) == len(signals.positions) == 3)
        page.goto(url)
        bought = get_into_step(page, service)
        page.goto("about:blank")
        exchange.clock.set(FALL + 2 * MINUTE + 15 * SECOND)
        service.wait(lambda signals: len(signals.positions) == 6)
        assert_shares_follow_prices(service)
        exchange.clock.set(MIDNIGHT + 20 * SECOND)
        service.wait(lambda signals: not signals.positions)

    with start() as service:
        page.goto(f"{url}/#strategy/trend")
        expect(page.locator("#message")).to_contain_text(re.compile(r"Sell( \S+ \w+USDT,?){3}"))
        exchange.clock.set(MIDNIGHT + 25 * MINUTE)
        service.reach(MIDNIGHT + 24 * MINUTE)
        page.goto("about:blank")
        page.goto(url)
        sell_and_look_round(page, bought)
