import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix
from support import classifier, regressor, surface

from stable_elm import plots

X, y = surface(150)
FRAME = pd.DataFrame(X, columns=[r"$\broken{$", "b", "c"])


def drawn(plot, *arguments):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax) is ax
    ax.figure.savefig(io.BytesIO())
    return ax


def test_regression_plots_show_the_models_numbers():
    target = 2 * X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(0, 0.01, 150)
    model = regressor("ELM").fit(FRAME[:100], target[:100])
    rest = model, FRAME[100:], target[100:]
    errors = target[100:] - model.predict(FRAME[100:])
    lower, upper = model.predict_interval(FRAME[100:], 0.5)
    assert_allclose(
        np.sort(drawn(plots.residuals, *rest).collections[0].get_offsets()[:, 1]), np.sort(errors)
    )
    assert drawn(plots.coverage, *rest).lines[1].get_ydata()[0] == np.mean(
        (lower <= rest[2]) & (rest[2] <= upper)
    )
    assert len(drawn(plots.predicted_against_actual, *rest).collections[0].get_segments()) == 50
    assert_allclose(
        [bar.get_width() for bar in drawn(plots.importances, model, FRAME).patches],
        [0.8, 0.2, 0],
        atol=0.06,
    )
    curve = drawn(plots.response_curve, model, FRAME, FRAME.columns[0]).lines[0]
    assert np.polyfit(*curve.get_data(), 1)[0] == pytest.approx(2, abs=0.02)


def test_class_plots():
    labels = np.digitize(y, [-1, 1])
    model = classifier("ELM", n_hidden=4).fit(FRAME, labels)
    expected = confusion_matrix(labels, model.predict(FRAME), normalize="true")
    assert_array_equal(
        drawn(plots.confusion_matrix, model, FRAME, labels).images[0].get_array(), expected
    )
    achieved = drawn(plots.reliability, model, FRAME, labels).lines[1].get_ydata()
    assert np.mean(achieved) == pytest.approx(model.score(FRAME, labels))
    with pytest.raises(ValueError, match="for a regressor"):
        plots.residuals(model, FRAME, labels)


def test_precision_and_recall_are_of_the_rare_class():
    model, truth = classifier("ELM").fit(X[:75], y[:75] > -1), y[75:] > -1
    (hits, missed), (false, _) = confusion_matrix(truth, model.predict(X[75:]))
    dot = drawn(plots.precision_recall, model, X[75:], truth).lines[-1]
    assert_allclose(dot.get_xydata(), [[hits / (hits + missed), hits / (hits + false)]])


def test_contributions_and_indices_are_drawn_largest_first():
    table = pa.table({"$a": [1.0, 0], "b": [-3.0, 0], "baseline": [10.0, 10]})
    bars = drawn(plots.contributions, table[:1]).patches
    assert [(bar.get_x(), bar.get_width()) for bar in bars] == [(10, -3), (7, 1)]
    assert drawn(plots.contributions, table).get_yticklabels()[0].get_text() == "b"
    table = pa.table({"input": ["a", "b"], "first_order": [0.1, 0.6], "total": [0.4, 0.9]})
    assert [own.get_width() for own in drawn(plots.sobol_indices, table).patches] == [
        0.9,
        0.4,
        0.6,
        0.1,
    ]
