"""Writes sales.csv: eight years of simulated monthly sales, with growth and a season."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, t = np.random.default_rng(0), np.arange(96)
season = 0.2 * np.sin(2 * np.pi * t / 12) + 0.3 * (t % 12 == 11)
logs = 6 + np.cumsum(rng.normal(0.008, 0.01, 96)) + season + rng.normal(0, 0.03, 96)
months = pd.period_range("2018-01", periods=96, freq="M")
table = pd.DataFrame({"month": months, "sales": np.exp(logs).round().astype(int)})
table.to_csv(Path(__file__).with_name("sales.csv"), index=False)
