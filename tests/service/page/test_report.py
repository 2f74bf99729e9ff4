import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pennant.service.cli.summary import print_results
from pennant.service.config.loading import ConfigSource
from pennant.service.page.report import write_report
from pennant.strategy.errors import PennantError
from pennant.strategy.parts import Strategy
from pennant.strategy.results.result import TradeReport
from pennant.strategy.settings_model import nested


@pytest.fixture
def site():
    return "report"


def read_by(config, name):
    return nested(Strategy.of(config.settings_of(name)).values)


def open_reports(page, results):
    path = Path("../report.html").resolve()  # The same for every test: see the `page` fixture.
    write_report(results, path)
    page.goto(path.as_uri())


def open_report(page, result):
    open_reports(page, [result])
    expect(page.locator("#verdict")).to_have_text(result.verdict)


def percent(value, digits, sign="+"):
    return f"{value:{sign}.{digits}%}".replace("-", "−")


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def downloaded_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert download.value.suggested_filename.startswith("pennant-threshold-simulated-")
    with download.value.path().open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_report_opens_from_disk_and_shows_paper_trades_as_paper(page, result):
    assert not result.trades and len(result.bare_trades) > 10
    open_report(page, result)
    expect(page.locator(".badge.simulated")).to_have_text("Simulated")
    shown = f"{result.bare.net_return:+.2%}".replace("-", "−")
    expect(page.get_by_role("row").filter(has_text="Without risk checks Paper")).to_contain_text(
        shown
    )
    curves = page.evaluate("document.querySelector('#equity').data")
    bare = next(curve for curve in curves if curve["name"] == "Without risk checks")
    assert bare["y"] == pytest.approx([worth - 1 for worth in result.equity.bare.worth])

    page.get_by_role("button", name="Worst").click()
    page.locator("#trade-list tbody tr").nth(1).click()
    trade = sorted(result.bare_trades, key=lambda one: one.net_return)[1]
    drawn = page.evaluate("document.querySelector('#trade .chart').data")
    path = next(trace for trace in drawn if trace.get("name") == "Return")
    assert list(zip(path["x"], path["y"], strict=True)) == trade.path
    expect(page.locator("#trade .badge")).to_have_text("Paper")

    rows = downloaded_rows(page)
    worst = sorted(result.bare_trades, key=lambda one: one.net_return)
    assert [float(row["net_return"]) for row in rows] == [one.net_return for one in worst]
    for name in ("entry_prices", "exit_prices"):
        pairs = (pair.split() for pair in rows[0][name].split(" | "))
        assert {coin: float(price) for coin, price in pairs} == getattr(worst[0], name)
    assert {(row["market"], row["paper"]) for row in rows} == {("simulated", "true")}

    page.get_by_role("button", name="Copy settings as YAML").click()
    Path("config.yaml").write_text(page.locator("dialog pre").inner_text())
    config = ConfigSource().load()
    assert read_by(config, "threshold") == result.settings
    assert list(config.symbols) == result.symbols

    page.set_viewport_size({"width": 360, "height": 800})
    expect(page.locator("#equity .main-svg").first).to_have_attribute("width", "306")
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_strategies_are_compared_side_by_side_after_their_risks(page, compared):
    page.set_viewport_size({"width": 390, "height": 800})
    open_reports(page, compared)
    blend, trend, dip = compared
    expect(page.locator("#result > :first-child li")).to_have_text([*trend.risks, *dip.risks])
    expect(page.locator(".verdicts dd")).to_have_text([one.verdict for one in compared])
    curves = page.evaluate("document.querySelector('#equity').data")
    assert [curve["name"] for curve in curves[::2]] == ["BTC", "Portfolio", "Trend", "Dip"]
    assert curves[-1]["y"] == pytest.approx([-fall for fall in dip.equity.strategy.drawdown])

    figures = card(page, "Side by side").get_by_role("row").filter(has_text="Dip")
    expect(figures).to_contain_text(percent(dip.summary.max_drawdown_from_lows, 2, ""))
    daily = card(page, "Side by side").get_by_role("row").filter(has_text="Trend").locator("td")
    expect(daily.nth(5)).to_have_text("–")  # It has no hourly Sharpe ratio.
    last_year = card(page, "By year").locator("tbody tr").nth(1).locator("td")
    gains = [*(one.years[1].net_return for one in compared), blend.years[1].btc]
    expect(last_year).to_contain_text(["2023in part", *(percent(gain, 1) for gain in gains)])
    luck = card(page, "With less luck").get_by_role("row")
    stress, alpha = dip.robustness.stresses[-1], dip.robustness.alpha
    stressed = luck.filter(has_text=stress.name).locator("td").last
    expect(stressed).to_contain_text(percent(stress.net_return, 1))
    interval = f"{percent(alpha.low, 1)} to {percent(alpha.high, 1)}"
    expect(luck.filter(has_text="alpha, after allowing for beta")).to_contain_text(interval)
    held = " · ".join(f"{share:.1%}" for share in dip.coverage[0].overall)
    expect(page.get_by_role("row").filter(has_text="rise in 1 hour")).to_contain_text(held)

    page.get_by_role("button", name="Trend", exact=True).click()
    expect(page.locator("#details")).to_contain_text("Fee 0.1% a side")
    paid = percent(trend.summary.costs_paid, 2, "")
    expect(card(page, "Gross, costs and net")).to_contain_text(f"Costs paid{paid}")
    assert not re.search(r"null|NaN|undefined|trend_score", page.locator("main").inner_text())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert not page.locator("th:not(:visible), td:not(:visible)").count()

    page.get_by_role("button", name="Copy settings as YAML").click()
    Path("config.yaml").write_text(page.locator("dialog pre").inner_text())
    config = ConfigSource().load()
    pasted = read_by(config, "trend")
    assert pasted["model"] == trend.settings["model"]
    assert list(map(int, pasted["rule"]["options"]["lookbacks"])) == [3, 6]
    assert config.settings_of("threshold").rule.entry == "threshold"


