"""A longer range changes nothing earlier, whatever a plug-in does with the coins that it sees."""

import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.cli import main
from pennant.service.store import Store
from pennant.strategy.data.market import Market
from pennant.strategy.times import DAY
from tests.doors.market import saved
from tests.doors.nosy import DAILY, DOORS, FIRST, LAST, START, TOP, known_by, market

pytestmark = pytest.mark.usefixtures("plugins_on_this_thread")

UNIVERSES = pytest.mark.parametrize("universe", [TOP, {}], ids=["top 3", "all coins"])


def settings_for(door, universe):
    recipe = {"recipe": "swing"} if "forecaster" not in DOORS[door] else {}
    model = {key: value for key, value in DAILY["model"].items() if key != "recipe"} | recipe
    return DAILY | universe | {"model": model}


def assert_same_past(short, long):
    """The last bar is left out, since the shorter run sells everything in it."""
    before = short.result.end - pd.Timedelta(days=1)
    assert (short.result.failure, long.result.failure) == (None, None)
    fills = [run.fills[run.fills["time"] < before].reset_index(drop=True) for run in (short, long)]
    assert len(fills[0]) >= 2
    pd.testing.assert_frame_equal(*fills, check_exact=True)
    assert short.equity.equity[:before].tolist() == pytest.approx(
        long.equity.equity[:before].tolist(), rel=1e-12
    )


@UNIVERSES
@pytest.mark.parametrize("door", DOORS)
def test_a_longer_range_changes_nothing_earlier(door, universe):
    terms = {"config": saved(settings_for(door, universe)), **DOORS[door]}
    random = np.random.default_rng([list(DOORS).index(door), len(universe)])
    frames = market(random.integers(1000))
    end = START + pd.Timedelta(days=int(random.integers(25, 50)))
    short = pennant.backtest(known_by(frames, end), START, end, **terms)
    assert_same_past(short, pennant.backtest(frames, START, "2024-05-02", **terms))


@UNIVERSES
def test_the_table_of_features_has_one_past_too(universe):
    frames, end = market(0), START + pd.Timedelta(days=40)
    terms = {"settings": DAILY | universe, "features": DOORS["feature"]["features"]}
    short = pennant.from_frames(known_by(frames, end)).features(START, end, **terms)
    long = pennant.from_frames(frames).features(START, LAST, **terms)
    assert short["nosy_feature"].notna().any()
    pd.testing.assert_frame_equal(short, long.loc[short.index], check_exact=True)


def seen_by_a_rule(data, settings):
    seen = {}

    class Spy(pennant.Rule):
        lookback: int = 3

        def indicators(self, bars, settings):
            return {"rank": bars.close.rank(axis=1), "coins": bars.close * 0 + len(bars.symbols)}

        def decide(self, view):
            ranks, close = view.series("rank"), view.bars().close
            assert tuple(ranks.index) == tuple(close.columns) == view.symbols
            assert ranks.equals(close.iloc[-1].rank())
            assert set(view.series("coins").dropna()) == {len(view.symbols)}
            seen[view.now] = set(view.symbols), set(view.weights), set(ranks.index[view.prices > 0])
            return None if view.weights else dict.fromkeys(seen[view.now][2], 0.2)

    assert (
        pennant.backtest(data, START, LAST, rule=Spy, config=saved(settings)).result.failure is None
    )
    return seen


def test_a_rule_sees_the_months_most_traded_coins_and_what_it_holds():
    frames = {s: f for s, f in market(1).items() if f["time"].iloc[-1] + pd.Timedelta("1D") == LAST}
    turnover = pd.DataFrame(
        {s: f.set_index("time").eval("volume * close") for s, f in frames.items()}
    )
    seen = seen_by_a_rule(frames, DAILY | TOP)
    for now, (symbols, held, priced) in seen.items():
        known = turnover[: now.replace(day=1) - pd.Timedelta(days=2)]
        members = set(known[-10:].median()[known.count() > 15].nlargest(3).index)
        assert (symbols, priced) == (members | held, members)
    assert any(held - priced for _, held, priced in seen.values())


