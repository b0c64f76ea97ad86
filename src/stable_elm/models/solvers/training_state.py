"""What a read-out remembers of its rows: their moments, or the rows themselves.

A linear read-out needs only the moments of its p features, whose size is p² however many rows come.
A kernel model needs its N rows, and N³ operations to solve. So it starts with the rows, and hands
over to moments once those are cheaper:

- to exact features, where the kernel has some and the rows outnumber them, as with StaELM;
- otherwise to Nyström features, beyond `MOST_DENSE_ROWS`.

Both states are values. `learn` gives a new one, and `solve` gives its posterior.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.moments import Moments
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.row_pass import accumulate
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.sketch import FORGOTTEN, BottomKSketch
from stable_elm._runtime import compiled
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.threads import blas_threads_for
from stable_elm._runtime.values import cached_property, changed
from stable_elm.data.batch import Batch
from stable_elm.data.sources import InMemory
from stable_elm.models.kernels.base import Kernel
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.layers.feature_map import FeatureMap, HiddenUnits
from stable_elm.models.solvers import eigensystem
from stable_elm.models.solvers.baselines.incremental import solve_incremental
from stable_elm.models.solvers.baselines.pruned import solve_pruned
from stable_elm.models.solvers.baselines.solution import Problem
from stable_elm.models.solvers.baselines.sparse import solve_sparse
from stable_elm.models.solvers.dense import DensePosterior, solve_dense
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.linear import LinearPosterior, solve_linear

MOST_DENSE_ROWS = 3000  # an eigendecomposition of this size takes a few seconds
_MOST_EXACT_FEATURES = 3000  # likewise; StaELM has so many at 77 units
_UPDATES_BEFORE_REFRESH = 100  # so that round-off cannot build up in a factor
FEW_ROWS = 32  # a batch that may update a factorisation
_MOST_RECENT_CELLS = 2**19  # each small batch copies the recent rows
_FAR_FROM_OVERFLOW = 1e100
_NEGLIGIBLE_WEIGHT = 1e-3  # of the mean weight
_FEWEST_PROBED = 100  # rows whose leave-one-out errors may overrule a penalty
_ROWS_PER_CHECK = 128  # asking for the free memory costs more than a small update
_MATRICES_AT_PEAK = 6  # the system, its factors and LAPACK's workspace
_BASELINES = {"incremental": solve_incremental, "pruned": solve_pruned, "sparse": solve_sparse}


@dataclass(frozen=True)
class MomentState:
    """Moments of a frozen feature map: a size that does not grow with the rows.

    Small batches gather in ``recent``, since each addition to the scatter costs O(width²).
    """

    features: FeatureMap
    prior: Prior
    block_size: int
    dtype: str = "float64"
    keeps_root: bool = False
    earlier: Moments | None = None
    sketch: BottomKSketch | None = None
    recent: Moments | None = None
    fade: float = 1.0  # of `earlier`, over the recent rows
    news: Moments | None = None  # the last batch, if it was small

    @cached_property
    def moments(self) -> Moments:
        assert self.earlier is not None
        if self.recent is None:
            return self.earlier
        return self._compact(self.earlier.faded(self.fade).merge(self.recent))

    @cached_property
    def condition_number(self) -> float:
        return eigensystem.condition_number(self.moments, self.width)

    def _compact(self, moments: Moments) -> Moments:
        is_thin = len(moments.matrix) < self.features.width
        return moments if self.keeps_root or is_thin else moments.squared()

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
        earlier = self.earlier.weight * self.fade if self.earlier else 0.0
        return earlier + self.recent.weight if self.recent else earlier

    @property
    def n_distinct(self) -> float:
        return self.sketch.n_distinct if self.sketch is not None else 0.0

    @property
    def width(self) -> int:
        return self.features.width

    @property
    def most_updates(self) -> int:
        """How many small batches a factorisation may take."""
        is_ridge = self.prior.criterion not in _BASELINES
        return max(self.features.width, _UPDATES_BEFORE_REFRESH) if is_ridge else 0

    @property
    def hides_its_errors(self) -> bool:
        """Leverages cannot allow for units that the rows chose, or for a fit through every row."""
        interpolates = (
            self.prior.penalty == 0 and self.width + self.prior.fit_intercept >= self.n_distinct
        )
        return interpolates or self.prior.criterion in ("pruned", "sparse")

    def learn(self, batch: Batch) -> Self:
        """With the old rows faded and the batch's moments merged in."""
        sketch, prior = batch.sketch, self.prior
        if prior.criterion == "pruned" and self.earlier is not None:
            raise ValueError(
                "OP-ELM cannot learn in batches, since it chooses its size from the rows' "
                "leave-one-out errors. Fit it anew, on all the rows."
            )
        if self.sketch is not None:
            sketch = self.sketch.faded(batch.fade).merge(sketch)
        if prior.least_penalty:
            prior = replace(prior, least_penalty=prior.least_penalty * batch.fade)
        if self.earlier is None or len(batch) > FEW_ROWS:
            return self._holding(self._with_many(batch), prior=prior, sketch=sketch, news=None)
        news = self._moments_of(batch, as_root=True)
        recent = self.recent.faded(batch.fade).merge(news) if self.recent else news
        fade = self.fade * batch.fade
        state = changed(self, prior=prior, sketch=sketch, recent=recent, fade=fade, news=news)
        has_room = len(recent.matrix) < min(self.width // 4, _MOST_RECENT_CELLS // self.width)
        size = max(np.abs(news.mean).max(), np.abs(news.matrix).max(initial=0.0), news.weight)
        if has_room and size < _FAR_FROM_OVERFLOW and fade > FORGOTTEN:
            return state
        return state._holding(state.moments)

    def _with_many(self, batch: Batch) -> Moments:
        before = self.earlier and self.moments
        n_rows = batch.n_distinct + (len(before.matrix) if before else 0)
        as_root = self.keeps_root or (n_rows < self.width and (before is None or before.is_root))
        self._require_memory(n_rows)
        moments = self._moments_of(batch, as_root)
        moments = before.faded(batch.fade).merge(moments) if before else moments
        return moments if as_root else moments.squared()

    def _require_memory(self, n_rows: int) -> None:
        require_memory(
            8 * _MATRICES_AT_PEAK * self.width * min(self.width, n_rows),
            f"A read-out on {self.width:,} features",
            "Lower n_hidden, or for a kernel model use solver='low_rank' with a lower max_rank.",
        )

    def _moments_of(self, batch: Batch, as_root: bool) -> Moments:
        if len(batch) == 1:
            return accumulate(self.features, batch.sample, 1, as_root)
        features, block_size, aged = self.features, self.block_size, batch.aging
        if len(batch) > FEW_ROWS:
            features = features.in_precision(self.dtype)
        n_cells = len(batch) * features.width

        def summarise(rows: Rows, start: int) -> Moments | None:
            rows = aged(rows, start)
            with compiled.for_work(n_cells):  # here, since this may run on a worker
                return accumulate(features, rows, block_size, as_root) if len(rows) else None

        moments = batch.source.fold(summarise, Moments.merge, "Learning")
        assert moments is not None
        return moments

    def _holding(self, moments: Moments, **changes: Any) -> Self:
        if not np.isfinite(
            moments.matrix.sum() + moments.mean.sum() + moments.target_squares.sum()
        ):
            raise ValueError("The sums of squares overflow. Rescale the inputs and the targets.")
        if moments.is_root:
            self._require_memory(len(moments.matrix))
        return changed(self, earlier=moments, recent=None, fade=1.0, **changes)

    def with_classes(self, n_targets: int) -> Self:
        return self._holding(self.moments.with_classes(n_targets), news=None)

    def leading(self, n: int) -> Self:
        """With the first n inducing rows alone. Their features do not depend on the later ones."""
        features, whole = self.features, self.moments.squared()
        assert isinstance(features, InducingFeatures)
        kept = np.r_[:n, features.width : len(whole.mean)]
        moments = replace(whole, mean=whole.mean[kept], matrix=whole.matrix[:n, kept])
        basis, whitener = features.basis[:n].copy(), features.whitener[:n, :n].copy()
        return self._holding(moments, features=InducingFeatures(features.kernel, basis, whitener))

    def solve(self, latest: Rows | None) -> LinearPosterior:
        """``latest`` are some of the learned rows, on which a penalty can be checked."""
        moments, sketch = self.moments, self.sketch
        assert sketch is not None

        def learned() -> tuple[Rows, Array]:
            assert latest is not None
            rows = latest[latest.weights > _NEGLIGIBLE_WEIGHT * latest.weights.mean()].merged()
            return rows, sketch.single_weights(rows)

        # A few new rows cannot speak for all the earlier ones.
        is_enough = latest is not None and len(latest) >= min(
            _FEWEST_PROBED, len(sketch.hashes) / 2
        )
        given = learned if is_enough else None
        with blas_threads_for(self.features.width):
            if solve := _BASELINES.get(self.prior.criterion):
                known = self.features, moments, sketch.observations, self.prior, self.dtype
                return solve(Problem(*known, learned))
            return solve_linear(
                self.features, moments, lambda: sketch.observations, self.prior, self.dtype, given
            )

    @property
    def residual_trace(self) -> float:
        """Mean of k(x, x) - φ·φ over the rows, as a share of the kernel's height."""
        if not isinstance(self.features, InducingFeatures) or self.earlier is None:
            return 0.0
        squares = self.earlier.feature_squares * self.fade
        squares += self.recent.feature_squares if self.recent else 0.0
        return max(1 - squares / (self.weight * self.features.kernel.height), 0.0)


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
    dtype: str = "float64"  # of the pass over rows, once it hands over
    news: Rows | None = None  # the last batch, if it was small and its inputs were all new

    most_updates = _UPDATES_BEFORE_REFRESH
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

    @property
    def width(self) -> int:
        return 0 if self.rows is None else len(self.rows)

    def learn(self, batch: Batch) -> "RowState | MomentState":
        """With the batch's rows added, or as moments if the dense solver no longer suits."""
        kept = None if self.rows is None else self.rows.identified().faded(batch.fade)
        n_rows, is_new = batch.n_distinct, False
        if kept is not None:
            least = 1e-12 * batch.summary.weight / len(batch)
            kept = kept if kept.weights.min() > least else kept[kept.weights > least]
            is_new = len(batch) <= FEW_ROWS and _are_new_inputs(batch, kept)
            n_known = 0 if is_new else int(np.isin(batch.sample.keys, kept.keys).sum())
            n_rows += len(kept) - n_known
        solver = self._cheapest(n_rows) if self.requested == "auto" else self.requested
        if solver == "dense":
            if not is_new or n_rows // _ROWS_PER_CHECK > self.width // _ROWS_PER_CHECK:
                require_memory(
                    8 * _MATRICES_AT_PEAK * n_rows**2,
                    f"A dense Gaussian process on {n_rows:,} rows",
                    "Use solver='auto' or 'low_rank', whose memory does not grow with the rows.",
                )
            fresh = batch.gather()
            rows = fresh if kept is None else kept.joined(fresh)
            if is_new:
                return changed(self, rows=rows, news=fresh)
            return changed(self, rows=rows.merged(), news=None)
        state = MomentState(
            self._features(solver, kept, batch), self.prior, self.block_size, self.dtype
        )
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
        candidates = subsample(rows.distinct(), self.n_candidates).X
        require_memory(
            8 * 3 * len(candidates) ** 2, f"A basis of rank {self.max_rank:,}", "Lower max_rank."
        )
        # Rows outside the candidates are represented less well, hence the margin.
        return InducingFeatures.select(self.kernel, candidates, self.max_rank, self.tolerance / 30)

    def with_classes(self, n_targets: int) -> Self:
        assert self.rows is not None
        return replace(self, rows=self.rows.with_classes(n_targets))

    def solve(self, latest: Rows | None) -> DensePosterior:
        assert self.rows is not None
        return solve_dense(self.kernel, Replicates.of(self.rows), self.prior)


def _are_new_inputs(batch: Batch, kept: Rows) -> bool:
    """A row whose inputs are known must join their group, which takes a factorisation."""
    assert batch.sample.hashes is not None and kept.hashes is not None
    of_inputs = batch.sample.hashes[:, :1]
    are_distinct = len(batch) == 1 or len(np.unique(of_inputs)) == len(batch)
    return are_distinct and not np.count_nonzero(of_inputs == kept.hashes[:, 0])


TrainingState = MomentState | RowState
