import html
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from support import regressor, surface

from stable_elm import load

ELM = ("--model", "elm", "--folds", 3, "--json", "-o", "m.elm")


def scores(result):
    return json.loads(result.stdout)["scores"][0]


def test_folds_by_group_do_not_flatter(cli):
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(30), 6)
    frame = pd.DataFrame(rng.normal(size=(30, 4))[subject], columns=list("abcd"))
    frame = frame.assign(dose=rng.random(180), y=rng.normal(size=30)[subject])
    frame.to_csv("plain.csv", index=False)
    frame.assign(patient=subject).to_csv("d.csv", index=False)
    found, flattered, honest = (
        cli("fit", "plain.csv", *ELM),
        cli("fit", "plain.csv", "--shuffle", *ELM),
        cli("fit", "d.csv", "--group", "Patient", *ELM),
    )
    second = json.loads(found.stdout)["scores"][-1]
    assert "new subjects" in second["model"] and "repeated" not in honest.output + flattered.output
    assert second["r2"] < 0 and second["coverage"] > 0.85
    assert scores(flattered)["r2"] > 0.8 and scores(honest)["r2"] < 0
    assert scores(honest)["coverage"] > 0.85 and load("m.elm").n_features_in_ == 5
    quick = "--model", "elm", "--repeats", 1, "--jobs", 1
    assert "consider passing groups" in cli("compare", "plain.csv", *quick).stdout
    assert "in 30 groups" in cli("compare", "d.csv", "--group", "patient", *quick).stdout


def test_folds_in_time_do_not_flatter_and_the_terminal_says_what_the_report_does(cli, tmp_path):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(300, 4)).cumsum(axis=0)
    frame = pd.DataFrame(walks, columns=list("abcy"))
    frame.to_csv("plain.csv", index=False)
    frame.assign(day=pd.date_range("2024", periods=300)).sample(frac=1, random_state=0).to_csv(
        "d.csv", index=False
    )
    flattered = cli("fit", "plain.csv", "--shuffle", *ELM)
    assert scores(cli("fit", "plain.csv", *ELM))["rmse"] == scores(flattered)["rmse"]
    assert "dated by 'day'" in cli("fit", "d.csv", "--target", "y", *ELM).stdout
    honest = cli("fit", "d.csv", "--time", "day", "--drop", "day", *ELM, "--report", "r.html")
    assert scores(honest)["rmse"] > 2 * scores(flattered)["rmse"]
    page = html.unescape((tmp_path / "r.html").read_text())
    said = [line[9:] for line in honest.stderr.splitlines() if line.startswith("Warning: ")]
    assert page.count("<li>") == len(said) and all(line in page for line in said)


def test_a_sorted_table_is_no_series_and_drift_is_told(cli):
    X, y = surface(200)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    for key in "by":
        frame.sort_values(key).to_csv("d.csv", index=False)
        assert "Warning" not in cli("fit", "d.csv", *ELM).stderr
    assert "Warning" not in cli("evaluate", "m.elm", "d.csv").stderr
    frame.assign(y=y + 2).to_csv("d.csv", index=False)
    said = cli("evaluate", "m.elm", "d.csv").stderr
    assert "held only" in said and "inputs say little" not in said


@pytest.mark.parametrize("is_streamed", [False, True])
def test_weights_reach_the_fit_the_update_and_the_scores(cli, monkeypatch, is_streamed):
    if is_streamed:
        monkeypatch.setattr("stable_elm.data.labelled_table.LabelledTable.is_whole", False)
    (X, y), weights = surface(120), np.random.default_rng(0).uniform(0.5, 2, 120)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, w=weights)
    frame[:80].to_csv("d.csv", index=False)
    frame[80:].to_csv("e.csv", index=False)
    cli("fit", "d.csv", "--weight", "w", *ELM)
    peer = regressor("ELM").fit(X[:80], y[:80], weights[:80])
    expected = metrics.root_mean_squared_error(
        y[80:], peer.predict(X[80:]), sample_weight=weights[80:]
    )
    assert scores(cli("evaluate", "m.elm", "e.csv", "--weight", "w", "--json"))[
        "rmse"
    ] == pytest.approx(expected, rel=1e-4)
    cli("update", "m.elm", "e.csv", "--weight", "w")
    peer.partial_fit(X[80:], y[80:], weights[80:])
    assert_allclose(load("m.elm").predict(frame), peer.predict(X), atol=1e-4)


def test_a_rare_class_gets_its_scores_and_its_remedies(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    frame["state"] = np.where(frame["a"] + rng.normal(size=600) > 1.9, "fault", "ok")
    frame.to_csv("d.csv", index=False)
    plain = cli("fit", "d.csv", *ELM)
    assert "of the rows of 'fault' are found" in plain.stderr and "constant" not in plain.stderr
    for flags in (("--threshold", 0.1), ("--class-weight", "balanced")):
        assert scores(cli("fit", "d.csv", *ELM, *flags))["recall"] > 0.65 > scores(plain)["recall"]
    found, model = scores(cli("evaluate", "m.elm", "d.csv", "--json")), load("m.elm")
    truth, labels = frame["state"], model.predict(frame)
    assert [found["recall"], found["balanced_accuracy"], found["auc"]] == pytest.approx(
        [
            metrics.recall_score(truth, labels, pos_label="fault"),
            metrics.balanced_accuracy_score(truth, labels),
            metrics.roc_auc_score(truth, model.predict_proba(frame)[:, 1]),
        ]
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--group", "site", "--time", "a"), "only one of"),
        (("--group", "gaps"), "--group 'gaps' is missing in 1 rows"),
        (("--group", "y"), "is a target"),
        (("--time", "site"), "must hold dates or numbers"),
        (("--weight", "a"), "--weight 'a' holds -1"),
        (("--weight", "gaps"), "holds a missing cell"),
        (("--threshold", 0.2), "--threshold is for classes"),
    ],
)
def test_a_bad_role_is_named(cli, tmp_path, flags, message):
    (tmp_path / "d.csv").write_text("a,site,gaps,y\n-1,n,1,0.5\n2,s,,1.5\n3,s,2,2.5\n")
    assert message in cli("fit", "d.csv", "--target", "y", *ELM, *flags, fails=True).stderr
    assert not (tmp_path / "m.elm").exists()


def test_several_tables_are_ranked(cli, tmp_path):
    for seed in range(2):
        pd.DataFrame(np.column_stack(surface(80, seed=seed))).add_prefix("c").to_csv(
            f"{seed}.csv", index=False
        )
    flags = "--model", "elm", "--model", "linear", "--jobs", 1, "--repeats", 1, "--report", "r.html"
    assert "Friedman's test: χ² = 2" in cli("compare", "0.csv", "1.csv", *flags).stdout
    assert "Mean ranks" in (tmp_path / "r.html").read_text()
