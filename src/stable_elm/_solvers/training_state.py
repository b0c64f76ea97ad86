"""What a read-out remembers of its rows: their moments, or the rows themselves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._data.sources import InMemory
from stable_elm._features.inducing import InducingFeatures
from stable_elm._features.parts import FeatureMap, HiddenUnits, Kernel
from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.groups import Groups
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.row_pass import accumulate
from stable_elm._numerics.sampling import thinned
from stable_elm._numerics.tally import Tally
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._solvers.dense import DensePosterior, solve_dense
from stable_elm._solvers.evidence import Prior
from stable_elm._solvers.linear import LinearPosterior, solve_linear

MOST_DENSE_ROWS = 3000
_MOST_EXACT_FEATURES = 3000
_UPDATES_BEFORE_REFRESH = 100
_NEGLIGIBLE_WEIGHT = 1e-3
_MATRICES_AT_PEAK = 6  # the system, its factors and LAPACK's workspace


@dataclass(frozen=True)
class MomentState:
    """Moments of a frozen feature map: a size that does not grow with the rows."""

    features: FeatureMap
    prior: Prior
    block_size: int
    dtype: str = "float64"
    keeps_root: bool = False
    moments: Moments | None = None
    tally: Tally | None = None

    @property
    def kernel(self) -> Kernel | None:
        return getattr(self.features, "kernel", None)

    @property
    def layer(self) -> HiddenUnits:
        return self.features.layer

    @property
    def solver(self) -> str:
        return self.features.solver

    @property
    def weight(self) -> float:
        return self.moments.weight if self.moments else 0.0

    @property
    def n_distinct(self) -> float:
        return self.tally.n_distinct if self.tally is not None else 0.0

    def most_updates(self, row: Rows) -> int:
        """How many single rows, up to this one, a factorisation may take."""
        return max(self.features.width, _UPDATES_BEFORE_REFRESH)

    def learn(self, batch: Batch) -> Self:
        features, block_size, p = self.features, self.block_size, self.features.width
        before = self.moments
        n_rows = batch.n_distinct + (0 if before is None else len(before.matrix))
        as_root = self.keeps_root or (n_rows < p and (before is None or before.is_root))
        require_memory(
            8 * _MATRICES_AT_PEAK * p * min(p, n_rows),
            f"A read-out on {p:,} features",
            "Lower n_hidden, or for a kernel model use solver='low_rank' with a lower max_rank.",
        )
        aged = batch.aging

        def summarise(rows: Rows, start: int) -> Moments | None:
            rows = aged(rows, start)
            return accumulate(features, rows, block_size, as_root) if len(rows) else None

        moments = batch.source.fold(summarise, Moments.merge, "Learning")
        assert moments is not None
        if before is not None:
            moments = before.faded(batch.fade).merge(moments)
        if not np.isfinite(moments.matrix.sum() + moments.mean.sum()):
            raise ValueError("The sums of squares overflow. Rescale the inputs and the targets.")
        tally = (
            batch.tally if self.tally is None else self.tally.faded(batch.fade).merge(batch.tally)
        )
        prior = self.prior
        if prior.least_penalty:
            prior = replace(prior, least_penalty=prior.least_penalty * batch.fade)
        moments = moments if as_root else moments.squared()
        return replace(self, prior=prior, moments=moments, tally=tally)

    def widened(self, n_targets: int) -> Self:
        assert self.moments is not None
        return replace(self, moments=self.moments.widened(self.features.width + n_targets))

    def solve(self, latest: Rows | None) -> LinearPosterior:
        moments, tally = self.moments, self.tally
        assert moments is not None and tally is not None

        def learned() -> tuple[Rows, Array]:
            assert latest is not None
            rows = latest[latest.weights > _NEGLIGIBLE_WEIGHT * latest.weights.mean()].merged()
            return rows, tally.single_weights(rows)

        given = None if latest is None else learned
        return solve_linear(
            self.features, moments, tally.observations, self.prior, self.dtype, given
        )

    @property
    def residual_trace(self) -> float:
        """Mean of k(x, x) - φ·φ over the rows, for a kernel whose diagonal is at most 1."""
        if not isinstance(self.features, InducingFeatures) or self.moments is None:
            return 0.0
        moments, p = self.moments, self.features.width
        matrix = (
            np.sum(moments.matrix[:, :p] ** 2) if moments.is_root else moments.matrix[:p].trace()
        )
        return max(float(1 - matrix / moments.weight - moments.mean[:p] @ moments.mean[:p]), 0.0)


@dataclass(frozen=True)
class RowState:
    """The rows themselves, for a dense solve. It hands over to moments when they cost less."""

    kernel: Kernel
    prior: Prior
    block_size: int
    requested: str = "auto"
    max_rank: int = 2000
    tolerance: float = 1e-4
    n_candidates: int = 4000
    most_dense_rows: int = MOST_DENSE_ROWS
    rows: Rows | None = None

    solver = "dense"
    residual_trace = 0.0

    @property
    def layer(self) -> HiddenUnits:
        return self.kernel.layer

    @property
    def weight(self) -> float:
        return 0.0 if self.rows is None else float(self.rows.weights.sum())

    @property
    def n_distinct(self) -> float:
        return 0.0 if self.rows is None else len(self.rows)

    def most_updates(self, row: Rows) -> int:
        """A row whose inputs are known must join their group, which takes a factorisation."""
        assert self.rows is not None
        return 0 if (self.rows.X == row.X).all(axis=1).any() else _UPDATES_BEFORE_REFRESH

    def learn(self, batch: Batch) -> "RowState | MomentState":
        kept = None if self.rows is None else self.rows.faded(batch.fade)
        n_rows = batch.n_distinct
        if kept is not None:
            kept = kept[kept.weights > 1e-12 * batch.summary.weight / len(batch)]
            n_rows += len(kept) - int(np.isin(batch.sample.keys, kept.keys).sum())
        solver = self._cheapest(n_rows) if self.requested == "auto" else self.requested
        if solver == "dense":
            require_memory(
                8 * _MATRICES_AT_PEAK * n_rows**2,
                f"A dense Gaussian process on {n_rows:,} rows",
                "Use solver='auto' or 'low_rank', whose memory does not grow with the rows.",
            )
            rows = batch.gather()
            return replace(self, rows=(rows if kept is None else kept.joined(rows)).merged())
        state = MomentState(self._features(solver, kept, batch), self.prior, self.block_size)
        if self.rows is not None:
            state = state.learn(Batch.survey(InMemory(self.rows), 0, 1.0))
        return state.learn(batch)

    def _cheapest(self, n_rows: int) -> str:
        exact = self.kernel.exact_features
        if exact and exact.width <= _MOST_EXACT_FEATURES:
            return "dense" if n_rows <= exact.width else "features"
        return "dense" if n_rows <= self.most_dense_rows else "low_rank"

    def _features(self, solver: str, kept: Rows | None, batch: Batch) -> FeatureMap:
        if solver == "features" and (exact := self.kernel.exact_features):
            return exact
        rows = batch.sample if kept is None else kept.joined(batch.sample)
        candidates = thinned(rows.distinct(), self.n_candidates).X
        require_memory(
            8 * 3 * len(candidates) ** 2, f"A basis of rank {self.max_rank:,}", "Lower max_rank."
        )
        # Rows outside the candidates are represented less well, hence the margin.
        return InducingFeatures.select(self.kernel, candidates, self.max_rank, self.tolerance / 30)

    def widened(self, n_targets: int) -> Self:
        assert self.rows is not None
        return replace(self, rows=self.rows.widened(n_targets))

    def solve(self, latest: Rows | None) -> DensePosterior:
        assert self.rows is not None
        return solve_dense(self.kernel, Groups.of(self.rows), self.prior)


TrainingState = MomentState | RowState
