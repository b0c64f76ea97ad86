"""Codes for no data are left out, real extremes are kept, and other units are refused."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, PAPER_FAMILIES, classifier, quick, regressor, rmse, surface

import stable_elm
from stable_elm import DataWarning, TableEncoder, load, save

pytestmark = pytest.mark.filterwarnings("error::stable_elm.DataWarning")
X, y = surface(300)
X, y = X + 10, y + 50
NEW, TRUTH = surface(300, seed=1, noise=0)
NEW, TRUTH = NEW + 10, TRUTH + 50


def spoiled(values, rows, code):
    values = values.copy()
    values[rows] = code
    return values


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns_as_if_the_coded_rows_were_absent(family):
    coded, rest = spoiled(y, [4, 9, 17, 250], -999.25), np.setdiff1d(range(300), [4, 9, 17, 250])
    with pytest.warns(DataWarning, match=r"Left 3 rows out.*-999\.25 in y"):
        model = quick(family).fit(X[:200], coded[:200])
    with pytest.warns(DataWarning, match="Left 1 rows out"):
        model.partial_fit(X[200:], coded[200:])
    clean = (
        quick(family).fit(X[rest[:197]], y[rest[:197]]).partial_fit(X[rest[197:]], y[rest[197:]])
    )
    assert model.n_samples_seen_ == 296
    assert_allclose(model.predict(NEW), clean.predict(NEW), atol=1e-6)


@pytest.mark.parametrize(
    ("code", "n_rows"),
    [(123456.0, 1), (0, 1), *product([-9999, 9999, 32767, 9.96921e36, 1e300], [1, 2])],
)
def test_codes_of_any_spelling(code, n_rows):
    with pytest.warns(DataWarning, match=f"Left {n_rows} rows out"):
        model = regressor("ELM").fit(X, spoiled(y, slice(n_rows), code))
    assert rmse(model.predict(NEW), TRUTH) < 0.1


def test_a_code_in_a_third_of_the_targets_and_two_codes_at_once():
    coded = spoiled(spoiled(y, slice(0, None, 3), -999), [1], 99999)
    with pytest.warns(DataWarning, match="Left 101 rows out.*-999 and 99999"):
        assert rmse(regressor("ELM").fit(X, coded).predict(NEW), TRUTH) < 0.1


def test_a_coded_input_is_a_blank_in_a_classifier_too():
    with pytest.warns(DataWarning, match="count as missing.*column 'x1'"):
        model = classifier("ELM").fit(spoiled(X, (5, 1), -9999), y > 50)
    assert model.score(NEW, TRUTH > 50) > 0.93


@pytest.mark.parametrize(("encoder", "step"), [(None, 4), (TableEncoder(), 100)])
def test_a_coded_input_is_a_blank_now_and_later(encoder, step, tmp_path):
    rows = slice(0, None, step), 0
    with pytest.warns(DataWarning, match="count as missing: -9999 in column 'x0'"):
        save(regressor("ELM", encoder=encoder).fit(spoiled(X, rows, -9999), y), tmp_path / "m.elm")
    blank = regressor("ELM", encoder=TableEncoder()).fit(spoiled(X, rows, np.nan), y)
    assert_allclose(
        load(tmp_path / "m.elm").predict_interval(spoiled(NEW, rows, -9999)),
        blank.predict_interval(spoiled(NEW, rows, np.nan)),
        atol=1e-6,
    )


def test_large_values_that_vary_are_learned_in_any_batches():
    rng = np.random.default_rng(0)
    costs = spoiled(y, slice(110, None, 20), rng.normal(4000, 400, 10))
    assert regressor("ELM").fit(X, costs).predict(X).mean() == pytest.approx(costs.mean())
    model = regressor("ELM").fit(X[:100], costs[:100])
    with pytest.warns(DataWarning, match="Left 1 rows out"):  # the first two could be slips
        for row in range(100, 300):
            model.partial_fit(X[[row]], costs[[row]])
    assert model.n_samples_seen_ == 298


def test_a_lone_large_value_that_an_input_explains_is_learned():
    frame = pd.DataFrame({"a": X[:, 0], "kind": ["tanker"] + ["car", "van"] * 149 + ["car"]})
    model = regressor("ELM", encoder=TableEncoder()).fit(frame, spoiled(y, 0, 9000.0))
    assert model.n_samples_seen_ == 300


@pytest.mark.parametrize("seed", range(4))
def test_long_tails_lose_no_row(seed):
    rng = np.random.default_rng(seed)
    tails = [rng.lognormal(0, 2.5, 300), rng.pareto(1, 300), rng.standard_cauchy(300)]
    table = np.column_stack([*tails, rng.poisson(0.05, 300), rng.integers(0, 1000, 300)])
    assert regressor("ELM", n_hidden=5).fit(table, tails[0] * tails[1]).n_samples_seen_ == 300


@pytest.mark.parametrize("forgetting", [1, 0.99])
@pytest.mark.parametrize(("column", "name"), [(1, "column 'x1'"), (3, "y")])
@pytest.mark.parametrize("factor", [1000, 0.001, 25.4])
def test_a_batch_in_other_units_is_refused(column, name, factor, forgetting):
    model, table = regressor("ELM").fit(X[:250], y[:250]), np.c_[X, y][250:]
    before = model.predict_interval(NEW)
    table[:, column] *= factor
    with pytest.raises(ValueError, match=f"{name} seems to be in other units"):
        model.partial_fit(table[:, :3], table[:, 3], forgetting=forgetting)
    assert_array_equal(model.predict_interval(NEW), before)


def test_fahrenheit_is_refused_and_a_wider_range_is_learned():
    model = regressor("ELM").fit(X[:250] - 10, y[:250] - 50)
    with pytest.raises(ValueError, match="other units"):
        model.partial_fit(X[250:] - 10, 1.8 * (y[250:] - 50) + 32)
    wide = np.random.default_rng(0).uniform(-4, 4, (100, 3))
    target = np.sin(wide[:, 0]) + wide[:, 1] * wide[:, 2] / 2 + wide[:, 1]
    assert model.partial_fit(wide, target).n_samples_seen_ == 350


def test_single_rows_in_other_units_are_never_learned():
    model = regressor("ELM").fit(X[:250], y[:250])
    with pytest.warns(DataWarning), pytest.raises(ValueError, match="other units"):
        for row in range(250, 255):
            model.partial_fit(X[[row]], 1000 * y[[row]])
    assert model.n_samples_seen_ == 250


@pytest.mark.parametrize("family", PAPER_FAMILIES)
def test_the_papers_learn_every_row(family):
    model = getattr(stable_elm, family + "Regressor").from_paper(10, random_state=0)
    assert model.fit(X, spoiled(y, 0, -9999)).partial_fit(X, 1000 * y).n_samples_seen_ == 600
