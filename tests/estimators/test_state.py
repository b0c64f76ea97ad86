"""What a model answers follows from its batches alone, and no change to it is lost."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, answers, classifier, coverage, quick, regressor, surface

from stable_elm import NARX, HiddenLayer, TableEncoder, load, save

X, y = surface(400)
NEW = surface(20, seed=1)[0]
FRAME = pd.DataFrame(X[:60], columns=["a", "b", "c"])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("family", "options"), [*((f, {}) for f in FAMILIES), ("StaELM", {"n_hidden": 12})]
)
@settings(max_examples=3)
@given(
    sizes=st.lists(st.sampled_from([1, 1, 1, 2, 30]), min_size=3, max_size=9),
    start=st.sampled_from(["fit", "partial_fit"]),
    forgetting=st.sampled_from([1, 0.9]),
)
def test_reading_and_saving_change_nothing(
    family, options, sizes, start, forgetting, tmp_path_factory
):
    path = tmp_path_factory.mktemp("state") / "m.elm"
    untouched, read, reloaded = (
        getattr(quick(family, **options), start)(X[:60], y[:60]) for _ in range(3)
    )
    for rows in np.split(np.arange(60, 60 + sum(sizes)), np.cumsum(sizes)[:-1]):
        answers(read, NEW)
        save(read, path)
        pickle.dumps(read)
        save(reloaded, path)
        reloaded = load(path)
        for model in (untouched, read, reloaded):
            model.partial_fit(X[rows], y[rows], forgetting=forgetting)
    assert_array_equal(answers(read, NEW), answers(untouched, NEW))
    assert_allclose(reloaded.predict(NEW), untouched.predict(NEW), atol=1e-5)
    # A file holds no rows to score again, so its held-out errors stay as they were when saved.
    widths = [np.ptp(model.predict_interval(NEW, 0.8), axis=0) for model in (reloaded, untouched)]
    is_dense = getattr(reloaded, "solver_", "") == "dense"
    assert_allclose(*np.log2(widths), atol=1e-4 if is_dense else 0.6 if forgetting == 1 else 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_reading_a_classifier_changes_nothing(family):
    labels = np.digitize(y, [-1, 1])
    untouched, read = (classifier(family).partial_fit(X[:40], labels[:40] > 0) for _ in range(2))
    for rows in np.split(np.arange(40, 120), [1, 2, 40, 41]):
        read.predict_proba(NEW)
        for model in (untouched, read):
            model.partial_fit(X[rows], labels[rows])
    assert_array_equal(read.predict_proba(NEW), untouched.predict_proba(NEW))


def test_a_linear_models_file_holds_no_inputs_after_fit_or_update(cli, tmp_path):
    save(regressor("ELM").fit(FRAME, pd.Series(y[:60], name="y")), "m.elm")
    pd.DataFrame(X[60:90], columns=FRAME.columns).assign(y=y[60:90]).to_parquet("new.parquet")
    cli("update", "m.elm", "new.parquet")
    content = (tmp_path / "m.elm").read_bytes()
    assert not any(target.tobytes() in content for target in y[:90])
    assert sum(cell.tobytes() in content for cell in X[:90].ravel()) <= 12  # the columns' ends


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("ELM", {"alpha": 10.0}),
        ("ELM", {"dtype": np.float32}),
        ("BayesianELM", {"n_hidden": 7}),
        ("HNBKM", {"length_scale": 2.0}),
        ("StaELM", {"encoder__max_categories": 3}),
        ("WellConditionedELM", {"encoder": None}),
        ("AutoELM", {"max_rank": 10}),
    ],
)
def test_partial_fit_refuses_a_changed_parameter(family, change, tmp_path):
    model = quick(family, encoder=TableEncoder()).fit(X[:40], y[:40])
    original = copy.deepcopy(model.get_params(deep=False))
    save(model.set_params(**change), tmp_path / "m.elm")
    for each in (model, load(tmp_path / "m.elm")):
        with pytest.raises(ValueError, match=f"'{next(iter(change))}'.* changed since the fit"):
            each.partial_fit(X[40:50], y[40:50])
        assert each.set_params(**original).partial_fit(X[40:50], y[40:50]).n_samples_seen_ == 50


def test_narx_refuses_a_changed_parameter():
    model = NARX(regressor("ELM", n_hidden=5), 1, [0, 1]).fit(X[:, 0], y)
    with pytest.raises(ValueError, match="'estimator__alpha' changed"):
        model.set_params(estimator__alpha=1.0).partial_fit(X[:9, 0], y[:9])


def test_some_parameters_may_change_between_batches():
    model = regressor("BayesianELM", random_state=np.random.default_rng(0)).fit(X[:200], y[:200])
    model.set_params(calibrate=False, block_size=16).partial_fit(X[200:], y[200:])
    mean, std = model.predict(NEW, return_std=True)
    assert_allclose(model.predict_interval(NEW)[1], mean + 1.959964 * std, rtol=1e-6)
    assert model._state.predictors[0].read_out.state.block_size == 16


@pytest.mark.parametrize(
    "fit",
    [
        *(lambda f=family: quick(f).fit(FRAME, np.c_[y[:60], -y[:60]]) for family in FAMILIES),
        lambda: classifier("BayesianELM").fit(FRAME, y[:60] > 0),
        lambda: HiddenLayer(5).fit(FRAME),
        lambda: TableEncoder().fit(FRAME),
        lambda: NARX(regressor("ELM", n_hidden=5), 1, 1).fit(X[:, 0], y),
    ],
)
def test_every_fitted_array_refuses_a_write(fit):
    model = fit()
    names = [name for name in dir(type(model)) if name[-1] == "_" and name[0] != "_"]
    arrays = [a for name in names if isinstance(a := getattr(model, name), np.ndarray)]
    assert arrays
    for array in arrays:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0


def test_feature_names_can_be_set_or_removed():
    model = quick("AutoELM").fit(FRAME, y[:60])
    expected, twin = model.predict(FRAME), copy.deepcopy(model)
    twin.feature_names_in_ = ["z", "b", "c"]
    assert_array_equal(twin.predict(FRAME.rename(columns={"a": "z"})[["c", "b", "z"]]), expected)
    twin.feature_names_in_ = None
    assert not hasattr(twin, "feature_names_in_")
    assert_allclose(twin.predict(X[:60]), expected)
    with pytest.raises(ValueError, match="3 distinct names"):
        model.feature_names_in_ = ["a", "a", "b"]


@pytest.mark.parametrize("forgetting", [1, 0.999])
def test_the_extra_width_of_a_small_first_batch_fades(forgetting):
    inputs, target = surface(4000, 6, noise=0.5)
    model = quick("AutoELM").fit(inputs[:35], target[:35])
    assert model._state.predictors[0].calibration.optimism > 1.2
    model.partial_fit(inputs[35:1000], target[35:1000], forgetting=forgetting)
    assert coverage(model, inputs[1000:], target[1000:], 0.6) == pytest.approx(0.6, abs=0.04)
