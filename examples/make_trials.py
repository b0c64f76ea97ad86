"""Write trials.csv: 16 simulated runs of a coating process."""

import csv
from pathlib import Path

import numpy as np
from scipy.stats import qmc

rng = np.random.default_rng(0)
design = qmc.LatinHypercube(4, seed=0).random(16)
with Path(__file__).with_name("trials.csv").open("w", newline="") as stream:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["temperature", "minutes", "hardener", "primer", "adhesion"])
    for heat, time, hardener, primer in design:
        cure = heat + 0.6 * time
        adhesion = 12 - 9 * (cure - 0.9) ** 2 - 14 * (hardener - 0.6) ** 2 + 1.5 * (primer > 0.5)
        settings = f"{120 + 60 * heat:.1f}", round(10 + 30 * time), f"{2 + 6 * hardener:.2f}"
        name = "epoxy" if primer > 0.5 else "zinc"
        writer.writerow([*settings, name, f"{adhesion + rng.normal(0, 0.2):.2f}"])
