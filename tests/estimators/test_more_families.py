"""KernelELM, DeepELM and the units, against their equations."""

import pickle

import numpy as np
import pytest
from export.runners import assert_exports_agree
from numpy.testing import assert_allclose
from scipy.special import expit
from support import FAMILIES, quick, regressor, rmse, surface

from stable_elm import ELMRegressor, HiddenLayer, compare, load, save, to_c

X, y = surface(120)
NEW = surface(30, seed=1)[0]
Z, Z_NEW = ((own - X.mean(axis=0)) / X.std(axis=0) for own in (X, NEW))


def gaussian(A, B, gamma):
    return np.exp(-gamma * ((A[:, None] - B) ** 2).sum(axis=2))


def ridge(H, targets, alpha):
    return np.linalg.solve(H.T @ H + alpha * np.eye(H.shape[1]), H.T @ targets)


@pytest.mark.parametrize(("solver", "tolerance"), [("dense", 1e-9), ("low_rank", 1e-3)])
def test_kernel_elm_is_huangs_formula(solver, tolerance):
    model = regressor("KernelELM", gamma=0.3, alpha=0.1, fit_intercept=False, solver=solver)
    beta = np.linalg.solve(0.1 * np.eye(120) + gaussian(Z, Z, 0.3), y)
    assert_allclose(model.fit(X, y).predict(NEW), gaussian(Z_NEW, Z, 0.3) @ beta, atol=tolerance)
    assert_allclose(model.hidden_output(NEW), gaussian(Z_NEW, model.hidden_weights_.T, 0.3))


def test_kernel_elm_chooses_as_refitting_without_each_row_would():
    rough = y[:50] + np.sin(3 * Z[:50, 1])  # so that the best penalty is far above round-off

    def error(gamma, alpha):
        K, others = gaussian(Z[:50], Z[:50], gamma), ~np.eye(50, dtype=bool)
        fits = (
            K[i, o] @ np.linalg.solve(K[o][:, o] + alpha * np.eye(49), rough[o])
            for i, o in enumerate(others)
        )
        return rmse(list(fits), rough)

    model = regressor("KernelELM", fit_intercept=False, input_scaling="none").fit(Z[:50], rough)
    near = [error(model.gamma_ * g, model.alpha_ * a) for g in (0.5, 1, 2) for a in (0.1, 1, 10)]
    assert near[4] == min(near)


def test_deep_elm_is_kasuns_stack_of_autoencoders():
    model = regressor("DeepELM", n_hidden=8, depth=2, alpha=0.5, fit_intercept=False).fit(X, y)
    rng, code, parts = np.random.default_rng(0), Z, []
    first = 1.5 * rng.standard_normal((8, 4)).T / np.sqrt([[3], [3], [3], [1]])
    for weights in model.hidden_weights_[:2]:
        code = (code - code.mean(axis=0)) / code.std(axis=0)
        drawn = rng.standard_normal((8, code.shape[1] + 1))
        Q, R = np.linalg.qr(drawn[:, :-1])
        A = 1.5 * np.sqrt(8 / code.shape[1]) * (Q * np.sign(R.diagonal())).T
        b = 1.5 * np.sqrt(8) * drawn[:, -1] / np.linalg.norm(drawn[:, -1])
        beta = ridge(expit(code @ A + b), code, 1e-3 * 120)
        assert_allclose(weights, beta.T * 1.5 / np.std(code @ beta.T), atol=1e-9)
        parts.append(code := expit(code @ weights + b))
    H = np.hstack([*parts, expit(Z @ first[:-1] + first[-1]), Z])
    assert_allclose(model.predict(X), H @ ridge(H, y, 0.5), atol=1e-9)


