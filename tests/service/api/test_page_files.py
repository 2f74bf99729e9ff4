"""A browser keeps the page's scripts and styles, and an upgrade still reaches it."""

import re
import shutil

from pennant.service.page import routes


def test_the_files_are_kept_for_good_and_all_move_when_one_changes(served, tmp_path, monkeypatch):
    static = shutil.copytree(routes.STATIC, tmp_path / "static")
    monkeypatch.setattr(routes, "STATIC", static)
    client = served.client

    def addresses():
        page = client.get("/")
        assert page.headers["cache-control"] == "no-cache"
        return set(re.findall(r'(?:href|src)="(static/[^"]+)"', page.text))

    before = addresses()
    assert len(before) > 1 and addresses() == before
    for address in before:
        reply = client.get(address)
        assert reply.content == (static / address.rpartition("/")[2]).read_bytes()
        assert "immutable" in reply.headers["cache-control"]

    (static / "dom.js").write_text("// Only other scripts name this one.")
    assert len(addresses() - before) == len(before)
