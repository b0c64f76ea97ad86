"""1HNBKM, the one-hidden-layer nonparametric Bayesian kernel machine (He et al., Eq. 11-17).

This model of Chatzis, Korkinof and Demiris is a Gaussian process with an RBF kernel on the hidden
outputs (Eq. 14). Distances average over the units, so it moves less with the seed than BELM does.
At the paper's λ = 1 it over-fits as the layer grows, so by default the evidence chooses λ.

The kernel is in `models.kernels.radial`, and the solver in `models.solvers.dense`.
"""

from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sampling import subsample
from stable_elm._runtime.checks import check_number, given
from stable_elm.data.batch import Batch
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.families import ProcessFamily
from stable_elm.estimators._base.kernel_settings import KernelSettings
from stable_elm.estimators._base.tasks import BayesianRegression, Classification
from stable_elm.models.kernels.radial import RadialKernel
from stable_elm.models.solvers.dense import kernel_spectrum
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import RowState

_MOST_ROWS = 600


@dataclass(eq=False, repr=False, kw_only=True)
class _HNBKM(ProcessFamily):
    length_scale: float | str = "auto"

    _paper_settings = ProcessFamily._paper_settings | {"length_scale": 1.0}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("length_scale", self.length_scale, "(0, inf)", "auto")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> RowState:
        layer = self._draw_layer(batch, rng)
        length, settings = given(self.length_scale), KernelSettings.of(self)
        kernel = RadialKernel(layer, length or 1.0, layer(batch.summary.mean[None])[0])
        if length is None:
            kernel = with_best_length(kernel, batch.sample, settings.prior)
        return settings.empty_state(kernel)

    @property
    def length_scale_(self) -> float:
        """The width λ in use."""
        return float(attributes.read_out_of(self).state.kernel.length)


@dataclass(eq=False, repr=False)
class HNBKMRegressor(BayesianRegression, _HNBKM):
    """A Gaussian process with k = exp(-‖h - h'‖² / 2λ²)  (He et al., Eq. 11-17).

    It takes the parameters of `StaELMRegressor`, except that there is no "features" solver,
    and this one.

    Parameters
    ----------
    length_scale : float or "auto", default="auto"
        The width λ. "auto" maximises the evidence on at most 600 rows.

    Attributes
    ----------
    length_scale_, noise_variance_, signal_variance_, solver_, error_bound_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class HNBKMClassifier(Classification, _HNBKM):
    """`HNBKMRegressor` on one-hot targets, with calibrated probabilities."""


def with_best_length(kernel: RadialKernel, rows: Rows, prior: Prior) -> RadialKernel:
    """Try multiples of the typical distance between hidden rows: octaves, then half octaves."""
    groups = Replicates.of(subsample(Replicates.of(rows).unweighted(), _MOST_ROWS))
    hidden = kernel.layer(groups.means.X)
    typical = float(np.sqrt(2 * hidden.var(axis=0, dtype=float).sum()))
    if typical <= 1e-12 * np.abs(hidden).max():
        return kernel

    def trial(octave: float) -> tuple[float, float]:
        candidate = replace(kernel, length=typical * 2**octave)
        gram = candidate.gram(candidate.embed(NUMPY, groups.means.X))
        spectrum = kernel_spectrum(gram, groups, prior)[0]
        penalty = np.array([prior.choose_penalty(spectrum)])
        return round(float(prior.loss(spectrum, penalty)[0]), 6), -octave  # ties go to the wider

    best = min(map(trial, range(-3, 4)))
    best = min(best, trial(-best[1] - 0.5), trial(-best[1] + 0.5))
    return replace(kernel, length=typical * 2 ** -best[1])
