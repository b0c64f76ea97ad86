"""``explain``."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import comb

from stable_elm._numerics.arrays import Array, slices
from stable_elm._runtime.progress import advancing
from stable_elm.experiments.background import typical_rows
from stable_elm.experiments.quantity import Quantity, with_columns
from stable_elm.experiments.region import require_few_columns
from stable_elm.io.columns import plain_table
from stable_elm.io.frames import in_memory, select_by_name
from stable_elm.io.sparse import is_sparse

_WORK_PER_ROW = 2e5
_DEFAULT_ROWS = 12, 200
_FEWEST_PAIRS = 12
_ALWAYS_EXACT = 4  # columns; all their coalitions cost about as much as two pairs of orders
_CELLS_AT_ONCE = 2**21


def explain(model: Any, X: Any, background: Any = None, *, target: Any = None) -> pa.Table:
    """Return each column's Shapley contribution to each row's prediction, in the target's units.

    A contribution is the mean change as the column goes from a background row's value to this
    row's. It is exact for few columns, and wherever columns act alone or in pairs. Otherwise
    orders of the columns are sampled. A row's result does not depend on the other rows of X.

    Parameters
    ----------
    model : estimator, or a pipeline of a `TableEncoder` and one
    X : array or data frame
    background : array or data frame, optional
        The rows to compare with; time grows with their number. By default, 12 to 200 that stand
        for the training rows.
    target : name, optional
        As for `optimize`.

    Returns
    -------
    pyarrow.Table
        A column per input, and ``baseline``, the background's mean prediction. A row sums to its
        prediction.
    """
    quantity = Quantity.of(model, target, "explain")
    table = Explainer(quantity, background)(X := in_memory(X))
    if len(table) > 1 or is_sparse(X):
        return table
    return with_values(table, plain_table(select_by_name(X, quantity.fitted.inputs.names)))


def with_values(explanation: pa.Table, row: pa.Table) -> pa.Table:
    """One row's contributions, with its cells in their fields' metadata, for the plot."""

    def text(value: Any) -> str:
        if isinstance(value, float):
            value = f"{value:,.10g}" if abs(value) >= 1e4 else f"{value:.6g}"
        return "blank" if value in (None, "nan") else str(value).removesuffix(" 00:00:00")

    fields = list(explanation.schema)
    for j, column in enumerate(row.columns):
        fields[j] = fields[j].with_metadata({"value": text(column[0].as_py())})
    return pa.table(explanation.columns, schema=pa.schema(fields))


class Explainer:
    """Contributions are a weighted sum of the predictions at mixtures of a row and a background."""

    def __init__(self, quantity: Quantity, background: Any) -> None:
        self.quantity, inputs = quantity, quantity.fitted.inputs
        d, affordable = inputs.n_columns, quantity.affordable_rows(_WORK_PER_ROW)
        require_few_columns(d, "explain")
        if background is None:
            rows = typical_rows(quantity, int(np.clip(affordable / (2 * d), *_DEFAULT_ROWS)))
        else:
            rows = inputs(background).matrix
        self.background = rows
        self.at_background = quantity(rows)
        self.column_of = np.repeat(np.arange(d), [span.stop - span.start for span in inputs.spans])
        self.ranks = None
        if d > _ALWAYS_EXACT and 2.0 ** min(d, 99) * len(rows) > affordable:
            n_pairs = max(affordable / (2 * d), _FEWEST_PAIRS)
            n_orders = len(rows) * max(round(n_pairs / len(rows)), 1)
            rng = np.random.default_rng(0)
            self.ranks = rng.permuted(np.tile(np.arange(d), (n_orders, 1)), axis=1)

    def __call__(self, X: Any) -> pa.Table:
        fitted = self.quantity.fitted
        X, d = fitted.inputs(X).matrix, fitted.inputs.n_columns
        fitted.known_range.warn_of(X)
        predicted, contributions = self.quantity(X), np.zeros((len(X), d))
        n_parts = len(self.background if self.ranks is None else self.ranks)
        with advancing("Explaining", n_parts * len(X)) as advance:
            for part in range(n_parts):
                if part == 0 or self.ranks is not None:  # all coalitions serve every background row
                    coalitions, weights = (
                        self._all_coalitions(d) if self.ranks is None else self._orders(part)
                    )
                    is_own = coalitions[:, self.column_of]
                other = part % len(self.background)
                for rows in slices(len(X), max(_CELLS_AT_ONCE // max(is_own.size, 1), 1)):
                    mixed = np.where(is_own, X[rows, None], self.background[other])
                    between = self.quantity(mixed.reshape(-1, X.shape[1])) if d > 1 else np.empty(0)
                    values = np.column_stack([between.reshape(len(mixed), -1), predicted[rows]])
                    contributions[rows] += (values - self.at_background[other]) @ weights
                    advance(len(mixed))
        table = pa.table(list(contributions.T / n_parts), names=fitted.inputs.labels)
        return with_columns(table, {"baseline": np.full(len(X), self.at_background.mean())})

    # Each gives the proper coalitions, and the weights of their values and then the full one's.

    @staticmethod
    def _all_coalitions(d: int) -> tuple[Array, Array]:
        is_own = np.arange(1, 2**d)[:, None] >> np.arange(d) & 1 == 1
        others = is_own.sum(axis=1, keepdims=True) - is_own
        return is_own[:-1], np.where(is_own, 1, -1) / (d * comb(d - 1, others))

    def _orders(self, part: int) -> tuple[Array, Array]:
        """One order and its reverse."""
        assert self.ranks is not None
        d = self.ranks.shape[1]
        ranks, sizes = np.array([self.ranks[part], d - 1 - self.ranks[part]]), np.arange(1, d + 1)
        gaps = ranks[:, None] - sizes[:, None]
        weights = (1.0 * (gaps == -1) - (gaps == 0)) / 2
        proper = weights[:, :-1].reshape(-1, d)
        return (gaps[:, :-1] < 0).reshape(-1, d), np.vstack([proper, weights[:, -1].sum(axis=0)])
