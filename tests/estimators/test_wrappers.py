"""Every estimator inside the scorers, searches and meta-estimators of scikit-learn."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import ensemble, metrics, multiclass, multioutput
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import FAMILIES, classifier, regressor

rng = np.random.default_rng(0)
X = rng.normal(size=(72, 2))
y = 2 * X[:, 0] + rng.normal(0, 0.1, 72)
LABELS = np.where(y > 0, "up", "down")
HALVES = [(np.arange(36), np.arange(36, 72))]
SIZES = {"AutoELM": {"n_hidden": 8, "evidence_steps": 0}, "KernelELM": {"gamma": 0.1}}
SIZES["WellConditionedELM"] = {"n_hidden": 3}
pytestmark = [
    pytest.mark.parametrize("family", FAMILIES),
    pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning"),
]


@pytest.fixture(params=[False, True], ids=["plain", "routed"], autouse=True)
def is_routed(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


def small(make, family):
    return make(family, **SIZES.get(family, {"n_hidden": 8}))


def test_named_scorers_give_the_metric(family):
    model = small(regressor, family)
    names = ["r2", "neg_root_mean_squared_error"]
    found = selection.cross_validate(model, X, y, cv=HALVES, scoring=names, error_score="raise")
    errors = model.fit(X[:36], y[:36]).predict(X[36:]) - y[36:]
    assert_allclose(found["test_r2"], 1 - np.mean(errors**2) / y[36:].var())
    assert_allclose(found["test_neg_root_mean_squared_error"], -np.sqrt(np.mean(errors**2)))

    model, names = small(classifier, family), ["roc_auc", "neg_log_loss", "f1_macro"]
    found = selection.cross_validate(model, X, LABELS, cv=HALVES, scoring=names)
    chances = model.fit(X[:36], LABELS[:36]).predict_proba(X[36:])
    assert_allclose(found["test_roc_auc"], metrics.roc_auc_score(LABELS[36:], chances[:, 1]))
    assert_allclose(found["test_neg_log_loss"], -metrics.log_loss(LABELS[36:], chances))
    assert found["test_f1_macro"] > 0.8
    assert_allclose(np.exp(model.predict_log_proba(X[36:])), chances)


def test_a_search_by_groups_passes_over_a_bad_first_candidate(family):
    steps = make_pipeline(StandardScaler(), small(regressor, family))
    blind = sklearn.preprocessing.FunctionTransformer(lambda rows: rows[:, 1:] * [1, -1])
    grid = {"standardscaler": [blind, StandardScaler()]}
    search = selection.GridSearchCV(steps, grid, scoring="r2", cv=selection.GroupKFold(2))
    assert search.fit(X, y, groups=np.arange(72) // 6).best_index_ == 1


def test_weights_reach_the_fit(family, is_routed):
    model, weights = small(regressor, family), 1.0 * (np.arange(72) % 4 > 0)
    if is_routed:
        model.set_fit_request(sample_weight=True)
    spoiled, given = np.where(weights, y, -y), {"sample_weight": weights}
    found = selection.cross_val_predict(model, X, spoiled, cv=2, params=given)
    assert metrics.r2_score(y, found) > 0.9


def test_regressors_in_meta_estimators(family):
    model = small(regressor, family)
    for wrapper in (
        TransformedTargetRegressor(model, transformer=StandardScaler()),
        ensemble.BaggingRegressor(model, 2, random_state=0),
        ensemble.VotingRegressor([("elm", model)]),
        ensemble.StackingRegressor([("elm", model)], cv=2),
    ):
        assert metrics.get_scorer("r2")(wrapper.fit(X, y), X, y) > 0.9, wrapper
    Y = np.c_[y, -y]
    for wrapper in (multioutput.MultiOutputRegressor(model), multioutput.RegressorChain(model)):
        assert wrapper.fit(X, Y).score(X, Y) > 0.9, wrapper
    selector = SequentialFeatureSelector(model, n_features_to_select=1, scoring="r2", cv=HALVES)
    assert selector.fit(X, y).get_support().tolist() == [True, False]
    fitted = clone(model).fit(X, y)
    shares = permutation_importance(fitted, X, y, scoring="r2", n_repeats=1, random_state=0)
    assert shares.importances_mean[0] > 1 > 10 * shares.importances_mean[1]
    curve = partial_dependence(fitted, X, [0], grid_resolution=3)
    assert_allclose(curve.average[0], 2 * curve.grid_values[0], atol=0.5)


def test_classifiers_in_meta_estimators(family):
    model = small(classifier, family)
    for wrapper in (
        CalibratedClassifierCV(model, cv=HALVES),
        selection.TunedThresholdClassifierCV(model, cv=0.3, random_state=0),
        ensemble.BaggingClassifier(model, 2, random_state=0),
        ensemble.VotingClassifier([("elm", model)], voting="soft"),
        ensemble.StackingClassifier([("elm", model)], cv=2),
        multiclass.OneVsRestClassifier(model),
        multiclass.OneVsOneClassifier(model),
    ):
        assert wrapper.fit(X, LABELS).score(X, LABELS) > 0.85, wrapper
