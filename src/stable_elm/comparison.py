"""``compare``, and its result."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._runtime.checks import check_choice, check_integer, make_rng
from stable_elm._runtime.files import PathLike
from stable_elm._runtime.text import text_table
from stable_elm._runtime.warnings import DataWarning, collect_warnings, warn
from stable_elm.evaluation.compare import significance
from stable_elm.evaluation.compare.lineup import DEFAULT_MODELS, flag_of
from stable_elm.evaluation.compare.protocol import ComparisonProtocol, Findings
from stable_elm.evaluation.compare.summaries import (
    SUMMARY_COLUMNS,
    Friedman,
    ranked,
    tests_across_sets,
)
from stable_elm.evaluation.compare.trials import ResultRow, Trials
from stable_elm.io.frames import table_of
from stable_elm.io.writing import write_tables
from stable_elm.report.results_table import ResultsTable

__all__ = ["Comparison", "compare"]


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
        One row per pair of models, with p-values. With a control, only the pairs that hold it.
    folds : pyarrow.Table
        One row per model and fold.
    stability : pyarrow.Table
        One row per model and layer size, if it was asked for. ``n_asked`` is that size, and
        ``n_hidden`` the size that was fitted.
    ranks : pyarrow.Table
        With ``datasets``, one row per model, best first: ``mean_rank`` and ``wins``. The other
        tables then start with a column ``dataset``.
    friedman : (statistic, p_value, critical_difference), or None
        With at least two data sets and two models: Friedman's test of the ranks, and Nemenyi's
        critical difference at 5%.
    """

    method: str
    summary: pa.Table
    tests: pa.Table
    folds: pa.Table
    stability: pa.Table
    ranks: pa.Table = field(default_factory=lambda: pa.table({}))
    friedman: Friedman | None = None
    _size_tests: tuple[ResultRow, ...] = ()
    _folds_made: str = ""
    _control: str | None = None
    _scoring: str | None = None

    @property
    def overall_tests(self) -> pa.Table:
        """The same pairs as in ``tests``, across the data sets.

        ``wins``, ``ties`` and ``losses`` are those of ``better``. ``p_wilcoxon`` tests the ratio
        of the errors on each set, and ``p_holm`` adjusts it for the number of pairs.
        """
        summary = self.summary.to_pylist()
        return table_of(tests_across_sets(summary, self._control) if len(self.ranks) else [])

    def __repr__(self) -> str:
        summary = self.summary.to_pylist()
        parts = [self.method, text_table(summary)]
        if len(self.ranks):
            parts += [text_table(self.ranks.to_pylist()), str(self.friedman or "")]
            parts.append(text_table(self.overall_tests.to_pylist()))
        elif against_best := [
            t for t in self.tests.to_pylist() if self._control or t["better"] == summary[0]["model"]
        ]:
            parts += [text_table(against_best), significance.ADVICE]
        if len(self.stability):
            parts.append(text_table(self.stability.to_pylist()))
        return "\n\n".join(filter(None, parts))

    @property
    def _table(self) -> ResultsTable:
        tests = [*self.tests.to_pylist(), *self._size_tests]
        models = list(dict.fromkeys(self.folds["model"].to_pylist()))  # in the order given
        rows = self.summary.to_pylist(), tests, self.stability.to_pylist()
        return ResultsTable.of(models, *rows, self._folds_made, self._control, self._scoring)

    def to_latex(self) -> str:
        """Return data sets by models, as mean ± deviation, in a ``tabular`` for booktabs.

        The best is bold, and a star marks those that are significantly worse. With ``stability``
        there is a row for each size, with training errors too. Mean ranks and fit times end it.
        """
        return self._table.latex()

    def to_markdown(self) -> str:
        """Return the table of `to_latex` in Markdown."""
        return self._table.markdown()

    def to_csv(self, path: PathLike, wide: bool = False) -> None:
        """Write the summary or, if ``wide``, the table of `to_latex`."""
        header, *rows = self._table.plain()
        cells = pa.table(list(map(list, zip(*rows, strict=True))), header)
        write_tables([cells if wide else self.summary], Path(path), held_elsewhere=SUMMARY_COLUMNS)

    def to_html(self, path: PathLike) -> None:
        """Write everything as one self-contained page."""
        from stable_elm.report.comparison_page import write_comparison_page

        tables = self.summary, self.tests, self.folds, self.stability
        summary, tests, folds, curves = (table.to_pylist() for table in tables)
        found = Findings(self.method, summary, tests, folds, curves, list(self._size_tests))
        write_comparison_page(path, found, self._table, self.overall_tests.to_pylist())


