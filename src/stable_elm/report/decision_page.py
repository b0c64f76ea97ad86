"""Plots and pages of Shapley contributions, Sobol indices and Pareto fronts."""

import json
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from stable_elm._runtime.files import PathLike
from stable_elm._runtime.text import cell
from stable_elm.evaluation.explain.shapley import with_values
from stable_elm.report.campaign_page import learned_sections
from stable_elm.report.drawing import BLUE, GREY, ORANGE, as_percent, legend_above
from stable_elm.report.page import Section, picture, write_page
from stable_elm.report.ticks import label, labels

_MOST_BARS, _MOST_POINTS, _MOST_ROWS_DRAWN = 12, 400, 6


def _name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), labels(names, 22))
    ax.set_ylim(len(names) - 0.4, -0.6)


def contributions(ax: Axes, table: pa.Table) -> None:
    """One row as steps from the baseline to the prediction, or many as a dot for each."""
    *columns, baseline = (column.to_numpy() for column in table.columns)
    values = np.array(columns)
    order = np.argsort(-np.abs(values).mean(axis=1), kind="stable")
    shown, rest = order[:_MOST_BARS], order[_MOST_BARS:]
    names, rows = [table.column_names[j] for j in shown], list(values[shown])
    if len(rest):
        names, rows = [*names, f"{len(rest)} others"], [*rows, values[rest].sum(axis=0)]
    if len(table) == 1:
        steps = np.ravel(rows)
        ends = baseline[0] + np.cumsum(steps)
        ax.barh(
            range(len(steps)),
            steps,
            left=ends - steps,
            color=[ORANGE if s < 0 else BLUE for s in steps],
        )
        ax.axvline(baseline[0], color=GREY, linewidth=1, label=f"baseline {cell('', baseline[0])}")
        ax.axvline(
            ends[-1],
            color="black",
            linewidth=1,
            linestyle="--",
            label=f"prediction {cell('', ends[-1])}",
        )
        ax.use_sticky_edges = False
        legend_above(ax, ncols=1)
    else:
        rng = np.random.default_rng(0)
        some = rng.permutation(len(table))[:_MOST_POINTS]
        size = np.clip(1000 / len(some), 8, 36)
        for position, amounts in enumerate(rows):
            heights = position + rng.uniform(-0.3, 0.3, len(some))
            ax.scatter(amounts[some], heights, s=size, color=BLUE, alpha=0.6, linewidths=0)
        ax.axvline(0, color=GREY, linewidth=1)
        ax.set_xlabel("contribution")
    ax.locator_params(axis="x", nbins=5)
    _name_rows(ax, names)
    if len(table) == 1:
        held = [(table.field(int(j)).metadata or {}).get(b"value") for j in shown] + [None]
        ax.set_yticklabels(list(map(_bar_label, names, held, np.ravel(rows).tolist())))


def _bar_label(name: str, value: bytes | None, amount: float) -> str:
    """Such as "doors = 2: −1,972"."""
    held = "" if value is None else f" = {label(value.decode(), 22)}"
    size = f"{abs(amount):,.0f}" if 100 <= abs(amount) < 1e9 else f"{abs(amount):.3g}"
    return f"{label(name, 22)}{held}: {'−' if amount < 0 else '+'}{size}"


def sobol_indices(ax: Axes, table: pa.Table) -> None:
    rows = table.sort_by([("total", "descending")])[:_MOST_BARS].to_pydict()
    places = range(len(rows["input"]))
    ax.barh(places, rows["total"], color=BLUE, alpha=0.35, label="with interactions")
    ax.barh(places, rows["first_order"], color=BLUE, label="alone")
    as_percent(ax.xaxis)
    ax.set_xlabel("share of the variance")
    legend_above(ax)
    _name_rows(ax, rows["input"])


def aims_of(front: pa.Table) -> list[str]:
    return list(json.loads((front.schema.metadata or {}).get(b"aims", "[]")))


