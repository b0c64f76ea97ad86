"""Fitting many models on shared folds, in parallel. One that fails takes no other with it."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.parallel import Parallel, delayed

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.progress import Advance, advancing
from stable_elm._runtime.warnings import (
    ExtrapolationWarning,
    SubjectsWarning,
    record_all_warnings,
    suppress_warnings,
)
from stable_elm.data.folds import Split
from stable_elm.data.structure import Structure
from stable_elm.evaluation.validate.cross_validation import Folds
from stable_elm.evaluation.validate.outcomes import HEADLINE_COVERAGE

ResultRow = dict[str, Any]
FoldObserver = Callable[
    [Any, Array, Array], ResultRow
]  # of a model, its test rows and its predictions
_INDEPENDENT = Structure()
_EXTRAS = ("coverage", "log_loss", "balanced_accuracy", "auc")


def parameters_named(estimator: Any, name: str) -> dict[str, Any]:
    """At any depth of a pipeline."""
    return {
        path: value
        for path, value in estimator.get_params().items()
        if path.split("__")[-1] == name
    }


def seeded(estimator: Any, seed: int | None, override: bool = False) -> Any:
    """A clone with each unset ``random_state``, or with every one, set to ``seed``."""
    model = clone(estimator)
    seeds = parameters_named(model, "random_state")
    names = [name for name, value in seeds.items() if override or value is None]
    return model.set_params(**dict.fromkeys(names, seed))


@dataclass(frozen=True)
class Trials(Folds):
    seed: int = field(kw_only=True)
    n_jobs: int = field(kw_only=True)
    scorer: Callable[[Any, Any, Array], float] | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Array,
        is_classes: bool,
        n_folds: int,
        n_repeats: int,
        seed: int,
        n_jobs: int,
        structure: Structure = _INDEPENDENT,
    ) -> "Trials":
        rng = np.random.default_rng(seed)
        repeats = range(n_repeats if structure.times is None else 1)
        splits = [split for _ in repeats for split in structure.splits(y, is_classes, n_folds, rng)]
        return cls(X, y, splits, structure, seed=int(rng.integers(2**30)), n_jobs=n_jobs)

    def run(
        self,
        estimators: Mapping[str, Any],
        label: str = "Comparing",
        n_seeds: int = 1,
        observe: FoldObserver | None = None,
    ) -> dict[str, list[ResultRow]]:
        """Per model, a record for each seed and then fold: its scores, or its ``failure``."""
        jobs = [(split, self.seed + k, observe) for k, split in enumerate(self.splits * n_seeds)]
        with advancing(label, len(estimators) * len(jobs)) as advance:
            return {
                name: self.each(_trial, [(model, *job) for job in jobs], advance)
                for name, model in estimators.items()
            }

    def seed_spread(self, estimator: Any, n_seeds: int) -> float | None:
        """How much predictions on the first fold vary when only the seed changes."""
        jobs = [(estimator, self.splits[0], seed) for seed in range(n_seeds)]
        runs = [r["predicted"] for r in self.each(_prediction, jobs) if "predicted" in r]
        return (
            disagreement(np.array(runs), self.y, is_classifier(estimator))
            if len(runs) > 1
            else None
        )

    def each(
        self,
        function: Callable[..., ResultRow],
        jobs: Sequence[tuple[Any, ...]],
        advance: Advance = lambda _: None,
    ) -> list[ResultRow]:
        records: list[ResultRow] = []
        calls = (delayed(_guarded)(function, replace(self, splits=[]), *job) for job in jobs)
        # Each process would open a context of its own on a GPU.
        n_jobs = 1 if jobs and any(parameters_named(jobs[0][0], "device").values()) else self.n_jobs
        try:
            for record in Parallel(n_jobs, return_as="generator")(calls):
                records.append(record)
                advance(1)
        except BrokenExecutor:
            records += [{"failure": "its process died"}] * (len(jobs) - len(records))
        return records


def disagreement(runs: Array, y: Array, is_classes: bool) -> float:
    """Between runs: the chance that two labels differ, or the spread as a share of y's."""
    if is_classes:
        return float(np.mean([runs[i] != runs[j] for i in range(len(runs)) for j in range(i)]))
    spread = root_mean_square(runs - runs.mean(axis=0)) * np.sqrt(len(runs) / (len(runs) - 1))
    return float(spread / (root_mean_square(y - y.mean()) or 1.0))


def _guarded(function: Callable[..., ResultRow], *arguments: Any) -> ResultRow:
    try:
        # Folds are meant to be new, and subjects are spoken of once, for the whole table.
        with (
            record_all_warnings() as caught,
            suppress_warnings(ExtrapolationWarning, SubjectsWarning),
        ):
            record = function(*arguments)
    except Exception as error:  # any estimator may be given, and may raise anything
        first_line = str(error).strip().partition("\n")[0]
        return {"failure": f"{type(error).__name__}: {first_line}"}
    return record | ({"warning": str(caught[0])} if caught else {})


def _trial(
    trials: Trials, estimator: Any, split: Split, seed: int, observe: FoldObserver | None
) -> ResultRow:
    X_test, y_test, _ = trials.rows(split[1])
    model, started = seeded(estimator, seed), time.perf_counter()
    trials.fit(model, split[0])
    fitted = time.perf_counter()
    answers = np.ravel(model.predict(X_test))
    predicted = time.perf_counter()
    (test,) = trials.test(model, split[1], (HEADLINE_COVERAGE,))
    (train,) = trials.test(model, split[0], ())
    if not np.isfinite(test.error):
        raise ValueError("its predictions are not finite")
    extras = {name: value for name, value in test.scores().items() if name in _EXTRAS}
    if trials.scorer:
        extras["score"] = float(trials.scorer(model, X_test, y_test))
        if not np.isfinite(extras["score"]):
            raise ValueError("its score is not defined on this fold")
        if observe:
            extras["train_score"] = float(trials.scorer(model, *trials.rows(split[0])[:2]))
    times = {"fit_seconds": fitted - started, "predict_seconds": predicted - fitted}
    extras |= observe(model, split[1], answers) if observe else {}
    return {"train_error": train.error, "test_error": test.error} | extras | times


def _prediction(trials: Trials, estimator: Any, split: Split, seed: int) -> ResultRow:
    model = trials.fit(seeded(estimator, seed, override=True), split[0])
    return {"predicted": np.ravel(model.predict(trials.rows(split[1])[0]))}


def mean_of(records: list[ResultRow], name: str) -> float | None:
    values = [record[name] for record in records if name in record]
    return float(np.mean(values)) if values else None
