"""What single precision costs a recording, measured on rows like the training rows."""

import numpy as np

from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.recording import replay, rows_at_once, steps_to
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.records.splits import scale_of
from stable_elm.export.program import Program
from stable_elm.models.fitted import Fitted

_TOLERANCE = 1e-3
_N_ROWS, _N_STEPS = 128, 1000
_SUMMING_IN_ORDER = 3  # C's plain loops lose up to this many times what BLAS does


def check_single_precision(program: Program) -> None:
    fitted, steps = program.fitted, steps_to(program.outputs)
    cells, scale = _typical_cells(fitted), np.ones(1)
    if targets := fitted.screen.targets:
        scale = targets.scaling("standard").scale
    errors = []
    for part in slices(len(cells), rows_at_once(steps)):
        with np.errstate(all="ignore"):
            exact, single = (
                replay(steps, cells[part].astype(precision)) for precision in (float, np.float32)
            )
            errors += [
                np.max(np.abs(single[output] - exact[output]) / scale) for output in program.outputs
            ]
    error = _SUMMING_IN_ORDER * np.max(errors)
    remedy = "Use dtype='float64', or export distill(model, X), whose weights are moderate."
    if not np.isfinite(error):
        raise ValueError(f"This model's numbers pass the range of float32. {remedy}")
    if error > _TOLERANCE:
        unit = "in a probability" if program.is_classes else "standard deviations of the target"
        warn(
            f"In float32 this model errs by up to about {error:.1g} {unit}. {remedy}", ModelWarning
        )


def _typical_cells(fitted: Fitted) -> Array:
    """Stored rows, near which a kernel loses most digits; and rows drawn column by column."""
    seen, rng = fitted.seen, np.random.default_rng(0)
    if fitted.inputs.projection:
        return fitted.inputs.projection.scaling.offset[None]
    drawn = seen.mean + seen.deviation * rng.standard_normal((_N_ROWS, len(seen.mean)))
    stored = rng.permutation(fitted.stored_rows)[:_N_ROWS]
    encoded = np.vstack([np.clip(drawn, seen.low, seen.high), stored])
    return fitted.inputs.decoded(encoded)


def check_single_precision_run(plant: FittedPlant) -> None:
    """A free run on random steps in both precisions, for as long as it stays in range."""
    dynamics, envelope, k = plant.dynamics, plant.envelope, plant.channels.n_outputs
    sizes, rng = (_N_STEPS // 20, dynamics.n_inputs), np.random.default_rng(0)
    inputs = np.repeat(rng.uniform(envelope.low[k:], envelope.high[k:], sizes), 20, axis=0)
    past = plant.tail.u, plant.tail.y
    if len(plant.tail.y) < plant.n_initial:
        at_rest = np.tile(envelope.low, (plant.n_initial, 1))
        past = at_rest[:, k:], at_rest[:, :k]
    output, runs = dynamics.recorded_step[0], []
    steps = steps_to([output])
    for precision in (float, np.float32):
        x, outputs = dynamics.state_after(*past), []
        with np.errstate(all="ignore"):
            for u in inputs:
                x, y = np.split(replay(steps, np.r_[x, u][None].astype(precision))[output][0], [-k])
                outputs.append(y)
        runs.append(np.array(outputs))
    n = max(int(np.cumprod(envelope.holds(runs[0]).all(axis=1)).sum()), 2)
    if not np.isfinite(runs[1][0]).all():
        raise ValueError("This model's numbers pass the range of float32. Use dtype='float64'.")
    if not (error := np.max(abs(runs[1] - runs[0])[:n] / scale_of(runs[0][:n]))) <= _TOLERANCE:
        warn(
            f"In float32 a run of {n:,} steps errs by about {error:.1g} standard deviations of "
            "the output. Use dtype='float64'.",
            ModelWarning,
        )
