"""The report's plots, from Python.

Each takes a fitted model and data, draws on ``ax`` (by default the current axes) and returns it.
Pass rows that the model has not seen. ``target`` is a position, for models with several.
"""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from stable_elm._data.cluster import computed_together
from stable_elm.export.pipelines import single_estimator
from stable_elm.report import drawing
from stable_elm.studies.outcomes import ClassOutcome, RegressionOutcome, outcomes_of
from stable_elm.studies.responses import column_importances, response

__all__ = [
    "confusion_matrix",
    "coverage",
    "importances",
    "predicted_against_actual",
    "reliability",
    "residuals",
    "response_curve",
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
    draw(ax, data)
    return ax
