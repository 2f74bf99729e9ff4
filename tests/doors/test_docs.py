"""The code in the docs runs as it stands."""

import re
from pathlib import Path

from pennant.service.cli import main
from tests.doors.market import CHECKOUT


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)


def test_the_page_on_python(store):
    names = {"__name__": "notebook"}
    for _, code in blocks("python.md"):
        exec(code, names)
    assert len(names["trades"]) > 0
    assert 0 < names["run"].luck < 1


def test_the_page_on_writing_a_strategy(store, capsys):
    for language, code in blocks("own-strategy.md"):
        first, *_ = lines = code.splitlines()
        if language != "sh":
            Path(first.removeprefix("# ")).write_text(code)
        for line in lines if language == "sh" else ():
            assert main([*line.split()[1:], "--set=compute.workers=1"]) == 0
    output = capsys.readouterr().out
    assert "no look-ahead found in rising, bracket, weekdays" in output
    assert "No verdict" not in output
    assert "Trials over the search" in output
