"""The Bayesian ELM: a Gaussian prior on the output weights."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stable_elm._checks import check_number
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.evidence import Prior
from stable_elm._readouts.memory import Accumulated
from stable_elm.estimators.hidden_layer import precision_name
from stable_elm.estimators.paper_family import (
    PAPER_NOISE_VARIANCE,
    BayesianFamily,
    LinearReadOut,
    given,
)
from stable_elm.estimators.tasks import BayesianRegression, Classification


@dataclass(eq=False, repr=False, kw_only=True)
class _BayesianELM(BayesianFamily, LinearReadOut):
    alpha: float | str = "auto"
    dtype: str = "float64"

    _paper_settings: ClassVar[dict[str, Any]] = {
        "alpha": 1.0,
        "noise_variance": PAPER_NOISE_VARIANCE,
        "calibrate": False,
    }

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, "(0, inf)", "auto")
        precision_name(self.dtype)

    def _empty_memory(self, batch: Batch, rng: np.random.Generator) -> Accumulated:
        dtype, precision = precision_name(self.dtype), given(self.alpha)
        layer = self._draw_layer(self.n_hidden, batch.summary, batch.sample.X, rng, dtype)
        signal = None if precision is None else 1 / precision
        prior = Prior(bool(self.fit_intercept), noise=given(self.noise_variance), signal=signal)
        return Accumulated(layer, prior, self.block_size, dtype)

    @property
    def alpha_(self) -> Any:
        """The precision of the output weights: a float, or one per target."""
        return self._per_target(1 / self._signal_variances)


class BayesianELMRegressor(BayesianRegression, _BayesianELM):
    """y = h(x) β + ε with β ~ N(0, I / α) and ε ~ N(0, σ²)  (He et al., Eq. 7-10).

    It takes the parameters of `ELMRegressor`, with these in place of the penalty. Several
    targets share the ratio ασ², and each has its own σ².

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The precision α of the output weights. "auto" maximises the evidence.
    noise_variance : float or "auto", default="auto"
        σ², the inverse of the noise precision, in the target's units.
    calibrate : bool, default=True
        Size intervals from leave-one-out residuals. False gives the Gaussian formula.

    Attributes
    ----------
    alpha_, noise_variance_, condition_number_, output_weights_, intercept_, jitter_, n_hidden_
    """


class BayesianELMClassifier(Classification, _BayesianELM):
    """`BayesianELMRegressor` on one-hot targets, with calibrated probabilities."""
