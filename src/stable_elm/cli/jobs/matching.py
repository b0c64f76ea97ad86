"""Finding a saved model's columns in a new file."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import state_of
from stable_elm.data.labelled_table import LabelledTable, inputs_and_targets
from stable_elm.data.targets import Labels
from stable_elm.data.time_order import time_column_of
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.estimators._base.tasks import event_of
from stable_elm.io.columns import plain_table
from stable_elm.io.reading import find_columns, gather, match_columns, open_table
from stable_elm.io.table_file import INDEX, Piece, ReadOptions, TableError, TableFile
from stable_elm.models.fitted import Fitted
from stable_elm.persist.model_file import load


def load_table_model(
    path: Path, threshold: float | None = None, event: str | None = None
) -> BaseELM:
    """A ``threshold`` or an ``event`` replaces the model's own."""
    model = load(path)
    if hasattr(model, "simulate"):
        raise ValueError(f"{path} is a dynamic model: use stable-elm simulate.")
    model = single_estimator(model, "This command")
    if threshold is not None:
        if not hasattr(model, "classes_"):
            raise ValueError(
                f"--threshold and --cost are for classes, and {path} predicts numbers."
            )
        model.set_params(threshold=threshold)
    if event is not None:
        if threshold is None:
            raise ValueError("--event goes with --cost or --threshold.")
        model.set_params(event=event)
    return model


def require_clear_event(model: Any) -> None:
    """Costs for the wrong class reverse every decision, so even classes need a plain "yes"."""
    fitted, event = state_of(model), event_of(model)
    if model.event is not None or fitted.class_totals is None:
        return
    totals = fitted.class_totals[list(fitted.targets.columns[0])]
    is_yes = not isinstance(event, str) or event.lower() in ("yes", "y", "true", "1", "positive")
    if totals[fitted.rare_class] > totals.min() and not is_yes:
        raise ValueError(
            f"The classes {listing(model.classes_.tolist())} are about as common. Name the one "
            "that is costly to miss with --event."
        )


def open_for(model: BaseELM, path: Path, options: ReadOptions) -> TableFile:
    """The file, with what it leaves in doubt read as in the model's training file."""
    fitted = state_of(model)
    is_sparse = bool(fitted.inputs.projection)
    return open_table(
        path,
        replace(options, known_styles=fitted.file_styles, keeps_sparse=is_sparse, skips_words=True),
    )


def inputs_in(
    file: TableFile, model: BaseELM, options: ReadOptions, optional: Collection[str] = ()
) -> list[Piece]:
    """The model's inputs, of which the file may lack the ``optional`` ones."""
    matches, kinds = match_columns(list(optional), file.names), input_kinds(state_of(model))
    absent = [name for name, match in matches.items() if file.has_header and not match]
    kinds = {name: kind for name, kind in kinds.items() if name not in absent}
    return select_as(file, state_of(model), kinds, options)


def input_kinds(fitted: Fitted) -> dict[str, str | None]:
    inputs = fitted.inputs
    columns = zip(inputs.labels, inputs.kinds, inputs.levels, strict=True)
    return {name: _kind_to_read(kind, levels) for name, kind, levels in columns}


def _kind_to_read(kind: str, levels: Collection[str]) -> str:
    if kind == "category":
        return "labels with NA" if "NA" in levels else "labels"
    return kind if kind in ("number", "date") else "verbatim"


def select_as(
    file: TableFile, fitted: Fitted, kinds: Mapping[str, str | None], options: ReadOptions
) -> list[Piece]:
    """The wanted columns under the model's own names, which the file may spell in another case."""
    name_in_file = dict(
        zip(_model_names(file, fitted, list(kinds), options), file.names, strict=True)
    )
    absent = {
        name: None
        for name in kinds
        if file.omits_zero_columns and name.startswith("feature") and name not in name_in_file
    }
    wanted = [name for name in kinds if name not in absent]
    in_file = [name_in_file[match] for match in find_columns(wanted, list(name_in_file))]

    def renamed(piece: Piece) -> Iterator[pa.Table]:
        for table in piece():
            zeros = [pa.repeat(0.0, len(table))] * len(absent)
            yield pa.table([*table.columns, *zeros], names=[*wanted, *absent])

    return [
        partial(renamed, piece)
        for piece in file.select({o: kinds[w] for o, w in zip(in_file, wanted, strict=True)})
    ]


