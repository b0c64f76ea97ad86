import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree
from numpy.testing import assert_allclose
from support import FAMILIES, quick, regressor

from stable_elm import DataWarning, distill, load, save

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(150, 2)), 1.3 * rng.normal(size=(60, 2))
SHARE = np.clip(0.5 + 0.4 * X[:, 0] + rng.normal(0, 0.1, 150), 0, 1)
COUNTS = rng.poisson(np.exp(X[:, 0])).astype(float)
pytestmark = pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning")


def all_values(model):
    found = [model.predict(NEW), *model.predict_interval(NEW), model.predict(NEW[:1])]
    found += [model.predict_quantiles(NEW, [0.05, 0.95])]
    found += [model.sample(NEW, 20, noise) for noise in (True, False)]
    return np.concatenate([own.ravel() for own in found])


@pytest.mark.parametrize("family", FAMILIES)
def test_every_answer_stays_within_the_bounds(family, tmp_path):
    model = quick(family, target_bounds=(0, 1)).fit(X[:100], SHARE[:100])
    save(model, tmp_path / "m.elm")
    for own in (model, load(tmp_path / "m.elm").partial_fit(X[100:], SHARE[100:])):
        assert (all_values(own).min(), all_values(own).max()) == (0, 1)


def test_each_target_has_its_own_sides_in_python_and_in_exports(tmp_path):
    Y, linear = np.c_[SHARE, SHARE], {"n_hidden": 0, "direct_links": True}
    model = regressor("ELM", target_bounds=([0, None], [None, 1]), **linear).fit(X, Y)
    free = regressor("ELM", **linear).fit(X, Y).predict(NEW)
    assert_allclose(model.predict(NEW), np.clip(free, [0, -np.inf], [np.inf, 1]))
    assert_exports_agree(model, NEW, tmp_path, 1e-9)
    is_held = free[:, 0] < 0
    assert is_held.any() and not model.predict_gradient(NEW)[is_held, 0].any()


@pytest.mark.parametrize("bounds", [None, (0, None), (0, np.inf), np.array([0, np.inf])])
def test_an_open_side_survives_a_file(bounds, tmp_path):
    save(quick("AutoELM", target_bounds=bounds).fit(X, COUNTS), tmp_path / "m.elm")
    values = all_values(load(tmp_path / "m.elm").partial_fit(X[:5], COUNTS[:5]))
    assert values.min() == 0 and values.max() > 5


def test_a_distilled_model_keeps_the_bounds(monkeypatch):
    monkeypatch.setattr("stable_elm.export.distillation._ROWS_PER_UNIT", 3)
    small = distill(quick("ELM", target_bounds=(0, 1)).fit(X, SHARE), X, 3)
    assert small.target_bounds == (0, 1)
    assert (all_values(small).min(), all_values(small).max()) == (0, 1)


def test_a_target_outside_the_bounds_is_refused_and_nothing_is_lost():
    model = regressor("ELM", target_bounds=(0, 1))
    with pytest.raises(ValueError, match=r"'yield' holds 100.0, outside its target_bounds \[0, 1]"):
        model.fit(X, pd.Series(100 * SHARE, name="yield"))
    before = model.fit(X, SHARE).predict(NEW)
    with pytest.raises(ValueError, match=r"y holds -0.5, outside"):
        model.partial_fit(X[:1], [-0.5])
    assert_allclose(model.predict(NEW), before)


@pytest.mark.parametrize("bounds", [(1, 0), (0, 0), 0, (0,), "01", (np.nan, 1), ([0, 0], 1)])
def test_bad_bounds_are_named(bounds):
    with pytest.raises(ValueError, match="target_bounds must"):
        regressor("ELM", target_bounds=bounds).fit(X, SHARE)


def test_counts_get_a_floor_until_a_negative_value_comes():
    model = quick("AutoELM").fit(X, COUNTS)
    assert all_values(model).min() == 0
    with pytest.warns(DataWarning, match="Left 1 rows out"):
        assert all_values(model.partial_fit(X[:1], [-9999.0])).min() == 0
    assert all_values(model.partial_fit(X[:1], [-1.0])).min() < 0
    assert all_values(quick("AutoELM", target_bounds=(None, None)).fit(X, COUNTS)).min() < 0
    assert all_values(quick("AutoELM").fit(X, COUNTS - 1)).min() < -1
