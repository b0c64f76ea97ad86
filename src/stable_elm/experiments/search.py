"""The maximum of a score over a region of continuous, whole and categorical inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import minimize

from stable_elm._numerics.arrays import Array
from stable_elm.experiments.region import MARGIN, Region

Score = Callable[[Array], Array]  # of cells

_BARRED = -1e200
_DIFFERENCE = 1e-4  # of a column's width; a float32 model is smooth enough at this
_MOST_SWEEPS, _MOST_PAIRS, _N_SEEKERS = 30, 256, 12
_APART = 0.15  # in widths, between two starts


def allowed_pool(
    regions: list[Region], n_rows: int, rng: np.random.Generator, known: Array | None = None
) -> tuple[list[Region], list[Array]]:
    """The regions that hold any inputs, each with some: an even spread, and those ``known``."""
    found, n_rows = [], 2 ** int(np.ceil(np.log2(n_rows)))
    for region in regions:
        pool = region.uniform(n_rows, rng)
        pool = region.repaired(pool if known is None else np.vstack([known, pool]))
        if region.violations(pool).any(axis=1).all():
            seeking = RegionSearch(region, lambda cells: np.zeros(len(cells)), rng)
            starts = pool[seeking.leaders(pool, seeking.merits(pool), _N_SEEKERS)]
            pool = np.vstack([pool, seeking.refined(seeking.evolved(starts, 24, 384)[:1])])
        if (is_allowed := ~region.violations(pool).any(axis=1)).any():
            found.append((region, np.unique(pool[is_allowed], axis=0)))
    if not found:
        raise region.unmet(
            pool,
            "by any inputs that were found within the bounds. Those default to the training "
            "range, and whole-number columns stay whole.",
        )
    return [region for region, _ in found], [pool for _, pool in found]


@dataclass(frozen=True)
class RegionSearch:
    region: Region
    score: Score
    rng: np.random.Generator

    def merits(self, cells: Array) -> Array:
        """Any allowed row beats any other, and those rank by how near they come."""
        violation = self.region.violations(cells).sum(axis=1)
        return np.where(violation > 0, _BARRED * (1 + violation), self.score(cells))

    def best(self, cells: Array) -> Array:
        return cells[[np.argmax(self.merits(cells))]]

    def leaders(self, pool: Array, merits: Array, n_leaders: int) -> Array:
        """Positions of the best rows that lie apart, so that several peaks are climbed."""
        pairs, chosen = zip(self.region.axes, pool.T, strict=True), list[int]()
        places = np.column_stack([x if axis.levels else axis.shares(x) for axis, x in pairs])
        waiting = np.argsort(-merits, kind="stable")
        while len(waiting) and len(chosen) < n_leaders:
            chosen.append(waiting[0])
            waiting = waiting[np.abs(places[waiting] - places[waiting[0]]).max(1) > _APART]
        return np.array(chosen)

    def evolved(self, parents: Array, n_generations: int, n_children: int) -> Array:
        """Best first. Each parent gives way to its best child, as steps shrink and rivals drop."""
        merits = self.merits(parents)
        for generation, step_size in enumerate(np.geomspace(0.3, 0.01, n_generations), 1):
            children = self._mutated(np.repeat(parents, n_children // len(parents), 0), step_size)
            child_merits = self.merits(children).reshape(len(parents), -1)
            winners = child_merits.argmax(axis=1) + np.arange(len(parents)) * child_merits.shape[1]
            is_better = child_merits.max(axis=1) > merits
            parents = np.where(is_better[:, None], children[winners], parents)
            merits = np.maximum(merits, child_merits.max(axis=1))
            is_halved = generation in (n_generations // 3, 2 * n_generations // 3)
            kept = np.argsort(-merits, kind="stable")[: -(-len(parents) // (1 + is_halved))]
            parents, merits = parents[kept], merits[kept]
        return parents

    def _mutated(self, cells: Array, step_size: float) -> Array:
        region, rng, (n, d) = self.region, self.rng, cells.shape
        is_open = region.high > region.low
        draws = np.where(is_open, rng.random((n, d)), np.inf)
        is_moved = draws <= np.maximum(rng.random(n) ** 2, draws.min(axis=1))[:, None]
        widths = np.column_stack([a.widths(x) for a, x in zip(region.axes, cells.T, strict=True)])
        sizes = np.maximum(step_size * 4 ** rng.uniform(-1, 0.5, (n, 1)) * widths, region.steps / 2)
        cells = cells + is_moved * sizes * rng.standard_normal((n, d))
        for j, axis in enumerate(region.axes):
            if len(axis.levels) > 1:
                rows = is_moved[:, j] & (rng.random(n) < 0.4)
                cells[rows, j] = rng.choice(axis.levels, rows.sum())
        return region.repaired(cells)

    def refined(self, start: Array) -> Array:
        """One row, at a local optimum of a score whose changes are of order 1."""
        is_numeric, is_whole = self.region.widths > 0, self.region.steps > 0
        best = self._polished(start, is_numeric)
        for _ in range(2):
            if (swept := self._swept(best)) is best and not (is_numeric & is_whole).any():
                break
            best = self._polished(swept, is_numeric & ~is_whole)
        return best

    def _polished(self, start: Array, is_free: Array) -> Array:
        """SLSQP, with all the differences of a step taken in one batch."""
        region, n = self.region, int(is_free.sum())
        if n == 0:
            return start
        low, widths = region.low[is_free], region.widths[is_free]
        stencil = _DIFFERENCE * np.vstack([np.zeros(n), np.eye(n), -np.eye(n)])

        def placed(shares: Array) -> Array:
            cells = np.repeat(start, len(shares), axis=0)
            cells[:, is_free] = low + widths * shares
            return cells

        @lru_cache(1)
        def around(point: bytes) -> tuple[Array, Array]:
            shares = np.clip(np.frombuffer(point) + stencil, 0, 1)
            cells = placed(shares)
            slack = -region.gaps(cells) - MARGIN * ~region.is_equality
            values = np.column_stack([-self.score(cells), slack])
            spans = (shares[1 : n + 1] - shares[n + 1 :]).diagonal()
            return values[0], np.ascontiguousarray((values[1 : n + 1] - values[n + 1 :]).T / spans)

        def part(rows: Any) -> dict[str, Any]:
            return {
                "fun": lambda point: around(np.clip(point, 0, 1).tobytes())[0][rows],
                "jac": lambda point: around(np.clip(point, 0, 1).tobytes())[1][rows],
            }

        # One that the free columns cannot move would make the subproblem singular.
        first = np.clip((start[0, is_free] - low) / widths, 0, 1)
        is_live = around(first.tobytes())[1][1:].any(axis=1)
        constraints: Any = [
            {"type": kind} | part(1 + np.flatnonzero(is_of_kind & is_live))
            for kind, is_of_kind in (("eq", region.is_equality), ("ineq", ~region.is_equality))
            if (is_of_kind & is_live).any()
        ]
        result = minimize(
            x0=first,
            method="SLSQP",
            bounds=[(0, 1)] * n,
            constraints=constraints,
            options={"maxiter": 40, "ftol": 1e-11},
            **part(0),
        ).x
        # Round-off leaves it a hair from a bound that it has reached.
        result = np.where(np.abs(result - result.round()) < 1e-9, 2 * result.round() - 0.5, result)
        return self.best(np.vstack([start, region.repaired(placed(np.nan_to_num(result)[None]))]))

    def _swept(self, best: Array) -> Array:
        """Change a level, or step one or two whole numbers, for as long as that gains."""
        region, d = self.region, len(self.region.axes)
        steps = np.diag(region.steps)[region.steps * region.widths > 0]
        steps = np.vstack([steps, -steps])
        pairs = np.transpose(np.triu_indices(len(steps), 1))
        for _ in range(_MOST_SWEEPS):
            some = self.rng.permutation(pairs)[:_MOST_PAIRS]
            trials = [best, best + steps, best + steps[some].sum(axis=1)]
            for j, axis in enumerate(region.axes):
                trials.append(np.where(np.arange(d) == j, np.array(axis.levels)[:, None], best))
            trials[1:] = [region.repaired(np.vstack(trials[1:]))]
            if np.array_equal(best_trial := self.best(np.vstack(trials)), best):
                break
            best = best_trial
        return best
