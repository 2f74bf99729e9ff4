import io
import re
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from pennant.service.cli import _parser, main
from pennant.service.config.loading import ConfigSource
from pennant.service.store import Store

_kept_parser, _load = cache(_parser), ConfigSource.load
_kept_config = cache(_load)


@pytest.fixture(autouse=True)
def the_command_is_set_up_once(monkeypatch):
    """Building the parser and checking the shipped settings is a third of a small import."""

    def load(source, *changes, **more):
        is_shipped = not (changes or more or source.path.exists())
        return _kept_config(source) if is_shipped else _load(source, *changes, **more)

    monkeypatch.setattr("pennant.service.cli._parser", _kept_parser)
    monkeypatch.setattr(ConfigSource, "load", load)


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
