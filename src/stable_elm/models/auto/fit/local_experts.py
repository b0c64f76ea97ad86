"""Learning the local experts' scales, and judging whether they help."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, root_mean_square, row_squares
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.threads import map_threads
from stable_elm._runtime.warnings import own_filters
from stable_elm.models.auto.fit.criteria import squared_error, squared_error_of_zero
from stable_elm.models.auto.fit.intraclass import telling_groups
from stable_elm.models.auto.fit.random_effects import fit_random_effects
from stable_elm.models.auto.fit.search import ScalePrior, ScaleSearch
from stable_elm.models.auto.fit.tuning import Tuned, Tuner
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.kernels.auto import AutoKernel, quickest_precision
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.terms.local_experts import Cells, LocalExperts

_DENSE_SHARE = 0.5
_PRIOR = ScalePrior(deviation=1.0, freedom=8)
_N_PATCHES, _PATCH_ROWS, _N_STEPS = 10, 224, (14, 28)
_ROWS_PER_CENTRE, _CELL_ROWS = 150, 400
_GAIN, _GAIN_ON_PATCHES = 0.995, 0.98  # the patches were tuned on, and so flatter
_STRIP_ROWS = 256
# A few patches can miss the close rows that disagree, and so find too little noise. With much
# noise the experts say nothing, and the search has no slope left to follow.
_NOISE_LIMITS = 0.02, 0.25
_AXES = 32
_ROWS_FOR_AXES = 1000
_LLOYD_STEPS = 4


def with_local_detail(
    read_out: ReadOut,
    tuner: Tuner,
    tuned: Tuned,
    rows: Rows,
    is_text: Array,
    rng: np.random.Generator,
) -> tuple[ReadOut, Array]:
    """With value effects and local experts, if they help; and the inputs of the scored rows."""
    posterior = read_out.posterior
    assert isinstance(posterior, LinearPosterior)
    assert isinstance(posterior.features, InducingFeatures)
    rows = tuned.warped(rows)
    quick = posterior.in_precision(read_out.state.dtype)
    coef, intercept = posterior.features.with_mixing(posterior.coef), posterior.intercept
    means = map_rows(
        lambda X: quick.features.before_mixing(NUMPY, X) @ coef + intercept, rows.X, _STRIP_ROWS
    )
    learned = Replicates.of(rows)
    effects = (
        fit_random_effects(rows.X, rows.Y, rows.Y - means, is_text)
        if learned.observations.are_even
        else None
    )
    if effects:
        means = means + effects.unseen(rows.X, rows.Y)[:, 1:]
    scored = _typical(rows, posterior.features.basis, rng)
    broad = quick.held_out(rows[scored], learned.observations.weights[scored])
    if effects:
        broad, effects = effects.corrected_held_out(broad, rows.X[scored]), effects.without_rows()
    read_out = replace(read_out, solution=posterior, scored=broad, unscored=None, effects=effects)

    residuals = Replicates.of(rows.with_targets(rows.Y - means))
    if fine := _fine_kernel(tuner, tuned.kernel, residuals, rng):
        local, refined = _experts(
            *fine, residuals.means, broad, learned.group_of_member[scored], rng
        )
        scale = np.sqrt(broad.weights)[:, None]
        before, after = (root_mean_square(scale * (h.targets - h.means)) for h in (broad, refined))
        if after < _GAIN * before:
            read_out = replace(read_out, scored=refined, local=local)
    return read_out, rows.X[scored]


def _experts(
    kernel: AutoKernel,
    noise_ratio: float,
    residuals: Rows,
    broad: HeldOut,
    scored: Array,
    rng: np.random.Generator,
) -> tuple[LocalExperts, HeldOut]:
    """And ``broad`` as they refine it. Its rows are at the ``scored`` residuals."""
    penalty = noise_ratio * float(residuals.weights.mean())
    quick = kernel.in_precision(quickest_precision(kernel.layer.components, noise_ratio))
    embedded = map_rows(partial(quick.embed, NUMPY), residuals.X, _STRIP_ROWS)
    cells = covering_cells(
        kernel, embedded, max(len(embedded) // _ROWS_PER_CENTRE, 4), _CELL_ROWS, rng
    )
    usual_variance = float(np.median(broad.variance))
    local = LocalExperts(quick, penalty, residuals, cells, np.empty(0), usual_variance)
    coef, blend = local.solved(embedded, scored)
    local = replace(local, kernel=kernel, coef=coef)
    return local, local.with_blend(broad, blend)


def _typical(rows: Rows, basis: Array, rng: np.random.Generator) -> Array:
    """Positions of rows to score. An inducing row, when left out, fares worse than a new row."""
    order = rng.permutation(len(rows))
    is_inducing = np.isin(input_keys(rows.X)[order], input_keys(basis))
    return order[~is_inducing if 2 * is_inducing.sum() < len(rows) else slice(None)][:WINDOW]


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
    geometry = broad
    if telling := telling_groups(tuner.units.warp.narrowed(residuals.means), tuner.units.groups):
        # The search alone would miss inputs that tell only together.
        start = search.favouring(start, telling)
        geometry = search.kernel(start, on_trial_directions=True)
    embed = partial(geometry.in_precision("float32").embed, NUMPY)
    embedded = map_rows(embed, residuals.means.X, _STRIP_ROWS)
    patches = covering_cells(geometry, embedded, _N_PATCHES, _PATCH_ROWS, rng).members
    blocks = [search.block(residuals, patch) for patch in patches]
    n_steps = int(np.clip(tuner.units.n_groups, *_N_STEPS))
    theta = search.optimize(start, start, blocks, n_steps, stops_early=True)
    gains = map_threads(
        lambda block: squared_error_of_zero(block) - search.misfit(theta, block)[0], blocks
    )
    if sum(gains) < -np.log(_GAIN_ON_PATCHES) * sum(block.count for block in blocks):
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
