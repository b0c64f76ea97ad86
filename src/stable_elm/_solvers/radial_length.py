"""The width of 1HNBKM's kernel, by evidence."""

from dataclasses import replace

import numpy as np

from stable_elm._features.radial import RadialKernel
from stable_elm._numerics.arrays import Rows
from stable_elm._numerics.groups import Groups
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import subsample
from stable_elm._solvers.dense import kernel_spectrum
from stable_elm._solvers.evidence import Prior

_MOST_ROWS = 600


def with_best_length(kernel: RadialKernel, rows: Rows, prior: Prior) -> RadialKernel:
    """Try multiples of the typical distance between hidden rows: octaves, then half octaves."""
    groups = Groups.of(subsample(Groups.of(rows).unweighted(), _MOST_ROWS))
    hidden = kernel.layer(groups.means.X)
    typical = float(np.sqrt(2 * hidden.var(axis=0, dtype=float).sum()))
    if typical <= 1e-12 * np.abs(hidden).max():
        return kernel

    def trial(octave: float) -> tuple[float, float]:
        candidate = replace(kernel, length=typical * 2**octave)
        gram = candidate.gram(candidate.embed(NUMPY, groups.means.X))
        spectrum = kernel_spectrum(gram, groups, prior)[0]
        penalty = np.array([prior.choose_penalty(spectrum)])
        return round(float(prior.loss(spectrum, penalty)[0]), 6), -octave  # ties go to the wider

    best = min(map(trial, range(-3, 4)))
    best = min(best, trial(-best[1] - 0.5), trial(-best[1] + 0.5))
    return replace(kernel, length=typical * 2 ** -best[1])
