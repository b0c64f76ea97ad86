"""``compare``, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._data.cluster import computed_together
from stable_elm._runtime.checks import check_choice, check_integer, make_rng
from stable_elm._runtime.files import PathLike
from stable_elm._runtime.text import text_table
from stable_elm.studies import significance
from stable_elm.studies.lineup import default_estimators
from stable_elm.studies.outcomes import target_columns
from stable_elm.studies.stability import stability_rows
from stable_elm.studies.trials import Record, Trials, mean_of
from stable_elm.tables.encode.frames import as_table, shape_of
from stable_elm.tables.io.writing import write_tables

__all__ = ["Comparison", "compare"]

_MEANS = ("train_error", "log_loss", "coverage", "fit_seconds", "predict_seconds")


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. Print it, or take its Arrow tables.

    Attributes
    ----------
    method : str
        The protocol, in a sentence.
    summary : pyarrow.Table
        One row per model, best first. Error is RMSE, or the share of wrong labels.
    tests : pyarrow.Table
        One row per pair of models, with p-values.
    folds : pyarrow.Table
        One row per model and fold.
    stability : pyarrow.Table
        One row per family and layer size; empty unless it was asked for.
    """

    method: str
    summary: pa.Table
    tests: pa.Table
    folds: pa.Table
    stability: pa.Table

    def __repr__(self) -> str:
        summary = self.summary.to_pylist()
        parts = [self.method, text_table(summary)]
        if against_best := [
            t for t in self.tests.to_pylist() if t["better"] == summary[0]["model"]
        ]:
            parts += [text_table(against_best), significance.ADVICE]
        if len(self.stability):
            parts.append(text_table(self.stability.to_pylist()))
        return "\n\n".join(parts)

    def to_csv(self, path: PathLike) -> None:
        """Write the summary."""
        write_tables([self.summary], Path(path))

    def to_html(self, path: PathLike) -> None:
        """Write everything as one self-contained page."""
        from stable_elm.report.comparison_page import write_comparison_page

        tables = (self.summary, self.tests, self.folds, self.stability)
        write_comparison_page(path, self.method, *(table.to_pylist() for table in tables))


def compare(
    estimators: Mapping[str, Any] | None,
    X: Any,
    y: Any,
    *,
    task: str | None = None,
    n_folds: int = 5,
    n_repeats: int = 2,
    n_seeds: int = 3,
    stability: bool = False,
    n_jobs: int = -1,
    random_state: int | None = 0,
) -> Comparison:
    """Cross-validate scikit-learn estimators on the same folds, and test their differences.

    A model that fails is reported as such, and the others' results stand.

    Parameters
    ----------
    estimators : dict of name to estimator, or None
        None means the six families, a linear model and boosted trees.
    X, y : a table and one target
    task : {"regression", "classification"}, optional
        Needed only for the default estimators with numbered classes.
    n_folds, n_repeats : int
    n_seeds : int, default=3
        Refits on one fold that measure the spread of predictions over seeds; 0 skips them.
    stability : bool, default=False
        Also study this package's families as their layers grow.
    n_jobs : int, default=-1
        Processes, as in joblib. Use 1 for the cleanest timings.
    random_state : int or None, default=0
    """
    for name, value, least in (
        ("n_folds", n_folds, 2),
        ("n_repeats", n_repeats, 1),
        ("n_seeds", n_seeds, 0),
    ):
        check_integer(name, value, least)
    X, y = computed_together(X, y)
    X, (target, *others) = as_table(X), target_columns(y).values()
    if others:
        raise ValueError("compare takes one target at a time.")
    if not shape_of(X)[0] == len(target) >= n_folds:
        raise ValueError(
            f"X has {shape_of(X)[0]} rows and y {len(target)}; both need the same number, at "
            f"least n_folds={n_folds}."
        )
    is_classes = _is_classification(estimators, target, task)
    estimators = default_estimators(is_classes) if estimators is None else estimators
    seed = int(make_rng(random_state).integers(2**31))
    trials = Trials.of(X, target, is_classes, n_folds, n_repeats, seed, n_jobs)
    results = trials.run(estimators)

    summary = [
        _summary_row(name, records, trials.seed_spread(estimators[name], n_seeds))
        for name, records in results.items()
    ]
    summary.sort(key=lambda row: (row["failure"] is not None, row["test_error"] or 0))
    complete = {row["model"]: results[row["model"]] for row in summary if row["failure"] is None}
    folds = [
        {"model": name, "fold": k} | r
        for name, records in results.items()
        for k, r in enumerate(records)
    ]
    method = (
        f"{n_repeats} × {n_folds}-fold cross-validation on {len(target):,} rows. "
        f"Error is {'the share of wrong labels' if is_classes else 'RMSE'}."
    )
    study = stability_rows(estimators, trials, is_classes) if stability else []
    return Comparison(method, *map(_table, (summary, _pair_tests(complete, n_folds), folds, study)))


def _is_classification(
    estimators: Mapping[str, Any] | None, target: np.ndarray, task: str | None
) -> bool:
    if task is not None:
        check_choice("task", task, ("regression", "classification"))
    if estimators is None:
        return (
            task == "classification"
            if task
            else target.dtype.kind not in "fiu" or len(np.unique(target)) == 2
        )
    if not (isinstance(estimators, Mapping) and estimators):
        raise ValueError(
            "estimators must be a dict of name to estimator, or None for the defaults."
        )
    kinds = set(map(is_classifier, estimators.values())) | (
        {task == "classification"} if task else set()
    )
    if len(kinds) > 1:
        raise ValueError(
            "estimators must be all regressors or all classifiers, and agree with task."
        )
    return kinds.pop()


def _summary_row(name: str, records: list[Record], seed_spread: float | None) -> Record:
    errors = [record["test_error"] for record in records if "test_error" in record]
    failures = [record["failure"] for record in records if "failure" in record]
    return {
        "model": name,
        "test_error": mean_of(records, "test_error"),
        "test_sd": float(np.std(errors, ddof=1)) if len(errors) > 1 else None,
        **{key: mean_of(records, key) for key in _MEANS},
        "seed_spread": seed_spread,
        "failure": f"{len(failures)} of {len(records)} folds: {failures[0]}" if failures else None,
        "warning": next((record["warning"] for record in records if "warning" in record), None),
    }


def _pair_tests(results: dict[str, list[Record]], n_folds: int) -> list[Record]:
    errors = {
        name: np.array([record["test_error"] for record in records])
        for name, records in results.items()
    }
    rows: list[Record] = []
    for better, worse in combinations(errors, 2):
        gaps = errors[worse] - errors[better]
        rows.append(
            {
                "better": better,
                "worse": worse,
                "difference": float(gaps.mean()),
                "p_wilcoxon": significance.wilcoxon_p(gaps),
                "p_corrected": significance.corrected_t_p(gaps, 1 / (n_folds - 1)),
            }
        )
    adjusted = significance.holm([row["p_corrected"] for row in rows]) if rows else []
    return [row | {"p_holm": p} for row, p in zip(rows, adjusted, strict=True)]


def _table(rows: list[Record]) -> pa.Table:
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in names})
