"""A weight says how much a row's error matters. Copies are weights, and neither is evidence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.utils.class_weight import compute_sample_weight
from support import FAMILIES, SMALL, answers, classifier, coverage, quick, regressor, rmse, surface

from stable_elm import TableEncoder, load, save

X, y = surface(150, 4, noise=0.5)
NEW, Y_NEW = surface(1000, 4, seed=1, noise=0.5)
LOW_RANK = {"solver": "low_rank", "max_rank": 120, "tol": 0.5}
VARIANTS = [
    *((family, {}) for family in FAMILIES),
    ("WellConditionedELM", {"activation": "tanh", "pool_size": 60}),
    ("StaELM", {"solver": "features"}),
    ("HNBKM", LOW_RANK),
]
every_variant = pytest.mark.parametrize(("family", "options"), VARIANTS)
pytestmark = pytest.mark.filterwarnings("ignore::stable_elm.ModelWarning")


@every_variant
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), most=st.sampled_from([3, 70]))
def test_copies_in_any_order_equal_weights(family, options, seed, most):
    rng = np.random.default_rng(seed)
    counts = rng.integers(most + 1, size=len(X))
    rows = rng.permutation(np.arange(len(X)).repeat(counts))
    weighted = quick(family, **options).fit(X, y, counts)
    copied = quick(family, **options).fit(X[rows], y[rows])
    assert_allclose(answers(copied, NEW[:50]), answers(weighted, NEW[:50]), atol=1e-5)


@pytest.mark.parametrize("family", ["BayesianELM", "AutoELM"])
def test_copies_equal_weights_beyond_every_sample(family):
    (inputs, target), counts = surface(5000, 4), np.resize([1, 3], 5000)
    options = (
        {"max_rank": 40, "evidence_steps": 0, "local_detail": False} if family == "AutoELM" else {}
    )
    weighted = quick(family, **options).fit(inputs, target, counts)
    copied = quick(family, **options).fit(inputs.repeat(counts, 0), target.repeat(counts))
    assert_allclose(answers(copied, NEW[:50]), answers(weighted, NEW[:50]), atol=1e-5)


@every_variant
@pytest.mark.parametrize("factor", [2, 1000, 1e-4])
def test_a_common_factor_on_the_weights_changes_nothing(family, options, factor):
    scaled = quick(family, **options).fit(X, y, np.full(len(X), factor))
    plain = quick(family, **options).fit(X, y)
    assert_allclose(answers(scaled, NEW[:50]), answers(plain, NEW[:50]), atol=1e-5)


def test_weights_too_small_to_square_are_refused():
    with pytest.raises(ValueError, match=r"sample_weight sums to 1\.5e-198"):
        quick("ELM").fit(X, y, np.full(len(X), 1e-200))


@every_variant
def test_rows_that_come_again_in_later_batches_teach_nothing_new(family, options, tmp_path):
    model = quick(family, **options).fit(X, y)
    before = model.predict(NEW)
    for _ in range(3):
        save(model.partial_fit(X, y), tmp_path / "m.elm")
        model = load(tmp_path / "m.elm")
    assert rmse(model.predict(NEW), before) < 0.05
    assert coverage(model, NEW, Y_NEW) > 0.9


def test_copies_are_known_in_a_stream_longer_than_the_tally():
    inputs, target = surface(12_000, 4, noise=0.5)
    once, thrice = (regressor("BayesianELM", input_scaling="none") for _ in range(2))
    for rows in np.split(np.arange(36_000) % 12_000, 18):
        thrice.partial_fit(inputs[rows], target[rows])
    once.fit(inputs, target)
    assert thrice.noise_variance_ == pytest.approx(once.noise_variance_, rel=1e-6)
    assert_allclose(thrice.predict(NEW, True), once.predict(NEW, True), atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["skewed", "one heavy row"])
def test_uneven_weights_cost_little(family, kind):
    skewed = np.random.default_rng(0).lognormal(size=len(X))
    weights = skewed if kind == "skewed" else np.r_[1000, np.ones(len(X) - 1)]
    model, plain = quick(family).fit(X, y, weights), quick(family).fit(X, y)
    assert rmse(model.predict(NEW), Y_NEW) < 1.3 * rmse(plain.predict(NEW), Y_NEW)
    assert coverage(model, NEW, Y_NEW) > 0.88


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weight_near_zero_acts_like_zero(family):
    junk = surface(len(X), 4, seed=2)[0], np.random.default_rng(0).normal(0, 2, len(X))
    weights = np.repeat([1, 1e-7], len(X))
    model = quick(family).fit(np.r_[X, junk[0]], np.r_[y, junk[1]], weights)
    assert rmse(model.predict(NEW), Y_NEW) < 1.1 * rmse(quick(family).fit(X, y).predict(NEW), Y_NEW)


@pytest.mark.parametrize("family", ["BayesianELM", "HNBKM", "StaELM", "AutoELM"])
def test_true_replicates_measure_the_noise(family):
    settings_, truth = surface(40, 2, noise=0)
    inputs, target = settings_.repeat(25, 0), truth.repeat(25)
    target += np.random.default_rng(0).normal(0, 1, len(target))
    model = quick(family).fit(inputs, target)
    mean, std = model.predict(settings_, return_std=True)
    assert rmse(mean, truth) < 1 / np.sqrt(25)  # better than each setting's own mean
    assert_allclose(std, 1, rtol=0.1)
    twice = quick(family).fit(np.r_[inputs, inputs], np.r_[target, target])
    assert_allclose(twice.predict(settings_, return_std=True), (mean, std), atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_look_up_table_is_learned(family):
    frame, target = pd.DataFrame({"k": list("abcde") * 12}), np.tile([0, 1, 5, 2, -1.0], 12)
    model = quick(family, encoder=TableEncoder()).fit(frame, target)
    assert_allclose(model.predict(frame), target, atol=0.01)


@pytest.mark.parametrize("family", ["ELM", "BayesianELM", "HNBKM", "StaELM", "AutoELM"])
@pytest.mark.parametrize("as_counts", [False, True])
def test_a_discrete_table_gives_its_frequencies(family, as_counts):
    cells, labels = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 2, axis=0), np.tile([0, 1], 4)
    counts = np.array([100, 400, 400, 100, 350, 150, 50, 450])
    rows = np.arange(8).repeat(counts)
    data = (cells, labels, counts) if as_counts else (cells[rows], labels[rows])
    chances = classifier(family).fit(*data).predict_proba(cells[::2])[:, 1]
    assert_allclose(chances, [0.8, 0.2, 0.3, 0.9], atol=0.04)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("then_more", [False, True])
def test_balanced_weights_raise_the_rare_classes_recall(family, then_more):
    rng, labels = np.random.default_rng(7), (np.arange(500) % 25 == 0) * 1
    inputs, rare = rng.normal(size=(500, 4)), rng.normal([0, 1.8, 0, 0], size=(500, 4))
    inputs[:, 1] += 1.8 * labels
    weights = compute_sample_weight("balanced", labels)
    sizes = SMALL.get(family, {})
    model = classifier(family, **sizes).fit(inputs[:490], labels[:490], weights[:490])
    if then_more:
        model.partial_fit(inputs[490:], labels[490:], sample_weight=weights[490:])
    plain = classifier(family, **sizes).fit(inputs, labels).predict(rare).mean()
    assert model.predict(rare).mean() > max(0.5, plain + 0.25)  # the best rule recalls 0.82
