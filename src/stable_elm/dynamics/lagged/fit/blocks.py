"""Short held-out runs, on which many lag structures and penalties are scored at once."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.records.splits import N_FOLDS, RUNAWAY, scale_of
from stable_elm.models.layers.layer import Layer

_MOST_TRAINING_ROWS = 12_000
_LONGEST_RUN = 500
_RUNS_PER_FOLD = 2
_SHORT_RUN_SAMPLES, _MOST_SHORT_RUNS = 4000, 400


@dataclass(frozen=True)
class Blocks:
    """The records end to end. Every candidate is judged at the same times, whatever its lags."""

    u: Array
    y: Array
    times: list[Array]  # per fold, the samples to train on
    run_folds: Array
    run_starts: Array
    run_lengths: Array
    longest_record: tuple[int, int]  # its first usable sample, and how many follow

    @classmethod
    def of(cls, records: list[Record], depth: int) -> Self:
        ends = np.cumsum([len(record.y) for record in records])
        times = np.concatenate(
            [np.arange(end - len(r.y) + depth, end) for r, end in zip(records, ends, strict=True)]
        )
        folds, runs = np.array_split(times, N_FOLDS), []
        for fold, in_fold in enumerate(folds):
            stretches = np.split(in_fold, np.flatnonzero(np.diff(in_fold) > 1) + 1)
            pieces = [p for s in stretches for p in np.array_split(s, -(-len(s) // _LONGEST_RUN))]
            n_runs = min(
                len(pieces),
                max(_RUNS_PER_FOLD, _RUNS_PER_FOLD * _LONGEST_RUN * len(pieces) // len(in_fold)),
            )
            runs += [
                (fold, pieces[i][0], len(pieces[i]))
                for i in np.linspace(0, len(pieces) - 1, n_runs, dtype=int)
            ]
        run_folds, run_starts, run_lengths = np.array(runs).T
        rng, most = np.random.default_rng(0), _MOST_TRAINING_ROWS // N_FOLDS
        return cls(
            np.concatenate([record.u for record in records]),
            np.concatenate([record.y for record in records]),
            [
                fold if len(fold) <= most else np.sort(rng.permutation(fold)[:most])
                for fold in folds
            ],
            run_folds,
            run_starts,
            run_lengths,
            max(
                (
                    (int(end) - len(r.y) + depth, len(r.y) - depth)
                    for r, end in zip(records, ends, strict=True)
                ),
                key=lambda run: run[1],
            ),
        )

    def long_run(self) -> Self:
        """One run over the longest record, for the model with no fold left out."""
        start, length = self.longest_record
        fold, starts, lengths = np.array([[N_FOLDS], [start], [min(length, 4 * _LONGEST_RUN)]])
        return replace(self, run_folds=fold, run_starts=starts, run_lengths=lengths)

    def short_runs(self, horizon: int) -> Self:
        """Many runs of this length, within these."""
        ends = self.run_starts + self.run_lengths
        n_each = max(_SHORT_RUN_SAMPLES // (horizon * len(ends)), 2)
        n_each = min(n_each, _MOST_SHORT_RUNS // len(ends) + 1)
        runs = [
            (fold, start, min(horizon, end - start))
            for fold, first, end in zip(self.run_folds, self.run_starts, ends, strict=True)
            for start in np.unique(np.linspace(first, max(end - horizon, first), n_each, dtype=int))
        ]
        folds, starts, lengths = np.array(runs).T
        return replace(self, run_folds=folds, run_starts=starts, run_lengths=lengths)

    @property
    def scale(self) -> Array:
        return scale_of(self.y)

    def errors(self, lags: Lags, layer: Layer, coef: Array) -> Array:
        """Of free runs, in standard deviations, as (penalties, samples, outputs).

        ``coef`` is (folds, penalties, terms, outputs), on the layer's tanh units, x and 1.
        """
        from stable_elm.dynamics.lagged.fit.loops import free_runs

        # The loop works on centred signals, with tanh(z) = 2 σ(-2 z) - 1 and the scaling folded in.
        scale, centre, n_units = self.scale, self.y.mean(axis=0), layer.n_units
        offset, n_fed_back = layer.scaling.offset.copy(), len(lags.outputs) * len(centre)
        offset[:n_fed_back] = np.tile(centre, len(lags.outputs))
        to_scaled = np.eye(len(offset) + 1) / np.append(layer.scaling.scale, 1)
        to_scaled[-1, :-1] = layer.scaling(offset[None])[0]
        by_unit, direct = coef[:, :, :n_units], to_scaled @ coef[:, :, n_units:]
        direct[:, :, -1] -= by_unit.sum(axis=2) + centre
        coef = np.ascontiguousarray(np.concatenate([2 * by_unit, direct], axis=2).swapaxes(2, 3))
        weights, limits = -2 * to_scaled @ layer.weights, RUNAWAY * np.array([-scale, scale])
        sources = np.array(list(product(lags.outputs, range(len(centre)))), int).reshape(-1, 2)
        run = np.repeat(np.arange(len(self.run_starts)), self.run_lengths)
        ages = np.arange(len(run)) - (np.cumsum(self.run_lengths) - self.run_lengths)[run]
        times, y = self.run_starts[run] + ages, np.empty((coef.shape[1], len(run), len(centre)))
        rows = np.c_[lags.regressors(self.u, self.y, times) - offset, np.ones(len(run))]
        free_runs(rows, self.run_folds[run], ages, sources, weights, coef, limits, y)
        return (y + (centre - self.y[times])) / scale
