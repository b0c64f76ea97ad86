"""AutoELM's first fit, stage by stage.

The kernel's scales are tuned, and a base learns every row. Then each term is fitted and judged on
the same folds, which keep groups whole and count the rows' weights. So no option rules a term out.
"""

from dataclasses import replace

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import choose
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sampling import subsample
from stable_elm._runtime import compiled
from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.data.outliers.univariate import REMEDY
from stable_elm.models.auto.bases import SMALL_RANK, Bases
from stable_elm.models.auto.curves import are_related, leading_components
from stable_elm.models.auto.draft import Draft
from stable_elm.models.auto.input_noise import fit_input_noise
from stable_elm.models.auto.input_warp import fit_input_warp
from stable_elm.models.auto.local_experts import with_local_experts
from stable_elm.models.auto.outliers import tuned_without_outliers
from stable_elm.models.auto.search import FrozenUnits
from stable_elm.models.auto.settings import MOST_DENSE_ROWS, AutoSettings
from stable_elm.models.auto.stack import FEWEST_ROWS, Stacker
from stable_elm.models.auto.tuning import FEWEST_ROWS_TO_JUDGE, Tuned, Tuner, smeared
from stable_elm.models.calibration.calibration import Calibration, ClassColumns
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.calibration.temperature import LINK_OFFSET
from stable_elm.models.kernels.auto import AutoKernel
from stable_elm.models.outputs.base import OneTarget, Output
from stable_elm.models.outputs.curve import Curve
from stable_elm.models.outputs.ordinal import Ordinal
from stable_elm.models.predictor import Predictor
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.dense import DensePosterior
from stable_elm.models.terms.base import keys_of, looked_up
from stable_elm.models.terms.random_effect import RandomEffect
from stable_elm.models.terms.stack import LEAST_CHANCE

_ROWS_FOR_UNITS = 10_000
_MOST_NOISE_INPUTS, _NOISE_FOLDS = 60, 3
_ROWS_PER_COLUMN, _FEWEST_TUNING_ROWS, _MOST_TUNING_ROWS = 100, (1100, 1400), 1800
_MOST_OPTIMISM = 0.25
_FEWEST_RESIDUALS = 10
_STEPS_FOR_RANKS = 30


def fit_auto(
    batch: Batch, settings: AutoSettings, seed: int, only: int | None = None
) -> tuple[Predictor, ...]:
    """One predictor for all the classes or for a curve, or one for each regression target."""
    with compiled.for_work(np.inf if batch.n_distinct > MOST_DENSE_ROWS else 0):
        if settings.is_classes:
            return (_fit_classes(batch, settings, seed),)
        if only is None and are_related(batch.sample):
            return (_fit_one(batch, Curve(), replace(settings, drop_outliers=False), seed)[0],)
        columns = range(batch.sample.Y.shape[1]) if only is None else [only]
        return tuple(_fit_one(batch, OneTarget(j), settings, seed)[0] for j in columns)


def _fit_classes(batch: Batch, settings: AutoSettings, seed: int) -> Predictor:
    """An order is used unless the classes are clearly told apart better without it."""
    (nominal, scored), labels = _fit_one(batch, Output(), settings, seed), batch.labels
    if not (labels and labels.ranking and labels.width > 2 and len(scored)):
        return nominal
    steps = settings.n_steps and max(settings.n_steps, _STEPS_FOR_RANKS)
    settings = replace(settings, is_classes=False, n_steps=steps)
    ordinal, ranked = _fit_one(batch, Ordinal(labels.ranks), settings, seed)
    assert isinstance(ordinal.output, Ordinal)
    held_out = nominal.held_out
    chances = np.sum(nominal.link(tuple(range(labels.width)))(held_out.means) * held_out.targets, 1)
    keys = keys_of(scored, held_out.targets @ labels.ranks[:, None])
    is_shared, at = looked_up(keys, keys_of(ranked, ordinal.held_out.targets.round()))
    losses = ordinal.output.log_losses(ordinal.held_out)[at], -np.log(chances + 1e-6)[is_shared]
    return choose([ordinal, nominal], losses, held_out.counts()[is_shared])