def compare(
    estimators: Mapping[str, Any] | Sequence[str] | None,
    X: Any = None,
    y: Any = None,
    *,
    datasets: Mapping[str, tuple[Any, ...]] | None = None,
    control: str | None = None,
    cv: Any = None,
    groups: Any = None,
    time: Any = None,
    scoring: Any = None,
    task: str | None = None,
    n_folds: int = 5,
    n_repeats: int = 2,
    n_seeds: int = 3,
    shuffle: bool = False,
    drop_outliers: bool = True,
    stability: bool | Iterable[int] = False,
    n_jobs: int = -1,
    random_state: int | None = 0,
) -> Comparison:
    """Cross-validate scikit-learn estimators on the same folds, and test their differences.

    A model that fails is reported as such, and the others' results stand.

    Parameters
    ----------
    estimators : dict of name to estimator, list of names, or None
        A name such as "StaELM", "I-ELM", "OP-ELM", "SBELM" or "E-ELM" may stand for an estimator.
        None means every family, "linear" and "boosted trees".
    X, y : a table and one target
    datasets : dict of name to (X, y) or (X, y, groups), optional
        In place of X and y. The models are then ranked across the data sets.
    control : str, optional
        The name of one model. The tests are then of it against each other one.
    cv : int, scikit-learn splitter or list of (train, test), optional
        In place of the repeated random folds.
    groups : str or array of shape (n_rows,), optional
        The folds keep each group whole, and this package's models calibrate by group.
    time : str or array of shape (n_rows,), optional
        Later stretches are tested, each after a fit to all before it.
    scoring : scikit-learn scorer or its name, optional
        It adds a column ``score``, where more is better, and sets the order and the tests.
    task : "regression" or "classification", optional
        Needed only for named models with numbered classes.
    n_folds : int, default=5
    n_repeats : int, default=2
    n_seeds : int, default=3
        Refits that measure the spread of predictions over seeds: on the first fold, and for
        ``stability`` on every fold. 0 skips them.
    shuffle : bool, default=False
        Without ``cv``, ``groups`` or ``time``, the folds follow a column that names a time or the
        subjects. True uses random folds all the same.
    drop_outliers : bool, default=True
        Leave out rows whose target is a code such as -9999, so that no model learns or meets them.
    stability : bool or list of int, default=False
        Layer sizes, at which to study each estimator that has ``n_hidden``, inside a pipeline too.
        True means 10, 30, 100, 300 and 1,000, for those whose size is not "auto".
    n_jobs : int, default=-1
        Processes, as in joblib. Use 1 for the cleanest timings.
    random_state : int or None, default=0
    """
    check_integer("n_folds", n_folds, 2)
    check_integer("n_repeats", n_repeats, 1)
    check_integer("n_seeds", n_seeds, 0)
    estimators = _checked_estimators(estimators, task)
    if control is not None:
        check_choice("control", control, tuple(estimators))
    if (datasets is None) == (X is None and y is None) or (datasets and groups is not None):
        raise ValueError("Pass either X and y, with any groups, or datasets.")
    if groups is not None and time is not None:
        raise ValueError("Pass only one of groups and time.")
    cv, seed = list(cv) if isinstance(cv, Iterator) else cv, make_rng(random_state).integers(2**31)
    counts, sizes = (n_folds, n_repeats, n_seeds), _checked_sizes(stability)
    protocol = ComparisonProtocol(
        estimators,
        task,
        cv,
        scoring,
        *counts,
        shuffle,
        sizes,
        n_jobs,
        int(seed),
        drop_outliers,
        control,
    )
    if isinstance(sizes, list) and not protocol.sized(protocol.built(is_classes=False)):
        raise ValueError("Layer sizes were given, but none of the models has n_hidden.")
    said: dict[str, Any] = {
        "_control": control,
        "_scoring": scoring if isinstance(scoring, str) else None,
    }
    if datasets is None:
        method, *tables, size_tests = protocol.findings(one := protocol.trials(X, y, groups, time))
        summary, tests, folds, curves = map(table_of, tables)
        result = Comparison(method, summary, tests, folds, curves, _size_tests=tuple(size_tests))
        return replace(result, _folds_made=protocol.folds_in_words(one), **said)
    if not (isinstance(datasets, Mapping) and datasets):
        raise ValueError("datasets must be a dict of name to (X, y).")
    trials = {str(name): _trials_of(protocol, name, data, time) for name, data in datasets.items()}
    result = _across({name: protocol.findings(scored) for name, scored in trials.items()})
    by_kind = defaultdict[str, list[str]](list)
    for name, scored in trials.items():
        by_kind[protocol.folds_in_words(scored)].append(name)
    parts = [f"{how} for {', '.join(names)}" for how, names in by_kind.items()]
    return replace(result, _folds_made="; ".join(parts if parts[1:] else by_kind), **said)


