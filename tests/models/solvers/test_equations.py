"""Every solver against a dense transcription of He et al., and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import multivariate_normal, norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import BayesianRidge, Ridge
from support import correlation_kernel, gaussian_process, radial_kernel, regressor, rmse, surface

from stable_elm import (
    BayesianELMRegressor,
    ELMClassifier,
    ELMRegressor,
    HiddenLayer,
    HNBKMRegressor,
    StaELMRegressor,
)

X, y = surface(80, 5)
NEW = surface(25, 5, seed=1)[0]


def hidden(model):
    return model.hidden_output(X), model.hidden_output(NEW)


@pytest.mark.parametrize(
    ("activation", "g"),
    {
        "sigmoid": expit,
        "tanh": np.tanh,
        "relu": lambda z: z.clip(0),
        "sine": np.sin,
        "linear": lambda z: z,
    }.items(),
)
def test_hidden_layer(activation, g):
    layer = HiddenLayer(7, activation=activation, direct_links=True, random_state=0).fit(X)
    Z = (NEW - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(
        layer.transform(NEW), np.c_[g(Z @ layer.weights_ + layer.biases_), Z], atol=1e-12
    )


@pytest.mark.parametrize(("kind", "low"), [(ELMRegressor, -1), (ELMClassifier, 0)])
def test_the_papers_layer_has_positive_weights_and_range_scaling(kind, low):
    layer = HiddenLayer(9, weight_distribution="positive", weight_scale=1.0, random_state=3).fit(X)
    assert 0 <= layer.weights_.min() < 0.1 and 0.9 < layer.weights_.max() <= 1
    Z = low + (1 - low) * (X - X.min(axis=0)) / np.ptp(X, axis=0)
    model = kind.from_paper(9, random_state=3).fit(X, y > 0)
    assert_allclose(model.hidden_output(X), expit(Z @ layer.weights_ + layer.biases_))


@pytest.mark.parametrize("n_hidden", [10, 80, 200])
def test_elm_is_the_moore_penrose_solution(n_hidden):
    model = ELMRegressor.from_paper(n_hidden, random_state=0).fit(X, y)
    H, H_new = hidden(model)
    assert_allclose(model.predict(NEW), H_new @ np.linalg.pinv(H) @ y, rtol=1e-5, atol=1e-5)
    assert_allclose(model.condition_number_, np.linalg.cond(H), rtol=1e-5)


@pytest.mark.parametrize("n_hidden", [20, 200])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
def test_elm_is_ridge(n_hidden, fit_intercept, dtype, tolerance):
    Y, weights = np.c_[y, 100 * y**2], np.linspace(0.2, 3, len(y))
    model = regressor("ELM", n_hidden=n_hidden, alpha=0.3, fit_intercept=fit_intercept, dtype=dtype)
    H, H_new = (h.astype(float) for h in hidden(model.fit(X, Y, weights)))
    expected = Ridge(0.3, fit_intercept=fit_intercept).fit(H, Y, weights).predict(H_new)
    assert_allclose(model.predict(NEW) / Y.std(axis=0), expected / Y.std(axis=0), atol=tolerance)
    assert_allclose(
        H_new @ model.output_weights_ + model.intercept_, expected, atol=500 * tolerance
    )


def test_the_automatic_penalty_minimises_gcv():
    model = regressor("ELM", n_hidden=40).fit(X, y)
    H = hidden(model)[0] - hidden(model)[0].mean(axis=0)

    def gcv(alpha):
        hat = H @ np.linalg.solve(H.T @ H + alpha * np.eye(40), H.T)
        return np.sum((y - y.mean() - hat @ y) ** 2) / (len(y) - 1 - 1.4 * hat.trace()) ** 2

    assert gcv(model.alpha_) <= 1.0001 * min(map(gcv, np.logspace(-8, 2, 200)))


@pytest.mark.parametrize("n_hidden", [20, 200])
def test_bayesian_elm_is_equations_8_to_10(n_hidden):
    model = BayesianELMRegressor.from_paper(n_hidden, random_state=0).fit(X, y)
    H, H_new = hidden(model)
    S = np.linalg.inv(np.eye(n_hidden) + H.T @ H / 1e-6)
    mean, std = H_new @ S @ H.T @ y / 1e-6, np.sqrt(1e-6 + np.diag(H_new @ S @ H_new.T))
    assert_allclose(model.predict(NEW, return_std=True)[0], mean, atol=1e-3)
    assert_allclose(model.predict(NEW, return_std=True)[1], std, rtol=1e-4)
    assert_allclose(model.predict_interval(NEW, 0.9), norm.interval(0.9, mean, std), atol=1e-3)


def test_bayesian_elms_evidence_agrees_with_bayesian_ridge():
    model = regressor("BayesianELM", n_hidden=30, fit_intercept=False).fit(X, y)
    H, H_new = hidden(model)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = BayesianRidge(fit_intercept=False, tol=1e-12, max_iter=5000, **flat).fit(H, y)
    assert_allclose(
        [model.alpha_, 1 / model.noise_variance_], [peer.lambda_, peer.alpha_], rtol=0.01
    )
    assert_allclose(
        model.predict(NEW, return_std=True), peer.predict(H_new, return_std=True), atol=3e-3
    )


@pytest.mark.parametrize("solver", ["dense", "features", "low_rank"])
@pytest.mark.parametrize("n_hidden", [2, 6, 30])
def test_staelm_is_equations_18_to_23(solver, n_hidden):
    model = StaELMRegressor.from_paper(n_hidden, solver=solver, tol=1e-10, random_state=0).fit(X, y)
    H, H_new = hidden(model)
    mean, std = gaussian_process(correlation_kernel, H, y, H_new, 1e-6)
    assert model.solver_ == solver
    assert_allclose(model.predict(NEW, return_std=True)[0], mean, atol=1e-5)
    assert_allclose(model.predict(NEW, return_std=True)[1], std, rtol=1e-4)


@pytest.mark.parametrize("solver", ["dense", "low_rank"])
def test_hnbkm_is_equations_16_and_17_plus_noise(solver):
    model = HNBKMRegressor.from_paper(30, solver=solver, tol=1e-10, random_state=0).fit(X, y)
    H, H_new = hidden(model)
    peer = GaussianProcessRegressor(RBF(1.0) + WhiteKernel(1e-6), alpha=0, optimizer=None).fit(H, y)
    for expected in gaussian_process(radial_kernel, H, y, H_new, 1e-6), peer.predict(H_new, True):
        assert_allclose(model.predict(NEW, return_std=True), expected, atol=1e-6)


def test_hnbkms_evidence_is_near_the_optimum_of_scikit_learns():
    model = regressor("HNBKM", n_hidden=30, fit_intercept=False).fit(X, y)
    peer = GaussianProcessRegressor(ConstantKernel() * RBF() + WhiteKernel()).fit(
        hidden(model)[0], y
    )
    ours = np.log([model.signal_variance_, model.length_scale_, model.noise_variance_])
    assert peer.log_marginal_likelihood(ours) > peer.log_marginal_likelihood_value_ - 1


@pytest.mark.parametrize("fixed", [{}, {"signal_variance": 2.0}, {"noise_variance": 0.05}])
def test_staelms_evidence_is_at_a_maximum(fixed):
    model = regressor("StaELM", n_hidden=30, fit_intercept=False, **fixed).fit(X, y)
    Q = correlation_kernel(*[hidden(model)[0]] * 2)
    found = {"signal_variance": model.signal_variance_, "noise_variance": model.noise_variance_}

    def evidence(signal_variance, noise_variance):
        return multivariate_normal(cov=signal_variance * Q + noise_variance * np.eye(80)).logpdf(y)

    assert {name: found[name] for name in fixed} == pytest.approx(fixed)
    for name in found.keys() - fixed:
        assert all(
            evidence(**found) > evidence(**found | {name: found[name] * f}) for f in (0.9, 1.1)
        )


def test_the_two_exact_solvers_agree_with_an_intercept_weights_and_evidence():
    weights = 1 + np.arange(80) % 3
    dense, linear = (
        regressor("StaELM", n_hidden=8, solver=solver).fit(X, np.c_[y, y**2], weights)
        for solver in ("dense", "features")
    )
    assert_allclose(dense.predict(NEW, True), linear.predict(NEW, True), atol=1e-8)
    assert_allclose(dense.predict_interval(NEW), linear.predict_interval(NEW), atol=1e-7)


@pytest.mark.parametrize(
    ("n_rows", "n_hidden", "solver"),
    [(40, 10, "dense"), (100, 10, "features"), (3100, 100, "low_rank")],
)
def test_the_solver_is_chosen_by_cost(n_rows, n_hidden, solver):
    model = regressor("StaELM", n_hidden=n_hidden, max_rank=500).fit(*surface(n_rows, 2))
    assert model.solver_ == solver


def test_the_low_rank_bound_is_the_residual_trace_and_a_miss_is_announced():
    with pytest.warns(UserWarning, match="error bound.*max_rank"):
        model = StaELMRegressor.from_paper(
            30, solver="low_rank", max_rank=12, noise_variance=0.1, random_state=0
        ).fit(X, y)
    H, basis = (
        hidden(model)[0],
        model.hidden_output(model._state.predictors[0].read_out.state.features.basis),
    )
    cross = correlation_kernel(H, basis)
    approximate = cross @ np.linalg.solve(correlation_kernel(basis, basis), cross.T)
    assert_allclose(model.error_bound_, 1 - approximate.trace() / len(H), rtol=1e-6)
    exact = gaussian_process(correlation_kernel, H, y, H, 0.1)[0]
    assert rmse(model.predict(X), exact) <= len(H) * model.error_bound_ / 0.1 * rmse(
        model.predict(X), y
    )


def test_a_constant_hidden_row_is_uncorrelated_and_saturation_is_announced():
    wide = np.random.default_rng(0).random((40, 400))
    with pytest.warns(UserWarning, match="saturated"):
        model = StaELMRegressor.from_paper(20, input_scaling="unit", random_state=0).fit(
            wide, y[:40]
        )
    assert_allclose(model.predict(wide), y[:40].mean(), atol=1e-5)
