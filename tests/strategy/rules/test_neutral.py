"""`neutral`, on simulated perpetuals. Its shares and its market are tested with the config."""

import os

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pennant
from pennant.service.config.schema import Config
from pennant.strategy.data.ranking import SIGNALS, ranks
from pennant.strategy.errors import PennantError
from pennant.strategy.forecasting.cross_section import CrossSectionForecaster
from pennant.strategy.portfolio import semi_covariance, solve_long_short
from pennant.strategy.rules.neutral import Neutral
from tests.strategy.perpetuals import FORMS, SMALL, day, market, run, run_on

SHIPPED = Config.model_validate({"feed": {"market": "perpetual"}}).settings_of("neutral")
FREE = {"costs": {"fee": 0, "slippage": 0}}


class Close(dict):
    """A view of random coins, some of them with no forecast or no funding."""

    def __init__(self, held, seed=0, exposure=1.0):
        random, count = np.random.default_rng(seed), len(held)
        sizes = random.lognormal(-3.5, 1, (3, count))
        super().__init__(zip(["volatility", "max_up", "max_drop"], sizes, strict=True))
        self.update({name: random.normal(size=count) for name in (*SIGNALS, "outlook")})
        self["known_carry"] = np.full(count, np.nan)
        for name in ("carry", "outlook", "max_up") * bool(seed):
            self[name][random.random(count) < random.random() / 2] = np.nan
        self.symbols, self.prices = tuple(f"C{n}" for n in range(count)), np.ones(count)
        self.weights = {s: w * exposure for s, w in zip(self.symbols, held, strict=True) if w}
        sizing = SHIPPED.sizing.model_copy(update={"exposure": exposure})
        self.settings = SHIPPED.model_copy(update={"sizing": sizing})
        self._returns = random.normal(size=(90, count)) + random.normal(size=(90, 1))

    def semi_covariance(self, window):
        return semi_covariance(self._returns, 0)

    def wanted(self, **options):
        plan = Neutral(**options).decide(self)
        assert "solver" not in [one.name for one in plan.checks]
        named = {symbol: weight for one in plan.targets for symbol, weight in one.items()}
        assert named.keys() >= self.weights.keys()
        return np.array([named.get(symbol, 0) for symbol in self.symbols])


def in_order(held, **terms):
    """Equally volatile coins, from the worst to the best."""
    view = Close(held, **terms)
    view.update(dict.fromkeys(SIGNALS, np.arange(len(held), dtype=float)))
    view.update(dict.fromkeys(["volatility", "max_up", "max_drop"], np.full(len(held), 0.03)))
    view["outlook"] = view["carry"]
    return view


def weights_of(found, frames):
    """Each coin's share of the equity after each day's orders, which fill at its open."""
    fills = found.fills.reset_index()
    units = (fills["units"].abs() * np.where(fills["side"] == "buy", 1, -1)).groupby(
        [fills["time"].dt.floor("1D"), fills["symbol"]]
    )
    opens = pd.DataFrame({s: one.set_index("time")["open"] for s, one in frames.items()})
    held = units.sum().unstack().reindex_like(opens).fillna(0).cumsum()
    return (held * opens).div(found.equity["equity"], axis=0).dropna()


def test_ties_share_their_rank_whatever_the_float_noise():
    found = ranks(np.array([[0.1 + 0.2, 0.3, np.nan, 1, -1]]))[0]
    assert found == pytest.approx([0, 0, np.nan, 0.375, -0.375], nan_ok=True)


@pytest.mark.parametrize("exposure", [1, 0.5])
def test_the_plain_form_goes_a_third_of_the_way_skips_small_trades_and_cuts_what_has_grown(
    exposure,
):
    view = in_order([-0.08, -0.052, 0.03, 0.045, 0.02], exposure=exposure)
    assert view.wanted(model=False) == pytest.approx([-0.05, -0.052, 0.02, 0.045, 0.03])
    view["carry"] = np.array([np.nan, 1, 2, 3, 4])
    assert view.wanted(model=False)[0] == 0


