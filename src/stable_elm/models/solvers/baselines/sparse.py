"""SBELM (Luo, Vong and Wong, "Sparse Bayesian Extreme Learning Machine for Multi-classification").

Each output weight has its own prior precision, and so its own penalty λᵢ. MacKay's fixed point
raises the evidence, with S = (G + diag λ)⁻¹ and β = S C:

    γᵢ = 1 - λᵢ Sᵢᵢ,    λᵢ ← γᵢ σ² / βᵢ²,    σ² ← ‖y - Hβ‖² / (n - Σγ)

Most penalties grow without bound, and those units are dropped. Several targets share the
penalties, so they keep the same units.
"""

import numpy as np

from stable_elm._numerics.arrays import row_squares
from stable_elm._numerics.factor import Factor
from stable_elm.models.solvers.baselines.solution import Problem
from stable_elm.models.solvers.linear import LinearPosterior, solve_linear

_MOST_STEPS = 300
_TOLERANCE = 1e-3  # of the largest relative change in a penalty
_DROPPED = 1e6  # times a unit's own sum of squares; its weight is then shrunk a millionfold


def solve_sparse(problem: Problem) -> LinearPosterior:
    shared = solve_linear(
        problem.features,
        problem.moments,
        lambda: problem.observations,
        problem.prior,
        problem.dtype,
    )
    squares, is_varying = problem.gram.diagonal(), problem.solved.target_squares > 0
    floor = 100 * np.finfo(problem.dtype).eps * squares.sum()
    kept = np.arange(len(squares) * is_varying.any())
    penalties = np.full(len(kept), max(shared.tuning.penalty, floor))
    for step in range(_MOST_STEPS):
        if not len(kept):
            return problem.posterior(kept, problem.cross[kept], np.zeros((0, 0)))
        root = Factor.of(problem.gram[np.ix_(kept, kept)] + np.diag(penalties), 1.0, 0.0).root
        coef = root @ (root.T @ problem.cross[kept])
        determined = np.maximum(1 - penalties * row_squares(root), 1e-12)  # γ
        noise, unit = problem.noise(kept, coef, determined.sum())
        signal = np.mean(coef[:, is_varying] ** 2 / (unit * noise[is_varying]), axis=1)
        updated = np.maximum(determined / np.maximum(signal, 1e-300), floor)
        if np.abs(np.log(updated / penalties)).max() < _TOLERANCE or step == _MOST_STEPS - 1:
            break
        stays = updated < _DROPPED * squares[kept]
        kept, penalties = kept[stays], updated[stays]
    return problem.posterior(kept, coef, root)
