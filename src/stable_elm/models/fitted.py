"""All that a regressor or a classifier has learned, and the one definition of each answer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import EPSILON, Array, pad_columns, slices
from stable_elm._numerics.gradients import jacobian
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.recording import Node, Recorder
from stable_elm._numerics.sampling import shuffled_columns
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.state import Settings
from stable_elm._runtime.values import cached_property, changed
from stable_elm.data.dataset import Schema
from stable_elm.data.domain.known_range import KnownRange, OutsideRule
from stable_elm.data.domain.profile import InputProfile
from stable_elm.data.domain.synthetic import synthetic_rows
from stable_elm.data.targets import RARE_SHARE, Labels
from stable_elm.io.sparse import WIDEST_EXPANDED
from stable_elm.models.bounds import Bounds
from stable_elm.models.calibration.bias_filter import BiasFilter
from stable_elm.models.calibration.drift import Drift
from stable_elm.models.calibration.extrapolation import ExtrapolationRule, ExtrapolationVariance
from stable_elm.models.calibration.quantile_table import QuantileTable
from stable_elm.models.joint import coverage_of_each, half_widths_of_all, mixing
from stable_elm.models.layers.layer import Layer
from stable_elm.models.one_row import MOST_COLUMNS, OneRow, one_row
from stable_elm.models.predictor import Predictor
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.training_state import RowState


class Answer(Protocol):
    """Of encoded rows. The ``cells`` that they were encoded from also show the filled blanks."""

    def __call__(self, ops: Ops, x: Value, cells: Value = None, /) -> tuple[Value, ...]: ...


_FEWEST_TYPICAL_ROWS = 100
_ROWS_FOR_IMPORTANCES = 300


@dataclass(frozen=True, kw_only=True)
class Fitted(Schema):
    """Its answers take encoded rows."""

    frozen_on: ColumnSummary
    predictors: tuple[Predictor, ...]  # one for all targets, or one for each
    settings: Settings
    profile: InputProfile
    remembered: ColumnSummary | None = None  # `seen`, as forgetting has left it
    outside_rule: OutsideRule = field(default_factory=OutsideRule)
    file_columns: tuple[str, ...] | None = None  # of the training file, to read one with no header
    file_styles: tuple[str, ...] = ()  # of its numbers and dates
    bounds: Bounds | None = None
    mixing_across: Array | None = None  # of the errors, where each target has its own predictor
    level: BiasFilter | None = None  # from updates of the offset alone
    pending: Array | None = None  # the cells of the training file's rows that had no result yet
    unfamiliar_rule: ExtrapolationRule | None = None
    drift: Drift | None = None

    @cached_property
    def known_range(self) -> KnownRange:
        return KnownRange.of(self.inputs, self.seen, self.remembered, self.outside_rule)

    @cached_property
    def _unfamiliar(self) -> ExtrapolationVariance | None:
        if (rule := self.unfamiliar_rule) is None or self.inputs.n_columns > WIDEST_EXPANDED:
            return None

        def rows() -> Array:
            known = self.typical_rows
            return known if len(known) else synthetic_rows(self.inputs, self.seen, rule.n_rows)

        def noise() -> Array:
            return self.deviation(self.seen.mean[None])[0] * (self.screen.targets is not None)

        targets = self.screen.targets
        spread = targets.deviation if targets else np.full(self.targets.width, 0.5)
        return ExtrapolationVariance(self.known_range, rule, rows, self.mean, spread, noise)

    @cached_property
    def uncalibrated(self) -> Self:
        """With the posterior's own spread at every row."""
        return changed(self, unfamiliar_rule=None, drift=None)

    def further_deviation(self, ops: Ops, x: Value, cells: Value = None) -> Value | None:
        """What unfamiliar rows add to the error; None if there is nothing."""
        further: Value = self._unfamiliar and self._unfamiliar.deviation(ops, x, cells)
        is_widened = further is not None and self.drift and self.screen.targets
        return further * self.drift_factors(ops, x) if is_widened else further

    def drift_factors(self, ops: Ops, x: Value, part: slice = slice(None)) -> Value:
        """By which the errors grow at these rows, for the targets or outputs in ``part``."""
        return self.drift.evaluate(ops, x, self.seen)[:, part] if self.drift else 1.0

    @property
    def stored_rows(self) -> Array:
        """The encoded training rows that a kernel compares with; none for other features."""
        state = self.predictors[0].read_out.state
        if isinstance(state, RowState):
            assert state.rows is not None
            return state.rows.X
        return getattr(state.features, "basis", np.empty((0, len(self.seen.mean))))

    @property
    def typical_rows(self) -> Array:
        """Those, or a fair sample instead of inducing rows, which favour the unusual."""
        is_dense = isinstance(self.predictors[0].read_out.state, RowState)
        if is_dense or len(self.profile.rows) < _FEWEST_TYPICAL_ROWS:
            return self.stored_rows
        return self.profile.rows

    def importances_on(self, X: Array, spans: list[Any] | None = None) -> Array:
        """Of each column, or of each of ``spans``: the encoded columns to shuffle together."""
        is_classes = isinstance(self.targets, Labels)
        return _permutation_importances(self.mean, X, spans or self.inputs.spans, is_classes)

    @cached_property
    def importances(self) -> Array:
        """Kept, since a notebook reads every fitted attribute each time it shows a model."""
        X = self.typical_rows
        rows = np.random.default_rng(0).permutation(len(X))[:_ROWS_FOR_IMPORTANCES]
        return self.importances_on(X[rows])

    def as_read_from_file(self, columns: tuple[str, ...] | None, styles: Iterable[str]) -> Self:
        """Loaded in Python, a file's one target should give flat predictions."""
        targets = self.targets
        if not isinstance(targets, Labels):
            targets = replace(targets, is_flat=targets.width == 1)
        styles, inputs = tuple(sorted(styles)), self.inputs
        if inputs.encoding:
            inputs = inputs.with_codes(code.in_style(styles) for code in inputs.encoding.columns)
        return replace(
            self, inputs=inputs, targets=targets, file_columns=columns, file_styles=styles
        )

    def without_spare_rows(self) -> Self:
        """Once a model has left the dense solver, its sample may hold only its inducing rows."""
        if isinstance(self.predictors[0].read_out.state, RowState):
            return self
        return replace(self, profile=self.profile.within(self.stored_rows, self.frozen_on))

    def finalise_scores(self) -> Self:
        return replace(
            self, predictors=tuple(predictor.finalise_scores() for predictor in self.predictors)
        )

    def for_saving(self) -> Self:
        """With no work put off, as a model file holds it."""
        outputs = self.targets.columns if isinstance(self.targets, Labels) else ()
        predictors = tuple(predictor.for_saving(outputs) for predictor in self.predictors)
        return replace(self, predictors=predictors).without_spare_rows()

    def verify(self) -> None:
        """Raise if the parts, as read from a file, disagree on their shapes."""
        self.inputs.verify()
        width = self.inputs.spans[-1].stop
        if self.mean(self.seen.mean.reshape(1, width)).shape != (1, self.targets.width):
            raise ValueError("the read-out does not match the targets")

    def evaluate(self, ops: Ops, x: Value) -> Value:
        """The predictions, or the classes' scores."""
        return self.finished(
            ops, ops.join([predictor.evaluate(ops, x) for predictor in self.predictors])
        )

    def finished(self, ops: Ops, values: Value) -> Value:
        """A predictor's values, moved by any offset and held within any bounds."""
        values = values + self.level.offset if self.level else values
        return self.bounds.evaluate(ops, values) if self.bounds else values

    def mean(self, X: Array) -> Array:
        return self.evaluate(NUMPY, X)

    @property
    def layer_and_read_out(self) -> tuple[Layer, LinearPosterior] | None:
        """Where those two make the whole prediction, as a named activation of z W + b."""
        posterior = self.predictors[0].read_out.posterior
        if isinstance(posterior, LinearPosterior) and isinstance(posterior.features, Layer):
            unit = posterior.features.activation
            is_plain = isinstance(unit, str) and unit != "rbf" and not self.inputs.projection
            return (
                (posterior.features, posterior)
                if is_plain and not (self.bounds or self.level)
                else None
            )
        return None

    @cached_property
    def one_row(self) -> OneRow:
        """`mean` of a (1, d) array as the user gave it; None where there may be more to say."""
        inputs, parts = self.inputs, self.layer_and_read_out
        is_plain = (
            not (inputs.has_text_names or inputs.encoding) and inputs.n_columns <= MOST_COLUMNS
        )
        if parts and is_plain:
            return one_row(*parts, self.known_range.quiet_limits)
        return lambda X: None

    def mean_and_deviation(self, ops: Ops, x: Value, cells: Value = None) -> tuple[Value, ...]:
        both = (predictor.mean_and_deviation(ops, x) for predictor in self.predictors)
        mean, deviation = _side_by_side(ops, both)
        deviation = deviation * self.drift_factors(ops, x) if self.drift else deviation
        if (further := self.further_deviation(ops, x, cells)) is not None:
            deviation = _hypot(ops, deviation, further)
        return self.finished(ops, mean), deviation

    def deviation(self, X: Array) -> Array:
        """As the read-out alone gives it."""
        return np.hstack(
            [predictor.mean_and_deviation(NUMPY, X)[1] for predictor in self.predictors]
        )

    @cached_property
    def error_mixing(self) -> Array:
        """M, with MᵀM the correlation of the targets' errors."""
        if len(self.predictors) > 1:
            return np.eye(self.targets.width) if self.mixing_across is None else self.mixing_across
        return mixing(
            self.predictors[0].held_out.signed_scores, self.predictors[0].calibrator.counts
        )

    # These calibrate first, so that what they return can be sent to a cluster.

    def quantiles(self, levels: Array, calibrate: bool) -> Answer:
        """A matrix for each level."""
        tables = [predictor.quantile_table(levels, calibrate) for predictor in self.predictors]
        return self._from(tables, levels)

    def interval(self, coverage: float, calibrate: bool, is_simultaneous: bool = False) -> Answer:
        if is_simultaneous and self.targets.width > 1:
            if calibrate and len(self.predictors) == 1:
                table = self.predictors[0].quantile_table(_ends(coverage), calibrate)
                table = table.at_least(half_widths_of_all(self.predictors[0], coverage))
                return self._from([table], _ends(coverage ** (1 / self.targets.width)))
            coverage = coverage_of_each(self.error_mixing, coverage)
        return self.quantiles(_ends(coverage), calibrate)

    def _from(self, tables: list[QuantileTable], levels: Array) -> Answer:
        """A further deviation s moves a quantile from d off the centre to √(d² + z² s²) off."""
        parts = slices(self.targets.width, self.targets.width // len(tables))

        def answer(ops: Ops, x: Value, cells: Value = None) -> tuple[Value, ...]:
            triples = zip(self.predictors, tables, parts, strict=True)
            centre, *quantiles = _side_by_side(
                ops,
                (p.quantiles(ops, x, t, self.drift_factors(ops, x, at)) for p, t, at in triples),
            )
            if (further := self.further_deviation(ops, x, cells)) is not None:
                for at, z in enumerate(special.ndtri(levels).tolist()):
                    gap = ops.abs(quantiles[at] - centre)
                    quantiles[at] = quantiles[at] + np.sign(z) * (
                        _hypot(ops, gap, abs(z) * further) - gap
                    )
            return tuple(self.finished(ops, values) for values in quantiles)

        return answer

    def probabilities(self) -> Answer:
        """A matrix for each output."""
        (predictor,), outputs = self.predictors, list(map(np.array, self.targets.columns))
        links = list(map(predictor.link, self.targets.columns))

        def answer(ops: Ops, x: Value, cells: Value = None) -> tuple[Value, ...]:
            scores, further = predictor.evaluate(ops, x), self.further_deviation(ops, x, cells)
            return tuple(
                link.evaluate(
                    ops,
                    ops.columns(scores, columns),
                    None if further is None else ops.columns(further, columns),
                    self.drift_factors(ops, x, slice(j, j + 1)),
                )
                for j, (link, columns) in enumerate(zip(links, outputs, strict=True))
            )

        return answer

    @property
    def rare_class(self) -> int:
        """Of two, its position. Where they are about even, the later one."""
        if self.class_totals is None:
            return 1
        first, second = pad_columns(self.class_totals, 2)[list(self.targets.columns[0])]
        return int(first > RARE_SHARE * (first + second))

    def require_two_classes(self) -> None:
        if list(map(len, self.targets.classes)) != [2]:
            counts = " and ".join(str(len(of_target)) for of_target in self.targets.classes)
            raise ValueError(f"threshold needs one target with two classes; there are {counts}.")

    def votes(self, bars: Array | None) -> Answer:
        """A matrix for each output, whose largest column gives the label.

        ``bars`` are the probabilities that each of two classes must pass.
        """
        if bars is None:

            def scores(ops: Ops, x: Value, cells: Value = None) -> tuple[Value, ...]:
                means = self.evaluate(ops, x)
                return tuple(
                    ops.columns(means, np.array(column)) for column in self.targets.columns
                )

            return scores
        probabilities = self.probabilities()
        return lambda ops, x, cells=None: (probabilities(ops, x, cells)[0] - bars,)

    def outside(self) -> Answer:
        """Whether a row is beyond the known range, or its variance beyond the usual."""
        limits = [
            (predictor, np.quantile(usual, self.outside_rule.usual_share, method="higher"))
            for predictor in self.predictors
            if len(usual := predictor.held_out.variance)
        ]

        def answer(ops: Ops, x: Value, cells: Value = None) -> tuple[Value]:
            flags = self.known_range.outside(ops, x)
            for predictor, limit in limits:
                flags = ops.maximum(
                    flags, ops.greater(predictor.mean_and_variance(ops, x)[1], limit)
                )
            return (flags,)

        return answer

    def gradient(self, cells: Array) -> Array:
        """(rows, targets, columns), by the cells as the encoding reads them."""
        return jacobian(self._recorded_mean, cells)

    @cached_property
    def _recorded_mean(self) -> Node:
        ops = Recorder()
        return self.evaluate(ops, self.inputs.evaluate(ops, ops.input(self.inputs.n_columns)))


def _side_by_side(ops: Ops, by_predictor: Iterable[tuple[Value, ...]]) -> tuple[Value, ...]:
    return tuple(map(ops.join, zip(*by_predictor, strict=True)))


def _hypot(ops: Ops, a: Value, b: Value) -> Value:
    """√(a² + b²) of sizes, with no overflow, and exactly a where b is 0."""
    larger = ops.maximum(a, b)
    ratio = ops.minimum(a, b) / ops.where(ops.greater(larger, 0.0), larger, 1.0)
    return larger * ops.sqrt(1 + ratio * ratio)


def _ends(coverage: float) -> Array:
    tail = max((1 - coverage) / 2, EPSILON)
    return np.array([tail, 1 - tail])


def _permutation_importances(
    predict: Callable[[Array], Array], encoded: Array, spans: list[slice], is_classes: bool
) -> Array:
    """Mean squared change in the predictions when one column is shuffled, as shares of 1."""
    base = predict(encoded)
    size = np.ones(1) if is_classes else np.abs(base).max(axis=0)
    changes = (
        (predict(shuffled_columns(encoded, span)) - base) / np.where(size, size, 1)
        for span in spans
    )
    shares = np.array([np.mean(change**2, axis=0) for change in changes])
    if not is_classes:  # each target has an equal say
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
    total = shares.sum()
    return shares.sum(axis=1) / total if total else np.full(len(shares), 1 / len(shares))
