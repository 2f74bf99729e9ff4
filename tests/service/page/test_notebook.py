import shutil

import pytest
from playwright.sync_api import sync_playwright

import pennant
from tests.doors.market import QUICK, SPAN, candles

QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


def test_a_run_draws_itself_with_no_network():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    run = pennant.backtest(candles(), *SPAN, settings=QUICK | {"model.recipe": "volatility"})
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in QUIET]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(90_000)
        page.set_content(run._repr_html_())
        assert run.verdict in page.inner_text("body")
        page.frame_locator("iframe").locator(".js-plotly-plot").first.wait_for()
