"""The tables of a comparison, from each model's records on the folds."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from stable_elm._numerics.arrays import Array
from stable_elm.data.folds import Split
from stable_elm.evaluation.compare import significance
from stable_elm.evaluation.compare.trials import ResultRow, mean_of

_MEANS = ("train_error", "log_loss", "balanced_accuracy", "auc", "coverage")
_TIE = 1e-12  # a smaller relative difference is round-off
_TIMES = ("fit_seconds", "predict_seconds")
SUMMARY_COLUMNS = ("dataset", "score", "score_sd")  # those that only some summaries have


def loss_of(row: ResultRow) -> float:
    """By the user's score, if there is one."""
    return float(row["test_error"] or 0 if row.get("score") is None else -row["score"])


def deviation_of(records: list[ResultRow], name: str) -> float | None:
    values = [record[name] for record in records if name in record]
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def summary_row(name: str, records: list[ResultRow], seed_spread: float | None) -> ResultRow:
    failures = [record["failure"] for record in records if "failure" in record]
    score = mean_of(records, "score")
    return {
        "model": name,
        **({} if score is None else {"score": score, "score_sd": deviation_of(records, "score")}),
        "test_error": mean_of(records, "test_error"),
        "test_sd": deviation_of(records, "test_error"),
        **{key: mean_of(records, key) for key in (*_MEANS, *_TIMES)},
        "seed_spread": seed_spread,
        "failure": f"{len(failures)} of {len(records)} folds: {failures[0]}" if failures else None,
        "warning": next((record["warning"] for record in records if "warning" in record), None),
    }


def _pairs(models: list[str], control: str | None) -> list[tuple[str, str]]:
    """The family of tests that Holm's method corrects for (Demšar)."""
    return [pair for pair in combinations(models, 2) if control is None or control in pair]


def tests_of(
    results: dict[str, list[ResultRow]], splits: list[Split], control: str | None = None
) -> list[ResultRow]:
    """Of the models that never failed. A fold counts once, with its mean over seeds."""
    losses = {
        name: np.reshape(list(map(loss_of, records)), (-1, len(splits))).mean(axis=0)
        for name, records in results.items()
        if not any("failure" in record for record in records)
    }
    n_train, n_test = np.sum([list(map(len, split)) for split in splits], axis=0)
    rows: list[ResultRow] = []
    for better, worse in _pairs(sorted(losses, key=lambda name: losses[name].mean()), control):
        gaps = losses[worse] - losses[better]
        gaps[np.isclose(losses[worse], losses[better], rtol=_TIE, atol=0)] = 0
        row: ResultRow = {
            "better": better,
            "worse": worse,
            "difference": max(float(gaps.mean()), 0.0),
        }
        row["p_wilcoxon"] = significance.wilcoxon_p(gaps)
        row["p_corrected"] = significance.corrected_t_p(gaps, n_test / n_train)
        rows.append(row)
    return _with_holm(rows, "p_corrected")


def tests_across_sets(summary: list[ResultRow], control: str | None = None) -> list[ResultRow]:
    """Wilcoxon's test on one figure for each set, as Demšar advises. A failure is a loss."""
    losses = dict(zip(*_losses_by_model(summary), strict=True))
    rows: list[ResultRow] = []
    for better, worse in _pairs([row["model"] for row in ranked(summary)[0]], control):
        gaps = np.array(list(map(_relative_gap, losses[worse], losses[better])))
        is_tied = gaps == 0
        if np.sign(gaps[~is_tied]) @ rankdata(abs(gaps[~is_tied])) < 0:
            better, worse, gaps = worse, better, -gaps
        row = {"better": better, "worse": worse, "wins": int(np.sum(gaps > 0))}
        row |= {"ties": int(is_tied.sum()), "losses": int(np.sum(gaps < 0))}
        rows.append(row | {"p_wilcoxon": significance.wilcoxon_p(gaps)})
    return _with_holm(rows, "p_wilcoxon")


def _relative_gap(a: float, b: float) -> float:
    """For two errors this is tanh(½ log(a / b)), so it ranks as the logarithm of their ratio.

    Unlike that, it also holds for an error of 0 and for a score of either sign.
    """
    if np.isclose(a, b, rtol=_TIE, atol=0):
        return 0.0
    return a - b if np.isinf(a - b) else (a - b) / (abs(a) + abs(b))


def _with_holm(rows: list[ResultRow], key: str) -> list[ResultRow]:
    adjusted = significance.holm([row[key] for row in rows]) if rows else []
    return [row | {"p_holm": p} for row, p in zip(rows, adjusted, strict=True)]


class Friedman(NamedTuple):
    """Whether the models' mean ranks differ, and by how much two must differ at 5% (Nemenyi)."""

    statistic: float
    p_value: float
    critical_difference: float

    def __str__(self) -> str:
        return (
            f"Friedman's test: χ² = {self.statistic:.3g}, p = {self.p_value:.3g}. Two mean ranks "
            f"differ at 5% if they are over {self.critical_difference:.3g} apart (Nemenyi)."
        )


def _losses_by_model(summary: list[ResultRow]) -> tuple[list[str], Array]:
    models, sets = (
        list(dict.fromkeys(row[key] for row in summary)) for key in ("model", "dataset")
    )
    losses = np.full((len(sets), len(models)), np.inf)
    for row in summary:
        if row["failure"] is None:
            losses[sets.index(row["dataset"]), models.index(row["model"])] = loss_of(row)
    return models, losses.T


def ranked(summary: list[ResultRow]) -> tuple[list[ResultRow], Friedman | None]:
    """Mean ranks, and their test. A model ranks last where it failed."""
    models, by_model = _losses_by_model(summary)
    ranks = rankdata(losses := by_model.T, axis=1)
    order = np.argsort(ranks.mean(axis=0), kind="stable")
    wins = (losses == losses.min(axis=1, keepdims=True)) & np.isfinite(losses)
    rows = [
        {"model": models[j], "mean_rank": float(ranks[:, j].mean()), "wins": int(wins[:, j].sum())}
        for j in order
    ]
    if min(ranks.shape) < 2:
        return rows, None
    test = Friedman(*significance.friedman(ranks), significance.critical_difference(*ranks.shape))
    return rows, test
