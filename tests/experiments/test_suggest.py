from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist
from support import FAMILIES, quick, regressor

from stable_elm import ModelWarning, suggest
from stable_elm.experiments.improvement import Improvement
from stable_elm.experiments.question import Question

rng = np.random.default_rng(0)


def bowl(X):
    return (X[:, 0] - 0.3) ** 2 + np.sin(3 * (X[:, 1] - 0.8)) ** 2


def rows(table, d=2):
    return np.column_stack(table.columns[:d])


@pytest.mark.parametrize(
    ("goal", "noise", "limit"), [("min", 0, 1e-3), (0.5, 0, 0.01), ("min", 0.05, 0.02)]
)
def test_a_dozen_runs_and_two_batches_come_close(goal, noise, limit):
    rng = np.random.default_rng(0)
    X = rng.random((12, 2))
    y = bowl(X) + rng.normal(0, noise, 12)
    for _ in range(2):
        new = rows(suggest(regressor("AutoELM").fit(X, y), 4, goal))
        assert pdist(new).min() > 0.005
        X, y = np.vstack([X, new]), np.r_[y, bowl(new) + rng.normal(0, noise, 4)]
    assert np.abs(bowl(X[12:]) - (0 if goal == "min" else goal)).min() < limit


@pytest.mark.parametrize("value", [None, 0.4])
def test_expected_improvement_is_the_integral(value):
    X = rng.random((10, 2))
    model = regressor("BayesianELM").fit(X, bowl(X))
    mark, new = -0.1 if value else 0.6, rng.random((4, 2))
    goal = Question.of("suggest", model, value or "max", None, None, (), (), None, 0.95).goal
    improvement = replace(Improvement.of(goal, X, X), front=np.array([[mark]]), reference=[-9.0])
    mean, deviation, _ = improvement.beliefs[0](new)
    draws = stats.norm.ppf(np.linspace(0, 1, 100_001)[1:-1, None], mean, deviation)
    gains = np.maximum((-np.abs(draws - value) if value else draws) - mark, 0)
    assert_allclose(np.exp(improvement(new)), gains.mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_a_repeatable_batch_within_the_limits(family):
    X = rng.random((20, 2))
    model, limits = quick(family).fit(X, bowl(X)), {"constraints": ["x0 + x1 == 0.9"]}
    found = suggest(model, 2, "min", **limits)
    assert_allclose(rows(found).sum(axis=1), 0.9, atol=1e-8)
    assert found == suggest(model, 2, "min", **limits) and pdist(rows(found))[0] > 0


def test_runs_already_made_come_last_in_a_small_space():
    X = pd.DataFrame({"speed": [1, 2, 3, 1], "tool": list("aaab")})
    model = quick("AutoELM").fit(X, [1.0, 2, 3, 1.5])
    found = suggest(model, 2).to_pydict()
    assert (sorted(found["speed"]), found["tool"]) == ([2, 3], ["b", "b"])
    with pytest.warns(ModelWarning, match="Only 6 different runs"):
        assert len(suggest(model, 7)) == 7


def test_candidates_are_filtered_completed_and_never_repeated(linear, trials):
    pool = pd.concat([trials, trials]).drop(columns="eggs")
    limits = {"candidates": pool, "fixed": {"eggs": 2}, "constraints": ["sugar <= 20"]}
    found = suggest(linear, 5, **limits).to_pandas()
    allowed = trials[trials["sugar"] <= 20].assign(eggs=2)
    assert found["prediction"][0] == pytest.approx(linear.predict(allowed).max())
    assert len(found.merge(allowed)) == 5 == found["sugar"].nunique()
    with pytest.raises(ValueError, match=f"only {len(allowed)} of the 600 candidates"):
        suggest(linear, 200, **limits)


@pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning")
def test_a_candidate_with_a_blank_is_no_experiment(linear, trials):
    pool = trials[:3].assign(sugar=[np.nan, 0, 1], eggs=[6, 1, 1])
    assert sorted(suggest(linear, 2, candidates=pool)["sugar"].to_pylist()) == [0, 1]


@pytest.mark.parametrize(
    ("limits", "message"),
    [({"n": 0}, "n must be"), ({"n": 10**6}, "at most"), ({"constraints": ["eggs > 9"]}, "be met")],
)
def test_bad_arguments_are_named(linear, limits, message):
    with pytest.raises(ValueError, match=message):
        suggest(linear, **limits)
