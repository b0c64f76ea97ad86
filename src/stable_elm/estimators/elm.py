"""The extreme learning machine (He et al., Eq. 3-6; Zhao et al., Eq. 1-5).

A random hidden layer gives H, and the output weights solve H β = Y by least squares. With nearly as
many units as rows, or nearly collinear ones, that solution follows the noise: it is the
over-fitting that both papers start from. So by default it has a ridge penalty, chosen by GCV:

    β = (HᵀH + α I)⁻¹ HᵀY

`from_paper` gives α = 0. The layer is in `models.layers.layer`, and the solver in
`models.solvers.linear`.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stable_elm._runtime.checks import check_number, given
from stable_elm.data.batch import Batch
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.families import PaperFamily
from stable_elm.estimators._base.tasks import Classification, Regression
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import MomentState


@dataclass(eq=False, repr=False, kw_only=True)
class _ELM(PaperFamily):
    alpha: float | str = "auto"
    dtype: str = "float64"

    _paper_settings: ClassVar[dict[str, Any]] = {"alpha": 0.0}
    alpha_ = property(attributes.penalty)
    condition_number_ = property(attributes.condition_number)
    output_weights_ = property(attributes.output_weights)
    intercept_ = property(attributes.intercept)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, "[0, inf)", "auto")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> MomentState:
        layer = self._draw_layer(batch, rng)
        prior = Prior(bool(self.fit_intercept), "gcv", given(self.alpha))
        return MomentState(layer, prior, self.block_size, layer.dtype, keeps_root=self.alpha == 0)


@dataclass(eq=False, repr=False)
class ELMRegressor(Regression, _ELM):
    """The fastest family: β minimises ‖Hβ - y‖² + α‖β‖²  (He et al., Eq. 3, at α = 0).

    It takes the parameters of `HiddenLayer`, and these.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The ridge penalty. "auto" chooses it by generalised cross-validation. 0 gives the
        Moore-Penrose solution, from a running QR factorisation.
    dtype : {"float64", "float32"}, default="float64"
        Precision of the pass over rows. Sums across blocks and the solve are always float64.
    fit_intercept : bool, default=True
        Add an unpenalised constant.
    target_bounds : (low, high), optional
        The range of predictions, quantiles and draws. Each side is a number, None if it is open,
        or a list with one per target.
    encoder : TableEncoder, optional
        Accept text, dates and missing cells.
    drop_outliers : bool, default=True
        Leave out values that cannot be measurements, such as -9999, with a warning, and refuse a
        later batch in other units. Large values that vary, or that an input explains, are kept.
    block_size : int, default=8192
        Rows per matrix product. It affects speed and memory, not the result.
    device : str, optional
        A PyTorch device, such as "cuda", for the pass over rows, the solve and prediction. It needs
        the extra ``gpu``. None uses NumPy, as a loaded model does until this is set again.

    Attributes
    ----------
    alpha_, condition_number_, output_weights_, intercept_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class ELMClassifier(Classification, _ELM):
    """`ELMRegressor` on one-hot targets, with calibrated probabilities. Same parameters,
    with ``class_weight`` and ``threshold`` in place of ``target_bounds``.
    """
