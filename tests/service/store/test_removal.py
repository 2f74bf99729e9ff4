import signal

import pandas as pd
import pytest

from pennant.service.cli import main
from pennant.service.store import Claim, claiming
from pennant.strategy.data.bars import bars_from_ticks, timestamps
from pennant.strategy.times import DAY, HOUR, MINUTE, parse_time
from tests.warm_start import run_script

START = parse_time("2025-01-01")


@pytest.fixture
def store(store, make_ticks):
    ticks = make_ticks(20_000)
    store.add_ticks({"AAA": ticks, "BBB": ticks}, "import")
    store.add_candles({"AAA": bars_from_ticks(ticks, 5 * MINUTE)}, 5 * MINUTE, "import")
    rows = pd.DataFrame({"time": timestamps([START, START + HOUR]), "value": [1, 2]})
    with store.change("import") as change:
        for name, symbol in [("funding", "AAA"), ("funding", "BBB"), ("mood", None)]:
            change.add_side_rows(name, symbol, rows, HOUR)
    return store


def remove(store, *words):
    return main(["remove", "--data", str(store.root), *words])


def contents(store):
    sides = [(side.name, side.symbol) for side in store.side_series()]
    return [series.symbol for series in store.series()], sides


def test_a_symbol_goes_whole_and_another_market_can_take_its_name(store, make_ticks, capsys):
    revision = store.side_revision()
    assert remove(store, "--symbol", "aaa", "--yes") == 0
    said = capsys.readouterr().out
    for part in ("Removed", "AAA: 20,000 ticks", "4 candles of 5min", "2 rows of funding"):
        assert part in said
    assert contents(store) == (["BBB"], [("funding", "BBB"), ("mood", None)])
    assert store.missing("AAA", START, START + DAY) == [(START, START + DAY)]
    assert [path.name[:3] for path in store.root.glob("market/*")] == ["BBB"]
    assert store.side_revision() > revision
    store.add_ticks({"AAA": make_ticks(seed=5)}, "kraken")
    assert store.series()[0].source == "kraken"


@pytest.mark.parametrize(
    ("words", "left"),
    [
        (["--series", "funding"], [("mood", None)]),
        (["--series", "funding", "--symbol", "AAA"], [("funding", "BBB"), ("mood", None)]),
        (["--series", "mood"], [("funding", "AAA"), ("funding", "BBB")]),
    ],
)
def test_a_side_series_goes_alone_and_the_revision_rises(store, words, left):
    revision = store.side_revision()
    assert remove(store, *words, "--yes") == 0
    assert contents(store) == (["AAA", "BBB"], left)
    assert store.side_revision() > revision


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--symbol", "AAA"], "add --yes"),
        (["--yes"], "name one coin"),
        (["--symbols", "AAA", "--series", "funding", "--yes"], "name one coin"),
        (["--symbol", "AAA", "--series", "", "--yes"], "name one coin"),
        (["--symbol", "", "--series", "funding", "--yes"], "name one coin"),
        (["--symbol", "CCC", "--yes"], "has no CCC"),
        (["--series", "%", "--yes"], "has no side series '%'"),
        (["--series", "mood", "--symbol", "AAA", "--yes"], "has no side series 'mood' for AAA"),
    ],
)
def test_a_slip_removes_nothing(store, capsys, words, complaint):
    before = contents(store), store.side_revision()
    assert remove(store, *words) == 1
    assert complaint in capsys.readouterr().err
    assert (contents(store), store.side_revision()) == before


def test_nothing_goes_from_under_a_running_backtest(store, capsys):
    with claiming(store.root, Claim("a backtest", ["AAA"], START + DAY)):
        for words in (["--symbol", "AAA"], ["--series", "mood"]):
            assert remove(store, *words, "--yes") == 1
            assert "a backtest is using" in capsys.readouterr().err
        assert remove(store, "--symbol", "BBB", "--yes") == 0


@pytest.mark.parametrize(("dying", "left"), [("WritableParts.commit", 2), ("_delete", 1)])
def test_a_killed_removal_leaves_all_or_nothing(store, make_ticks, dying, left):
    script = (
        "import os, sys; from pennant.service.cli import main\n"
        "from pennant.service.store import parts\n"
        f"parts.{dying} = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    words = "remove", "--data", store.root, "--symbol", "AAA", "--yes"
    assert run_script(script, *words)[0] == -signal.SIGKILL
    assert len(store.series()) == len(store.side_series()) - 1 == left
    assert len(store.ticks("AAA", START, START + DAY)) == 20_000 * (left - 1)
    store.add_ticks({"CCC": make_ticks(10)}, "import")
    assert len(list(store.root.glob("market/*"))) == left
