"""A candidate plant on trial: runs through samples that it did not learn, and their errors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.paired_test import beats
from stable_elm._runtime.values import cached_property
from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings, warn
from stable_elm.dynamics.bands import calibrated_on
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.fitted import FittedPlant, ResidualStats
from stable_elm.dynamics.paths import PathPrior
from stable_elm.dynamics.records.autocorrelation import correlation_time
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.records.splits import RUNAWAY, Splits
from stable_elm.dynamics.uncertainty import Effect

Note = tuple[str, type[UserWarning]]
Fit = Callable[[int], Dynamics]  # without a fold
_FEWEST_SWINGS = 20
_PLAIN_GAIN = 0.6  # of the error: this much needs no test


class HeldOutRun(NamedTuple):
    model: Dynamics
    u: Array
    y: Array
    n_measured: int
    errors: Array  # of the later samples; NaN where they were not measured


def held_out_runs(fit: Fit, splits: Splits, horizon: int | None = None) -> Iterator[HeldOutRun]:
    """Free runs, or predictions ``horizon`` samples ahead. One that runs away is held."""
    limit = RUNAWAY * splits.scale
    for fold in sorted({stretch.fold for stretch in splits.stretches}):
        with suppress_warnings(DataWarning, ModelWarning):
            model = fit(fold)
        for u, y, n in (
            splits.samples(stretch) for stretch in splits.stretches if stretch.fold == fold
        ):
            with np.errstate(all="ignore"):
                predicted = np.nan_to_num(model.tested(u, y, n, horizon), nan=-np.inf)
                errors = np.clip(y[n:] - predicted, -limit, limit)
            yield HeldOutRun(model, u, y, n, errors)


def held_out_errors(fit: Fit, splits: Splits, horizon: int | None = None) -> Array:
    return measured([run.errors for run in held_out_runs(fit, splits, horizon)])


def measured(parts: list[Array]) -> Array:
    """One under another, without the samples that have no measurement."""
    rows = np.vstack(parts)
    return rows[~np.isnan(rows[:, 0])]


def errs_less(new: Array, old: Array, margin: float, standard_errors: float = 1.0) -> bool:
    """Whether the RMSE of (samples, outputs) errors falls by the factor ``margin``, beyond chance.

    A slow plant has few independent errors, so one lucky block must not decide.
    """
    new, old = np.sum(new**2, axis=1), np.sum(old**2, axis=1)
    if new.sum() < (margin * _PLAIN_GAIN) ** 2 * old.sum():
        return True
    counts = np.full(len(new), 1 / correlation_time((old - new - np.mean(old - new))[:, None]))
    weights = np.ones(len(new))
    return beats(new, old, counts, weights, margin=margin**2, standard_errors=standard_errors)


@dataclass(frozen=True)
class Trial:
    """A fitted plant, with the means to score it on samples that it did not learn."""

    plant: FittedPlant
    splits: Splits | None = None  # None where it is calibrated already, or none can be held out
    fits: tuple[Fit, ...] = ()
    ensemble_error: Array | float = 0.0  # per output: what held-out samples cannot show
    notes: tuple[Note, ...] = ()  # to be said only if this model is the one chosen
    held_out: Array | None = None  # errors in standard deviations, where it is calibrated already
    # These are of transfer functions alone. The lists are by output, and then by input.
    paths: list[list[PathPrior]] | None = None
    effects: list[list[Effect]] | None = None
    leaves_nothing: bool = False  # for another kind of model to find

    @property
    def name(self) -> str:
        dynamics = self.plant.dynamics
        return f"{'linear' if dynamics.is_linear else 'nonlinear'} {dynamics.family}"

    def faded(self, records: list[Record], forgetting: float) -> "Trial":
        """The records are learned again in order, so that the earlier ones fade."""
        if forgetting == 1:
            return self
        dynamics: Any = self.plant.dynamics
        plant = replace(self.plant, dynamics=dynamics.without_evidence())
        for record in records:
            plant = plant.continued(record, True, forgetting, screens=False)
        return replace(self, plant=plant, effects=None)

    def on(self, splits: Splits) -> "Trial":
        """Scored on these, which have the same folds."""
        return self if splits is self.splits else replace(self, splits=splits)

    def _errors(self, horizon: int | None) -> Array:
        """A model made from the median of several answers for that median's errors."""
        assert self.splits is not None
        return np.median([held_out_errors(fit, self.splits, horizon) for fit in self.fits], axis=0)

    @cached_property
    def free_run_errors(self) -> Array:
        return self._errors(None)

    def errors(self, horizon: int | None) -> Array:
        """In standard deviations of the outputs. A free run's are enlarged by the ensemble's."""
        assert self.splits is not None
        if horizon:
            return self._errors(horizon) / self.splits.scale
        sizes = np.sqrt(np.mean(self.free_run_errors**2, axis=0)) + 1e-300
        return (
            self.free_run_errors / sizes * np.hypot(sizes, self.ensemble_error) / self.splits.scale
        )

    def accepted(self) -> FittedPlant:
        for note in self.notes:
            warn(*note)
        if self.splits is None:
            return self.plant
        plant = calibrated_on(self.plant, self.splits, self.free_run_errors, self.ensemble_error)
        return replace(plant, residuals=self._residuals())

    def _residuals(self) -> ResidualStats:
        """A free run shows a drift best, unless its errors wander as an integrator's do."""
        free = ResidualStats.of(self.free_run_errors, True)
        n_swings = len(self.free_run_errors) / free.correlation_time.max()
        if self.plant.channels.n_inputs and n_swings >= _FEWEST_SWINGS:
            return free
        return ResidualStats.of(self._errors(1), False)
