import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import pennant
from pennant.service.store import IMPORTED, Store
from pennant.strategy.times import HOUR
from tests.service.api import examples
from tests.service.api.served import alive, busy_job
from tests.service.page.account import Account, strategy
from tests.service.page.tab import chart, intercepting
from tests.strategy.slow import day, wicked
from tests.virtual_time import wait_for

JOBS = "backtest", "backtest/*"


def run(page):
    page.get_by_role("button", name="Run backtest").click()


@pytest.mark.usefixtures("workers_on_threads")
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
    page.locator("textarea").fill('costs:  # as copied\n  latency: "5s"\n  fee: 0.0007\n')
    run(page)
    expect(page.locator("#changes")).to_contain_text("previous run: costs.latency 2s → 5s.")
    before = f"{expected.json()['summary']['net_return']:+.2%}".replace("-", "−")
    expect(page.get_by_role("row").filter(has_text="Previous run")).to_contain_text(before)

    page.reload()
    expect(page.locator("#changes")).to_contain_text("costs.latency 2s → 5s.")
    expect(page.get_by_label("Fee a side")).to_have_value("0.07")
    expect(page.get_by_label("From")).to_have_value("2025-05-04")
    expect(page.get_by_label("SIM.B")).not_to_be_checked()

    clashes = {
        "costs.fee=0.1": "Fee a side, %",
        "symbols:\n  - SIM.B": "Coins",
        'symbols: [SIM.A]\ncosts: {"fee":0.1}': "Fee a side, %",
        "rule: {entry: threshold, apex: 2h}": "Longest hold",
    }
    page.get_by_text("Threshold’s options").click()
    page.get_by_label("Longest hold").fill("3h")
    for lines, label in clashes.items():
        page.locator("textarea").fill(lines)
        run(page)
        expect(page.get_by_role("alert")).to_contain_text(f"clashes with the field “{label}”")
    expect(page.get_by_text("The result below is old")).to_be_visible()
    expect(page.locator("#result")).to_have_css("opacity", "1")

    page.get_by_role("button", name="Copy settings as YAML").click()
    expect(page.locator("dialog h2")).to_contain_text("Copied")
    assert "fee: 0.0007\n" in page.evaluate("navigator.clipboard.readText()")


def test_a_job_survives_a_reload_and_can_be_cancelled_or_fail(page, served, complaints):
    def run_slowly():
        page.get_by_label("Forecasts").select_option("paper")
        page.locator("textarea").fill("model.trees=1000")
        run(page)
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        return busy_job()

    page.goto(f"{served.server.url}/#backtest")
    page.get_by_text("Any other setting").click()
    page.get_by_text("Threshold’s options").click()
    processes = run_slowly()
    page.reload()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    page.evaluate("document.querySelector('#cancel').click(); location.reload()")
    expect(page.locator("#stage")).to_have_text("Cancelled")
    wait_for(lambda: not alive(processes))

    run_slowly()[0].kill()
    expect(page.get_by_role("alert")).to_contain_text("ended unexpectedly")

    page.locator("textarea").fill("costs.fees=0")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("did you mean costs.fee?")
    expect(page.get_by_role("button", name="Run backtest")).to_be_enabled()

    page.locator("textarea").fill("")
    expect(page.get_by_label("Risk scale")).to_be_hidden()  # Only the portfolio has one.
    for label, wrong, right, refusal in (
        ("Fee a side", "20", "", "“Fee a side, %” must be less than or equal to 2%, not 20% (did"),
        ("Slippage", "low", "", "under “Slippage, %”, “low” is not a number"),
        ("Longest hold", "60", "1h", "“Longest hold”: '60' is not a duration"),
    ):
        page.get_by_label(label).fill(wrong)
        run(page)
        expect(page.get_by_role("alert")).to_contain_text(refusal)
        page.get_by_label(label).fill(right)
    assert ["status of 422" in complaints.pop() for _ in range(3)] == [True] * 3


def test_a_cancel_that_meets_the_end_of_its_job_says_cancelled(page, served, complaints):
    def answer(method):
        return 404 if method == "DELETE" else 200, examples.JOB

    with intercepting(page, JOBS, answer):
        page.goto(f"{served.server.url}/#backtest")
        run(page)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#stage")).to_have_text("Cancelled")
    assert "status of 404" in complaints.pop()


@pytest.mark.usefixtures("workers_on_threads")
def test_chosen_strategies_keep_their_own_settings_and_are_compared(page, serve, store_root):
    with serve(store_root, {"strategies.quick.rule.apex": "10min"}) as served:
        Account(served.publisher).strategies["quick"] = strategy("quick", 0)
        page.goto(f"{served.server.url}/#backtest")
        page.get_by_label("From").fill("2025-05-04")
        page.get_by_label("Quick").check()
        page.get_by_text("Threshold’s options").click()
        page.locator("[name='strategies.threshold.rule.apex']").fill("2h")
        page.get_by_label("Fee a side").fill("0.07")
        with page.expect_request("**/backtest") as sent:
            run(page)
        assert sent.value.post_data_json["overrides"] == {
            "costs.fee": 0.0007,
            "strategies.threshold.rule.apex": "2h",
        }
        assert sent.value.post_data_json["strategy"] == ["threshold", "quick"]
        expect(page.locator(".verdicts dt")).to_have_text(["Threshold", "Quick"])
        page.get_by_role("button", name="Quick").click()
        page.get_by_role("button", name="Copy settings as YAML").click()
        expect(page.locator("dialog pre")).to_contain_text('apex: "10min"')
        page.get_by_role("button", name="Close").click()

        page.get_by_text("Quick’s options").click()
        page.locator("[name='strategies.quick.rule.apex']").fill("15min")
        run(page)
        expect(page.locator("#changes")).to_contain_text("quick: Longest hold 10min → 15min.")


