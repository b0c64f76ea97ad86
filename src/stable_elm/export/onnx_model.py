"""``to_onnx``."""

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from stable_elm._runtime.checks import missing_extra
from stable_elm._runtime.files import PathLike, atomic_output
from stable_elm.data.encoding.codes import UNSEEN, ColumnCode
from stable_elm.data.encoding.inputs import Inputs
from stable_elm.data.encoding.levels import by_plain_key, common_spellings, loose_spellings
from stable_elm.dynamics.plant import Plant
from stable_elm.estimators._base.pipelines import single_estimator
from stable_elm.export.program import Program, recorded

if TYPE_CHECKING:
    from stable_elm.export.onnx_graph import Graph

_MISSING = -2  # LabelEncoder gives whole numbers


def to_onnx(model: Any, path: PathLike, coverage: float | None = None) -> None:
    """Export a fitted regressor or classifier, with its scaling and encoding.

    The graph takes ``X``, the numeric columns as float64, and if there are text columns also
    ``categories``. It gives ``prediction``, or ``label`` and ``probabilities``. The metadata
    entry ``inputs`` lists the columns of each. A model that is too large, or that ONNX cannot
    express, raises a ValueError. Needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator, or a pipeline of a `TableEncoder` and one
    path : path
    coverage : float in (0, 1), optional
        For a regressor, also give ``lower`` and ``upper`` as ``predict_interval`` does, and
        ``outside`` as ``outside_training`` does.
    """
    if find_spec("onnx") is None:
        raise missing_extra("Export to ONNX", "onnx")
    from stable_elm.export.onnx_graph import Graph

    if isinstance(model, Plant):
        raise ValueError("An ONNX graph holds no history: export a dynamic model to C.")
    program, graph = recorded(single_estimator(model, "Export to ONNX"), coverage, True), Graph()
    cells, input_columns = _cells(graph, program.fitted.inputs)
    metadata: dict[str, Any] = {"inputs": input_columns, "targets": program.fitted.targets.names}
    if program.is_classes:
        _add_labels(graph, program, cells)
        metadata["classes"] = [classes.tolist() for classes in program.fitted.targets.classes]
    else:
        _add_numbers(graph, program, cells)
        metadata |= {} if coverage is None else {"coverage": float(coverage)}
    content = graph.model({key: json.dumps(value) for key, value in metadata.items()})
    with atomic_output(path, "ONNX graph") as stream:
        stream.write(content.SerializeToString())


def _cells(graph: "Graph", inputs: Inputs) -> tuple[str, dict[str, list[str]]]:
    """The cells as the encoding reads them, and the columns that each input of the graph holds."""
    is_category = np.array(inputs.kinds) == "category"
    numbers, categories = np.flatnonzero(~is_category), np.flatnonzero(is_category)
    parts = [graph.input("X", np.float64, len(numbers))] if len(numbers) else []
    if inputs.encoding and len(categories):
        text = graph.input("categories", object, len(categories))
        for position, column in enumerate(categories):
            code = inputs.encoding.columns[column]
            parts.append(_level_positions(graph, graph.columns(text, [position]), code))
    cells = parts[0]
    if len(parts) > 1:
        joined = graph.node("Concat", *parts, axis=1)
        cells = graph.columns(joined, np.argsort(np.r_[numbers, categories]))
    labels, named = inputs.labels, {"X": numbers, "categories": categories}
    return cells, {key: [labels[i] for i in value] for key, value in named.items() if len(value)}


def _level_positions(graph: "Graph", text: str, code: ColumnCode) -> str:
    if "" in code.levels and code.flags_missing:
        raise ValueError(
            f"Column {code.name!r} has both empty text and missing cells, which ONNX's strings "
            "cannot tell apart. Replace one of them and fit again, or export to C."
        )
    # Exact names come last, so that they win.
    distinct = by_plain_key(code.levels).values()
    positions = {name: i for i in distinct for name in loose_spellings(code.levels[i])}
    positions |= {
        name: i for i, level in enumerate(code.levels) for name in common_spellings(level)
    }
    positions |= {name: code.levels.index(level) for name, level in code.aliases}
    positions |= {"": _MISSING} | {name: i for i, name in enumerate(code.levels)}
    level = graph.node(
        "LabelEncoder",
        text,
        domain="ai.onnx.ml",
        keys_strings=list(positions),
        values_int64s=list(positions.values()),
        default_int64=UNSEEN,
    )
    is_missing = graph.node("Equal", level, np.int64(_MISSING))
    return graph.node("Where", is_missing, np.nan, graph.as_number(level))


def _add_numbers(graph: "Graph", program: Program, cells: str) -> None:
    targets, flags = program.fitted.targets, [] if program.outside is None else [program.outside]
    values = graph.print([*program.outputs, *flags], cells)
    for name, output in zip(("prediction", "lower", "upper"), program.outputs, strict=False):
        if targets.is_flat:
            graph.output(name, graph.columns(values[output], 0), np.float64, [])
        else:
            graph.output(name, values[output], np.float64, [targets.width])
    for flag in flags:
        graph.output("outside", graph.as_truth(graph.columns(values[flag], 0)), bool, [])


def _add_labels(graph: "Graph", program: Program, cells: str) -> None:
    values = graph.print([*program.outputs, *program.scores], cells)
    all_classes = program.fitted.targets.classes
    for i, classes in enumerate(all_classes):
        if classes.dtype.kind in "Mm":
            raise ValueError("ONNX has no type for labels that are dates. Use text labels.")
        suffix = f"_{i}" * (len(all_classes) > 1)
        labels = classes.astype(object) if classes.dtype.kind == "U" else classes
        best = graph.node("ArgMax", values[program.scores[i]], axis=1, keepdims=0)
        graph.output(f"label{suffix}", graph.node("Gather", labels, best), labels.dtype, [])
        chances = values[program.outputs[i]]
        graph.output(f"probabilities{suffix}", chances, np.float64, [len(classes)])
