"""Writes welds.csv and welds_july.csv: a simulated welding line, where a few welds crack.

In July a third supplier's wire comes in, which cracks more often than the readings show.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

rng = np.random.default_rng(0)


def welds(n: int, suppliers: list[str]) -> pd.DataFrame:
    current, speed, gap = rng.normal(180, 12, n), rng.normal(9, 1, n), rng.gamma(4, 0.1, n)
    supplier = rng.choice(suppliers, n)
    heat = (current / speed - 20) / 2.6  # too much is as bad as too little
    log_odds = -8 + 0.9 * np.minimum(heat**2, 6) + 5.5 * gap + 3 * (supplier == "Corvo")
    return pd.DataFrame(
        {
            "current_A": current.round().astype(int),
            "speed_mm_s": speed.round(1),
            "gap_mm": gap.round(2),
            "supplier": supplier,
            "result": np.where(rng.random(n) < expit(log_odds), "cracked", "sound"),
        }
    )


folder = Path(__file__).parent
welds(1500, ["Alder", "Brandt"]).to_csv(folder / "welds.csv", index=False)
welds(900, ["Alder", "Brandt", "Corvo"]).to_csv(folder / "welds_july.csv", index=False)
