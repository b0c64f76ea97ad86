"""What a campaign has learned so far: how well it predicts, its best runs, and each effect."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stable_elm.evaluation.validate.responses import column_importances, response
from stable_elm.experiments.definition import Definition
from stable_elm.experiments.learning import Learned
from stable_elm.report.drawing import BLUE, GREY, ORANGE, legend_above, response_curve
from stable_elm.report.page import Section, picture
from stable_elm.report.ticks import label

_MOST_EFFECTS = 8


def learned_sections(learned: Learned, definition: Definition) -> list[Section]:
    """One for each result."""
    settings = list(column_importances(learned.model, learned.X))[:_MOST_EFFECTS]
    sections = []
    for j, name in enumerate(learned.names):
        pictures = []
        if learned.errors(j):
            caption = (
                "Each run, as a model without it predicts it. A triangle is a limit, as in <0.05."
            )
            pictures.append(picture(caption, _left_out, learned, j))
        caption = "The results, in the sheet's order."
        pictures.append(picture(caption, _progress, learned, j, definition.goals.get(name)))
        effects = [response(learned.model, learned.X, setting, j) for setting in settings]
        means = np.concatenate([curve for each in effects for curve in each.curves.values()])
        for effect in effects:
            is_log = definition.bounds[effect.column][2:] == ("log",)
            caption = f"The mean prediction as {effect.column} is varied."
            pictures.append(picture(caption, _effect, effect, is_log, means))
        sections.append(Section(f"What is known of {name}", learned.summary(j), pictures=pictures))
    return sections


def _left_out(ax: Axes, learned: Learned, j: int) -> None:
    measured, predicted = learned.measured[:, j], learned.left_out[:, j]
    for side, marker in zip((-1, 0, 1), "<o>", strict=True):
        at = learned.sides[:, j] == side
        ax.scatter(measured[at], predicted[at], s=18, marker=marker, color=ORANGE if side else BLUE)
    middle = float(np.nanmean(measured))
    ax.axline((middle, middle), slope=1, color=GREY, linewidth=1)
    ax.set(xlabel=f"measured {label(learned.names[j])}", ylabel="predicted when left out")


def _progress(ax: Axes, learned: Learned, j: int, aim: str | None) -> None:
    values, runs = learned.measured[:, j], np.arange(1, len(learned.X) + 1)
    ax.scatter(runs, values, s=18, color=BLUE, label="run")
    if best := {"max": np.fmax, "min": np.fmin}.get(str(aim).lower()):
        ax.step(runs, best.accumulate(values), where="post", color=ORANGE, label="best so far")
    else:
        for limit in filter(str.strip, (aim or "").split(":")):
            ax.axhline(float(limit), color=ORANGE, linestyle="--", label="goal")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="runs done", ylabel=label(learned.names[j]))
    legend_above(ax, ncols=3)


def _effect(ax: Axes, effect: Any, is_log: bool, means: Any) -> None:
    """All on one scale, so that a slight effect looks slight."""
    response_curve(ax, effect)
    if margin := 0.05 * np.ptp(means):
        ax.set_ylim(means.min() - margin, means.max() + margin)
    if is_log:
        ax.set_xscale("log")
