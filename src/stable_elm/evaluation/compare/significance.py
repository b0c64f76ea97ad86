"""Tests of whether two models differ, from their errors on the same folds."""

import numpy as np
from scipy import stats

from stable_elm._numerics.arrays import Array

ADVICE = (
    "Folds share training rows, so the Wilcoxon test, which takes them as independent, overstates "
    "significance; it is here because He et al. use it, and suits comparisons across data sets. "
    "For one data set rely on 'p holm': the Nadeau-Bengio corrected t-test, adjusted by Holm's "
    "method for the number of pairs."
)


def wilcoxon_p(differences: Array) -> float:
    """Tied folds are dropped: counted in, they would make SciPy take its large-sample form."""
    untied = differences[differences != 0]
    return float(stats.wilcoxon(untied).pvalue) if len(untied) else 1.0


def corrected_t_p(differences: Array, test_over_train: float) -> float:
    """Nadeau and Bengio: the variance of the mean is s² (1/n + n_test / n_train)."""
    if (n := len(differences)) < 2:
        return 1.0
    variance = differences.var(ddof=1) * (1 / n + test_over_train)
    if variance == 0:
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), n - 1))


def holm(p_values: list[float]) -> list[float]:
    order, n = np.argsort(p_values), len(p_values)
    adjusted = np.empty(n)
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * (n - np.arange(n)))
    return np.minimum(adjusted, 1).tolist()


def friedman(ranks: Array) -> tuple[float, float]:
    """χ² and its p-value, from (data sets, models) ranks, with the correction for ties."""
    k = ranks.shape[1]
    centred = ranks - (k + 1) / 2
    if not centred.any():
        return 0.0, 1.0
    statistic = float((k - 1) * np.sum(centred.sum(axis=0) ** 2) / np.sum(centred**2))
    return statistic, float(stats.chi2.sf(statistic, k - 1))


def critical_difference(n_sets: int, n_models: int) -> float:
    """Nemenyi's, at 5%: two mean ranks further apart than this differ."""
    quantile = stats.studentized_range.ppf(0.95, n_models, np.inf) / np.sqrt(2)
    return float(quantile * np.sqrt(n_models * (n_models + 1) / (6 * n_sets)))
