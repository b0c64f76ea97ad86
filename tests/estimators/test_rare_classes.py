import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight
from support import FAMILIES, classifier

from stable_elm import load, save, to_onnx

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
y = np.where(X[:, 0] + rng.normal(size=400) > 1.8, "bad", "good")


@pytest.mark.parametrize("given", ["balanced", {"bad": 6}])
@pytest.mark.parametrize("family", FAMILIES)
def test_class_weights_are_scikit_learns_sample_weights(family, given, tmp_path):
    model = classifier(family, class_weight=given).fit(X[:200], y[:200])
    weights = compute_sample_weight(given, y[:200])
    peer = classifier(family).fit(X[:200], y[:200], weights)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    save(model, tmp_path / "m.elm")
    model = load(tmp_path / "m.elm").partial_fit(X[200:], y[200:])
    later = np.where(y[200:] == "bad", weights.max(), weights.min())
    peer.partial_fit(X[200:], y[200:], sample_weight=later)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_a_threshold_is_on_the_rare_class_in_a_file_and_an_export_too(tmp_path):
    save(classifier("ELM", threshold=0.15).fit(X, y), tmp_path / "m.elm")
    model = load(tmp_path / "m.elm")
    expected = np.where(model.predict_proba(X)[:, 0] > 0.15, "bad", "good")
    assert_array_equal(model.predict(X), expected)
    to_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_array_equal(session.run(["label"], {"X": X})[0], expected)
    assert np.sum(model.set_params(threshold=None).predict(X) == "bad") < np.sum(expected == "bad")


@pytest.mark.parametrize("event", [None, "bad", "good"])
@pytest.mark.parametrize("rare", ["bad", "good"])
def test_the_threshold_is_for_the_event_whichever_class_is_rare(rare, event, tmp_path):
    labels = y if rare == "bad" else np.where(y == "bad", "good", "bad")
    fresh = classifier("ELM", threshold=0.2, event=event).fit(X, labels)
    flagged = fresh.predict(X) == (event or rare)
    assert_array_equal(flagged, fresh.predict_proba(X)[:, int((event or rare) == "good")] > 0.2)
    save(fresh, tmp_path / "m.elm")
    assert_array_equal(load(tmp_path / "m.elm").predict(X), fresh.predict(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"class_weight": "even"}, "class_weight must be"),
        ({"class_weight": {"bad": -1}}, r"class_weight\['bad'\] must be"),
        ({"class_weight": {"Bad": 2}}, "Did you mean 'bad'"),
        ({"threshold": 15}, "threshold must be"),
        ({"threshold": 0.2}, "two classes; there are 3"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        classifier("ELM", **parameters).fit(X, np.r_[["odd"], y[1:]])
