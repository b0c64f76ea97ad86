"""The tables of a comparison, from each model's records on the folds."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from stable_elm._numerics.arrays import Array
from stable_elm.studies import significance
from stable_elm.studies.trials import Record, mean_of

_MEANS = ("train_error", "log_loss", "balanced_accuracy", "auc", "coverage")
_TIMES = ("fit_seconds", "predict_seconds")
SUMMARY_COLUMNS = ("dataset", "score")  # those that only some summaries have


def loss_of(row: Record) -> float:
    """By the user's score, if there is one."""
    return float(row["test_error"] or 0 if row.get("score") is None else -row["score"])


def summary_row(name: str, records: list[Record], seed_spread: float | None) -> Record:
    errors = [record["test_error"] for record in records if "test_error" in record]
    failures = [record["failure"] for record in records if "failure" in record]
    score = mean_of(records, "score")
    return {
        "model": name,
        **({} if score is None else {"score": score}),
        "test_error": mean_of(records, "test_error"),
        "test_sd": float(np.std(errors, ddof=1)) if len(errors) > 1 else None,
        **{key: mean_of(records, key) for key in (*_MEANS, *_TIMES)},
        "seed_spread": seed_spread,
        "failure": f"{len(failures)} of {len(records)} folds: {failures[0]}" if failures else None,
        "warning": next((record["warning"] for record in records if "warning" in record), None),
    }


def pair_tests(losses: dict[str, Array], test_over_train: float) -> list[Record]:
    """``losses`` are by fold, for the best model first."""
    rows: list[Record] = []
    for better, worse in combinations(losses, 2):
        gaps = losses[worse] - losses[better]
        row: Record = {"better": better, "worse": worse, "difference": float(gaps.mean())}
        row["p_wilcoxon"] = significance.wilcoxon_p(gaps)
        row["p_corrected"] = significance.corrected_t_p(gaps, test_over_train)
        rows.append(row)
    adjusted = significance.holm([row["p_corrected"] for row in rows]) if rows else []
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


def ranked(summary: list[Record]) -> tuple[list[Record], Friedman | None]:
    """Mean ranks, and their test. A model ranks last where it failed."""
    models, sets = (
        list(dict.fromkeys(row[key] for row in summary)) for key in ("model", "dataset")
    )
    losses = np.full((len(sets), len(models)), np.inf)
    for row in summary:
        if row["failure"] is None:
            losses[sets.index(row["dataset"]), models.index(row["model"])] = loss_of(row)
    ranks = rankdata(losses, axis=1)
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
