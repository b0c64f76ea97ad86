"""What a read-out remembers of its rows: their moments, or the rows themselves."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from stable_elm._core.arrays import Array, Rows
from stable_elm._core.features import FeatureMap, InducingFeatures, QuadraticFeatures
from stable_elm._core.groups import Groups
from stable_elm._core.hidden import Units
from stable_elm._core.kernels import CorrelationKernel, Kernel
from stable_elm._core.memory_limits import require_memory
from stable_elm._core.moments import Moments
from stable_elm._core.row_pass import accumulate
from stable_elm._core.sampling import thinned
from stable_elm._core.sources import InMemory
from stable_elm._core.tally import Tally
from stable_elm._readouts.batch import Batch
from stable_elm._readouts.dense import DensePosterior, solve_dense
from stable_elm._readouts.evidence import Prior
from stable_elm._readouts.linear import LinearPosterior, solve_linear

MOST_DENSE_ROWS = 3000
_MOST_EXACT_FEATURES = 3000
_UPDATES_BEFORE_REFRESH = 100
_NEGLIGIBLE_WEIGHT = 1e-3
_MATRICES_AT_PEAK = 6  # the system, its factors and LAPACK's workspace


@dataclass(frozen=True)
class Accumulated:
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
    def layer(self) -> Units:
        return self.kernel.layer if self.kernel else cast(Units, self.features)

    @property
    def solver(self) -> str:
        names = {InducingFeatures: "low_rank", QuadraticFeatures: "features"}
        return names.get(type(self.features), "linear")

    @property
    def weight(self) -> float:
        return self.moments.weight if self.moments else 0.0

    @property
    def n_distinct(self) -> float:
        return self.tally.n_distinct if self.tally is not None else 0.0

    def most_updates(self, row: Rows) -> int:
        """How many single rows, up to this one, a factorisation may take."""
        return max(self.features.width, _UPDATES_BEFORE_REFRESH)

    def absorb(self, batch: Batch) -> Self:
        features, block_size, p = self.features, self.block_size, self.features.width
        before = self.moments
        n_rows = batch.n_distinct + (0 if before is None else len(before.spread))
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
        if not np.isfinite(moments.spread.sum() + moments.mean.sum()):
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
        spread = (
            np.sum(moments.spread[:, :p] ** 2) if moments.is_root else moments.spread[:p].trace()
        )
        return max(float(1 - spread / moments.weight - moments.mean[:p] @ moments.mean[:p]), 0.0)


@dataclass(frozen=True)
class KernelRows:
    """The rows themselves, for a dense solve. It hands over to moments when they cost less."""

    kernel: Kernel
    prior: Prior
    requested: str
    max_rank: int
    tolerance: float
    n_candidates: int
    block_size: int
    most_dense_rows: int = MOST_DENSE_ROWS
    rows: Rows | None = None

    solver = "dense"
    residual_trace = 0.0

    @property
    def layer(self) -> Units:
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

    def absorb(self, batch: Batch) -> "KernelRows | Accumulated":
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
        memory = Accumulated(self._features(solver, kept, batch), self.prior, self.block_size)
        if self.rows is not None:
            memory = memory.absorb(Batch.survey(InMemory(self.rows), 0, 1.0))
        return memory.absorb(batch)

    def _cheapest(self, n_rows: int) -> str:
        if isinstance(self.kernel, CorrelationKernel):
            n_features = QuadraticFeatures(self.kernel).width
            if n_features <= _MOST_EXACT_FEATURES:
                return "dense" if n_rows <= n_features else "features"
        return "dense" if n_rows <= self.most_dense_rows else "low_rank"

    def _features(self, solver: str, kept: Rows | None, batch: Batch) -> FeatureMap:
        if solver == "features":
            assert isinstance(self.kernel, CorrelationKernel)
            return QuadraticFeatures(self.kernel)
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


Memory = Accumulated | KernelRows