def _model_names(
    file: TableFile, fitted: Fitted, wanted: list[str], options: ReadOptions
) -> list[str]:
    """What to call the file's columns. Position counts only where one side has no names."""
    inputs, layout = fitted.inputs.labels, list(fitted.file_columns or ())
    targets = set(wanted) - set(inputs) or set(fitted.targets.names or ())
    model_has_names = fitted.inputs.has_text_names and not all(
        name.startswith("column") and name[6:].isdigit() for name in inputs
    )
    if file.has_header and (model_has_names or all(match_columns(inputs, file.names).values())):
        return file.names
    if not fitted.inputs.has_text_names:
        options.note("The model has no column names, so columns are taken in order.")
        others = targets | {n for n, why in file.left_out.items() if why == INDEX}
        unlabelled = [name for name in file.names if name not in others]
        if len(unlabelled) == len(inputs):
            by_order = dict(zip(unlabelled, inputs, strict=True))
            return [by_order.get(name, name) for name in file.names]
    for candidate in (layout, [name for name in layout if name not in targets], inputs):
        if len(candidate) == len(file.names):
            options.note("Columns are matched by position, as there are no names to match.")
            return candidate
    raise TableError(
        f"Columns cannot be matched by name, and the file has {len(file.names)} of them where the "
        f"model has {len(inputs)} inputs: {listing(inputs)}. Give the file those names."
    )


def labelled_for(
    model: BaseELM,
    file: TableFile,
    named: tuple[str, ...],
    options: ReadOptions,
    weight: str | None = None,
    carried: Mapping[str, str] | None = None,
    as_labels: Collection[str] = (),
) -> LabelledTable:
    """The file's rows with the model's inputs and targets, under the model's names.

    ``carried`` gives further columns of the file, each with the name that it is to have. They
    are read as the model reads them, unless they are to be read ``as_labels``.
    """
    fitted: Fitted = state_of(model)
    names, types, kinds = _target_columns(fitted, file, named)
    if weight:
        (weight,) = find_columns([weight], file.names)
        kinds[weight] = "number"
    known = input_kinds(fitted) | kinds
    pieces = select_as(file, fitted, known, options)
    target_names = list(fitted.targets.names or names)
    known |= dict.fromkeys(as_labels, "category")
    extras = file.select({name: known.get(name) for name in carried}) if carried else []

    def renamed(number: int) -> Iterator[pa.Table]:
        beside = extras[number]() if carried else iter([])
        for table in pieces[number]():
            table = table.rename_columns(dict(zip(names, target_names, strict=True)))
            if carried:
                columns = [*table.columns, *next(beside).columns]
                table = pa.table(columns, [*table.column_names, *carried.values()])
            yield table

    table = LabelledTable.survey(
        [partial(renamed, n) for n in range(len(pieces))], target_names, file.is_large, options
    )
    return replace(
        table,
        inputs=fitted.inputs.labels,
        targets=dict(zip(target_names, types, strict=True)),
        weight=weight,
    )


def with_any_targets(
    model: BaseELM, file: TableFile, named: tuple[str, ...], options: ReadOptions
) -> tuple[pa.Table, pa.Table | None]:
    """All the rows' inputs; and their targets, blanks included, if the file has such columns."""
    fitted: Fitted = state_of(model)
    inputs, known = input_kinds(fitted), list(fitted.targets.names or ())
    has_more = len(file.names) > len(inputs) and not (known and file.has_header)
    if not (named or has_more or any(match_columns(known, file.names).values())):
        return gather(select_as(file, fitted, inputs, options)), None
    names, types, kinds = _target_columns(fitted, file, named)
    table = gather(select_as(file, fitted, inputs | kinds, options))
    X, y = inputs_and_targets(table, list(inputs), dict(zip(names, types, strict=True)))
    return X, y.rename_columns(known or names)


def _target_columns(
    fitted: Fitted, file: TableFile, named: tuple[str, ...]
) -> tuple[list[str], list[pa.DataType], dict[str, str]]:
    """Their names, their types, and the kinds to read them as."""
    targets = fitted.targets
    types, classes = [pa.float64()] * targets.width, [list[str]()] * targets.width
    if isinstance(targets, Labels):
        classes = [of_target.tolist() for of_target in targets.classes]
        types = [
            pa.string() if c.dtype.kind in "OU" else pa.from_numpy_dtype(c.dtype)
            for c in targets.classes
        ]
    names = (
        find_columns(named, file.names)
        if named
        else list(targets.names or file.names[-len(types) :])
    )
    if len(names) != len(types):
        raise TableError(f"The model has {len(types)} targets; name each once with --target.")
    kinds = {
        name: _kind_to_read("category" if kind == pa.string() else "number", known)
        for name, kind, known in zip(names, types, classes, strict=True)
    }
    if named and not file.has_header and fitted.file_columns:
        raise TableError(
            "A file with no header must follow the training file's layout; leave out --target."
        )
    return names, types, kinds


def time_among(model: BaseELM, X: pa.Table) -> list[str]:
    """The name of the input that gives the time, if any: as in the fit, or else by these rows."""
    fitted = state_of(model)
    inputs, moving = fitted.inputs, fitted.outside_rule.open_columns
    for name, kind, span in zip(inputs.labels, inputs.kinds, inputs.spans, strict=True):
        if kind == "number" and span.start in moving:  # every date moves, but only one number
            return [name]
    position = time_column_of(plain_table(X))
    return [] if position is None else [X.column_names[position]]
