"""What single precision costs a recording, measured on rows like the training rows."""

import numpy as np

from stable_elm._model.fitted import Fitted
from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.recording import replay, rows_at_once, steps_to
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.export.program import Program
from stable_elm.narx.series.fitted import Seasonal
from stable_elm.narx.state_space.fitted import Latent

_TOLERANCE = 1e-3
_N_ROWS, _N_STEPS = 128, 5000
_SUMMING_IN_ORDER = 3  # C's plain loops lose up to this many times what BLAS does


def check_single_precision(program: Program) -> None:
    fitted, steps = program.fitted, steps_to(program.outputs)
    cells, scale = _typical_cells(fitted), np.ones(1)
    if targets := fitted.screen.targets:
        scale = targets.scaling("standard").scale
    errors = []
    for part in slices(len(cells), rows_at_once(steps)):
        with np.errstate(all="ignore"):
            exact, single = (replay(steps, cells[part].astype(own)) for own in (float, np.float32))
            errors += [np.max(np.abs(single[own] - exact[own]) / scale) for own in program.outputs]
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
    cells = [
        encoded[:, span][:, : len(levels)].argmax(axis=1) if levels else encoded[:, span.start]
        for span, levels in zip(fitted.inputs.spans, fitted.inputs.levels, strict=True)
    ]
    return np.column_stack(cells)


def check_single_precision_run(plant: Latent) -> None:
    """A free run on random steps, with the matrices rounded and the state jostled by rounding."""
    system, rng = plant.system, np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, (_N_STEPS // 20, plant.channels.n_inputs)), 20, axis=0)
    rounded = system.with_parameters(system.parameters.astype(np.float32).astype(float))
    jostle = np.finfo(np.float32).eps * rng.standard_normal((len(u), len(system.M)))
    x = plant.observer.mean[: system.n_states]
    error = np.max(abs(rounded.run(x, u, jostle)[1] - system.run(x, u)[1]))
    if not error <= _TOLERANCE:
        warn(
            f"In float32 a run of {_N_STEPS:,} steps errs by about {error:.1g} standard deviations "
            "of the output. Use dtype='float64'.",
            ModelWarning,
        )


def check_single_precision_forecast(plant: Seasonal) -> None:
    """Rounding acts as one more noise on each step, of about this size."""
    sizes = abs(plant.comparable(plant.tail.y)).max(axis=0, initial=0)
    rounding = _SUMMING_IN_ORDER * np.finfo(np.float32).eps * sizes
    if (share := np.max(rounding / np.maximum(plant.one_step_deviation, 1e-300))) > 10 * _TOLERANCE:
        warn(
            f"In float32 rounding is about {share:.1g} of this model's own one-step error. Use "
            "dtype='float64'.",
            ModelWarning,
        )
