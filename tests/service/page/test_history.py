"""What has happened: since the last visit, and ever."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.page.account import held
from tests.service.page.tab import enter, forgive, intercepting, rows

MIDNIGHT = "2025-05-21T00:00:00Z"


def sell(account, strategy, coin, net, **more):
    prices = {"prices": {coin: 90.5}, "entry_prices": {coin: 98.5}, "net_return": net}
    own = {"weights": {coin: 0.02}, "reason": "rule", "time": MIDNIGHT} | prices
    account.publish("sell", strategy, **own | more)


def test_who_comes_back_is_told_what_changed_and_what_to_sell(page, served, account):
    account.publish("buy", "trend", weights={"SIM.A": 0.12})
    page.goto(served.server.url)
    enter(page, "Your account", "5000")
    expect(rows(page, "#orders")).to_have_count(2)
    expect(page.locator("#away")).to_be_hidden()
    page.goto("about:blank")

    sell(account, "trend", "SIM.A", -0.1)
    sell(account, "trend", "SIM.B", -0.06)
    for coin in range(30):
        sell(account, "dip", f"SIM.{coin}", 0.03, from_bid=True)
        account.publish("bids", "dip", orders=account.state["orders"])
    account.state |= {"as_of": "2025-05-21T11:00:00Z", "positions": [held(9, "SIM.B", 0.01)]}
    page.goto(served.server.url)
    expect(page.locator("#away-since")).to_have_text("Since your last visit, 2025-05-20 14:31")
    page.reload()  # It is the same visit.
    news = [
        "Trend: ▼ Sell SIM.A, SIM.B2 signals · 2025-05-21 00:00 · on average −8.00% after costs",
        re.compile(r"Dip: ▼ Sell SIM.0, .* and 24 more30 signals.*\+3.00%"),
    ]
    expect(page.locator("#changed li")).to_have_text(news)
    expect(page.locator("#changed")).to_contain_text("bids that you saw ended at 2025-05-20 15:00")
    page.get_by_role("button", name="I was in step on 2025-05-20 14:31").click()
    orders = ["Sell SIM.BFrom 1.134 to 0.2520.882", "Sell SIM.AAll that you hold5.925"]
    expect(rows(page, "#orders")).to_contain_text(orders)
    page.get_by_role("button", name="I have placed these").click()
    expect(page.get_by_role("button", name="I was in step")).to_be_hidden()
    expect(page.locator("#bid-sales")).to_be_empty()  # They were sold eleven hours ago.

    account.journal.clear()
    expect(page.locator("#away")).to_be_hidden()


def test_the_history_pages_through_every_trade_with_its_side_price_and_result(
    page, served, account
):
    for number in range(50):
        sell(account, "trend", f"C{number}", -0.0812)
        account.publish("bids", "dip", orders=account.state["orders"])
    for side, before, after in [("sell", 0.04, 0.029), ("buy", 0.01, 0.029), ("buy", -0.04, -0.01)]:
        sizes = {"previous_weights": {"XRP": before}, "weights": {"XRP": after}}
        account.publish("resize", "trend", sides={"XRP": side}, prices={"XRP": 1.5}, **sizes)
    account.publish("sell", "trend", effect="open", weights={"XRP": -0.0004}, prices={"XRP": 1.5})
    page.goto(f"{served.server.url}/#history")
    when = "2025-05-20 14:31 · Trend"
    newest = [
        f"▼ Sell short XRP 0.04% short{when}1.5",
        f"▲ Buy back part XRP from −4.0% to −1.0%{when}1.5",
        f"▲ Buy more XRP from 1.0% to 2.9%{when}1.5",
        f"▼ Sell part XRP from 4.0% to 2.9%{when}1.5",
        "▼ Sell C49 2.0%2025-05-21 00:00 · Trend · Rule said sell90.5from 98.5−8.12%",
    ]
    expect(rows(page, "#history")).to_contain_text(newest)

    older, seen = page.get_by_role("button", name="Older"), []
    for number in (1, 2, 3):
        expect(page.locator("#page-number")).to_have_text(f"Page {number}")
        seen += re.findall(r"C(\d+)", page.locator("#history").inner_text())
        older.press("Enter")
    assert seen == [str(number) for number in reversed(range(50))]
    expect(older).to_be_disabled()
    page.get_by_role("button", name="Newer").click()
    expect(page.locator("#page-number")).to_have_text("Page 2")
    page.get_by_label("With bids").check()
    expect(rows(page, "#history").nth(4)).to_contain_text("Bids set")


@pytest.mark.parametrize(
    ("view", "paths", "parts"),
    [
        ("portfolio", "performance", ["the record"]),
        ("history", "signals/history", ["the history"]),
        ("forecasts", "forecasts", ["the forecasts"]),
        (
            "strategy/threshold",
            "chart|performance|settings|signals/history",
            ["its settings", "the prices", "the record", "the signals", "the record"],
        ),
    ],
)
def test_a_part_whose_request_fails_says_so_until_it_is_answered(
    page, served, account, complaints, view, paths, parts
):
    refusal = 503, {"detail": "<b>the disk</b> failed"}
    said = [f"Could not load {part}: <b>the disk</b> failed. Trying again." for part in parts]
    with intercepting(page, paths.split("|"), lambda _: refusal):
        page.goto(f"{served.server.url}/#{view}")
        expect(page.locator(".failed:visible")).to_have_text(said)
    expect(page.locator(".failed")).to_have_count(0)
    forgive(complaints, "status of 503")
