"""Uncertainty bands for a simulation: sampled trajectories, scaled to held-out free runs."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import ndtri, stdtrit

from stable_elm._numerics.arrays import Array, slices
from stable_elm.narx.held_out import N_FOLDS, Folds, correlation_time, correlation_times
from stable_elm.narx.state import PlantState

State = TypeVar("State", bound="Sampled")
N_TRAJECTORIES = 200
_STEPS_AT_ONCE, _CALIBRATION_TRAJECTORIES = 2000, 10
_FEWEST_DEGREES = 3
_FEWEST_LATE, _MOST_LATE = 20, 200


class Sampled(PlantState):
    @abstractmethod
    def trajectories(
        self, u: Array, run: Array, spans: list[slice], n: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """``n`` noisy versions of a free run, as (n, steps, outputs) for each span in turn."""

    def band(
        self, u: Array, run: Array, start: int, coverage: float, n_trajectories: int
    ) -> tuple[Array, Array]:
        levels, edges = [(1 - coverage) / 2, (1 + coverage) / 2], np.array([run, run])
        spans, rng = _spans(start, len(run)), np.random.default_rng(self.seed)
        late_error, late_scatter = _of_late(self, u[:start], run[:start])
        for span, runs in zip(
            spans, self.trajectories(u, run, spans, n_trajectories, rng), strict=True
        ):
            with np.errstate(all="ignore"):
                late_factor = late_error / np.maximum(runs.std(axis=0), late_scatter)
            factor = np.fmax(self.band_factor, np.where(np.isfinite(late_factor), late_factor, 0))
            below, above = factor * np.quantile(
                runs - run[span], levels, 0, method="normal_unbiased"
            )
            ages = np.minimum(
                np.arange(span.start, span.stop)[:, None] + 1 - start, self.n_held_out
            )
            drifted = ndtri(levels[1]) * np.sqrt(self.drift * ages)
            edges[0, span] -= np.hypot(np.minimum(below, 0), drifted)
            edges[1, span] += np.hypot(np.maximum(above, 0), drifted)
        return edges[0], edges[1]


def _of_late(state: Sampled, u: Array, y: Array) -> tuple[Array | float, Array | float]:
    """The measured samples are held out too, and show a plant that has changed since the fit.

    Returns the error of a run through them, and the scatter that the model expects of it.
    """
    u, y = u[-_MOST_LATE:], y[-_MOST_LATE:]
    start = max(state.n_initial, len(y) // 4)
    if len(y) - start < _FEWEST_LATE:
        return 0.0, 1.0
    with np.errstate(all="ignore"):
        errors = (y - state.envelope.held(state.run(u, y[:start])))[start:]
    # As for held-out errors, a few slow swings say little of the error's size.
    degrees = max(len(errors) / correlation_time(errors), _FEWEST_DEGREES)
    error = np.sqrt(np.mean(errors**2, axis=0)) * stdtrit(degrees, 0.975) / ndtri(0.975)
    return error, _scatter(state, [(u, y, start)])


def _spans(start: int, stop: int) -> list[slice]:
    return [
        slice(start + own.start, min(start + own.stop, stop))
        for own in slices(stop - start, _STEPS_AT_ONCE)
    ]


def calibrated(state: State, folds: Folds, errors: Array, doubt: Array | float) -> State:
    """``errors`` are of free runs through the folds, by models that did not learn them."""
    scatter = _scatter(state, map(folds.samples, folds.stretches))
    is_usable = np.isfinite(scatter) & (scatter > 0)
    factor = band_deviation(errors, doubt) / np.where(is_usable, scatter, 1)
    return replace(
        state,
        held_out_error=np.sqrt(np.mean(errors**2, axis=0)),
        band_factor=np.where(is_usable, factor, 1.0),
        drift=_drift(errors),
        n_held_out=len(errors),
    )


def band_deviation(errors: Array, doubt: Array | float = 0.0) -> Array:
    """A new record may be like any one of the quarters, so the band is made for the worst."""
    error = np.sqrt(np.mean(errors**2, axis=0))
    quarters = np.array_split(errors, min(N_FOLDS, len(errors)))
    worst = np.max([np.sqrt(np.mean(own**2, axis=0)) for own in quarters], axis=0)
    # A few slow swings say little of the error's size, and its tails may be heavy.
    degrees = len(errors) / correlation_times(errors)
    worst = np.maximum(error, worst / (1 + np.sqrt(2 / degrees)))  # less what chance would add
    half_width = np.maximum(
        stdtrit(np.maximum(degrees, _FEWEST_DEGREES), 0.975) * np.hypot(worst, doubt),
        np.quantile(abs(errors), 0.95, axis=0),
    )
    return half_width / ndtri(0.975)


def _scatter(state: Sampled, stretches: Iterable[tuple[Array, Array, int]]) -> Array:
    variances, rng = [], np.random.default_rng(0)
    for u, y, start in stretches:
        with np.errstate(all="ignore"):
            run, spans = state.run(u, y[:start]), _spans(start, len(y))
            run = np.where(state.envelope.holds(run), run, y)
            sampled = state.trajectories(u, run, spans, _CALIBRATION_TRAJECTORIES, rng)
            variances += [runs.var(axis=0, ddof=1) for runs in sampled]
    return np.sqrt(np.vstack(variances).mean(axis=0))


def _drift(errors: Array) -> Array:
    """A random walk of variance q a step: means of L steps differ by a variance of 2 q L / 3."""
    if len(errors) < N_FOLDS:
        return np.zeros(errors.shape[1])
    means = np.array([own.mean(axis=0) for own in np.array_split(errors, N_FOLDS)])
    return 1.5 * np.mean(np.diff(means, axis=0) ** 2, axis=0) * N_FOLDS / len(errors)
