import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import classifier, regressor, surface

from stable_elm import DataWarning, compare, plots
from stable_elm.data.folds import group_splits, time_splits
from stable_elm.evaluation.compare import summaries
from stable_elm.evaluation.compare.significance import critical_difference, friedman

X, y = surface(120)
GROUPS, QUICK = np.arange(120) // 4, {"n_jobs": 1, "n_seeds": 0}


def test_a_splitter_and_a_score_give_scikit_learns_figures():
    models = {"ours": classifier("ELM"), "logistic": LogisticRegression()}
    given = {"cv": GroupKFold(3), "groups": GROUPS, "scoring": "roc_auc"}
    result = compare(models, X, y > 0, **given, **QUICK)
    expected = {
        name: cross_val_score(own, X, y > 0, **given).mean() for name, own in models.items()
    }
    assert result.summary["model"][0].as_py() == max(expected, key=expected.get)
    assert_allclose(result.summary["score"], sorted(expected.values())[::-1])
    assert result.tests["difference"][0].as_py() == pytest.approx(np.ptp(list(expected.values())))


def test_a_pipeline_gets_its_coverage_by_group():
    models = {"alone": regressor("ELM"), "piped": make_pipeline(StandardScaler(), regressor("ELM"))}
    first, second = compare(models, X, y, groups=GROUPS, **QUICK).summary["coverage"].to_pylist()
    assert first == second > 0.9


def test_folds_keep_groups_whole_and_times_in_order():
    splits = group_splits(GROUPS, 4, np.random.default_rng(0))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(120))
    assert not any(set(GROUPS[train]) & set(GROUPS[test]) for train, test in splits)
    times = np.random.default_rng(0).permutation(GROUPS)
    splits = time_splits(times, 3)
    assert [(times[a].max(), times[b].min(), times[b].max()) for a, b in splits] == [
        (14, 15, 19),
        (19, 20, 24),
        (24, 25, 29),
    ]
    with pytest.warns(DataWarning, match="both sides"):
        compare({"a": LinearRegression()}, X, y, cv=KFold(7), groups=GROUPS, **QUICK)


def test_friedmans_test_and_the_critical_difference():
    losses = np.random.default_rng(0).integers(0, 5, (12, 4)) + np.arange(4) / 2
    assert_allclose(friedman(stats.rankdata(losses, axis=1)), stats.friedmanchisquare(*losses.T))
    assert critical_difference(14, 4) == pytest.approx(2.569 * np.sqrt(20 / 84), abs=1e-3)


def test_data_sets_are_ranked_and_drawn():
    models = {"mean": DummyRegressor(), "ELM": regressor("ELM"), "line": LinearRegression()}
    sets = {f"set {seed}": surface(100, seed=seed) for seed in range(4)}
    result = compare(models, datasets=sets, n_repeats=1, **QUICK)
    assert result.ranks.to_pydict() == {
        "model": ["ELM", "line", "mean"],
        "mean_rank": [1, 2, 3],
        "wins": [4, 0, 0],
    }
    assert result.friedman[:2] == pytest.approx((8, np.exp(-4))) and len(result.summary) == 12
    lines = plots.critical_difference(result, ax=Figure().subplots()).lines
    bars = [line.get_xdata() for line in lines if line.get_linewidth() > 2]
    assert_allclose(bars, [[1, 2], [2, 3]], atol=0.05)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "either X and y"),
        ({"X": X, "y": y, "datasets": {"a": (X, y)}}, "either X and y"),
        ({"datasets": {"a": (X, y), "b": (X, y[1:])}}, "Data set 'b': X has 120 rows"),
        ({"X": X, "y": y, "scoring": "auc"}, "not a valid scoring"),
        ({"X": X, "y": y, "cv": "time"}, "cv must be"),
        ({"X": X, "y": y, "cv": [([0, 1], [1, 2])]}, "other rows to test"),
    ],
)
def test_a_bad_protocol_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        compare({"line": LinearRegression()}, **given, **QUICK)