def _trials_of(protocol: ComparisonProtocol, name: Any, data: Any, time: Any) -> Trials:
    try:
        if not (isinstance(data, tuple | list) and len(data) in (2, 3)):
            raise ValueError("it must be (X, y) or (X, y, groups).")
        with collect_warnings() as said:
            trials = protocol.trials(data[0], data[1], data[2] if data[2:] else None, time)
    except ValueError as error:
        raise ValueError(f"Data set {name!r}: {error}") from None
    for warning in said:
        warn(f"Data set {name!r}: {warning}", DataWarning)
    return trials


def _across(by_set: dict[str, Findings]) -> Comparison:
    def stacked(part: str) -> list[ResultRow]:
        return [{"dataset": name} | row for name in by_set for row in getattr(by_set[name], part)]

    summary, tests, folds, curves = (table_of(stacked(part)) for part in Findings._fields[1:-1])
    ranks, friedman = ranked(stacked("summary"))
    method = " ".join(f"{name}: {findings.method}" for name, findings in by_set.items())
    size_tests = tuple(stacked("size_tests"))
    return Comparison(method, summary, tests, folds, curves, table_of(ranks), friedman, size_tests)


def _checked_sizes(stability: Any) -> bool | list[int]:
    if stability is None or isinstance(stability, bool | np.bool_):
        return bool(stability)
    sizes = list(stability) if np.iterable(stability) else [stability]
    for size in sizes:
        check_integer("Each layer size", size, 1)
    return sorted(set(map(int, sizes))) or False


def _checked_estimators(estimators: Any, task: str | None) -> Mapping[str, Any]:
    if task is not None:
        check_choice("task", task, ("regression", "classification"))
    estimators = DEFAULT_MODELS if estimators is None else estimators
    if isinstance(estimators, list | tuple) and all(isinstance(n, str) for n in estimators):
        estimators = {name: name for name in estimators}
    if not (isinstance(estimators, Mapping) and estimators):
        raise ValueError(
            "estimators must be a dict of name to estimator, a list of names, or None for the "
            "defaults."
        )
    kinds = {is_classifier(model) for model in estimators.values() if not isinstance(model, str)}
    if len(kinds | ({task == "classification"} if task else set())) > 1:
        raise ValueError(
            "estimators must be all regressors or all classifiers, and agree with task."
        )
    return {
        name: flag_of(model) if isinstance(model, str) else model
        for name, model in estimators.items()
    }
