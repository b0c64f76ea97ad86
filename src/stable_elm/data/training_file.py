"""Deciding the role of each column of a training file."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from stable_elm._runtime.checks import listing
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.data import roles as judge
from stable_elm.data.encoding.identifiers import identifiers
from stable_elm.data.encoding.text import text_widths
from stable_elm.data.labelled_table import LabelledTable
from stable_elm.data.roles import MOST_CLASSES, Roles
from stable_elm.io.columns import plain_table, plain_targets
from stable_elm.io.reading import find_columns, gather
from stable_elm.io.table_file import INDEX, ReadOptions, TableError, TableFile
from stable_elm.io.text_columns import typed


def training_table(
    file: TableFile, roles: Roles, options: ReadOptions
) -> tuple[LabelledTable, str]:
    """Decide the targets, the inputs and the task, and say what was decided."""
    note = options.note
    targets, drop, use, as_labels, by = (
        list(dict.fromkeys(find_columns(names, file.names)))
        for names in (roles.targets, roles.drop, roles.use, roles.categorical, roles.by)
    )
    group, time, weight = (
        name and find_columns([name], file.names)[0]
        for name in (roles.group, roles.time, roles.weight)
    )
    special = list(filter(None, (group, time, weight)))
    if clash := set(targets) & set(special):
        raise TableError(f"Column {min(clash)!r} is a target, so it can have no other role.")
    if clash := set(drop) & {*targets, *use}:
        raise TableError(f"Column {min(clash)!r} is both dropped and asked for.")
    asked, unwanted = {*targets, *use, *as_labels, *special}, set(drop) - set(special)
    left_out = {n: why for n, why in file.left_out.items() if n not in asked and n not in unwanted}
    unwanted.update(left_out)
    kinds: dict[str, str | None] = {
        n: "category" if n in as_labels else None for n in file.names if n not in unwanted
    }
    if group and group not in use:
        kinds[group] = "category"
    if weight:
        kinds[weight] = "number"
    how = (
        ""
        if targets
        else ", as the file declares"
        if file.declared_targets
        else ", the last column"
    )
    targets = targets or [name for name in file.declared_targets if name in kinds]
    if len(kinds) <= max(len(targets), 1):
        raise TableError(
            f"A model needs a target and an input, but the columns are {listing(file.names)}. "
            "If they were not told apart, pass --delimiter."
        )
    if roles.task == "regression":
        kinds |= dict.fromkeys(targets, "number")
    carried = [name for name in by if name not in kinds]
    pieces = file.select(kinds | dict.fromkeys(carried))
    if not targets:
        first = next((table for piece in pieces for table in piece()), None)
        filled = (
            [field.name for field in first.schema if not pa.types.is_null(field.type)]
            if first
            else []
        )
        targets = [name for name in filled or kinds if name not in special + carried][-1:]
        if not targets:
            raise TableError("No column is left to be the target.")
    note(f"Target: {listing(targets)}{how and how + ' (change with --target)'}.")
    if options.keeps_unmeasured and targets[1:] and not file.is_large:
        rows = gather(pieces)
        tasks = {roles.task or judge.judge_task(name, rows[name])[0] for name in targets}
        options = replace(options, keeps_unmeasured=tasks == {"regression"})
    table = LabelledTable.survey(pieces, targets, file.is_large, options)
    table = replace(table, inputs=[name for name in table.inputs if name not in carried])

    verdicts = {name: judge.judge_task(name, table.sample[name]) for name in targets}
    task = roles.task or ("classification" if roles.ranking else verdicts[targets[0]][0])
    if roles.task is None and not roles.ranking:
        if any(verdict != task for verdict, _ in verdicts.values()):
            raise TableError(
                f"Some of the targets {listing(targets)} are classes and some are not. Pass --task."
            )
        note(f"Task: {task}, since {verdicts[targets[0]][1]} (change with --task).")
    types: dict[str, Any] = {
        name: _target_type(name, table.sample[name], task, roles.task is None) for name in targets
    }

    candidates, measured = (plain_table(table.sample.select(n)) for n in (table.inputs, targets))
    if roles.ranking:
        if task == "regression" or len(targets) > 1:
            raise TableError("--order is for one target that holds classes.")
        types[targets[0]] = _ordered(roles.ranking, types[targets[0]])
    with suppress_warnings(DataWarning), suppress(ValueError):  # the fit will say it
        candidates = typed(candidates, asked)[0]
    texts = text_widths(candidates, known := plain_targets(measured, len(measured)))
    naming = identifiers(candidates, known, {*asked, *texts})
    empty = [n for n in table.inputs if table.is_whole and not len(judge.present(table.sample[n]))]
    left_out |= dict.fromkeys(naming, INDEX)
    for reason in dict.fromkeys(left_out.values()):
        names = listing(name for name, why in left_out.items() if why == reason)
        note(f"Left out as {reason}: {names} (keep with --use).")
    if empty:
        note(f"Left out as empty: {listing(empty)}.")
    aside = [name for name in (group, weight) if name and name not in use]
    if aside:
        note(f"Not used as inputs: {listing(aside)} (keep with --use).")
    unwanted = {*naming, *empty, *aside, *drop}
    inputs = [name for name in table.inputs if name not in unwanted]
    if not inputs:
        raise TableError("No input column is left. Keep one with --use.")
    if as_texts := [name for name in inputs if name in texts]:
        note(f"Free text, which the model 'auto' reads: {listing(as_texts)}.")
    if as_categories := [n for n in inputs if judge.is_text(table.sample[n]) and n not in texts]:
        note(f"Read as categories: {listing(as_categories)}.")
    as_given = tuple(name for name in inputs if name in asked)
    return replace(table, inputs=inputs, targets=types, weight=weight, as_given=as_given), task


def _ordered(ranking: tuple[str, ...], kind: pa.DataType) -> pa.Array:
    if len(set(ranking)) < len(ranking):
        raise TableError(f"--order names a class twice: {listing(ranking)}.")
    try:
        return pa.array(ranking).cast(kind)
    except pa.ArrowInvalid:
        raise TableError(f"The classes are numbers, but --order has {listing(ranking)}.") from None


def _target_type(name: str, column: pa.ChunkedArray, task: str, is_guess: bool) -> pa.DataType:
    if pa.types.is_temporal(column.type):
        raise TableError(f"Target {name!r} holds dates or times. Choose another with --target.")
    if task == "regression":
        return pa.float64()
    n_classes = len(column.unique())
    if n_classes > MOST_CLASSES or (is_guess and n_classes > max(20, len(column) / 2)):
        raise TableError(
            f"Target {name!r} has {n_classes:,} different labels in {len(column):,} rows, too many "
            f"for classes (the limit is {MOST_CLASSES:,}). Choose with --target and --task."
        )
    if pa.types.is_boolean(column.type):
        return pa.bool_()
    return pa.string() if judge.distinct_whole_numbers(column) is None else pa.int64()
