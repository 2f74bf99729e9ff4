import io
import re
from pathlib import Path

import pandas as pd
import pytest

from pennant.service.cli import main
from pennant.service.store import Store


class Pennant:
    """The command line, with its store in the test's own folder."""

    store = Store(Path("pennant-data"))

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *words):
        status = main(list(map(str, words)))
        out, err = self._capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    def refusal(self, *words):
        before = self.store.series(), self.store.side_revision()
        assert main(list(map(str, words))) == 1
        assert (self.store.series(), self.store.side_revision()) == before
        return self._capsys.readouterr().err

    def advised(self, *words):
        """Be refused, and then do as the message says."""
        flags = re.findall(r"--column \w+=(?:\d+|none)", self.refusal(*words))
        assert flags
        return self(*words, *" ".join(flags).split())

    def bars(self, symbol="BTCUSDT", *words):
        return pd.read_csv(io.StringIO(self("bars", symbol, *words)))

    def ticks(self, symbol="BTCUSDT"):
        return self.store.ticks(symbol, 0, 2**62)


@pytest.fixture
def pennant(capsys):
    return Pennant(capsys)


@pytest.fixture
def write():
    def write(content, name="BTCUSDT.csv"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
