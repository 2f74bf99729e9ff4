import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pennant.service.config.loading import ConfigSource
from pennant.service.page.report import write_report
from pennant.strategy.errors import PennantError


def open_report(page, result):
    path = Path("report.html").resolve()
    write_report(result, path)
    page.goto(path.as_uri())
    expect(page.locator("#verdict")).to_have_text(result.verdict)


def downloaded_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_report_opens_from_disk_and_shows_paper_trades_as_paper(page, result):
    assert not result.trades and len(result.bare_trades) > 10
    open_report(page, result)
    expect(page.locator(".badge.simulated")).to_have_text("Simulated")
    shown = f"{result.bare.net_return:+.2%}".replace("-", "−")
    expect(page.get_by_role("row").filter(has_text="Bare rule Paper")).to_contain_text(shown)
    curves = page.evaluate("document.querySelector('#equity').data")
    bare = next(curve for curve in curves if curve["name"] == "Bare rule, on paper")
    assert bare["y"] == pytest.approx([worth - 1 for worth in result.equity.bare.worth])

    page.get_by_role("button", name="Worst").click()
    page.locator("#trade-list tbody tr").nth(1).click()
    trade = sorted(result.bare_trades, key=lambda one: one.net_return)[1]
    drawn = page.evaluate("document.querySelector('#trade .chart').data")
    path = next(trace for trace in drawn if trace.get("name") == "Return")
    assert list(zip(path["x"], path["y"], strict=True)) == trade.path
    expect(page.locator("#trade .badge")).to_have_text("Paper")

    rows = downloaded_rows(page)
    assert [float(row["net_return"]) for row in rows] == [t.net_return for t in result.bare_trades]
    assert {(row["market"], row["paper"]) for row in rows} == {("simulated", "true")}

    page.get_by_role("button", name="Copy settings as YAML").click()
    Path("config.yaml").write_text(page.locator("dialog pre").inner_text())
    config = ConfigSource().load()
    assert config.strategy.model_dump(mode="json") == result.settings
    assert list(config.symbols) == result.symbols

    page.set_viewport_size({"width": 360, "height": 800})
    expect(page.locator("#equity .main-svg").first).to_have_attribute("width", "306")
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_text_stays_text_in_the_page_and_in_the_csv(page, result):
    text = '=1+1,"</script><!--<i id="markup">$plotly'
    trade = result.bare_trades[0].model_copy(update={"weights": {text: 1.0}})
    changes = {"verdict": text, "symbols": [text], "notes": [text], "importance": {text: 1.0}}
    open_report(page, result.model_copy(update=changes | {"bare_trades": [trade]}))
    expect(page.locator("#trade h3")).to_have_text(text)
    assert page.locator("#markup").count() == 0
    assert downloaded_rows(page)[0]["weights"] == f"'{text} 1"


def test_a_result_with_no_trades_at_all_says_so(page, result):
    open_report(page, result.model_copy(update={"bare": result.summary, "bare_trades": []}))
    expect(page.get_by_text("No trades, so no costs.")).to_be_visible()
    assert page.get_by_role("button", name="Download CSV").count() == 0


def test_a_report_that_cannot_be_written_is_a_clear_error(result):
    with pytest.raises(PennantError, match="name a file in a folder that exists"):
        write_report(result, Path("absent") / "report.html")
