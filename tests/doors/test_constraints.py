"""Caps and cvxpy constraints hold in the weights that are traded, whatever the rule."""

from collections import Counter, defaultdict
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import pennant
from pennant.service.api.public_settings import public_settings
from pennant.service.cli import main
from pennant.service.config.loading import ConfigSource
from pennant.strategy.parts import Strategy
from tests.doors.market import QUICK, RANGE, SPAN, candles, configure, printed
from tests.strategy.slow import day, run, wicked

pytestmark = pytest.mark.usefixtures("plugins_on_this_thread")

A, B, C = "AAAUSDT", "BBBUSDT", "BTCUSDT"
FREE = {"data.bar": "1h", "compute.workers": 1, "costs": {"fee": 0, "slippage": 0, "impact": 0}}
EVEN = {A: 0.2, B: 0.4, C: 0.3}


def day_of(later=100.0, low=1.0):
    """At 100 until 08:00, and then at `later`. The candle of 06:00 has a wick."""
    times = pd.date_range("2024-01-01", periods=24, freq="h", tz="UTC")
    close = np.where(times.hour < 8, 100.0, later)
    opens = np.append(100, close[:-1])
    lows = np.minimum(opens, close) * np.where(times.hour == 6, low, 1)
    prices = {"open": opens, "high": np.maximum(opens, close), "low": lows, "close": close}
    return pd.DataFrame({"time": times, **prices, "volume": 1e9})


def traded(answers, caps=None, constrain=None, frames=None, **settings):
    """`answers` are by the hour of the close. Gives the run, and each hour's orders in money."""

    class Scripted(pennant.Rule):
        lookback: int = 1

        def decide(self, view):
            return answers.get(view.now.hour)

    class Own(pennant.Constraint):
        lookback: int = 1

        def constrain(self, view, weights):
            return constrain(view, weights)

    done = pennant.backtest(
        dict.fromkeys(EVEN, day_of()) | (frames or {}),
        "2024-01-01T03:00",
        rule=Scripted,
        constraints=[Own] if constrain else None,
        settings=FREE | {"guard.enabled": False, "portfolio.caps": caps or {}} | settings,
    )
    orders = {}
    for fill in done.fills[done.fills.time < "2024-01-01T23:00Z"].itertuples():
        money = fill.units * fill.price * (1 if fill.side == "buy" else -1)
        orders.setdefault(fill.time.hour, {})[fill.symbol] = round(money, 4)
    return done, orders


@pytest.mark.parametrize("name", ["BTC", "btc", "$BTC", "XBT", "BTC/USDT", "btc-usdt", "BTCUSDT"])
def test_a_coin_is_capped_however_it_is_typed(name):
    assert traded({4: EVEN}, {name: 0.1})[1] == {4: EVEN | {C: 0.1}}


@pytest.mark.parametrize("group", ["AAA BBB", "aaa, bbb", "AAA+BBB", "AAA/USDT; BBB/USDT"])
def test_the_coins_of_a_capped_group_shrink_in_proportion(group):
    assert traded({4: EVEN}, {group: 0.3})[1] == {4: {A: 0.1, B: 0.2, C: 0.3}}


def test_a_cap_is_a_share_of_the_equity_after_the_exposure():
    _, orders = traded({4: EVEN}, {"BBB": 0.15, "BTC": 0.2}, **{"sizing.exposure": 0.5})
    assert orders == {4: {A: 0.1, B: 0.15, C: 0.15}}


@pytest.mark.parametrize("silent", [True, False])
def test_a_holding_that_rises_past_its_cap_is_trimmed_and_the_others_keep_their_band(silent):
    answers, frames = dict.fromkeys([4] if silent else range(4, 24), EVEN), {C: day_of(105)}
    assert traded(answers, frames=frames)[1] == {4: EVEN}
    # The equity is 1.015, of which 0.315 is BTC.
    assert traded(answers, {"BTC": 0.3}, frames=frames)[1] == {4: EVEN, 9: {C: -0.0105}}


