"""AutoELM's first fit, stage by stage."""

from dataclasses import fields, replace

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, row_squares
from stable_elm._numerics.fingerprints import fingerprints, row_keys
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sampling import subsample
from stable_elm._runtime import compiled
from stable_elm._runtime.checks import listing
from stable_elm._runtime.threads import own_threads
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.models.auto.curves import CurvePredictor
from stable_elm.models.auto.fit.curves import are_related, leading_components
from stable_elm.models.auto.fit.ensemble import with_ensemble
from stable_elm.models.auto.fit.input_noise import fit_input_noise
from stable_elm.models.auto.fit.input_warp import fit_input_warp
from stable_elm.models.auto.fit.local_experts import with_local_detail
from stable_elm.models.auto.fit.outliers import tuned_without_outliers
from stable_elm.models.auto.fit.random_effects import fit_random_effects
from stable_elm.models.auto.fit.search import FrozenUnits
from stable_elm.models.auto.fit.settings import MOST_DENSE_ROWS, AutoSettings
from stable_elm.models.auto.fit.stack import with_stack
from stable_elm.models.auto.fit.tuning import FEWEST_ROWS_TO_JUDGE, PRIOR, Tuned, Tuner, smeared
from stable_elm.models.auto.model import AutoPredictor, learned_targets
from stable_elm.models.auto.ordinal import OrdinalPredictor
from stable_elm.models.kernels.auto import quickest_precision
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.dense import DensePosterior, inverse_root
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.training_state import MomentState, RowState
from stable_elm.models.terms.late_levels import LateLevels

_ROWS_FOR_UNITS = 10_000
_MOST_NOISE_INPUTS = 60
_ROWS_FOR_BLUR = 400
_ROWS_PER_COLUMN, _FEWEST_TUNING_ROWS, _MOST_TUNING_ROWS = 100, (1100, 1400), 1800
_MOST_OPTIMISM_OF_GROUPS = 0.25
_CANDIDATES_PER_ROW, _MOST_CANDIDATES = 2.5, 3000
_SMALL_RANK, _AS_GOOD = 150, 1.004  # in mean squared error
_STEPS_FOR_RANKS = 30
_BASIS_TOLERANCE = 1e-6


def fit_auto(
    batch: Batch, settings: AutoSettings, seed: int, only: int | None = None
) -> tuple[AutoPredictor, ...]:
    """One predictor for all the classes or for a curve, or one for each regression target."""
    with compiled.for_work(np.inf if batch.n_distinct > MOST_DENSE_ROWS else 0):
        if settings.is_classes:
            return (_fit_classes(batch, settings, seed),)
        if only is not None:
            return (_fit_one(batch, only, settings, seed),)
        if are_related(batch.sample):
            settings = replace(settings, is_curve=True, drop_outliers=False)
            return (_fit_one(batch, None, settings, seed),)
        columns = range(batch.sample.Y.shape[1])
        return tuple(_fit_one(batch, column, settings, seed) for column in columns)


def _fit_classes(batch: Batch, settings: AutoSettings, seed: int) -> AutoPredictor:
    """An order is used unless the classes are clearly told apart better without it."""
    nominal, labels = _fit_one(batch, None, settings, seed), batch.labels
    if not (labels and labels.ranking and labels.width > 2):
        return nominal
    ranks, steps = labels.ranks, settings.n_steps and max(settings.n_steps, _STEPS_FOR_RANKS)
    settings = replace(settings, is_classes=False, is_ranks=True, n_steps=steps)
    fitted = _fit_one(batch.map_targets(lambda Y: Y @ ranks[:, None]), 0, settings, seed)
    ordinal = OrdinalPredictor(
        **{f.name: getattr(fitted, f.name) for f in fields(fitted)}, ranks=ranks
    )
    ordinal, held_out = replace(ordinal, column=None), nominal.held_out
    if not len(held_out.weights):
        return nominal
    chances = np.sum(nominal.link(tuple(range(labels.width)))(held_out.means) * held_out.targets, 1)
    plain = np.average(-np.log(chances + 1e-6), weights=held_out.weights)
    ordered = np.average(ordinal.held_out_losses(), weights=ordinal.held_out.weights)
    return ordinal if ordered < plain else nominal


