import cvxpy
import numpy as np
import pytest

from pennant.strategy.forecasting.features import Features
from pennant.strategy.forecasting.spo import CostModel, Spo, descend, spo_plus_slope
from pennant.strategy.forecasting.training import TrainingSet


@pytest.mark.parametrize(
    ("cost", "predicted", "slope"),
    [(-1, 0.25, 2), (-1, -0.25, 2), (-1, -1, 0), (2, -1, -2), (2, 1.5, 0)],
)
def test_known_slopes(cost, predicted, slope):
    assert spo_plus_slope(np.array([cost], float), np.array([predicted], float)).item() == slope


def excess_over_the_optimum(rows, costs, spo):
    beta = cvxpy.Variable(rows.shape[1])
    # The loss is a hinge on each side of zero.
    hinge = cvxpy.pos(cvxpy.multiply(np.where(costs < 0, -1, 1), costs - 2 * rows @ beta))
    objective = cvxpy.mean(hinge) + spo.ridge / 2 * cvxpy.sum_squares(beta)
    best = cvxpy.Problem(cvxpy.Minimize(objective)).solve(solver=cvxpy.CLARABEL)
    beta.value = descend(rows, costs, spo, seed=1)
    return objective.value / best - 1


@pytest.mark.parametrize(("width", "shared"), [(3, 0), (30, 0.5), (95, 0.9)])
def test_the_default_descent_comes_close_to_the_exact_optimum(width, shared):
    random = np.random.default_rng(width)
    values = np.sqrt(1 - shared) * random.normal(size=(700, width))
    values += np.sqrt(shared) * random.normal(size=(700, 1))
    costs = 0.5 + values[:, 0] - 0.5 * values[:, 1] + random.normal(size=700)
    rows = np.column_stack([values, np.ones(700)])
    assert 0 <= excess_over_the_optimum(rows, costs / np.abs(costs).mean(), Spo()) < 0.03


def examples_of(values, costs):
    """Labels that give `costs` at a drop penalty of 5, for one coin."""
    labels = np.column_stack([np.maximum(-costs, 0), np.maximum(costs, 0) / 5])[:, None]
    features = Features(("x",), values[:, None], np.ones((len(costs), 1)))
    return TrainingSet(np.arange(len(costs)), features, labels, np.ones((len(costs), 1), bool), 1)


@pytest.mark.parametrize("seed", range(3))
def test_it_decides_better_than_least_squares_where_the_linear_model_is_wrong(seed):
    random = np.random.default_rng(seed)
    values = random.uniform(-2, 2, (4000, 1))
    costs = 0.001 * (np.exp(2 * values[:, 0]) - 2 + random.normal(0, 0.2, 4000))
    seen, unseen = slice(2000), slice(2000, None)
    model = CostModel.learn(examples_of(values[seen], costs[seen]), Spo(drop_penalty=5), 1)
    by_spo = model.predict(examples_of(values[unseen], costs[unseen]).features)[:, 0]
    by_squares = np.polyval(np.polyfit(values[seen, 0], costs[seen], 1), values[unseen, 0])

    def regret(predicted):
        return (costs[unseen] * (predicted < 0) - np.minimum(costs[unseen], 0)).mean()

    assert regret(by_spo) < regret(by_squares) / 2


def test_missing_and_constant_features_do_not_spoil_the_model():
    signal = np.random.default_rng(0).normal(size=500)
    values = np.column_stack([signal, np.full(500, 0.1), np.full(500, np.nan)])
    model = CostModel.learn(examples_of(values, signal), Spo(drop_penalty=5), 1)
    asked = examples_of(np.array([[-1, 0.1, np.nan], [1, 7, 7]]), np.zeros(2)).features
    np.testing.assert_array_equal(np.sign(model.predict(asked)), [[-1], [1]])


def test_a_coin_with_nothing_to_learn_from_has_no_cost():
    examples = examples_of(np.ones((9, 1)), np.zeros(9))
    assert np.isnan(CostModel.learn(examples, Spo(), 1).predict(examples.features)).all()