def test_depth_is_added_only_where_it_pays():
    inputs, target = surface(400)
    assert regressor("DeepELM", n_hidden=4).fit(inputs, target).depth_ > 0
    flat, plain = regressor("DeepELM"), regressor("ELM", direct_links=True)
    line = X[:, 0] + np.random.default_rng(0).normal(size=120)
    assert_allclose(flat.fit(X, line).predict(NEW), plain.fit(X, line).predict(NEW))


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("hardlim", lambda W, b: 1.0 * (Z_NEW @ W + b >= 0)),
        ("tribas", lambda W, b: np.maximum(1 - abs(Z_NEW @ W + b), 0)),
        ("rbf", lambda W, b: gaussian(Z_NEW, W.T, b)),
    ],
)
def test_units(name, unit, tmp_path):
    save(regressor("ELM", n_hidden=40, activation=name).fit(X, y), tmp_path / "m.elm")
    model = load(tmp_path / "m.elm")
    H = unit(model.hidden_weights_, model.hidden_biases_)
    expected = (H @ model.output_weights_ + model.intercept_)[:, 0]
    assert_allclose(model.predict(NEW), expected, atol=1e-8)
    assert_allclose(model.predict(NEW[:1]), expected[:1], atol=1e-8)
    assert model.score(X, y) > 0.7
    assert_exports_agree(model, NEW, tmp_path, 1e-6)


@pytest.mark.parametrize("n_hidden", [2, 7])
def test_orthogonal_weights(n_hidden):
    layer = HiddenLayer(n_hidden, weight_distribution="orthogonal", weight_scale=1.0).fit(X)
    assert_allclose(np.linalg.svd(layer.weights_)[1], 1)
    assert np.linalg.norm(layer.biases_) == pytest.approx(1)


@pytest.mark.parametrize("family", [own for own in FAMILIES if own != "DeepELM"])
def test_every_family_shows_its_hidden_weights(family):
    model = quick(family).fit(X[:40], y[:40])
    assert model.hidden_weights_.shape == (3, model.n_hidden_) == (3, *model.hidden_biases_.shape)


def from_rows(rng, scaled, n_hidden):
    return scaled[rng.integers(len(scaled), size=n_hidden)].T / 2, rng.normal(size=n_hidden)


def test_a_users_own_units(tmp_path):
    model = regressor(
        "ELM",
        n_hidden=20,
        activation=np.arctan,
        weight_distribution=from_rows,
        alpha=0.1,
        fit_intercept=False,
    )
    model = pickle.loads(pickle.dumps(model.fit(X, y))).partial_fit(NEW, NEW[:, 0])
    W, b = from_rows(np.random.default_rng(0), Z, 20)
    H = np.arctan(np.vstack([Z, Z_NEW]) @ W + b)
    assert_allclose(model.predict(NEW), H[120:] @ ridge(H, np.r_[y, NEW[:, 0]], 0.1))
    assert np.ptp(model.predict_interval(NEW, 0.8), axis=0).min() > 0
    found = compare({"own": model}, X, y, n_repeats=1, n_seeds=0, n_jobs=1).summary
    assert found["test_error"][0].as_py() < y.std() / 2
    with pytest.raises(ValueError, match="holds no code"):
        save(model, tmp_path / "m.elm")
    with pytest.raises(ValueError, match="Python function"):
        to_c(model, tmp_path / "m.c")
    assert not list(tmp_path.iterdir())

    save(model.set_params(activation="tanh").fit(X, y), tmp_path / "m.elm")
    both = [own.partial_fit(NEW, y[:30]).predict(X) for own in (model, load(tmp_path / "m.elm"))]
    assert_allclose(*both)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"activation": lambda z: z[:, :1]}, "keep the shape"),
        ({"activation": lambda z: np.where(z > 0, z, np.nan)}, "NaN"),
        ({"activation": lambda z: z - z.mean(axis=0)}, "whatever rows"),
        ({"weight_distribution": lambda rng, rows, n: (np.ones((n, 3)), np.ones(n))}, "shapes"),
        ({"weight_distribution": from_rows, "activation": "rbf"}, "positive b"),
    ],
)
def test_a_faulty_function_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        ELMRegressor(10, random_state=0, **parameters).fit(X, y)
