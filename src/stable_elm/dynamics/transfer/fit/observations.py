"""One output's records as the sampler sees them, and their products under a given noise.

With W the filter that whitens the noise, and S each record's level and start, the product of two
signals is (W a)ᵀ P (W b), where P takes out what W S can explain under its prior.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.scaling import standardised
from stable_elm.dynamics.transfer.fit.bank import Bank
from stable_elm.dynamics.transfer.fit.noises import Noise
from stable_elm.dynamics.transfer.prediction_error import Samples

_N_DECAYS = 6
_MOST_INFLATION = 30  # of a gain's variance, by the other inputs
# The deviations of a record's level, of its start-up decays, of a ramp, and of where its inputs
# stood before it. In the first row the plant starts at rest.
STARTS = np.array([[10, 0, 0, 0], [10, 0, 3, 1], [10, 0.1, 3, 1], [10, 1, 3, 1]])


class Observations:
    """The records end to end, with each signal in units of how far it moves within a record."""

    def __init__(self, records: list[Samples], max_dead_time: int | None) -> None:
        lengths = [len(record.y) for record in records]
        ends, longest = np.cumsum(lengths), max(lengths)
        self.spans = [slice(end - n, end) for n, end in zip(lengths, ends, strict=True)]
        self.bank, self.n_padded = Bank(longest, max_dead_time), 2 * next_fast_len(longest, True)
        centred = np.vstack([np.c_[r.u, r.y] - np.c_[r.u, r.y].mean(axis=0) for r in records])
        sizes = np.where(np.ptp(centred, axis=0) > 1e-9, centred.std(axis=0), 1.0)
        self.y, self.units = centred[:, -1] / sizes[-1], sizes[-1] / sizes[:-1]
        self.moves = np.vstack([record.u - record.u[0] for record in records]) / sizes[:-1]
        # An input that moves in its first samples was not at rest before them.
        self.unrest = np.max([abs(self.moves[at][:3]).max(axis=0) for at in self.spans], axis=0)
        decays = np.r_[np.inf, np.geomspace(1, longest / 12, _N_DECAYS)]
        ages = [np.arange(n)[:, None] for n in lengths]
        self.start_shapes = [np.c_[np.exp(-t / decays), t / longest] for t in ages]
        slow = standardised(lfilter([1], [1, -0.8], centred[:, :-1], axis=0))
        self.likeness = abs(slow.T @ slow) / len(slow)  # of the inputs, as a lag sees them

    def entangled(self, sources: list[int]) -> list[int]:
        """Those of these inputs whose moves the others' all but explain."""
        changes = standardised(np.diff(self.moves[:, sources], axis=0))
        correlations = changes.T @ changes / len(changes) + 1e-6 * np.eye(len(sources))
        inflations = np.linalg.inv(correlations).diagonal() * correlations.diagonal()
        return [j for j, each in zip(sources, inflations, strict=True) if each > _MOST_INFLATION]


class Whitened:
    """Products of signals under one noise, with each record's level and start integrated out."""

    def __init__(self, data: Observations, noise: Noise, start: int, variance: float) -> None:
        self.data, self.noise, self.start = data, noise, start
        self._squares: dict[int, Array] = {}
        self.bases, self.log_determinant = [], 0.0
        for span, shapes in zip(data.spans, data.start_shapes, strict=True):
            scaled = shapes * np.repeat(STARTS[start], [1, _N_DECAYS, 1, 0])
            scaled = scaled[:, scaled.any(axis=0)]
            columns = np.hstack([noise.whitened(scaled), noise.first_values(len(shapes))])
            root = np.linalg.cholesky(columns.T @ columns / variance + np.eye(columns.shape[1]))
            self.bases.append((span, columns @ np.linalg.inv(root).T / np.sqrt(variance)))
            self.log_determinant += np.log(root.diagonal()).sum()

    def pair(self, columns: Array) -> tuple[Array, Array]:
        """The whitened columns, and what the starts leave of them. A product takes one of each."""
        white, left = np.empty(columns.shape), np.empty(columns.shape)
        for span, basis in self.bases:
            white[span] = part = self.noise.whitened(columns[span])
            left[span] = part - basis @ (basis.T @ part)
        return white, left

    @cached_property
    def _moves(self) -> list[tuple[Array, Array]]:
        """For each record, the inputs' whitened moves, and their spectra."""
        parts = [self.noise.whitened(self.data.moves[span]) for span in self.data.spans]
        return [(part, rfft(part.T, self.data.n_padded).conj()) for part in parts]

    def _products(self, spectra: Any) -> Array:
        """As (columns, delays, shapes), from the cross-spectra of an input and some columns.

        A product is Σ impulse[k] correlation[k + delay]: the correlation, filtered backwards.
        """
        bank, n = self.data.bank, self.data.bank.n
        return np.array([bank.filtered(r[n - 1 :: -1], bank.n_delays) for r in irfft(spectra)])

    def products(self, source: int, columns: Array) -> Array:
        """Of these columns, as the starts leave them, with every shape's response."""
        pairs = zip(self.data.spans, self._moves, strict=True)
        size = self.data.n_padded
        return self._products(sum(rfft(columns[at].T, size) * of[source] for at, (_, of) in pairs))

    def squares(self, source: int) -> Array:
        """Of every shape's response to this input."""
        if source not in self._squares:
            bank, total = self.data.bank, np.zeros(1)
            for (_, basis), (moves, spectra) in zip(self.bases, self._moves, strict=True):
                taken = self._products(rfft(basis.T, self.data.n_padded) * spectra[source])
                total = total + bank.filtered(moves[:, source], bank.n_delays, True)
                total -= np.einsum("cds,cds->ds", taken, taken)
            self._squares[source] = total
        return self._squares[source]
