"""What the five families from the papers share."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from stable_elm._checks import check_choice, check_flag, check_integer, check_number
from stable_elm._core.arrays import Array, read_only
from stable_elm._core.kernels import Kernel
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.calibration import WINDOW
from stable_elm._readouts.evidence import Prior
from stable_elm._readouts.head import Head
from stable_elm._readouts.learner import Learner
from stable_elm._readouts.linear import LinearPosterior, condition_number
from stable_elm._readouts.memory import KernelRows, Memory
from stable_elm._warnings import ModelWarning, warn
from stable_elm.estimators.base import BaseELM
from stable_elm.estimators.fitted import Fitted
from stable_elm.estimators.gross_errors import Wild
from stable_elm.estimators.hidden_layer import LayerParameters
from stable_elm.tables.inputs import Inputs

# He et al. print 0.001, but their tables reproduce only with that as the standard deviation.
PAPER_NOISE_VARIANCE = 1e-6


def given(value: float | str) -> float | None:
    """A parameter's number, or None for "auto"."""
    return None if isinstance(value, str) else float(value)


@dataclass(eq=False, repr=False, kw_only=True)
class PaperFamily(LayerParameters, BaseELM):
    fit_intercept: bool = True

    _paper_scaling: ClassVar[str]
    _paper_settings: ClassVar[dict[str, Any]]
    _n_hidden_keyword: ClassVar[str | None] = None

    @classmethod
    def from_paper(cls, n_hidden: int | str | None = None, **overrides: Any) -> Self:
        """Return the estimator with exactly the paper's set-up, which ``get_params`` shows.

        Any constructor argument, such as ``random_state``, may be given by name.
        """
        settings: dict[str, Any] = {
            "weight_distribution": "positive",
            "weight_scale": 1.0,
            "input_scaling": cls._paper_scaling,
            "fit_intercept": False,
        }
        size: dict[str, Any] = {} if n_hidden is None else {"n_hidden": n_hidden}
        return cls(**(settings | cls._paper_settings | size | overrides))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_layer(self._n_hidden_keyword)
        check_flag("fit_intercept", self.fit_intercept)

    def _empty_memory(self, batch: Batch, rng: np.random.Generator) -> Memory:
        raise NotImplementedError

    def _first_heads(
        self, batch: Batch, inputs: Inputs, wild: Wild, rng: np.random.Generator
    ) -> tuple[Head, ...]:
        return self._next_heads((Head(Learner(self._empty_memory(batch, rng))),), batch, wild)

    @property
    def jitter_(self) -> float:
        """Penalty added, beyond the one asked for, to survive round-off. Usually 0."""
        return self._head.learner.posterior.tuning.jitter


class LinearReadOut(PaperFamily):
    @property
    def _linear(self) -> LinearPosterior:
        posterior = self._head.learner.posterior
        assert isinstance(posterior, LinearPosterior)
        return posterior

    @property
    def condition_number_(self) -> float:
        """κ(H) over the training rows. With a penalty it is resolved up to about 1e8."""
        memory = self._state.heads[0].learner.memory
        return condition_number(memory.moments, memory.features.width)

    @property
    def output_weights_(self) -> Array:
        """β, of shape (columns of H, targets or classes): predictions are H β + ``intercept_``."""
        return read_only(self._linear.coef[:, self._state.targets.order])

    @property
    def intercept_(self) -> Array:
        return read_only(self._linear.intercept[self._state.targets.order])


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianFamily(PaperFamily):
    noise_variance: float | str = "auto"
    calibrate: bool = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("noise_variance", self.noise_variance, "(0, inf)", "auto")
        check_flag("calibrate", self.calibrate)

    def _per_target(self, values: Array) -> Any:
        order = self._state.targets.order
        return float(values[0]) if len(values) == 1 else read_only(values[order])

    @property
    def noise_variance_(self) -> Any:
        """σ² in the target's units: a float, or one per target."""
        return self._per_target(self._head.learner.posterior.tuning.noise)

    @property
    def _signal_variances(self) -> Array:
        tuning = self._head.learner.posterior.tuning
        return tuning.noise * tuning.unit / tuning.penalty


@dataclass(eq=False, repr=False, kw_only=True)
class KernelFamily(BayesianFamily):
    signal_variance: float | str = "auto"
    solver: str = "auto"
    max_rank: int = 2000
    tol: float = 1e-4

    _solvers: ClassVar[tuple[str, ...]]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("signal_variance", self.signal_variance, "(0, inf)", "auto")
        check_choice("solver", self.solver, self._solvers)
        check_integer("max_rank", self.max_rank, 1)
        check_number("tol", self.tol, "(0, 1)")

    def _sample_size(self) -> int:
        return max(WINDOW, 2 * self.max_rank)

    def _prior(self) -> Prior:
        noise, signal = given(self.noise_variance), given(self.signal_variance)
        return Prior(bool(self.fit_intercept), noise=noise, signal=signal)

    def _kernel_rows(self, kernel: Kernel, prior: Prior) -> KernelRows:
        return KernelRows(
            kernel,
            prior,
            self.solver,
            self.max_rank,
            self.tol,
            self._sample_size(),
            self.block_size,
        )

    def _warn_about(self, fitted: Fitted) -> None:
        if (bound := fitted.heads[0].learner.memory.residual_trace) > self.tol:
            warn(
                f"The low-rank solver's error bound is {bound:.1g}, above tol={self.tol:g}, so "
                "the model may differ from the exact one. Raise max_rank, or fit again on rows "
                "that cover the inputs; raise tol to accept it.",
                ModelWarning,
            )

    @property
    def signal_variance_(self) -> Any:
        """The factor on the kernel, in the target's units: a float, or one per target."""
        return self._per_target(self._signal_variances)

    @property
    def solver_(self) -> str:
        """The solver that ran: "dense", "features" or "low_rank"."""
        return self._head.learner.memory.solver

    @property
    def error_bound_(self) -> float:
        """trace(K - K̃) / n for the low-rank K̃ on the training rows; 0 for an exact solver."""
        return self._head.learner.memory.residual_trace
