"""From a sheet of runs to its model, its next runs and its best settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import set_state, state_of
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.cli.jobs.matching import inputs_in, open_for
from stable_elm.cli.jobs.predictions import carried, with_carried
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.estimators.auto_elm import AutoELMRegressor
from stable_elm.experiments.campaign import Campaign
from stable_elm.experiments.constraints import names_in
from stable_elm.experiments.mixtures import sums_in
from stable_elm.experiments.optimize import optimize
from stable_elm.experiments.question import Question
from stable_elm.experiments.suggest import among_candidates, suggest
from stable_elm.io.reading import gather
from stable_elm.io.table_file import ReadOptions

Note = Callable[[str], None]

_FEWEST_RESULTS = 3
_FEWEST_STEPS = 50  # in a range whose step is not stated, unless the sheet is typed more coarsely


def next_runs(campaign: Campaign, n: int, given: dict[str, Any], note: Note) -> pa.Table:
    """``given`` holds the keywords of `suggest`."""
    runs = {"pending": campaign.pending, "failed": campaign.failed}
    if (model := model_of(campaign, given, note)) is None:
        note("With so few results, the new runs are spread over the bounds.")
    return _within_sheet(
        lambda **limits: suggest(model, n, **runs, **limits), campaign, given, note
    )


def best_runs(campaign: Campaign, n: int, given: dict[str, Any], note: Note) -> pa.Table:
    model, failed = required(model_of(campaign, given, note)), campaign.failed
    return _within_sheet(
        lambda **limits: optimize(model, n=n, failed=failed, **limits), campaign, given, note
    )


def chosen_candidates(
    model: Any,
    path: Path,
    options: ReadOptions,
    keep: tuple[str, ...],
    n: int,
    given: dict[str, Any],
    campaign: Campaign | None,
) -> pa.Table:
    file = open_for(model, path, options)
    X = gather(inputs_in(file, model, options, optional=given["fixed"]))
    limits = {name: value for name, value in given.items() if name != "random_state"}
    runs = (campaign.pending, campaign.failed) if campaign else ()
    table, rows = among_candidates(Question.of("suggest", model, **limits), X, n, *runs)
    return with_carried(gather(carried(file, keep)).take(rows), table) if keep else table


def required(model: Any) -> Any:
    if model is None:
        raise ValueError(f"This needs {_FEWEST_RESULTS} runs with each result that the goals name.")
    return model


def model_of(campaign: Campaign, given: dict[str, Any], note: Note) -> Any:
    """None while a result has too few values. It knows the levels that are still to be tried."""
    X, Y = (table.filter(campaign.is_done) for table in (campaign.settings, campaign.results))
    if len(campaign.settings):
        note(
            f"Runs: {len(X)} done, {len(campaign.pending)} pending, {len(campaign.failed)} failed."
        )
    if min(len(column.drop_null()) for column in Y.columns) < _FEWEST_RESULTS:
        return None
    encoder = TableEncoder(use=tuple(X.column_names))
    fitted = state_of(
        model := AutoELMRegressor(encoder=encoder, drop_outliers=False, random_state=0).fit(
            X, Y, groups=False, time=False
        )
    )
    codes = []
    for code in fitted.inputs.encoding.columns:
        if code.levels:
            code = code.with_levels_of(campaign.settings[code.name].combine_chunks())
            stated = pa.array(map(str, given["bounds"].get(code.name, ())), pa.string())
            if new := code.with_levels_of(stated).levels[len(code.levels) :]:
                warn(
                    f"No run has {code.name} = {listing(new)} yet. Is it spelt right?", ModelWarning
                )
            code = code.with_levels_of(stated)
        codes.append(code)
    set_state(model, replace(fitted, inputs=fitted.inputs.with_codes(codes)))
    return model


def _within_sheet(
    search: Callable[..., pa.Table], campaign: Campaign, given: dict[str, Any], note: Note
) -> pa.Table:
    """With the sheet's ranges and sums, and in round numbers if the constraints allow."""
    settings, bounds = campaign.settings, {}
    for name in (name for name in settings.column_names if name not in given["fixed"]):
        bounds[name] = _bounds(name, settings[name], given["bounds"].get(name, (None, None)))
    given = given | {"constraints": [*given["constraints"], *_sums(settings, given, note)]}
    stepped = {
        name: _in_round_steps(sides, settings[name][: 0 if name in given["continuous"] else None])
        for name, sides in bounds.items()
    }
    with suppress(ValueError):
        return _readable(search(**given | {"bounds": stepped}), settings.column_names)
    return _readable(search(**given | {"bounds": bounds}), settings.column_names)


