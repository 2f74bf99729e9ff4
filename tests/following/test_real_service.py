"""A follower behind the real service, on a replay in which trend buys and a crash fills a bid."""

import numpy as np
import pytest

from pennant.service.publishing.snapshot import SnapshotReader
from pennant.service.replay.loop import ReplayLoop
from pennant.service.store import Store
from pennant.strategy.data.bars import nanoseconds
from pennant.strategy.times import HOUR, MINUTE, from_datetime
from tests.following.follower import Follower
from tests.service.live.harness import Running
from tests.service.live.trio import BUSIEST, START, TRIO, ticks

PLAIN = (
    *TRIO,
    f"symbols=BTCUSDT,{BUSIEST}",
    "strategies.threshold.enabled=false",
    "strategies.trend.rule.options.model=false",
    "strategies.dip.rule.options.model=false",
)


def test_a_follower_holds_what_the_service_holds_and_earns_what_it_earns(tmp_path, monkeypatch):
    frames = {symbol: one for symbol, one in ticks().items() if symbol in ("BTCUSDT", BUSIEST)}
    store, replies, post = Store(tmp_path / "data"), {}, SnapshotReader.post
    store.add_ticks(frames, "import")

    def keep(board, snapshot):
        post(board, snapshot)
        replies[board.portfolio().as_of] = board.portfolio()

    async def ten_minutes(loop, speed):
        return 10 * MINUTE

    monkeypatch.setattr(SnapshotReader, "post", keep)
    monkeypatch.setattr(ReplayLoop, "_passing", ten_minutes)
    with Running(store, PLAIN, (START, START + 5 * HOUR, 1), lead="portfolio") as service:
        service.finish()

    follower, before, bought = Follower(10_000, USDT=10_000), START, set()
    follower.ledger.market = "replay"
    for reply in replies.values():
        now = from_datetime(reply.as_of)
        for symbol, frame in frames.items():
            first, last = np.searchsorted(nanoseconds(frame["time"]), [before, now])
            prices = frame["price"].to_numpy()
            follower.move(symbol, prices[last - 1])
            for order in follower.spot.open:
                if order.symbol == symbol and (prices[first:last] < float(order.price)).any():
                    follower.spot.fill(order)
        follower.now, follower.service.portfolio, before = reply.as_of, lambda _, r=reply: r, now
        follower.settle()
        for symbol in frames:
            units = sum(one.units.get(symbol, 0) for one in reply.positions)
            if all(one.entry_time for one in reply.positions):
                assert follower.held(symbol) == pytest.approx(10_000 * units, rel=0.01, abs=0.01)
        assert len(follower.spot.open) == len(reply.orders)
        bought |= {(one.strategy, one.from_bid) for one in reply.positions}
    assert bought == {("trend", False), ("dip", True)}
    assert reply.live.net_return > 0.01
    assert float(follower.last.equity) / 10_000 - 1 == pytest.approx(
        reply.live.net_return, abs=1e-3
    )
