import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from pennant.service.forecasts.cache import ForecastCache
from tests.service.backtests.markets import assert_same, day, forecasts

RANGE = day(11.5), day(12.5)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[:-9], lambda data: data[:-9] + b"x" + data[-8:]],
    ids=["emptied", "cut short", "one byte"],
)
def test_a_damaged_entry_is_reported_and_replaced(store, fitted, caplog, damage):
    expected = forecasts(store, *RANGE)
    entry = min((store.root / "cache").iterdir())
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    fitted.clear()
    assert_same(forecasts(store, *RANGE), expected)
    assert "damaged" in caplog.text
    assert len(fitted) == 4
    assert entry.read_bytes() == whole


def test_an_entry_under_another_name_is_not_believed(store):
    expected = forecasts(store, *RANGE)
    shutil.copy(*(store.root / "cache").iterdir())
    assert_same(forecasts(store, *RANGE), expected)


def test_a_cache_that_cannot_be_written_is_reported_once(store, caplog):
    (store.root / "cache").write_text("in the way")
    assert_same(forecasts(store, *RANGE), forecasts(store, *RANGE, cache_megabytes=0))
    assert caplog.text.count("cannot be written") == 1


def test_the_cache_may_be_deleted_in_the_middle_of_a_run(store):
    def delete(stage, done):
        shutil.rmtree(store.root / "cache", ignore_errors=True)

    expected = forecasts(store, *RANGE)
    assert_same(forecasts(store, day(11.5), day(12.5), progress=delete), expected)


def test_a_limit_of_zero_keeps_nothing(store):
    forecasts(store, *RANGE, cache_megabytes=0)
    assert not (store.root / "cache").exists()


def test_the_cache_keeps_to_its_limit_and_drops_what_was_used_longest_ago(store, tmp_path):
    block, folder = forecasts(store, *RANGE), tmp_path / "cache"
    ForecastCache(folder, 10**9).put("often", block)
    size = (folder / "often.forecasts").stat().st_size
    cache = ForecastCache(folder, 20 * size)
    for number in range(50):
        cache.put(str(number), block)
        os.utime(folder / f"{number}.forecasts", (number, number))
        assert cache.get("often")
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 20 * size
    assert cache.get("49")
    assert cache.get("35")
    assert not cache.get("25")


def test_runs_that_write_and_evict_together_never_read_half_an_entry(store, tmp_path, caplog):
    block = forecasts(store, *RANGE)

    def churn(_):
        cache, hits = ForecastCache(tmp_path / "cache", 100_000), 0
        for number in range(40):
            cache.put(str(number % 8), block)
            if found := cache.get(str(number % 8)):
                assert_same(found, block)
                hits += 1
        return hits

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(churn, range(4)))
    assert not caplog.text
