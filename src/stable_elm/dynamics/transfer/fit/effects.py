"""From the sampler's slots to draws of each input's step response."""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.paths import PathPrior
from stable_elm.dynamics.transfer.fit.bank import INTEGRATOR, Bank
from stable_elm.dynamics.transfer.fit.sampler import DRAWS_PER_SWEEP, Draw, Posterior
from stable_elm.dynamics.uncertainty import Effect

_N_TIMES = 120
_LEFT_OPEN = 5.0
_FEWEST_AGREEING = 0.02  # of the draws; with fewer, the record contradicts a stated sign


def effects_of(posterior: Posterior, priors: list[PathPrior], probes: bool = True) -> list[Effect]:
    """For each input. Its draws with probes are taken where those scatter far more widely."""
    bank, n = posterior.bank, posterior.bank.n
    times, effects = np.unique(np.geomspace(1, n, _N_TIMES).round().astype(int)) - 1, []
    for j, known in enumerate(priors):
        draws = np.vstack([_summed(bank, sweep, j, times) for sweep in posterior.sweeps])
        if probes:
            probed = np.vstack([_summed(bank, sweep, j, times) for sweep in posterior.probed])
            spreads = (np.ptp(np.quantile(each[:, 0], [0.1, 0.9])) for each in (probed, draws))
            if j in posterior.entangled or next(spreads) > _LEFT_OPEN * next(spreads):
                draws = np.tile(probed, (len(draws) // len(probed), 1))
        gains, steps = draws[:, 0], draws[:, 1:]
        agrees = known.sign * gains >= 0
        effects.append(Effect(times, steps, gains, agrees & (agrees.mean() >= _FEWEST_AGREEING)))
    return effects


def _summed(bank: Bank, sweep: list[Draw], j: int, times: Array) -> Array:
    """A row [gain | step response] for each draw of this input's slots."""
    total, step = np.zeros((DRAWS_PER_SWEEP, 1 + len(times))), np.ones(bank.n)
    for _, shapes, weights in (draw for draw in sweep if draw.source == j):
        steps = np.array([bank.response(shape, step)[times] for shape in shapes])
        # An integrator's gain is where it stands at the end of the record.
        gains = steps[:, -1] if shapes[0].family == INTEGRATOR else np.ones(len(steps))
        total += weights.T @ np.c_[gains, steps]
    return total
