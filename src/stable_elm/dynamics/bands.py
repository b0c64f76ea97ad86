"""Uncertainty bands for a simulation: sampled trajectories, scaled to held-out free runs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from stable_elm._numerics.arrays import Array, slices
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.records.autocorrelation import correlation_time, correlation_times
from stable_elm.dynamics.records.splits import N_FOLDS, Splits
from stable_elm.models.calibration.bias_filter import BiasFilter

N_TRAJECTORIES = 200
_STEPS_AT_ONCE, _CALIBRATION_TRAJECTORIES = 2000, 10
_FEWEST_DEGREES, _MEASUREMENTS_PER_SWING = 3, 4
_FEWEST_LATE, _MOST_LATE = 20, 200


def band(
    plant: FittedPlant, u: Array, run: Array, start: int, coverage: float, n_runs: int
) -> tuple[Array, Array]:
    """Round a free run, whose first ``start`` samples were measured."""
    if formula := plant.dynamics.band(u, run, start, coverage, plant.band_factor):
        return formula
    levels, edges = [(1 - coverage) / 2, (1 + coverage) / 2], np.array([run, run])
    late_error, late_scatter = _of_late(plant, u[:start], run[:start])
    unknown = plant.uncertainty.of_run(u, start) if plant.uncertainty else 0 * run[start:]
    for span, runs in _sampled_runs(
        plant, u, run, start, n_runs, np.random.default_rng(plant.seed)
    ):
        with np.errstate(all="ignore"):
            late_factor = late_error / np.maximum(runs.std(axis=0), late_scatter)
        factor = np.fmax(plant.band_factor, np.where(np.isfinite(late_factor), late_factor, 0))
        below, above = factor * np.quantile(runs - run[span], levels, 0, method="normal_unbiased")
        ages = np.minimum(np.arange(span.start, span.stop)[:, None] + 1 - start, plant.n_held_out)
        of_responses = unknown[span.start - start : span.stop - start]
        drifted = ndtri(levels[1]) * np.sqrt(plant.drift * ages + of_responses**2)
        edges[0, span] -= np.hypot(np.minimum(below, 0), drifted)
        edges[1, span] += np.hypot(np.maximum(above, 0), drifted)
    return edges[0], edges[1]


def _sampled_runs(
    plant: FittedPlant, u: Array, run: Array, start: int, n_runs: int, rng: np.random.Generator
) -> Iterator[tuple[slice, Array]]:
    """The model's step with noise, as (runs, samples, outputs) for one span after another."""
    dynamics = plant.dynamics
    x = dynamics.sampled_states(u, run[:start], n_runs, rng)
    for part in slices(len(run) - start, _STEPS_AT_ONCE):
        span = slice(start + part.start, start + part.stop)
        x, runs = dynamics.runs(x, u[span], dynamics.sampled_noise(u, run, span, n_runs, rng))
        yield span, dynamics.centred(plant.envelope.held(runs), run[span])


def _of_late(plant: FittedPlant, u: Array, y: Array) -> tuple[Array | float, Array | float]:
    """The measured samples are held out too, and show a plant that has changed since the fit.

    Returns the error of a run through them, and the scatter that the model expects of it.
    """
    u, y = u[-_MOST_LATE:], y[-_MOST_LATE:]
    start = max(plant.n_initial, len(y) // 4)
    if len(y) - start < _FEWEST_LATE:
        return 0.0, 1.0
    with np.errstate(all="ignore"):
        errors = (y - plant.envelope.held(plant.dynamics.run(u, y[:start])))[start:]
    # As for held-out errors, a few slow swings say little of the error's size.
    degrees = max(len(errors) / correlation_time(errors), _FEWEST_DEGREES)
    error = np.sqrt(np.mean(errors**2, axis=0)) * stdtrit(degrees, 0.975) / ndtri(0.975)
    return error, _scatter(plant, [(u, y, start)])


def calibrated(
    plant: FittedPlant,
    errors: Array,
    scores: Array,
    ensemble_error: Array | float = 0.0,
    gaps: Array | None = None,
) -> FittedPlant:
    """For a plant or a sensor, from the ``errors`` of fits that did not learn those samples.

    ``scores`` are the same errors, in units of the scatter that the model expected. ``gaps`` are
    the samples between them, if they are a laboratory's.
    """
    size = np.sqrt(np.mean(errors**2, axis=0))
    enlarged = np.hypot(size, ensemble_error) / np.maximum(size, 1e-300)
    step = (
        1 if gaps is not None else max(int(correlation_time(errors) / _MEASUREMENTS_PER_SWING), 1)
    )
    level, some = None, errors[::step]
    if len(some) > 1:
        gaps = np.full(len(some) - 1, step) if gaps is None else gaps
        level = BiasFilter.trained(some, gaps, _deviation(errors, enlarged))
    factor = _deviation(scores, enlarged)
    return replace(
        plant,
        level=level,
        held_out_error=size,
        band_factor=np.where(np.isfinite(factor), factor, 1.0),
    )


def calibrated_on(
    plant: FittedPlant, folds: Splits, errors: Array, ensemble_error: Array | float
) -> FittedPlant:
    """For a model whose band comes from sampled runs. ``errors`` are of runs through the folds."""
    with np.errstate(all="ignore"):
        scores = errors / _scatter(plant, map(folds.samples, folds.stretches))
        plant = calibrated(plant, errors, scores, ensemble_error)
    return replace(plant, drift=_drift(errors), n_held_out=len(errors))


def _deviation(errors: Array, enlarged: Array) -> Array:
    """A few slow swings say little of the error's size, and its tails may be heavy."""
    degrees = np.maximum(len(errors) / correlation_times(errors), _FEWEST_DEGREES)
    size = np.sqrt(np.mean(errors**2, axis=0)) * enlarged
    half_width = np.maximum(stdtrit(degrees, 0.975) * size, np.quantile(abs(errors), 0.95, axis=0))
    return half_width / ndtri(0.975)


def _scatter(plant: FittedPlant, stretches: Iterable[tuple[Array, Array, int]]) -> Array:
    variances, rng = [], np.random.default_rng(0)
    for u, y, start in stretches:
        with np.errstate(all="ignore"):
            run = plant.dynamics.run(u, y[:start])
            run = np.where(plant.envelope.holds(run), run, y)
            sampled = _sampled_runs(plant, u, run, start, _CALIBRATION_TRAJECTORIES, rng)
            variances += [runs.var(axis=0, ddof=1) for _, runs in sampled]
    return np.sqrt(np.vstack(variances).mean(axis=0))


def _drift(errors: Array) -> Array:
    """A random walk of variance q a step: means of L steps differ by a variance of 2 q L / 3."""
    if len(errors) < N_FOLDS:
        return np.zeros(errors.shape[1])
    means = np.array([quarter.mean(axis=0) for quarter in np.array_split(errors, N_FOLDS)])
    return 1.5 * np.mean(np.diff(means, axis=0) ** 2, axis=0) * N_FOLDS / len(errors)
