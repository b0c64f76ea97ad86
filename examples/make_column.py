"""Writes column.csv: a historian's export of a step test on a simulated distillation column.

The transfer functions are Wood and Berry's. The feed wanders, the analysers are noisy, some stamps
are late, and some values are flagged as bad.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

GAINS = np.array([[12.8, -18.9], [6.6, -19.4]])
POLES = np.exp(-1 / np.array([[16.7, 21.0], [10.9, 14.4]]))
DELAYS = np.array([[1, 3], [7, 3]])

rng, n = np.random.default_rng(0), 600
moves = np.repeat(rng.choice([-0.02, 0.02], (n // 30, 2)), 30, axis=0)
y = np.array([96.0, 4.0]) + lfilter([0.004], [1, -0.99], rng.normal(size=(n, 2)), axis=0)
for i, j in np.ndindex(2, 2):
    taps = np.r_[np.zeros(DELAYS[i, j] + 1), GAINS[i, j] * (1 - POLES[i, j])]
    y[:, i] += lfilter(taps, [1, -POLES[i, j]], moves[:, j])
signals = np.c_[moves + np.array([1.95, 1.71]), y + rng.normal(0, 0.01, (n, 2))]

late = pd.to_timedelta(rng.integers(0, 3, n), "s")
log = pd.DataFrame(signals.round(3), columns=["reflux", "steam", "top", "bottom"])
log.insert(0, "time", pd.date_range("2026-03-02 06:00", periods=n, freq="min") + late)
log["quality"] = "Good"
log.loc[[100, 101, 340], ["top", "bottom", "quality"]] = [0, 0, "Bad"]
log.drop(index=[200, 420]).to_csv(Path(__file__).with_name("column.csv"), index=False)
