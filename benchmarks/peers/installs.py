"""The size on disk of a new virtual environment, with pip and with the bytecode that pip compiles.

Pennant's is a plain install of this checkout, with no extras. freqtrade's has the CPU build of
XGBoost, as Pennant's has, and so is smaller than its own `freqai` extra would make it.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import run
from benchmarks.peers.environments import environment
from benchmarks.peers.race import Race, Row, Side


def rows(race: Race) -> Iterator[Row]:
    theirs = None
    if not race.alone:
        theirs = _size("freqtrade with FreqAI", environment(race.peers, "freqtrade"))
    yield "Install", _size("", race.installed), theirs


def _size(name: str, folder: Path) -> Side:
    whole, unpacked = (
        int(run("du", "--summarize", "--block-size=1MB", *options, folder).output.split()[0])
        for options in ((), ("--exclude=__pycache__",))
    )
    return Side(whole, f"{name} {whole:,} MB ({unpacked:,} without bytecode)".strip())
