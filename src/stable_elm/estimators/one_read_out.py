"""The base of the families that freeze their features, and learn all targets in one read-out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._model.fitted import Fitted
from stable_elm._runtime.checks import check_flag
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm._solvers.predictor import Predictor
from stable_elm._solvers.read_out import ReadOut
from stable_elm._solvers.training_state import TrainingState
from stable_elm.estimators.base import BaseELM
from stable_elm.tables.encode.inputs import Inputs


@dataclass(eq=False, repr=False, kw_only=True)
class OneReadOut(BaseELM):
    # A family supplies `_empty_state`.
    fit_intercept: bool = True
    device: Any = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("fit_intercept", self.fit_intercept)

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> TrainingState:
        """Freeze the layer, and choose what will be kept of the rows."""
        raise NotImplementedError

    def _first_predictors(
        self, batch: Batch, inputs: Inputs, rng: np.random.Generator
    ) -> tuple[Predictor, ...]:
        return (Predictor(ReadOut(self._empty_state(batch, rng))).learn(batch),)

    def _check_fitted(self, fitted: Fitted) -> None:
        tol = getattr(self, "tol", np.inf)
        if (bound := fitted.predictors[0].read_out.state.residual_trace) > tol:
            warn(
                f"The low-rank solver's error bound is {bound:.1g}, above tol={tol:g}, so the "
                "model may differ from the exact one. Raise max_rank, or fit again on rows that "
                "cover the inputs; raise tol to accept it.",
                ModelWarning,
            )

    @property
    def jitter_(self) -> float:
        """Penalty added, beyond the one asked for, to survive round-off. Usually 0."""
        return self._state.predictors[0].read_out.posterior.tuning.jitter
