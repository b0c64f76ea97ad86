import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree, run_c
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from support import classifier, coverage, quick, regressor, rmse, surface

from stable_elm import NARX, ELMRegressor, TableEncoder, distill, load, save


def table(n, seed):
    X, y = surface(n, 5, seed)
    kind = np.random.default_rng(seed).choice(["a", "b", "c"], n)
    frame = pd.DataFrame(X, columns=list("pqrst")).assign(kind=kind)
    return frame.assign(r=frame.r.mask(frame.s > 1.7)), y + np.sin(3 * X[:, 0]) * (kind == "a")


(X, y), (NEW, Y_NEW) = table(400, 0), table(2000, 1)
pytestmark = pytest.mark.xdist_group("distilled")


@pytest.fixture(scope="module")
def small():
    return distill(quick("AutoELM").fit(X, y), X, n_hidden=30)


def test_it_beats_a_plain_elm_of_its_size_and_its_intervals_hold(small):
    plain = regressor("ELM", n_hidden=30, encoder=TableEncoder()).fit(X, y)
    assert type(small) is ELMRegressor and small.n_hidden_ == 30
    assert rmse(small.predict(NEW), Y_NEW) < 0.5 * rmse(plain.predict(NEW), Y_NEW)
    assert 0.88 < coverage(small, NEW, Y_NEW, 0.9) < 0.99
    assert small.outside_training(NEW).mean() < 0.05
    assert small.outside_training(NEW.assign(p=9)).all()


def test_neither_its_file_nor_its_pickle_holds_a_training_row(small, tmp_path):
    save(small, tmp_path / "m.elm")
    numbers = X.drop(columns="kind").dropna().to_numpy()
    for content in ((tmp_path / "m.elm").read_bytes(), pickle.dumps(small)):
        assert not any(value.tobytes() in content for value in y)
        found = np.array([[cell.tobytes() in content for cell in row] for row in numbers])
        assert found.sum() <= 3 * 5 and found.sum(axis=1).max() <= 2  # the columns' ends, medians


def test_it_saves_exports_in_either_precision_and_goes_on_learning(small, tmp_path):
    save(small, tmp_path / "m.elm")
    loaded = load(tmp_path / "m.elm")
    assert_array_equal(loaded.predict_interval(NEW), small.predict_interval(NEW))
    assert_exports_agree(loaded, NEW[:50], tmp_path, 1e-8)
    (tmp_path / "single").mkdir()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        single = run_c(loaded, NEW[:50], tmp_path / "single", 0.9, "float32")[0]
        loaded.partial_fit(NEW[:400], Y_NEW[:400] + 1)
    assert_allclose(single[:, 0], small.predict(NEW[:50]), atol=1e-4)
    assert np.mean(loaded.predict(NEW) - small.predict(NEW)) == pytest.approx(0.5, abs=0.05)


def test_a_classifier_keeps_its_labels_and_its_probabilities():
    inputs, target = surface(1400)
    labels = np.array(["low", "middle", "high"])[np.digitize(target, [-1, 1])]
    large = classifier("StaELM", n_hidden=24).fit(inputs[:400], labels[:400])
    small = distill(large, inputs[:400], n_hidden=12)
    assert np.mean(small.predict(inputs[400:]) == large.predict(inputs[400:])) > 0.95
    losses = [log_loss(labels[400:], m.predict_proba(inputs[400:])) for m in (small, large)]
    assert losses[0] < 1.15 * losses[1]


def test_it_flags_rows_beyond_those_it_was_distilled_on():
    inputs, target = surface(300)
    large = quick("StaELM").fit(inputs, np.c_[target, -target])
    small = distill(large, inputs[inputs[:, 0] < 0], n_hidden=5)
    assert small.predict(inputs[:1] * 0).shape == (1, 2)
    assert small.outside_training(inputs[inputs[:, 0] > 1]).all()


def test_bad_arguments_are_named():
    inputs, target = surface(60)
    large = regressor("ELM").fit(inputs, target)
    for arguments, reason in [
        ((large, inputs[:5]), "at least 20 rows"),
        ((large, inputs, 0), "n_hidden must be"),
        ((large, inputs[:, :2]), "2 features"),
        ((NARX(None, 1, 1).fit(inputs[:, 0], target), inputs), "this is a NARX"),
    ]:
        with pytest.raises(ValueError, match=reason):
            distill(*arguments)
