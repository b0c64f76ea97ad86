"""The short paths: work that waits after a fit, one row of a frame, and the floor on scales."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import answers, classifier, quick, regressor, surface

from stable_elm import ExtrapolationWarning, TableEncoder
from stable_elm._numerics.spectral import Eigenbasis

X, y = surface(300)


@pytest.mark.parametrize("alpha", [0.01, "auto"])
def test_what_waits_gives_the_same_answers_whenever_it_is_done(alpha):
    frame = pd.DataFrame(X, columns=list("abc")).assign(year=1900 + np.arange(300) // 3)
    target = y + np.random.default_rng(0).normal(0, 0.3, 300).cumsum()
    later = frame.assign(year=2005)[:20]
    at_once = regressor("ELM", n_hidden=30, alpha=alpha).fit(frame, target)
    expected = answers(at_once, later)

    own, own_target = frame.copy(), target.copy()
    model = regressor("ELM", n_hidden=30, alpha=alpha).fit(own, own_target)
    first = model.predict(later)
    own.iloc[:], own_target[:] = 0, 0  # the caller's arrays and the parameters may change meanwhile
    model.set_params(n_hidden=3, random_state=9)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(copy.deepcopy(model))), model):
        assert_allclose(answers(twin, later), expected, rtol=1e-9)
    assert_array_equal(model.predict(later), first)


def test_a_given_penalty_needs_no_eigenvalues_until_an_interval_does(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Eigenbasis, "of")
        model = regressor("ELM", n_hidden=30, alpha=0.01).fit(X, y)
        predicted = model.predict(X)
    H = model.hidden_output(X) - model.hidden_output(X).mean(axis=0)
    assert_allclose(predicted, H @ np.linalg.solve(H.T @ H + 0.01 * np.eye(30), H.T @ y) + y.mean())


def test_the_reflections_stand_for_numpys_eigenvectors():
    rng = np.random.default_rng(0)
    matrix, columns = np.cov(rng.normal(size=(70, 200))), rng.normal(size=(70, 2))
    values, basis = Eigenbasis.of(matrix)
    assert_allclose(values, np.linalg.eigvalsh(matrix))
    assert_allclose(basis.vectors * values @ basis.vectors.T, matrix, atol=1e-12)
    solved = basis.combined(basis.coordinates(columns) / values[:, None])
    assert_allclose(solved, np.linalg.solve(matrix, columns))


@pytest.mark.parametrize("family", ["ELM", "AutoELM"])
def test_one_row_of_a_frame_gets_the_answer_that_it_has_among_others(family):
    frame = pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, X[:, 0]), "on": X[:, 1] > 0})
    frame["kind"], frame["size"] = ["x", "y", None] * 100, pd.Categorical([1, 2, 30] * 100)
    frame["at"] = pd.date_range("2024-03-01", periods=300, freq="7h", tz="Europe/Berlin")
    model = quick(family, encoder=TableEncoder()).fit(frame, y + X[:, 1])
    rows = frame[:12].assign(note="unused").iloc[:, ::-1]
    expected = model.predict(rows)
    assert_allclose([model.predict(rows[i : i + 1])[0] for i in range(12)], expected, rtol=1e-9)
    one = pl.DataFrame(
        {
            "a": [None],
            "on": [True],
            "kind": ["y"],
            "size": [2],
            "at": [rows["at"][1].to_pydatetime()],
        }
    )
    assert_allclose(model.predict(one), model.predict(rows.assign(a=np.nan, on=True))[1:2])
    with pytest.warns(ExtrapolationWarning, match="not seen in training"):
        model.predict(rows[:1].assign(kind="z"))
    with pytest.raises(ValueError, match="infinity"):
        model.predict(rows[:1].assign(a=np.inf))


def test_columns_that_are_nearly_always_0_do_not_drown_the_others():
    rng = np.random.default_rng(0)
    pixels = np.c_[rng.random((900, 4)), rng.random((900, 150)) * (rng.random((900, 150)) < 0.01)]
    labels = pixels[:, 0] + pixels[:, 1] > 1
    floored, standard = (
        classifier("ELM", n_hidden=40, input_scaling=kind, drop_outliers=False).fit(
            pixels[:500], labels[:500]
        )
        for kind in ("auto", "standard")
    )
    assert (
        floored.score(pixels[500:], labels[500:]) > standard.score(pixels[500:], labels[500:]) + 0.1
    )
    assert_allclose(
        floored._state.predictors[0].read_out.state.layer.scaling(pixels[:500]).var(axis=0).mean(),
        1,
        0.03,
    )
