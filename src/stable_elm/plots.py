"""The report's plots, from Python.

Each takes a fitted model and data, or a result. It draws on ``ax``, by default the current axes,
and returns it. Pass rows that the model has not seen. ``target`` is a position, among several.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from matplotlib.axes import Axes

from stable_elm.data.cluster import computed_together
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.evaluation.validate.outcomes import ClassOutcome, RegressionOutcome, outcomes_of
from stable_elm.evaluation.validate.responses import column_importances, response
from stable_elm.report import comparison_page, decision_page, drawing
from stable_elm.report.ticks import space_ticks

__all__ = [
    "confusion_matrix",
    "contributions",
    "coverage",
    "critical_difference",
    "importances",
    "pareto_front",
    "precision_recall",
    "predicted_against_actual",
    "reliability",
    "residuals",
    "response_curve",
    "sobol_indices",
    "stability",
]


def predicted_against_actual(
    model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Predictions with their 95% intervals, against the truth."""
    return _draw(
        drawing.predicted_against_actual, _outcome(RegressionOutcome, model, X, y, target), ax
    )


def residuals(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Errors against predictions."""
    return _draw(drawing.residuals, _outcome(RegressionOutcome, model, X, y, target), ax)


def coverage(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """Achieved against nominal coverage of the intervals."""
    return _draw(drawing.coverage, _outcome(RegressionOutcome, model, X, y, target), ax)


def confusion_matrix(
    model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Counts of actual against predicted classes."""
    return _draw(drawing.confusion_matrix, _outcome(ClassOutcome, model, X, y, target), ax)


def reliability(model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """How often the predicted class is right, against its stated probability."""
    return _draw(drawing.reliability, _outcome(ClassOutcome, model, X, y, target), ax)


def precision_recall(
    model: Any, X: Any, y: Any, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """Precision against recall of the rarest class, with a dot for the model's own labels."""
    outcome = _outcome(ClassOutcome, model, X, y, target)
    if not outcome.chances:
        raise ValueError("There are too many classes for this plot.")
    return _draw(drawing.precision_recall, outcome, ax)


def contributions(explanation: pa.Table, *, ax: Axes | None = None) -> Axes:
    """What `explain` returned: one row as steps to its prediction, or many as a dot for each."""
    return _draw(decision_page.contributions, explanation, ax)


def sobol_indices(indices: pa.Table, *, ax: Axes | None = None) -> Axes:
    """What `sensitivity` returned."""
    return _draw(decision_page.sobol_indices, indices, ax)


def pareto_front(front: pa.Table, *, ax: Axes | None = None) -> Axes:
    """What `optimize` returned for several aims: the first two against each other."""
    if not (aims := decision_page.aims_of(front)):
        raise ValueError("This plot is for what optimize returns for several aims.")
    return _draw(partial(decision_page.pareto_front, aims=aims[:2]), front, ax)


def critical_difference(comparison: Any, *, ax: Axes | None = None) -> Axes:
    """The mean ranks of `compare` over data sets. A bar joins models that cannot be told apart."""
    if not len(comparison.ranks):
        raise ValueError("This plot is for a comparison over several data sets: pass datasets=.")
    draw = partial(comparison_page.critical_difference, friedman=comparison.friedman)
    return _draw(draw, comparison.ranks.to_pylist(), ax)


def stability(comparison: Any, *, dataset: str | None = None, ax: Axes | None = None) -> Axes:
    """The errors of `compare`, or its score, over hidden units, in bands of one standard deviation.

    Without ``ax`` it makes a figure, with training and test error side by side for each data set,
    and returns the first set's test axes. On ``ax`` the training error is dotted.
    """
    rows = [
        row for row in comparison.stability.to_pylist() if dataset in (None, row.get("dataset"))
    ]
    if not (n_sets := len({row.get("dataset") for row in rows})):
        raise ValueError("This plot needs compare(stability=...), and any dataset must be its own.")
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(9, 1 + 2.4 * n_sets), layout="constrained")
        comparison_page.curve_grid(axes := figure.subplots(n_sets, 2, squeeze=False), rows)
        return axes[0, 1]
    if n_sets > 1:
        raise ValueError("One ax holds one data set: name it with dataset=.")
    return _draw(partial(comparison_page.curves, parts=("test", "train")), rows, ax)


def importances(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each input's share in the variation of the predictions."""
    return _draw(
        drawing.importances, column_importances(single_estimator(model, "This plot"), X), ax
    )


def response_curve(
    model: Any, X: Any, column: str, *, target: int = 0, ax: Axes | None = None
) -> Axes:
    """The mean prediction as one input is varied. An array's columns are x0, x1, and so on."""
    return _draw(
        drawing.response_curve,
        response(single_estimator(model, "This plot"), X, column, target),
        ax,
    )


def _outcome(kind: type, model: Any, X: Any, y: Any, target: int) -> Any:
    outcome = outcomes_of(single_estimator(model, "This plot"), *computed_together(X, y))[target]
    if not isinstance(outcome, kind):
        raise ValueError(
            f"This plot is for a {'classifier' if kind is ClassOutcome else 'regressor'}."
        )
    return outcome


def _draw(draw: Callable[[Axes, Any], None], data: Any, ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    figure: Any = ax.get_figure()
    if len(figure.axes) == 1 and figure.get_layout_engine() is None:
        figure.set_layout_engine("constrained")  # so that no label is cut off
    draw(ax, data)
    space_ticks([ax])
    return ax
