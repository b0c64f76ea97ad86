import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import classifier, regressor, surface

from stable_elm import compare
from stable_elm.evaluation.compare.significance import corrected_t_p, holm, wilcoxon_p
from stable_elm.evaluation.compare.trials import Trials

X, y = surface(100)


def test_the_tests_by_hand():
    gaps = np.array([1.0, 2, 3, 4, 5])  # mean 3, variance 2.5
    assert corrected_t_p(gaps, 1 / 4) == pytest.approx(2 * stats.t.sf(3 / np.sqrt(2.5 * 0.45), 4))
    assert corrected_t_p(gaps, 0) == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue)
    assert wilcoxon_p(gaps) == pytest.approx(2 / 32)
    assert wilcoxon_p(0 * gaps) == corrected_t_p(0 * gaps, 0.25) == 1
    assert_allclose(holm([0.04, 0.01, 0.03, 0.5]), [0.09, 0.04, 0.09, 0.5])


def test_errors_are_scikit_learns_on_the_same_folds():
    trials = Trials.of(X, y, False, 4, 2, seed=0, n_jobs=1)
    expected = -cross_val_score(
        LinearRegression(), X, y, cv=trials.splits, scoring="neg_root_mean_squared_error"
    )
    assert_allclose(
        [record["test_error"] for record in trials.run({"": LinearRegression()})[""]], expected
    )
    assert sorted(np.concatenate([test for _, test in trials.splits[:4]])) == list(range(100))


def test_a_failing_model_loses_only_its_own_results(tmp_path):
    class Crashing(DummyRegressor):
        def fit(self, X, y):
            os._exit(1)

    models = {
        "crash": Crashing(),
        "bad": regressor("ELM", n_hidden=0),
        "elm": regressor("ELM"),
        "linear": LinearRegression(),
    }
    result = compare(models, X, y, n_jobs=2, n_seeds=0)
    summary = {row["model"]: row for row in result.summary.to_pylist()}
    assert list(summary)[:2] == ["elm", "linear"]
    assert "n_hidden" in summary["bad"]["failure"] and "died" in summary["crash"]["failure"]
    assert summary["elm"]["coverage"] > 0.85 and summary["linear"]["coverage"] is None
    (test,) = result.tests.to_pylist()
    assert test["better"] == "elm" and test["p_holm"] < 0.01
    result.to_html(tmp_path / "page.html")
    assert "its process died" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_tiny_classes_and_the_stability_study():
    labels = np.where(y > 0, "up", "down")
    labels[:3] = "one", "two", "two"
    models = {"ridge": classifier("ELM"), "plain": classifier("ELM", alpha=0)}
    result = compare(models, X, labels, stability=True, n_jobs=1)
    assert result.summary["failure"].null_count == 2
    at_100 = {row["model"]: row for row in result.stability.to_pylist() if row["n_hidden"] == 100}
    assert all(at_100["plain"][key] > at_100["ridge"][key] for key in ("test_error", "seed_spread"))


def test_tied_folds_are_no_evidence():
    assert wilcoxon_p(np.r_[np.zeros(16), np.ones(4)]) == pytest.approx(2 / 2**4)


def test_other_processes_get_scikit_learns_configuration():
    by_name = make_column_transformer(("passthrough", ["x0"]))
    model = make_pipeline(StandardScaler(), by_name, LinearRegression())
    with config_context(transform_output="pandas"):
        summary = compare({"m": model}, X, y, n_repeats=1, n_seeds=0, n_jobs=2).summary
    assert summary["failure"].to_pylist() == [None]
