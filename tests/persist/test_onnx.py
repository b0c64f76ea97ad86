import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from support import FAMILIES, PAPER_FAMILIES, PENGUINS, classifier, regressor, surface

import stable_elm

X, y = surface(120)
X = np.exp(2 * X) * [1, 1e4, 1] + [0, 0, 1e5]
NEW = np.vstack([X[:20], X[20:40] * [3, 2, 1]])


@pytest.fixture
def session(tmp_path):
    def export(model):
        stable_elm.to_onnx(model, tmp_path / "m.onnx")
        return onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])

    return export


@pytest.mark.parametrize(
    "model",
    [
        *map(regressor, FAMILIES),
        *(
            getattr(stable_elm, family + "Regressor").from_paper(4, random_state=0)
            for family in PAPER_FAMILIES
        ),
        *(
            regressor("ELM", activation=name, direct_links=True)
            for name in ("tanh", "relu", "sine", "linear")
        ),
        regressor("ELM", n_hidden=10, dtype="float32"),
        regressor("StaELM", n_hidden=7, direct_links=True),
        regressor("HNBKM", solver="low_rank"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("target", [np.exp(y), np.c_[y, y**2]], ids=["one", "two"])
def test_regressors(session, model, target):
    (predicted,) = session(model.fit(X, target)).run(None, {"X": NEW})
    assert_allclose(predicted, model.predict(NEW), rtol=0, atol=1e-4 * target.std())


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "labels",
    [np.digitize(y, [-1, 1]) * 3, np.where(y > 0, "é", "b"), y > 0],
    ids=["int", "text", "bool"],
)
def test_classifiers(session, family, labels):
    model = classifier(family).fit(X, labels)
    predicted, chances = session(model).run(["label", "probabilities"], {"X": NEW})
    assert_array_equal(predicted, model.predict(NEW))
    assert_allclose(chances, model.predict_proba(NEW), atol=1e-6)


@pytest.mark.parametrize(
    "model", [regressor("AutoELM"), make_pipeline(stable_elm.TableEncoder(), regressor("ELM"))]
)
def test_text_dates_and_missing_cells(session, model):
    frame = pd.read_csv(PENGUINS)[::3].assign(day=lambda f: pd.to_datetime(f.index * 5, unit="D"))
    mass = frame.pop("body_mass_g").fillna(4000)
    exported = session(model.fit(frame, mass))
    frame.loc[0, "island"] = "unseen"
    columns = json.loads(exported.get_modelmeta().custom_metadata_map["inputs"])
    numbers = frame.assign(day=(frame.day - pd.Timestamp(0)).dt.total_seconds())[columns["X"]]
    feed = {
        "X": numbers.to_numpy(float),
        "categories": frame[columns["categories"]].fillna("").to_numpy(object),
    }
    assert_allclose(
        exported.run(None, feed)[0], model.predict(frame), rtol=0, atol=1e-4 * mass.std()
    )


def test_what_cannot_be_exported_is_refused(session):
    with pytest.raises(ValueError, match="this is a NARX"):
        session(stable_elm.NARX(None, 1, 1).fit(X[:10, 0], y[:10]))


def test_other_spellings_of_a_code_and_labels_of_numpys_string_type(session):
    labels = np.array(["no", "yes"] * 10, np.dtypes.StringDType())
    model = classifier("ELM", encoder=stable_elm.TableEncoder())
    exported = session(model.fit(pd.DataFrame({"k": ["1.0", "2.0"] * 10}), labels))
    feed = {"categories": np.array([["1"], ["2"], ["1.0"], ["2.0"]], dtype=object)}
    assert exported.run(["label"], feed)[0].tolist() == ["no", "yes", "no", "yes"]