def _fit_one(batch: Batch, column: int | None, settings: AutoSettings, seed: int) -> AutoPredictor:
    rng = np.random.default_rng(seed)
    groups = Replicates.of(learned_targets(batch, column, None).sample)
    is_dense, is_aged = batch.n_distinct <= MOST_DENSE_ROWS, batch.forgetting != 1

    tuner = _draw_units(batch, groups, settings, rng)
    tuned, solved, outliers = _learn_scales(tuner, groups, batch, settings)
    batch, rows, outliers = _leave_out(outliers, batch, column, groups.members)
    predictor = _learn_every_row(batch, column, tuned, settings)
    if batch.n_groups:  # the refinements would learn the groups, and tell nothing of new ones
        optimism = 1 + min(tuner.n_tuned / batch.n_groups, _MOST_OPTIMISM_OF_GROUPS)
        predictor = replace(
            predictor, interval_inflation=max(optimism, predictor.interval_inflation)
        )
    elif (few := _with_few_runs(predictor, batch, settings)) is not predictor:
        predictor = few
    elif not is_aged:
        read_out, is_text = _smallest(predictor.read_out), _text_columns(rows.X, settings)
        if is_dense and groups.observations.are_even:
            read_out = _with_value_effects(
                _keep_tuned_noise(read_out, tuned, solved, rows), is_text
            )
        if settings.local_detail and _is_blurred(read_out, groups, settings):
            read_out, scored = with_local_detail(read_out, tuner, tuned, rows, is_text, rng)
        else:
            read_out, scored = replace(read_out, solution=read_out.posterior), _scored(read_out)
        predictor = replace(predictor, read_out=read_out)
        if predictor.warp:
            predictor = replace(predictor, warp=smeared(predictor.warp, predictor.held_out))
        if _may_stack(batch, settings):
            predictor = with_stack(predictor, tuned.kernel, rows, scored, settings)
        if column is not None and not settings.is_ranks:
            predictor = _with_input_noise(predictor, scored, tuned, settings)
    return _calibrate(predictor, outliers)


def _draw_units(
    batch: Batch, groups: Replicates, settings: AutoSettings, rng: np.random.Generator
) -> Tuner:
    X = subsample(Replicates.of(groups.unweighted()).means, _ROWS_FOR_UNITS).X
    warp = fit_input_warp(X, batch.summary, settings.plain_columns)
    units = FrozenUnits.draw(warp, X, settings.scale_groups, settings.n_dense, rng)
    is_sample = batch.n_distinct > MOST_DENSE_ROWS
    return Tuner(
        units,
        settings.is_classes,
        settings.n_steps,
        is_sample,
        not (settings.is_curve or settings.is_ranks),
        batch.n_groups > 0,
        settings.block_rows,
    )


def _with_few_runs(predictor: AutoPredictor, batch: Batch, settings: AutoSettings) -> AutoPredictor:
    is_plain = predictor.column is not None and not settings.is_ranks and settings.n_steps > 0
    if not is_plain or batch.forgetting != 1 or batch.has_subjects:
        return predictor
    return with_ensemble(predictor, settings)


def _text_columns(X: Array, settings: AutoSettings) -> Array:
    is_text = np.zeros(X.shape[1], bool)
    for span in settings.token_spans:
        is_text[span] = span.stop - span.start > 1
    return is_text


def _may_stack(batch: Batch, settings: AutoSettings) -> bool:
    """Its folds hold rows and not subjects, so its probabilities would be too sure of new ones."""
    if settings.is_classes:
        return not batch.has_subjects and bool(batch.labels and len(batch.labels.classes) == 1)
    return not settings.is_curve


