import pickle

import numpy as np
import pytest
from export.runners import assert_exports_agree
from numpy.testing import assert_allclose
from support import quick, regressor, rmse

from stable_elm import DataWarning, load, save
from stable_elm._numerics.arrays import Rows
from stable_elm.models.auto.curves import are_related
from stable_elm.models.outputs.curve import _whittaker

rng = np.random.default_rng(0)
X, TIMES = rng.random((460, 3)), np.linspace(0, 1, 100)
TRUTH = (1 + X[:, :1]) * np.exp(-2 * X[:, 1:2] * TIMES) * np.sin((4 + 3 * X[:, 2:]) * TIMES)
Y = TRUTH + rng.normal(0, 0.05, TRUTH.shape)


@pytest.fixture(scope="module")
def model():
    return regressor("AutoELM").fit(X[:60], Y[:60])


def test_curves_are_smooth_and_accurate_and_the_model_is_small(model):
    found, alone = model.predict(X[60:]), regressor("AutoELM").fit(X[:60], Y[:60, 50])
    assert np.diff(found, 3).std() < 0.02 * np.diff(Y, 3).std()
    assert rmse(found[:, 50], TRUTH[60:, 50]) < rmse(alone.predict(X[60:]), TRUTH[60:, 50])
    assert len(pickle.dumps(model)) < 0.1 * 100 * len(pickle.dumps(alone))
    assert np.diff(model.sample(X[60:62], 5, noise=False), 3, axis=1).std() < 0.01


def test_bands_hold_each_target_and_whole_curves(model):
    def held(**options):
        lower, upper = model.predict_interval(X[60:], **options)
        return (lower <= Y[60:]) & (Y[60:] <= upper)

    assert held().mean(axis=0).min() > 0.85 and held().all(axis=1).mean() < 0.6
    assert held(simultaneous=True).all(axis=1).mean() > 0.85


def test_curves_survive_a_file_and_an_export_and_learn_new_shapes(model, tmp_path):
    save(model, tmp_path / "m.elm")
    loaded = load(tmp_path / "m.elm")
    assert_allclose(loaded.predict_interval(X[:5]), model.predict_interval(X[:5]), atol=1e-9)
    assert_exports_agree(loaded, X[60:65], tmp_path, 1e-5)
    bump = np.exp(-(((TIMES - 0.5) / 0.1) ** 2)) * np.maximum(X[:, :1] - 0.5, 0)
    loaded.partial_fit(X[60:400], (Y + bump)[60:400], forgetting=0.99)
    assert rmse(loaded.predict(X[400:]), (TRUTH + bump)[400:]) < rmse(bump, 0) / 3


def test_a_run_with_a_code_for_no_data_is_left_out():
    spoiled = Y[:70].copy()
    spoiled[3, 40], spoiled[8], spoiled[65, 7] = -999, -999, 999
    with pytest.warns(DataWarning, match="Left 2 rows out"):
        model = quick("AutoELM").fit(X[:60], spoiled[:60])
    with pytest.warns(DataWarning, match="Left 1 rows out"):
        model.partial_fit(X[60:70], spoiled[60:])
    assert rmse(model.predict(X[70:]), TRUTH[70:]) < 0.06


def test_unrelated_targets_are_no_curve():
    assert not are_related(Rows(X[:60], rng.normal(size=(60, 100)), np.ones(60)))
    assert are_related(Rows(X[:60], Y[:60], np.ones(60)))


def test_the_smoother_solves_its_normal_equations():
    D = np.diff(np.eye(100), 3, axis=0)
    assert_allclose(_whittaker(Y[:2], 7.0), np.linalg.solve(np.eye(100) + 7 * D.T @ D, Y[:2].T).T)
