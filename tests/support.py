"""Data, and the papers' equations written out directly, with nothing from the library."""

from pathlib import Path

import numpy as np

import stable_elm
from stable_elm.estimators import registry

ROOT = Path(__file__).parents[1]
PENGUINS = ROOT / "examples" / "penguins.csv"
MOTOR = ROOT / "examples" / "dc_motor.csv"

PAPER_FAMILIES = ["ELM", "BayesianELM", "HNBKM", "StaELM", "WellConditionedELM"]
FAMILIES = [family.name for family in registry.FAMILIES]
BAYESIAN = ["BayesianELM", "HNBKM", "StaELM", "AutoELM"]
SMALL = {
    "AutoELM": {"n_hidden": 32, "evidence_steps": 6},
    "StaELM": {"n_hidden": 24},
    "DeepELM": {"n_hidden": 24},
    **{family: {"n_hidden": 60} for family in ("ELM", "BayesianELM", "HNBKM")},
}


def regressor(family, **parameters):
    return getattr(stable_elm, family + "Regressor")(**{"random_state": 0} | parameters)


def classifier(family, **parameters):
    return getattr(stable_elm, family + "Classifier")(**{"random_state": 0} | parameters)


def sine(n, seed=0):
    x = np.linspace(-3, 3, n)
    return x[:, None], np.sin(x) + np.random.default_rng(seed).normal(0, 0.1, n)


def surface(n, d=3, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, d))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, -1] / 2 + X[:, 1] + rng.normal(0, noise, n)


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def correlation_kernel(A, B):
    """Eq. 22-23."""
    return ((np.corrcoef(A, B)[: len(A), len(A) :] + 1) / 2) ** 2


def radial_kernel(A, B, length=1.0):
    """Eq. 14."""
    return np.exp(-((A[:, None] - B) ** 2).sum(axis=2) / (2 * length**2))


def gaussian_process(kernel, H, y, H_new, noise):
    """Eq. 18-19."""
    system, cross = kernel(H, H) + noise * np.eye(len(H)), kernel(H_new, H)
    explained = np.diag(cross @ np.linalg.solve(system, cross.T))
    variance = noise + np.diag(kernel(H_new, H_new)) - explained
    return cross @ np.linalg.solve(system, y), np.sqrt(variance)


def quick(family, **parameters):
    """A regressor at sizes that keep a test across all families short."""
    return regressor(family, **SMALL.get(family, {}) | parameters)


def answers(model, X):
    """All that a regressor says of X, as one array."""
    found = [model.predict(X), *model.predict_interval(X, 0.8), model.outside_training(X)]
    if type(model).__name__.removesuffix("Regressor") in BAYESIAN:
        found.append(model.predict(X, return_std=True)[1])
    return np.array(found)


def coverage(model, X, y, level=0.95):
    lower, upper = model.predict_interval(X, level)
    return np.mean((lower <= y) & (y <= upper))


def bouc_wen(seed, n):
    """A mass on a spring with Bouc-Wen hysteresis, whose force is a state that is not measured."""
    rng = np.random.default_rng(seed)
    u = 2.5 * np.convolve(rng.normal(size=n + 3), np.full(4, 0.5), "valid")
    y, position, speed, force = np.empty(n), 0.0, 0.0, 0.0
    for t in range(n):
        y[t] = position
        for _ in range(10):
            speed += 0.025 * (u[t] - 0.3 * speed - position - force)
            force += 0.025 * (3 * speed - 1.2 * abs(speed) * force - 0.4 * speed * abs(force))
            position += 0.025 * speed
    return u, y + rng.normal(0, 0.005 * y.std(), n)
