"""A user at the page or at a saved report, in Chromium: ACTION URL [ARGUMENT ...]"""

import shutil
import sys

from playwright.sync_api import sync_playwright

_QUIET = "gpu quic background-networking component-update sync software-rasterizer smooth-scrolling"
# The first opens no window for each page, and so costs less than half.
_BROWSERS = "chromium-headless-shell", "chromium", "chromium-browser"
CHROMIUM = next(filter(None, map(shutil.which, _BROWSERS)), None)


def launch(playwright, *flags):
    """The page's tests start it this way too."""
    quiet = [f"--disable-{name}" for name in _QUIET.split()]
    return playwright.chromium.launch(executable_path=CHROMIUM, args=[*quiet, *flags])


def report(page, url):
    page.goto(url)
    page.locator(".js-plotly-plot:visible").first.wait_for()


def backtest(page, url, start, end):
    page.goto(f"{url}/#backtest")
    page.locator("#coverage").filter(has_text=" to ").wait_for()
    for box in page.locator("#order input[name=strategy]").all():
        box.set_checked(box.input_value() == "threshold")
    page.locator("#order input[name=start]").fill(start)
    page.locator("#order input[name=end]").fill(end)
    page.get_by_role("button", name="Run backtest").click()
    page.locator("#verdict, #failure:visible").wait_for()
    if page.locator("#failure").is_visible():
        sys.exit(page.locator("#failure").inner_text())
    page.locator("#equity.js-plotly-plot").wait_for()


def watch(page, url):
    for view in ("portfolio", "strategy", "forecasts"):
        page.goto(f"{url}/#{view}")
        page.locator(f"#{view}-view").wait_for()
        page.wait_for_timeout(3000)


def stay(page, url, seconds):
    page.goto(url)
    page.locator("#size").fill("5000")
    page.locator("#size").press("Enter")
    page.locator("#orders tbody tr").first.wait_for()
    page.locator("#portfolio-worth").scroll_into_view_if_needed()
    page.locator("#portfolio-worth .scatterlayer .trace").first.wait_for(state="attached")
    page.wait_for_timeout(1000 * float(seconds))


def history(page, url):
    stay(page, url, 0)
    page.goto(f"{url}/#history")
    for number in range(1, 6):
        page.locator("#page-number").filter(has_text=f"Page {number}").wait_for()
        page.locator("#older").click()


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page = browser.new_page()
        page.set_default_timeout(600_000)
        actions = {one.__name__: one for one in (report, backtest, watch, stay, history)}
        actions[sys.argv[1]](page, *sys.argv[2:])
        browser.close()
