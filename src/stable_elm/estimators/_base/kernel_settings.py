"""The parameters of a Gaussian process on a kernel, checked and put to work."""

from dataclasses import dataclass, fields
from typing import Any, Self

from stable_elm._runtime.checks import check_choice, check_flag, check_integer, check_number, given
from stable_elm.models.calibration.held_out import WINDOW
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import RowState


@dataclass(frozen=True)
class KernelSettings:
    fit_intercept: bool
    noise_variance: float | str
    calibrate: bool
    signal_variance: float | str
    solver: str
    max_rank: int
    tol: float
    block_size: int

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """From an estimator's parameters of the same names."""
        return cls(*(getattr(estimator, field.name) for field in fields(cls)))

    def check(self, solvers: tuple[str, ...]) -> None:
        check_number("noise_variance", self.noise_variance, "(0, inf)", "auto")
        check_flag("calibrate", self.calibrate)
        check_number("signal_variance", self.signal_variance, "(0, inf)", "auto")
        check_choice("solver", self.solver, solvers)
        check_integer("max_rank", self.max_rank, 1)
        check_number("tol", self.tol, "(0, 1)")

    @property
    def prior(self) -> Prior:
        noise, signal = given(self.noise_variance), given(self.signal_variance)
        return Prior(bool(self.fit_intercept), noise=noise, signal=signal)

    def empty_state(self, kernel: Kernel) -> RowState:
        n_candidates = sample_size(self)
        return RowState(
            kernel, self.prior, self.block_size, self.solver, self.max_rank, self.tol, n_candidates
        )


def sample_size(settings: Any) -> int:
    return max(WINDOW, 2 * settings.max_rank)
