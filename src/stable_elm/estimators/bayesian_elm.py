"""The Bayesian ELM of Soria-Olivas et al., which He et al. call BELM (Eq. 7-10).

The output weights get the prior β ~ N(0, I / α), and the targets the noise σ². The posterior mean
is ridge regression with the penalty α σ² (Eq. 8-9), and the posterior also gives each prediction a
variance (Eq. 10). That stops the over-fitting, but the features are still one random draw, so the
result still moves with the seed.

The paper sets α = 1 and σ² by hand, and here the evidence chooses both. The solver is in
`models.solvers.linear`, and the evidence in `models.solvers.evidence`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stable_elm._numerics.arrays import row_squares
from stable_elm._runtime.checks import check_choice, check_flag, check_number, given
from stable_elm.data.batch import Batch
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.families import PAPER_NOISE_VARIANCE, PaperFamily
from stable_elm.estimators._base.tasks import BayesianRegression, Classification
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import MomentState


@dataclass(eq=False, repr=False, kw_only=True)
class _BayesianELM(PaperFamily):
    noise_variance: float | str = "auto"
    calibrate: bool = True
    alpha: float | str = "auto"
    dtype: str = "float64"
    prior: str = "shared"

    _paper_settings: ClassVar[dict[str, Any]] = {
        "alpha": 1.0,
        "noise_variance": PAPER_NOISE_VARIANCE,
    }
    noise_variance_ = property(attributes.noise_variance)
    condition_number_ = property(attributes.condition_number)
    output_weights_ = property(attributes.output_weights)
    intercept_ = property(attributes.intercept)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, "(0, inf)", "auto")
        check_number("noise_variance", self.noise_variance, "(0, inf)", "auto")
        check_flag("calibrate", self.calibrate)
        check_choice("prior", self.prior, ("shared", "sparse"))

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> MomentState:
        layer, precision = self._draw_layer(batch, rng), given(self.alpha)
        signal = None if precision is None else 1 / precision
        criterion = "sparse" if self.prior == "sparse" else "evidence"
        prior = Prior(bool(self.fit_intercept), criterion, None, given(self.noise_variance), signal)
        return MomentState(layer, prior, self.block_size, layer.dtype)

    @property
    def alpha_(self) -> Any:
        """The precision of the output weights: a float, or one per target.

        A sparse prior has one for each of ``output_weights_``, infinite where a unit was dropped.
        """
        posterior = attributes.read_out_of(self).posterior
        if (tuning := posterior.tuning).penalty:
            return attributes.per_target(self, 1 / tuning.signal)
        variances = np.outer(row_squares(posterior.root), tuning.unit * tuning.noise)
        with np.errstate(divide="ignore"):
            return (1 / (posterior.coef**2 + variances))[:, self._state.targets.order]


@dataclass(eq=False, repr=False)
class BayesianELMRegressor(BayesianRegression, _BayesianELM):
    """y = h(x) β + ε with β ~ N(0, I / α) and ε ~ N(0, σ²)  (He et al., Eq. 7-10).

    It takes the parameters of `ELMRegressor`, with these in place of the penalty. Several
    targets share the ratio ασ², and each has its own σ².

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The precision α of the output weights. "auto" maximises the evidence.
    prior : {"shared", "sparse"}, default="shared"
        "sparse" is SBELM. The evidence then gives each weight its own precision, starting from
        ``alpha``, and most units drop out.
    noise_variance : float or "auto", default="auto"
        σ², the inverse of the noise precision, in the target's units.
    calibrate : bool, default=True
        Size intervals from leave-one-out residuals. False gives the Gaussian formula.

    Attributes
    ----------
    alpha_, noise_variance_, condition_number_, output_weights_, intercept_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class BayesianELMClassifier(Classification, _BayesianELM):
    """`BayesianELMRegressor` on one-hot targets, with calibrated probabilities."""
