"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    str(path.relative_to(CHECKOUT))
    for pattern in ("*.md", "docs/*.md", "benchmarks/*.md")
    for path in CHECKOUT.glob(pattern)
)
SHELLS = ("sh", "console")
_BLOCK = re.compile(r"(?:<!-- not run: ([^\n]+) -->\n+)?^```(\w*)\n(.*?)^```", re.S | re.M)


class Block(NamedTuple):
    excuse: str
    """From a comment before it, `<!-- not run: WHY -->`. Such a block is only parsed."""
    language: str
    code: str

    @property
    def file(self):
        """The name on its first line, if it is a file for the reader to save."""
        found = re.match(r"# (\w+\.(?:py|yaml))\n", self.code)
        return found and found[1]

    @property
    def commands(self):
        if self.language == "console":
            found = re.findall(r"^\$ (.*(?:\n {2,}\S.*)*)", self.code, re.M)
            return [command.replace("\\\n", " ") for command in found]
        lines = self.code.replace("\\\n", " ").splitlines() if self.language == "sh" else ()
        return [line for line in lines if line.strip() and not line.startswith("#")]


def blocks(page):
    return [Block(*found) for found in _BLOCK.findall((CHECKOUT / page).read_text())]
