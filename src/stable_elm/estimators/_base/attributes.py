"""Fitted attributes that several families share."""

from typing import Any

from stable_elm._numerics.arrays import Array, read_only
from stable_elm._runtime.estimator import Estimator
from stable_elm._runtime.state import state_of


def read_out_of(model: Estimator) -> Any:
    return state_of(model).predictors[0].read_out


def per_target(model: Estimator, values: Array) -> Any:
    order = state_of(model).targets.order
    return float(values[0]) if len(values) == 1 else read_only(values[order])


def condition_number(model: Estimator) -> float:
    """κ(H) over the training rows. With a penalty it is resolved up to about 1e8."""
    return read_out_of(model).state.condition_number


def output_weights(model: Estimator) -> Array:
    """β, of shape (columns of H, targets or classes): predictions are H β + ``intercept_``."""
    return read_only(read_out_of(model).posterior.coef[:, state_of(model).targets.order])


def intercept(model: Estimator) -> Array:
    """One for each target or class."""
    fitted = state_of(model)
    offset = fitted.level.offset if fitted.level else 0.0
    return read_only(read_out_of(model).posterior.intercept[fitted.targets.order] + offset)


def noise_variance(model: Estimator) -> Any:
    """σ² in the target's units: a float, or one per target."""
    return per_target(model, read_out_of(model).posterior.tuning.noise)


def signal_variance(model: Estimator) -> Any:
    """The factor on the kernel, in the target's units: a float, or one per target."""
    return per_target(model, read_out_of(model).posterior.tuning.signal)


def solver(model: Estimator) -> str:
    """The solver that ran: "dense", "features" or "low_rank"."""
    return read_out_of(model).state.solver


def error_bound(model: Estimator) -> float:
    """trace(K - K̃) / n for the low-rank K̃ on the training rows; 0 for an exact solver."""
    return read_out_of(model).state.residual_trace


def penalty(model: Estimator) -> float:
    """The penalty in use."""
    return read_out_of(model).posterior.tuning.penalty
