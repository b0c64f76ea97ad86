"""Each part of a fitted model, restated as ONNX operations in float64."""

from typing import Any

import numpy as np

from stable_elm._core.auto_kernel import SMOOTHING, AutoKernel
from stable_elm._core.features import InducingFeatures, QuadraticFeatures
from stable_elm._core.hidden import Layer
from stable_elm._core.kernels import RadialKernel, constant_row_threshold
from stable_elm._core.scaling import Scaling
from stable_elm._core.warps import TargetWarp
from stable_elm._readouts.calibration import Link
from stable_elm._readouts.dense import DensePosterior
from stable_elm._readouts.head import Head
from stable_elm.persist.onnx_graph import Graph, Value
from stable_elm.tables.encoding import CYCLES, ColumnCode
from stable_elm.tables.inputs import Inputs
from stable_elm.tables.levels import common_spellings


def encoded_inputs(graph: Graph, inputs: Inputs) -> tuple[Value, dict[str, list[str]]]:
    """The encoded matrix, and the columns that each of the graph's inputs holds."""
    if inputs.encoding is None:
        return graph.input("X", np.float64, inputs.n_columns), {"X": inputs.labels}
    codes = inputs.encoding.columns
    names = {
        "X": [code.name for code in codes if code.kind != "category"],
        "categories": [code.name for code in codes if code.kind == "category"],
    }
    names = {key: own for key, own in names.items() if own}
    cells: dict[str, Value] = {}
    for key, own in names.items():
        matrix = graph.input(key, np.float64 if key == "X" else object, len(own))
        cells |= {name: matrix.columns([position]) for position, name in enumerate(own)}
    return graph.join([part for code in codes for part in _encoded(cells[code.name], code)]), names


def _encoded(cell: Value, code: ColumnCode) -> list[Value]:
    if code.kind == "category":
        # Exact names come last, so that they win. The empty string stands for missing.
        positions = {name: i for i, own in enumerate(code.levels) for name in common_spellings(own)}
        positions |= {"": len(code.levels)} | {name: i for i, name in enumerate(code.levels)}
        level = cell.then(
            "LabelEncoder",
            domain="ai.onnx.ml",
            keys_strings=list(positions),
            values_int64s=list(positions.values()),
            default_int64=-1,
        )
        known = np.arange(len(code.levels), dtype=np.int64) if code.levels else np.array([-2])
        parts, missing = (
            [level.then("Equal", known).as_float()],
            level.then("Equal", np.int64(len(code.levels))),
        )
    else:
        missing = cell.then("Equal", cell).then("Not")
        filled = missing.then("Where", code.fill, cell)
        parts = [filled * 0.0 if code.kind == "empty" else filled]
        for cycle in code.cycles:
            angle = filled * (2 * np.pi / CYCLES[cycle])
            parts.append((angle + np.array([0, np.pi / 2])).then("Sin"))
    return parts + [missing.as_float() for _ in range(code.flags_missing)]


def head_mean(X: Value, head: Head) -> Value:
    if head.learner.local:
        raise ValueError(
            "This AutoELM uses local detail (solver_ is 'low_rank+local'), which ONNX cannot "
            "express. Fit it with local_detail=False to export it."
        )
    posterior: Any = head.learner.posterior
    if isinstance(posterior, DensePosterior):
        mean = _kernel(X, posterior.kernel, posterior.embedded) @ posterior.coef + posterior.offset
    elif isinstance(features := posterior.features, InducingFeatures):
        similarities = _kernel(X, features.kernel, features.kernel.embed(features.basis))
        mean = similarities @ posterior.basis_coef + posterior.intercept
    elif isinstance(features, QuadraticFeatures):
        mean = _quadratic_form(X, features, posterior.coef) + posterior.intercept
    else:
        mean = _hidden(X, features) @ posterior.coef + posterior.intercept
    warp = getattr(head, "warp", None)
    return _unwarped(mean, warp) if warp else mean


def probabilities(scores: Value, link: Link) -> Value:
    logits = (
        scores * link.linear
        + (scores.then("Max", 0.0) + link.OFFSET).then("Log") * link.logarithmic
    )
    return logits.then("Softmax", axis=1)