def test_the_model_form_shorts_less_of_a_coin_that_may_rise_and_buys_less_of_one_that_may_fall():
    usual = in_order([0] * 40).wanted(model=True, max_weight=0.5, edge=1)
    for name, smaller, same in (("max_up", 0, -1), ("max_drop", -1, 0)):
        view = in_order([0] * 40)
        view[name] = np.r_[0.12, view[name][1:-1], 0.12]
        kept = view.wanted(model=True, max_weight=0.5, edge=1) / np.where(usual, usual, 1)
        assert kept[smaller] < 0.7 < 0.9 < kept[same]


@settings(max_examples=60)
@given(
    st.lists(st.floats(-0.3, 0.3) | st.floats(-0.06, 0.06) | st.just(0), min_size=1, max_size=60),
    st.integers(1, 10_000),
    st.booleans(),
    st.sampled_from([(0.05, 0.1), (0.02, 0.02), (0.3, 0.05)]),
)
def test_no_form_asks_for_more_than_its_limits_whatever_is_held(held, seed, model, limits):
    weights = Close(held, seed).wanted(model=model, max_weight=limits[0], max_net=limits[1])
    assert np.abs(weights).max() <= limits[0] + 0.0025
    assert abs(weights.sum()) <= limits[1] + 1e-9
    assert np.abs(weights).sum() <= 1 + 1e-9


@pytest.mark.parametrize(("seed", "coins"), list(enumerate([30, 30, 30, 30, 150, 150])))
def test_the_long_short_weights_are_the_optimum_of_the_problem_as_it_is_stated(seed, coins):
    random = np.random.default_rng(seed)
    gain, held = random.normal(0.001, 0.003, coins), random.uniform(-2.1, 2.1, coins) / coins
    own = random.uniform(0.01, 0.1, coins) * (seed % 2 or coins > 90)
    risk = np.cov(random.normal(0, 0.15, (coins, 90))) + np.diag(own)
    w = cp.Variable(coins)
    worth = gain @ w - cp.quad_form(w, risk) - 0.001 * cp.norm1(w - held)
    limits = [cp.abs(w) <= 0.05, cp.norm1(w) <= 1, cp.abs(cp.sum(w)) <= 0.1]
    # Nothing is added on the side against a coin's gain.
    limits += [cp.multiply(np.sign(gain), w) >= np.minimum(np.sign(gain) * held, 0)]
    cp.Problem(cp.Maximize(worth), limits).solve(cp.CLARABEL)
    found = solve_long_short(gain, risk, held, 0.001, 0.05, 0.1, own)
    assert found == pytest.approx(w.value, abs=3e-4)


@pytest.mark.parametrize("form", FORMS)
def test_the_account_is_back_within_the_limits_at_the_close_after_a_short_has_tripled(form):
    frames, funding = market(110, 1)
    short = weights_of(run(frames, funding, form, 80, 101), frames).loc[day(99)].idxmin()
    frames[short].loc[101:, ["open", "low"]] *= 3
    frames[short].loc[100:, ["high", "close"]] *= 3
    frames[short].loc[100, "volume"] *= 30
    found = run(frames, funding, form, 80)
    weights = weights_of(found, frames)
    assert found.equity["equity"].pct_change()[day(101)] < -0.06
    assert 0.045 < -weights.min(axis=None) < 0.054
    assert weights.sum(axis=1).abs().max() < 0.105


@pytest.fixture(scope="module")
def carries(tmp_path_factory):
    """Markets with a planted carry, with its funding shuffled, and with none."""
    frames, funding = market(160, 2)
    # At each payment, the rates are dealt out anew among the coins.
    dealt = np.random.default_rng(0).permuted([one["rate"] for one in funding.values()], axis=0)
    shuffled = {s: funding[s].assign(rate=rates) for s, rates in zip(funding, dealt, strict=True)}
    folder = tmp_path_factory.mktemp("carries")
    return [
        pennant.from_frames(prices, folder=folder, funding=paid)
        for prices, paid in [(frames, funding), (frames, shuffled), market(160, 2, edge=False)]
    ]


