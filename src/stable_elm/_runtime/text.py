"""Numbers and users' text, made fit to print."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_SHARES = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "coverage",
    "in_band",
    "training_miss",
    "test_miss",
)
_HEADINGS = {"rmse": "RMSE", "mae": "MAE", "auc": "AUC", "r2": "R²", "coverage": "95% coverage"}


def printable(text: object) -> str:
    """Control characters shown as escapes, so that they cannot act on a terminal or a page."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def cell(name: str, value: Any) -> str:
    """``name`` is that of one of our scores, which sets the digits, or else empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list):
        return "\n".join(map(printable, value))
    if not isinstance(value, float):
        return printable(value)
    if name in _SHARES:
        return f"{value:.1%}"
    if name in ("r2", "auc") and abs(value) < 10:
        return f"{value:z.3f}"
    least_whole = 1e3 if name == "cost" else 1e4  # a year has no comma
    return f"{value:,.0f}" if least_whole <= abs(value) < 1e9 else f"{value:.4g}"


def heading(name: str) -> str:
    return _HEADINGS.get(name, name.replace("_", " "))


def _with_rounded_bias(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """A bias has no digits beyond those of the error beside it."""
    if "bias" not in row or not 0 < row.get("rmse", 0) < math.inf:
        return row
    decimals = max(3 - math.floor(math.log10(row["rmse"])), 0)
    return {**row, "bias": round(row["bias"], decimals) + 0.0}


def grid_of(rows: Sequence[Mapping[str, Any]], are_scores: bool = True) -> list[list[str]]:
    """Headings, then cells. A column with nothing in it is left out.

    Unless they ``are_scores``, the columns have the user's names, which say nothing of their form.
    """
    names = [
        n
        for n in dict.fromkeys(n for row in rows for n in row)
        if any(cell(n, r.get(n)) for r in rows)
    ]
    if not are_scores:
        return [names, *([cell("", row.get(name)) for name in names] for row in rows)]
    body = [[cell(name, row.get(name)) for name in names] for row in map(_with_rounded_bias, rows)]
    return [list(map(heading, names)), *body]


def text_table(rows: Sequence[Mapping[str, Any]]) -> str:
    grid = grid_of(rows)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in grid)
