"""StaELM, the stable ELM that He et al. propose (Eq. 18-23).

It is 1HNBKM with the RBF kernel replaced by a function of the correlation ρ between two rows of H:

    q = ((ρ + 1) / 2)²             (Eq. 22-23)
    mean = q (Q + σ² I)⁻¹ Y        (Eq. 18, with the variance in Eq. 19)

The kernel has no width to tune, and converges as units are added. It is in
`models.kernels.correlation`, with the exact features that make the cost linear in the rows. The
solvers are `models.solvers.dense` and `models.solvers.linear`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.estimators._base.families import ProcessFamily
from stable_elm.estimators._base.kernel_settings import KernelSettings
from stable_elm.estimators._base.tasks import BayesianRegression, Classification
from stable_elm.models.kernels.correlation import CorrelationKernel
from stable_elm.models.kernels.similarity import SimilarityKernel
from stable_elm.models.solvers.training_state import RowState


@dataclass(eq=False, repr=False)
class _StaELM(ProcessFamily):
    n_hidden: int = 64
    _: KW_ONLY
    similarity: Callable[[Array], Array] | None = None

    _solvers = ("auto", "dense", "features", "low_rank")

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not (self.similarity is None or callable(self.similarity)):
            raise ValueError(f"similarity must be a function of ρ; got {self.similarity!r}.")
        if self.similarity is not None and self.solver == "features":
            raise ValueError("solver='features' exists for Eq. 22 alone, not for a similarity.")

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> RowState:
        layer = self._draw_layer(batch, rng)
        if layer.width == 1:
            warn(
                "With n_hidden=1 every correlation is undefined and taken as 0, so the model "
                "predicts a constant. Use more units.",
                ModelWarning,
            )
        if self.similarity is None:
            return KernelSettings.of(self).empty_state(CorrelationKernel(layer))
        kernel = SimilarityKernel(layer, similarity=self.similarity)
        kernel.check(batch.sample.X)
        return KernelSettings.of(self).empty_state(kernel)


@dataclass(eq=False, repr=False)
class StaELMRegressor(BayesianRegression, _StaELM):
    """A Gaussian process with q = ((ρ + 1) / 2)²  (He et al., Eq. 18-23).

    ρ is Pearson's correlation between two rows of H, taken as 0 if either is constant. It takes
    the parameters of `HiddenLayer` (with 64 units by default, and no ``dtype``),
    ``fit_intercept``, ``encoder`` and ``block_size`` as in `ELMRegressor`, and these.

    Parameters
    ----------
    similarity : function, optional
        ``f(rho)`` in place of q, applied to an array. It must be a covariance, as any power series
        with no negative coefficient is. Such a model can be pickled, but not saved or exported.
    noise_variance, signal_variance : float or "auto", default="auto"
        σ², and the factor on the kernel, in the target's units. "auto" maximises the evidence.
    calibrate : bool, default=True
        Size intervals from leave-one-out residuals. False gives the Gaussian formula.
    solver : {"auto", "dense", "features", "low_rank"}, default="auto"
        "dense" is the paper's N × N system. "features" gives the same result from the
        L(L + 1)/2 products of hidden outputs, in time linear in N. "low_rank" approximates, for
        large N and L together. "auto" takes the cheapest.
    max_rank : int, default=2000
        Most inducing rows of the low-rank solver.
    tol : float, default=1e-4
        The low-rank solver aims for an ``error_bound_`` below this, and warns if it misses.

    Attributes
    ----------
    noise_variance_, signal_variance_, solver_, error_bound_, jitter_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class StaELMClassifier(Classification, _StaELM):
    """`StaELMRegressor` on one-hot targets, with calibrated probabilities."""
