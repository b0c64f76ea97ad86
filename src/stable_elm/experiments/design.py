"""A first design, before there is a model: runs that lie far apart within the limits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.spatial.distance import cdist

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.experiments.axes import stated_axes, table_of, unit_cells
from stable_elm.experiments.constraints import alternatives_of
from stable_elm.experiments.region import Region, require_few_columns
from stable_elm.experiments.search import allowed_pool
from stable_elm.io.columns import arrow_columns
from stable_elm.io.frames import as_table, select_by_name

_POOL, _N_SWEEPS = 2048, 12
_POWER = 8  # of the inverse distances that are summed; a high one all but maximises the least
_PROJECTION_WEIGHT = 5.0  # without it, most runs would lie at the ends of each range


def first_design(
    n: int,
    bounds: Mapping[Any, Any] | None,
    fixed: Mapping[Any, Any] | None,
    constraints: Any,
    made: list[Any],
    rng: np.random.Generator,
) -> pa.Table:
    """``made`` holds tables of runs that are not to be repeated."""
    axes = stated_axes(bounds, fixed)
    require_few_columns(len(axes), "suggest")
    regions = [Region(axes, conditions) for conditions in alternatives_of(constraints, axes, ())]
    pool = np.unique(np.vstack(allowed_pool(regions, max(_POOL, 4 * n), rng)[1]), axis=0)
    names, old = [axis.code.name for axis in axes], [pool[:0]]
    for table in made:
        columns = zip(axes, arrow_columns(select_by_name(as_table(table), names)), strict=True)
        old.append(np.nan_to_num(np.column_stack([axis.code.read(c)[0] for axis, c in columns])))
    if len(pool) < n:
        warn(f"Only {len(pool)} different runs are possible, so some repeat.", ModelWarning)
    chosen = _spread(unit_cells(axes, pool)[0], unit_cells(axes, np.vstack(old))[0], n, rng)
    return table_of(axes, pool[chosen])


def _spread(pool: Array, old: Array, n: int, rng: np.random.Generator) -> list[int]:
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
    each = [crowding(pool[[at]]) for at in chosen]
    total = crowding(old) + np.sum(each, axis=0)
    for place in np.tile(np.arange(n), _N_SWEEPS if n <= 200 else 1):
        others = total - each[place]
        if others[best := int(np.argmin(others))] < others[chosen[place]] - 1e-3:
            chosen[place], each[place] = best, crowding(pool[[best]])
            total = others + each[place]
    return chosen