def test_the_tests_across_sets_are_scipys_with_holms_correction():
    errors = {
        "a": [1, 2, 3, 4, 5, 6, 7, 8],
        "b": [1.1, 2.21, 3.33, 4.46, 5.6, 6.75, 7.91, 9.08],
        "c": [1, 1.85, 3.25, 4.35, 5.45, 6.9, 7.95, 9.5],
    }
    summary = [
        {"dataset": str(i), "model": name, "test_error": float(error), "failure": None}
        for name, by_set in errors.items()
        for i, error in enumerate(by_set)
    ]
    found = {row["better"] + row["worse"]: row for row in summaries.tests_across_sets(summary)}
    p = {
        pair: stats.wilcoxon(*np.log([errors[m] for m in pair])).pvalue
        for pair in ("ab", "ac", "cb")
    }
    assert {pair: row["p_wilcoxon"] for pair, row in found.items()} == pytest.approx(p)
    assert [found[pair]["p_holm"] for pair in p] == pytest.approx([3 / 128, 2 * p["ac"], p["cb"]])
    assert [found["ac"][count] for count in ("wins", "ties", "losses")] == [6, 1, 1]


def thirteen_models(unit=1):
    """The last wins on all eight sets."""
    errors = np.random.default_rng(0).uniform(1.1, 2, (8, 13))
    errors[:, -1] = 1
    errors[0] *= unit
    return [
        {"dataset": str(i), "model": f"m{j}", "test_error": error, "failure": None}
        for (i, j), error in np.ndenumerate(errors)
    ]


def test_a_control_is_corrected_for_its_own_pairs_alone():
    # Eight wins of eight have p = 2 / 2⁸. There are 12 pairs with the control, and 78 in all.
    rows = summaries.tests_across_sets(thirteen_models(), "m12")
    assert [(row["better"], row["p_holm"]) for row in rows] == [("m12", 12 / 128)] * 12
    assert min(row["p_holm"] for row in summaries.tests_across_sets(thirteen_models())) == 78 / 128


def test_one_sets_units_do_not_move_the_tests():
    tests = summaries.tests_across_sets
    assert tests(thirteen_models(1000)) == tests(thirteen_models())


def test_named_models_are_tested_against_a_control_and_keep_their_order():
    X, y = surface(120)
    models = {"I-ELM": "i-elm", "Δ ≥ 0": LinearRegression(), "SBELM": "SBELM", "ELM": "ELM"}
    sets = {"a": (X, y), "b": (X, y**2)}
    result = compare(models, datasets=sets, control="Δ ≥ 0", n_seeds=0, n_jobs=1, n_repeats=1)
    tests, folds = result.tests.to_pandas().query("dataset == 'a'"), result.folds.to_pandas()
    errors = folds.query("dataset == 'a'").pivot(index="fold", columns="model", values="test_error")
    gaps = [errors[row.worse] - errors[row.better] for row in tests.itertuples()]
    p = [2 * stats.t.sf(gap.mean() / gap.std() / np.sqrt(1 / 5 + 1 / 4), 4) for gap in gaps]
    assert tests["p_corrected"].tolist() == pytest.approx(p) and len(p) == 3
    assert tests["p_holm"].min() == pytest.approx(3 * min(p))
    header, _, first, _, ranks, times, *_ = result.to_markdown().splitlines()
    assert header == "| Data set | I-ELM | Δ ≥ 0 | SBELM | ELM |"
    assert first.endswith("† |") and times.startswith("| Fit time (s) | 0.")
    by_model = {row["model"]: row["mean_rank"] for row in result.ranks.to_pylist()}
    assert ranks == f"| Mean rank | {' | '.join(f'{by_model[m]:.2f}' for m in models)} |"
    assert result.to_latex().replace("×", "").isascii()
    with pytest.raises(ValueError, match="control"):
        compare(["ELM"], X, y, control="mine")
    with pytest.raises(ValueError, match="No model is named 'OPELM'"):
        compare(["OPELM"], X, y)
