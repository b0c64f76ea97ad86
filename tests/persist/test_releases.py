"""Files and pickles made by each release answer as they did then, and go on learning."""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from persist.pinned import answers, as_table

from stable_elm import NARX, load, save

OPENERS = {
    ".elm": load,
    ".pickle": lambda path: pickle.loads(path.read_bytes()),
    ".joblib": joblib.load,
}
pytestmark = [
    pytest.mark.parametrize(
        "path",
        sorted(p for p in Path(__file__).parent.glob("release_*/*") if p.suffix in OPENERS),
        ids=lambda path: f"{path.parent.name}/{path.name}",
    ),
    pytest.mark.filterwarnings("ignore::UserWarning"),  # the rows include new ones, on purpose
]


def opened(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    return OPENERS[path.suffix](path), as_table(expected["inputs"]), expected


def test_it_answers_as_it_did_and_again_after_saving(path, tmp_path):
    model, X, expected = opened(path)
    save(model, tmp_path / "again.elm")
    tolerance = 1e-5 if path.stem in ("float32", "layer") else 1e-6
    for each in (model, load(tmp_path / "again.elm"), pickle.loads(pickle.dumps(model))):
        found = answers(each, X)
        assert found.keys() == expected["answers"][path.stem].keys()
        for question, answer in expected["answers"][path.stem].items():
            if np.asarray(answer).dtype.kind == "f":
                assert_allclose(found[question], answer, tolerance, tolerance, err_msg=question)
            else:
                assert found[question] == answer, question


def test_it_goes_on_learning(path):
    model, X, expected = opened(path)
    if not hasattr(model, "partial_fit"):
        pytest.skip("transformers and pipelines have no partial_fit")
    before = expected["answers"][path.stem]
    if isinstance(model, NARX):
        seen = model.estimator_.n_samples_seen_
        model.partial_fit(X["x"].to_numpy(), before["simulate"])
        assert model.estimator_.n_samples_seen_ == seen + len(X)
        return
    seen, y = model.n_samples_seen_, np.array(before["predict"])
    if "probabilities" in before:
        model.partial_fit(X, ["third"] * len(X))
        assert model.classes_.tolist() == ["high", "low", "third"]
    else:
        assert (model.partial_fit(X, y + 5).predict(X) - y).mean() > 0
    assert model.n_samples_seen_ == seen + len(X)
