import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri
from support import BAYESIAN, FAMILIES, SMALL, classifier, regressor, surface

from stable_elm.models.calibration.conformal import conformal_quantile


def test_nine_residuals():
    scores, counts = np.arange(1.0, 10), np.ones(9)
    assert conformal_quantile(scores, counts, 0.8, fallback=99) == 8
    assert conformal_quantile(scores, counts, 0.9, fallback=99) == 9
    with pytest.warns(UserWarning, match="at least 19 .* not assured"):
        assert conformal_quantile(scores, counts, 0.95, fallback=11) == 11


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("BayesianELM", {"alpha": 2.0, "n_hidden": 8}),
        ("BayesianELM", {"alpha": 2.0, "n_hidden": 60}),
        ("StaELM", {"signal_variance": 1.0, "solver": "dense"}),
        ("StaELM", {"signal_variance": 1.0, "solver": "features", "n_hidden": 5}),
    ],
)
def test_leave_one_out_with_weights_equals_refits(family, settings):
    X, y = surface(20)
    X, weights = (
        X[np.argsort(X[:, 0])],
        np.resize([1, 3, 0.5], 20),
    )  # the dense solver sorts its rows
    model = regressor(family, noise_variance=0.1, input_scaling="none", calibrate=False, **settings)
    held_out = model.fit(X, y, weights)._state.predictors[0].held_out
    for i in range(20):
        fewer = weights * (np.arange(20) != i)
        mean, std = model.fit(X, y, fewer).predict(X[[i]], return_std=True)
        assert_allclose(
            [held_out.means[i, 0], 0.1 * held_out.variance[i]], [mean[0], std[0] ** 2], atol=1e-8
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_hold_under_noise_that_is_far_from_gaussian(family):
    X, y = surface(5000, noise=0)
    y += np.random.default_rng(1).choice([-0.5, 0.5], 5000) + np.random.default_rng(2).normal(
        0, 0.1, 5000
    )
    model = regressor(family).fit(X[:500], y[:500])
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(X[500:], coverage)
        assert np.mean((lower <= y[500:]) & (y[500:] <= upper)) == pytest.approx(
            coverage, abs=0.075
        )


@pytest.mark.parametrize("family", BAYESIAN)
def test_intervals_widen_and_rows_are_flagged_away_from_the_data(family):
    model = regressor(family).fit(*surface(200))
    rows = np.array([[0.0, 0, 0], [5, 5, -5]])
    near, far = np.diff(model.predict_interval(rows), axis=0)[0]
    assert far > 2 * near
    assert model.outside_training(rows).tolist() == [False, True]
    assert model.outside_training(surface(500, seed=1)[0]).mean() < 0.05


@pytest.mark.parametrize("family", FAMILIES)
def test_two_gaussians_get_their_true_probabilities(family):
    labels = np.arange(600) % 2
    x = (2 * labels - 1 + ndtri((np.arange(600) // 2 + 0.5) / 300))[:, None]  # exact quantiles
    model = classifier(family, **SMALL.get(family, {})).fit(x, labels)
    assert_allclose(model.predict_proba([[0.0], [1.0]])[:, 1], [0.5, 0.88], atol=0.05)
