"""``validate``, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import check_flag, check_integer, make_rng
from stable_elm._runtime.files import PathLike
from stable_elm._runtime.text import text_table
from stable_elm.data.cluster import computed_together
from stable_elm.data.folds import Split, restricted
from stable_elm.data.structure import Structure
from stable_elm.data.subjects import without_column
from stable_elm.data.targets import target_columns, without_slips
from stable_elm.estimators._base.tasks import event_of
from stable_elm.evaluation.validate import cautions, margins
from stable_elm.evaluation.validate.baselines import baseline_outcomes
from stable_elm.evaluation.validate.cross_validation import Folds
from stable_elm.evaluation.validate.events import Costs, Events
from stable_elm.evaluation.validate.outcomes import (
    HEADLINE_COVERAGE,
    ClassOutcome,
    Outcome,
    score_rows,
)
from stable_elm.evaluation.validate.screened import bad_targets, screens_targets, sound_rows
from stable_elm.evaluation.validate.segments import Segments
from stable_elm.io.frames import as_table, row_weights, shape_of, table_of
from stable_elm.io.sparse import is_sparse

_MOST_ROWS_TO_CROSS_VALIDATE = 3000
_STRETCHES_OF_MANY_ROWS = 3


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `validate`. Print it, or take its Arrow tables.

    Attributes
    ----------
    method : str
        How the rows were split, and what the scores therefore mean.
    scores : pyarrow.Table
        One row per target and model: the estimator, a constant, and a linear model. A regression's
        ``bias`` is the mean of measured less predicted. With a threshold there is a ``cost``.
    predictions : pyarrow.Table
        One row per tested row: its position ``row``, and for each target the measured value, its
        ``_predicted`` value, and any 95% interval as ``_lower`` and ``_upper``.
    cautions : tuple of str
        Reasons to distrust the model.
    """

    method: str
    cautions: tuple[str, ...]
    _results: dict[str, list[Outcome]]
    _tested: Array
    _n_independent: int
    _model: Any  # fitted, to show what drives the predictions
    _X: Any
    _second: dict[str, list[Outcome]] = field(default_factory=dict)  # for suspected subjects
    _costs: Costs | None = None  # as the user gave them
    _segments: tuple[Segments, ...] = ()
    _is_unseen: bool = True

    @property
    def _known_costs(self) -> Costs | None:
        threshold = getattr(self._model, "threshold", None)
        return self._costs or (Costs.implied_by(threshold) if threshold else None)

    @property
    def _rows(self) -> list[dict[str, Any]]:
        return score_rows(self._results | self._second, self._known_costs)

    @property
    def scores(self) -> pa.Table:
        return table_of(self._rows)

    @property
    def predictions(self) -> pa.Table:
        columns = {"row": self._tested}
        for outcome in self._outcomes:
            name = outcome.target
            columns |= {name: outcome.truth, f"{name}_predicted": outcome.predicted}
            if ends := getattr(outcome, "intervals", {}).get(HEADLINE_COVERAGE):
                columns |= {f"{name}_lower": ends[0], f"{name}_upper": ends[1]}
        return pa.table(columns).take(np.argsort(self._tested))

    @property
    def _outcomes(self) -> list[Outcome]:
        return next(iter(self._results.values()))

    @property
    def _intervals(self) -> list[dict[str, Any]]:
        return margins.score_intervals(self._outcomes, self._n_independent)

    def _split_by(self, columns: pa.Table, is_time: bool = False) -> Self:
        """With scores for the segments of each of these columns, which have every row."""
        known = {segments.column: segments for segments in self._segments}
        for name, column in zip(columns.column_names, columns.columns, strict=True):
            values = column.take(self._tested).combine_chunks()
            segments = Segments.of(name, values, self._outcomes[0], is_time)
            if len(segments.members) > 1 or not is_time:  # few rows make one stretch of time
                known[name] = segments
        return replace(self, _segments=tuple(known.values()))

    def _rows_by(self, segments: Segments) -> list[dict[str, Any]]:
        return segments.rows(self._outcomes, self._known_costs)

    def _as_dict(self) -> dict[str, Any]:
        segments = [{"by": s.column} | row for s in self._segments for row in self._rows_by(s)]
        tables = {"scores": self._rows, "intervals": self._intervals, "segments": segments}
        return {"validation": self.method} | tables

    def __repr__(self) -> str:
        table, costs = text_table(self._rows), self._known_costs
        events = filter(None, (Events.of(outcome, bool(costs)) for outcome in self._outcomes))
        lines = [self.method, *(each.in_words(costs) for each in events), table]
        lines.append(margins.in_words(self._intervals))
        lines += [f"\n{s.title}:\n{text_table(self._rows_by(s))}" for s in self._segments]
        return "\n".join(filter(None, lines))

    def to_html(self, path: PathLike) -> None:
        """Write everything as one self-contained page."""
        self._write_page(path, self._model, (), self.cautions)

    def _write_page(
        self, path: PathLike, model: Any, notes: Sequence[str], warnings: Sequence[str]
    ) -> None:
        from stable_elm.report.model_page import write_model_page

        method = f"{self.method.removesuffix(':')}. {margins.in_words(self._intervals)}"
        write_model_page(
            path,
            model,
            self._X,
            self._results,
            self._rows,
            method,
            notes,
            warnings,
            self._known_costs,
            self._segments,
            self._is_unseen,
        )


