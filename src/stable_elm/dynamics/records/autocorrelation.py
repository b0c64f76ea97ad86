"""How long a signal stays like itself."""

import numpy as np

from stable_elm._numerics.arrays import Array


def lagged_products(signal: Array) -> Array:
    spectrum = abs(np.fft.rfft(signal, 2 * len(signal), axis=0)) ** 2
    return np.fft.irfft(spectrum, axis=0)[: len(signal)]


def correlation_time(errors: Array) -> float:
    """How many consecutive errors are worth one independent error, for the slowest output."""
    times = [1.0]
    for products in lagged_products(errors).T:
        if products[0] > 0:
            n_lags = int(np.argmax(np.append(products, 0) < 0.05 * products[0]))
            times.append(2 * products[:n_lags].sum() / products[0] - 1)
    return float(max(times))


def correlation_times(errors: Array) -> Array:
    """For each output."""
    return np.array([correlation_time(column[:, None]) for column in errors.T])