def test_with_no_universe_a_rule_sees_a_coin_from_its_first_close_wherever_the_run_starts(tmp_path):
    frames = market(2)
    Store(tmp_path / "store").add_candles(frames, DAY, "import")
    brief = DAILY | {"data": {"bar": "1d", "stale_after": "1d"}}
    listed = {symbol: frame["time"].iloc[0] for symbol, frame in frames.items()}
    for start in (START, LAST - pd.Timedelta(days=5)):
        seen = {}

        class Spy(pennant.Rule):
            lookback: int = 1

            def decide(self, view, seen=seen):
                seen[view.now] = set(view.symbols)

        pennant.backtest(
            pennant.open_store(tmp_path / "store"), start, rule=Spy, config=saved(brief)
        )
        assert seen
        assert seen == {now: {s for s, first in listed.items() if first < now} for now in seen}


@pytest.mark.parametrize("place", ["indicators", "decide", "gate", "feature"])
def test_a_plug_in_that_reads_a_coin_by_name_waits_for_its_listing(place):
    frames = market(3)
    (listing, late), (next_listing, _), _ = sorted(
        (f["time"].iloc[0], s) for s, f in frames.items() if f["time"].min() > FIRST
    )
    data, span = pennant.from_frames(frames), (START, next_listing + pd.Timedelta(days=5))

    class Gate(pennant.Gate):
        def check(self, view, weights, record):
            return place != "gate" or bool(view.bars(1).close[late].iloc[0] > 0)

    class Against(pennant.Feature):
        def compute(self, bars):
            return bars.close.div(bars.close[late], axis=0)

    class Reader(pennant.Rule):
        uses_forecasts = place == "feature"

        def indicators(self, bars, settings):
            return {"price": bars.close[late] if place == "indicators" else bars.close}

        def decide(self, view):
            if place == "decide":
                assert view.series("price")[late]
            return (view.series("max_up" if place == "feature" else "price") > 0) / 7

    parts = {"rule": Reader, "gates": [Gate], "features": [Against] * (place == "feature")}
    run = pennant.backtest(data, *span, config=saved(DAILY), **parts)
    assert run.result.failure is None
    assert listing < run.fills["time"].min() < listing + pd.Timedelta(days=8)
    assert place == "feature" or any(f"read {late}: it had no data" in n for n in run.result.notes)
    assert pennant.lookahead(data, *span, config=saved(DAILY), cuts=4, **parts).empty


@pytest.fixture
def every_loaded_coin_is_shown(monkeypatch):
    def show():
        monkeypatch.setattr(Market, "shown", lambda self, time: np.ones(len(self.symbols), bool))

    return show


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    return pennant.from_frames(market(0), folder=tmp_path_factory.mktemp("data"))


@UNIVERSES
@pytest.mark.parametrize("door", ["view", "indicators", "exit", "gate", "feature", "forecaster"])
def test_the_look_ahead_test_finds_coins_shown_early(
    door, universe, opened, every_loaded_coin_is_shown
):
    def leaks():
        terms = {"config": saved(settings_for(door, universe)), **DOORS[door]}
        return pennant.lookahead(opened, "2024-02-20", "2024-04-02", cuts=1, **terms)

    assert leaks().empty
    every_loaded_coin_is_shown()
    (story,) = leaks().story
    assert "in a longer one; it knows of coins that are listed or chosen only later" in story


def test_the_command_finds_it_too(tmp_path, capsys, every_loaded_coin_is_shown):
    Store(tmp_path / "pennant-data").add_candles(market(0), DAY, "import")
    (tmp_path / "config.yaml").write_text(
        "plugins.nosy: tests.doors.nosy:ByIndicators\n"
        "strategies.mine: {capital: 0, rule.entry: nosy, guard.enabled: false, data.bar: 1d,\n"
        "  data.stale_after: 2d, model.horizon: 1d, model.refit: 1d,\n"
        "  universe: {top: 3, window: 10d, min_age: 15d}}"
    )
    assert main(["lookahead", "--cuts=4"]) == 0
    every_loaded_coin_is_shown()
    assert main(["lookahead", "--cuts=4"]) == 1
    assert "mine: the rule nosy: targets" in capsys.readouterr().out
