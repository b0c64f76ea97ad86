"""The baselines that He et al. cite, against their definitions, and a researcher's variants."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ARDRegression
from support import classifier, coverage, gaussian_process, regressor, rmse, surface

from stable_elm import HiddenLayer, load, save, to_c, to_onnx
from stable_elm.estimators.registry import BASELINES, BY_FLAG
from stable_elm.models.layers.evolution import Fitness, evolved

X, y = surface(150)
NEW, TRUTH = surface(1000, seed=1)
LAYER = {"n_hidden": 20, "activation": "tanh", "weight_scale": 1.0}
H = HiddenLayer(**LAYER, random_state=0).fit_transform(X)
FLAGS = [family.flag for family in BASELINES]


def named(flag, is_classes=False, **parameters):
    model = BY_FLAG[flag].estimator(is_classes, random_state=0, **{"n_hidden": 30} | parameters)
    return model.set_params(evolution_steps=2) if flag == "e-elm" else model


@pytest.mark.parametrize("intercept", [False, True])
def test_each_incremental_unit_fits_what_the_earlier_ones_left(intercept):
    error, weights = y - intercept * y.mean(), []
    for h in (H - intercept * H.mean(axis=0)).T:
        weights.append(h @ error / (h @ h))
        error = error - weights[-1] * h
    model = regressor("ELM", read_out="incremental", fit_intercept=intercept, **LAYER).fit(X, y)
    assert_allclose(model.output_weights_[:, 0], weights, atol=1e-10)
    assert_allclose(y - model.predict(X), error, atol=1e-10)


def least_angles(Z, error):
    """Efron et al., Eq. 2.13."""
    active = [np.argmax(abs(Z.T @ error))]
    while len(active) < Z.shape[1]:
        move = Z[:, active] @ np.linalg.lstsq(Z[:, active], error, rcond=None)[0]
        others = np.setdiff1d(range(Z.shape[1]), active)
        c, a, lead = error @ Z[:, others], move @ Z[:, others], abs(error @ Z[:, active[0]])
        steps = np.array([(lead - c) / (lead - a), (lead + c) / (lead + a)])
        steps = np.where(steps > 0, steps, np.inf).min(axis=0)
        active.append(others[steps.argmin()])
        error = error - steps.min() * move
    return active


def test_pruning_ranks_by_least_angles_and_sizes_by_leaving_each_row_out():
    noisy = y + np.random.default_rng(3).normal(0, 1, len(y))
    order = least_angles((H - H.mean(axis=0)) / H.std(axis=0), noisy - noisy.mean())

    def fit(rows, k):
        design = np.c_[np.ones(len(H)), H[:, order[:k]]]
        return design @ np.linalg.lstsq(design[rows], noisy[rows], rcond=None)[0]

    left_out = [[fit(np.arange(150) != i, k)[i] for i in range(150)] for k in range(1, 21)]
    k = 1 + np.argmin([rmse(each, noisy) for each in left_out])
    model = regressor("ELM", read_out="pruned", **LAYER).fit(X, noisy)
    assert set(np.flatnonzero(model.output_weights_)) == set(order[:k]) and k < 20
    assert_allclose(model.predict(X), fit(slice(None), k), atol=1e-8)


def test_the_sparse_prior_is_automatic_relevance_determination():
    target = 2 * H[:, 3] - H[:, 11] + np.random.default_rng(0).normal(0, 0.05, len(H))
    settings = {"fit_intercept": False, "prior": "sparse"} | LAYER
    model = regressor("BayesianELM", **settings).fit(X, target)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    peer = ARDRegression(fit_intercept=False, tol=1e-10, threshold_lambda=1e12, **flat)
    peer.fit(H, target)
    assert_allclose(model.output_weights_[:, 0], peer.coef_, atol=2e-4)
    assert model.noise_variance_ == pytest.approx(1 / peer.alpha_, rel=0.02)
    assert_allclose(model.alpha_[[3, 11], 0], peer.lambda_[[3, 11]], rtol=0.02)
    assert np.count_nonzero(model.output_weights_) <= 8


def test_a_generation_is_differential_evolution_with_ties_to_the_smaller_weights():
    def fitness(weights):
        return Fitness(1 + 0.02 * np.sum(weights**2), -weights.sum())

    first, rng = np.random.default_rng(0).normal(size=(20, 1, 4)), np.random.default_rng(1)
    stayers, n_ties = [], 0
    for i, parent in enumerate(first):
        a, b, c = first[rng.choice([j for j in range(20) if j != i], 3, replace=False)]
        mutant = np.clip(a + 0.5 * (b - c), first.min(), first.max())
        trial = np.where(rng.random((1, 4)) < 0.8, mutant, parent)
        (new, new_norm), (old, old_norm) = fitness(trial), fitness(parent)
        n_ties += (is_tie := abs(new - old) < 0.02 * old)
        stayers.append(trial if (new_norm < old_norm if is_tie else new < old) else parent)
    assert n_ties
    assert_allclose(evolved(first, fitness, 1, np.random.default_rng(1)), min(stayers, key=fitness))


def test_evolution_improves_a_small_layer():
    drawn, better = (regressor("ELM", n_hidden=6, evolution_steps=n).fit(X, y) for n in (0, 10))
    assert rmse(better.predict(NEW), TRUTH) < 0.7 * rmse(drawn.predict(NEW), TRUTH)


@pytest.mark.parametrize("flag", FLAGS)
def test_a_baseline_gives_intervals_saves_and_exports(flag, tmp_path):
    model = named(flag).fit(X, y)
    assert coverage(model, NEW, TRUTH) > 0.9
    save(model, tmp_path / "m.elm")
    assert_allclose(load(tmp_path / "m.elm").predict_interval(NEW), model.predict_interval(NEW))
    to_c(model, tmp_path / "m.c", coverage=0.95)
    to_onnx(model, tmp_path / "m.onnx", coverage=0.95)
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
    (given,) = session.get_inputs()
    answers = session.run(None, {given.name: NEW.astype(float if "double" in given.type else "f")})
    assert_allclose(answers[0].ravel(), model.predict(NEW), atol=1e-3)


@pytest.mark.parametrize("flag", FLAGS[1:3])
def test_intervals_allow_for_the_choice_among_more_units_than_rows(flag):
    rows = (surface(60, 6, seed, noise=0.5) for seed in range(5))
    models = (named(flag, n_hidden=200).fit(*each) for each in rows)
    assert np.mean([coverage(model, *surface(500, 6, 9, noise=0.5)) for model in models]) > 0.9


@pytest.mark.parametrize("flag", FLAGS)
def test_a_baseline_takes_classes_a_constant_and_any_units(flag):
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-0.7, 0.7])]
    model = named(flag, is_classes=True).fit(X, labels)
    assert model.score(X, labels) > 0.7
    assert_allclose(model.predict_proba(NEW).sum(axis=1), 1)
    assert_allclose(named(flag).fit(X, np.full(len(X), 3.0)).predict_interval(NEW), 3, atol=1e-6)
    assert_allclose(named(flag).fit(0 * X, y).predict(0 * X), y.mean())
    small, large = (named(flag).fit(X, unit * y).predict(NEW) / unit for unit in (1e-6, 1e6))
    assert_allclose(small, large, atol=1e-4)


@pytest.mark.parametrize("flag", ["i-elm", "sbelm"])
def test_streaming_gives_the_fit_of_all_the_rows(flag):
    model, whole = (named(flag, input_scaling="none") for _ in range(2))
    model.partial_fit(X[:140], y[:140])
    for i in range(140, 150):
        model.partial_fit(X[i : i + 1], y[i : i + 1]).predict(X[:1])
    assert_allclose(model.predict(NEW), whole.fit(X, y).predict(NEW), atol=1e-4)


def test_pruning_says_that_it_cannot_stream_and_keeps_its_fit():
    before = (model := named("op-elm").fit(X, y)).predict(NEW)
    with pytest.raises(ValueError, match="cannot learn in batches"):
        model.partial_fit(NEW, TRUTH)
    assert_allclose(model.predict(NEW), before)


def steep(rho):
    return 0.5 * np.exp(3 * (rho - 1))


def test_a_similarity_gives_its_own_gaussian_process(tmp_path):
    fixed = {"noise_variance": 0.01, "signal_variance": 1.0, "fit_intercept": False}
    model = regressor("StaELM", similarity=steep, calibrate=False, **fixed, **LAYER).fit(X, y)
    layer = HiddenLayer(**LAYER, random_state=0).fit(X)

    def kernel(A, B):
        return steep(np.corrcoef(A, B)[: len(A), len(A) :])

    expected = gaussian_process(kernel, H, y, layer.transform(NEW[:50]), 0.01)
    assert_allclose(model.predict(NEW[:50], return_std=True), expected, atol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(NEW[:50]), expected[0], atol=1e-8)
    assert_allclose(model.set_params(solver="low_rank").fit(X, y).predict(X[:9]), y[:9], atol=0.5)
    assert model.error_bound_ < 1e-4
    for write, name in ((save, "m.elm"), (to_c, "m.c")):
        with pytest.raises(ValueError, match="similarity is a"):
            write(model, tmp_path / name)


@pytest.mark.parametrize(
    ("similarity", "message"),
    [(np.abs, "no covariance"), (np.sum, "one finite number"), ("exp", "must be a function")],
)
def test_a_bad_similarity_is_named(similarity, message):
    with pytest.raises(ValueError, match=message):
        regressor("StaELM", similarity=similarity).fit(X, y)


def test_a_weight_function_gets_each_rows_own_target():
    seen = []

    def draw(rng, scaled_X, n_hidden, y):
        seen.append((scaled_X[:, 0], y))
        return rng.normal(size=(3, n_hidden)), np.zeros(n_hidden)

    settings = {"weight_distribution": draw, "input_scaling": "none"}
    regressor("ELM", **settings).fit(X, 5 + X[:, 0])
    HiddenLayer(**settings).fit(X, 5 + X[:, 0])
    classifier("StaELM", **settings).fit(X, np.where(X[:, 0] > 0, "yes", "no"))
    for first, targets in seen[:2]:
        assert_allclose(targets, 5 + first)
    assert ((seen[2][1] == "yes") == (seen[2][0] > 0)).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fit_through_every_row_still_has_honest_intervals():
    model = regressor("ELM", alpha=0).fit(*surface(96, 6, noise=0.5))
    assert coverage(model, *surface(1000, 6, 9, noise=0.5)) > 0.85
