"""The Gymnasium environment, against backtests of the same market."""

import math
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib.colors import to_rgb
from stable_baselines3.common.env_checker import check_env as check_for_baselines

import pennant
from pennant.challengers.agent import picture
from pennant.service.forecasts import scheduler
from pennant.strategy.times import HOUR, parse_time
from tests.challengers.agent.markets import (
    BARE,
    CHEAP_MODEL,
    HOURLY,
    PRICES,
    START,
    Spread,
    candles,
    day,
    mood,
    stored,
)
from tests.strategy.slow import hourly

SPAN = day(10), day(20)


def make(frames, sides=(), span=SPAN, settings=HOURLY, **options):
    data = pennant.from_frames(frames, sides)
    return gymnasium.make(
        "pennant:Trading-v0", data=data, start=span[0], end=span[1], settings=settings, **options
    )


def play(env, action):
    """One episode's observations, rewards, and equity by time."""
    observation, info = env.reset(seed=0)
    seen, rewards, equity, over = [observation], [], {}, False
    while not over:
        observation, reward, terminated, truncated, info = env.step(action(info["time"]))
        seen.append(observation)
        rewards.append(reward)
        equity[info["time"]], over = info["equity"], terminated or truncated
    return np.array(seen), rewards, equity


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("coins", "actions", "episode"), [(1, "trades", None), (2, "trades", 50), (2, "weights", 50)]
)
def test_it_passes_both_checkers(tmp_path, coins, actions, episode):
    folder = stored(tmp_path / "store", candles(20, coins))
    options = {"actions": actions, "episode": episode, "settings": HOURLY}
    env = gymnasium.make("pennant:Trading-v0", data=folder, start=SPAN[0], end=SPAN[1], **options)
    check_env(env.unwrapped, skip_render_check=coins > 1)
    check_for_baselines(env.unwrapped)


@pytest.mark.parametrize("market", ["candles", "ticks", "candles under a stop"])
def test_replaying_a_backtests_actions_gives_its_fills_and_its_equity(market, monkeypatch):
    monkeypatch.setattr(scheduler, "_UNFORECAST_BARS", 50)  # So that it crosses chunks.
    frames, span, settings, asked = candles(20, 2), SPAN, dict(BARE), {}
    if market == "ticks":
        frames, span = pennant.simulate(day(0), day(2), coins=2), (day(1), day(2))
        settings["data.bar"] = "10min"
    elif market == "candles under a stop":
        settings["exit"] = {"kind": "trailing", "options": {"distance": 0.01}}

    class Rising(pennant.Rule):
        def decide(self, view):
            close = view.bars(6).close
            asked[view.time] = (close.iloc[-1] / close.iloc[0] - 1).mul(40).clip(0, 0.5)
            return asked[view.time]

    run = pennant.backtest(frames, *span, rule=Rising, settings=settings)
    env = make(frames, span=span, settings=settings, actions="weights")
    _, rewards, equity = play(env, lambda time: asked[time].to_numpy())
    assert len(run.fills) > 50 and run.fills["fee"].sum() > 0.001
    assert [fill.price for fill in env.unwrapped.fills] == list(run.fills["price"])
    assert list(equity.values()) == pytest.approx(list(run.equity["equity"])[1:], rel=1e-12)
    assert sum(rewards) == pytest.approx(math.log1p(run.result.summary.net_return), abs=1e-12)


def test_trades_are_tenths_of_the_cash_or_of_the_holding_and_each_pays_its_costs():
    flat = {s: frame.assign(**dict.fromkeys(PRICES, 100.0)) for s, frame in candles(20, 2).items()}
    env = make(flat, settings=HOURLY | {"costs": {"fee": 0.0001, "slippage": 0}})
    env.reset()
    for action, weights, traded in [
        ([8, 0], [0.8, 0], 0.8),
        ([1, 0], [0.82, 0], 0.02),
        ([0, 20], [0.82, 0], 0),
        ([15, 10], [0.41, 0.59], 1),
        ([20, 20], [0, 0], 1),
        ([10, 10], [0.5, 0.5], 1),
    ]:
        observation, reward, *_ = env.step(np.array(action))
        assert observation.reshape(2, -1)[:, -1] == pytest.approx(weights, abs=1e-3)
        assert reward == pytest.approx(-0.0001 * traded, rel=1e-2)


def test_the_account_shows_a_holdings_gain_in_units_of_the_windows_moves():
    ((symbol, frame),) = candles(20).items()
    close = 100 * 1.01 ** np.arange(len(frame))
    env = make({symbol: frame.assign(open=close / 1.01, high=close, low=close / 1.01, close=close)})
    assert list(env.reset()[0][-2:]) == [0, 0]
    env.step(10)
    assert env.step(0)[0][-2:] == pytest.approx([0.0201 / (24 * math.log(1.01)), 1], rel=0.02)


def test_an_observation_depends_on_its_own_window_and_on_nothing_before_or_after():
    frames, now = candles(20), parse_time(day(15))
    ((symbol, frame),) = frames.items()
    closes = frame["time"] + pd.Timedelta("1h")
    hours = (closes - pd.Timestamp(day(15))) / pd.Timedelta("1h")
    other = candles(20, seed=1)[symbol]
    changed = frame.where(hours.between(-24, 0), other, axis=0)
    seen, same = (play(make({symbol: one}), lambda _: 0)[0] for one in (frame, changed))
    rows = np.flatnonzero((seen == same).all(axis=1))
    assert list(parse_time(SPAN[0]) + rows * HOUR) == [now]


