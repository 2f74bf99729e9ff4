"""What can be lost, what stops the portfolio, and what its record is worth."""

from playwright.sync_api import expect

from tests.service.page.account import RISK
from tests.service.page.tab import enter, rows


def test_on_a_phone_the_risks_are_on_the_first_screen_of_the_portfolio_and_of_a_strategy(
    page, served, account
):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(served.server.url)
    expect(page.locator("#worst-hour")).to_contain_text("The worst hour costs 10.3% of your")
    expect(page.get_by_text("Dip can lose")).to_be_in_viewport()
    page.get_by_text("What can go wrong").click()
    page.wait_for_function("() => localStorage['pennant simulated'].includes('risksRead')")
    page.reload()
    expect(page.locator("#worst-hour")).to_be_in_viewport()
    expect(page.get_by_text("Dip can lose")).to_be_hidden()

    page.locator("#portfolio-worth").scroll_into_view_if_needed()
    expect(page.locator("#portfolio-worth")).to_contain_text("Signals")

    page.locator("#members").get_by_role("link", name="Trend").click()
    expect(page.locator("#standing .risks")).to_be_in_viewport(ratio=1)
    page.locator("#strategies").get_by_text("Dip").click()
    expect(page.locator("#standing .lead")).to_have_text("It bids <i>deep</i>. It needs a bot.")
    expect(page.locator("#action")).to_have_text("Rest 2 bids")
    expect(page.locator("#standing")).to_contain_text("BrakeSet at 25% down")
    page.locator("#strategies").get_by_text("Threshold").click()
    expect(page.locator("#band")).to_contain_text("rise and fall within 30 minutes of each close")
    expect(page.locator("#coins")).to_contain_text("+1.20% / −0.60% in 30min")


def test_the_dial_and_the_record_are_in_the_users_money_and_beside_btc(page, served, account):
    long = {"data": "hours", "start": "2018-01-01T00:00:00Z", "end": "2023-12-29T00:00:00Z"}
    long |= {"net_return": 1.8, "volatility": 0.08}
    scales = [
        long | {"scale": scale, "yearly_return": 0.19 * scale, "max_drawdown_from_lows": fall}
        for scale, fall in [(1, 0.16), (2, 0.3)]
    ]
    brief = {"data": "crash", "net_return": -0.02, "yearly_return": None, "volatility": None}
    account.state["risk"] = RISK | {"scale": 2, "scales": [*scales, scales[0] | brief]}
    page.goto(served.server.url)
    enter(page, "Your account", "5000")
    dial = [
        "1+19.0%950 USDT8.0%16.0%800 USDT",
        "2, yours+38.0%1,900 USDT8.0%30.0%1,500 USDT",
        "1−2.0%−100 USDT16.0%800 USDT",
    ]
    years = ["2025-08 to 2026-05−3.0%−36.0%", "2023+19.0%+157.0%"]
    expect(rows(page, "#dial")).to_have_text(dial)
    expect(rows(page, "#years")).to_have_text([*years, "2022−6.0%−64.0%"])
    expect(page.locator("#portfolio-record .tile").first).to_contain_text(
        "+188% against BTC’s +209%+5.7% a year in its last two · "
        "lost money in 2022, 2025-08 to 2026-05 · fell 27% at worst"
    )
    expect(page.locator("#worst-hour")).to_contain_text("30% below the peak, about 1,500 USDT")


def test_a_pause_a_cut_the_loss_limit_and_a_return_out_of_range_are_said_at_the_top(
    page, served, account
):
    notices = page.locator("#plan .notice")
    expected = {"low": -0.01, "high": 0.05, "inside": True, "sentence": "It is within."}
    account.state["live"] |= {"expected": expected}
    page.goto(served.server.url)
    expect(page.locator("#portfolio-record")).to_contain_text("Within its rangeIt is within.")
    expect(notices).to_have_count(0)

    account.state["live"]["expected"] |= {"inside": False, "sentence": "It is <b>below</b>."}
    limit = RISK["loss_limit"] | {"engaged": True}
    account.state["risk"] = RISK | {"trading": "paused", "loss_limit": limit, "cut": "Cash binds."}
    account.strategies["trend"]["needs"] = "Trading is paused"
    said = ["Paused.", "run pennant resume", "Sizes are cut. Cash binds.", "It is <b>below</b>."]
    expect(notices).to_contain_text(said)
    expect(notices).to_have_count(4)
    expect(page.locator("#portfolio-record")).to_contain_text("Outside its range")


def test_on_perpetuals_the_funding_is_given_in_money(page, served, account):
    record = served.publisher.performance("portfolio")
    paid = record.model_copy(update={"cash_flow_totals": {"funding": -0.0042}})
    served.publisher.performance = lambda strategy: paid
    account.state["market"] = "live_perpetual"
    page.goto(served.server.url)
    enter(page, "Your account", "5000")
    expect(page.locator("#portfolio-record")).to_contain_text("−0.42%Paid: 21 USDT")
    expect(page.locator("#worst-hour")).to_contain_text("halve, or double")
