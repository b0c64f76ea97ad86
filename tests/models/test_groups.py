import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from support import (
    FAMILIES,
    classifier,
    correlation_kernel,
    coverage,
    gaussian_process,
    quick,
    regressor,
)

from stable_elm import DataWarning, load, save

rng = np.random.default_rng(0)
SUBJECTS = np.r_[np.repeat(np.arange(60), 5), 60:1060]
X = np.c_[rng.normal(size=(1060, 4))[SUBJECTS], rng.normal(size=1300)]
y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.5, 1060)[SUBJECTS] + rng.normal(0, 0.1, 1300)
OLD, NEW = slice(300), slice(300, None)


def held_out_mean(model, row):
    held_out = model._state.predictors[0].held_out
    return held_out.means[held_out.targets[:, 0] == y[row], 0]


@pytest.mark.parametrize("n_hidden", [20, 400])
def test_a_group_is_scored_as_by_a_ridge_fit_without_it(n_hidden):
    weights = np.random.default_rng(0).uniform(1, 2, 300)
    model = regressor("ELM", n_hidden=n_hidden, alpha=0.1)
    H = model.fit(X[OLD], y[OLD], weights, groups=SUBJECTS[OLD]).hidden_output(X[OLD])
    assert_allclose(
        held_out_mean(model, 2), Ridge(0.1).fit(H[5:], y[5:300], weights[5:]).predict(H[2:3])
    )


def test_a_group_is_scored_as_by_a_gaussian_process_without_it():
    model = type(regressor("StaELM")).from_paper(n_hidden=30, random_state=0)
    model.set_params(noise_variance=0.01).fit(X[OLD], y[OLD], groups=SUBJECTS[OLD])
    H, held_out = model.hidden_output(X[OLD]), model._state.predictors[0].held_out
    mean, deviation = gaussian_process(correlation_kernel, H[5:], y[5:300], H[2:3], 0.01)
    assert_allclose(held_out_mean(model, 2), mean)
    assert_allclose(0.01 * held_out.variance[held_out.targets[:, 0] == y[2]], deviation**2)


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_hold_for_new_subjects_through_a_file_and_an_update(family, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = quick(family).fit(X[OLD], y[OLD], groups=[f"s{i}" for i in SUBJECTS[OLD]])
    save(model, tmp_path / "m.elm")
    for own in (model, load(tmp_path / "m.elm").partial_fit(X[:5] + 0.001, y[:5])):
        assert 0.85 < coverage(own, X[NEW], y[NEW], 0.95) < 0.995


def test_probabilities_hold_for_new_subjects():
    near = np.c_[X[:, :4], X[:, 0] ** 2] + np.random.default_rng(0).normal(0, 0.01, X.shape)
    labels = (X[:, 0] + np.random.default_rng(1).normal(size=1060)[SUBJECTS]) > 0
    with pytest.warns(DataWarning, match="repeated measurements: most rows have a near twin"):
        classifier("ELM").fit(near[OLD], labels[OLD]).predict_proba(near[:1])
    model = classifier("AutoELM").fit(near[OLD], labels[OLD], groups=SUBJECTS[OLD])
    assert log_loss(labels[NEW], model.predict_proba(near[NEW])) < np.log(2)


def test_subjects_are_noticed_but_designs_and_replicates_are_not():
    with pytest.warns(DataWarning, match="share their 'x0', 'x1', 'x2', 'x3'.*--group"):
        regressor("ELM").fit(X[OLD], y[OLD]).predict_interval(X[:1])
    grid = np.indices((20, 4, 4)).reshape(3, -1).T
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for inputs in (X[OLD, :4], grid[:300], X[300:600], X[300:600].round(1)):
            regressor("ELM").fit(inputs, inputs[:, 0] + y[OLD] / 10).predict_interval(inputs[:1])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2], "each of the 4 rows"),
        ([1, 1, 1, 1], "one group"),
        ([1, None, 2, 2], "missing at row 1"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        regressor("ELM").fit(X[:4], y[:4], groups=groups)
