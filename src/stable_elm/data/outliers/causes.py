"""Whether another column explains why some rows are unusual."""

import numpy as np
from scipy import special

from stable_elm._numerics.arrays import Array

_CHANCE = 0.01
_APART = 0.5  # of the other rows' range


def have_a_cause(rows: Array, others: Array, most_alike: float = np.inf) -> bool:
    """Whether these rows stand out from the others in some column, beyond chance.

    They may lie apart from all the others, at one end of the column, or in a narrow part of it.
    At most ``most_alike`` of the others may lie among them there.
    """
    if not (rows.size and others.size):
        return False
    low, high, least, most = rows.min(axis=0), rows.max(axis=0), others.min(0), others.max(0)
    margin = _APART * (most - least)
    if ((low > most + margin) | (high < least - margin)).any():
        return True
    m, n = len(rows), len(rows) + len(others)

    def all_among(n_others: Array) -> Array:
        """The chance that m rows, drawn at random, are all among m + ``n_others`` given ones."""
        return np.exp(special.betaln(m, n - m + 1) - special.betaln(m, n_others + 1))

    at_an_end = 2 * all_among(np.minimum((others >= low).sum(axis=0), (others <= high).sum(axis=0)))
    n_within = ((low <= others) & (others <= high)).sum(axis=0)
    in_a_part = all_among(n_within) * m * n / (n_within + m)
    chances = np.where(n_within > most_alike, 1, np.minimum(at_an_end, in_a_part))
    return bool(chances.min() * rows.shape[1] < _CHANCE)
