"""AutoELM's generalised linear part, late levels, ordered classes, and decisions by cost."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree, run_c
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss
from support import SMALL, classifier, quick, rmse

from stable_elm import TableEncoder, explain, load, plots, save, to_c
from stable_elm.models.solvers import glm

pytestmark = pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning")


def quick_classifier(**parameters):
    return classifier("AutoELM", **SMALL["AutoELM"] | parameters)


@pytest.mark.parametrize("link", ["logit", "log"])
def test_the_fit_and_its_folds_equal_scikit_learns_at_the_same_penalty(link):
    rng = np.random.default_rng(0)
    X, levels = rng.normal(size=(300, 3)), np.eye(20)[rng.integers(0, 20, 300)]
    eta = X @ [1, -0.5, 0] + levels @ rng.normal(0, 0.5, 20)
    y = 1.0 * (rng.random(300) < expit(eta) if link == "logit" else rng.poisson(np.exp(eta)))
    design = glm.Design(np.c_[np.ones(300), X], sparse.csr_array(levels))
    problem = glm.GlmProblem(design, y[:, None], np.ones((300, 1)), glm.Likelihood(link, 1.0))
    posterior, folds = glm.fit_glm(problem, np.r_[0, np.ones(23, int)]), np.arange(300) % 5
    penalty, both = posterior.penalties[1], np.c_[X, levels]

    def peer(rows):
        model = LogisticRegression(C=1 / penalty, tol=1e-9)
        model = model if link == "logit" else PoissonRegressor(alpha=penalty / rows.sum(), tol=1e-9)
        return np.r_[model.fit(both[rows], y[rows]).intercept_, model.coef_.ravel()]

    assert_allclose(posterior.coef[:, 0], peer(folds >= 0), atol=1e-3)
    expected = np.c_[np.ones(300), both][folds == 2] @ peer(folds != 2)
    assert_allclose(glm.out_of_fold(problem, posterior, folds)[folds == 2, 0], expected, atol=1e-3)
    assert 1 < penalty < 12  # the coefficients' variance is near 1 / 4


def test_a_sum_of_long_tailed_amounts_is_as_good_as_by_a_straight_line(tmp_path):
    rng = np.random.default_rng(1)
    X = rng.pareto(1.7, (1200, 3))
    y = X @ [3, 1, -2] + rng.normal(0, 1, 1200)
    model, line = quick("AutoELM").fit(X[:300], y[:300]), LinearRegression().fit(X[:300], y[:300])
    assert rmse(model.predict(X[300:]), y[300:]) < 1.1 * rmse(line.predict(X[300:]), y[300:])
    assert_exports_agree(model, X[300:320], tmp_path, 1e-7)


def test_many_levels_are_learned_exported_and_updated(tmp_path):
    rng = np.random.default_rng(0)
    machine, effects = rng.permutation(np.arange(3000) % 550), rng.normal(size=550)
    X = pd.DataFrame({"machine": [f"m{i}" for i in machine], "load": rng.normal(size=3000)})
    y = effects[machine] + np.sin(X.load) + 0.3 * rng.normal(size=3000)
    save(quick("AutoELM", max_rank=50).fit(X[:2600], y[:2600]), tmp_path / "m.elm")
    model, later = load(tmp_path / "m.elm"), X[2600:]
    assert rmse(model.predict(later), y[2600:]) < 0.42
    lower, upper = model.predict_interval(later)
    assert np.mean((lower < y[2600:]) & (y[2600:] < upper)) > 0.91
    assert np.ptp(model.predict_interval(later[:1].assign(machine="new"))) > 3
    assert_exports_agree(model, later[:10], tmp_path, 1e-7)
    before = rmse(model.predict(later), y[2600:])
    assert rmse(model.partial_fit(later, y[2600:]).predict(later), y[2600:]) < 0.95 * before


def test_free_text_is_read_but_names_are_not_and_an_export_says_so(tmp_path):
    rng = np.random.default_rng(0)
    words = re.findall(r"\w+", "the pump was seen on monday by our night crew and it")
    is_bad = rng.random(500) < 0.4
    notes = [" ".join([*rng.choice(words, 6), "leaking" if bad else "steady"]) for bad in is_bad]
    names = ["".join(rng.choice(list("abcdefgh"), 6)) + " Smith" for _ in is_bad]
    X = pd.DataFrame({"note": notes, "name": names, "x": rng.normal(size=500)})
    y = 2 * is_bad + X.x + rng.normal(0, 0.2, 500)
    with pytest.warns(UserWarning, match=r"identifiers.*: 'name'"):
        save(quick("AutoELM").fit(X[:400], y[:400]), tmp_path / "m.elm")
    model = load(tmp_path / "m.elm")
    assert rmse(model.predict(X[400:]), y[400:]) < 0.3
    shares = explain(model, X[400:410])["note"].to_numpy()
    assert_allclose(shares - shares[0], 2.0 * is_bad[400:410] - 2 * is_bad[400], atol=0.5)
    with pytest.raises(ValueError, match=r"cannot take free text.*'note'"):
        to_c(model, tmp_path / "m.c")


@pytest.mark.parametrize("size", [7, 300])
def test_a_level_first_seen_in_an_update_gets_its_own_effect(size, tmp_path):
    rng = np.random.default_rng(0)
    lines = np.r_[rng.choice(list("AB"), 80), rng.choice(list("ABCD"), 320)]
    X = pd.DataFrame({"line": lines, "speed": rng.normal(size=400)})
    y = X.line.map({"A": 0, "B": 2, "C": 6, "D": -4}) + X.speed + rng.normal(0, 0.2, 400)
    models = {quick("AutoELM"): y, quick_classifier(): y > 1}
    for model, truth in models.items():
        model.fit(X[:80], truth[:80])
        for start in range(80, 300, size):
            model.partial_fit(X[start:300][:size], truth[start:300][:size])
    save(next(iter(models)), tmp_path / "m.elm")
    numbers, classes = load(tmp_path / "m.elm"), list(models)[1]
    assert rmse(numbers.predict(X[300:]), y[300:]) < 0.35
    assert np.mean(classes.predict(X[300:]) == (y[300:] > 1)) > 0.9
    assert_exports_agree(numbers, X[300:320], tmp_path, 1e-7)
    (other := tmp_path / "classes").mkdir()  # a library is loaded once for each path
    assert_allclose(run_c(classes, X[300:320], other)[0], classes.predict_proba(X[300:320]))


def test_small_risks_are_small_also_after_updates_and_in_c(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    risk = expit(-5 + 2.7 * X[:, 0])
    y, safe = rng.random(3000) < risk, X[risk < 0.001]
    model = quick_classifier().fit(X[:800], y[:800]).partial_fit(X[800:1000], y[800:1000])
    assert model.predict_proba(safe)[:, 1].mean() < 0.002
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(risk.mean(), rel=0.25)
    assert_allclose(run_c(model, X[:9], tmp_path)[0], model.predict_proba(X[:9]), atol=1e-9)
    plain = classifier("ELM", n_hidden=0, direct_links=True).fit(X, y)
    assert plain.predict_proba(safe)[:, 1].mean() < 0.002
    chances = model.partial_fit(X[:3], [2, 2, 2]).predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1)


def test_a_few_large_claims_price_nobody_at_zero():
    rng = np.random.default_rng(3)
    X = rng.uniform(-1, 1, (1000, 5))
    expected = 100 * np.exp(0.7 * X[:, 0])
    y = expected * 2 * (rng.random(1000) < 0.5) * rng.lognormal(-0.72, 1.2, 1000)
    y[:2] = 9000, 6000
    price = quick("AutoELM").fit(X[:600], y[:600]).predict(X[600:])
    assert price.min() > 0
    assert rmse(price, expected[600:]) < 1.5 * rmse(y[:600].mean(), expected[600:])


def test_an_order_of_classes_lowers_the_loss_and_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    grades = pd.Series(
        pd.qcut(X @ [1, 1, 0] + 0.3 * rng.normal(size=600), 6, labels=list("CAFBED"))
    )
    ordered, plain = (quick_classifier().fit(X[:90], y[:90]) for y in (grades, grades.astype(str)))
    save(ordered, tmp_path / "m.elm")
    chances = load(tmp_path / "m.elm").predict_proba(X[90:])
    assert_allclose(run_c(ordered, X[90:99], tmp_path)[0], chances[:9], atol=1e-9)
    truth = grades[90:].astype(str)
    assert log_loss(truth, chances) < 0.85 * log_loss(truth, plain.predict_proba(X[90:]))
    assert np.mean(ordered.partial_fit(X[90:], truth).predict(X) == grades) > 0.6
    with pytest.raises(ValueError, match=r"order of the classes.*lacks 'Z'"):
        ordered.partial_fit(X[:1], ["Z"])


def test_a_noisy_classifier_keeps_few_inducing_rows(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2600, 3))
    save(quick_classifier(max_rank=400).fit(X, rng.random(2600) < expit(X[:, 0])), tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 8 * 3 * 400**2 / 2


def test_costs_set_the_threshold_and_the_events_lead(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600)})
    table["loan"] = np.where(rng.random(600) < expit(-3 + 2 * table.x), "bad", "good")
    table.to_csv("d.csv", index=False)
    flags = "--model", "elm", "--folds", 2, "--report", "r.html"
    said = cli("fit", "d.csv", "--cost", "95:5", "-o", "m.elm", *flags).stdout
    assert f"of the {sum(table.loan == 'bad')} rows of 'bad'" in said.splitlines()[1]
    assert load("m.elm").threshold == pytest.approx(0.05)
    risk = load("m.elm").predict_proba(table[["x"]])[:, 0]
    cli("predict", "m.elm", "d.csv", "--cost", "4:1", "-o", "p.csv")
    assert list(pd.read_csv("p.csv").prediction == "bad") == list(risk > 0.2)
    scores = json.loads(cli("evaluate", "m.elm", "d.csv", "--threshold", 0.3, "--json").stdout)
    assert scores["scores"][0]["false_alarms"] == sum((risk > 0.3) & (table.loan == "good"))
    assert "two positive costs" in cli("fit", "d.csv", "--cost", "95", fails=True).stderr
    assert "--order lacks" in cli("fit", "d.csv", "--order", "bad,fair", fails=True).stderr


def test_each_bar_gives_the_rows_value_and_the_amount():
    X = pd.DataFrame({"doors": [2, 4] * 20, "trim": ["basic"] * 20 + ["deluxe"] * 20})
    y = 986 * X.doors + 5000 * (X.trim == "deluxe")
    model = quick("ELM", n_hidden=0, direct_links=True, alpha=0.0, encoder=TableEncoder()).fit(X, y)
    ax = plots.contributions(explain(model, X[:1], background=X[-1:]))
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert labels == ["trim = basic: −5,000", "doors = 2: −1,972"]


def test_intervals_hold_near_learned_rows_that_the_kernel_interpolates(tmp_path):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=150), rng.normal(size=(150, 4))]
    y = X.sum(axis=1) + rng.normal(size=150)
    model = quick("AutoELM").fit(np.r_[X, X[:60] + 1e-3], np.r_[y, y[:60]])
    lower, upper = model.predict_interval(X)
    assert np.mean((lower <= y) & (y <= upper)) > 0.92
    assert_exports_agree(model, X[:20], tmp_path, 1e-6)
