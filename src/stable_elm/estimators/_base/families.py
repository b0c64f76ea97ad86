"""The bases of the families, each with the parameters that it adds.

`OneReadOut` learns all targets on one set of frozen features. `LayerFamily` draws a random layer
for them, `PaperFamily` adds `from_paper`, and `ProcessFamily` adds what He et al.'s two Gaussian
processes share.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.projection import Projection
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.checks import check_flag
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.kernel_settings import KernelSettings, sample_size
from stable_elm.models.fitted import Fitted
from stable_elm.models.layers.activations import Unit
from stable_elm.models.layers.layer import Layer
from stable_elm.models.layers.random_layer import Distribution, RandomLayer
from stable_elm.models.predictor import Predictor
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.training_state import TrainingState

# He et al. print 0.001, but their tables reproduce only with that as the standard deviation.
PAPER_NOISE_VARIANCE = 1e-6


@dataclass(eq=False, repr=False, kw_only=True)
class OneReadOut(BaseELM):
    """A family that freezes its features, and learns all targets in one read-out."""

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


@dataclass(eq=False, repr=False)
class LayerFamily(OneReadOut):
    """A family that draws one random layer."""

    n_hidden: int = 200
    _: KW_ONLY
    activation: Unit = "sigmoid"
    weight_distribution: Distribution = "normal"
    weight_scale: float | str = "auto"
    bias_scale: float | str = "auto"
    direct_links: bool = False
    input_scaling: str = "auto"

    _n_hidden_keyword: ClassVar[str | None] = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        RandomLayer.of(self).check(self._n_hidden_keyword)

    def _projection(self, summary: ColumnSummary, rng: np.random.Generator) -> Projection:
        return RandomLayer.of(self).projection(summary, rng)

    def _draw_layer(self, batch: Batch, rng: np.random.Generator, **changes: Any) -> Layer:
        if batch.is_projected:
            return RandomLayer.of(self).after_projection(batch.sample.X)
        settings = replace(RandomLayer.of(self), **changes).seeing(lambda: _targets_of(batch))
        return settings.draw(batch.summary, batch.sample.X, rng, batch.is_used)


class PaperFamily(LayerFamily):
    """A family from He et al. or Zhao et al."""

    _paper_settings: ClassVar[dict[str, Any]] = {}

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
            "drop_outliers": False,
        }
        if hasattr(cls, "calibrate") and not is_classes:
            settings["calibrate"] = False
        size: dict[str, Any] = {} if n_hidden is None else {"n_hidden": n_hidden}
        return cls(**(settings | cls._paper_settings | size | overrides))


@dataclass(eq=False, repr=False, kw_only=True)
class ProcessFamily(PaperFamily):
    """He et al.'s Gaussian processes on the hidden outputs."""

    noise_variance: float | str = "auto"
    calibrate: bool = True
    signal_variance: float | str = "auto"
    solver: str = "auto"
    max_rank: int = 2000
    tol: float = 1e-4

    _solvers: ClassVar[tuple[str, ...]] = ("auto", "dense", "low_rank")
    _paper_settings: ClassVar[dict[str, Any]] = {
        "signal_variance": 1.0,
        "noise_variance": PAPER_NOISE_VARIANCE,
    }
    _sample_size = sample_size

    noise_variance_ = property(attributes.noise_variance)
    signal_variance_ = property(attributes.signal_variance)
    solver_ = property(attributes.solver)
    error_bound_ = property(attributes.error_bound)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        KernelSettings.of(self).check(self._solvers)


def _targets_of(batch: Batch) -> Array:
    """The sample's, as the user gave them: labels or numbers, and a vector if there is one."""
    Y, labels = batch.sample.Y, batch.labels
    if labels:
        return labels.decode(Y[:, list(columns)] for columns in labels.columns)
    return Y[:, 0].copy() if Y.shape[1] == 1 else Y.copy()
