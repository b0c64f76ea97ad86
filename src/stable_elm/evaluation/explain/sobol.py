"""``sensitivity``."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import sobol_indices

from stable_elm._numerics.arrays import root_mean_square
from stable_elm._runtime.checks import listing, make_rng
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.data.domain.synthetic import blank_shares
from stable_elm.experiments.axes import Axis, axes_of
from stable_elm.experiments.quantity import Quantity
from stable_elm.experiments.region import require_few_columns, uniform_cells, uniform_shares
from stable_elm.models.fitted import Fitted

_WORK, _LOG_ROWS = 3e7, (11, 14)
_STRONG_DEPENDENCE = 0.5


def sensitivity(
    model: Any,
    bounds: Mapping[Any, Any] | None = None,
    *,
    continuous: Collection[Any] = (),
    target: Any = None,
    random_state: Any = 0,
) -> pa.Table:
    """Return Sobol indices: each input's share in the variance of the prediction.

    Inputs are taken to be independent, and uniform within their bounds or over their levels. A
    warning says if they were strongly dependent in training. One that has no stated bounds is
    blank as often as it was in training. The parameters are as for `optimize`.

    Returns
    -------
    pyarrow.Table
        A row per input: ``input``, ``first_order`` for its effect alone, and ``total`` with all
        its interactions.
    """
    quantity = Quantity.of(model, target, "sensitivity")
    fitted, rng = quantity.fitted, make_rng(random_state)
    axes = axes_of(fitted, bounds, None, continuous or ())
    require_few_columns(d := len(axes), "sensitivity")
    _warn_of_dependence(fitted, axes)
    n_rows = 2 ** int(np.clip(np.log2(quantity.affordable_rows(_WORK) / (d + 2)), *_LOG_ROWS))
    blanks = blank_shares(fitted.inputs, fitted.seen) * [not axis.is_stated for axis in axes]
    A, B = (
        np.where(half < blanks, np.nan, uniform_cells(axes, (half - blanks).clip(0) / (1 - blanks)))
        for half in np.hsplit(uniform_shares(n_rows, 2 * d, rng), 2)
    )
    fitted.known_range.warn_of(quantity.encoded(A))
    values = []
    with advancing("Sampling", d + 2) as advance:
        for is_from_b in np.vstack([np.zeros(d), np.ones(d), np.eye(d)]) == 1:
            values.append(quantity(quantity.encoded(np.where(is_from_b, B, A))))
            advance(1)
    at_a, at_b, *mixed = np.array(values) - np.mean(values[:2])
    if (deviation := root_mean_square(np.r_[at_a, at_b])) <= 1e-13 * np.abs(values[0]).max():
        raise ValueError("The prediction does not vary within the bounds, so it has no shares.")
    a, b, ab = at_a[None] / deviation, at_b[None] / deviation, np.array(mixed)[:, None] / deviation
    found = sobol_indices(func={"f_A": a, "f_B": b, "f_AB": ab}, n=n_rows)
    total = np.minimum(np.atleast_1d(found.total_order), 1)
    first_order = np.clip(found.first_order, 0, total)
    return pa.table({"input": fitted.inputs.labels, "first_order": first_order, "total": total})


def _warn_of_dependence(fitted: Fitted, axes: list[Axis]) -> None:
    shares = fitted.profile.dependence_in(fitted.inputs.spans, fitted.typical_rows)
    if len(shares) != len(axes):  # by encoded column, in a pipeline; a category's levels are tied
        shares = np.array([shares[s.start] * (s.stop - s.start == 1) for s in fitted.inputs.spans])
    pairs = zip(axes, shares, strict=True)
    if tied := [
        a.code.name for a, column in pairs if column > _STRONG_DEPENDENCE and a.low < a.high
    ]:
        warn(
            f"{listing(tied)} were strongly dependent on other inputs in training: up to "
            f"{shares.max():.0%} of the variance. Sobol indices take inputs to be independent, so "
            "they rest on combinations that the model has not seen.",
            DataWarning,
        )
