"""Comparing the families and the baselines on one file or several."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stable_elm._runtime.file_kinds import Kind
from stable_elm._runtime.files import atomic_output
from stable_elm.cli.jobs.fitting import stated_roles
from stable_elm.comparison import Comparison, compare
from stable_elm.data.roles import Roles
from stable_elm.data.training_file import training_table
from stable_elm.evaluation.compare.lineup import DEFAULT_MODELS, named_estimator, title_of
from stable_elm.evaluation.compare.trials import parameters_named
from stable_elm.io.reading import open_table
from stable_elm.io.table_file import ReadOptions

_OF_THE_PAPER = ("elm", "bayesian", "hnbkm", "staelm")
_KINDS: dict[str, Kind] = {".tex": "typeset table", ".md": "typeset table"}
_KINDS |= {".pdf": "figure", ".svg": "figure"}


def compare_files(
    paths: Sequence[Path],
    options: ReadOptions,
    roles: Roles,
    models: Sequence[str],
    parameters: dict[str, Any],
    is_paper: bool,
    n_folds: int,
    **settings: Any,
) -> Comparison:
    """``models`` are named as on the command line. None means all, or those of He et al."""
    datasets, tasks, are_several = {}, {}, len(paths) > 1
    as_given: tuple[str, ...] = ()
    short = {path: path.stem if is_paper else path.name for path in paths}
    for path in short:
        name = short[path] if list(short.values()).count(short[path]) == 1 else str(path)
        reading = _naming(options, f"{name}: " * are_several)
        table, tasks[name] = training_table(open_table(path, reading), roles, reading)
        if not table.is_whole:
            n_sampled = len(table.sample)
            reading.note(f"Comparing on a random {n_sampled:,} of the {table.n_rows:,} rows.")
        said = stated_roles(replace(table, lengths=[len(table.sample)]), roles)[1]  # of the sample
        datasets[name] = *table.in_hand(), said["groups"] if roles.group else None
        as_given = (
            table.as_given if len(datasets) == 1 else tuple(set(as_given) & set(table.as_given))
        )
    if len(set(tasks.values())) > 1:
        kinds = ", ".join(f"{name} is {task}" for name, task in tasks.items())
        raise ValueError(f"The tables must share a task, but {kinds}. See --task.")
    estimators = {
        title_of(model): named_estimator(model, tasks[name] == "classification", as_given, is_paper)
        for model in models or (_OF_THE_PAPER if is_paper else DEFAULT_MODELS)
    }
    settings["control"] = settings.get("control") and title_of(settings["control"])
    for estimator in estimators.values() if options.keep_outliers else ():
        estimator.set_params(**dict.fromkeys(parameters_named(estimator, "drop_outliers"), False))
    settings["drop_outliers"] = parameters.get("drop_outliers", not options.keep_outliers)
    for parameter, value in parameters.items():
        if not (takers := [e for e in estimators.values() if parameter in e.get_params()]):
            raise ValueError(f"None of the models has a parameter {parameter!r}.")
        for estimator in takers:
            estimator.set_params(**{parameter: value})
    if are_several:
        settings["datasets"] = datasets
    else:
        settings["X"], settings["y"], settings["groups"] = datasets[name]
    if roles.time:
        settings["time"] = said["time"]
        options.note(
            f"Each split tests a later stretch of {roles.time!r}, after a fit to all before it."
        )
    return compare(estimators, n_folds=n_folds, shuffle=roles.shuffle or is_paper, **settings)


def kind_of_output(path: Path) -> Kind:
    return _KINDS.get(path.suffix.lower(), "table")


def write_result(result: Comparison, path: Path, is_wide: bool) -> None:
    suffix, kind = path.suffix.lower(), kind_of_output(path)
    if kind == "table":
        return result.to_csv(path, is_wide)
    if kind == "figure":
        from stable_elm.report.comparison_page import main_figure

        tables = result.summary, result.folds, result.stability
        content = main_figure(suffix[1:], *(table.to_pylist() for table in tables))
    else:
        markdown = f"<!-- Written by stable-elm -->\n\n{result.to_markdown()}"
        content = (result.to_latex() if suffix == ".tex" else markdown).encode(errors="replace")
    with atomic_output(path, kind) as stream:
        stream.write(content)


def _naming(options: ReadOptions, prefix: str) -> ReadOptions:
    return replace(options, skips_words=True, note=lambda text: options.note(prefix + text))
