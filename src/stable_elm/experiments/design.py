"""A first design, before there is a model: runs that lie far apart within the limits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.spatial.distance import cdist

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.data.encoding.codes import MOST_LEVELS, ColumnCode
from stable_elm.experiments.axes import (
    Axis,
    held_at,
    positions_of,
    stated_axes,
    table_of,
    unit_cells,
)
from stable_elm.experiments.constraints import alternatives_of, any_holds
from stable_elm.experiments.region import Region, require_few_columns
from stable_elm.experiments.search import allowed_pool
from stable_elm.io.columns import arrow_columns, plain_table
from stable_elm.io.frames import as_table, select_by_name
from stable_elm.models.auto.input_warp import spans_decades

_POOL, _N_SWEEPS = 2048, 12
_POWER = 8  # of the inverse distances that are summed; a high one all but maximises the least
_PROJECTION_WEIGHT = 5.0  # without it, most runs would lie at the ends of each range


def first_design(
    n: int,
    bounds: Any,
    fixed: Any,
    constraints: Any,
    made: list[Any],
    same: Any,
    rng: np.random.Generator,
) -> pa.Table:
    """``made`` holds tables of runs that are not to be repeated."""
    axes = stated_axes(bounds, fixed)
    require_few_columns(len(axes), "suggest")
    options, old = alternatives_of(constraints, axes, ()), _cells_of(made, axes)

    def pool_of(own: list[Axis]) -> Array:
        regions = [Region(own, conditions) for conditions in options]
        return np.unique(np.vstack(allowed_pool(regions, max(_POOL, 4 * n), rng)[1]), axis=0)

    pool = pool_of(axes)
    if held := positions_of(same, axes):
        pool = pool_of(held_at(axes, held, _least_tried(axes, held, pool, old, rng)))
    if len(pool) < n:
        warn(f"Only {len(pool)} different runs are possible, so some repeat.", ModelWarning)
    return table_of(
        axes, pool[_spread(unit_cells(axes, pool)[0], unit_cells(axes, old)[0], n, rng)]
    )


def first_candidates(
    candidates: Any,
    n: int,
    limits: Mapping[str, Any],
    made: list[Any],
    same: Any,
    rng: np.random.Generator,
) -> tuple[pa.Table, Array]:
    """Rows of a library that lie far apart, and their positions there."""
    table = plain_table(as_table(candidates))
    by_name = {axis.code.name: axis for axis in map(_axis_of, table.column_names, table.columns)}
    bounds, fixed = limits["bounds"] or {}, limits["fixed"] or {}
    if absent := [name for name in (*bounds, *fixed) if name not in by_name]:
        raise ValueError(f"The candidates have no column {absent[0]!r}.")
    axes, is_allowed = list(by_name.values()), np.ones(len(table), bool)
    cells, old = _cells_of([table], axes), _cells_of(made, axes)
    for axis, column in zip(axes, cells.T, strict=True):
        if (name := axis.code.name) in (*bounds, *fixed):
            stated = axis.fixed_at(fixed[name]) if name in fixed else axis.within(bounds[name])
            is_allowed &= stated.allows(column)
    is_allowed &= any_holds(alternatives_of(limits["constraints"], axes, ()), cells)
    is_allowed &= ~np.isin(input_keys(cells), input_keys(old))
    rows = np.flatnonzero(is_allowed)
    rows = rng.permutation(rows[np.unique(cells[rows], axis=0, return_index=True)[1]])
    if held := positions_of(same, axes):
        rows = rows[in_full_batches(cells[rows][:, held], n)]
        shared = _least_tried(axes, held, cells[rows], old, rng) if len(rows) else cells[0]
        rows = rows[(cells[rows] == shared)[:, held].all(axis=1)]
    if len(rows := rows[: max(_POOL, 4 * n)]) < n:
        raise ValueError(f"n is {n}, but only {len(rows):,} new candidates are within the limits.")
    # A name that differs in every row puts all rows equally far apart.
    used = [j for j, axis in enumerate(axes) if len(axis.levels) < len(table)] or [0]
    places = (unit_cells([axes[j] for j in used], each[:, used])[0] for each in (cells[rows], old))
    rows = rows[_spread(next(places), next(places), n, rng, may_repeat=False)]
    return table.take(rows), rows


def _axis_of(name: str, column: pa.ChunkedArray) -> Axis:
    code = ColumnCode.fit(name, column.combine_chunks(), np.ones(len(column)), MOST_LEVELS)
    cells = np.nan_to_num(code.read(column.combine_chunks())[0], nan=code.fill)
    axis = Axis.of(code, cells.min(), cells.max(), False)
    return replace(
        axis, is_log=code.kind == "number" and spans_decades(axis.low, axis.high, cells.mean())
    )


def _cells_of(tables: list[Any], axes: list[Axis]) -> Array:
    names, parts = [axis.code.name for axis in axes], [np.empty((0, len(axes)))]
    for table in tables:
        columns = zip(axes, arrow_columns(select_by_name(as_table(table), names)), strict=True)
        parts.append(np.nan_to_num(np.column_stack([axis.code.read(c)[0] for axis, c in columns])))
    return np.vstack(parts)


def in_full_batches(shared: Array, n: int) -> Array:
    """Whether each row has the same values here as n - 1 others."""
    _, groups, counts = np.unique(shared, axis=0, return_inverse=True, return_counts=True)
    return np.asarray(counts[groups.ravel()] >= n)


def _least_tried(
    axes: list[Axis], held: list[int], pool: Array, old: Array, rng: np.random.Generator
) -> Array:
    """The row whose values in these columns lie farthest from those of the earlier runs."""
    pool = rng.permutation(pool)[:_POOL]
    places, tried = (unit_cells([axes[j] for j in held], each[:, held])[0] for each in (pool, old))
    return pool[
        np.argmax(cdist(places, tried).min(axis=1) if len(old) else -abs(places).sum(axis=1))
    ]


def _spread(
    pool: Array, old: Array, n: int, rng: np.random.Generator, may_repeat: bool = True
) -> list[int]:
    """Morris and Mitchell's criterion, by exchange. A second term spreads each input by itself."""

    def crowding(points: Array) -> Array:
        squares = cdist(pool, points, "sqeuclidean") / (spacing**2) + 1e-3
        alone = sum(np.exp(-abs(a[:, None] - b) * n) for a, b in zip(pool.T, points.T, strict=True))
        alone *= _PROJECTION_WEIGHT * n**0.5 / len(pool.T)
        return np.sum(squares ** (-_POWER / 2) + alone, axis=1)

    # The distance at which the farthest-point order places its last run sets the scale.
    chosen, gaps = [], cdist(pool, old if len(old) else rng.choice(pool, 1)).min(axis=1)
    for _ in range(n):
        chosen.append(at := int(np.argmax(gaps + 1e-9 * rng.random(len(gaps)))))
        spacing, gaps = max(gaps[at], 1e-3), np.minimum(gaps, cdist(pool, pool[[at]])[:, 0])
        gaps[at] -= not may_repeat
    each = [crowding(pool[[at]]) for at in chosen]
    total = crowding(old) + np.sum(each, axis=0)
    for place in np.tile(np.arange(n), _N_SWEEPS if n <= 200 else 1):
        others = total - each[place]
        free = np.where(np.isin(range(len(pool)), chosen) & (not may_repeat), np.inf, others)
        if free[best := int(np.argmin(free))] < others[chosen[place]] - 1e-3:
            chosen[place], each[place] = best, crowding(pool[[best]])
            total = others + each[place]
    return chosen
