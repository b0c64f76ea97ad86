"""The base of the families that draw one random layer."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier

from stable_elm._data.batch import Batch
from stable_elm._data.gross_errors import Wild
from stable_elm._features.layer import Layer
from stable_elm._features.random_layer import RandomLayer
from stable_elm._model.fitted import Fitted
from stable_elm._runtime.checks import check_flag
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm._solvers.predictor import Predictor
from stable_elm._solvers.read_out import ReadOut
from stable_elm._solvers.training_state import TrainingState
from stable_elm.estimators.base import BaseELM
from stable_elm.tables.encode.inputs import Inputs

# He et al. print 0.001, but their tables reproduce only with that as the standard deviation.
PAPER_NOISE_VARIANCE = 1e-6


@dataclass(eq=False, repr=False)
class PaperFamily(BaseELM):
    # A family supplies `_empty_state`.
    n_hidden: int = 200
    _: KW_ONLY
    activation: str = "sigmoid"
    weight_distribution: str = "normal"
    weight_scale: float | str = "auto"
    bias_scale: float | str = "auto"
    direct_links: bool = False
    input_scaling: str = "standard"
    fit_intercept: bool = True

    _paper_settings: ClassVar[dict[str, Any]] = {}
    _n_hidden_keyword: ClassVar[str | None] = None

    @classmethod
    def from_paper(cls, n_hidden: int | str | None = None, **overrides: Any) -> Self:
        """Return the estimator with exactly the paper's set-up, which ``get_params`` shows.

        Any constructor argument, such as ``random_state``, may be given by name.
        """
        is_classes = is_classifier(cls())
        settings: dict[str, Any] = {
            "weight_distribution": "positive",
            "weight_scale": 1.0,
            "input_scaling": "unit" if is_classes else "symmetric",
            "fit_intercept": False,
        }
        if hasattr(cls, "calibrate") and not is_classes:
            settings["calibrate"] = False
        size: dict[str, Any] = {} if n_hidden is None else {"n_hidden": n_hidden}
        return cls(**(settings | cls._paper_settings | size | overrides))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        RandomLayer.of(self).check(self._n_hidden_keyword)
        check_flag("fit_intercept", self.fit_intercept)

    def _draw_layer(self, batch: Batch, rng: np.random.Generator, **changes: Any) -> Layer:
        return replace(RandomLayer.of(self), **changes).draw(batch.summary, batch.sample.X, rng)

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> TrainingState:
        """Freeze the layer, and choose what will be kept of the rows."""
        raise NotImplementedError

    def _first_predictors(
        self, batch: Batch, inputs: Inputs, wild: Wild, rng: np.random.Generator
    ) -> tuple[Predictor, ...]:
        empty = Predictor(ReadOut(self._empty_state(batch, rng)))
        return self._next_predictors((empty,), batch, wild)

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
