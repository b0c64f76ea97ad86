"""The experiments of He et al., "Use Correlation Coefficients in Gaussian Process to Train
Stable ELM Models" (2015).
"""

import timeit
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import stable_elm
from stable_elm._features.correlation import CorrelationKernel
from stable_elm._features.layer import Layer
from stable_elm._features.parts import Kernel
from stable_elm._features.radial import RadialKernel
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.progress import advancing
from stable_elm.studies.paper_data import DATA_SETS
from stable_elm.studies.published import HE_TABLE_1
from stable_elm.studies.significance import corrected_t_p, wilcoxon_p
from stable_elm.studies.trials import Record, Trials, mean_of

MODELS = {"ELM": "ELM", "BELM": "BayesianELM", "1HNBKM": "HNBKM", "StaELM": "StaELM"}
SIZES = (20, 30, 100, 200, 300)
_LEVEL = 0.05


@dataclass(frozen=True)
class Protocol:
    n_runs: int
    n_folds: int
    timing_rows: tuple[int, ...]


FULL = Protocol(10, 10, (500, 1000, 2000, 3000, 4000))
QUICK = Protocol(1, 3, (250, 500, 1000))


@dataclass(frozen=True)
class HeResults:
    protocol: Protocol
    cells: list[Record]  # per data set, size and model
    auto_elm: dict[str, float]  # test error per data set
    timings: list[Record]
    libras: list[Record]

    def median_misses(self) -> list[Record]:
        """Per model, the median of |ours / published - 1| over the legible cells of Table 1."""
        rows = []
        for model in MODELS:
            cells = [c for c in self.cells if c["model"] == model and c["published"]]
            misses = np.median(
                [np.abs(np.divide((c["train"], c["test"]), c["published"]) - 1) for c in cells],
                axis=0,
            )
            rows.append(
                {
                    "model": model,
                    "cells": len(cells),
                    "training_miss": float(misses[0]),
                    "test_miss": float(misses[1]),
                }
            )
        return rows

    def verdicts(self) -> list[Record]:
        """Per task and rival, the cells in which StaELM's test error is significantly lower."""
        rows = []
        for is_classes, task in enumerate(("regression", "classification")):
            for model in list(MODELS)[:-1]:
                cells = [
                    c
                    for c in self.cells
                    if c["model"] == model and DATA_SETS[c["data"]].is_classes == is_classes
                ]
                counts = {
                    name: sum(c[name] for c in cells)
                    for name in ("lower", "by_wilcoxon", "by_corrected_t")
                }
                rows.append({"task": task, "StaELM_against": model, "cells": len(cells)} | counts)
        return rows


def _paper_models(is_classes: bool, size: int, **overrides: Any) -> dict[str, Any]:
    suffix = "Classifier" if is_classes else "Regressor"
    return {
        name: getattr(stable_elm, family + suffix).from_paper(size, **overrides)
        for name, family in MODELS.items()
    }


def run(
    data: dict[str, tuple[Array, Array]], protocol: Protocol, seed: int, n_jobs: int
) -> HeResults:
    timings, cells, auto_elm, libras = _matrix_timings(protocol.timing_rows), [], {}, []
    with advancing("Reproducing He et al.", len(data)) as advance:
        for name, (X, y) in data.items():
            if name == "phoneme":  # the paper takes a random tenth
                tenth = np.random.default_rng(seed).permutation(len(y))[: len(y) // 10]
                X, y = X[tenth], y[tenth]
            is_classes = DATA_SETS[name].is_classes
            trials = Trials.of(X, y, is_classes, protocol.n_folds, protocol.n_runs, seed, n_jobs)
            if name == "libras":
                libras = _weight_sensitivity(trials)
            else:
                for size in SIZES:
                    cells += _cells(
                        name, size, trials.run(_paper_models(is_classes, size)), protocol
                    )
                auto = (
                    stable_elm.AutoELMClassifier() if is_classes else stable_elm.AutoELMRegressor()
                )
                first_run = replace(trials, splits=trials.splits[: protocol.n_folds])
                auto_elm[name] = float(_errors(first_run.run({"": auto})[""]).mean())
            advance(1)
    return HeResults(protocol, cells, auto_elm, timings, libras)


def _errors(records: list[Record]) -> Array:
    if failure := next((record["failure"] for record in records if "failure" in record), None):
        raise ValueError(f"A fit failed: {failure}")
    return np.array([record["test_error"] for record in records])


def _cells(
    name: str, size: int, results: dict[str, list[Record]], protocol: Protocol
) -> list[Record]:
    cells = []
    for model, records in results.items():
        gaps = _errors(records) - _errors(results["StaELM"])
        is_lower = bool(gaps.mean() > 0)
        cells.append(
            {
                "data": name,
                "size": size,
                "model": model,
                "train": mean_of(records, "train_error"),
                "test": mean_of(records, "test_error"),
                "seconds": mean_of(records, "fit_seconds"),
                "published": HE_TABLE_1.get((name, model), {}).get(size),
                "lower": is_lower,
                "by_wilcoxon": is_lower and wilcoxon_p(gaps) < _LEVEL,
                "by_corrected_t": is_lower
                and corrected_t_p(gaps, 1 / (protocol.n_folds - 1)) < _LEVEL,
            }
        )
    return cells


def _weight_sensitivity(trials: Trials) -> list[Record]:
    return [
        {"weights_on": interval}
        | {
            name: float(1 - _errors(records).mean())
            for name, records in trials.run(
                _paper_models(True, 100, weight_distribution=kind)
            ).items()
        }
        for interval, kind in (("[0, 1]", "positive"), ("[-1, 1]", "uniform"))
    ]


def _matrix_timings(row_counts: tuple[int, ...]) -> list[Record]:
    """Figure 1. Each matrix is one product and a few sweeps, as the library computes it."""

    def matrix(kernel: Kernel, X: Array) -> None:
        kernel.gram(kernel.embed(NUMPY, X))

    rng, rows = np.random.default_rng(0), []
    for size in (100, 300):
        layer = Layer(Scaling(np.zeros(8), np.ones(8)), rng.random((9, size)), "sigmoid")
        kernels: dict[str, Kernel] = {
            "RBF": RadialKernel(layer, 1.0, np.zeros(size)),
            "correlation": CorrelationKernel(layer),
        }
        for n_rows in row_counts:
            X = rng.uniform(-1, 1, (n_rows, 8))
            for name, kernel in kernels.items():
                seconds = min(timeit.repeat(partial(matrix, kernel, X), number=1, repeat=3))
                rows.append({"matrix": f"{name}, L = {size}", "rows": n_rows, "seconds": seconds})
    return rows
