"""Every kind of column under every option, the stack's third member, and what a file holds."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from export.runners import run_onnx
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV
from support import coverage, rmse, surface

from stable_elm import AutoELMClassifier, AutoELMRegressor, TableEncoder, load, save
from stable_elm._numerics.paired_test import choose

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N = 200
WORDS = ["valve", "checked", "shift", "line", "oil", "belt", "motor", "early", "late", "bay"]
OPTIONS = "groups", "time", "weights", "forgetting", "targets", "curve", "classes", "ordered"


def small(kind=AutoELMRegressor, **parameters):
    return kind(**{"n_hidden": 32, "evidence_steps": 4, "random_state": 0} | parameters)


def column(kind, is_high, rng):
    if kind == "numbers":
        return is_high + rng.random(len(is_high))
    if kind == "levels":
        return [
            f"m{2 * k + high}" for k, high in zip(rng.integers(15, size=N), is_high, strict=True)
        ]
    if kind == "text":
        return [" ".join([*rng.choice(WORDS, 4), ("intact", "cracked")[h]]) for h in is_high]
    days = 7 * rng.integers(100, size=N) + np.where(is_high, 5, 2)  # Saturday or Wednesday
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")


def table(kind, option, seed, sign=1):
    rng = np.random.default_rng(seed)
    is_high = rng.integers(2, size=N)
    X = pd.DataFrame({"own": column(kind, is_high, rng), "load": rng.normal(size=N)})
    y = sign * (2 * is_high - 1) + 0.3 * X.load.to_numpy() + rng.normal(0, 0.2, N)
    if option == "targets":
        y = np.c_[y, X.load + rng.normal(0, 0.2, N)]
    if option == "curve":
        y = np.outer(y, np.cos(np.linspace(0, 1, 12))) + rng.normal(0, 0.05, (N, 12))
    if option == "classes":
        y = y > 0
    if option == "ordered":
        y = pd.Categorical(np.digitize(y, [-1, 0, 1]), range(4), ordered=True)
    return X, y, is_high == 1


def contrast(model, X, is_high):
    """The column's effect, as a share of the true one."""
    if hasattr(model, "classes_"):
        answers = model.predict_proba(X)[:, len(model.classes_) // 2 :].sum(axis=1)
    else:
        answers = model.predict(X).reshape(N, -1)[:, 0] / 2
    return answers[is_high].mean() - answers[~is_high].mean()


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("kind", ["numbers", "levels", "text", "dates"])
def test_each_kind_of_column_is_learned_saved_and_updated_under_each_option(kind, option, tmp_path):
    family = AutoELMClassifier if option in ("classes", "ordered") else AutoELMRegressor
    model = small(family, encoder=TableEncoder(max_categories=10))
    (X, y, _), (new, _, is_high) = table(kind, option, 0), table(kind, option, 1)
    said = {
        "groups": {"groups": np.arange(N) % 20},
        "time": {"time": np.arange(N)},
        "weights": {"sample_weight": np.random.default_rng(0).uniform(0.3, 2, N)},
    }.get(option, {})
    fading = {"forgetting": 0.999} if option == "forgetting" else {}
    model.partial_fit(X, y, **fading) if fading else model.fit(X, y, **said)
    learned = contrast(model, new, is_high)
    assert learned == pytest.approx(1, abs=0.2)

    save(model, tmp_path / "m.elm")
    model = load(tmp_path / "m.elm")
    assert contrast(model, new, is_high) == pytest.approx(learned, abs=1e-9)
    for seed in (2, 3, 4):  # three times as many rows, with the opposite effect
        model.partial_fit(*table(kind, option, seed, sign=-1)[:2], **fading)
    assert contrast(model, new, is_high) < 0.3


def test_each_of_several_sets_of_classes_reads_text():
    (X, y, _), (new, _, is_high) = table("text", "classes", 0), table("text", "classes", 1)
    model = small(AutoELMClassifier).fit(X, np.c_[X.load > 0, y])
    assert np.mean(model.predict(new) == np.c_[new.load > 0, is_high], axis=0).min() > 0.9


def delays(seed, n_rows, tail):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.pareto(1.2, n_rows) * 5, rng.normal(size=(n_rows, 2))]
    return X, tail(X[:, 0]) + 6 * np.sin(2 * X[:, 1]) + rng.normal(0, 2, n_rows)


@pytest.mark.parametrize("tail", [lambda x: x, lambda x: 20 * np.tanh(x / 10)], ids=["on", "flat"])
def test_a_long_tail_is_followed_if_the_target_follows_it(tail):
    model = small(evidence_steps=12).fit(*delays(0, 400, tail))
    far = np.array([[5e4, 0.8, 0]])
    assert model.predict(far) == pytest.approx(tail(5e4) + 6, rel=0.03, abs=6)
    X, y = delays(1, 800, tail)
    assert np.median(np.abs(model.predict(X) - y)) < 2  # a straight line's is 4
    assert coverage(model.partial_fit(X[:400], y[:400]), X[400:], y[400:]) > 0.9


