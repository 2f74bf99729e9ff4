from playwright.sync_api import expect

from tests.service.api.served import alive, busy_job, serving, until


def run(page):
    page.get_by_role("button", name="Run backtest").click()


def test_a_backtest_runs_from_the_form_and_the_next_is_compared_with_it(page, served):
    page.goto(f"{served.server.url}/#backtest")
    expect(page.locator("#coverage")).to_contain_text("2025-05-01 00:00 to 2025-05-05 00:00")
    page.get_by_label("From").fill("2025-05-04")
    page.get_by_label("SIM.B").uncheck()
    page.get_by_label("Fee a side").fill("0.07")
    run(page)
    order = {"start": "2025-05-04", "end": "2025-05-05", "symbols": "SIM.A"}
    expected = served.client.post("/backtest", json=order | {"overrides": {"costs.fee": 0.0007}})
    assert expected.json()["trades"]
    expect(page.locator("#verdict")).to_have_text(expected.json()["verdict"])

    page.get_by_text("Any other setting").click()
    page.locator("textarea").fill("costs.latency = 5s\n")
    run(page)
    expect(page.locator("#changes")).to_contain_text("previous run: costs.latency 2s → 5s.")
    before = f"{expected.json()['summary']['net_return']:+.2%}".replace("-", "−")
    expect(page.get_by_role("row").filter(has_text="Previous run")).to_contain_text(before)

    page.get_by_role("button", name="Copy settings as YAML").click()
    expect(page.locator("dialog h2")).to_contain_text("Copied")
    assert "fee: 0.0007\n" in page.evaluate("navigator.clipboard.readText()")


def test_a_job_survives_a_reload_and_can_be_cancelled_or_fail(page, served, complaints):
    def run_slowly():
        page.get_by_label("Forecasts").select_option("paper")
        page.get_by_text("Any other setting").click()
        page.locator("textarea").fill("model.trees=1000")
        run(page)
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        return busy_job()

    page.goto(f"{served.server.url}/#backtest")
    processes = run_slowly()
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#stage")).to_have_text("Cancelled")
    until(lambda: not alive(processes))

    run_slowly()[0].kill()
    expect(page.get_by_role("alert")).to_contain_text("ended unexpectedly")

    page.locator("textarea").fill("costs.fees=0")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("did you mean costs.fee?")
    expect(page.get_by_role("button", name="Run backtest")).to_be_enabled()
    assert "status of 422" in complaints.pop()


def test_an_empty_store_says_how_to_fill_it(page, tmp_path):
    with serving(tmp_path / "empty") as served:
        page.goto(f"{served.server.url}/#backtest")
        expect(page.locator("#coverage")).to_contain_text("pennant import")
        expect(page.get_by_role("button", name="Run backtest")).to_be_disabled()
        page.close()
