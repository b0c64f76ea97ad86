"""A DC motor driving an inertial load: voltage in, angular rate out."""

import numpy as np
from scipy.signal import cont2discrete, lfilter

from stable_elm._numerics.arrays import Array

# Zhao et al. give no constants. These are a common textbook set, in SI units.
INERTIA, FRICTION, MOTOR_CONSTANT, RESISTANCE, INDUCTANCE = 0.01, 0.1, 0.01, 1.0, 0.5
SAMPLE_TIME = 0.05


def angular_rate(voltage: Array) -> Array:
    """From rest, with ω / V = K / ((Js + b)(Ls + R) + K²) and a zero-order hold."""
    denominator = np.polymul([INERTIA, FRICTION], [INDUCTANCE, RESISTANCE]).astype(float)
    denominator[-1] += MOTOR_CONSTANT**2
    b, a, _ = cont2discrete((np.array([MOTOR_CONSTANT]), denominator), SAMPLE_TIME)
    return np.asarray(lfilter(np.ravel(b), a, voltage))


def square_wave(n_samples: int, period: int = 100) -> Array:
    return (np.arange(n_samples) % period < period // 2).astype(float)
