"""The one number that a question is about: a target's prediction, or a class's probability."""

from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import listing, suggestion
from stable_elm._runtime.state import state_of
from stable_elm._runtime.values import cached_property
from stable_elm.data.targets import Labels
from stable_elm.estimators._base.base_elm import BaseELM, refuse_overflow
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.models.fitted import Answer, Fitted
from stable_elm.models.predictor import Predictor


@dataclass(frozen=True)
class Quantity:
    model: BaseELM
    fitted: Fitted
    position: int  # among the targets, or the sorted classes

    @classmethod
    def of(cls, model: Any, target: Any, purpose: str) -> Self:
        model = single_estimator(model, purpose)
        fitted: Fitted = state_of(model)
        fitted.inputs.require_columns(purpose)
        is_classes = isinstance(fitted.targets, Labels)
        if is_classes and len(fitted.targets.classes) > 1:
            raise ValueError(f"{purpose} takes a classifier of one target; fit one for each.")
        names = _names(fitted)
        if target is None and len(names) == 1 + is_classes:
            return cls(model, fitted, len(names) - 1)
        if str(target) in names and target is not None:
            return cls(model, fitted, names.index(str(target)))
        known = fitted.targets.classes[0].tolist() if is_classes else list(range(len(names)))
        if target in known:
            return cls(model, fitted, known.index(target))
        got = "" if target is None else f" Got {target!r}.{suggestion(str(target), names)}"
        raise ValueError(
            f"{purpose} needs target= (--target) to name one of the "
            f"{'classes' if is_classes else 'targets'}: {listing(names)}.{got}"
        )

    @property
    def is_probability(self) -> bool:
        return isinstance(self.fitted.targets, Labels)

    @property
    def names(self) -> list[str]:
        return _names(self.fitted)

    @property
    def title(self) -> str:
        return "probability of " * self.is_probability + self.names[self.position]

    @cached_property
    def _probabilities(self) -> Answer:
        return self.fitted.probabilities()

    def and_others(self, X: Array) -> Array:
        """A column for each of `names`, from encoded rows."""
        predicted = self._probabilities(NUMPY, X)[0] if self.is_probability else self.fitted.mean(X)
        return refuse_overflow(predicted)

    def __call__(self, X: Array) -> Array:
        return self.and_others(X)[:, self.position]

    def encoded(self, cells: Array) -> Array:
        return self.fitted.inputs.evaluate(NUMPY, cells)

    @property
    def learner(self) -> tuple[Predictor, int]:
        """Its predictor, and its column there."""
        predictors, order = self.fitted.predictors, self.fitted.targets.order
        if len(predictors) > 1:
            return predictors[self.position], 0
        return predictors[0], order[self.position]

    def affordable_rows(self, work: float) -> float:
        """How many predictions take so much work, counted in features or kernel values."""
        widths = (predictor.read_out.posterior.width for predictor in self.fitted.predictors)
        return work / (sum(widths) + len(self.fitted.seen.mean))


def _names(fitted: Fitted) -> list[str]:
    targets = fitted.targets
    if isinstance(targets, Labels):
        return list(map(str, targets.classes[0].tolist()))
    return target_labels(targets)


def target_labels(targets: Any) -> list[str]:
    n_targets = len(targets.classes) if isinstance(targets, Labels) else targets.width
    unnamed = ["y"] if n_targets == 1 else [f"y{j}" for j in range(n_targets)]
    return list(targets.names or unnamed)


def with_columns(table: pa.Table, columns: dict[str, Any]) -> pa.Table:
    """A name that is taken gets an underscore."""
    for name, values in columns.items():
        while name in table.column_names:
            name += "_"
        table = table.append_column(name, pa.array(values))
    return table
