"""How near `identify`'s gains come to the truth, under drift and feedback.

    python benchmarks/gains.py DATA_DIR [--only NAME ...] [--seeds 5]

DATA_DIR holds the step tests white, drift, feedback and column. The others are simulated here.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import cont2discrete, lfilter

from stable_elm import identify

FILES = {"white": [2], "drift": [2], "feedback": [2], "column": [12.8, -18.9, 6.6, -19.4]}
N = 600
Case = tuple[np.ndarray, np.ndarray, list[float]]  # u, y, and the gains at the mean input


def through(zeros: list[float], lags: list[float], delay: int, u: np.ndarray) -> np.ndarray:
    """Π (1 + zero s) / Π (1 + lag s), with a held input."""
    top, bottom = (np.prod(times) * np.poly(-1 / np.array(times)) for times in (zeros, lags))
    b, a, _ = cont2discrete((top, bottom), 1.0)
    return lfilter(np.r_[np.zeros(delay), b[0]], a, u)


def simulated(name: str, seed: int) -> Case:
    """Steps of random size and length, with white noise and a random walk on the output."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, 30), rng.integers(25, 70, 30))[:N]
    noise, gain = 0.03 * rng.normal(size=N) + np.cumsum(0.025 * rng.normal(size=N)), 2.0
    if name == "higher order":
        y = 2 * through([], [8, 6, 4], 4, u)
    elif name == "inverse response":
        y = 2 * through([-8], [10, 4], 1, u)
    elif name == "resonant":
        y = lfilter([0, 0, 2 * 0.09], [1, -1.8, 0.89], u)
    elif name == "long delay":
        y = 2 * through([], [10], 60, u)
    elif name == "integrating":
        y, gain = 0.05 * np.cumsum(through([], [4], 2, u)), 0.05
    elif name == "valve":
        y, gain = through([], [10], 3, 2 * np.exp(0.8 * u) - 2), 1.6 * np.exp(0.8 * u.mean())
    elif name == "saturating":
        y, gain = 2 * np.tanh(1.3 * through([], [10], 3, u)), 2.6 / np.cosh(1.3 * u.mean()) ** 2
    elif name == "tank":  # it drains by the root of its level
        y = np.full(N, 4.0)
        for t in range(1, N):
            y[t] = y[t - 1] + 0.3 * (2 + 0.6 * u[t - 1] - np.sqrt(y[t - 1]))
        gain = 1.2 * (2 + 0.6 * u.mean())
    else:  # one sine wave cannot tell the gain
        u = np.sin(np.arange(N + 200) / 3)
        u, y = u[200:], 2 * through([], [10, 5], 2, u)[200:]
    return u, y + noise, [gain]


SIMULATED = ["higher order", "inverse response", "resonant", "long delay", "integrating"]
SIMULATED += ["valve", "saturating", "tank", "one sine"]


def cases(folder: Path, name: str, n_seeds: int) -> Iterator[Case]:
    if name in SIMULATED:
        yield from (simulated(name, seed) for seed in range(n_seeds))
        return
    for _, record in pd.read_csv(folder / f"{name}.csv.gz").groupby("record"):
        yield record.filter(regex="^u"), record.filter(regex="^y"), FILES[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[*FILES, *SIMULATED])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Plant | Median error | Worst | Intervals that hold | Median half-width | Seconds |")
    for name in arguments.only:
        rows, seconds = [], []
        for u, y, truth in cases(arguments.folder, name, arguments.seeds):
            started = time.process_time()
            table = identify(u, y, random_state=0).responses().to_pandas()
            seconds.append(time.process_time() - started)
            rows.append(table[["gain", "lower", "upper"]].to_numpy() / np.c_[truth] - 1)
        errors, *ends = np.vstack(rows).T
        print(
            f"| {name} | {np.median(abs(errors)):.1%} | {abs(errors).max():.1%} | "
            f"{np.sum(ends[0] * ends[1] <= 0)} of {len(errors)} | "
            f"{np.median(abs(ends[1] - ends[0])) / 2:.1%} | {np.median(seconds):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
