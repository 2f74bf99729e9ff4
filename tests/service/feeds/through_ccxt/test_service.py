"""The whole live service on each of the five exchanges, with five thin coins.

`benchmarks/venues.py` runs the same for an hour.
"""

import asyncio

import pytest

from pennant.service.store import Store
from pennant.strategy.times import MINUTE
from tests.service.feeds.through_ccxt.following import each_venue, five_thin_coins, in_virtual_time
from tests.service.feeds.through_ccxt.scenes import FAULTS, serving, stay, stop, stored_and_true


@each_venue
@pytest.mark.usefixtures("workers_on_threads", "slow_pulse")
@in_virtual_time
async def test_it_stays_ok_sells_at_every_stop_and_stores_exactly_the_volume(kind, tmp_path):
    store = Store(tmp_path / "data")
    async with kind(five_thin_coins()) as venue:
        async with serving(store, venue) as service:
            calm = await stay(service, venue, 2 * MINUTE)
            assert set(calm.statuses) == {"ok"}
            assert calm.requests <= 4  # The listings each minute, which some give in two parts.
            for fault in FAULTS:
                sell, seconds = await stop(service, venue, fault)
                assert sell.reason == "stop_loss"
                assert seconds < fault.seconds, fault.name
            end = venue.now
            await asyncio.sleep(20)
            assert service.snapshots.signals("threshold").status == "ok"
        stored, true = stored_and_true(store, venue, end)
        assert stored == true
        assert venue.violations == []
