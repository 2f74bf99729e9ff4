import json
from base64 import b64encode
from contextlib import contextmanager, suppress

from playwright.sync_api import Error

# Charts that still wait for Plotly are drawn first, since drawing may raise an error.
_LEAVING = """async () => {
    while (document.querySelector("#plotly") && !window.Plotly)
        await new Promise(requestAnimationFrame);
    sessionStorage.clear();
    localStorage.clear();
}"""


def rows(page, within):
    return page.locator(f"{within} tbody tr")


def enter(page, label, text):
    field = page.get_by_label(label).and_(page.locator("input"))
    field.fill(text)
    field.press("Enter")


def chart(page, name):
    """The chart with this id, once it is drawn."""
    return page.locator(f"#{name}.js-plotly-plot")


@contextmanager
def intercepting(page, paths, answer):
    """Reply to these paths, whatever their query, with `answer(method)`: a status and a body.

    `page.route` would turn off the cache, and have every script fetched again.
    """

    def reply(paused):
        status, body = answer(paused["request"]["method"])
        words = {"responseCode": status, "body": b64encode(json.dumps(body).encode()).decode()}
        with suppress(Error):  # The block has ended meanwhile.
            session.send("Fetch.fulfillRequest", words | {"requestId": paused["requestId"]})

    session = page.context.new_cdp_session(page)
    session.on("Fetch.requestPaused", reply)
    patterns = [{"urlPattern": f"*/{path}{query}"} for path in paths for query in ("", r"\?*")]
    session.send("Fetch.enable", {"patterns": patterns})
    try:
        yield
    finally:
        session.detach()


def forgive(complaints, words):
    assert any(words in one for one in complaints)
    complaints[:] = [one for one in complaints if words not in one]


def leave(page):
    """Stop its polling, and forget what it kept. The tab stays open for the next test."""
    if not page.is_closed() and page.url != "about:blank":
        page.evaluate(_LEAVING)
        page.goto("about:blank")