def _scaled(X: Value, scaling: Scaling) -> Value:
    return (X - scaling.offset) / scaling.scale


def _hidden(X: Value, layer: Layer) -> Value:
    Z = _scaled(X, layer.scaling)
    z = Z @ layer.weights[:-1] + layer.weights[-1]
    hidden = {
        "sigmoid": z.sigmoid,
        "tanh": z.tanh,
        "relu": lambda: z.then("Max", 0.0),
        "sine": lambda: z.then("Sin"),
        "linear": lambda: z,
    }[layer.activation]()
    return X.graph.join([hidden, Z]) if layer.direct_links else hidden


def _unit_rows(hidden: Value, width: int) -> Value:
    mean = hidden.row_sums() / float(width)
    centred = hidden - mean
    centred = centred - centred.row_sums() / float(width)
    length = (centred * centred).row_sums().then("Sqrt")
    varies = length.then("Greater", mean.then("Abs") * constant_row_threshold(width))
    return centred / varies.then("Where", length, np.inf)


def _kernel(X: Value, kernel: Any, embedded: np.ndarray) -> Value:
    if isinstance(kernel, AutoKernel):
        return _auto_kernel(X, kernel, embedded)
    hidden = _hidden(X, kernel.layer)
    if isinstance(kernel, RadialKernel):
        own = (hidden - kernel.centre) / np.full(len(kernel.centre), kernel.length)
        return (
            own @ embedded.T - (own * own).row_sums() * 0.5 - (embedded**2).sum(axis=1) / 2
        ).exp()
    half = _unit_rows(hidden, kernel.layer.width) @ (embedded.T / 2) + 0.5
    return half * half


def _quadratic_form(X: Value, features: QuadraticFeatures, coef: np.ndarray) -> Value:
    """φ·β is vᵀ B v, which needs no L(L + 1)/2 products."""
    n = features.kernel.layer.width
    reflection = np.eye(n)
    reflection[-1] -= 1 / (np.sqrt(n) + 1)
    reflection[:, -1] = 0
    v = (
        _unit_rows(_hidden(X, features.kernel.layer), n) @ (reflection * 0.5**0.5)
        + np.eye(n)[-1] * 0.5**0.5
    )
    forms = []
    for own in coef.T:
        form = np.diag(own[:n])
        form[np.triu_indices(n, 1)] = np.sqrt(2) * own[n:]
        forms.append(((v @ form) * v).row_sums())
    return X.graph.join(forms)


def _auto_kernel(X: Value, kernel: AutoKernel, embedded: np.ndarray) -> Value:
    graph, warp, steps = X.graph, kernel.layer.warp, kernel.layer.steps
    if len(warp.columns):
        source = np.arange(len(warp.after.scale))
        source[warp.columns] = len(source) + np.arange(len(warp.columns))
        X = graph.join([X, _scaled(X.columns(warp.columns), warp.before).asinh()]).columns(source)
    Z = _scaled(X, warp.after)
    stepped = (
        (Z.columns(steps.inputs) - steps.places) / steps.widths
    ).tanh() * steps.heights + steps.lifts
    terms = []
    for c, span in zip(kernel.layer.components, kernel.spans, strict=True):
        hidden = graph.join([(Z @ c.weights + c.biases).tanh() * c.height, stepped * c.step_scales])
        gap = _unit_rows(hidden, c.width) @ -embedded[:, span].T + (1 + SMOOTHING)
        r = gap.then("Max", SMOOTHING).then("Sqrt") * c.sharpness
        terms.append(((r * c.quadratic + c.linear) * r + 1.0) * c.variance / r.exp())
    return sum(terms[1:], terms[0])


def _unwarped(z: Value, warp: TargetWarp) -> Value:
    inside = z.then("Max", warp.low).then("Min", warp.high)
    up, down = inside.exp(), inside.then("Neg").exp()
    return (up - down + (z - inside) * (up + down)) * (warp.smearing * warp.width / 2) + warp.centre
