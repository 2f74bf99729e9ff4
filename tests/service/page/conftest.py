import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from pennant.strategy.settings import Settings
from pennant.strategy.simulation import simulate
from pennant.strategy.times import parse_range
from tests.service.api.served import RANGE, STORED, serving, simulated_store
from tests.service.page.account import Account
from tests.strategy.markets import backtest
from tests.strategy.slow import day, run, wicked

PATIENCE_MS = 240_000
_QUIET = "gpu quic background-networking component-update sync software-rasterizer"
# The first opens no window for each test, and so costs less than half.
_BROWSERS = "chromium-headless-shell", "chromium", "chromium-browser"


# Playwright keeps an event loop running in this thread, which other tests' `asyncio.run` must not
# meet, so the browser does not outlive a module.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := next(filter(None, map(shutil.which, _BROWSERS)), None)):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in _QUIET.split()]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def complaints():
    """Console errors and outside requests. A test that provokes some must take them out."""
    found = []
    yield found
    assert not found


@pytest.fixture
def page(browser, complaints):
    def note_console(message):
        if message.type == "error":
            complaints.append(message.text)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")):
            complaints.append(request.url)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", note_console)
        context.on("request", note_request)
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        yield context.new_page()


@pytest.fixture(autouse=True)
def without_a_token(monkeypatch):
    monkeypatch.delenv("PENNANT_TOKEN", raising=False)


@pytest.fixture(scope="session")
def store_root(tmp_path_factory):
    return simulated_store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def served(store_root, page):
    with serving(store_root) as running:
        yield running
        page.close()  # Or it would complain that the service has gone.


@pytest.fixture
def account(served):
    return Account(served.publisher)


@pytest.fixture(scope="session")
def compared():
    """The portfolio, trend and dip, over a simulated new year."""
    random = np.random.default_rng(3)
    frames = {f"{coin}USDT": wicked(110, random, start=day(-80)) for coin in ("A", "B", "BTC")}
    outcomes = run(frames, ["portfolio", "trend", "dip"], day(-35), day(30))
    return [outcome.result for outcome in outcomes.values()]


@pytest.fixture(scope="session")
def result():
    """The guard stays shut, so all of its trades are on paper."""
    frames = simulate(*parse_range(*STORED), coins=2, seed=3)
    settings = Settings(model={"recipe": "volatility"}, rule={"up_multiple": 0.3})
    return backtest(frames, *RANGE.values(), settings)
