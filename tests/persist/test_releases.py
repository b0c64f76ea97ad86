"""Files and pickles made by each release answer as they did then, and go on learning."""

import copy
import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from persist.pinned import PLANTS, answers, as_table, readings, steps

from stable_elm import load, monitor, save

OPENERS = {
    ".elm": load,
    ".pickle": lambda path: pickle.loads(path.read_bytes()),
    ".joblib": joblib.load,
}
STEPPERS = {".stepper": OPENERS[".pickle"], ".saved_stepper": load}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # some rows are new, on purpose


def pinned(*suffixes):
    paths = sorted(p for p in Path(__file__).parent.glob("release_*/*") if p.suffix in suffixes)
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


def opened(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    return OPENERS[path.suffix](path), as_table(expected["inputs"]), expected


@pinned(*STEPPERS)
def test_a_running_stepper_goes_on_where_it_was(path):
    expected = json.loads(path.with_name("expected.json").read_text())
    X = as_table(expected["inputs"])
    assert_allclose(steps(STEPPERS[path.suffix](path), X), expected["steps"][path.stem], 1e-6, 1e-6)
    if "readings" in expected:  # the second release's steppers gave none
        found = readings(STEPPERS[path.suffix](path), X)
        assert_allclose(found, expected["readings"][path.stem], 1e-6, 1e-6)


@pinned(*OPENERS)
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


@pinned(*OPENERS)
def test_it_goes_on_learning(path):
    model, X, expected = opened(path)
    if not hasattr(model, "partial_fit"):
        pytest.skip("transformers and pipelines have no partial_fit")
    before = expected["answers"][path.stem]
    if isinstance(model, PLANTS):
        u = np.tile(X["x"].to_numpy() / 2, 20)
        start = np.zeros(model.n_initial_)
        run = model.simulate(u, start)
        model.partial_fit(u, 2 * run, new_record=True)
        assert np.abs(model.simulate(u, start) - run).max() > 1e-3
        return
    seen, y = model.n_samples_seen_, np.array(before["predict"])
    if "probabilities" in before:
        known = model.classes_.tolist()
        model.set_params(threshold=None).partial_fit(X, ["third"] * len(X))
        assert model.classes_.tolist() == [*known, "third"]
    else:
        unmoved = copy.copy(model).partial_fit(X, y).predict(X)
        assert (model.partial_fit(X, y + 1).predict(X) - unmoved).mean() > 0
    assert model.n_samples_seen_ == seen + len(X)


def test_what_an_old_format_lacks_raises_no_alarm_and_keeps_whole_columns_whole():
    folder = Path(__file__).parent
    stepper = load(folder / "release_1" / "narx.elm").start(np.zeros(3), np.zeros(3))
    for u in [1.5] * 50 + [-1.5]:  # neither the hold nor the move can be judged
        stepper.step(u)
        assert not stepper.reading.status.startswith(("frozen", "jump"))
    model, X, _ = opened(folder / "release_1" / "staelm_dense.elm")
    assert model._state.profile.is_whole[[0, 3]].tolist() == [False, True]  # x, and kind=a
    same_x = X.set_column(0, "x", [np.full(len(X), 0.5)]).take(np.arange(60) % 4)
    assert "frozen" not in str(monitor(model, same_x).to_pylist())