def test_precise_spectra_with_more_columns_than_rows_get_intervals_of_their_errors_size():
    rng, at = np.random.default_rng(3), np.linspace(0, 1, 300)
    amounts, peaks = (
        rng.random((500, 4)),
        np.exp(-((at - np.c_[[0.2, 0.3, 0.6, 0.8]]) ** 2) / 0.005),
    )
    X = amounts @ peaks + 0.3 * rng.normal(size=(500, 1)) + 0.01 * rng.normal(size=(500, 300))
    y = 10 * amounts[:, 0]
    model = AutoELMRegressor(random_state=0).fit(X[:100], y[:100])
    lower, upper = model.predict_interval(X[100:])
    assert np.mean((lower < y[100:]) & (y[100:] < upper)) > 0.9
    assert np.mean(upper - lower) < 8 * rmse(model.predict(X[100:]), y[100:])
    assert model.outside_training(X[:100]).mean() < 0.1


@pytest.mark.parametrize("n_columns", [120, 900])
def test_a_wide_table_does_as_well_as_ridge_regression(n_columns, tmp_path):
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=(260, 6))
    X = amounts @ rng.normal(size=(6, n_columns)) + rng.normal(0, 0.05, (260, n_columns))
    y = amounts[:, 0] + rng.normal(0, 0.02, 260)
    save(small().fit(X[:60], y[:60]), tmp_path / "m.elm")
    model, ridge = load(tmp_path / "m.elm"), RidgeCV(np.logspace(-4, 3, 15)).fit(X[:60], y[:60])
    assert rmse(model.predict(X[60:]), y[60:]) < 1.15 * rmse(ridge.predict(X[60:]), y[60:])
    assert coverage(model, X[60:], y[60:]) > 0.88


def test_a_line_that_was_best_on_few_rows_gives_way_to_a_curve():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1600, 3))
    y = (
        X[:, 0]
        + 0.25 * np.cos(3 * X[:, 1])
        + rng.normal(0, 0.05, 1600) * (1 + 15 * (np.arange(1600) < 120))
    )
    model = small().fit(X[:120], y[:120]).partial_fit(X[120:1300], y[120:1300])
    assert rmse(model.predict(X[1300:]), y[1300:]) < 0.12  # a straight line's is 0.18


def test_a_linear_table_saves_the_linear_model_without_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 40))
    save(small().fit(X, X.sum(axis=1) + rng.normal(size=1500)), tmp_path / "m.elm")
    with zipfile.ZipFile(tmp_path / "m.elm") as file:
        assert max(member.file_size for member in file.infolist()) < X.nbytes / 2
    assert load(tmp_path / "m.elm").solver_ == "low_rank"


def test_a_file_lacks_the_factors_and_a_large_export_holds_its_intervals(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(7000, 2))
    y = np.sin(45 * X[:, 0]) * np.sin(45 * X[:, 1]) + rng.normal(0, 0.1, 7000)
    model = small(n_hidden=256, evidence_steps=6, max_rank=400).fit(X[:6000], y[:6000])
    assert model.solver_ == "low_rank+local"
    save(model, tmp_path / "m.elm")
    assert (tmp_path / "m.elm").stat().st_size < 8 * 400**2 + 500_000  # not three such matrices
    loaded, X, y = load(tmp_path / "m.elm"), X[6000:], y[6000:]
    assert_allclose(loaded.predict_interval(X), model.predict_interval(X), atol=1e-6)
    found = run_onnx(loaded, X, tmp_path, 0.95)
    assert_allclose(found["prediction"], model.predict(X), atol=1e-6)
    held = np.mean((found["lower"] <= y) & (y <= found["upper"]))
    assert held == pytest.approx(coverage(model, X, y), abs=0.02)  # its variance is very uneven


def test_terms_that_only_know_the_groups_do_not_narrow_the_intervals():
    X, y = surface(900, noise=0.1)
    store = np.arange(900) % 60
    X = np.c_[X, np.random.default_rng(0).permutation(60)[store]]
    y, is_known = y + np.random.default_rng(1).normal(size=60)[store], store < 40
    model = small().fit(X[is_known], y[is_known], groups=store[is_known])
    assert coverage(model, X[~is_known], y[~is_known]) > 0.85


def test_the_simplest_that_no_richer_one_beats_is_chosen():
    counts, plain = np.ones(100), np.ones(100)
    lucky, steady = np.r_[-8.0, np.ones(98), 2], np.full(100, 0.95)  # gains 8 ± 9, and 5 ± 0.5
    assert choose("ab", [plain, lucky], counts) == "a"
    assert choose("abc", [plain, steady, lucky], counts) == "b"
    assert choose("ab", [plain, steady], counts, margin=0.9) == "a"
