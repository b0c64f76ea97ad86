"""The page that says whether to trust a fitted model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stable_elm._runtime.files import PathLike
from stable_elm._runtime.text import cell
from stable_elm.evaluation.validate.events import Costs, Events
from stable_elm.evaluation.validate.outcomes import Outcome, RegressionOutcome
from stable_elm.evaluation.validate.responses import (
    column_importances,
    has_columns,
    response,
    spectrum_in,
)
from stable_elm.evaluation.validate.segments import Segments
from stable_elm.report import drawing
from stable_elm.report.page import Picture, Section, picture, write_page

_MOST_CURVES = 5
_MOST_TARGETS_DRAWN = 8


def write_model_page(
    path: PathLike,
    model: Any,
    X: pa.Table,
    results: dict[str, list[Outcome]],
    scores: list[dict[str, Any]],
    method: str,
    notes: Sequence[str],
    warnings: Sequence[str],
    costs: Costs | None,
    segments: Sequence[Segments],
    is_unseen: bool,
) -> None:
    """``results`` holds the outcomes of the model, then of the naive and the linear baseline."""
    outcomes, naive, *_ = results.values()
    sections = [Section("Before you rely on it", warnings=warnings)] if warnings else []
    sections.append(Section("Error on unseen rows" if is_unseen else "Error", method, scores))
    if events := Events.of(outcomes[0], bool(costs)):
        sections.append(_thresholds(events, costs))
    sections += [_where_it_fails(each, outcomes, costs) for each in segments]
    sections += [
        Section(f"Predictions of {o.target}", pictures=_diagnostics(o))
        for o in outcomes[:_MOST_TARGETS_DRAWN]
    ]
    if has_columns(model):
        sections.append(_drivers(model, X, outcomes))
    if notes:
        sections.append(Section("How the file was read", " ".join(notes)))
    summary = " ".join(map(_verdict, outcomes[:3], naive))
    if events and len(outcomes) == 1:
        summary = events.in_words(costs)
    tested_on = "rows that it had not seen" if is_unseen else "rows that it has partly learned"
    summary = f"The model was tested on {tested_on}. {summary}"
    write_page(
        path, "Predicting " + ", ".join(outcome.target for outcome in outcomes), summary, sections
    )


def _thresholds(events: Events, costs: Costs | None) -> Section:
    used = costs or Costs(1, 1)
    text = (
        f"A row is flagged where its probability of {events.label!r} is above the threshold. The "
        f"cost counts {used.miss:g} for a miss and {used.alarm:g} for a false alarm, for which the "
        f"best threshold is {used.threshold:.3g}. Set your own with --cost MISS:ALARM."
    )
    caption = "Honest risks stay in the grey band. Any triangle marks rows with no event."
    pictures = [picture(caption, drawing.small_risks, events)]
    return Section("Choosing a threshold", text, events.table(used), pictures)


def _where_it_fails(segments: Segments, outcomes: list[Outcome], costs: Costs | None) -> Section:
    rows, text = segments.rows(outcomes, costs), ""
    if isinstance(outcomes[0], RegressionOutcome):
        text = "The bias is the mean of actual less predicted: above 0, the predictions run low."
    drawn = [row for row in rows if row["target"] == outcomes[0].target]
    caption = "The error in each segment."
    plot = picture(caption, drawing.errors_by_segment, drawn, segments.column, is_wide=True)
    return Section(segments.title, text, rows, [plot])


def _drivers(model: Any, X: Any, outcomes: list[Outcome]) -> Section:
    pictures, spectrum = [], spectrum_in(model, X)
    shares = columns = column_importances(model, X)
    if spectrum:  # whose columns never move one at a time
        caption = "Some rows' spectra, and how much shuffling each column changes the predictions."
        plot = picture(caption, drawing.spectrum, spectrum, columns, is_wide=True, grid=(2, 1))
        pictures.append(plot)
        shares = column_importances(model, X, spectrum)
    if len(shares) > 1:
        caption = "How much shuffling each input changes the predictions."
        pictures.append(picture(caption, drawing.importances, shares))
    leading = [name for name, share in shares.items() if share > 0.005 and name in columns]
    for name in leading[:_MOST_CURVES]:
        caption = f"Mean prediction as {name} is varied."
        found = response(model, X, name)
        draw = drawing.level_effects if found.grid.dtype.kind == "O" else drawing.response_curve
        pictures.append(picture(caption, draw, found))
    text = "These describe the model, not causes. Inputs that move together share their effect."
    text += f" The curves are for {outcomes[0].target}." * (len(outcomes) > 1)
    return Section("What drives the predictions", text, pictures=pictures)


def _verdict(outcome: Outcome, naive: Outcome) -> str:
    if isinstance(outcome, RegressionOutcome):
        held = outcome.scores().get("coverage")
        return (
            f"It misses {outcome.target} by about "
            f"{cell('', outcome.error)} (RMSE), against {cell('', naive.error)} for always "
            "guessing the mean."
        ) + ("" if held is None else f" Its 95% intervals held {held:.1%} of the actual values.")
    return (
        f"It gets {outcome.target} right "
        f"{1 - outcome.error:.1%} "
        f"of the time, against {1 - naive.error:.1%} for always guessing the commonest class. "
        f"It finds {outcome.scores().get('recall', 0):.0%} of the rows of {outcome.rare_class!r}."
    )


def _diagnostics(outcome: Outcome) -> list[Picture]:
    captions: dict[Callable[..., None], str] = {}
    if isinstance(outcome, RegressionOutcome):
        captions[drawing.predicted_against_actual] = "Good predictions lie near the line."
        captions[drawing.residuals] = "Residuals. A trend here is something that the model misses."
        if outcome.intervals:
            captions[drawing.coverage] = "Intervals that hold stay within the grey band."
    else:
        captions[drawing.confusion_matrix] = "Confusion matrix. Off the diagonal are the mistakes."
        if not Events.of(outcome):  # whose risks have a plot of their own
            captions[drawing.reliability] = "Honest probabilities stay in the grey band."
        if outcome.chances and np.any(outcome.truth == outcome.rare_class):
            rare = outcome.rare_class
            captions[drawing.precision_recall] = f"Finding more of {rare!r} costs false alarms."
    return [picture(caption, draw, outcome) for draw, caption in captions.items()]