def _fit_one(
    batch: Batch, output: Output, settings: AutoSettings, seed: int
) -> tuple[Predictor, Array]:
    """With the inputs of its held-out rows."""
    rng, grouped = np.random.default_rng(seed), batch.grouped
    # A column that names subjects stays an input, and a regression may be asked about known ones.
    sources = ("stated", "named") if batch.labels else ("stated",)
    grouped = grouped if grouped and grouped.source in sources else None
    replicates = Replicates.of(batch.sample.with_targets(output.learned(batch.sample.Y)))
    tuner = _tuner(batch, replicates, output, settings, bool(grouped), rng)
    tuned, solved, outliers = _learn_scales(tuner, replicates, batch, output, settings)
    batch, outliers = _leave_out(outliers, batch, output, replicates.members)
    output = replace(output, warp=tuned.warp)

    bases = Bases(batch.map_targets(output.learned), tuned, settings)
    draft = bases.first(output, solved, grouped)
    if output.warp:
        output = replace(output, warp=smeared(output.warp, draft.held_out))
    judged = Output() if isinstance(output, Ordinal) else output  # by the error of the ranks
    stacker = Stacker(draft, tuned.kernel, judged, _classes(batch, settings), settings)
    if len(draft.folds.scored) >= FEWEST_ROWS and np.ptp(draft.rows.Y, axis=0).any():
        draft = stacker.best(lambda stack: bases.again(stacker.plain, stack))
    if settings.local_detail and not draft.is_dense and len(replicates.means) > settings.max_rank:
        detailed = with_local_experts(draft, tuner, tuned.kernel, rng)
        draft = (
            stacker.weighed(detailed).draft if detailed is not draft and draft.stack else detailed
        )
    if draft.stack and draft.stack.share == 1:
        stack = draft.stack if settings.is_classes else stacker.carrying(draft.stack, 1.0)
        draft = bases.under_linear_model(stacker.plain, stack)

    # As in Akaike's criterion, each tuned number flatters the errors by about 1 / n.
    n_tuning = _n_tuning_rows(batch)
    n_cases = grouped.n_groups if grouped else n_tuning * replicates.counts.mean()
    flattery = min(tuner.n_tuned / n_cases, _MOST_OPTIMISM) * (
        1 if grouped else n_tuning / batch.n_distinct
    )
    predictor = _finished(draft, output, flattery, tuned.kernel, settings)
    return _with_outliers(predictor, outliers), draft.X


def _classes(batch: Batch, settings: AutoSettings) -> tuple[ClassColumns, ...]:
    return batch.labels.columns if batch.labels and settings.is_classes else ()


def _tuner(
    batch: Batch,
    replicates: Replicates,
    output: Output,
    settings: AutoSettings,
    is_grouped: bool,
    rng: np.random.Generator,
) -> Tuner:
    X = subsample(Replicates.of(replicates.unweighted()).means, _ROWS_FOR_UNITS).X
    warp = fit_input_warp(X, batch.summary, settings.plain_columns, settings.log_columns)
    units = FrozenUnits.draw(warp, X, settings.scale_groups, settings.n_dense, rng)
    return Tuner(
        units,
        settings.is_classes,
        settings.n_steps,
        is_sample=batch.n_distinct > MOST_DENSE_ROWS,
        may_warp=isinstance(output, OneTarget),
        is_grouped=is_grouped,
        block_rows=settings.block_rows,
    )


