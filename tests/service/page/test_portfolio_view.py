import re

from playwright.sync_api import expect

from tests.service.page.tab import forgive, rows


def test_the_page_opens_on_what_to_hold_and_which_bids_to_rest(page, served, account, complaints):
    account.state["market"] = "live"
    # The chart must come though Plotly's first download fails.
    page.route("**/plotly.min.js", lambda route: route.fulfill(status=503), times=1)
    page.goto(served.server.url)
    expect(page.locator("#plan h1")).to_have_text("Hold 2 coins, and rest 2 bids.")
    expect(rows(page, "#holdings")).to_have_text(["SIM.ATrend12%", "SIM.BTrend4.5%", "Cash84%"])
    expect(rows(page, "#bids")).to_have_text(["SIM.A91.62.0%", "SIM.B0.000012345672.0%"])
    times = "Cancel at 2025-05-20 15:00 unless renewed. If one fills, sell it by 2025-05-20 15:00."
    expect(page.locator("#bids")).to_contain_text(times)

    page.locator("#portfolio-worth").scroll_into_view_if_needed()
    expect(page.locator("#portfolio-worth")).to_contain_text("Signals")
    forgive(complaints, "status of 503")
    falls = page.evaluate("document.querySelector('#portfolio-worth').data.at(-1).y")
    assert [round(fall, 6) for fall in falls] == [0, -0.0031]
    text = page.locator("#portfolio-view").inner_text()
    assert text.index("Dip can lose <b>half</b>.") < text.index("Your orders") < text.index("+188%")

    account.state |= {"orders": [], "status": "stale"}
    account.strategies["trend"]["needs"] = "It needs history until 2025-05-23T06:00:00Z"
    expect(page.locator("#bids")).to_contain_text("None. Cancel any that you have.")
    waits = re.compile("Stale.*Trend: It needs history until 2025-05-23 06:00")
    expect(page.locator("#plan")).to_contain_text(waits)

    account.strategies["dip"]["needs"] = "The guard blocks buys"
    expect(page.locator("#plan")).to_contain_text("Dip: The guard blocks buys")
    expect(rows(page, "#members").filter(has_text="Dip")).to_contain_text("Not buying")
    account.state["market"] = "live_perpetual"
    expect(rows(page, "#members").filter(has_text="Dip")).to_contain_text("Opening nothing")


def test_a_halted_coin_is_marked_and_a_portfolio_that_has_not_decided_is_not_all_cash(
    page, served, account
):
    account.state |= {"halted": ["SIM.B"]}
    page.goto(served.server.url)
    expect(rows(page, "#holdings").nth(1)).to_have_text("SIM.BTrendHalted: cannot be traded4.5%")
    account.state |= {"decided": False, "target_weights": {}, "positions": [], "cash": 1}
    expect(page.locator("#holdings")).to_contain_text("Not decided yet. Keep what you hold")
    expect(page.locator("#holdings")).not_to_contain_text("Cash")


def test_with_no_capital_anywhere_the_page_opens_on_a_strategy(page, served, account):
    del account.strategies["trend"], account.strategies["dip"]
    page.goto(served.server.url)
    expect(page.locator("#action")).to_have_text("Buy")
    expect(page.get_by_role("link", name="Portfolio")).to_be_hidden()


def test_the_market_gives_each_range_with_its_period_even_on_a_phone(page, served, account):
    page.set_viewport_size({"width": 390, "height": 800})
    young = {"symbol": "SIM.B", "strategy": "trend", "horizon": "7d", "reason": "It is too new."}
    account.missing = [young]
    page.goto(f"{served.server.url}/#forecasts")
    week, soon = (page.locator("#forecasts-view .card").nth(index) for index in range(2))
    expect(week).to_contain_text("Over 7 days2025-05-20 to 2025-05-27")
    expect(page.locator("#ranges")).to_contain_text("more than one in five in wild months")
    expect(page.locator("#ranges")).not_to_contain_text("9 times in 10")
    expect(week).to_contain_text("look-backs, from 5 to 90 days")
    expect(soon).to_contain_text("Over 30 minutes2025-05-20 14:31 to 2025-05-20 15:01")
    first = week.locator("tbody tr").first
    expect(first).to_contain_text("SIM.Afrom 101.250.00%−1.40% to +2.70%99.832 to 103.98")
    expect(week).to_contain_text("No range for SIM.B. It is too new.")

    last = first.locator("td").last
    last.scroll_into_view_if_needed()
    account.forecasts[1]["trend_score"] = 1
    expect(first).to_contain_text("100%")
    expect(last).to_be_in_viewport(ratio=0.9)
    account.state["coins"]["SIM.A"]["price"] = 99.225
    expect(first).to_contain_text("−2.00%−1.40% to +2.70%99.832 to 103.98Already went below")
    expect(first.get_by_text("Already")).to_have_count(2)  # It is inside the widest range.
    account.state["coins"]["SIM.A"]["price"] = 101.25
    account.forecasts[1] |= {"low": 99.225, "high": 104}
    expect(first).to_contain_text("0.00%−1.40% to +2.70%99.832 to 103.98Already went below and ab")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
