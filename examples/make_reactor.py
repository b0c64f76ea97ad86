"""Writes reactor.csv: a simulated plant log, with a laboratory value every 20 minutes.

From row 2,400 on, the catalyst is poisoned and purity is 0.6 lower. From row 2,900, the flow meter
is frozen.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

rng, n = np.random.default_rng(0), 3000
heat, flow, pressure = lfilter([0.3], [1, -0.95], rng.normal(size=(3, n)))
purity = 92 + 2 * np.tanh(lfilter([0] * 8 + [0.3], [1, -0.7], heat)) - 0.5 * np.roll(flow, 20) ** 2
purity += rng.normal(0, 0.1, n) - 0.6 * (np.arange(n) >= 2400)
flow[2900:] = flow[2900]
pd.DataFrame(
    {
        "time": pd.date_range("2026-03-02", periods=n, freq="min").strftime("%Y-%m-%d %H:%M"),
        "temperature": 180 + 5 * heat,
        "flow": 40 + 4 * flow,
        "pressure": 300 + 10 * pressure,
        "purity": np.where(np.arange(n) % 20 == 0, purity, np.nan),
    }
).round(2).to_csv(Path(__file__).with_name("reactor.csv"), index=False)
