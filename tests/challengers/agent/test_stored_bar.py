"""The environment on a store that has only hourly candles."""

from pathlib import Path

import gymnasium
import pytest

import pennant
from pennant.service.cli import main
from pennant.service.store import IMPORTED, Store
from pennant.strategy.times import DAY, HOUR
from tests.service.api.test_every_way_in import flat
from tests.strategy.markets import T0


@pytest.fixture(autouse=True)
def frames():
    frames = flat(HOUR, AUSDT=24 * 9, BUSDT=24 * 10)
    Store(Path("pennant-data")).add_candles(frames, HOUR, IMPORTED)
    return frames


@pytest.mark.parametrize("written", [False, True], ids=["no file", "pennant init"])
def test_it_takes_the_stored_bar_and_ends_with_the_shortest_file(written):
    if written:
        assert main(["init"]) == 0
    env = gymnasium.make("pennant:Trading-v0", data="pennant-data").unwrapped
    times = [time for time, *_ in env.course.closes]
    assert (times[1] - times[0], times[-1]) == (HOUR, T0 + 9 * DAY - HOUR)


def test_a_bar_that_is_too_fine_gets_advice_in_pythons_terms(frames):
    for data in (pennant.open_store(), pennant.from_frames(frames)):
        with pytest.raises(pennant.PennantError, match=r"pass settings={'data.bar': '1h'}"):
            gymnasium.make("pennant:Trading-v0", data=data, settings={"data.bar": "1min"})