def _smallest(read_out: ReadOut) -> ReadOut:
    """With its first few inducing rows alone, if they do as well. Size grows as their square."""
    posterior = read_out.posterior
    if not isinstance(posterior, LinearPosterior) or posterior.width <= 2 * _SMALL_RANK:
        return read_out
    freedom = posterior.root.shape[1] - posterior.tuning.penalty * np.sum(posterior.root**2)
    if freedom > 2 * _SMALL_RANK:
        return read_out
    assert isinstance(read_out.state, MomentState)
    small = replace(read_out, state=read_out.state.leading(_SMALL_RANK))
    errors = [
        h.weights @ row_squares(h.targets - h.means) for h in (small.held_out, read_out.held_out)
    ]
    return small if errors[0] < _AS_GOOD * errors[1] else read_out


def _n_tuning_rows(batch: Batch) -> int:
    """Tuning should stay a modest share of the work, which is otherwise linear in the rows."""
    n_rows, least = batch.n_distinct, _ROWS_PER_COLUMN * batch.sample.X.shape[1]
    if n_rows <= MOST_DENSE_ROWS:
        return n_rows
    return int(np.clip(n_rows // 14, np.clip(least, *_FEWEST_TUNING_ROWS), _MOST_TUNING_ROWS))


def _learn_scales(
    tuner: Tuner, groups: Replicates, batch: Batch, settings: AutoSettings
) -> tuple[Tuned, DensePosterior | None, Rows]:
    """The tuning, a solution that came of it, and the gross errors that it showed."""
    evidence, is_dense = groups.unweighted(), batch.n_distinct <= MOST_DENSE_ROWS
    n_tuning = _n_tuning_rows(batch)
    if settings.drop_outliers and len(groups.means) >= FEWEST_ROWS_TO_JUDGE:
        return tuned_without_outliers(tuner, evidence, n_tuning, is_dense)
    rows = subsample(evidence, n_tuning)
    tuned = tuner.tune(leading_components(rows) if settings.is_curve else rows)
    return tuned, None, groups.members[:0]


def _leave_out(
    outliers: Rows, batch: Batch, column: int | None, rows: Rows
) -> tuple[Batch, Rows, Rows]:
    """The batch and its ``rows`` without the outliers, and those with their weights."""
    if column is None or len(outliers) == 0:
        return batch, rows, outliers
    keys = row_keys(fingerprints(outliers.X, outliers.Y))

    def is_outlier(X: Array, Y: Array) -> Array:
        return np.isin(row_keys(fingerprints(X, Y)), keys)

    values = listing((float(f"{value:.6g}") for value in outliers.Y[:, 0]), 4)
    warn(
        f"Left {len(outliers)} rows out of the fit, since their targets lie far from what the "
        f"other rows predict: {values}. If they are real, set drop_outliers=False.",
        DataWarning,
    )
    kept = batch.source.map(lambda part: part[~is_outlier(part.X, part.Y[:, [column]])])
    is_out = is_outlier(rows.X, rows.Y)
    return Batch.survey(kept, len(batch.sample), batch.forgetting), rows[~is_out], rows[is_out]


def _learn_every_row(
    batch: Batch, column: int | None, tuned: Tuned, settings: AutoSettings
) -> AutoPredictor:
    state = RowState(
        tuned.kernel,
        PRIOR,
        settings.block_size,
        max_rank=settings.max_rank,
        tolerance=_BASIS_TOLERANCE,
        n_candidates=max(
            min(int(_CANDIDATES_PER_ROW * settings.max_rank), _MOST_CANDIDATES), settings.max_rank
        ),
        most_dense_rows=MOST_DENSE_ROWS,
        dtype=_precision_of_pass(tuned, batch),
    )
    tuned_share = _n_tuning_rows(batch) / batch.n_distinct
    inflation = 1 + (tuned.interval_inflation - 1) * tuned_share
    kind = CurvePredictor if settings.is_curve else AutoPredictor
    empty = kind(ReadOut(state), column=column, warp=tuned.warp, interval_inflation=inflation)
    late = (LateLevels(*of, np.zeros((0, 1)), np.zeros((0, 0))) for of in settings.numbered)
    return replace(empty.learn(batch), late=tuple(late))


def _precision_of_pass(tuned: Tuned, batch: Batch) -> str:
    """What a rough kernel's inducing rows cannot explain is noise too, and hides round-off."""
    kernel, blur = tuned.kernel, 0.0
    if batch.n_distinct > MOST_DENSE_ROWS:
        with own_threads():  # the two BLAS pools would compete
            gram = kernel.gram(kernel.embed(NUMPY, subsample(batch.sample, _ROWS_FOR_BLUR).X))
            root, _ = inverse_root(gram, np.ones(len(gram)), tuned.noise_ratio)
        blur = float(np.median(1 / row_squares(root)) - tuned.noise_ratio)
    return quickest_precision(kernel.layer.components, tuned.noise_ratio + blur / 4)


def _keep_tuned_noise(
    read_out: ReadOut, tuned: Tuned, solved: DensePosterior | None, rows: Rows
) -> ReadOut:
    """That saves an eigendecomposition. Uneven weights would need a penalty of their own."""
    if not (solved and np.array_equal(solved.groups.members.weights, rows.weights)):
        solved = tuned.solve(rows)
    return replace(read_out, solution=solved)


def _with_value_effects(dense: ReadOut, is_text: Array) -> ReadOut:
    held_out = dense.held_out
    if len(held_out.weights) < FEWEST_ROWS_TO_JUDGE:
        return dense
    residuals = held_out.targets - held_out.means
    return replace(
        dense, effects=fit_random_effects(_scored(dense), held_out.targets, residuals, is_text)
    )


def _scored(read_out: ReadOut) -> Array:
    """The inputs of a first batch's held-out rows."""
    if isinstance(read_out.posterior, DensePosterior):
        return read_out.posterior.groups.members.X
    assert read_out.unscored is not None
    return read_out.unscored.merged().X


def _is_blurred(read_out: ReadOut, groups: Replicates, settings: AutoSettings) -> bool:
    return read_out.state.solver != "dense" and len(groups.means) > settings.max_rank


def _with_input_noise(
    predictor: AutoPredictor, X: Array, tuned: Tuned, settings: AutoSettings
) -> AutoPredictor:
    """Of many inputs, the noise may depend on those that move the hidden layer most."""
    read_out, layer = predictor.read_out, tuned.kernel.layer
    relevance = layer.warp(X).std(axis=0) * np.linalg.norm(layer.components[0].weights, axis=1)
    columns = np.sort(np.argsort(-relevance, kind="stable")[:_MOST_NOISE_INPUTS])
    used = np.arange(X.shape[1]) if settings.plain_columns is None else settings.plain_columns
    groups = settings.scale_groups[np.searchsorted(used[:-1], np.arange(X.shape[1]))]
    if not (fitted := fit_input_noise(read_out.held_out, X, used[columns], groups)):
        return predictor
    read_out = replace(read_out, noise_level=fitted[0])
    read_out = replace(
        read_out, scored=read_out.scored and read_out.with_variance_factor(read_out.scored, X)
    )
    inflation = predictor.interval_inflation * fitted[1]
    return replace(predictor, read_out=read_out, interval_inflation=inflation)


def _calibrate(predictor: AutoPredictor, outliers: Rows) -> AutoPredictor:
    if predictor.warp and not predictor.read_out.stack:
        predictor = replace(predictor, warp=smeared(predictor.warp, predictor.held_out))
    return predictor.with_outliers(outliers) if len(outliers) else predictor
