"""Rows like the training data, for a model that holds only each column's summary."""

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.data.encoding.codes import UNSEEN
from stable_elm.data.encoding.inputs import Inputs


def synthetic_rows(
    inputs: Inputs, seen: ColumnSummary, n_rows: int, has_blanks: bool = False
) -> Array:
    """Encoded, with independent columns: levels by their frequencies, and numbers by a Beta."""
    rng, columns = np.random.default_rng(0), list[Array]()
    shares = (np.arange(n_rows) + 0.5) / n_rows
    for span, levels in zip(inputs.spans, inputs.levels, strict=True):
        at = span.start
        low, width = seen.low[at], seen.high[at] - seen.low[at]
        if levels and inputs.encoding and not inputs.encoding.columns[len(columns)].n_indicators:
            cells = np.floor(shares * len(levels))
        elif levels and inputs.encoding:
            n_marked = inputs.encoding.columns[len(columns)].n_indicators
            cells = np.searchsorted(np.cumsum(seen.mean[span][:n_marked]), shares) * 1.0
            cells[cells >= len(levels)] = UNSEEN
        elif width == 0:
            cells = np.full(n_rows, low)
        else:
            mean = np.clip((seen.mean[at] - low) / width, 1e-9, 1 - 1e-9)
            size = max(mean * (1 - mean) / max(seen.deviation[at] / width, 1e-6) ** 2 - 1, 1e-3)
            cells = low + width * special.betaincinv(mean * size, (1 - mean) * size, shares)
            cells += seen.mean[at] - cells.mean()
        columns.append(rng.permutation(cells))
    for cells, share in zip(columns, blank_shares(inputs, seen) * has_blanks, strict=True):
        if n_blank := round(share * n_rows):  # they were filled with the median
            cells[np.argsort(abs(cells - np.median(cells)))[:n_blank]] = np.nan
    return inputs.evaluate(NUMPY, np.column_stack(columns))


def blank_shares(inputs: Inputs, seen: ColumnSummary) -> Array:
    """Of each column, in training."""
    shares = np.zeros(inputs.n_columns)
    for j, code in enumerate(inputs.encoding.columns if inputs.encoding else ()):
        if code.flags_missing:
            shares[j] = seen.mean[inputs.spans[j].stop - 1 - code.n_tokens]
    return shares
