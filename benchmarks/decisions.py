"""The regret of ``suggest``, Sobol indices of the Ishigami function, and the cost of each call.

python benchmarks/decisions.py regret ishigami cost groups [--seeds 5] [--only NAME ...]
"""

import argparse
import time
import warnings

import numpy as np
from scipy.stats import gmean, qmc
from sklearn.datasets import make_friedman1

import stable_elm
from stable_elm import AutoELMRegressor, explain, optimize, sensitivity, suggest

HARTMANN_WIDTHS = [
    [10, 3, 17, 3.5, 1.7, 8],
    [0.05, 10, 17, 0.1, 8, 14],
    [3, 3.5, 1.7, 10, 17, 8],
    [17, 8, 0.05, 10, 0.1, 14],
]
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(X):
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    valley = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return valley + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.397887


def hartmann6(X):
    distances = np.sum(HARTMANN_WIDTHS * (X[:, None] - HARTMANN_CENTRES) ** 2, axis=2)
    return 3.32237 - np.exp(-distances) @ [1, 1.2, 3, 3.2]


def ackley(X):
    Z = 10 * X - 3.7
    bowl, ripples = np.sqrt(np.mean(Z**2, axis=1)), np.mean(np.cos(2 * np.pi * Z), axis=1)
    return 20 + np.e - 20 * np.exp(-0.2 * bowl) - np.exp(ripples)


def styblinski_tang(X):
    Z = 10 * X - 5
    return np.sum((Z**4 - 16 * Z**2 + 5 * Z) / 2 + 39.16617, axis=1)


def camel(X):
    a, b = 4 * X[:, 0] - 2, 2 * X[:, 1] - 1
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2 + 1.031628


# Each has its minimum at 0. Then its inputs, and the deviation of its noise.
FUNCTIONS = {
    "branin": (branin, 2, 0),
    "hartmann6": (hartmann6, 6, 0),
    "camel": (camel, 2, 0),
    "ackley": (ackley, 3, 0),
    "styblinski_tang": (styblinski_tang, 4, 0),
    "noisy_branin": (branin, 2, 5),
    "noisy_hartmann6": (hartmann6, 6, 0.1),
}


def campaign(function, d: int, noise: float, seed: int) -> float:
    """12 runs and then 8 rounds of 4. The least true value among them."""
    rng, bounds = np.random.default_rng(seed), dict.fromkeys(range(d), (0, 1))
    X = qmc.LatinHypercube(d, rng=seed).random(12)
    y = function(X) + rng.normal(0, noise, 12)
    for turn in range(8):
        model = AutoELMRegressor(random_state=seed).fit(X, y)
        batch = suggest(model, 4, "min", bounds=bounds, random_state=100 * seed + turn)
        new = np.column_stack(batch.columns[:d])
        X, y = np.vstack([X, new]), np.r_[y, function(new) + rng.normal(0, noise, 4)]
    return max(function(X).min(), 1e-3)


def regret(arguments) -> None:
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for name in arguments.only or FUNCTIONS:
        function, d, _ = problem = FUNCTIONS[name]
        ours = [campaign(*problem, seed) for seed in seeds]
        spread = [function(qmc.LatinHypercube(d, rng=s).random(44)).min() for s in range(100)]
        print(f"{name:18}{gmean(ours):9.4g}; 44 evenly spread runs {gmean(spread):.4g}", flush=True)


def ishigami(arguments) -> None:
    first, second, joint = (1 + 0.02 * np.pi**4) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    exact = np.array([[first, second, 0], [first + joint, second, joint]]) / (
        first + second + joint
    )
    for seed in range(arguments.seeds):
        X = np.random.default_rng(seed).uniform(-np.pi, np.pi, (600, 3))
        y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
        found = sensitivity(AutoELMRegressor(random_state=0).fit(X, y))
        print(f"largest miss {np.abs(np.array(found.columns[1:]) - exact).max():.4f}")


def cost(arguments) -> None:
    X, y = make_friedman1(1000, 8, noise=1, random_state=0)
    model, limits = AutoELMRegressor(random_state=0), {"constraints": ["x0 + x1 + x3 <= 2"]}
    calls = {
        "fit": lambda: model.fit(X, y),
        "optimize": lambda: optimize(model, **limits),
        "suggest 5": lambda: suggest(model, 5, **limits),
        "explain 100 rows": lambda: explain(model, X[:100]),
        "explain 1,000 rows": lambda: explain(model, X),
        "sensitivity": lambda: sensitivity(model),
    }
    seconds = dict.fromkeys(calls, np.inf)
    for name, call in [*calls.items()] * 3:
        started = time.perf_counter()
        call()
        seconds[name] = min(seconds[name], time.perf_counter() - started)
    for name, own in seconds.items():
        print(f"{name:20}{own:6.2f} s{own / seconds['fit']:6.2f} of the fit")
    found, close = (np.array(explain(model, X[:10], own).columns[:8]) for own in (None, X))
    print(
        f"explain, against all rows as background: RMS {(found - close).std() / y.std():.1%} of y"
    )


def groups(arguments) -> None:
    """60 subjects measured 5 times. How often 95% intervals hold for new subjects."""
    for family in ("AutoELM", "StaELM", "ELM"):
        held = []
        for seed in range(4 * arguments.seeds):
            rng = np.random.default_rng(seed)
            subjects = np.r_[np.repeat(np.arange(60), 5), 60:2060]
            X = np.c_[rng.normal(size=(2060, 4))[subjects], rng.normal(size=2300)]
            y = np.sin(X[:, 0]) + X[:, 1] + rng.normal(0, 0.5, 2060)[subjects]
            y += X[:, 4] / 2 + rng.normal(0, 0.1, 2300)
            for own in (None, subjects[:300]):
                model = getattr(stable_elm, f"{family}Regressor")(random_state=0)
                lower, upper = model.fit(X[:300], y[:300], groups=own).predict_interval(X[300:])
                held.append(np.mean((lower <= y[300:]) & (y[300:] <= upper)))
        print(f"{family:8} {np.mean(held[::2]):.1%} without groups, {np.mean(held[1::2]):.1%} with")


def main() -> None:
    cases = {case.__name__: case for case in (regret, ishigami, cost, groups)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="+", choices=list(cases))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=list(FUNCTIONS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.cases:
        cases[name](arguments)


if __name__ == "__main__":
    main()