def _readable(runs: pa.Table, settings: list[str]) -> pa.Table:
    """With each prediction rounded to a hundredth of its interval's width, or finer."""
    columns = {name: runs[name] for name in runs.column_names if name not in settings}
    digits = {"chance": 3} if "chance" in columns else {}
    for name in (name for name in columns if f"{name}_lower" in columns):
        width = np.min(np.subtract(*(runs[f"{name}_{end}"] for end in ("upper", "lower"))))
        if width > 0:
            places = 2 - int(np.floor(np.log10(width)))
            digits |= dict.fromkeys((name, f"{name}_lower", f"{name}_upper"), places)
    for name, places in digits.items():
        runs = runs.set_column(
            runs.column_names.index(name), name, [runs[name].to_numpy().round(places)]
        )
    return runs


def _bounds(name: str, column: pa.ChunkedArray, stated: Any) -> Any:
    """Pending and failed runs count too, so a first design's ranges need not be typed again."""
    if isinstance(stated, list) or None not in stated:
        return stated
    if not len(column := column.drop_null()):
        raise ValueError(
            f"{name!r} has no values yet. Give it a range or levels with --bound, or --drop it."
        )
    if column.type == pa.string():
        return sorted(column.unique().to_pylist())
    ends = pc.min_max(column).as_py().values()
    return *(
        end if side is None else side for side, end in zip(stated, ends, strict=False)
    ), *stated[2:]


def _in_round_steps(sides: Any, column: pa.ChunkedArray) -> Any:
    is_range = isinstance(sides, tuple) and [type(side) for side in sides] == [float, float]
    if not (is_range and 0 < sides[1] - sides[0] < np.inf):
        return sides
    step = 10 ** np.floor(np.log10((sides[1] - sides[0]) / _FEWEST_STEPS))
    values = np.r_[column.drop_null().to_pylist(), sides] if len(column.drop_null()) else None
    while (
        values is not None
        and step < 0.5
        and np.allclose(tens := values / (10 * step), tens.round(), 0, 1e-6)
    ):
        step *= 10
    if values is not None and np.allclose(counts := (values - sides[0]) / step, counts.round()):
        # Runs in fives show the equipment's step. A design's few levels do not.
        common = np.gcd.reduce(counts.round().astype(int))
        step *= common if common in (2, 5, 10) and counts[-1] >= 8 * common else 1
    return float(f"{np.ceil(sides[0] / step - 1e-6) * step:.15g}"), sides[1], float(f"{step:.1g}")


def _sums(settings: pa.Table, given: dict[str, Any], note: Note) -> list[str]:
    names = [field.name for field in settings.schema if pa.types.is_floating(field.type)]
    runs = np.array([settings[name].to_numpy() for name in names]).reshape(
        len(names), len(settings)
    )
    stated = [set(names_in(text, settings.column_names)) for text in given["constraints"]]
    texts = []
    for parts, total in sums_in(runs.T):
        if not any(named.issuperset(names[j] for j in parts) for named in stated):
            texts.append(f"{' + '.join(f'`{names[j]}`' for j in parts)} == {total:.15g}")
            note(f"Keeping {texts[-1].replace('`', '').replace('==', '=')}, as in the runs so far.")
    return texts
