"""A model's answers as one recording, from the cells of a row to what is deployed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stable_elm._numerics.recording import Node, Recorder, TooLargeError
from stable_elm._runtime.state import state_of
from stable_elm.data.targets import Labels
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.tasks import interval_of, votes_of
from stable_elm.models.fitted import Fitted

MOST_NUMBERS = 10_000_000


@dataclass(frozen=True)
class Program:
    """A regressor's ``outputs`` are the prediction, and then lower and upper if asked for.

    A classifier's are the probabilities of each output's classes.
    """

    fitted: Fitted
    outputs: tuple[Node, ...]
    outside: Node | None = None
    scores: tuple[Node, ...] = ()  # a classifier's; the largest gives the label

    @property
    def is_classes(self) -> bool:
        return isinstance(self.fitted.targets, Labels)


def recorded(model: BaseELM, coverage: float | None, has_tables: bool = False) -> Program:
    with limited_recorder(coverage, has_tables) as ops:
        return _recorded(ops, model, coverage)


@contextmanager
def limited_recorder(coverage: float | None = None, has_tables: bool = False) -> Iterator[Recorder]:
    try:
        yield Recorder(MOST_NUMBERS, has_tables)
    except TooLargeError:
        raise ValueError(
            f"This export would hold more than the limit of {MOST_NUMBERS:,} numbers. Export "
            "distill(model, X) instead, a small model that imitates this one (--distill N "
            f"--data DATA){', or ask for no coverage' * (coverage is not None)}."
        ) from None


def _recorded(ops: Recorder, model: BaseELM, coverage: float | None) -> Program:
    fitted: Fitted = state_of(model)
    if "text" in fitted.inputs.kinds:
        fitted.inputs.require_cells("An export")
    cells = ops.input(fitted.inputs.n_columns)
    x = fitted.inputs.evaluate(ops, cells)
    # 0, but NaN for a row that Python would refuse. A maximum on the way could hide it.
    fault = ops.row_sums(x * 0.0)
    if isinstance(fitted.targets, Labels):
        if coverage is not None:
            raise ValueError("A classifier gives probabilities, not intervals: leave out coverage.")
        return Program(
            fitted,
            tuple(chances + fault for chances in fitted.probabilities()(ops, x, cells)),
            scores=votes_of(model)(ops, x, cells),
        )
    prediction = fitted.evaluate(ops, x) + fault
    if coverage is None:
        return Program(fitted, (prediction,))
    lower, upper = interval_of(model, coverage)(ops, x, cells)
    outside = ops.maximum(ops.isnan(fault), fitted.outside()(ops, x)[0])
    if fitted.inputs.encoding:
        outside = ops.maximum(outside, fitted.inputs.encoding.is_novel(ops, cells, x))
    return Program(fitted, (prediction, lower + fault, upper + fault), outside)
