"""The size on disk of a new virtual environment, with pip and with the bytecode that pip compiles.

Pennant's is a plain install of this checkout, with no extras. freqtrade's has the CPU build of
XGBoost, as Pennant's has, and so is smaller than its own `freqai` extra would make it.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOUT, run
from benchmarks.peers.environments import environment, install
from benchmarks.peers.race import Race, Row, Side


def rows(race: Race) -> Iterator[Row]:
    ours = Path("pennant").resolve()
    install(ours, "--constraint", CHECKOUT / "constraints.txt", CHECKOUT)
    theirs = None
    if not race.alone:
        theirs = _size("freqtrade with FreqAI", environment(race.peers, "freqtrade"))
    yield "Install", _size("", ours), theirs


def _size(name: str, folder: Path) -> Side:
    megabytes = int(run("du", "--summarize", "--block-size=1MB", folder).output.split()[0])
    return Side(megabytes, f"{name} {megabytes:,} MB".strip())
