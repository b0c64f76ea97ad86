"""Scores mean what they say: for new subjects, for later rows, and beside a fair baseline."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from support import classifier, coverage, regressor, surface

from stable_elm import DataWarning, load, validate


def scores(result, row=0):
    return result.scores.to_pylist()[row]


def machines(seed, n=50, jitter=0.0):
    """Six readings of each machine, whose level no input foretells."""
    rng, machine = np.random.default_rng(seed), np.tile(np.arange(n), 6)
    frame = pd.DataFrame(rng.normal(size=(n, 4))[machine], columns=["mass", "bore", "age", "rate"])
    frame += rng.normal(0, jitter, frame.shape)
    frame = frame if jitter else frame.assign(load=rng.random(6 * n))
    return frame, rng.normal(size=n)[machine] + rng.normal(0, 0.1, 6 * n), machine


@pytest.mark.parametrize("sign", ["shared columns", "twins", "name"])
def test_subjects_are_found(sign):
    X, y, machine = machines(0, jitter=0.003 * (sign == "twins"))
    X = X[["load"]].assign(machine_id=machine) if sign == "name" else X
    model = KNeighborsRegressor(2)
    found, stated = validate(model, X, y), validate(model, X, y, groups=machine)
    if sign == "name":
        assert "for new subjects" in found.method and len(found.scores) == 3
    else:  # the folds stay random, and a second score is added
        assert scores(found)["r2"] > 0.7 and scores(found, 3)["model"].endswith("new subjects")
    assert scores(found, 0 if sign == "name" else 3)["r2"] < 0 and scores(stated)["r2"] < 0
    assert scores(validate(model, X, y, shuffle=True))["r2"] > 0.7


def test_a_fit_calibrates_by_the_subjects_that_it_finds():
    X, y, _ = machines(0)
    model = regressor("KernelELM").fit(X, y)
    with pytest.warns(DataWarning, match="calibrated for new subjects"):
        assert coverage(model, *machines(1, 300)[:2]) > 0.88


def test_independent_rows_get_random_folds_and_each_is_predicted_once():
    X, y = surface(100)
    result = validate(LinearRegression(), X, y)
    table = result.predictions.to_pandas()
    assert result.method.startswith("5-fold") and table.row.tolist() == list(range(100))
    assert_allclose(table.y, y)
    assert scores(result)["rmse"] == pytest.approx(np.sqrt(np.mean((table.y_predicted - y) ** 2)))


def test_copies_get_a_second_score_and_codes_are_not_scored():
    X, y = surface(80, noise=1)
    twice = validate(KNeighborsRegressor(1), np.tile(X, (2, 1)), np.tile(y, 2))
    assert "copy another" in twice.method and scores(twice, 3)["rmse"] > 1
    coded = validate(regressor("ELM"), X, np.r_[-9999, y[1:]])
    assert len(coded.predictions) == 79 and scores(coded)["rmse"] < 2


def test_the_command_calibrates_by_time(cli):
    held = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"week": pd.date_range("2015", periods=330, freq="W")})
        frame = frame.assign(rain=rng.random(330))
        frame["level"] = rng.normal(size=330).cumsum() + frame.rain
        frame[:300].sample(frac=1, random_state=0).to_csv("d.csv", index=False)
        said = cli("fit", "d.csv", "--model", "kernel", "--folds", 0, "-o", "m.elm").stderr
        assert "intervals are widened" in said
        held.append(coverage(load("m.elm"), frame[300:], frame.level[300:]))
    assert np.mean(held) > 0.85


@pytest.mark.parametrize("threshold", [None, 0.15])
def test_the_baseline_for_classes_is_logistic_regression(threshold):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = rng.random(600) < stats.logistic.cdf(2 * X[:, 0] - 3)
    result = validate(classifier("ELM", n_hidden=5, threshold=threshold), X, y)
    chances = LogisticRegression().fit(X, y).predict_proba(X)[:, 1]
    loss = -np.mean(np.log(np.where(y, chances, 1 - chances)))
    assert scores(result, 2)["log_loss"] == pytest.approx(loss, rel=0.03)
    recall = np.mean(chances[y] > (threshold or 0.5))
    assert scores(result, 2)["recall"] == pytest.approx(recall, abs=0.05)


def test_a_score_of_few_events_shows_its_uncertainty_and_learned_rows_are_told(cli):
    X, y = surface(400)
    pd.DataFrame(X, columns=list("abc")).assign(y=y > 3).to_csv("d.csv", index=False)
    result = json.loads(cli("fit", "d.csv", "--model", "elm", "--json", "-o", "m.elm").stdout)
    (found,) = (row for row in result["intervals"] if row["score"] == "recall")
    n = int(np.sum(y > 3))
    expected = stats.binomtest(round(n * result["scores"][0]["recall"]), n).proportion_ci(
        method="wilson"
    )
    assert_allclose([found["lower"], found["upper"]], expected, atol=1e-4)
    said = cli("evaluate", "m.elm", "d.csv").stdout
    assert "has learned 100% of these rows" in said and "With 95% confidence: recall" in said


def test_a_page_for_any_estimator(tmp_path):
    validate(LinearRegression(), *surface(50), time=np.arange(50)).to_html(tmp_path / "r.html")
    assert "fitting earlier rows" in (tmp_path / "r.html").read_text()
