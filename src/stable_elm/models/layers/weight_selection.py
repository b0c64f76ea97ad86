"""Input weights that make a linear hidden layer perfectly conditioned (Zhao et al., Section IV).

An error in the targets can grow by the factor κ(H) = σ_max / σ_min on its way to the output weights
(Eq. 7-8), and random weights give κ in the hundreds or thousands. With linear units, H = X̃ W for
X̃ = [X | 1] (Eq. 10). By Eq. 11, κ = 1 if the columns of H are orthogonal and equally long. Table 1
builds W so, one unit at a time:

1. Draw w₁ at random.
2. Take wᵢ from the null space of the vectors X̃ᵀX̃ wⱼ for j < i, so that X̃ wᵢ ⟂ X̃ wⱼ.
3. Scale it so that ‖X̃ wᵢ‖ = ‖X̃ w₁‖.

The null space runs out at the rank of X̃, which is at most d + 1 (Eq. 12). Cross-validation chooses
how many of those units to keep (Eq. 13-14).
"""

from collections.abc import Callable

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, row_squares, triangular_root
from stable_elm._numerics.observations import Observations

_RANK_TOLERANCE = 1e-8  # a weaker direction would leave κ - 1 above 1e-7 in float64
_FAINT = 1e-3  # of the least singular value
_PANEL = 32  # rows


def orthogonal_weights(root: Array, first: Array, seed: int, minimum_norm: bool = False) -> Array:
    """All the weight vectors of Table 1: as many as the rank of X̃ = [X | 1].

    ``root`` is X̃ or any R with RᵀR = X̃ᵀX̃. The columns of X̃W are orthogonal and as long as
    X̃ ``first``. The paper finds each null space by a new SVD, in O(d⁴) overall; here an
    orthonormal basis of it loses one vector per unit to a Householder reflection, in O(d³).
    ``minimum_norm`` removes the part of each vector that no training row can see.
    """
    _, singular, directions = np.linalg.svd(triangular_root(root), full_matrices=False)
    rank = int(np.sum(singular > _RANK_TOLERANCE * singular[0]))
    singular, directions = singular[:rank], directions[:rank]
    factor, rng = singular[:, None] * directions, np.random.default_rng(seed)

    chosen, null_space = [first], np.eye(len(first))
    for _ in range(1, rank):
        null_space = _without(null_space, (factor @ chosen[-1]) @ factor)  # steps 3 and 4
        pick = null_space[rng.integers(len(null_space))]  # step 5
        if np.linalg.norm(factor @ pick) < _FAINT * singular[-1]:  # X̃ does not see this vector
            pick = null_space[np.argmax(row_squares(null_space @ factor.T))]
        chosen.append(pick.copy())

    # The loop works with X̃ᵀX̃ and so squares the round-off; this QR removes it.
    # It also gives every column the length of the first, which is step 6.
    vectors = np.array(chosen).T
    columns, triangle = np.linalg.qr(factor @ vectors)
    lengths = np.where(np.diag(triangle) < 0, -1.0, 1.0) * abs(triangle[0, 0])
    weights = directions.T @ (columns / singular[:, None])
    if rank < len(first) and not minimum_norm:
        unseen = vectors - directions.T @ (directions @ vectors)
        weights += np.linalg.solve(triangle.T, unseen.T).T
    return weights * lengths


def _without(basis: Array, constraint: Array) -> Array:
    """Orthonormal rows spanning the part of ``basis`` that is orthogonal to ``constraint``."""
    mirror = basis @ constraint
    mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
    mirror /= np.linalg.norm(mirror) or 1.0
    projection = 2 * (mirror @ basis)
    rest = basis[1:]
    for start in range(0, len(rest), _PANEL):  # panels keep the temporary in cache
        stop = start + _PANEL
        rest[start:stop] -= mirror[1 + start : 1 + stop, None] * projection
    return rest


def cross_validated_count(
    augmented: Rows, select: Callable[[Array], Array], seed: int, n_folds: int, fit_intercept: bool
) -> int:
    """The unit count with the least held-out squared error (Section IV.C, Eq. 14).

    ``select`` gives the weights for a root. A triangular factor is nested, so one QR per fold
    scores every count.
    """
    n, t = augmented.Y.shape
    fold_of = np.random.default_rng(seed).permutation(n) % min(n_folds, n)
    importance = Observations(np.ones(n), augmented.weights).capped().weights
    errors = np.zeros((augmented.X.shape[1], t))
    for fold in range(min(n_folds, n) if n > 1 else 0):
        train, test = augmented[fold_of != fold], augmented[fold_of == fold]
        scale = np.sqrt(train.weights)[:, None]
        weights = select(train.X * scale)
        hidden, held_out = train.X @ weights, test.X @ weights
        if fit_intercept:
            hidden, held_out = (np.c_[np.ones(len(h)), h[:, :-1]] for h in (hidden, held_out))
        basis, triangle = np.linalg.qr(scale * hidden)
        held_out = np.linalg.lstsq(triangle.T, held_out.T, rcond=None)[0].T
        for target, gains in enumerate((scale * train.Y).T @ basis):
            misses = test.Y[:, [target]] - np.cumsum(held_out * gains, axis=1)
            by_count = importance[fold_of == fold] @ misses**2
            if fit_intercept and len(by_count) > 1:
                by_count = by_count[1:]
            errors[:, target] += np.pad(by_count, (0, len(errors) - len(by_count)), mode="edge")
    relative = errors / np.maximum(errors.min(axis=0), 1e-12 * errors.max(axis=0) + 1e-300)
    return int(np.argmin(relative.sum(axis=1).round(6))) + 1
