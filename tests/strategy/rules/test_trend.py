import numpy as np
import pytest

from pennant.strategy.portfolio import SolverError
from pennant.strategy.rules.trend import Trend, trend_score
from pennant.strategy.times import DAY
from tests.strategy.markets import instants, market_of, settings_with, told, view_of
from tests.strategy.slow import day, hourly, run

PLAIN = {"strategies.trend.rule.options.model": False}


def by_the_book(closes, lookback):
    standing, stop = [], None
    for row, close in enumerate(closes):
        window = closes[max(0, row + 1 - lookback) : row + 1]
        middle = (max(window) + min(window)) / 2
        if stop is not None:
            stop = max(stop, middle) if close > stop else None
        if stop is None and len(window) == lookback and close == max(window):
            stop = middle
        standing.append(stop is not None)
    return standing


@pytest.mark.parametrize("seed", range(5))
def test_the_score_is_the_share_of_breakouts_that_still_stand(seed):
    closes = np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.03, (300, 2)), axis=0))
    expected = [
        np.mean([by_the_book(list(coin), days) for days in (5, 20, 60)], axis=0)
        for coin in closes.T
    ]
    np.testing.assert_allclose(trend_score(closes, (5, 20, 60)), np.transpose(expected))


def test_a_price_that_never_moves_is_no_breakout():
    assert not trend_score(np.ones((30, 1)), (5,)).any()


def weights(returns, up=np.nan, **options):
    """At the close after these daily returns, with an equal forecast rise and fall."""
    frames = {
        coin: hourly(np.repeat(100 * np.cumprod(1 + np.array(each)), 24))
        for coin, each in returns.items()
    }
    market, now = market_of(frames, DAY), day(len(next(iter(returns.values()))))
    options = {"lookbacks": [3, 6], "risk_bars": 20, **options}
    settings = settings_with(
        {"data": {"bar": "1d", "stale_after": "2d"}, "model": {"horizon": "7d", "window": "30d"}},
        {"rule": {"entry": "trend", "options": options}},
    )
    forecasts = told(market, now, now + 1, up, up)
    plan = Trend(**options).decide(view_of(market, forecasts, settings))
    return {coin: weight for target in plan.targets for coin, weight in target.items()}


CLIMB = [0.01] * 6
CALM, WILD = [0.002, -0.002] * 12 + CLIMB, [0.08, -0.08] * 9 + CLIMB * 2


def test_the_plain_weight_is_the_score_times_the_volatility_cap_over_the_slots():
    found = weights({"A": CALM, "B": WILD, "C": [-0.01] * 30}, model=False)
    assert found == pytest.approx({"A": 1 / 3, "B": 0.5 / (np.std(WILD[-20:]) * 365**0.5) / 3})


def test_a_wider_forecast_range_gets_a_smaller_weight():
    found = weights({"A": CALM, "B": CALM}, up=[0.1, 0.3], max_risk=9)
    assert 0 < found["B"] < found["A"] / 2


def test_coins_that_fall_together_get_less_than_coins_that_do_not():
    apart = [-0.002, 0.002] * 12 + CLIMB
    together, mixed = (
        sum(weights({"A": CALM, "B": other}, up=0.2, pull=1, max_risk=9).values())
        for other in (CALM, apart)
    )
    assert together < 0.9 * mixed


def test_the_risk_cap_scales_the_holding_and_leaves_the_rest_in_cash():
    volatility = 0.2 / np.sqrt(8 / np.pi) * np.sqrt(365 / 7)
    found = weights({"A": CALM}, up=0.1, max_risk=0.05)
    assert found["A"] * volatility / 2**0.5 == pytest.approx(0.05)


def test_a_score_at_the_threshold_buys_nothing():
    bounce = [-0.02] * 27 + [0.001] * 3
    assert weights({"A": bounce}, up=0.1, min_score=0.4)["A"] > 0
    assert weights({"A": bounce}, up=0.1, min_score=0.5) == {}


def test_the_brake_stops_buys_for_good_and_lets_sells_out():
    # Each climb ends in a fall that takes a fifth.
    steps = np.tile([*[1.01] * 8, 0.8], 12)
    frames = {"AUSDT": hourly(100 * np.cumprod(np.repeat(steps ** (1 / 24), 24)))}
    terms = {"strategies.trend": {"universe.top": 1, "rule.options.volatility": 9}}

    def outcome(limit):
        brake = {"strategies.trend.brake.max_drawdown": limit}
        return run(frames, ["trend"], day(35), day(100), PLAIN, terms, brake)["trend"]

    free, braked = outcome(None), outcome(0.3)
    assert free.result.summary.max_drawdown > 0.6
    assert 0.3 < braked.result.summary.max_drawdown < 0.45
    assert braked.track.fills_frame()["side"].iloc[-1] == "sell"
    assert any("brake" in note for note in braked.result.notes)


def test_a_failed_solve_buys_nothing_and_still_sells_what_has_stopped(monkeypatch):
    climb = 100 + np.sqrt(np.arange(60 * 24))
    frames = {
        "AUSDT": hourly(climb),
        "BUSDT": hourly([*climb[: 45 * 24], *climb[45 * 24 :: -1][:360]]),
    }
    solve = Trend._weigh

    def fail_later(self, view, *terms):
        if view.time > day(40):
            raise SolverError("no solution")
        return solve(self, view, *terms)

    monkeypatch.setattr(Trend, "_weigh", fail_later)
    fills = run(frames, ["trend"], day(35), day(55))["trend"].track.fills_frame()
    later = fills[instants(fills["time"]) > day(41)]
    assert later[["side", "symbol"]].to_numpy().tolist() == [["sell", "BUSDT"], ["sell", "AUSDT"]]
    assert instants(later["time"])[0] < day(50)
