"""The kernel ELM (Huang, Zhou, Ding and Zhang 2012): a Gaussian kernel in place of the layer.

Ridge on hidden outputs can be written as h Hᵀ (H Hᵀ + α I)⁻¹ Y, the second case of He et al.'s Eq.
3. That uses only products of rows, which a kernel can give:

    f(x) = k(x, X) (K + α I)⁻¹ Y

The model claims no prior, so leave-one-out error chooses the width and the penalty.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Rows, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import SCALINGS
from stable_elm._runtime.checks import check_choice, check_integer, check_number, given
from stable_elm.data.batch import Batch
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.families import OneReadOut
from stable_elm.estimators._base.kernel_settings import sample_size
from stable_elm.estimators._base.tasks import Classification, Regression
from stable_elm.models.kernels.gaussian import GaussianKernel
from stable_elm.models.solvers.dense import kernel_spectrum
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import RowState

_COARSE_ROWS, _FINE_ROWS = 300, 1200
_COARSE_OCTAVES, _LEAST_OCTAVE, _MOST_OCTAVE = range(-8, 5, 2), -12, 12


@dataclass(eq=False, repr=False, kw_only=True)
class _KernelELM(OneReadOut):
    gamma: float | str = "auto"
    alpha: float | str = "auto"
    input_scaling: str = "auto"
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
    are the kernels on the stored rows. It takes ``input_scaling`` as in `HiddenLayer`, ``max_rank``
    and ``tol`` as in `StaELMRegressor`, the parameters of `ELMRegressor` from ``fit_intercept`` on,
    and these.

    Parameters
    ----------
    gamma, alpha : float or "auto", default="auto"
        "auto" minimises the leave-one-out error, for γ on at most 1,200 rows.
    solver : {"auto", "dense", "low_rank"}, default="auto"
        "auto" is dense up to 3,000 rows.

    Attributes
    ----------
    gamma_, alpha_, solver_, error_bound_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class KernelELMClassifier(Classification, _KernelELM):
    """`KernelELMRegressor` on one-hot targets, with calibrated probabilities."""


def with_best_gamma(kernel: GaussianKernel, rows: Rows, prior: Prior) -> GaussianKernel:
    """Octaves of 1 / variance: all of them on a few rows, then downhill on more."""
    rows = Replicates.of(rows).unweighted()
    z = kernel.scaling(rows.X)
    variance = float(row_squares(z - z.mean(axis=0)).mean())
    if len(rows) < 3 or variance <= 1e-24 * float(row_squares(z).max()):
        return kernel

    def at(octave: float) -> GaussianKernel:
        return replace(kernel, gamma=2.0**octave / variance)

    def error(groups: Replicates, octave: float) -> float:
        gram = at(octave).gram(at(octave).embed(NUMPY, groups.means.X))
        spectrum, path = kernel_spectrum(gram, groups, prior)
        return path().best_penalty(spectrum.values, spectrum.floor, prior.penalty)[0]

    few, many = (Replicates.of(subsample(rows, size)) for size in (_COARSE_ROWS, _FINE_ROWS))
    best = min(_COARSE_OCTAVES, key=lambda octave: error(few, octave))
    least = error(many, best)
    for step in (1, -1):  # more rows mostly call for a narrower kernel
        start = best
        while _LEAST_OCTAVE <= best + step <= _MOST_OCTAVE:
            if not (trial := error(many, best + step)) < least:
                break
            best, least = best + step, trial
        if best != start:
            break
    return at(best)
