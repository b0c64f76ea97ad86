"""The width of the kernel ELM's kernel, by leave-one-out error."""

from dataclasses import replace

from stable_elm._features.gaussian import GaussianKernel
from stable_elm._numerics.arrays import Rows, row_squares
from stable_elm._numerics.groups import Groups
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.sampling import subsample
from stable_elm._solvers.dense import kernel_spectrum
from stable_elm._solvers.evidence import Prior

_COARSE_ROWS, _FINE_ROWS = 300, 1200
_COARSE_OCTAVES, _LEAST_OCTAVE, _MOST_OCTAVE = range(-8, 5, 2), -12, 12


def with_best_gamma(kernel: GaussianKernel, rows: Rows, prior: Prior) -> GaussianKernel:
    """Octaves of 1 / variance: all of them on a few rows, then downhill on more."""
    rows = Groups.of(rows).unweighted()
    z = kernel.scaling(rows.X)
    variance = float(row_squares(z - z.mean(axis=0)).mean())
    if len(rows) < 3 or variance <= 1e-24 * float(row_squares(z).max()):
        return kernel

    def at(octave: float) -> GaussianKernel:
        return replace(kernel, gamma=2.0**octave / variance)

    def error(groups: Groups, octave: float) -> float:
        gram = at(octave).gram(at(octave).embed(NUMPY, groups.means.X))
        spectrum, probe = kernel_spectrum(gram, groups, prior)
        return probe().best_penalty(spectrum.values, spectrum.floor, prior.penalty)[0]

    few, many = (Groups.of(subsample(rows, size)) for size in (_COARSE_ROWS, _FINE_ROWS))
    best = min(_COARSE_OCTAVES, key=lambda octave: error(few, octave))
    least = error(many, best)
    for step in (1, -1):  # more rows mostly call for a narrower kernel
        start = best
        while _LEAST_OCTAVE <= best + step <= _MOST_OCTAVE:
            if not (trial := error(many, best + step)) < least:
                break
            best, least = best + step, trial
        if best != start:
            break
    return at(best)
