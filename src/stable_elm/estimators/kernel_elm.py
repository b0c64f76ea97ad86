"""The kernel ELM: a Gaussian kernel in place of the hidden layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._features.gaussian import GaussianKernel
from stable_elm._model import attributes
from stable_elm._numerics.scaling import SCALINGS
from stable_elm._runtime.checks import check_choice, check_integer, check_number, given
from stable_elm._solvers.evidence import Prior
from stable_elm._solvers.gaussian_width import with_best_gamma
from stable_elm._solvers.kernel_settings import sample_size
from stable_elm._solvers.training_state import RowState
from stable_elm.estimators.one_read_out import OneReadOut
from stable_elm.estimators.tasks import Classification, Regression


@dataclass(eq=False, repr=False, kw_only=True)
class _KernelELM(OneReadOut):
    gamma: float | str = "auto"
    alpha: float | str = "auto"
    input_scaling: str = "standard"
    solver: str = "auto"
    max_rank: int = 2000
    tol: float = 1e-4

    _sample_size = sample_size
    alpha_ = property(attributes.penalty)
    solver_ = property(attributes.solver)
    error_bound_ = property(attributes.error_bound)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("gamma", self.gamma, "(0, inf)", "auto")
        check_number("alpha", self.alpha, "(0, inf)", "auto")
        check_choice("input_scaling", self.input_scaling, SCALINGS)
        check_choice("solver", self.solver, ("auto", "dense", "low_rank"))
        check_integer("max_rank", self.max_rank, 1)
        check_number("tol", self.tol, "(0, 1)")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> RowState:
        scaling, gamma = batch.summary.scaling(self.input_scaling), given(self.gamma)
        kernel = GaussianKernel(scaling, scaling(batch.summary.mean[None])[0], gamma or 1.0)
        prior = Prior(bool(self.fit_intercept), "leave_one_out", given(self.alpha))
        if gamma is None:
            kernel = with_best_gamma(kernel, batch.sample, prior)
        limits = self.max_rank, self.tol, sample_size(self)
        return RowState(kernel, prior, self.block_size, self.solver, *limits)

    def _layers(self) -> list[Any]:
        return [attributes.read_out_of(self).state.kernel.units_at(self._state.stored_rows)]

    @property
    def gamma_(self) -> float:
        """γ, as used."""
        return float(attributes.read_out_of(self).state.kernel.gamma)


@dataclass(eq=False, repr=False)
class KernelELMRegressor(Regression, _KernelELM):
    """f(x) = k(x, X) (αI + K)⁻¹ y, with k = exp(-γ ‖z - z'‖²) on the scaled inputs z.

    From Huang, Zhou, Ding and Zhang, "Extreme Learning Machine for Regression and Multiclass
    Classification", where α = 1 / C and there is no intercept. Nothing is random. Its hidden units
    are the kernels on the stored rows. It takes ``input_scaling`` as in `HiddenLayer`, the
    parameters of `ELMRegressor` from ``fit_intercept`` on, and these.

    Parameters
    ----------
    gamma, alpha : float or "auto", default="auto"
        "auto" minimises the leave-one-out error, for γ on at most 1,200 rows.
    solver : {"auto", "dense", "low_rank"}, default="auto"
        "auto" is dense up to 3,000 rows.
    max_rank, tol
        As in `StaELMRegressor`.

    Attributes
    ----------
    gamma_, alpha_, solver_, error_bound_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class KernelELMClassifier(Classification, _KernelELM):
    """`KernelELMRegressor` on one-hot targets, with calibrated probabilities."""
