from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from support import regressor, rmse, surface

from stable_elm import WellConditionedELMRegressor
from stable_elm._numerics.arrays import Rows
from stable_elm.models.layers.forward_selection import select_units
from stable_elm.models.layers.weight_selection import cross_validated_count, orthogonal_weights


@pytest.mark.parametrize(
    "make", [WellConditionedELMRegressor, WellConditionedELMRegressor.from_paper]
)
@pytest.mark.parametrize(
    ("n_rows", "collinear", "rank"), [(100, False, 13), (100, True, 12), (8, False, 8)]
)
def test_full_rank_has_condition_one_and_is_least_squares(make, n_rows, collinear, rank):
    X, y = surface(n_rows, 12)
    X[:, 3] = X[:, 0] - 2 * X[:, 1] + (0 if collinear else 1e-4 * X[:, 3])
    with pytest.warns(UserWarning, match=f"lowered to {rank}"):
        model = make(n_hidden=50, random_state=0).fit(X, y)
    assert model.n_hidden_ == rank
    assert max(np.linalg.cond(model.hidden_output(X)), model.condition_number_) - 1 < 1e-8
    assert_allclose(
        model.predict(X),
        np.c_[X, np.ones(n_rows)] @ np.linalg.lstsq(np.c_[X, np.ones(n_rows)], y)[0],
        atol=1e-7,
    )


@pytest.mark.parametrize("n_rows", [30, 5])
def test_each_unit_meets_table_1(n_rows):
    rng = np.random.default_rng(0)
    augmented, first = np.c_[rng.random((n_rows, 6)), np.ones(n_rows)], rng.random(7)
    weights = orthogonal_weights(augmented, first, seed=0)
    assert_allclose(weights[:, 0], first)  # step 1
    length = np.linalg.norm(augmented @ first)
    for i in range(1, min(n_rows, 7)):
        assert_allclose(
            (augmented.T @ augmented @ weights[:, :i]).T @ weights[:, i], 0, atol=1e-9
        )  # steps 3-5
        assert_allclose(np.linalg.norm(augmented @ weights[:, i]), length)  # step 6


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_count_is_that_of_equation_14(fit_intercept, seed):
    X, y = surface(40, 12, seed, noise=2)
    augmented, first = np.c_[X, np.ones(40)], np.random.default_rng(seed).random(13)
    fold_of, errors = np.random.default_rng(5).permutation(40) % 4, np.zeros(13)
    for train in (fold_of != fold for fold in range(4)):
        H = augmented @ orthogonal_weights(augmented[train], first, 5)
        for n in range(1, 14):
            fit = LinearRegression(fit_intercept=fit_intercept).fit(H[train, :n], y[train])
            errors[n - 1] += np.sum((fit.predict(H[~train, :n]) - y[~train]) ** 2)
    rows = Rows(augmented, y[:, None], np.ones(40))
    assert cross_validated_count(
        rows, partial(orthogonal_weights, first=first, seed=5), 5, 4, fit_intercept
    ) == 1 + np.argmin(errors.round(8))


def test_with_more_inputs_than_rows_the_default_is_the_least_norm_solution():
    (X, y), new = surface(10, 30), surface(5, 30, seed=1)[0]
    model = regressor("WellConditionedELM", n_hidden=10).fit(X, y)
    peer = LinearRegression().fit(X / X.std(axis=0), y)
    assert_allclose(model.predict(new), peer.predict(new / X.std(axis=0)))


def test_pruning_is_greedy_least_squares():
    rng = np.random.default_rng(0)
    pool, y, chosen = rng.random((50, 15)), rng.normal(size=50), []
    for _ in range(5):
        chosen.append(
            max(
                set(range(15)) - set(chosen),
                key=lambda j: (
                    LinearRegression().fit(pool[:, [*chosen, j]], y).score(pool[:, [*chosen, j]], y)
                ),
            )
        )
    assert select_units(Rows(pool, y[:, None], np.ones(50)), 1e6, 5, True, np.ones(50)) == chosen


@pytest.mark.parametrize(("bound", "n_rows"), [(10, 300), (300, 300), (100, 12_000)])
def test_nonlinear_units_keep_the_bound(bound, n_rows):
    X, y = surface(n_rows)
    model = regressor(
        "WellConditionedELM", activation="sigmoid", max_condition=bound, pool_size=200
    ).fit(X, y)
    assert 1 < model.condition_number_ <= bound
    assert_allclose(model.condition_number_, np.linalg.cond(model.hidden_output(X)))


def test_chosen_units_beat_as_many_random_ones():
    (X, y), (X_new, y_new) = surface(400), surface(400, seed=1)
    pruned = regressor("WellConditionedELM", activation="sigmoid").fit(X, y)
    random = regressor("ELM", n_hidden=pruned.n_hidden_).fit(X, y)
    assert rmse(pruned.predict(X_new), y_new) < 0.8 * rmse(random.predict(X_new), y_new)
