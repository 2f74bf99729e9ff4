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


def forgive(complaints, words):
    assert any(words in one for one in complaints)
    complaints[:] = [one for one in complaints if words not in one]


def leave(page):
    """Stop its polling, and forget what it kept. The tab stays open for the next test."""
    if not page.is_closed() and page.url != "about:blank":
        page.evaluate(_LEAVING)
        page.goto("about:blank")