def pareto_front(ax: Axes, front: pa.Table, aims: Sequence[str], runs: Any = None) -> None:
    """Two aims, each with its interval if it is a target, and the ``runs`` that measured both."""

    def error_bars(name: str) -> Any:
        if f"{name}_lower" not in front.column_names:
            return None
        ends = np.array([front[f"{name}_{end}"] for end in ("lower", "upper")])
        return abs(ends - front[name].to_numpy())

    x, y = (front[name].to_numpy() for name in aims)
    if runs is not None and set(aims) <= set(runs.column_names):
        across, up = (runs[name].to_numpy() for name in aims)
        ax.scatter(across, up, s=14, color=GREY, label="measured runs")
    bars = dict(zip(("xerr", "yerr"), map(error_bars, aims), strict=True))
    ax.errorbar(x, y, **bars, fmt="o", color=BLUE, elinewidth=0.6, label="predicted, by row")
    for row, point in enumerate(zip(x, y, strict=True), start=1):
        ax.annotate(str(row), point, (4, 4), textcoords="offset points", fontsize=8)
    ax.set(xlabel=label(aims[0]), ylabel=label(aims[1]))
    legend_above(ax)


def write_round_page(
    path: PathLike, runs: pa.Table, learned: Any, definition: Any, warnings: list[str]
) -> None:
    known = learned_sections(learned, definition) if learned else []
    summary = "The choice weighs a good prediction against what is still unknown."
    summary = summary if learned else "With so few results, they are spread over the bounds."
    section = Section("Runs to make", rows=runs.to_pylist(), warnings=warnings, are_scores=False)
    write_page(path, "The next runs", summary, [section, *known])


def write_optimum_page(
    path: PathLike, best: pa.Table, learned: Any, definition: Any, warnings: list[str]
) -> None:
    """``learned`` and ``definition`` are None for a model from a file."""
    runs = learned and pa.table(list(learned.measured.T), learned.names)
    known = learned_sections(learned, definition) if learned else []
    pictures = [
        picture("Bars are intervals for a new run.", pareto_front, best, pair, runs, is_wide=True)
        for pair in combinations(aims_of(best), 2)
    ]
    rows = [{"row": number} | row for number, row in enumerate(best.to_pylist(), start=1)]
    title = "The Pareto front" if pictures else "The best settings"
    summary = "On the front, no aim can improve unless another gets worse. " * bool(pictures)
    section = Section(
        "Predictions", rows=rows, pictures=pictures, warnings=warnings, are_scores=False
    )
    write_page(path, title, f"{summary}Confirm your choice by running it.", [section, *known])


def write_explanation_page(
    path: PathLike, title: str, table: pa.Table, X: pa.Table, warnings: list[str]
) -> None:
    pictures = [
        picture(
            f"Row {row + 1}. Blue raises it, and orange lowers it.",
            contributions,
            with_values(table[row : row + 1], X[row : row + 1]),
            is_wide=True,
        )
        for row in range(min(len(table), _MOST_ROWS_DRAWN))
    ]
    sections = [Section("Row by row", pictures=pictures)]
    if len(table) > 1:
        overview = picture("A dot for each row.", contributions, table, is_wide=True)
        sections.insert(0, Section("All rows", pictures=[overview]))
    sections[:0] = [Section("Before you rely on it", warnings=warnings)] * bool(warnings)
    summary = (
        "Shapley contributions, which lead from the baseline to each prediction. They describe "
        "the model, not causes."
    )
    write_page(path, f"Explaining {title}", summary, sections)


def write_sensitivity_page(
    path: PathLike, title: str, table: pa.Table, warnings: list[str]
) -> None:
    plot = picture("The inputs that matter most.", sobol_indices, table, is_wide=True)
    summary = "Each input's share in the variance of the prediction, within the bounds."
    section = Section("Sobol indices", rows=table.to_pylist(), pictures=[plot], warnings=warnings)
    write_page(path, f"Sensitivity of {title}", summary, [section])
