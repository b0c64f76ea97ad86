"""Write dc_motor.csv: a simulated motor under random voltage steps, with sensor noise."""

from pathlib import Path

import numpy as np

from stable_elm.evaluation.papers.dc_motor import SAMPLE_TIME, angular_rate

rng = np.random.default_rng(0)
voltage = np.repeat(rng.uniform(-12, 12, 100), rng.integers(3, 25, 100))[:800].round(2)
rate = angular_rate(voltage) + rng.normal(0, 0.03, len(voltage))
columns = np.c_[SAMPLE_TIME * np.arange(len(voltage)), voltage, rate]
path = Path(__file__).with_name("dc_motor.csv")
np.savetxt(
    path, columns, ["%.2f", "%.2f", "%.4f"], ",", header="time,voltage,angular_rate", comments=""
)