@pytest.mark.usefixtures("workers_on_threads")
def test_the_portfolio_is_ticked_by_default_and_runs(page, serve, tmp_path, complaints):
    random = np.random.default_rng(3)
    frames = {f"{coin}USDT": wicked(140, random, start=day(-130)) for coin in "ABC"}
    Store(tmp_path / "hours").add_candles(frames, HOUR, IMPORTED)
    plain = {f"strategies.{name}.rule.options.model": False for name in ("trend", "dip")}
    plain |= {f"strategies.{name}.universe.top": 2 for name in ("trend", "dip")}
    with serve(tmp_path / "hours", plain | {"default_strategy": "portfolio"}) as served:
        page.goto(f"{served.server.url}/#backtest")
        expect(page.locator("#chosen :checked")).to_have_value("portfolio")
        with page.expect_request("**/backtest") as sent:
            run(page)
        assert sent.value.post_data_json["overrides"] == {}
        expect(page.locator("#result")).to_contain_text("dip sells crash insurance")

        # A range, an option of one strategy and an unticked coin, all by the keyboard.
        page.get_by_role("button", name="30 days").press("Enter")
        start = page.get_by_label("From").input_value()
        page.reload()
        expect(page.get_by_label("From")).to_have_value(start)
        page.get_by_text("Trend’s options").press("Enter")
        expect(page.get_by_label("Min score")).to_have_count(0)  # The plain form has none.
        page.get_by_label("Lookbacks").fill("3 6")
        page.get_by_label("AUSDT").press("Space")
        page.locator("#run").press("Enter")
        expect(page.locator("#changes")).to_contain_text("coins all → BUSDT,CUSDT")
        expect(page.locator("#changes")).to_contain_text("trend: rule.options.lookbacks 5,10,")
        curves = chart(page, "equity").evaluate("chart => chart.data")
        assert "Previous run" not in [curve["name"] for curve in curves]
        page.get_by_role("button", name="Copy settings as YAML").press("Enter")
        Path("config.yaml").write_text(page.locator("dialog pre").inner_text())
        page.keyboard.press("Escape")
        again = pennant.backtest(
            pennant.open_store(tmp_path / "hours"), start, config="config.yaml"
        )
        assert again.result.symbols == ["BUSDT", "CUSDT"]
        expect(page.locator("#verdict")).to_have_text(again.result.verdict)

        page.get_by_text("Any other setting").click()
        with page.expect_response("**/backtest") as answer:
            page.locator("[name=other]").fill(
                page.locator("[name=other]").get_attribute("placeholder")
            )
            run(page)
        assert answer.value.ok
        expect(page.locator("#run")).to_be_enabled()
        for typed, meant in {
            "rule.min_depth=0.2": "did you mean rule.options.min_depth?",
            "scale=2": "did you mean risk.scale?",
            "max_drawdown=0.1": "did you mean brake.max_drawdown or",
        }.items():
            page.locator("[name=other]").fill(typed)
            run(page)
            expect(page.locator("#failure")).to_contain_text(meant)
        page.locator("[name=other]").fill("rule.stop_loss=0.02")
        page.locator("#run").click()
        expect(page.locator("#failure")).to_contain_text("loss limit is brake.max_drawdown")
        complaints.clear()


def test_an_empty_store_says_how_to_fill_it(page, serve, tmp_path):
    with serve(tmp_path / "empty") as served:
        page.goto(f"{served.server.url}/#backtest")
        expect(page.locator("#coverage")).to_contain_text("pennant import")
        expect(page.get_by_role("button", name="Run backtest")).to_be_disabled()


def test_a_strategys_own_option_is_changed_with_the_portfolio_ticked(page, serve, store_root):
    with (
        intercepting(page, JOBS, lambda _: (200, examples.JOB)),
        serve(store_root, {"default_strategy": "portfolio"}) as served,
    ):
        page.goto(f"{served.server.url}/#backtest")
        expect(page.get_by_text("Threshold’s options")).to_be_hidden()
        page.get_by_text("Trend’s options").click()
        expect(page.get_by_label("Min score")).to_have_value("0.2")
        expect(page.get_by_text("rule.options.min_score A coin is held only above")).to_be_visible()
        typed = {"Min score": "0,4", "Fee a side": "0.07 %", "Account size": "5k"}
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        page.locator("[name='strategies.trend.brake.max_drawdown']").fill("null")
        page.get_by_role("button", name="Tick none").click()
        page.get_by_label("SIM.B").check()
        expect(page.locator("#coin-count")).to_have_text("Coins: 1 of 2")
        with page.expect_request("**/backtest") as sent:
            run(page)
        assert sent.value.post_data_json["symbols"] == ["SIM.B"]
        assert sent.value.post_data_json["overrides"] == {
            "strategies.trend.rule.options.min_score": 0.4,
            "costs.fee": 0.0007,
            "account.size": 5000,
            "strategies.trend.brake.max_drawdown": None,
        }


def test_settings_that_only_one_run_reads_are_counted_and_not_listed(page, served, result):
    first = result.model_dump(mode="json")
    settings = first["settings"] | {"model": {"recipe": "swing"} | dict.fromkeys("abcd", 1)}
    replies = iter([first | {"settings": settings}, first])

    def answer(method):
        done = {"status": "done", "result": next(replies)} if method == "GET" else {}
        return 200, examples.JOB | done

    said = r"run: Forecasts swing → volatility; \d+ settings that only one of the two runs reads\."
    with intercepting(page, JOBS, answer):
        page.goto(f"{served.server.url}/#backtest")
        run(page)
        run(page)
        expect(page.locator("#changes")).to_contain_text(re.compile(said))
