"""scikit-learn's own checks, and refusals that leave a model as it was."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator
from support import BAYESIAN, FAMILIES, PAPER_FAMILIES, SMALL, classifier, regressor, surface

import stable_elm

ESTIMATORS = [family + task for family in FAMILIES for task in ("Regressor", "Classifier")]
X, y = surface(60)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [*ESTIMATORS, "HiddenLayer", "TableEncoder"])
def test_check_estimator(name, monkeypatch):
    sizes = SMALL | {"AutoELM": {"n_hidden": 16, "evidence_steps": 1}}
    if name.endswith("Classifier"):  # the regressors cover the search for these
        sizes |= {"HNBKM": {"n_hidden": 60, "length_scale": 3.0}, "KernelELM": {"gamma": 0.3}}
    model = getattr(stable_elm, name)(**sizes.get(re.sub("Regressor|Classifier", "", name), {}))
    statuses = [result["status"] for result in check_estimator(model)]
    assert set(statuses) <= {"passed", "skipped"} and statuses.count("passed") > 40


@pytest.mark.parametrize("family", [own for own in FAMILIES if own != "KernelELM"])
@pytest.mark.parametrize("value", [0, -3, 2.5, True, "many"])
def test_a_bad_size_is_named_with_its_range(family, value):
    with pytest.raises(ValueError, match=r"n_hidden must be an integer >= \d"):
        regressor(family, n_hidden=value).fit(X, y)


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        ("ELM", "alpha", -1),
        ("ELM", "alpha", np.nan),
        ("ELM", "dtype", "int8"),
        ("ELM", "activation", "Sigmoid"),
        ("ELM", "direct_links", "no"),
        ("ELM", "random_state", -1),
        ("BayesianELM", "alpha", 0),
        ("StaELM", "noise_variance", np.inf),
        ("HNBKM", "solver", "features"),
        ("WellConditionedELM", "max_condition", 0.5),
    ],
)
def test_a_bad_parameter_is_named(family, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        regressor(family, **{name: value}).fit(X, y)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_refused_batch_names_its_fault_and_changes_nothing(family):
    model = regressor(family).fit(FRAME, y)
    before = model.predict_interval(FRAME)
    faults = [
        (FRAME.assign(b=np.inf), y, "olumn 'b'"),
        (FRAME.assign(b="text"), y, "olumn 'b'"),
        (FRAME.rename(columns={"c": "C"}), y, "lacks .*'c'.*Did you mean 'C'"),
        (FRAME, np.r_[y[1:], np.nan], "y contains NaN"),
        (FRAME, y[1:], "60 rows, but y has 59"),
        (FRAME, np.c_[y, y], "y has 2 columns"),
    ]
    for table, target, message in faults:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(table, target)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(FRAME[["a"]], y, sample_weight=-np.ones(60))
    assert_array_equal(model.predict_interval(FRAME), before)


@pytest.mark.parametrize("family", PAPER_FAMILIES)
def test_nan_is_refused_by_column_at_fit_and_at_predict(family):
    holed = FRAME.assign(c=FRAME.c.mask(FRAME.index == 7))
    with pytest.raises(ValueError, match=r"NaN in column 'c', first at row 7.*TableEncoder"):
        regressor(family).fit(holed, y)
    with pytest.raises(ValueError, match="NaN in column 2"):
        regressor(family).fit(X, y).predict(holed.to_numpy())


@pytest.mark.parametrize("family", FAMILIES)
def test_columns_are_matched_by_name_in_any_library(family):
    model, shuffled = regressor(family).fit(FRAME, y), FRAME[["c", "a", "b"]]
    for frame in (
        shuffled,
        pa.table(shuffled),
        pl.from_pandas(shuffled),
        shuffled.assign(extra="x"),
    ):
        assert_allclose(model.predict(frame), model.predict(FRAME), atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_fixes_the_result_and_global_state_is_untouched(family):
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first = regressor(family).fit(X, y).predict(X)
    regressor(family, random_state=None).fit(X, y)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    np.random.random(5)  # noqa: NPY002
    assert_array_equal(regressor(family).fit(X, y).predict(X), first)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("labels", [(3, 7, 9), ("no", "yes", "Yes"), (False, True, True)])
def test_labels_keep_their_type_and_a_class_may_have_one_row(family, labels):
    target = np.array(labels)[np.r_[(y[1:] > 0).astype(int), 2]]
    model = classifier(family).fit(X, target)
    chances = model.predict_proba(X)
    assert model.predict(X).dtype == target.dtype
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X))


@pytest.mark.parametrize("labels", [["a", None], ["a", np.nan], ["a", 1], [1.0, np.nan]])
def test_missing_or_mixed_labels_are_refused(labels):
    with pytest.raises(ValueError, match="y contains"):
        classifier("ELM").fit(X, labels * 30)


def test_the_callers_arrays_can_change_after_a_fit():
    data, target = X.copy(), y.copy()
    model = regressor("StaELM").fit(data, target)
    data[:], target[:] = 0, 0
    assert_array_equal(model.predict_interval(X), regressor("StaELM").fit(X, y).predict_interval(X))


@pytest.mark.parametrize("family", BAYESIAN[:3])
def test_a_classifier_says_when_a_parameter_has_no_effect(family):
    with pytest.warns(stable_elm.ModelWarning, match="calibrate=False has no effect on a class"):
        classifier(family, calibrate=False).fit(X, y > 0)


@pytest.mark.filterwarnings("error")
def test_the_papers_classifier_has_nothing_to_say():
    assert (
        stable_elm.StaELMClassifier.from_paper(10, random_state=0).fit(X, y > 0).score(X, y > 0)
        > 0.9
    )


def test_no_units_and_direct_links_make_ridge():
    model = regressor("ELM", n_hidden=0, direct_links=True, alpha=3.0, input_scaling="none")
    assert_allclose(model.fit(X, y).predict(X), Ridge(3.0).fit(X, y).predict(X))
