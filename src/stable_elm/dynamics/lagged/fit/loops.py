"""Free runs of a NARX model under many read-outs at once, compiled. `LagModel` states the step."""

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.jit import compiled
from stable_elm._runtime.loops import logistic_in_place


@compiled
def free_runs(
    lags: Array,
    folds: Array,
    ages: Array,
    sources: Array,
    weights: Array,
    coef: Array,
    limits: Array,
    y: Array,
) -> None:
    """y[t] = [σ(W [x | 1]) | x | 1] coef for each read-out, with σ(z) = 1 / (1 + exp(z)).

    The runs lie end to end, and each sample has its fold and its age within its run. ``lags``
    holds [x | 1] as measured. Its first columns are outputs, of the (lag, channel) in ``sources``,
    and give way to the run's. ``coef`` is (folds, read-outs, outputs, terms), and ``y`` is
    (read-outs, samples, outputs), held within ``limits``.
    """
    n_fed_back, n_units = len(sources), weights.shape[1]
    driven, terms = np.empty(n_units), np.empty(coef.shape[3])
    units, x = terms[:n_units], terms[n_units:]
    for t in range(len(lags)):
        driven[:] = 0.0  # the inputs' part, which all the read-outs share
        for i in range(n_fed_back, len(x)):
            x[i] = lags[t, i]
            for unit in range(n_units):
                driven[unit] += lags[t, i] * weights[i, unit]
        for path in range(len(y)):
            for unit in range(n_units):
                units[unit] = driven[unit]
            for i in range(n_fed_back):
                lag, channel = sources[i, 0], sources[i, 1]
                x[i] = lagged = lags[t, i] if lag > ages[t] else y[path, t - lag, channel]
                for unit in range(n_units):
                    units[unit] += lagged * weights[i, unit]
            logistic_in_place(units, 1.0)
            for channel in range(y.shape[2]):
                total = 0.0
                for term in range(len(terms)):
                    total += coef[folds[t], path, channel, term] * terms[term]
                y[path, t, channel] = min(max(total, limits[0, channel]), limits[1, channel])
