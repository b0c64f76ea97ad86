"""``suggest``: the next runs, chosen one after another by expected improvement."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._numerics.ops import NUMPY
from stable_elm._runtime.checks import check_integer, make_rng
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import own_threads
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.estimators._base.tasks import interval_of
from stable_elm.experiments.axes import Axis, held_at, positions_of
from stable_elm.experiments.design import first_candidates, first_design, in_full_batches
from stable_elm.experiments.failures import Failures
from stable_elm.experiments.improvement import Improvement
from stable_elm.experiments.question import Question, rows_if_any
from stable_elm.experiments.region import Region
from stable_elm.experiments.search import RegionSearch, allowed_pool
from stable_elm.io.columns import plain_table, value_numbers
from stable_elm.io.frames import as_table, column_names, select_by_name, take_rows

_MOST_RUNS = 1000
_POOL, _SHORTLIST, _N_STARTS, _N_GENERATIONS = 2048, 256, 12, 12
_SHORTLIST_OF_CANDIDATES = 2000
_WORK_PER_GENERATION, _N_CHILDREN = 6e4, (48, 384)
# Far below any merit: a row that has been run, and one that is pending or has failed.
_RUN_BEFORE, _IN_BATCH = -1e4, -1e6
_LIKELY_TO_FAIL = 500.0


def suggest(
    model: Any,
    n: int = 5,
    goal: str | float | Mapping[str, Any] = "max",
    *,
    candidates: Any = None,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Sequence[str] = (),
    continuous: Collection[Any] = (),
    pending: Any = None,
    failed: Any = None,
    same: Collection[Any] = (),
    target: Any = None,
    coverage: float = 0.95,
    random_state: Any = 0,
) -> pa.Table:
    """Return the next experiments: a diverse batch that is expected to improve on the best so far.

    The parameters that are not listed here are as for `optimize`.

    Parameters
    ----------
    model : estimator, a pipeline of a `TableEncoder` and one, or None
        Fitted to the runs so far. AutoELM suits this best. None gives a first design, spread over
        any ``candidates``, or else over ``bounds``, which must then name every setting.
    n : int, default=5
        Runs in the batch, the most promising first; at most 1,000.
    candidates : array or data frame, optional
        Choose among these rows. Only the limits that you state then apply, and a fixed column
        that the table lacks is filled in. Rows with new blanks are passed over.
    pending : array or data frame, optional
        The settings of runs whose results are not yet known. The batch keeps away from them.
    failed : array or data frame, optional
        The settings of runs that gave no result. The batch keeps to where one is likely.
    same : list of columns
        Settings that take one value for the whole batch, such as an oven's. That value is chosen.

    Returns
    -------
    pyarrow.Table
        n rows, with the columns of `optimize`. A first design has the settings alone.
    """
    _check_size(n)
    rng, (pending, failed) = make_rng(random_state), map(rows_if_any, (pending, failed))
    if model is None:
        made = [table for table in (pending, failed) if table is not None]
        if candidates is None:
            return first_design(n, bounds, fixed, constraints, made, same, rng)
        limits = {"bounds": bounds, "fixed": fixed, "constraints": constraints}
        return first_candidates(candidates, n, limits, made, same, rng)[0]
    question = Question.of(
        "suggest", model, goal, bounds, fixed, constraints, continuous, target, coverage
    )
    if candidates is not None:
        return among_candidates(question, candidates, n, pending, failed, same)[0]
    question = question.for_search()
    with own_threads():
        cells = _searched(question, n, pending, failed, positions_of(same, question.axes), rng)
    _warn_if_out_of_reach(question, cells)
    return question.answer(cells)


def _check_size(n: int) -> None:
    check_integer("n", n, 1)
    if n > _MOST_RUNS:
        raise ValueError(f"n must be at most {_MOST_RUNS:,}; got {n:,}.")


def _warn_if_out_of_reach(question: Question, cells: Array) -> None:
    goal, quantity = question.goal, question.quantity
    if quantity.is_probability or goal.lone_target is None or goal.aims[0].value is None:
        return
    ends = interval_of(quantity.model, question.coverage)(NUMPY, quantity.encoded(cells))
    lower, upper, value = *(end[:, goal.lone_target] for end in ends), goal.aims[0].value
    if not lower.min() <= value <= upper.max():
        warn(
            f"No allowed run is likely to give {value:g}. These come nearest, with "
            f"{lower.min():.4g} to {upper.max():.4g}.",
            ModelWarning,
        )


@dataclass(frozen=True)
class _Acquisition:
    """How much each row of cells is worth running next."""

    improvement: Improvement
    failures: Failures | None
    run_before: Array  # keys
    taken: Array

    @classmethod
    def of(cls, question: Question, pool: Array, pending: Any, failed: Any) -> Self:
        """Only runs that the limits allow set the mark to beat."""
        fitted, known = question.quantity.fitted, question.known()
        waiting, lost = question.cells_of(pending), question.cells_of(failed)
        if pending is None and fitted.pending is not None:
            waiting = fitted.pending[~np.isin(_keys(fitted.pending), _keys(known))]
        improvement = Improvement.of(question.goal, known[question.is_allowed(known)], pool)
        improvement = improvement.after(waiting).after(lost, has_results=False)
        taken = _keys(np.vstack([waiting, lost]))
        return cls(improvement, question.failures(lost), _keys(known), taken)

    def __call__(self, cells: Array) -> Array:
        keys = _keys(cells)
        n_taken = (keys[:, None] == self.taken).sum(axis=1)
        # The arcsinh keeps the order of hopeless rows, and keeps them above any repeat.
        merits = np.arcsinh(np.nan_to_num(self.improvement(cells), nan=-np.inf))
        if self.failures:  # the response often looks best just where the process fails
            merits -= _LIKELY_TO_FAIL * np.arcsinh(np.maximum(self.failures.shortfall(cells), 0))
        return merits + _RUN_BEFORE * np.isin(keys, self.run_before) + _IN_BATCH * n_taken

    def after(self, cells: Array) -> Self:
        taken = np.r_[self.taken, _keys(cells)]
        return replace(self, improvement=self.improvement.after(cells), taken=taken)


def _keys(cells: Array) -> Array:
    return input_keys(np.nan_to_num(cells).astype(float))


def _searched(
    question: Question, n: int, pending: Any, failed: Any, same: list[int], rng: np.random.Generator
) -> Array:
    regions, pools = allowed_pool(question.regions, _POOL, rng, question.known(rng))
    acquisition, chosen = (
        _Acquisition.of(question, np.vstack(pools), pending, failed),
        list[Array](),
    )
    n_children = int(np.clip(question.quantity.affordable_rows(_WORK_PER_GENERATION), *_N_CHILDREN))
    merits = [np.full(len(pool), np.inf) for pool in pools]

    def best_in(region: Region, pool: Array, last: Array) -> tuple[float, Array]:
        # Pending runs only lower the others' merits, so the last ones show where to look.
        search = RegionSearch(region, acquisition, rng)
        stale = np.argsort(-last)[
            : None if last.min() == np.inf else max(_SHORTLIST, 4 * n_children)
        ]
        last[stale] = search.merits(pool[stale])
        starts = pool[stale[search.leaders(pool[stale], last[stale], _N_STARTS)]]
        best = search.evolved(starts, _N_GENERATIONS, n_children)[:1]
        return search.merits(best)[0], best

    with advancing("Choosing experiments", n) as advance:
        for _ in range(n):
            _, best = max(map(best_in, regions, pools, merits), key=itemgetter(0))
            chosen.append(best)
            acquisition = acquisition.after(best)
            if same and len(chosen) == 1:  # the most promising run sets them for the batch
                held = [replace(r, axes=held_at(r.axes, same, best[0])) for r in regions]
                regions, pools = allowed_pool(held, _POOL, rng, best)
                merits = [np.full(len(pool), np.inf) for pool in pools]
            advance(1)
    if (n_distinct := len(np.unique(np.vstack(chosen), axis=0))) < n:
        warn(f"Only {n_distinct} different runs were found, so some repeat.", ModelWarning)
    return np.vstack(chosen)


def among_candidates(
    question: Question,
    candidates: Any,
    n: int,
    pending: Any = None,
    failed: Any = None,
    same: Any = (),
) -> tuple[pa.Table, Array]:
    """The answer, and the positions of its rows among the candidates."""
    _check_size(n)
    inputs, table = question.quantity.fitted.inputs, with_fixed(question.axes, as_table(candidates))
    encoded = inputs(table)
    is_blank = np.isnan(encoded.cells) & [axis.code.lacks_blanks for axis in question.axes]
    is_allowed = question.is_allowed(encoded.cells) & ~is_blank.any(axis=1)
    allowed = np.flatnonzero(is_allowed)
    # Levels that the model has not seen are all alike to it, but they are different runs.
    names = np.column_stack(
        list(map(value_numbers, plain_table(select_by_name(table, inputs.names)).columns))
    )
    allowed = allowed[np.sort(np.unique(names[allowed], axis=0, return_index=True)[1])]
    if held := positions_of(same, question.axes):
        allowed = allowed[in_full_batches(names[allowed][:, held], n)]
        is_allowed = np.isin(range(len(is_allowed)), allowed)
    if len(allowed) < n:
        which = (
            "are different" if is_allowed.all() else "are different, complete and within the limits"
        )
        raise ValueError(
            f"n is {n}, but only {len(allowed):,} of the {len(is_allowed):,} candidates {which}."
        )
    cells, chosen = encoded.cells[allowed].astype(float), list[int]()
    acquisition = _Acquisition.of(question, cells, pending, failed)
    merits = np.concatenate([acquisition(cells[part]) for part in slices(len(cells), _POOL)])
    with advancing("Choosing experiments", n) as advance:
        for _ in range(n):
            chosen.append(int(np.argmax(merits)))
            acquisition, merits[chosen] = acquisition.after(cells[chosen[-1:]]), -np.inf
            is_apart = (names[allowed][:, held] != names[allowed[chosen[0]], held]).any(axis=1)
            merits[is_apart] = -np.inf
            stale = np.argsort(-merits)[:_SHORTLIST_OF_CANDIDATES]
            stale = np.setdiff1d(stale[~is_apart[stale]], chosen)
            if len(chosen) < n:
                merits[stale] = acquisition(cells[stale])
            advance(1)
    _warn_if_out_of_reach(question, cells[chosen])
    rows = allowed[chosen]
    shown = plain_table(take_rows(select_by_name(table, inputs.names), rows))
    is_novel = np.broadcast_to(encoded.is_novel, len(is_allowed))[rows]
    return question.beside(shown.rename_columns(inputs.labels), cells[chosen], is_novel), rows


def with_fixed(axes: list[Axis], table: Any) -> Any:
    """With the fixed columns that it lacks."""
    names = column_names(table)
    fixed = [axis for axis in axes if axis.is_stated and axis.low == axis.high]
    absent = [axis for axis in fixed if names and axis.code.name not in names]
    if absent:
        table = plain_table(table)
    for axis in absent:
        table = table.append_column(axis.code.name, axis.column(np.full(len(table), axis.low)))
    return table
