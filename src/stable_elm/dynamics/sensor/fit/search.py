"""Finding the few delays and widths that matter, by forward selection of polynomial terms."""

from itertools import combinations

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.sensor.windows import Means, Window

Monomial = tuple[Window, ...]  # the product of these windows' means
_MOST_TERMS, _ROWS_PER_TERM = 20, 6
_MOST_PAIRED = 200  # windows of the bank
_LARGEST = 4.0  # standard deviations, so that no lone value makes a cube


def found_windows(means: Means, y: Array, bank: list[Window]) -> list[Window]:
    """``y`` is standardised, at the times of ``means``. The ``bank`` sets the oldest lag."""
    search = _ForwardSelection(means, y, bank)
    terms: list[Monomial] = []
    while len(terms) < min(_MOST_TERMS, len(y) // _ROWS_PER_TERM) and (term := search.next(terms)):
        terms = search.refined([*terms, term])
    return _windows(search.pruned(terms))


def _windows(terms: list[Monomial]) -> list[Window]:
    return sorted({window for term in terms for window in term})


def _fine_windows(first: int, stop: int) -> list[tuple[int, int]]:
    """Every width up to 4, and then a quarter more each time; each at steps of a sixth of it."""
    widths = np.unique(np.round(1.25 ** np.arange(30)).astype(int))
    coarsest = max((stop - first) // 60, 1)
    return [
        (start, start + width)
        for width in widths.tolist()
        for start in range(first, stop - width + 1, max(width // 6, min(width, coarsest)))
    ]


class _ForwardSelection:
    def __init__(self, means: Means, y: Array, bank: list[Window]) -> None:
        spans = _fine_windows(
            min(window.first for window in bank), max(window.stop for window in bank)
        )
        channels = sorted({window.channel for window in bank})
        self._windows = sorted({*bank, *(Window(c, *span) for c in channels for span in spans)})
        self._at = {window: i for i, window in enumerate(self._windows)}
        self._Z = np.clip(means(self._windows), -_LARGEST, _LARGEST)
        self._y, self._bank = y, bank[-_MOST_PAIRED:]
        self._channel = np.array([window.channel for window in self._windows])

    def _values(self, term: Monomial) -> Array:
        return self._Z[:, [self._at[window] for window in term]].prod(axis=1)

    def _basis(self, terms: list[Monomial]) -> Array:
        return np.linalg.qr(np.column_stack([self._values(term) for term in [(), *terms]]))[0]

    def _left(self, basis: Array) -> Array:
        return self._y - basis @ (basis.T @ self._y)

    def _evidence(self, basis: Array, columns: Array) -> Array:
        """Twice the log likelihood that each column would add."""
        left, sizes = self._left(basis), np.sum(columns**2, axis=0)
        new = np.maximum(sizes - np.sum((basis.T @ columns) ** 2, axis=0), 1e-9 * sizes + 1e-12)
        total = np.sum(left**2, axis=0)[:, None] + 1e-12 * len(left)
        shares = np.minimum((left.T @ columns) ** 2 / new / total, 1 - 1e-12)
        return -(len(left) - basis.shape[1]) * np.log1p(-shares).sum(axis=0)

    def _price(self, n_new_windows: int) -> float:
        """BIC, and the best of so many candidates that chance would give."""
        n, k = self._y.shape
        return float(k * np.log(n) + n_new_windows * 2 * np.log(len(self._windows) / 10 + 1))

    def next(self, terms: list[Monomial]) -> Monomial | None:
        """A product of known windows, a new one alone, squared or times a known one, or a pair."""
        basis, known, Z = self._basis(terms), _windows(terms), self._Z
        scored: list[tuple[float, Monomial]] = []

        def consider(
            columns: Array, name: "list[Monomial] | Monomial", n_new: int, power: int = 1
        ) -> None:
            best = int(np.argmax(evidence := self._evidence(basis, columns)))
            term = name[best] if isinstance(name, list) else (*name, *[self._windows[best]] * power)
            scored.append((evidence[best] - self._price(n_new), term))

        consider(Z, (), 1)
        consider(Z**2, (), 1, power=2)
        for window in known:
            consider(Z * self._values((window,))[:, None], (window,), 1)
        if old := [(*term, window) for term in [(), *terms] if len(term) < 3 for window in known]:
            consider(np.column_stack([self._values(product) for product in old]), old, 0)
        if pairs := self._likeliest_pairs(basis):
            consider(np.column_stack([self._values(pair) for pair in pairs]), pairs, 1)
        gain, term = max(scored)
        return term if gain > 0 else None

    def _likeliest_pairs(self, basis: Array) -> list[Monomial]:
        """A pure product shows in neither of its factors."""
        Z = self._Z[:, [self._at[window] for window in self._bank]]
        products = sum((Z.T @ (residual[:, None] * Z)) ** 2 for residual in self._left(basis).T)
        pairs: list[Monomial] = list(combinations(self._bank, 2))
        order = np.argsort(-np.asarray(products)[np.triu_indices(len(self._bank), 1)])
        return [pairs[i] for i in order[:10]]

    def refined(self, terms: list[Monomial]) -> list[Monomial]:
        """Each window in turn becomes the one of its input that best serves all its terms."""
        for window in _windows(terms)[::-1]:
            basis = self._basis([term for term in terms if window not in term])
            rivals = np.flatnonzero(self._channel == window.channel)
            stacks = np.stack(
                [
                    self._Z[:, rivals].T ** term.count(window)
                    * self._values(tuple(factor for factor in term if factor != window))
                    for term in terms
                    if window in term
                ],
                axis=1,
            )
            along = stacks @ basis
            gram = stacks @ stacks.swapaxes(1, 2) - along @ along.swapaxes(1, 2)
            gram += 1e-8 * len(basis) * np.eye(gram.shape[1])
            left = self._left(basis)
            cross = stacks @ (left / (np.linalg.norm(left, axis=0) + 1e-12))
            best = self._windows[
                rivals[np.argmax(np.sum(cross * np.linalg.solve(gram, cross), (1, 2)))]
            ]
            swapped = (
                tuple(sorted(best if factor == window else factor for factor in t)) for t in terms
            )
            terms = list(dict.fromkeys(swapped))
        return terms

    def pruned(self, terms: list[Monomial]) -> list[Monomial]:
        """Without the early picks that later ones made needless."""
        for term in list(terms):
            others = [other for other in terms if other != term]
            evidence = self._evidence(self._basis(others), self._values(term)[:, None])[0]
            if evidence < self._price(len(set(term) - set(_windows(others)))):
                terms = others
        return terms
