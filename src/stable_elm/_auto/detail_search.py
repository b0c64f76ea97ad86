"""Learning the local experts' scales, and judging whether they help."""

from dataclasses import replace

import numpy as np

from stable_elm._auto.cells import Cells
from stable_elm._auto.kernel import AutoKernel
from stable_elm._auto.local import LocalExperts
from stable_elm._auto.search import ScalePrior, Search
from stable_elm._auto.tuning import Tuned, Tuner
from stable_elm._numerics.arrays import Rows, root_mean_square
from stable_elm._numerics.groups import Groups
from stable_elm._numerics.row_pass import map_rows, strip_rows
from stable_elm._solvers.calibration import WINDOW
from stable_elm._solvers.linear import LinearPosterior
from stable_elm._solvers.read_out import ReadOut

_DENSE_SHARE = 0.5
_PRIOR = ScalePrior(deviation=1.0, freedom=8)
_N_PATCHES, _PATCH_ROWS, _N_STEPS = 10, 300, 15
_ROWS_PER_CENTRE, _CELL_ROWS = 150, 500
_GAIN = 0.99
_LEAST_NOISE = 0.02  # a few patches can miss the close rows that disagree


def with_local_detail(
    read_out: ReadOut, tuner: Tuner, tuned: Tuned, rows: Rows, rng: np.random.Generator
) -> ReadOut:
    """Add local experts if they lower the held-out error."""
    posterior = read_out.posterior
    assert isinstance(posterior, LinearPosterior)
    rows = tuned.warped(rows)
    errors = rows.Y - map_rows(posterior, rows.X, strip_rows(posterior.width))
    residuals = Groups.of(rows.with_targets(errors))
    kernel, penalty = _fine_kernel(tuner, tuned.kernel, residuals, rng)
    n_cells = max(len(residuals.means) // _ROWS_PER_CENTRE, 4)
    cells = Cells.cover(kernel, residuals.means.X, n_cells, _CELL_ROWS, rng)

    scored, learned = rng.permutation(len(rows))[:WINDOW], Groups.of(rows)
    broad = posterior.held_out(rows[scored], learned.observations.weights[scored])
    usual_variance = float(np.median(broad.variance))
    local = LocalExperts.fit(kernel, penalty, residuals.means, cells, usual_variance)
    refined = local.corrected_held_out(broad, rows.X[scored], learned.group_of_member[scored])
    scale = np.sqrt(broad.weights)[:, None]
    before, after = (root_mean_square(scale * (h.targets - h.means)) for h in (broad, refined))
    if after >= _GAIN * before:
        return read_out
    return replace(read_out, solution=posterior, scored=refined, unscored=None, local=local)


def _fine_kernel(
    tuner: Tuner, broad: AutoKernel, residuals: Groups, rng: np.random.Generator
) -> tuple[AutoKernel, float]:
    """A kernel and its penalty, learned on whole neighbourhoods."""
    search = Search(
        tuner.units,
        (_DENSE_SHARE,),
        _PRIOR,
        tuner.is_classes,
        warps_target=False,
        intercept_variance=0.0,
    )
    patches = Cells.cover(broad, residuals.means.X, _N_PATCHES, _PATCH_ROWS, rng).members
    start = search.start(noise_ratio=0.5, sharpness=6.0)
    blocks = [search.block(residuals, patch) for patch in patches]
    theta = search.optimize(start, start, blocks, _N_STEPS)
    noise_ratio = max(search.noise_ratio(theta), _LEAST_NOISE)
    return search.kernel(theta), noise_ratio * float(residuals.means.weights.mean())
