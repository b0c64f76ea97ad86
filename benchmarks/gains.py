"""How near `identify`'s gains come to the truth, under drift and feedback.

    python benchmarks/gains.py DATA_DIR [--only NAME ...] [--seeds 5]

DATA_DIR holds the step tests white, drift, feedback and column. The others are simulated here.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import cont2discrete, lfilter

from stable_elm import identify

FILES = {"white": [2], "drift": [2], "feedback": [2], "column": [12.8, -18.9, 6.6, -19.4]}
N = 600
Case = tuple[Any, Any, list[float]]  # u, y, and the gains at the mean input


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


def stepped(rng: np.random.Generator, n: int, shortest: int, longest: int) -> np.ndarray:
    return np.repeat(rng.uniform(-1, 1, n), rng.integers(shortest, longest, n))[:n]


def short_test(name: str, seed: int) -> Case:
    """The tests that a running unit allows: brief, or in parts, or with many tags."""
    rng = np.random.default_rng(1000 + seed)
    if name == "one bump":
        u = 5.0 * (np.arange(n := rng.integers(150, 200)) >= rng.integers(10, 40))
        return 50 + u, 80 + 2 * through([], [15], 2, u) + rng.normal(0, 0.1, n), [2]
    if name == "two days":
        days = [2 * stepped(rng, 300, 30, 60) for _ in range(2)]
        y = [2 * through([], [15], 2, u) + rng.normal(0, 0.1, 300) for u in days]
        return days, [80 + y[0], 85 + y[1]], [2]
    if name == "four inputs":
        u, paths = [2 * stepped(rng, 480, 20, 80) for _ in range(4)], [(12, 2), (25, 6), (18, 4)]
        y = np.array([1.5, -0.8, 0.6]) @ [
            through([], [t], d, x) for (t, d), x in zip(paths, u, strict=False)
        ]
        y += np.cumsum(rng.normal(0, 0.03, 480)) + rng.normal(0, 0.1, 480)
        return np.transpose(u), y, [1.5, -0.8, 0.6, 0]
    if name == "slow heaters":
        rests = rng.integers(20, 50, 2)
        u = [np.r_[np.zeros(n), 50 + 50 * stepped(rng, 200 - n, 10, 25)] for n in rests]
        y = 0.1 * through([], [55, 25], 2, u[0]) + 0.3 * through([], [55, 5], 2, u[1])
        return np.transpose(u), (17 + y + rng.normal(0, 0.1, 200)).round(1), [0.1, 0.3]
    u = lfilter([0.3], [1, -0.95], rng.normal(size=(150, 20)), axis=0)  # 18 of them are idle
    u += rng.normal(0, 0.5, u.shape)
    y = lfilter([0.5], [1, -0.5], np.r_[0, (u[:, 0] - u[:, 1])[:-1]] + rng.normal(0, 1.4, 150))
    return u, y, [1, -1] + [0] * 18


SHORT = ["one bump", "two days", "four inputs", "slow heaters", "twenty inputs"]
SIMULATED = ["higher order", "inverse response", "resonant", "long delay", "integrating"]
SIMULATED += ["valve", "saturating", "tank", "one sine"]


def cases(folder: Path, name: str, n_seeds: int) -> Iterator[Case]:
    if name not in FILES:
        yield from ((short_test if name in SHORT else simulated)(name, s) for s in range(n_seeds))
        return
    for _, record in pd.read_csv(folder / f"{name}.csv.gz").groupby("record"):
        yield record.filter(regex="^u"), record.filter(regex="^y"), FILES[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[*SHORT, *FILES, *SIMULATED])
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
            has_effect = np.not_equal(truth, 0)
            found = table.loc[has_effect, ["gain", "lower", "upper"]].to_numpy()
            rows.append(found / np.c_[truth][has_effect] - 1)
        errors, *ends = np.vstack(rows).T
        print(
            f"| {name} | {np.median(abs(errors)):.1%} | {abs(errors).max():.1%} | "
            f"{np.sum(ends[0] * ends[1] <= 0)} of {len(errors)} | "
            f"{np.median(abs(ends[1] - ends[0])) / 2:.1%} | {np.median(seconds):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
