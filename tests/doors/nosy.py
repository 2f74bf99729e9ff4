"""A simulated market whose coins come and go, and plug-ins that hang on every coin they can see."""

import numpy as np
import pandas as pd

import pennant

FIRST, START, LAST = (pd.Timestamp(day, tz="UTC") for day in ("2023-10", "2024-01-10", "2024-06"))
DAILY = {
    "data": {"bar": "1d", "stale_after": "2d"},
    "model": {"recipe": "swing", "horizon": "2d", "refit": "1d", "rebuild": "20d"},
    "model.window": "60d",
    "model.min_history": "20d",
    "model.trees": 3,
    "model.min_leaf": 5,
    "guard.enabled": False,
    "compute.workers": 1,
    "compute.cache_megabytes": 0,
}
TOP = {"universe": {"top": 3, "window": "10d", "min_age": "15d"}}


def market(seed):
    """Seven coins that take turns at being the most traded. Three are listed late, and one dies."""
    random, frames = np.random.default_rng(seed), {}
    days = pd.date_range(FIRST, LAST, inclusive="left")
    listings = [0, 0, 0, 0, *random.integers([105, 150, 175], [130, 170, 190])]
    for rank, letter in enumerate(random.permutation(list("ABCDEFG"))):
        close = 50 * np.exp(random.normal(0, 0.03, len(days) + 1).cumsum())
        ends, wick = np.stack([close[:-1], close[1:]]), 1 + random.random(len(days)) / 50
        turnover = 1e7 * random.lognormal(0, 1, 13)[days.month] * (1 + 30 * rank * (rank > 3))
        columns = {"open": ends[0], "high": ends.max(0) * wick, "low": ends.min(0) / wick}
        frame = pd.DataFrame({"time": days, **columns, "close": ends[1]})
        life = slice(listings[rank], 140 if rank == 0 else None)
        frames[f"{letter * 3}USDT"] = frame.assign(volume=turnover / ends[1])[life]
    return frames


def known_by(frames, end):
    """The same market as it would have been downloaded then."""
    cut = {symbol: frame[frame["time"] < end] for symbol, frame in frames.items()}
    return {symbol: frame for symbol, frame in cut.items() if len(frame)}


def across(table):
    """Each cell hangs on the others' values, and on their number, their order and their gaps."""
    table = pd.DataFrame(table)
    return pd.DataFrame(_across(table.to_numpy()), table.index, table.columns)


def _across(values):
    own, others, gaps = values[:, :, None], values[:, None, :], np.isnan(values)
    ranks = np.where(gaps, np.nan, (others < own).sum(2) + ((others == own).sum(2) + 1) / 2)
    return ranks + gaps.mean(1, keepdims=True) + np.arange(gaps.shape[1]) / gaps.shape[1]


def sensed(view):
    """A figure from 0 to 1 that hangs on every coin in the view."""
    seen = np.nansum(_across(view.bars(3).array("close"))) + np.nansum(_across(view.prices[None]))
    seen += view.semi_covariance(3 * view.settings.data.bar).sum() + len(view.symbols) / 7
    return float(seen * 7.3 % 1)


def top_two(scores, share=0.4):
    known = {symbol: score for symbol, score in scores.items() if not np.isnan(score)}
    return dict.fromkeys(sorted(known, key=known.get, reverse=True)[:2], share)


class Steady(pennant.Rule):
    """It gives the other plug-ins something to act on."""

    lookback: int = 3

    def decide(self, view):
        close = view.bars(3).array("close")
        rises = np.where(view.prices > 0, close[-1] / close[0], np.nan)
        return top_two(dict(zip(view.symbols, rises, strict=True)))


class ByView(pennant.Rule):
    lookback: int = 3

    def decide(self, view):
        return {view.symbols[int(sensed(view) * len(view.symbols))]: 0.5}


class ByIndicators(pennant.Rule):
    """It keeps what it holds for a while, and so comes to hold coins that have left."""

    lookback: int = 3

    def indicators(self, bars, settings):
        rank = across(bars.close.pct_change(3))
        return {"rank": rank, "both": np.stack([rank, rank.shift()], axis=-1)}

    def decide(self, view):
        assert view["both"].shape == (len(view.symbols), 2)
        ranks = view.series("rank")
        kept = view.now.day < 8 and view.weights
        return top_two({s: ranks[s] for s in kept} if kept else ranks, 0.2 + ranks.mean() % 1 / 5)


class ByScreen(Steady):
    def screen(self, times, columns, settings):
        return {"turn": (times // settings.data.bar + columns["sigma"].shape[1]) % 7 - 2.5}


class ByBids(pennant.Rule):
    lookback: int = 3
    default_exit = "next_close"

    def decide(self, view):
        depths = 0.01 + np.arange(len(view.symbols)) / 500
        return pennant.Plan(bids=pennant.Bids(view.prices * (1 - depths), 1 / len(view.symbols)))


class ByForecasts(pennant.Rule):
    uses_forecasts = True
    manages_without_forecasts = True

    def decide(self, view):
        seen = np.nansum(view["max_up"]) + np.nansum(view["sigma"])
        held = list(view.weights) if view.now.day < 12 else []
        return dict.fromkeys(held or top_two(view.series("max_up")), 0.2 + seen * 50 % 1 / 5)


class NosyExit(pennant.Exit):
    lookback: int = 3

    def lines(self, view, weights):
        return pennant.Lines(stop_loss=-0.005 - sensed(view) / 50)

    def revise(self, view, holding):
        return self.lines(view, holding.weights)


class NosyGate(pennant.Gate):
    lookback: int = 3

    def check(self, view, weights, record):
        return sensed(view) < 0.6


class NosyFeature(pennant.Feature):
    lookback: int = 3

    def compute(self, bars):
        return across(bars.close.pct_change(3))


class NosyForecaster(pennant.Forecaster):
    coin_by_coin = True  # It is not, and nothing may rest on its word.

    def build(self, history, time):
        return NosyModel(history.known_at(time).usable.mean())


class NosyModel:
    def __init__(self, level):
        self.level, self.importance = level, {}

    def predict(self, features):
        found = _across(features.sigma) * self.level / 100
        return np.stack([found, found], axis=-1)


DOORS = {
    "view": {"rule": ByView},
    "indicators": {"rule": ByIndicators},
    "screen": {"rule": ByScreen},
    "bids": {"rule": ByBids},
    "exit": {"rule": Steady, "exit": NosyExit},
    "gate": {"rule": Steady, "gates": [NosyGate]},
    "feature": {"rule": ByForecasts, "features": [NosyFeature]},
    "forecaster": {"rule": ByForecasts, "forecaster": NosyForecaster},
    "swing": {"rule": ByForecasts},
    "pooled": {"rule": ByForecasts, "forecaster": "pooled"},
    "trend": {"rule": "trend"},
}
