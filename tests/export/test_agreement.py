"""ONNX and C give what Python gives."""

import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree, run_c, run_onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from support import FAMILIES, PAPER_FAMILIES, PENGUINS, classifier, quick, regressor, surface

import stable_elm
from stable_elm import TableEncoder

X, y = surface(120)
X = np.exp(2 * X) * [1, 1e4, 1] + [0, 0, 1e5]
NEW = np.vstack([X[:20], X[20:40] * [3, 2, 1]])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # rows are outside, on purpose


@pytest.mark.parametrize(
    "model",
    [
        *map(quick, FAMILIES),
        *(
            getattr(stable_elm, family + "Regressor").from_paper(4, random_state=0)
            for family in PAPER_FAMILIES
        ),
        *(
            regressor("ELM", n_hidden=20, activation=name, direct_links=True)
            for name in ("tanh", "relu", "sine", "linear")
        ),
        regressor("ELM", n_hidden=0, direct_links=True),
        regressor("ELM", n_hidden=10, dtype="float32"),
        regressor("StaELM", n_hidden=7, direct_links=True),
        regressor("StaELM", n_hidden=1, solver="features"),
        regressor("HNBKM", n_hidden=30, solver="low_rank"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("target", [np.exp(y), np.c_[y, y**2]], ids=["one", "two"])
def test_regressors(model, target, tmp_path):
    assert_exports_agree(model.fit(X, target), NEW, tmp_path, 1e-4 * target.std())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "labels",
    [np.digitize(y, [-1, 1]) * 3, np.where(y > 0, "é", "b"), y > 0],
    ids=["int", "text", "bool"],
)
def test_classifiers(family, labels, tmp_path):
    model = classifier(family, **{"n_hidden": 12} if family != "KernelELM" else {}).fit(X, labels)
    found = run_onnx(model, NEW, tmp_path)
    assert_array_equal(found["label"], model.predict(NEW))
    for chances in (found["probabilities"], run_c(model, NEW, tmp_path)[0]):
        assert_allclose(chances, model.predict_proba(NEW), atol=1e-6)


def test_several_outputs_and_a_class_that_came_late(tmp_path):
    labels = np.c_[np.digitize(y, [-1, 1]), y > 0]
    first = labels[:, 0] > 0
    model = classifier("ELM", n_hidden=12).fit(X[first], labels[first])
    model.partial_fit(X[~first], labels[~first])
    found, expected = run_onnx(model, NEW, tmp_path), model.predict_proba(NEW)
    assert_array_equal(np.c_[found["label_0"], found["label_1"]], model.predict(NEW))
    assert_allclose(found["probabilities_0"], expected[0], atol=1e-6)
    assert_allclose(run_c(model, NEW, tmp_path)[0], np.hstack(expected), atol=1e-6)


@pytest.fixture
def penguins():
    frame = pd.read_csv(PENGUINS)[::3].reset_index(drop=True)
    frame["day"] = pd.to_datetime(frame.index * 173 - 9000, unit="h")  # before 1970, too
    frame["nothing"] = np.nan
    mass = frame.pop("body_mass_g").fillna(4000)
    new = frame.copy()
    new.loc[0, "island"], new.loc[2, "species"], new.loc[3, "day"] = "unseen", None, pd.NaT
    new.loc[4, "nothing"] = 7.0
    return frame, mass, new


@pytest.mark.parametrize("family", ["AutoELM", "ELM"])
def test_text_dates_and_missing_cells(family, penguins, tmp_path):
    frame, mass, new = penguins
    model = quick(family, encoder=TableEncoder()).fit(frame, mass)
    assert model.outside_training(new)[[0, 2, 3]].all()
    assert_exports_agree(model, new, tmp_path, 1e-4 * mass.std())


def test_a_pipelines_encoder_is_included_and_intervals_are_not_by_default(penguins, tmp_path):
    frame, mass, new = penguins
    model = make_pipeline(TableEncoder(), regressor("ELM", n_hidden=20)).fit(frame, mass)
    found = run_onnx(model, new, tmp_path)
    assert list(found) == ["prediction"]
    assert_allclose(found["prediction"], model.predict(new))
    assert_allclose(run_c(model, new, tmp_path)[0], model.predict(new)[:, None])


def test_local_detail(rough_model, tmp_path):
    model, inputs, target = rough_model
    assert_exports_agree(model, inputs[:30] + 0.01, tmp_path, 1e-4 * target.std())


def test_a_model_that_has_forgotten_flags_the_same_rows(tmp_path):
    x = np.linspace(0, 10, 300)[:, None]
    model = regressor("ELM", n_hidden=10).partial_fit(x, np.sin(x[:, 0]), forgetting=0.9)
    assert 0 < model.outside_training(x).mean() < 1
    assert_exports_agree(model, x, tmp_path, 1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_row_that_python_refuses_gives_nan(bad, tmp_path):
    model = regressor("ELM", n_hidden=20, activation="relu").fit(X, y)
    rows = np.array([X[0], [bad, *X[0, 1:]]])
    found, (out, outside) = run_onnx(model, rows, tmp_path, 0.9), run_c(model, rows, tmp_path, 0.9)
    assert np.isnan(out).tolist() == [[False] * 3, [True] * 3]
    assert np.isnan(found["prediction"]).tolist() == [False, True]
    assert outside[1] and found["outside"][1]


def test_other_spellings_of_a_code_and_labels_of_numpys_string_type(tmp_path):
    labels = np.array(["no", "yes"] * 10, np.dtypes.StringDType())
    model = classifier("ELM", encoder=TableEncoder())
    model.fit(pd.DataFrame({"k": ["1.0", "2.0"] * 10}), labels)
    found = run_onnx(model, pd.DataFrame({"k": ["1", "2", "1.0", "2.0"]}), tmp_path)
    assert found["label"].tolist() == ["no", "yes", "no", "yes"]


def test_empty_text_beside_missing_cells_goes_to_c_alone(tmp_path):
    frame = pd.DataFrame({"c": ["u", "", None] * 20})
    model = regressor("ELM", n_hidden=20, encoder=TableEncoder()).fit(frame, [0.0, 1.0, 5.0] * 20)
    with pytest.raises(ValueError, match="'c' has both empty text and missing"):
        stable_elm.to_onnx(model, tmp_path / "m.onnx")
    assert_allclose(run_c(model, frame[:3], tmp_path)[0][:, 0], [0, 1, 5], atol=1e-3)


@pytest.mark.parametrize(("export", "name"), [("to_onnx", "m.onnx"), ("to_c", "m.c")])
def test_what_cannot_be_exported_is_refused_and_nothing_is_written(
    export, name, tmp_path, monkeypatch
):
    export, path = getattr(stable_elm, export), tmp_path / name
    for model, coverage, reason in [
        (classifier("ELM").fit(X, y > 0), 0.9, "leave out coverage"),
        (regressor("ELM").fit(X, y), 95, r"coverage must be a number in \(0, 1\)"),
        (regressor("ELM"), None, "not fitted"),
        (TableEncoder().fit(X), None, "this is a TableEncoder"),
        (stable_elm.NARX(None, 1, 1).fit(X[:10, 0], y[:10]), 0.9, "a dynamic model"),
    ]:
        with pytest.raises(ValueError, match=reason):
            export(model, path, coverage=coverage)
    monkeypatch.setattr("stable_elm.export.program.MOST_NUMBERS", 1000)
    with pytest.raises(ValueError, match=r"limit of 1,000 numbers.*distill"):
        export(regressor("StaELM").fit(X, y), path)
    assert not list(tmp_path.iterdir())
