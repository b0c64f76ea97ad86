"""Intervals hold on rows unlike any that were learned, and stay as they are on the others."""

import numpy as np
import pandas as pd
import pytest
from export.runners import assert_exports_agree
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss
from support import FAMILIES, classifier, coverage, quick, regressor

from stable_elm import TableEncoder
from stable_elm._numerics.ops import NUMPY

pytestmark = pytest.mark.filterwarnings("ignore::stable_elm.ExtrapolationWarning")
rng = np.random.default_rng(3)
OVEN = np.r_[rng.integers(12, size=300), rng.integers(12, 200, size=300)]
X = pd.DataFrame({"heat": rng.uniform(150, 200, 600), "time": rng.normal(30, 4, 600)})
OF_OVEN, NOISE = rng.normal(0, 4, 200), rng.normal(0, 0.3, 600)


def moisture(heat, oven):
    return 0.002 * (heat - 100) ** 2 - 0.2 * X.time + OF_OVEN[oven] + NOISE


KNOWN = X.assign(oven=[f"oven {i % 12}" for i in OVEN])
y = moisture(X.heat, OVEN % 12)
CASES = {
    "blank": (KNOWN.assign(heat=np.nan), y),
    "blank level": (KNOWN.assign(oven=None), y),
    "level": (X.assign(oven=[f"oven {i}" for i in OVEN]), moisture(X.heat, OVEN)),
    "far": (KNOWN.assign(heat=X.heat + 100), moisture(X.heat + 100, OVEN % 12)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_hold(family):
    model = quick(family, encoder=TableEncoder()).fit(KNOWN[:300], y[:300])
    for name, (rows, truth) in CASES.items():
        assert coverage(model, rows[300:], truth[300:]) > 0.88, name
        quantiles = model.predict_quantiles(rows[300:320], np.linspace(0.01, 0.99, 21))
        assert (np.diff(quantiles) >= 0).all()
    width = np.ptp(model.predict_interval(CASES["blank"][0][300:]), axis=0).mean()
    assert width < 2.5 * 4 * (0.002 * (X.heat - 100) ** 2).std()


def test_familiar_rows_are_unchanged_and_the_exports_widen_too(tmp_path):
    model = regressor("ELM", n_hidden=30, encoder=TableEncoder()).fit(KNOWN[:300], y[:300])
    mixed = pd.concat([KNOWN[:3], *(rows[300:303] for rows, _ in CASES.values())])
    plain = model._state.uncalibrated.interval(0.95, True)
    encoded = model._state.inputs.read(mixed).matrix
    ends = np.array(plain(NUMPY, encoded))
    assert_array_equal(np.array(model.predict_interval(mixed))[:, :3], ends[:, :3, 0])
    assert_exports_agree(model, mixed, tmp_path, 1e-6)
    draws = model.sample(mixed[3:4], 4000)
    assert np.quantile(draws, 0.975) == pytest.approx(model.predict_interval(mixed)[1][3], abs=1)


def test_a_classifier_is_less_sure_without_its_main_input():
    labels = X.heat + 3 * NOISE > 175
    model = classifier("ELM", encoder=TableEncoder()).fit(X[:300], labels[:300])
    assert log_loss(labels[300:], model.predict_proba(X[300:])) < 0.15
    assert log_loss(labels[300:], model.predict_proba(X[300:].assign(heat=np.nan))) < 0.75
