"""A data folder and a config.yaml that version 0.1.0 wrote, stopped with a position open.

`served.json` in the archive has what that version was serving, and the bars that it read.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from pennant.service.cli import main
from pennant.service.journal.journal import Journal
from pennant.strategy.errors import PennantError
from pennant.strategy.times import MINUTE, SECOND, from_datetime
from tests.service.live.harness import wait_for
from tests.service.live.test_live import COIN, T, calm, live, walk
from tests.standin import StandIn

STOPPED, FALLS = T + 5 * MINUTE + 12 * SECOND, T + 6 * MINUTE + 30 * SECOND


@pytest.fixture
def served():
    with tarfile.open(Path(__file__).with_name("written_by_0.1.0.tar.gz")) as archive:
        archive.extractall(filter="data")
    return json.loads(Path("served.json").read_text())


def known(reply, old):
    return {name: value for name, value in reply.model_dump(mode="json").items() if name in old}


def test_it_opens_whole_and_its_position_is_sold_at_its_old_line(store, served):
    assert main(["serve", "--data", str(store.root), "--spans"]) == 0
    bars = store.bars(COIN, MINUTE, 0, 2**62)
    assert (bars["close"].tolist(), bars["volume"].tolist()) == (
        served["closes"],
        served["volumes"],
    )
    ticks, old = calm(T + 3 * MINUTE + 20 * SECOND), served["signals"]["position"]
    ticks.loc[ticks["time"].astype("int64") >= FALLS, "price"] -= 3
    shipped = "strategies.trend.enabled=true", "strategies.dip.enabled=true"
    with (
        StandIn({COIN: ticks}, now=STOPPED) as exchange,
        live(store, exchange, *shipped, to_all=False) as service,
    ):
        first, events = service.first_signals, service.events()
        assert [known(e, served["events"][0]) for e in events] == served["events"]
        assert (first.target_weights, first.last_event_id) == ({COIN: 1}, 3)
        moving = {"profit_line", "loss_line", "path", "gross_return"}
        assert known(first.position, old.keys() - moving) == {
            n: old[n] for n in old.keys() - moving
        }
        before = service.snapshots.performance("threshold")
        trades = [known(trade, served["performance"]["trades"][0]) for trade in before.trades]
        assert known(before, served["performance"]) | {"trades": trades} == served["performance"]

        service.wait(lambda signals: signals.status == "ok")
        walk(exchange, service, FALLS + 40 * SECOND)
        sell = service.events()[3]
        wait_for(lambda: len(service.snapshots.performance("threshold").trades) == 2)
        after = service.snapshots.performance("threshold")
    assert (sell.id, sell.position_id, sell.reason) == (4, old["id"], "stop_loss")
    assert (from_datetime(sell.time), sell.late) == (FALLS, False)
    first_trade, second = (1 + trade.net_return for trade in after.trades)
    assert after.worth[-1] == pytest.approx(first_trade * second)
    assert "settings" not in [span.cause for span in after.unrepeatable]


def test_a_migration_that_fails_leaves_the_journal_as_it_was(store, served):
    path = store.root / "journals" / "live.sqlite"
    with closing(sqlite3.connect(path)) as db:
        with db:
            db.execute("UPDATE ledger SET body = json_remove(body, '$.books')")
        before = list(db.iterdump())
    with pytest.raises(PennantError, match="damaged"):
        Journal(path)
    with closing(sqlite3.connect(path)) as db:
        assert (list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()) == (before, (1,))
