"""Comparing the families and the baselines on one file or several."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stable_elm.comparison import Comparison, compare
from stable_elm.estimators.registry import BY_FLAG
from stable_elm.studies.lineup import default_estimators
from stable_elm.tables.encode.roles import Roles
from stable_elm.tables.io.files import ReadOptions
from stable_elm.tables.io.reading import open_table
from stable_elm.tables.io.training import training_table
from stable_elm.validation.splits import time_splits
from stable_elm.workflows.fitting import stated_structure


def compare_files(
    paths: Sequence[Path],
    options: ReadOptions,
    roles: Roles,
    models: Sequence[str],
    n_folds: int,
    **settings: Any,
) -> Comparison:
    """``models`` are named as on the command line, and none means all."""
    datasets, tasks, are_several = {}, {}, len(paths) > 1
    for path in dict.fromkeys(paths):
        name = path.name if [other.name for other in paths].count(path.name) == 1 else str(path)
        reading = _naming(options, f"{name}: " * are_several)
        table, tasks[name] = training_table(open_table(path, reading), roles, reading)
        if not table.is_whole:
            n_sampled = len(table.sample)
            reading.note(f"Comparing on a random {n_sampled:,} of the {table.n_rows:,} rows.")
        stated = stated_structure(table, roles)
        datasets[name] = *table.in_hand(), stated and stated.groups
    if len(set(tasks.values())) > 1:
        kinds = ", ".join(f"{name} is {task}" for name, task in tasks.items())
        raise ValueError(f"The tables must share a task, but {kinds}. See --task.")
    as_given = () if are_several else table.as_given
    estimators = default_estimators(tasks[name] == "classification", as_given)
    if models:
        titles = {flag: family.name for flag, family in BY_FLAG.items()}
        titles |= {"linear": "linear", "trees": "boosted trees"}
        estimators = {titles[model]: estimators[titles[model]] for model in models}
    if are_several:
        settings["datasets"] = datasets
    else:
        settings["X"], settings["y"], settings["groups"] = datasets[name]
    if stated and stated.times is not None:
        settings["cv"] = time_splits(stated.times, n_folds)
        options.note(
            f"Each split tests a later stretch of {roles.time!r}, after a fit to all before it."
        )
    return compare(estimators, n_folds=n_folds, shuffle=roles.shuffle, **settings)


def _naming(options: ReadOptions, prefix: str) -> ReadOptions:
    return replace(options, skips_words=True, note=lambda text: options.note(prefix + text))
