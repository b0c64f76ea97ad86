"""AutoELM's fit for one target, or for one set of classes."""

from dataclasses import dataclass, replace

import numpy as np

from stable_elm._core.arrays import Array, Rows, root_mean_square
from stable_elm._core.auto_kernel import AutoKernel
from stable_elm._core.cells import Cells
from stable_elm._core.groups import Groups
from stable_elm._core.row_pass import map_rows, strip_rows
from stable_elm._core.sampling import thinned
from stable_elm._core.warps import InputWarp
from stable_elm._readouts.auto_head import AutoHead, learned_targets
from stable_elm._readouts.auto_search import ScalePrior, Search, Units
from stable_elm._readouts.auto_tuning import BLOCK_ROWS, PRIOR, Tuned, Tuner, smeared
from stable_elm._readouts.batch import Batch, NoRowsError
from stable_elm._readouts.calibration import WINDOW
from stable_elm._readouts.dense import DensePosterior
from stable_elm._readouts.learner import Learner
from stable_elm._readouts.linear import LinearPosterior
from stable_elm._readouts.local import LocalExperts
from stable_elm._readouts.memory import KernelRows
from stable_elm._readouts.outliers import tuned_without_harm
from stable_elm._readouts.wild_targets import (
    FEWEST_ROWS_TO_JUDGE,
    MOST_SHARE,
    among,
    share_a_cause,
    unexplained,
    without,
    without_real_zeros,
)

MOST_DENSE_ROWS = 2500
_ROWS_FOR_UNITS = 10_000
_ROWS_FOR_LEVELS = 200
_BASIS_TOLERANCE = 1e-6
_MOST_REFUSED_BATCHES = 2

_LOCAL_DENSE_SHARE = 0.5
_LOCAL_PRIOR = ScalePrior(spread=1.0, freedom=8)
_N_PATCHES, _PATCH_ROWS, _LOCAL_STEPS = 10, 300, 15
_ROWS_PER_CENTRE, _CELL_ROWS = 150, 500
_LOCAL_GAIN = 0.99
_LEAST_LOCAL_NOISE = 0.02  # a few patches can miss the close rows that disagree


@dataclass(frozen=True)
class AutoSettings:
    n_dense: int
    n_steps: int
    max_rank: int
    local_detail: bool
    block_size: int
    input_groups: Array
    categories: list[slice]


