import os
import socket
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.wide.browser import CHROMIUM, launch
from pennant.strategy.data.simulation import simulate
from pennant.strategy.settings import Settings
from pennant.strategy.times import parse_range
from tests.service.api.served import RANGE, STORED, serving, simulated_store
from tests.service.page.account import Account
from tests.service.page.tab import leave
from tests.strategy.markets import backtest
from tests.strategy.slow import day, run, wicked

PATIENCE_MS = 1000 * int(os.environ.get("PENNANT_TEST_SECONDS", 240))
# A page lives for a second or two here, so optimising its scripts costs more than it saves.
V8 = (
    "--no-maglev --no-turbofan --no-flush-bytecode --single-threaded-gc "
    "--min-semi-space-size=32 --initial-old-space-size=512 --no-memory-reducer"
)
# Nor need a navigation make a new frame, or a script's compiled form be written to the cache.
THRIFT = "--enable-features=RenderDocument:level/crashed-frame", "--v8-cache-options=none"


# Playwright keeps an event loop running in this thread, which other tests' `asyncio.run` must not
# meet, so the browser does not outlive this package.
@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield launch(playwright, f"--js-flags={V8}", *THRIFT)


@pytest.fixture
def complaints():
    """Console errors and outside requests. A test that provokes some must take them out."""
    found = []
    yield found
    assert not found


@pytest.fixture(scope="package")
def contexts():
    return {}


@pytest.fixture
def site():
    """What the test opens. Each has a tab, since one that goes elsewhere forgets its scripts."""
    return "service"


@pytest.fixture
def page(browser, contexts, site, complaints, port):
    """The last test's tab, unless that closed it, as one that installs a clock must.

    A tab compiles Plotly for two seconds, and then not again while it comes from the same URL.
    """

    def note_console(message):
        if message.type == "error":
            complaints.append(message.text)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")):
            complaints.append(request.url)

    if site not in contexts:
        contexts[site] = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
        contexts[site].new_page()
    context = contexts[site]
    (tab,) = context.pages
    # `leave` misses what a page kept if its test had already gone elsewhere.
    kept = {"origin": f"http://127.0.0.1:{port}", "storageTypes": "local_storage"}
    (session := context.new_cdp_session(tab)).send("Storage.clearDataForOrigin", kept)
    session.detach()
    context.set_default_timeout(PATIENCE_MS)
    context.set_offline(False)
    tab.set_viewport_size({"width": 1280, "height": 720})
    listeners = {
        "console": note_console,
        "request": note_request,
        "weberror": lambda error: complaints.append(str(error.error)),
    }
    for event, listener in listeners.items():
        context.on(event, listener)
    yield tab
    if tab.is_closed():
        del contexts[site]
        context.close()
    else:
        leave(tab)
        tab.unroute_all()
        for event, listener in listeners.items():
            context.remove_listener(event, listener)


@pytest.fixture(autouse=True)
def without_a_token(monkeypatch):
    monkeypatch.delenv("PENNANT_TOKEN", raising=False)


@pytest.fixture(scope="session")
def store_root(tmp_path_factory):
    return simulated_store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def serve(page, port):
    @contextmanager
    def serve(store_root, settings=None):
        with serving(store_root, {"server.port": port} | (settings or {})) as running:
            yield running
            leave(page)  # Or it would complain that the service has gone.

    return serve


@pytest.fixture
def served(serve, store_root):
    with serve(store_root) as running:
        yield running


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