@pytest.mark.parametrize("form", FORMS)
def test_it_earns_a_planted_carry_and_nothing_without_one_or_with_the_funding_shuffled(
    form, carries, monkeypatch
):
    # Three more books on worse terms, which only the report reads.
    monkeypatch.setattr("pennant.strategy.backtest.STRESSES", {})

    def t_value(data):
        returns = run_on(data, form, **FREE).equity["equity"].pct_change().dropna()
        return returns.mean() / returns.std() * len(returns) ** 0.5

    planted, shuffled, absent = map(t_value, carries)
    assert planted > 3
    assert shuffled < 2
    assert absent < 2


@pytest.mark.parametrize("form", FORMS)
def test_a_day_of_unknown_funding_opens_no_coin_and_closes_none_but_a_second_closes_all(form):
    frames, funding = market(100, 1)
    lost = [day(90), day(94)]
    weights = weights_of(
        run(frames, {s: one[~one["time"].isin(lost)] for s, one in funding.items()}, form, 80),
        frames,
    ).abs()
    before, during = weights.loc[day(89)], weights.loc[day(90) : day(93)]
    assert during.sum(axis=1).min() > 0.8 * before.sum() > 0.2
    assert during.loc[:, before < 1e-9].max(axis=None) < 1e-9
    assert weights.loc[day(94)].sum() < 1e-9


def test_with_no_funding_it_says_so():
    with pytest.raises(PennantError, match=r"neutral ranks coins by their funding.*--funding"):
        run(market(70, 0)[0], {})


def test_later_data_and_coins_outside_the_universe_change_no_earlier_trade():
    frames, funding = market(210, 3)
    whole = run(frames, funding, "model", 150).fills
    earlier = {s: one[:190] for s, one in frames.items()}
    earlier["ZUSDT"] = earlier["CAUSDT"].assign(volume=1.0)
    paid = {s: one[: 3 * 190] for s, one in funding.items()} | {"ZUSDT": funding["CBUSDT"]}
    part = run(earlier, paid, "model", 150).fills
    count = (whole.reset_index()["time"] < day(189)).sum()
    assert count > 30
    pd.testing.assert_frame_equal(part[:count], whole[:count])


def test_the_model_ranks_by_carry_and_its_cached_forecasts_follow_the_funding():
    def outlooks(funding):
        data = pennant.from_frames(frames, funding=funding)
        own = {
            "strategy": "neutral",
            "config": os.devnull,
            "settings": SMALL | {"model": FORMS["model"]["model"]},
        }
        found = data.forecasts(day(190), day(200), **own).reset_index()
        return found.groupby("symbol")["outlook"].mean()

    frames, funding = market(200, 4)
    rates = pd.Series({s: one["rate"].iloc[-1] for s, one in funding.items()})
    assert outlooks(funding).corr(rates) < -0.5
    opposite = {s: one.assign(rate=-one["rate"]) for s, one in funding.items()}
    assert outlooks(opposite).corr(rates) > 0.5


def test_the_test_for_look_ahead_finds_none_in_the_rule_or_in_its_model():
    class Rule(Neutral):
        """Only a plug-in is tested."""

    class Model(CrossSectionForecaster):
        pass

    class Peeking(Neutral):
        def indicators(self, bars, settings):
            return {**super().indicators(bars, settings), "carry": -bars.funding.shift(-1)}

    def leaks(form, **parts):
        own = {"strategy": "neutral", "config": os.devnull, "settings": SMALL | form}
        return pennant.lookahead(data, day(150), day(170), cuts=4, **own, **parts)

    frames, funding = market(170, 5)
    data = pennant.from_frames(frames, funding=funding)
    assert leaks({"rule.options.model": True}, rule=Rule, forecaster=Model).empty
    assert "carry" in leaks(FORMS["plain"], rule=Peeking)["column"][0]