def fit_auto_head(
    batch: Batch, column: int | None, wild: Rows | None, settings: AutoSettings, seed: int
) -> tuple[AutoHead, Rows]:
    """The head, and the rows that it left out. ``wild`` is None where none may be."""
    rng = np.random.default_rng(seed)
    groups = Groups.of(learned_targets(batch, column, None).sample)
    rows, evidence = groups.members, groups.unweighted()
    X = thinned(Groups.of(evidence).means, _ROWS_FOR_UNITS).X
    units = Units.draw(
        InputWarp.fit(X, batch.summary), X, settings.input_groups, settings.n_dense, rng
    )
    tuner = Tuner(units, column is None, settings.n_steps)
    n_rows, is_aged = batch.n_distinct, batch.forgetting != 1
    is_dense = n_rows <= MOST_DENSE_ROWS
    # Tuning should stay a modest share of the work, which is otherwise linear in the rows.
    n_tuning = n_rows if is_dense else int(np.clip(n_rows // 10, 1400, 2 * BLOCK_ROWS))
    if wild is None or len(groups.means) < FEWEST_ROWS_TO_JUDGE:
        tuned, solved, outliers = tuner.tune(thinned(evidence, n_tuning)), None, rows[:0]
    else:
        tuned, solved, outliers = _tuned_without_outliers(tuner, evidence, wild, n_tuning, is_dense)
    if column is not None and wild is not None and len(outliers):
        is_out = among(rows, outliers)
        outliers = rows[is_out].joined(wild[among(wild, outliers) & ~among(wild, rows)])
        batch, rows = without(batch, column, outliers), rows[~is_out]

    head = AutoHead(Learner(_empty_memory(tuned, settings)), column, tuned.warp, tuned.caution)
    head = head.absorb(batch)
    learner = head.learner
    if is_dense and not is_aged:
        # The tuned noise saves an eigendecomposition. Uneven weights need their own penalty.
        if groups.observations.are_even:
            is_current = solved and np.array_equal(solved.groups.members.weights, rows.weights)
            learner = replace(learner, earlier=solved if is_current else tuned.solve(rows))
    elif (
        settings.local_detail
        and learner.memory.solver != "dense"
        and len(groups.means) > settings.max_rank
        and not is_aged
    ):
        learner = _with_local_detail(learner, tuner, tuned.kernel, _warped(rows, tuned), rng)
    head = replace(head, learner=learner)
    if settings.categories:
        head = head.with_level_spreads(thinned(rows, _ROWS_FOR_LEVELS).X, settings.categories)
    if head.warp:
        head = replace(head, warp=smeared(head.warp, head.held_out))
    return (head.with_outliers(outliers) if len(outliers) else head), outliers


def continue_auto_head(head: AutoHead, batch: Batch, wild: Rows) -> tuple[AutoHead, Rows]:
    """The head with the batch learned, and the rows that it left out."""
    assert head.column is not None
    if len(wild) == 0 or _is_a_new_level(head, batch, wild):
        return head.absorb(batch), wild[:0]
    outliers = unexplained(
        without_real_zeros(wild), float(np.median(head.known_targets)), head.mean
    )
    if len(outliers) == 0:
        return head.absorb(batch), outliers
    try:
        head = head.absorb(without(batch, head.column, outliers))
    except NoRowsError:
        head = replace(head, n_refused=head.n_refused + 1)
    return head.with_outliers(outliers), outliers


def _is_a_new_level(head: AutoHead, batch: Batch, wild: Rows) -> bool:
    """Whether far values are many, keep coming, share a cause, or were learned before."""
    known = head.known_targets
    reach = np.abs(known - np.median(known)).max()
    return bool(
        len(wild) > max(MOST_SHARE * batch.n_distinct, 1)
        or head.n_refused >= _MOST_REFUSED_BATCHES
        or share_a_cause(wild.X, batch.sample.X)
        or np.abs(wild.Y - np.median(known)).max() < 2 * reach
    )


def _empty_memory(tuned: Tuned, settings: AutoSettings) -> KernelRows:
    rank = settings.max_rank
    return KernelRows(
        tuned.kernel,
        PRIOR,
        "auto",
        rank,
        _BASIS_TOLERANCE,
        rank,
        settings.block_size,
        MOST_DENSE_ROWS,
    )


def _tuned_without_outliers(
    tuner: Tuner, rows: Rows, wild: Rows, n_tuning: int, is_dense: bool
) -> tuple[Tuned, DensePosterior | None, Rows]:
    """Among many rows only wild values are left out of the fit; lesser errors average away."""
    wild = without_real_zeros(wild)
    if len(wild) and share_a_cause(wild.X, rows.X):
        wild = wild[:0]
    usual = thinned(rows[~among(rows, wild)], n_tuning)
    tuned = tuner.tune(usual)
    solved = tuned.solve(usual)

    def predict(X: Array) -> Array:
        mean = map_rows(solved.mean, X, 256)
        return tuned.warp.mean(mean) if tuned.warp else mean

    outliers = unexplained(wild, float(np.median(rows.Y)), predict)
    if len(solved.groups.means) > 1:
        clean, is_gross = tuned_without_harm(tuner, usual, tuned, solved)
        if is_gross.any():
            return clean, None, outliers.joined(usual[is_gross]) if is_dense else outliers
    return tuned, solved, outliers


def _warped(rows: Rows, tuned: Tuned) -> Rows:
    return rows.with_targets(tuned.warp(rows.Y)) if tuned.warp else rows


def _with_local_detail(
    learner: Learner, tuner: Tuner, kernel: AutoKernel, rows: Rows, rng: np.random.Generator
) -> Learner:
    """Add local experts, with scales learned on whole neighbourhoods, if they lower the error."""
    posterior = learner.posterior
    residuals = rows.Y - map_rows(posterior.mean, rows.X, strip_rows(posterior.width))
    groups = Groups.of(rows.with_targets(residuals))
    X = groups.means.X
    search = Search(
        tuner.units,
        (_LOCAL_DENSE_SHARE,),
        _LOCAL_PRIOR,
        tuner.is_classes,
        warps_target=False,
        intercept_variance=0.0,
    )
    patches = Cells.cover(kernel, X, _N_PATCHES, _PATCH_ROWS, rng).members
    start = search.start(noise_ratio=0.5, sharpness=6.0)
    theta = search.climb(
        start, start, [search.block(groups, patch) for patch in patches], _LOCAL_STEPS
    )
    fine, penalty = (
        search.kernel(theta),
        max(search.noise_ratio(theta), _LEAST_LOCAL_NOISE) * float(groups.means.weights.mean()),
    )
    cells = Cells.cover(fine, X, max(len(X) // _ROWS_PER_CENTRE, 4), _CELL_ROWS, rng)

    scored = rng.permutation(len(rows))[:WINDOW]
    learned = Groups.of(rows)
    assert isinstance(posterior, LinearPosterior)
    broad = posterior.held_out(rows[scored], learned.observations.weights[scored])
    local = LocalExperts.fit(fine, penalty, groups.means, cells, float(np.median(broad.spread)))
    own = learned.group_of_member[scored]
    refined = local.corrected_held_out(broad, rows.X[scored], own)
    scale = np.sqrt(broad.weights)[:, None]
    before, after = (root_mean_square(scale * (h.targets - h.means)) for h in (broad, refined))
    if after >= _LOCAL_GAIN * before:
        return learner
    return replace(learner, earlier=posterior, scored=refined, unscored=None, local=local)