def _n_tuning_rows(batch: Batch) -> int:
    """Tuning should stay a modest share of the work, which is otherwise linear in the rows."""
    n_rows, least = batch.n_distinct, _ROWS_PER_COLUMN * batch.sample.X.shape[1]
    if n_rows <= MOST_DENSE_ROWS:
        return n_rows
    return int(np.clip(n_rows // 14, np.clip(least, *_FEWEST_TUNING_ROWS), _MOST_TUNING_ROWS))


def _learn_scales(
    tuner: Tuner, replicates: Replicates, batch: Batch, output: Output, settings: AutoSettings
) -> tuple[Tuned, DensePosterior | None, Rows]:
    """The tuning, a solution that came of it, and the gross errors that it showed."""
    evidence, n_tuning = replicates.unweighted(), _n_tuning_rows(batch)
    if settings.drop_outliers and len(replicates.means) >= FEWEST_ROWS_TO_JUDGE:
        return tuned_without_outliers(tuner, evidence, n_tuning, not tuner.is_sample)
    rows = subsample(evidence, n_tuning)
    tuned = tuner.tune(leading_components(rows) if isinstance(output, Curve) else rows)
    return tuned, None, rows[:0]


def _leave_out(outliers: Rows, batch: Batch, output: Output, rows: Rows) -> tuple[Batch, Rows]:
    """The batch without the outliers, and those with their weights."""
    if len(outliers) == 0:
        return batch, outliers
    values = listing((float(f"{value:.6g}") for value in outliers.Y[:, 0]), 4)
    warn(
        f"Left {len(outliers)} rows out of the fit, since their targets lie far from what the "
        f"other rows predict: {values}. {REMEDY}",
        DataWarning,
    )
    keys = keys_of(outliers.X, outliers.Y)
    kept = batch.source.map(
        lambda part: part[~np.isin(keys_of(part.X, output.learned(part.Y)), keys)]
    )
    surveyed = Batch.survey(kept, len(batch.sample), batch.forgetting)
    return replace(surveyed, grouped=batch.grouped), rows[np.isin(keys_of(rows.X, rows.Y), keys)]


def _finished(
    draft: Draft, output: Output, flattery: float, kernel: AutoKernel, settings: AutoSettings
) -> Predictor:
    """With the stack as its last term, a model of the noise, and its calibration."""
    read_out, held_out, stack, optimism = draft.read_out, draft.stacked, draft.stack, 1 + flattery
    if stack:
        # A share that was chosen on few rows gives way to the kernel as more rows come.
        is_provisional = len(draft.rows) <= 2 * SMALL_RANK and not stack.model.design.tokens
        stack = replace(stack, weight=read_out.state.weight if is_provisional else None)
        read_out = replace(read_out, terms=(*read_out.terms, stack))
        optimism = 1 + flattery * (1 - stack.share / 2)
    if isinstance(output, OneTarget) and not read_out.ensemble:
        read_out, factor = _with_input_noise(read_out, draft, kernel, settings)
        held_out, optimism = read_out.with_variance_factor(held_out, draft.X), optimism * factor
    if not draft.is_dense:
        terms = tuple(term.without_rows() for term in read_out.terms)
        read_out = replace(read_out, terms=terms, scored=held_out, unscored=None)
    read_out = replace(
        read_out,
        solution=draft.read_out.posterior,
        by_group=None if draft.folds.groups is None else held_out,
    )
    offset = LEAST_CHANCE if stack and stack.links else LINK_OFFSET  # its scores are probabilities
    late = tuple(
        RandomEffect.of_late_levels(*numbers, draft.rows.Y.shape[1], settings.is_classes)
        for numbers in settings.numbered
    )
    calibration = Calibration(optimism, _FEWEST_RESIDUALS, link_offset=offset)
    predictor = Predictor(read_out, output, calibration, late)
    return replace(predictor, output=predictor.fitted_output)


def _with_input_noise(
    read_out: ReadOut, draft: Draft, kernel: AutoKernel, settings: AutoSettings
) -> tuple[ReadOut, float]:
    """With its optimism. The noise may depend on the inputs that move the hidden layer most."""
    X, layer = draft.X, kernel.layer
    if not len(X):
        return read_out, 1.0
    relevance = layer.warp(X).std(axis=0) * np.linalg.norm(layer.components[0].weights, axis=1)
    columns = np.sort(np.argsort(-relevance, kind="stable")[:_MOST_NOISE_INPUTS])
    used = np.arange(X.shape[1]) if settings.plain_columns is None else settings.plain_columns
    groups = settings.scale_groups[np.searchsorted(used[:-1], np.arange(X.shape[1]))]
    folds = draft.folds.numbers(_NOISE_FOLDS)[draft.folds.scored]
    noise, optimism = fit_input_noise(draft.stacked, X, used[columns], groups, folds) or (None, 1.0)
    return replace(read_out, noise_level=noise), optimism


def _with_outliers(predictor: Predictor, rows: Rows) -> Predictor:
    """Rows that were left out of the fit still count when intervals are sized."""
    if not len(rows):
        return predictor
    read_out, warp = predictor.read_out, predictor.output.warp
    mean, variance = predictor.mean_and_variance(NUMPY, rows.X)
    share = min(float(read_out.held_out.weights.sum()) / read_out.state.weight, 1)
    targets, shares = warp(rows.Y) if warp else rows.Y, np.full(len(rows), share)
    scored = HeldOut(targets, mean, variance[:, 0], rows.weights * share, shares)
    outliers = read_out.with_variance_factor(scored, rows.X)
    return replace(predictor, calibration=replace(predictor.calibration, outliers=outliers))
