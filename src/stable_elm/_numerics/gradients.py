"""Derivatives of a recording, by walking it backwards."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.recording import Node, replay, rows_at_once, steps_to
from stable_elm._numerics.row_pass import map_rows

# For each operand: the result's derivative by it, given the result and all the operands.
_SLOPES: dict[str, tuple[Callable[..., Any] | None, ...]] = {
    "add": (lambda *_: 1.0, lambda *_: 1.0),
    "subtract": (lambda *_: 1.0, lambda *_: -1.0),
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "remainder": (lambda *_: 1.0, lambda y, a, b: -(a // b)),
    "maximum": (lambda y, a, b: a >= b, lambda y, a, b: a < b),
    "minimum": (lambda y, a, b: a <= b, lambda y, a, b: a > b),
    "greater": (None, None),
    "equal": (None, None),
    "isnan": (None,),
    "where": (None, lambda y, test, a, b: test != 0, lambda y, test, a, b: test == 0),
    "abs": (lambda y, x: np.sign(x),),
    "sqrt": (lambda y, x: 0.5 / np.where(y > 0, y, np.inf),),
    "exp": (lambda y, x: y,),
    "log": (lambda y, x: 1 / x,),
    "sin": (lambda y, x: np.cos(x),),
    "cos": (lambda y, x: -np.sin(x),),
    "arcsinh": (lambda y, x: 1 / np.hypot(1, x),),
    "logistic": (lambda y, z, height: y * (y / height - 1), lambda y, z, height: y / height),
}


def jacobian(output: Node, X: Array) -> Array:
    """(rows, output's columns, X's columns). Outputs that share no work cost one walk in all."""
    steps = steps_to([output])
    blocks = output.sources if output.name == "join" else [output]
    walks = [(block, steps_to([block])) for block in blocks]

    def of_rows(rows: Array) -> Array:
        values = replay(steps, rows)
        slopes = [
            _walked_back(walk, values, np.tile(direction, (len(rows), 1)), rows.shape)
            for block, walk in walks
            for direction in np.eye(block.width)
        ]
        return np.stack(slopes, axis=1)

    return map_rows(of_rows, X.astype(float, copy=False), rows_at_once(steps))


def value_and_jacobian(output: Node, x: Array) -> tuple[Array, Array]:
    """At one point. A copy of it for each output lets one walk serve them all."""
    steps, rows = steps_to([output]), np.tile(x, (output.width, 1))
    values = replay(steps, rows)
    return values[output][0], _walked_back(steps, values, np.eye(output.width), rows.shape)


def _walked_back(
    steps: list[Node], values: dict[Node, Array], seed: Array, shape: tuple[int, ...]
) -> Array:
    adjoints = {steps[-1]: seed}
    for node in reversed(steps):
        if node.name == "input":
            return adjoints.get(node, np.zeros(shape))
        if node in adjoints:
            for source, adjoint in _passed_back(node, values, adjoints.pop(node)):
                if adjoint.shape[1] != source.width:  # it was stretched
                    adjoint = adjoint.sum(axis=1, keepdims=True)
                adjoints[source] = adjoints[source] + adjoint if source in adjoints else adjoint
    raise AssertionError("every recording starts at its input")


def _passed_back(
    node: Node, values: dict[Node, Array], adjoint: Array
) -> Iterator[tuple[Node, Array]]:
    """Each source, with its part of the derivative ``adjoint`` by the node's value."""
    operands = [
        values[operand] if isinstance(operand, Node) else operand for operand in node.operands
    ]
    first, result = node.operands[0], values[node]
    match node.name:
        case "matmul" | "times_upper":
            yield first, adjoint @ operands[1].T
        case "columns":
            taken = (np.ones(node.width), operands[1], np.arange(node.width + 1))
            yield first, adjoint @ csr_array(taken, shape=(node.width, first.width))
        case "join":
            cuts = np.cumsum([part.width for part in node.operands])[:-1]
            yield from zip(node.operands, np.split(adjoint, cuts, axis=1), strict=True)
        case "row_sums":
            yield first, np.repeat(adjoint, first.width // node.width, axis=1)
        case "row_max" | "row_smallest":
            is_chosen = operands[0] == result
            yield first, is_chosen * (adjoint / is_chosen.sum(axis=1, keepdims=True))
        case name:
            for source, slope in zip(node.operands, _SLOPES[name], strict=True):
                if slope and isinstance(source, Node):
                    yield source, adjoint * slope(result, *operands)
