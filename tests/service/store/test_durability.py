import fcntl
import os
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pandas.testing import assert_frame_equal

from pennant.service.store import parts
from pennant.strategy.data.bars import bars_from_ticks
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE
from tests.warm_start import run_script

EVER = 0, 2**62

WRITER = """
import os, pathlib, resource, signal, sys
import pandas as pd
from pennant.service.store import Store, parts

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

ticks = pd.read_parquet("ticks.parquet")
if sys.argv[1] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
elif sys.argv[1] == "before":
    os.fsync = die
else:
    parts._delete = die
Store(pathlib.Path("store")).add_ticks({"A": ticks}, "import")
"""


def catalogued(store):
    with sqlite3.connect(store.root / "catalogue.sqlite") as db:
        return db.execute("SELECT layer, file FROM parts").fetchall()


def assert_no_strays(store):
    listed = {file for _, file in catalogued(store) if file} | {"market", "catalogue.sqlite"}
    assert {path.name for path in store.root.rglob("*")} == listed


@pytest.mark.parametrize(("moment", "count"), [("before", 20_000), ("after", 40_000)])
def test_a_kill_beside_the_commit_leaves_all_or_nothing(store, make_ticks, moment, count):
    ticks = make_ticks(40_000)
    ticks.to_parquet("ticks.parquet")
    store.add_ticks({"A": ticks[::2]}, "import")
    assert run_script(WRITER, moment)[0] == -signal.SIGKILL
    assert len(store.ticks("A", *EVER)) == count
    store.add_ticks({"A": ticks}, "import")
    assert_frame_equal(store.ticks("A", *EVER), ticks)
    assert_no_strays(store)


def test_a_full_disk_is_explained_and_changes_nothing(store, make_ticks):
    ticks = make_ticks(40_000)
    ticks.to_parquet("ticks.parquet")
    store.add_ticks({"A": ticks[:100]}, "import")
    assert "PennantError: cannot use the store" in run_script(WRITER, "full")[1]
    assert_frame_equal(store.ticks("A", *EVER), ticks[:100])
    assert_no_strays(store)


def test_on_macos_a_new_file_and_its_folder_get_a_full_sync(store, make_ticks, monkeypatch):
    ticks, synced = make_ticks(20_000), set()
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda file, how: synced.add((os.fstat(file).st_ino, how)))
    store.add_ticks({"A": ticks}, "import")
    (file,) = store.root.glob("market/*")
    assert synced == {(path.stat().st_ino, 51) for path in (file, file.parent)}


@pytest.mark.parametrize("pattern", ["market/*", "catalogue.sqlite"])
def test_a_damaged_file_is_named_and_never_misread(store, make_ticks, pattern):
    store.add_ticks({"A": make_ticks(20_000)}, "import")
    (path,) = store.root.glob(pattern)
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"garbage!", 100_000 if "market" in pattern else 0)
    with pytest.raises(PennantError, match="damaged"):
        store.ticks("A", *EVER)


def test_appends_stay_in_few_parts_and_rewrite_each_row_a_few_times(store, make_ticks, monkeypatch):
    written, encode = [], parts._encoded
    monkeypatch.setattr(
        parts, "_encoded", lambda t: written.append(len(t) * ("id" in t.column_names)) or encode(t)
    )
    ticks = make_ticks(32_000, minutes=80)
    for _, minute in ticks.groupby(ticks["time"].dt.floor("min")):
        store.add_ticks({"A": minute}, "binance")
    assert len(catalogued(store)) <= 24
    assert sum(written) < 6 * len(ticks)
    assert_frame_equal(store.bars("A", MINUTE, *EVER), bars_from_ticks(ticks, MINUTE))
    assert_no_strays(store)


def test_readers_never_see_half_a_write(store, make_ticks):
    ticks = make_ticks(100_000, minutes=100)

    def write(symbols):
        for start in range(0, len(ticks), 10_000):
            store.add_ticks(dict.fromkeys(symbols, ticks[start : start + 10_000]), "binance")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, symbols) for symbols in ("AB", "C")]
        while not all(writer.done() for writer in writers):
            counts = {series.symbol: series.ticks for series in store.series()}
            assert counts.get("A") == counts.get("B")
            assert len(store.ticks("A", *EVER)) % 10_000 == 0
    assert [writer.result() for writer in writers] == [None, None]
    assert [series.ticks for series in store.series()] == [100_000] * 3


def test_a_shared_connection_holds_no_writer_up_and_sees_each_write(store, make_ticks, monkeypatch):
    monkeypatch.setattr("pennant.service.store.catalogue._LONGEST_WAIT_SECONDS", 0)
    ticks = make_ticks(300)
    store.add_ticks({"A": ticks[:100]}, "import")
    with store.connected() as reader:
        for count in (200, 300):
            store.add_ticks({"A": ticks[:count], "B": ticks[:count]}, "import")
            assert [(one.symbol, one.ticks) for one in reader.series(["A"])] == [("A", count)]
