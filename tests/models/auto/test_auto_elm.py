import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from support import classifier, regressor, rmse, surface

import stable_elm

X, y = surface(250)
NEW, TRUTH = surface(500, seed=1, noise=0)


def test_it_beats_boosted_trees_and_finds_the_inputs_that_matter():
    inputs, target = make_friedman1(900, 10, noise=0.5, random_state=0)
    model, trees = (
        m.fit(inputs[:300], target[:300])
        for m in (regressor("AutoELM"), HistGradientBoostingRegressor())
    )
    assert rmse(model.predict(inputs[300:]), target[300:]) < 0.5 * rmse(
        trees.predict(inputs[300:]), target[300:]
    )
    assert model.feature_importances_[
        :5
    ].sum() > 0.99 and model.feature_importances_.sum() == pytest.approx(1)


def test_frames_come_as_they_are_from_any_library():
    rng = np.random.default_rng(0)
    level, effect, day = (
        rng.integers(100, size=900),
        rng.normal(size=100),
        rng.integers(1000, size=900),
    )
    frame = pd.DataFrame(
        {
            "shop": pd.Categorical([f"s{i}" for i in level]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"),
            "open": rng.random(900) < 0.5,
            "noise": np.where(rng.random(900) < 0.2, np.nan, rng.random(900)),
        }
    )
    target = effect[level] + np.sin(2 * np.pi * day / 365.25) + frame.open + rng.normal(0, 0.1, 900)
    model, rest = regressor("AutoELM").fit(frame[:600], target[:600]), frame[600:]
    assert rmse(model.predict(rest), target[600:]) < 0.35
    assert model.feature_importances_.argmin() == 3
    for other in (pl.from_pandas(rest), pa.table(rest)):
        assert_allclose(model.predict(other), model.predict(rest))
    stranger = rest.assign(shop="new")
    assert model.predict(stranger, True)[1].mean() > 2 * model.predict(rest, True)[1].mean()
    assert model.outside_training(stranger).all()


def test_each_target_has_its_own_scale_and_noise():
    noise = np.random.default_rng(5).normal(0, 1e6, len(y))
    std = regressor("AutoELM").fit(X, np.c_[y, 1e6 * X[:, 0] + noise]).predict(NEW, True)[1]
    assert_allclose(np.median(std, axis=0), [0.11, 1e6], rtol=0.25)


def test_a_wild_input_does_not_squash_its_column():
    spoiled = X.copy()
    spoiled[0, 0] = 1e9
    assert rmse(regressor("AutoELM").fit(spoiled, y).predict(NEW), TRUTH) < 0.12


def test_a_skewed_target_gets_intervals_that_grow_with_it():
    model = regressor("AutoELM").fit(X, np.exp(y))
    lower, upper = model.predict_interval(NEW)
    assert np.median((upper - lower)[TRUTH > 1]) > 4 * np.median((upper - lower)[TRUTH < -1])
    assert rmse(model.predict(NEW), np.exp(TRUTH)) < 0.2 * np.exp(TRUTH).std()


def test_more_inputs_than_rows():
    inputs = np.random.default_rng(0).normal(size=(1080, 100))
    target = 3 * inputs[:, 0] + 2 * inputs[:, 1] + np.random.default_rng(1).normal(size=1080)
    model = regressor("AutoELM").fit(inputs[:80], target[:80])
    lower, upper = model.predict_interval(inputs[80:])
    assert rmse(model.predict(inputs[80:]), target[80:]) < 1.6
    assert np.mean((lower <= target[80:]) & (target[80:] <= upper)) > 0.88


def test_few_distinct_inputs_give_the_observed_frequencies():
    rng = np.random.default_rng(0)
    inputs = rng.integers(2, size=(2000, 2))
    labels = rng.random(2000) < np.where(inputs[:, 0] == inputs[:, 1], 0.8, 0.2)
    chances = classifier("AutoELM").fit(inputs, labels).predict_proba([[0, 0], [0, 1]])
    assert_allclose(chances[:, 1], [0.8, 0.2], atol=0.04)


def test_local_detail_helps_on_a_large_rough_table_and_survives_a_file(tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.random((5000, 2))
    target = np.sin(30 * inputs[:, 0] * inputs[:, 1]) + rng.normal(0, 0.05, 5000)
    model = regressor("AutoELM", max_rank=60, n_hidden=64, evidence_steps=6).fit(
        inputs[:4000], target[:4000]
    )
    assert model.solver_ == "low_rank+local"
    plain = clone(model).set_params(local_detail=False).fit(inputs[:4000], target[:4000])
    errors = [rmse(each.predict(inputs[4000:]), target[4000:]) for each in (model, plain)]
    assert errors[0] < 0.5 * errors[1]
    stable_elm.save(model, tmp_path / "m.elm")
    lower, upper = (
        stable_elm.load(tmp_path / "m.elm")
        .partial_fit(inputs[4000:4100], target[4000:4100])
        .predict_interval(inputs[4100:])
    )
    assert 0.92 < np.mean((lower <= target[4100:]) & (target[4100:] <= upper)) < 0.985


def test_local_detail_finds_the_two_inputs_that_make_a_map():
    rng = np.random.default_rng(0)
    inputs = rng.random((5000, 8))
    patchwork = rng.normal(size=(20, 20))[*(inputs[:, [2, 5]] * 20).astype(int).T]
    target = 3 * inputs[:, 0] + patchwork + rng.normal(0, 0.3, 5000)
    model = regressor("AutoELM", max_rank=60, n_hidden=64, evidence_steps=3)
    error = rmse(model.fit(inputs[:4000], target[:4000]).predict(inputs[4000:]), target[4000:])
    assert error < 0.8 * np.hypot(1, 0.3)  # of a model that misses the map
