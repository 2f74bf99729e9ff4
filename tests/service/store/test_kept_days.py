"""A history that keeps each coin's days gives the store's bars, and reads them once."""

import numpy as np

from pennant.service.history import StoredHistory, load_market
from pennant.service.store import IMPORTED, Store
from pennant.strategy.times import DAY, HOUR
from tests.strategy.slow import day, wicked


def test_any_span_of_days_is_as_in_the_store_and_needs_no_second_read(tmp_path, monkeypatch):
    random, store, symbols = np.random.default_rng(0), Store(tmp_path / "data"), ["A", "B"]
    frames = {
        "A": wicked(300, random)[5:-7].drop(range(2000, 2100)),
        "B": wicked(40, random, day(200)),
    }
    store.add_candles(frames, HOUR, IMPORTED)
    spans = [(day(-5), day(400)), (day(80.5), day(90)), (day(239), day(301)), (day(350), day(360))]
    wanted = [load_market(store, symbols, DAY, *span) for span in spans]

    history = StoredHistory(store)
    history.market(symbols, DAY, day(250), day(251))
    monkeypatch.setattr(Store, "rows", None)
    for span, market in zip(spans, wanted, strict=True):
        found = history.market(symbols, DAY, *span)
        assert (found.first, found.listed) == (market.first, market.listed)
        np.testing.assert_equal(found.columns, market.columns)
    assert len(wanted[0]) == 300
