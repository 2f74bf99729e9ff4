from dataclasses import replace

import numpy as np
import pytest
import scipy

from pennant.strategy.results.model_tally import SkillTally
from tests.strategy.markets import at, candles, market_of, settings_with, told


def test_scores_equal_the_textbooks_on_labels_that_end_within_the_range():
    random = np.random.default_rng(0)
    close = 100 * np.cumprod(1 + random.normal(0, 0.01, 300))
    market = market_of({"A": candles(*close)})
    moves = close[1:202] / close[:201] - 1
    truth = np.maximum([moves, -moves], 0)
    model, rule = (
        np.round(truth + random.normal(0, noise, truth.shape), 3) for noise in (0.003, 0.01)
    )
    forecasts = told(market, at(1), at(202), *model[..., None])
    forecasts = replace(forecasts, baseline=rule.T[:, None])

    tally = SkillTally(settings_with({"model.horizon": "1min"}), at(1), at(201.5), 1)
    for start, end in [(1, 77), (77, 202)]:
        tally.add(market, forecasts.between(at(start), at(end)))

    def targets(pair):
        return {
            "max_up": pair[0, :200],
            "max_drop": pair[1, :200],
            "direction": (pair[0] - pair[1])[:200],
        }

    for name, outcome in targets(truth).items():
        skill = tally.skill()[name]
        for score, pair in [(skill.model, model), (skill.volatility_rule, rule)]:
            said = targets(pair)[name].astype(np.float32)
            assert score.r2 == pytest.approx(1 - np.mean((said - outcome) ** 2) / outcome.var())
            assert score.rank_correlation == pytest.approx(
                scipy.stats.spearmanr(said, outcome).statistic
            )
            top = np.argsort(said, kind="stable")[-20:]
            assert score.calibration[-1] == pytest.approx((said[top].mean(), outcome[top].mean()))