def test_the_terminal_compares_strategies_as_the_page_does(compared, result, capsys):
    print_results(compared)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "portfolio trend dip Buy & hold BTC" in lines
    assert "Month dip Trades Buy & hold" in lines
    assert lines[-2].startswith("2023, in part")
    hourly = [line for line in lines if line.startswith("Sharpe, hourly")]
    assert len(hourly) == 3 and f" {compared[1].summary.sharpe:.2f}" not in hourly[-1]

    losing = result.bare.model_copy(update={"break_even_fee": -0.001})
    print_results([result.model_copy(update={"bare": losing})])
    shown = " ".join(capsys.readouterr().out.split())
    assert "(cash: 0%) 0.00%" in shown and "Break-even fee none" in shown


def test_the_portfolios_settings_paste_into_a_config_with_no_other_capital(page, compared, result):
    members = {"no": {"capital": 0.25, **result.settings}}
    open_report(page, compared[0].model_copy(update={"settings": {"strategies": members}}))
    expect(page.locator(".terms")).to_contain_text("No 25% (fee 0.1% a side")
    page.get_by_role("button", name="Copy settings as YAML").click()
    Path("config.yaml").write_text(page.locator("dialog pre").inner_text())
    config = ConfigSource().load()
    assert config.capital == {"no": 0.25}
    assert read_by(config, "no") == result.settings


def test_a_trade_that_ended_oddly_says_what_happened(page, result):
    times = {"signal_time": "12:00", "entry_time": "12:15", "sell_signal_time": "12:15"}
    base = result.bare_trades[0].model_dump() | {"exit_time": "2025-05-03T12:16Z"}
    base |= {name: f"2025-05-03T{time}Z" for name, time in times.items()}
    base |= {"weights": {"A": 0.5, "B": 0.5}, "entry_prices": {"A": 10}, "exit_prices": {"A": 9}}
    endings = {
        "Partly filled": (
            {"reason": "partial_fill", "not_bought": ["B"]},
            "Bought A at 10, 2025-05-03 12:00. B never filled, so the rest was sold again at 9; "
            "sell signal 2025-05-03 12:15.",
        ),
        "Never filled": (
            {"reason": "unfilled", "filled": False, "not_bought": ["A", "B"], "entry_prices": {}},
            "Signalled 2025-05-03 12:00. Nothing filled",
        ),
        "Rule said sell": ({"reason": "rule", "resized": True}, "at a mean of 10, first on 2025"),
        "Open at the end": ({"reason": "end"}, "Open at the end: counted after"),
        "Stop-loss": (
            {"reason": "stop_loss", "weights": {"A": -0.5}},
            "Shorted A at 10, 2025-05-03 12:15. Stop-loss: bought back after",
        ),
        "Written off": ({"reason": "write_off", "written_off": ["A"]}, "A could not be sold"),
    }
    trades = [TradeReport(**base | changes) for changes, _ in endings.values()]
    open_report(page, result.model_copy(update={"bare_trades": trades}))
    for name, (_, story) in endings.items():
        page.locator("#trade-list").get_by_text(name).click()
        expect(page.locator("#trade")).to_contain_text(story)
    expect(page.locator("#trade .chart")).to_contain_text("Sell signal")
    page.locator("#trade-list").get_by_text("Open at the end").click()
    expect(page.locator("#trade .chart")).not_to_contain_text("signal")


def test_notes_have_plain_times_and_code(page, result):
    note = "It ends at 2025-05-03T12:00:00Z; see `pennant data`."
    open_report(page, result.model_copy(update={"notes": [note]}))
    expect(page.locator(".notes")).to_have_text("It ends at 2025-05-03 12:00; see pennant data.")
    expect(page.locator(".notes code")).to_have_text("pennant data")


def test_text_stays_text_in_the_page_and_in_the_csv(page, result):
    text = '=1+1,"</script><!--<i id="markup">$plotly'
    trade = result.bare_trades[0].model_copy(update={"weights": {text: 1.0}})
    changes = {
        "verdict": text,
        "symbols": [text],
        "notes": [text],
        "risks": [text],
        "importance": {text: 1.0},
        "feature_names": {text: text},
    }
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
        write_report([result], Path("absent") / "report.html")
