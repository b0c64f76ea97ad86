"""Short held-out runs, on which many lag structures and penalties are scored at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.lagged.lags import Lags
from stable_elm.dynamics.records import Record
from stable_elm.dynamics.splits import N_FOLDS, RUNAWAY, scale_of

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
        for fold, own in enumerate(folds):
            stretches = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
            pieces = [p for s in stretches for p in np.array_split(s, -(-len(s) // _LONGEST_RUN))]
            n_runs = min(
                len(pieces),
                max(_RUNS_PER_FOLD, _RUNS_PER_FOLD * _LONGEST_RUN * len(pieces) // len(own)),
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
            [own if len(own) <= most else np.sort(rng.permutation(own)[:most]) for own in folds],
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

    def runs(
        self, lags: Lags, advance: Callable[[Array, int], Array], n_copies: int
    ) -> tuple[Array, Array]:
        """Free-run errors, of shape (runs, copies, time, outputs), and which of them count."""
        length, scale, mean = int(self.run_lengths.max()), self.scale, self.y.mean(axis=0)
        low, high = mean - RUNAWAY * scale, mean + RUNAWAY * scale
        u, y = (
            np.repeat(lags.windows(s, self.run_starts, length), n_copies, axis=0)
            for s in (self.u, self.y)
        )
        measured = y[:, lags.depth :].copy()
        simulated = lags.free_run(
            lambda X, t: np.minimum(np.maximum(advance(X, t), low), high), u, y
        )
        errors = (simulated - measured).reshape(len(self.run_starts), n_copies, length, -1)
        return errors, np.arange(length) < self.run_lengths[:, None]

    def errors(self, lags: Lags, advance: Callable[[Array, int], Array], n_copies: int) -> Array:
        """Free-run RMSE, of shape (copies, outputs)."""
        errors, counts = self.runs(lags, advance, n_copies)
        return np.sqrt(np.einsum("rctk,rt->ck", errors**2, counts) / counts.sum())
