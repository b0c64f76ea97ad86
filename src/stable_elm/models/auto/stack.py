"""Fitting the linear model, and choosing the weights of the stack by held-out loss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import choose
from stable_elm._numerics.sampling import subsample
from stable_elm._numerics.scaling import ColumnSummary, standardised
from stable_elm._runtime.threads import map_threads
from stable_elm._runtime.values import cached_property
from stable_elm.models.auto.draft import Draft
from stable_elm.models.auto.settings import AutoSettings
from stable_elm.models.calibration.calibration import ClassColumns
from stable_elm.models.calibration.temperature import TemperatureScaling
from stable_elm.models.kernels.auto import AutoKernel
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.outputs.base import Output
from stable_elm.models.solvers.glm import GlmPosterior, GlmProblem, Likelihood, fit_glm, out_of_fold
from stable_elm.models.terms.base import keys_of
from stable_elm.models.terms.design_matrix import DesignMatrix
from stable_elm.models.terms.linear_model import LinearModel
from stable_elm.models.terms.stack import LEAST_CHANCE, Stack

FEWEST_ROWS = 6
_N_FEATURES, _N_CANDIDATES = 300, 1000
_N_FOLDS, _N_FOLDS_OF_MANY = 16, 5
_MOST_APART = 4  # targets that get penalties of their own
_WIDEST, _N_AXES, _ROWS_FOR_AXES = 600, 300, 2000
_WITHIN_REACH = 1.3  # times the kernel's loss; a line that is further off gets no costly help
_LEAST_SKEW = 1.0
_SHARES = [0.0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]  # less is not worth a second model
_LOG_MARGIN, _LEAST_MEAN = 0.5, 0.002

_FEWEST_TO_BEND = 100
_STANDARD_ERRORS = 0.25  # a mixture risks little, and a whole standard error cost 0.5% of the loss
_MARGIN, _TAIL_MARGIN = 0.998, 0.9
_LONG = 15  # times the middle half; a Gaussian column never reaches 7


class _Scored(NamedTuple):
    draft: Draft
    losses: Array  # of each scored row
    total: float


_total = attrgetter("total")


@dataclass(frozen=True)
class Stacker:
    plain: Draft  # the kernel alone
    kernel: AutoKernel
    output: Output
    classes: tuple[ClassColumns, ...]  # of each output; none for numbers
    settings: AutoSettings

    @cached_property
    def _Y(self) -> Array:
        """In the user's units."""
        Y = self.output.value(NUMPY, self.plain.rows.Y)
        return Y[:, :1] if list(map(len, self.classes)) == [2] else Y

    @cached_property
    def _families(self) -> list[Likelihood]:
        """Counts vary as their mean does, and amounts somewhat more (Tweedie's family)."""
        Y, identity = np.round(self._Y / self._scale, 12), Likelihood("identity")
        if self.classes:
            return [Likelihood("logit")]
        if Y.shape[1] > 1 or Y.min() < 0 or np.mean(standardised(Y) ** 3) < _LEAST_SKEW:
            return [identity]
        is_counts = np.allclose(self._Y, self._Y.round(), rtol=0, atol=1e-6)
        return [Likelihood("log", 1.0 if is_counts else 1.5), identity]

    @cached_property
    def _scale(self) -> Array:
        deviations = ColumnSummary.of(self._Y, np.ones(len(self._Y))).deviation
        return np.where(deviations > 0, deviations, 1.0)

    @cached_property
    def _links(self) -> tuple[tuple[ClassColumns, TemperatureScaling], ...]:
        held_out = self.plain.held_out
        means, truth, counts = held_out.means, held_out.targets, held_out.counts()
        return tuple(
            (c, TemperatureScaling.fit(means[:, c], truth[:, c], counts)) for c in self.classes
        )

    def _design(self, family: Likelihood) -> DesignMatrix:
        X, warp, settings = self.plain.rows.X, self.kernel.layer.warp, self.settings
        is_wide, spans = len(warp.after.scale) > _WIDEST, settings.token_spans
        if is_wide:  # every category then goes by its numbers
            spans = spans + [
                own for at, _ in settings.numbered if (own := slice(at, at + 1)) not in spans
            ]
        design = DesignMatrix.of(warp, X, spans, family.link == "identity")
        some = subsample(self.plain.rows, _ROWS_FOR_AXES).X
        return design.narrowed(some, settings.penalty_groups == 0, _N_AXES) if is_wide else design

    def _fitted(self, design: DesignMatrix, family: Likelihood) -> Stack:
        rows, Y, unit = self.plain.rows, self._Y, float(self.plain.rows.weights.mean())
        centre = Y.mean(axis=0) * (family.link == "identity")
        scale = {"identity": self._scale, "log": Y.mean(axis=0), "logit": centre + 1}[family.link]
        matrix, groups = design.of_rows(rows.X), design.groups(self.settings.penalty_groups)
        are_apart = Y.shape[1] <= _MOST_APART
        folds = self.plain.folds.numbers(_N_FOLDS if are_apart else _N_FOLDS_OF_MANY)

        def solved(part: Array) -> tuple[GlmPosterior, Array]:
            problem = GlmProblem(matrix, part, rows.weights[:, None] / unit, family)
            posterior = fit_glm(problem, groups)
            return posterior, out_of_fold(problem, posterior, folds)[self.plain.folds.scored]

        parts = np.hsplit((Y - centre) / scale, Y.shape[1] if are_apart else 1)
        posteriors, left_out = zip(*map_threads(solved, parts), strict=True)
        highest = float(matrix.times(posteriors[0].coef).max()) + _LOG_MARGIN
        model = LinearModel(design, family, posteriors, centre, scale, highest, unit)
        keys = keys_of(self.plain.X, self.plain.held_out.targets[:, :1])
        warp = self.output.warp
        return Stack(model, 1.0, warp, self._links, keys, np.hstack(left_out))

    def carrying(self, stack: Stack, carried: float) -> Stack:
        """With so much of the linear model as the base's offset."""
        model, eta = stack.model, stack.left_out[:, : stack.model.coef.shape[1]]
        first_coef = model.coef[: len(model.posteriors[0].precision.dense)]
        stack = replace(stack, carried=carried, first_coef=first_coef)
        assert stack.offset
        offset = stack.offset(self.plain.X)
        keys = keys_of(self.plain.X, (self.plain.held_out.targets - offset)[:, :1])
        return replace(stack, keys=keys, left_out=np.c_[eta, stack.offset_of(NUMPY, eta) - offset])

    def losses(self, means: Array) -> Array:
        """Of each scored row: the log loss, or the squared error in the user's units.

        For a long tail it is Poisson's deviance, in which a few large values do not decide alone.
        """
        if self.classes:
            return -np.sum(self.plain.held_out.targets * np.log(means + LEAST_CHANCE), axis=1)
        y, mean = self._Y[self.plain.folds.scored], self.output.mean(NUMPY, means)
        if self._families[0].link == "log":
            size = self._Y.mean()
            return kl_div(np.maximum(y / size, 0), np.maximum(mean / size, _LEAST_MEAN))[:, 0]
        return row_squares((y - mean) / self._scale)

    def weighed(self, draft: Draft, shares: list[float] = _SHARES) -> _Scored:
        """At its best share, with its losses."""
        assert draft.stack
        eta, base = draft.stack.members(draft.held_out, draft.X)
        stacks = [replace(draft.stack, share=share) for share in shares]
        losses = [self.losses(stack.mixed(NUMPY, eta, base.means)) for stack in stacks]
        best = int(np.argmin(totals := np.array(losses) @ self._counts))
        return _Scored(replace(draft, stack=stacks[best]), losses[best], totals[best])

    @cached_property
    def _counts(self) -> Array:
        return self.plain.held_out.counts()

    def _with_features(self, line: _Scored, own: _Scored) -> Iterator[_Scored]:
        """The linear model on the kernel's features too, so that it can bend, if that may pay."""
        assert line.draft.stack
        model, rows = line.draft.stack.model, self.plain.rows
        reach = own.total * (1 if model.family.link == "identity" else _WITHIN_REACH)
        is_cheap = bool(self.classes) and rows.Y.shape[1] <= _MOST_APART
        may_pay = is_cheap or (model.design.tokens and not self.classes) or line.total < reach
        if len(rows) >= _FEWEST_TO_BEND and may_pay:
            n_features = int(_N_FEATURES / max(rows.Y.shape[1] - 1, 1) ** 0.5)
            candidates = subsample(rows, _N_CANDIDATES).X
            features = InducingFeatures.select(self.kernel, candidates, n_features, 1e-6)
            stack = self._fitted(replace(model.design, features=features), model.family)
            yield self.weighed(replace(self.plain, stack=stack))

    def best(self, rebased: Callable[[Stack], Draft]) -> Draft:
        """``rebased`` fits the base again, to what a stack's offset leaves."""
        stacks = (self._fitted(self._design(family), family) for family in self._families)
        lines = [self.weighed(replace(self.plain, stack=stack), [1.0]) for stack in stacks]
        line = min(lines, key=_total)
        own = self.weighed(line.draft, [0.0])._replace(draft=self.plain)
        mixed = [self.weighed(each.draft) for each in lines]
        mixed += [bent for each in lines for bent in self._with_features(each, own)]
        stack = line.draft.stack
        assert stack
        is_tailed = not self.classes and has_long_tail(stack.model.means(NUMPY, stack.left_out))
        if is_tailed or (self.plain.is_dense and not self.classes):
            mixed.append(on_residuals := self.weighed(rebased(self.carrying(stack, 1.0))))
        candidates = [line, own, min(mixed, key=_total)]
        # Held-out rows cannot show what lies beyond the largest, where the line alone carries on.
        if is_tailed and _TAIL_MARGIN * on_residuals.total < candidates[-1].total:
            candidates = [line, on_residuals]
        margin, errors = _MARGIN, _STANDARD_ERRORS
        if self.plain.read_out.ensemble:  # it has a linear term of its own, and few runs to tell
            candidates.sort(key=lambda each: each is not own)
            margin, errors = np.exp(-2 / np.sqrt(len(own.losses))), 1.0  # a ratio of variances
        drafts, losses, _ = zip(*candidates, strict=True)
        return choose(drafts, losses, self._counts, margin=margin, standard_errors=errors)


def has_long_tail(X: Array) -> bool:
    """Whether some column reaches far beyond the middle half of its values."""
    low, lower, upper, high = np.quantile(X, [0, 0.25, 0.75, 1], axis=0)
    return bool(((upper > lower) & (high - low > _LONG * (upper - lower))).any())