def test_a_buy_does_not_take_a_group_past_its_cap_beside_a_holding_in_its_band():
    _, orders = traded({4: {A: 0.21}, 5: {A: 0.2, B: 0.1}}, {"AAA BBB": 0.3})
    assert orders == {4: {A: 0.21}, 5: {A: -0.01, B: 0.1}}


def test_bids_get_the_room_that_holdings_leave_and_keep_it_while_they_rest():
    bids = pennant.Plan(bids=pennant.Bids({B: 95, C: 95}, 0.3, bars=3))
    answers = {4: {A: 0.2}, 5: bids, 6: {A: 0.4}}
    frames = dict.fromkeys([B, C], day_of(low=0.9))
    _, orders = traded(answers, {"AAA BBB": 0.3, "BTC": 0.25}, frames=frames)
    assert orders[6] == {B: 0.1, C: 0.25}


def test_a_norm_holds_and_gives_the_weights_worked_out_on_paper():
    _, orders = traded({4: {A: 0.4, B: 0.4}}, constrain=lambda _, w: cp.norm(w) <= 0.2)
    assert orders == {4: dict.fromkeys([A, B], round(0.2 / 2**0.5, 4))}


def test_a_constraint_may_have_variables_of_its_own():
    def largest(_, weights):
        return [weights <= (most := cp.Variable()), most <= 0.25]

    assert traded({4: EVEN}, constrain=largest)[1] == {4: {A: 0.2, B: 0.25, C: 0.25}}


def test_infeasible_constraints_stop_buys_with_a_reason_but_neither_sales_nor_caps():
    def floor(view, weights):
        return [cp.sum(weights) >= 2] * (view.now.hour > 4)

    answers = {4: EVEN, 5: {A: 0.5, B: 0.1, C: 0.3}, 6: {C: 0.3}}
    done, orders = traded(answers, {"BTC": 0.3}, floor, {C: day_of(105)})
    assert orders == {4: EVEN, 5: {B: -0.3}, 6: {A: -0.2, B: -0.1}, 9: {C: -0.0105}}
    assert any(A in note and "constraints" in note for note in done.result.notes)
    done, orders = traded({5: EVEN}, constrain=floor)
    assert not orders and "constraints" in done.verdict


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda w: 1 / 0, "ZeroDivisionError"),
        (lambda w: None, "must give cvxpy constraints"),
        (lambda w: cp.norm(w) >= 0.1, "must be convex"),
        (lambda w: w <= cp.Variable(3, boolean=True), "no integers"),
        (lambda w: w <= np.array([1, np.nan, 1]), "NaN"),
    ],
)
def test_a_constraint_that_fails_stops_buys_and_no_sale(answer, cause):
    def later(view, weights):
        return answer(weights) if view.now.hour > 4 else []

    done, orders = traded({4: {A: 0.2}, 5: {B: 0.2}}, constrain=later)
    assert orders == {4: {A: 0.2}, 5: {A: -0.2}}
    assert "Own failed" in done.verdict and cause in done.verdict


def test_threshold_moves_what_a_cap_takes_to_other_coins_and_one_coin_cannot_pass_it():
    terms = {"strategy": "threshold", "settings": QUICK | {"portfolio.caps": {"SIM.A": 0.3}}}
    trades = pennant.backtest(candles(), *SPAN, **terms).result.trades
    assert max(trade.weights.get("SIM.A", 0) for trade in trades) == pytest.approx(0.3)
    assert all(sum(trade.weights.values()) == pytest.approx(1) for trade in trades)
    alone = pennant.backtest(candles(), *SPAN, symbols="SIM.A", **terms)
    assert alone.trades.empty and "infeasible" in alone.verdict


