"""The experiments of He et al., "Use Correlation Coefficients in Gaussian Process to Train
Stable ELM Models" (2015).
"""

import csv
import timeit
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import stable_elm
from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.progress import advancing
from stable_elm.evaluation.compare.stability import layer_study
from stable_elm.evaluation.compare.trials import ResultRow, Trials
from stable_elm.evaluation.papers.he2015_data import DATA_SETS
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.kernels.correlation import CorrelationKernel
from stable_elm.models.kernels.radial import RadialKernel
from stable_elm.models.layers.layer import Layer

MODELS = {"ELM": "ELM", "BELM": "BayesianELM", "1HNBKM": "HNBKM", "StaELM": "StaELM"}
SIZES = (20, 30, 100, 200, 300)
_LEVEL = 0.05


@dataclass(frozen=True)
class HeSettings:
    n_runs: int
    n_folds: int
    timing_rows: tuple[int, ...]


FULL = HeSettings(10, 10, (500, 1000, 2000, 3000, 4000))
QUICK = HeSettings(1, 3, (250, 500, 1000))


@dataclass(frozen=True)
class HeResults:
    protocol: HeSettings
    cells: list[ResultRow]  # per data set, model and size
    tests: list[ResultRow]
    auto_elm: dict[str, float]  # test error per data set
    timings: list[ResultRow]
    libras: list[ResultRow]

    def median_misses(self) -> list[ResultRow]:
        """Per model, the median of |ours / published - 1| over the legible cells of Table 1."""
        rows = []
        for model in MODELS:
            cells = [c for c in self.cells if c["model"] == model and published(c)]
            ratios = [np.divide((c["train_error"], c["test_error"]), published(c)) for c in cells]
            misses = np.median(np.abs(np.subtract(ratios, 1)), axis=0)
            row = {"model": model, "cells": len(cells), "training_miss": float(misses[0])}
            rows.append(row | {"test_miss": float(misses[1])})
        return rows

    def verdicts(self) -> list[ResultRow]:
        """Per task and rival, the cells in which StaELM's test error is significantly lower."""
        rows = []
        for is_classes, task in enumerate(("regression", "classification")):
            for model in list(MODELS)[:-1]:
                pairs = [
                    test
                    for test in self.tests
                    if {test["better"], test["worse"]} == {"StaELM", model}
                    and DATA_SETS[test["dataset"]].is_classes == is_classes
                ]
                won = [t for t in pairs if t["better"] == "StaELM" and t["difference"] > 0]
                row = {"task": task, "StaELM_against": model, "cells": len(pairs)}
                row["lower"] = len(won)
                row["by_wilcoxon"] = sum(test["p_wilcoxon"] < _LEVEL for test in won)
                rows.append(row | {"by_corrected_t": sum(t["p_corrected"] < _LEVEL for t in won)})
        return rows


def published(cell: ResultRow) -> Any:
    """Table 1's training and test error, or None where it is illegible."""
    return _table_1().get((cell["dataset"], cell["model"], cell["n_asked"]))


@cache
def _table_1() -> dict[tuple[str, str, int], tuple[float, float]]:
    lines = Path(__file__).with_name("he2015_table_1.csv").read_text().splitlines()[1:]
    return {
        (name, model, int(L)): (float(a), float(b)) for name, model, L, a, b in csv.reader(lines)
    }


def _paper_models(is_classes: bool, **overrides: Any) -> dict[str, Any]:
    suffix = "Classifier" if is_classes else "Regressor"
    return {
        name: getattr(stable_elm, family + suffix).from_paper(100, **overrides)
        for name, family in MODELS.items()
    }


def run(
    data: dict[str, tuple[Array, Array]], protocol: HeSettings, seed: int, n_jobs: int
) -> HeResults:
    timings, cells, tests, auto_elm, libras = _matrix_timings(protocol.timing_rows), [], [], {}, []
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
                points, pairs = layer_study(_paper_models(is_classes), trials, SIZES, 1, {})
                _errors([point for point in points if point["failure"]])
                cells += [{"dataset": name} | point for point in points]
                tests += [{"dataset": name} | pair for pair in pairs]
                auto = (
                    stable_elm.AutoELMClassifier() if is_classes else stable_elm.AutoELMRegressor()
                )
                first_run = replace(trials, splits=trials.splits[: protocol.n_folds])
                auto_elm[name] = float(_errors(first_run.run({"": auto})[""]).mean())
            advance(1)
    return HeResults(protocol, cells, tests, auto_elm, timings, libras)


def _errors(records: list[ResultRow]) -> Array:
    if failure := next((record["failure"] for record in records if "failure" in record), None):
        raise ValueError(f"A fit failed: {failure}")
    return np.array([record["test_error"] for record in records])


def _weight_sensitivity(trials: Trials) -> list[ResultRow]:
    return [
        {"weights_on": interval}
        | {
            name: float(1 - _errors(records).mean())
            for name, records in trials.run(_paper_models(True, weight_distribution=kind)).items()
        }
        for interval, kind in (("[0, 1]", "positive"), ("[-1, 1]", "uniform"))
    ]


def _matrix_timings(row_counts: tuple[int, ...]) -> list[ResultRow]:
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
