import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from support import FAMILIES, classifier, quick, regressor, surface

from stable_elm import DataWarning, TableEncoder, distill, explain, sensitivity


def matrix(table):
    return np.column_stack(table.columns)


@pytest.mark.parametrize("is_given", [True, False])
def test_a_linear_model_contributes_its_slope_times_the_gap_to_the_mean(linear, trials, is_given):
    found = explain(linear, trials[:5], trials if is_given else None)
    assert found.column_names == [*trials, "baseline"]
    effects = trials.assign(oven=trials["oven"].map({"fan": 0, "gas": 5, "wood": -2}))
    expected = (effects - effects.mean())[:5] * [0.1, 0.5, 4, 1]
    assert_allclose(matrix(found)[:, :4], expected, atol=1e-6 if is_given else 0.04)


def test_a_product_of_three_is_shared_equally():
    X = np.array(list(itertools.product([0.0, 1], repeat=4)))
    model = regressor("ELM", n_hidden=60, alpha=0).fit(X, 6 * X[:, :3].prod(axis=1) + X[:, 0])
    assert_allclose(matrix(explain(model, X[-1:], X[:1])), [[3, 2, 2, 0, 0]], atol=1e-6)


def test_sampled_orders_are_exact_for_pairs_of_columns(monkeypatch):
    monkeypatch.setattr("stable_elm.evaluation.explain.shapley._WORK_PER_ROW", 1)
    X = np.array(list(itertools.product([0.0, 1], repeat=6)))
    model = regressor("ELM", n_hidden=200, alpha=0).fit(X, 4 * X[:, 0] * X[:, 5] + X[:, 2])
    # Against all rows, x0 gains 2 - 1 alone and 4 - 2 after x5.
    assert_allclose(matrix(explain(model, X[-1:], X)), [[1.5, 0, 0.5, 0, 0, 1.5, 1.5]], atol=1e-6)


@pytest.mark.parametrize("d", [1, 9])
@pytest.mark.parametrize("family", FAMILIES)
def test_rows_sum_to_their_predictions_whatever_the_other_rows(family, d):
    X, y = surface(150, max(d, 2))
    model = quick(family).fit(X := X[:, :d], y)
    found = matrix(explain(model, X[:3]))
    assert_allclose(found.sum(axis=1), model.predict(X[:3]))
    assert_allclose(matrix(explain(model, X[2:3])), found[2:], atol=1e-8)
    assert found[0, -1] == pytest.approx(y.mean(), abs=0.15 * y.std())


def test_a_classifier_explains_a_probability():
    X, y = surface(100)
    model = classifier("ELM").fit(X, np.digitize(y, [-1, 1]))
    assert_allclose(
        matrix(explain(model, X[:2], target=2)).sum(1), model.predict_proba(X[:2])[:, 2]
    )
    with pytest.raises(ValueError, match="name one of the classes"):
        explain(model, X)


def test_sobol_indices_of_a_linear_model_are_its_shares_of_variance(linear):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = sensitivity(linear, {"flour (g)": (100, 300), "sugar": (10, 10)})
    variances = np.array([20**2 / 12, 0, 16 * 35 / 12, np.var([0, 5, -2])])
    assert found["input"].to_pylist() == ["flour (g)", "sugar", "eggs", "oven"]
    assert_allclose(found.columns[1:], [variances / variances.sum()] * 2, atol=0.005)


def test_sobol_indices_of_the_ishigami_function():
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (600, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    found = sensitivity(regressor("AutoELM").fit(X, y))
    assert_allclose(found.columns[1:], [[0.314, 0.442, 0], [0.558, 0.442, 0.244]], atol=0.06)


@pytest.mark.parametrize("family", ["ELM", "AutoELM"])
def test_dependent_inputs_are_named(family):
    X = pd.DataFrame(np.random.default_rng(0).random((100, 4)), columns=list("abcd"))
    X["c"] = 2 - X["a"] - X["b"]
    with pytest.warns(DataWarning, match="^'a', 'b', 'c' were strongly dependent"):
        sensitivity(quick(family).fit(X, X["a"] + X["d"]))


def test_a_pipeline_is_asked_by_the_users_columns(trials):
    model = make_pipeline(TableEncoder(), quick("ELM")).fit(trials, trials["sugar"])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_allclose(sensitivity(model)["total"], [0, 1, 0, 0], atol=0.01)
    assert_allclose(matrix(explain(model, trials[:2])).sum(axis=1), model.predict(trials[:2]))


def test_a_distilled_model_keeps_whole_columns_but_no_rows(trials, monkeypatch):
    monkeypatch.setattr("stable_elm.export.distillation._ROWS_PER_UNIT", 3)
    profile = distill(quick("AutoELM").fit(trials, trials["eggs"]), trials, 3)._state.profile
    assert profile.rows.size == 0 and profile.is_whole[:3].tolist() == [False, False, True]
