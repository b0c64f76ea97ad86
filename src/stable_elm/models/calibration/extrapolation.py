"""The further error of a row unlike those learned: a new blank, a new level or a far input.

Held-out errors cannot show it, since no training row was like that. It is judged instead by the
column's effect: how far the predictions move when the model is not told its value.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm._runtime.values import cached_property
from stable_elm.data.domain.known_range import KnownRange
from stable_elm.data.encoding.codes import UNSEEN
from stable_elm.data.encoding.inputs import Inputs


@dataclass(frozen=True)
class ExtrapolationRule:
    n_rows: int = 100  # on which the effects are measured
    common_share: float = 0.1  # of the rows; so many blanks show in the held-out errors
    growth: float = 4.0  # effects, at one width of the range beyond it
    furthest: float = 1e4  # widths
    most_spreads: float = 2.0  # of the target, for all the blanks and new levels of a row


@dataclass(frozen=True)
class ExtrapolationVariance:
    domain: KnownRange
    rule: ExtrapolationRule
    rows: Callable[[], Array]  # encoded, and like those learned
    predict: Callable[[Array], Array]
    spread: Array  # (t,) of the targets
    least_effect: Callable[[], Array]  # (t,) of a far input, which may matter only out there

    @property
    def inputs(self) -> Inputs:
        return self.domain.inputs

    @property
    def seen(self) -> ColumnSummary:
        return self.domain.seen

    def deviation(self, ops: Ops, x: Value, cells: Value = None) -> Value | None:
        """(n, t), or None if every row is familiar. ``cells`` show the blanks that x has filled.

        It is Σ effect · growth · r² over the inputs that lie r widths beyond their range, plus
        Σ effect over the unknown cells. The terms add, since inputs tend to move together.
        """
        terms = []
        if not (ops is NUMPY and self.seen.holds(x, x)):
            positions, low, high, per_width, caps = self._ranges
            numbers = ops.columns(x, positions)
            beyond = ops.maximum(ops.maximum(numbers - high, low - numbers), 0.0)
            widths = ops.minimum(ops.minimum(beyond, caps / per_width) * per_width, caps)
            terms += [(widths * widths) @ self._far_effects] if len(positions) else []
        if self.inputs.encoding and cells is not None:
            rarity = self.inputs.encoding.is_missing(ops, cells) * self._rarities[0]
            if any(self.inputs.levels):
                rarity = rarity + ops.equal(cells, float(UNSEEN)) * self._rarities[1]
            if ops is not NUMPY or rarity.any():
                most = self.rule.most_spreads * self.spread
                terms.append(ops.minimum(rarity @ self._effects, most))
        return sum(terms[1:], terms[0]) if terms else None

    @cached_property
    def _is_number(self) -> Array:
        return np.isin(self.inputs.kinds, ("number", "date"))

    @cached_property
    def _ranges(self) -> tuple[Array, ...]:
        """Of a column that never varied, any other value counts as one width away."""
        positions = np.array([span.start for span in self.inputs.spans])[self._is_number]
        low, high = (limit[positions] for limit in self.domain.limits(0.0))
        is_constant = self.seen.is_constant[positions]
        top = self.seen.limits(0.0)[1][positions]  # a time's own is open
        widths = np.where(is_constant, 1e-6 * np.maximum(np.abs(top), 1e-6), top - low)
        return positions, low, high, 1 / widths, np.where(is_constant, 1.0, self.rule.furthest)

    @cached_property
    def _far_effects(self) -> Array:
        """Of many columns that showed no effect, each is less likely to have one."""
        is_constant = self.seen.is_constant[self._ranges[0], None]
        least = self.least_effect() / np.sqrt(len(is_constant))
        effects = self.rule.growth * np.maximum(self._effects[self._is_number], least)
        return np.where(is_constant, self.spread / max(is_constant.sum(), 1), effects)

    @cached_property
    def _rarities(self) -> Array:
        """For a blank and for a new level in each column: 1 if none was learned, 0 if many."""
        assert self.inputs.encoding is not None
        shares = np.ones((2, self.inputs.n_columns))
        for at, code in enumerate(self.inputs.encoding.columns):
            learned = self.seen.mean[self.inputs.spans[at]][: code.width - code.n_tokens]
            shares[0, at] = learned[-1] * code.flags_missing
            shares[1, at] = 1 - learned.sum() if code.n_indicators else 1
        return np.clip(1 - shares / self.rule.common_share, 0, 1)

    @cached_property
    def _effects(self) -> Array:
        """(columns, t): the root mean square change when a column's value is withheld."""
        X = self.rows()
        X = X[:: -(-len(X) // self.rule.n_rows)]
        base, effects = self.predict(X), []
        withheld = self.seen.mean.copy()
        for span, code in zip(self.inputs.spans, self.inputs.codes(X), strict=True):
            withheld[span] = 0.0 if code.levels or code.n_tokens else withheld[span]
            withheld[span.start] = 0.0 if code.levels else code.fill
            changed = X.copy()
            changed[:, span] = withheld[span]
            # A new level is one more draw from a spread that k levels only estimate.
            k = max(len(code.levels), 2)
            factor = np.sqrt((k + 1) / (k - 1)) if code.levels else 1.0
            effects.append([factor * root_mean_square(c) for c in (self.predict(changed) - base).T])
        return np.array(effects)
