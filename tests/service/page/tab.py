def leave(page):
    """Stop its polling, and forget what it kept. The tab stays open for the next test."""
    if not page.is_closed() and page.url != "about:blank":
        page.evaluate("sessionStorage.clear(); localStorage.clear()")
        page.goto("about:blank")
