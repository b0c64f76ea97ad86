"""One data set's part in a comparison: its folds, its trials and their tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import check_integer, listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.cluster import computed_together
from stable_elm.data.folds import Split, restricted
from stable_elm.data.outliers.univariate import REMEDY
from stable_elm.data.structure import Structure
from stable_elm.data.subjects import without_column
from stable_elm.data.targets import target_columns, without_slips
from stable_elm.evaluation.compare.lineup import named_estimator
from stable_elm.evaluation.compare.stability import SIZES, layer_study
from stable_elm.evaluation.compare.summaries import loss_of, summary_row, tests_of
from stable_elm.evaluation.compare.trials import ResultRow, Trials, parameters_named
from stable_elm.evaluation.validate.screened import bad_targets, sound_rows
from stable_elm.io.frames import as_table, shape_of


class Findings(NamedTuple):
    method: str
    summary: list[ResultRow]
    tests: list[ResultRow]
    folds: list[ResultRow]
    stability: list[ResultRow]
    size_tests: list[ResultRow]


@dataclass(frozen=True)
class ComparisonProtocol:
    estimators: Mapping[str, Any]  # each an estimator, or a name from `lineup`
    task: str | None
    cv: Any
    scoring: Any
    n_folds: int
    n_repeats: int
    n_seeds: int
    shuffle: bool
    stability: bool | list[int]
    n_jobs: int
    seed: int
    drop_outliers: bool
    control: str | None

    def trials(self, X: Any, y: Any, groups: Any = None, time: Any = None) -> Trials:
        """Checked, so that a fault in any data set shows before the long work."""
        X, y = computed_together(X, y)
        X, (target, *others) = as_table(X), target_columns(y).values()
        if others:
            raise ValueError("compare takes one target at a time.")
        n_folds = self.cv if isinstance(self.cv, int | np.integer) else self.n_folds
        check_integer("cv", n_folds, 2)
        if not shape_of(X)[0] == len(target) >= n_folds:
            raise ValueError(
                f"X has {shape_of(X)[0]} rows and y {len(target)}; both need the same number, at "
                f"least n_folds={n_folds}."
            )
        n_repeats, is_classes = (
            self.n_repeats if self.cv is None else 1,
            self._is_classification(target),
        )
        structure = Structure.stated(X, groups, time, len(target))
        if structure is None and self.cv is None and not self.shuffle:
            structure = Structure.found_in(X, target, is_classes)
        structure, X = structure or Structure(), without_column(X, groups)
        target = without_slips(target) if self.drop_outliers else target
        trials = Trials.of(
            X, target, is_classes, int(n_folds), n_repeats, self.seed, self.n_jobs, structure
        )
        if self._has_own_splits:
            trials = replace(trials, splits=_given_splits(self.cv, target, structure.groups))
        if bad := bad_targets(X, target) if self.drop_outliers and not is_classes else {}:
            codes = listing(next(iter(bad.values())).tolist())
            warn(f"Left out the rows whose target is {codes}. {REMEDY}", DataWarning)
            trials = replace(trials, splits=restricted(trials.splits, sound_rows(target, bad)))
        return replace(trials, scorer=get_scorer(self.scoring))

    @property
    def _has_own_splits(self) -> bool:
        return not (self.cv is None or isinstance(self.cv, int | np.integer))

    def _is_classification(self, target: Array) -> bool:
        if given := [model for model in self.estimators.values() if not isinstance(model, str)]:
            return bool(is_classifier(given[0]))
        if self.task:
            return self.task == "classification"
        return target.dtype.kind not in "fiu" or len(np.unique(target)) == 2

    def built(self, is_classes: bool) -> dict[str, Any]:
        return {
            name: named_estimator(model, is_classes) if isinstance(model, str) else model
            for name, model in self.estimators.items()
        }

    def findings(self, trials: Trials) -> Findings:
        is_classes = self._is_classification(trials.y)
        estimators = self.built(is_classes)
        results = trials.run(estimators)
        summary = [
            summary_row(name, records, trials.seed_spread(estimators[name], self.n_seeds))
            for name, records in results.items()
        ]
        summary.sort(key=lambda row: (row["failure"] is not None, loss_of(row)))
        folds = [
            {"model": name, "fold": k} | record
            for name, records in results.items()
            for k, record in enumerate(records)
        ]
        sized = self.sized(estimators)
        sizes = SIZES if isinstance(self.stability, bool) else self.stability
        others = {name: records for name, records in results.items() if name not in sized}
        study = layer_study(sized, trials, sizes, self.n_seeds or 1, others, self.control)
        tests = tests_of(results, trials.splits, self.control)
        return Findings(self._method(trials, is_classes), summary, tests, folds, *study)

    def sized(self, estimators: Mapping[str, Any]) -> dict[str, Any]:
        """One that chooses its own size is studied only at sizes that were asked for."""
        return {
            name: estimator
            for name, estimator in estimators.items()
            if self.stability and (sizes := parameters_named(estimator, "n_hidden"))
            if not (self.stability is True and "auto" in sizes.values())
        }

    def folds_in_words(self, trials: Trials) -> str:
        n_splits, n_repeats = len(trials.splits), self.n_repeats if self.cv is None else 1
        how, structure = (
            f"{n_repeats} × {n_splits // n_repeats}-fold cross-validation",
            trials.structure,
        )
        if self._has_own_splits:
            return (
                f"{n_splits} given splits"
                if np.iterable(self.cv)
                else f"{n_splits} splits by {type(self.cv).__name__}"
            )
        if structure.times is not None:
            return f"{n_splits} tests of a later stretch of {structure.name}"
        return (
            f"{how} with random folds" if structure.groups is None else f"{how} by {structure.name}"
        )

    def _method(self, trials: Trials, is_classes: bool) -> str:
        structure = trials.structure
        groups = "" if structure.groups is None else f" in {structure.groups.max() + 1:,} groups"
        score = self.scoring if isinstance(self.scoring, str) else "the given one"
        parts = [
            f"{structure.finding}{self.folds_in_words(trials)}, on {len(trials.y):,} rows{groups}.",
            "For random folds, pass shuffle." * bool(structure.finding),
            f"Error is {'the share of wrong labels' if is_classes else 'RMSE'}.",
            f"The score, {score}, sets the order and the tests." * (self.scoring is not None),
        ]
        if structure.suspected:
            parts.append(f"Since {structure.suspected.sign}, consider passing groups.")
        return " ".join(filter(None, parts))


def _given_splits(cv: Any, y: Array, groups: Array | None) -> list[Split]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of splits; got {cv!r}."
        )
    given = cv.split(np.zeros((len(y), 1)), y, groups) if hasattr(cv, "split") else cv
    splits = [(np.arange(len(y))[train], np.arange(len(y))[test]) for train, test in given]
    if not splits or any(not (len(a) and len(b)) or np.isin(b, a).any() for a, b in splits):
        raise ValueError("Each split of cv needs training rows, and other rows to test.")
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in splits):
        warn(
            "cv puts rows of one group on both sides of a split, so it tests known groups.",
            DataWarning,
        )
    return splits