def test_no_feature_side_series_or_forecast_in_an_observation_knows_what_follows():
    options = {"features": [Spread], "side_series": ["mood"], "forecasts": True, "window": 8}
    settings = HOURLY | {"model": CHEAP_MODEL | {"recipe": "pooled", "trees": 3, "window": "5d"}}
    frames, span = candles(20, 2), (day(10), day(13))
    cut = {symbol: frame[: 12 * 24] for symbol, frame in frames.items()}
    whole, part = (
        play(make(market, [sides], span, settings, **options), lambda _: [1, 12])[0]
        for market, sides in ((frames, mood(20)), (cut, mood(12)))
    )
    assert whole.shape[1] == 2 * (6 * 8 + 2) + 4 + 4
    assert (whole[:48] == part[:48]).all()
    assert (whole.std(axis=0) > 0).sum() >= whole.shape[1] - 4  # But for flags, and an idle coin.


def test_a_feature_or_a_side_series_that_reads_the_future_is_refused():
    class Next(pennant.Feature):
        def compute(self, bars):
            return bars.close.shift(-1)

    frames = candles(20)
    with pytest.raises(pennant.PennantError, match="cannot be tested fairly"):
        make(frames, features=[Next])
    (frame,) = frames.values()
    moves = (frame["close"] / frame["open"]).to_numpy()
    early = pennant.SideSeries("early", None, START + np.arange(len(moves)) * HOUR, moves)
    with pytest.raises(pennant.PennantError, match="early knows the future"):
        make(frames, [early], side_series="early")
    model = CHEAP_MODEL | {"recipe": "pooled", "trees": 3, "window": "5d"}
    with pytest.raises(pennant.PennantError, match="early knows the future"):
        make(frames, [early], (day(10), day(13)), HOURLY | {"model": model}, forecasts=True)


def test_training_episodes_are_seeded_slices_from_all_over_the_range():
    env = make(candles(20), episode=200)
    starts = {env.reset(seed=seed)[1]["time"] for seed in range(600)}
    assert starts == {parse_time(SPAN[0]) + hours * HOUR for hours in range(40)}
    assert len(play(env, lambda _: 0)[1]) == 200
    with pytest.raises(pennant.PennantError, match="call reset"):
        env.step(0)


def test_the_picture_has_candles_and_equity_and_each_trade_once_it_is_made():
    def drawn():
        pixels = set(map(tuple, np.unique(env.render().reshape(-1, 3), axis=0).tolist()))
        colours = {n: to_rgb(getattr(picture, n)) for n in ("UP", "DOWN", "BUY", "SELL", "EQUITY")}
        return {n for n, rgb in colours.items() if tuple(round(255 * x) for x in rgb) in pixels}

    env = make(candles(20), render_mode="rgb_array")
    env.reset()
    env.step(10)
    assert drawn() == {"UP", "DOWN", "EQUITY", "BUY"}
    env.step(20)
    assert "SELL" in drawn()


@pytest.mark.parametrize(
    ("options", "action", "message"),
    [
        ({"window": 0}, 0, "window must be"),
        ({"actions": "short"}, 0, "'trades' or 'weights'"),
        ({"episode": 240}, 0, "below 240"),
        ({"symbols": ["BTCUSDT"]}, 0, "has no frame"),
        ({"side_series": ["mood"]}, 0, "no side series 'mood'"),
        ({"span": (day(30), day(31))}, 0, "no data"),
        ({}, 21, "from 0 to 20"),
        ({}, [1, 1], "one number for each"),
        ({"actions": "weights"}, [np.nan], "from -1 to 1"),
        ({"actions": "weights"}, [None], "from -1 to 1"),
    ],
)
def test_bad_input_gets_a_clear_error(options, action, message):
    with pytest.raises(pennant.PennantError, match=message):
        env = make(candles(20), **options).unwrapped
        env.reset()
        env.step(action)


def test_frames_in_place_of_a_store_get_the_way_out():
    with pytest.raises(pennant.PennantError, match="from_frames"):
        gymnasium.make("pennant:Trading-v0", data=candles(2))


@pytest.mark.parametrize("imports", ["gymnasium", "pennant, gymnasium"])
def test_its_name_is_known_whichever_is_imported_first(imports):
    script = (
        f"import {imports}\n"
        "try: gymnasium.make('pennant:Trading-v0', data='nowhere')\n"
        "except ValueError as error: print(error)"
    )
    assert "no prices" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_an_excluded_coin_is_not_among_its_coins():
    closes = 100 + np.sin(np.arange(200))
    data = pennant.from_frames({"AAAUSDT": hourly(closes), "BBBUSDT": hourly(closes)})
    env = gymnasium.make("pennant:Trading-v0", data=data, settings={"universe.exclude": "AAA"})
    assert (
        env.action_space == gymnasium.make(env.spec.id, data=data, symbols="BBBUSDT").action_space
    )


def test_an_agent_has_a_place_for_a_coin_before_its_listing_and_learns_nothing_from_it():
    def observations(seed):
        frames = candles(20, 2)
        frames["SIM.B"] = candles(20, 2, seed)["SIM.B"][15 * 24 :]
        env = make(frames)
        return [env.reset()[0], *(env.step([1, 1])[0] for _ in range(6 * 24))]

    one, other = observations(1), observations(2)
    assert np.array_equal(one[: 5 * 24], other[: 5 * 24])
    assert not np.array_equal(one[-1], other[-1])