def validate(
    estimator: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    time: Any = None,
    *,
    sample_weight: Any = None,
    n_folds: int = 5,
    shuffle: bool = False,
    random_state: int | None = 0,
) -> Validation:
    """Score an estimator on rows that it has not seen, beside a constant and a linear model.

    Where the rows have subjects, the score is for new subjects. Where they have a time, it is for
    later rows. Either may be stated, or come from a column that names it. Subjects that only the
    numbers suggest leave the folds alone, and get a second score.

    Parameters
    ----------
    estimator : scikit-learn regressor or classifier
        It is cloned, not fitted.
    X, y : a table and its targets
    groups, time : str or array of shape (n_rows,), optional
        Each row's subject, or its time; or the column that holds it. Pass one at most.
    sample_weight : array of shape (n_rows,), optional
    n_folds : int, default=5
        Beyond 3,000 rows only one fold is tested, or three stretches of time.
    shuffle : bool, default=False
        Use random folds, whatever is found. The score is then for filling in among known rows.
    random_state : int or None, default=0
    """
    check_integer("n_folds", n_folds, 2)
    check_flag("shuffle", shuffle)
    if (groups is not None) + (time is not None) + shuffle > 1:
        raise ValueError("Pass only one of groups, time and shuffle.")
    X, y = computed_together(X, y)
    X = X if is_sparse(X) else as_table(X)
    n_rows = len(next(iter(target_columns(y).values())))
    if not shape_of(X)[0] == n_rows >= 2:
        raise ValueError(f"X has {shape_of(X)[0]} rows and y {n_rows}; both need the same, from 2.")
    stated = Structure() if shuffle else Structure.stated(X, groups, time, n_rows)
    X = without_column(X, groups)
    weights = None if sample_weight is None else row_weights(sample_weight, n_rows)
    return validated(estimator, X, y, weights, stated, n_folds, make_rng(random_state))


def validated(
    estimator: Any,
    X: Any,
    y: Any,
    weights: Array | None,
    stated: Structure | None,
    n_folds: int,
    rng: np.random.Generator,
) -> Validation:
    """`validate`, of checked arguments."""
    is_classes, columns = is_classifier(estimator), list(target_columns(y).values())
    structure = stated or Structure.found_in(X, columns[0], is_classes)
    is_large = len(columns[0]) > _MOST_ROWS_TO_CROSS_VALIDATE
    sound = sound_rows(y, bad_targets(X, y) if screens_targets(estimator) else {})

    def folds_by(by: Structure) -> Folds:
        is_timed = by.times is not None
        n = min(n_folds, _STRETCHES_OF_MANY_ROWS) if is_large and is_timed else n_folds
        splits = by.splits(columns[0], is_classes, n, rng)[
            : 1 if is_large and not is_timed else None
        ]
        return Folds(X, y, restricted(splits, sound), structure, weights)

    name, folds = type(estimator).__name__, folds_by(structure)
    outcomes, model = folds.outcomes(estimator)
    results, second = {name: outcomes} | baseline_outcomes(folds, estimator, event_of(model)), {}
    tested = np.concatenate([test for _, test in folds.splits])
    n_independent = len(tested if structure.groups is None else np.unique(structure.groups[tested]))
    concerns = [*cautions.about_results(model, X, results, n_independent, False)]
    concerns += cautions.about_rows(X)
    for column in columns if is_classes and not is_large else ():
        concerns += cautions.about_classes(without_slips(column))
    method = structure.finding + _method(structure, folds.splits, len(sound)) + recall_note(results)
    if subjects := structure.suspected:
        second[f"{name}, new subjects"] = folds_by(Structure(subjects.numbers)).outcomes(estimator)[
            0
        ]
        method += f". Since {subjects.sign}, a second score keeps those rows together"
    result = Validation(
        f"{method}:", tuple(concerns), results, tested, n_independent, model, X, second
    )
    return result._split_by(structure.clock, is_time=True) if structure.clock else result


def _method(structure: Structure, splits: list[Split], n_rows: int) -> str:
    if structure.times is not None:
        return f"Tested on {len(splits)} stretches of {structure.name}, fitting earlier rows"
    by = "" if structure.groups is None else f" by {structure.name}"
    if len(splits) > 1:
        return f"{len(splits)}-fold cross-validation{by} on {n_rows:,} rows"
    n_train, n_test = map(len, splits[0])
    return f"Tested{by} on {n_test:,} rows, after a fit to {n_train:,} others"


def recall_note(results: dict[str, list[Outcome]]) -> str:
    outcomes = next(iter(results.values()))
    rare = [repr(outcome.rare_class) for outcome in outcomes if isinstance(outcome, ClassOutcome)]
    return f" (recall is of {' and '.join(rare)})" if rare else ""