@pytest.mark.parametrize("model", [True, False])
def test_trend_and_dip_keep_to_a_cap_in_the_portfolio_and_one_that_never_binds_is_free(model):
    frames = {s: wicked(70, np.random.default_rng(seed)) for seed, s in enumerate(EVEN)}
    opens = {symbol: frame.set_index("time").open for symbol, frame in frames.items()}

    def fills(cap):
        own = {"rule.options.model": model, "portfolio.caps": {"AAA BBB": cap} if cap else {}}
        changes = {"strategies": {"trend": own, "dip": own}}
        track = run(frames, ["portfolio"], day(35), day(69), changes)["portfolio"].track
        return track.fills_frame(), track.equity_frame().set_index("time").equity

    def most_held(table, equity):
        """The group's largest share of the account after any day's trading, by strategy."""
        table = table[table.symbol != C]
        found, units = {}, defaultdict(Counter)
        for (name, hour), rows in table.groupby(["strategy", table.time.dt.floor("h")]):
            prices = {symbol: opens[symbol][hour] for symbol in units[name]}
            for symbol, side, size, price in zip(
                rows.symbol, rows.side, rows.units, rows.price, strict=True
            ):
                units[name][symbol] += size if side == "buy" else -size
                prices[symbol] = price
            share = sum(size * prices[s] for s, size in units[name].items()) / equity[hour]
            found[name] = max(found.get(name, 0), share)
        return found

    free = fills(None)
    assert min(most_held(*free).values()) > 0.1
    # Of 60% and 40% of the account. dip's two bids share the cap, and never fill together here.
    assert most_held(*fills(0.1)) == pytest.approx({"trend": 0.06, "dip": 0.02}, rel=0.01)
    pd.testing.assert_frame_equal(fills(1)[0], free[0], check_exact=True)


def test_a_cap_on_a_coin_that_the_strategy_never_sees_is_named():
    done, _ = traded({4: EVEN}, {"BTCC AAA": 0.1})
    (note,) = [note for note in done.result.notes if "portfolio.caps" in note]
    assert "BTCC" in note and "did you mean BTC" in note


@pytest.mark.parametrize(
    ("caps", "words"),
    [
        ({"BTC": 20}, "0.2"),
        ({"BTC": -0.1}, "portfolio.caps.BTC"),
        ({"": 0.1}, "names no coin"),
        (["BTC"], "like {BTC: 0.2"),
        ({"memes": {"coins": ["DOGE"], "max": 0.1}}, "like {BTC: 0.2"),
    ],
)
def test_a_mistyped_cap_is_refused(caps, words):
    with pytest.raises(pennant.PennantError) as error:
        traded({}, caps)
    assert words in str(error.value)


SOURCE = """
class Spread(pennant.Constraint):
    most: float = 0.9
    def constrain(self, view, weights):
        return weights <= self.most

class Counting(pennant.Constraint):
    _asked: int = 0
    def constrain(self, view, weights):
        self._asked += 1
        return weights <= 0.9 + self._asked * 1e-5
"""
PLUGINS = {"spread": "own.py:Spread", "counting": "own.py:Counting"}


def test_a_constraint_is_named_in_the_config_and_tested_for_look_ahead(store, capsys):
    own = {"threshold": {"constraints": {"spread": {"most": 0.6}}}}
    configure(SOURCE, plugins=PLUGINS, strategies=own)
    trades = printed(capsys, "backtest", "--strategy=threshold", *RANGE)["trades"]
    assert max(max(trade["weights"].values()) for trade in trades) == pytest.approx(0.6, abs=1e-6)
    words = ["lookahead", "--strategy=threshold", "--cuts=1", *RANGE]
    assert main(words) == 0
    assert main([*words, "--set=constraints=counting"]) == 1
    assert "the constraint counting" in "".join(capsys.readouterr())


def test_limits_count_in_the_digest_and_a_constraints_options_are_guarded_like_a_gates():
    configure(
        SOURCE, plugins=PLUGINS, strategies={"mine": {"like": "dip", "constraints": "spread"}}
    )

    def digest(name, *assignments):
        settings = ConfigSource(assignments=assignments).load().settings_of(name)
        return Strategy.of(settings, name).digest

    capped = [digest("dip", f"strategies.dip.portfolio.caps.{coin}=0.1") for coin in ("BTC", "btc")]
    assert digest("dip") != capped[0] == capped[1]
    before, option = digest("mine"), "strategies.mine.constraints.spread.most=0.5"
    assert digest("mine", option) != before
    Path("own.py").write_text(Path("own.py").read_text().replace("0.9", "0.8"))
    assert digest("mine") != before
    config = ConfigSource(assignments=(option,)).load()
    assert "constraints.spread.most" in public_settings(config.settings_of("mine"))[1]
