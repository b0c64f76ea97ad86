"""I-ELM (Huang, Chen and Siew, "Universal Approximation Using Incremental Constructive Feedforward
Networks with Random Hidden Nodes").

Each unit in turn fits the error e that the earlier ones left, βᵢ = hᵢᵀe / hᵢᵀhᵢ. That is forward
substitution, so with L the lower triangle of G and D its diagonal,

    β = L⁻¹ C,    leverage = h L⁻¹ hᵀ = h L⁻¹ ((G + D) / 2) L⁻ᵀ hᵀ
"""

import numpy as np
from scipy.linalg import solve_triangular

from stable_elm.models.solvers.baselines.solution import Problem
from stable_elm.models.solvers.linear import LinearPosterior


def solve_incremental(problem: Problem) -> LinearPosterior:
    gram = problem.gram
    half = np.linalg.cholesky((gram + np.diag(gram.diagonal())) / 2)
    coef, root = (solve_triangular(gram, side, lower=True) for side in (problem.cross, half))
    return problem.posterior(np.arange(len(gram)), coef, root)
