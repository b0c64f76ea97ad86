"""Learning the local experts' scales, and judging whether they help."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import beats, choose
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.threads import map_threads
from stable_elm._runtime.warnings import own_filters
from stable_elm.models.auto.criteria import squared_error, squared_error_of_zero
from stable_elm.models.auto.draft import Draft
from stable_elm.models.auto.search import ScalePrior, ScaleSearch
from stable_elm.models.auto.tuning import Tuner
from stable_elm.models.calibration.held_out import squared_errors
from stable_elm.models.kernels.auto import AutoKernel, quickest_precision
from stable_elm.models.terms.local_experts import Cells, LocalExperts

_DENSE_SHARE = 0.5
_PRIOR = ScalePrior(deviation=1.0, freedom=8)
_N_PATCHES, _PATCH_ROWS, _N_STEPS = 10, 224, (14, 28)
_ROWS_PER_CENTRE, _CELL_ROWS = 150, 400
_N_FOLDS = 4
_MARGIN = 0.99  # the experts hold every row, which a smaller gain is not worth
_MARGIN_ON_PATCHES = 0.98  # which were tuned on, and so flatter
_STRIP_ROWS = 256
# A few patches can miss the close rows that disagree, and so find too little noise. With much
# noise the experts say nothing, and the search has no slope left to follow.
_NOISE_LIMITS = 0.02, 0.25
_AXES = 32
_ROWS_FOR_AXES = 1000
_LLOYD_STEPS = 4


def with_local_experts(
    draft: Draft, tuner: Tuner, broad: AutoKernel, rng: np.random.Generator
) -> Draft:
    residuals = Replicates.of(draft.rows.with_targets(draft.residuals))
    if not (fine := _fine_kernel(tuner, broad, residuals, rng)):
        return draft
    (kernel, noise_ratio), means = fine, residuals.means
    quick = kernel.in_precision(quickest_precision(kernel.layer.components, noise_ratio))
    embedded = map_rows(partial(quick.embed, NUMPY), means.X, _STRIP_ROWS)
    cells = covering_cells(
        kernel, embedded, max(len(means) // _ROWS_PER_CENTRE, 4), _CELL_ROWS, rng
    )
    penalty, usual = noise_ratio * float(means.weights.mean()), np.median(draft.held_out.variance)
    local = LocalExperts(quick, penalty, means, cells, np.empty(0), float(usual))
    # The rows are sorted by their inputs, as the replicates are.
    X = draft.rows.X
    firsts = np.flatnonzero(np.r_[True, (X[1:] != X[:-1]).any(axis=1)])
    at, folds = np.searchsorted(firsts, draft.folds.scored, "right") - 1, None
    if draft.folds.groups is not None:
        folds = draft.folds.numbers(_N_FOLDS)[firsts]
    coef, blend = local.solved(embedded, at, folds)
    local = replace(local, kernel=kernel, coef=coef)
    richer = draft.with_term(local, local.with_blend(draft.held_out, blend))
    losses = squared_errors(draft.held_out, richer.held_out)
    return choose([draft, richer], losses, draft.held_out.counts(), margin=_MARGIN)


def _fine_kernel(
    tuner: Tuner, broad: AutoKernel, residuals: Replicates, rng: np.random.Generator
) -> tuple[AutoKernel, float] | None:
    """A kernel and its noise ratio, learned on whole neighbourhoods; None if they gain nothing.

    Residuals are no sample of any one kernel, and their evidence swings with the patches drawn.
    """
    search = ScaleSearch(
        tuner.units,
        (_DENSE_SHARE,),
        _PRIOR,
        tuner.is_classes,
        warps_target=False,
        intercept_variance=0.0,
        criterion=squared_error,
        noise_limits=_NOISE_LIMITS,
    )
    start = search.start(noise_ratio=0.2, sharpness=30.0)
    embed = partial(broad.in_precision("float32").embed, NUMPY)
    embedded = map_rows(embed, residuals.means.X, _STRIP_ROWS)
    patches = covering_cells(broad, embedded, _N_PATCHES, _PATCH_ROWS, rng).members
    blocks = [search.block(residuals, patch) for patch in patches]
    n_steps = int(np.clip(tuner.units.n_groups, *_N_STEPS))
    theta = search.optimize(start, start, blocks, n_steps, stops_early=True)
    gains = map_threads(
        lambda block: squared_error_of_zero(block) - search.misfit(theta, block)[0], blocks
    )
    counts = np.array([block.count for block in blocks])
    left = np.exp(-2 * np.array(gains) / counts)  # of each patch's squared residuals
    if not beats(left, np.ones(len(left)), counts, margin=_MARGIN_ON_PATCHES, standard_errors=0):
        return None
    return search.kernel(theta), search.noise_ratio(theta)


def covering_cells(
    kernel: AutoKernel, embedded: Array, n_cells: int, size: int, rng: np.random.Generator
) -> Cells:
    """Centres by a few steps of k-means."""
    from scipy.cluster.vq import kmeans2

    stretch = np.concatenate(
        [np.full(c.width, c.sharpness * np.sqrt(c.variance)) for c in kernel.layer.components]
    )
    some = embedded[rng.permutation(len(embedded))[:_ROWS_FOR_AXES]] * stretch
    some -= some.mean(axis=0)
    axes = stretch[:, None] * np.linalg.eigh(some.T @ some)[1][:, : -_AXES - 1 : -1]
    points = embedded @ axes.astype(embedded.dtype)
    with own_filters():  # a centre with no rows stays where it is
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        starts = points[rng.permutation(len(points))[:n_cells]]
        centres = kmeans2(points, starts, _LLOYD_STEPS, minit="matrix")[0]
    size, lengths = min(size, len(points)), row_squares(points)

    def neighbours(centre: Array) -> Array:
        return np.sort(np.argpartition(lengths - 2 * (points @ centre), size - 1)[:size])

    members = np.array(map_threads(neighbours, list(centres)), dtype=np.int32)
    return Cells(axes, centres.astype(float), members)
