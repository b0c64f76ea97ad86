"""``to_casadi``: a dynamic model's recorded step, replayed on CasADi's symbols."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from stable_elm._numerics.recording import Node, Recorder, steps_to
from stable_elm._runtime.checks import missing_extra
from stable_elm._runtime.files import PathLike, atomic_output
from stable_elm._runtime.state import state_of
from stable_elm.dynamics.bias import biased_step
from stable_elm.dynamics.plant import Plant

_LARGEST_EXPONENT = 80.0  # beyond it a logistic's derivative would be infinity over infinity


def to_casadi(plant: Any) -> Any:
    """Return a dynamic model's step as a ``casadi.Function``: ``x_next, y = step(x, u)``.

    u and y are in your units and in the order of ``fit``. A stepper's ``state`` is the x from
    which to predict. Its last entries are a bias on each output, which follows a lasting load, and
    is 0 in a new stepper. It needs the extra ``casadi``.

    Parameters
    ----------
    plant : TransferFunctions, NARX or StateSpaceELM
    """
    if not isinstance(plant, Plant):
        raise ValueError(f"CasADi takes a dynamic model; this is a {type(plant).__name__}.")
    try:
        import casadi
    except ImportError:
        raise missing_extra("Export to CasADi", "casadi") from None
    dynamics, ops = state_of(plant).dynamics, Recorder()
    n = dynamics.n_states + dynamics.n_outputs
    x, u = casadi.MX.sym("x", n), casadi.MX.sym("u", dynamics.n_inputs)
    point = ops.input(n + dynamics.n_inputs)
    output = ops.join(biased_step(state_of(plant), ops, point[:, :n], point[:, n:]))
    values: dict[Node, Any] = {}
    for node in steps_to([output]):
        operands = [values[o] if isinstance(o, Node) else o for o in node.operands]
        values[node] = (
            casadi.vertcat(x, u) if node.name == "input" else _applied(casadi, node, operands)
        )
    both = casadi.vertsplit(values[output], [0, n, output.width])
    return casadi.Function("stable_elm_step", [x, u], both, ["x", "u"], ["x_next", "y"])


def _applied(casadi: Any, node: Node, operands: list[Any]) -> Any:
    """A value is a column vector."""
    first = operands[0]
    match node.name:
        case "matmul" | "times_upper":
            return casadi.sparsify(casadi.DM(operands[1].T)) @ first
        case "columns":
            return first[operands[1].tolist(), 0] if node.width else casadi.MX(0, 1)
        case "join":
            return casadi.vertcat(*operands)
        case "row_sums":
            return casadi.sum1(casadi.reshape(first, -1, node.width)).T
        case "row_max":
            return casadi.mmax(first)
        case "row_smallest":
            raise ValueError("CasADi cannot hold AutoELM's local detail: set local_detail=False.")
    functions = {
        "add": casadi.plus,
        "subtract": casadi.minus,
        "multiply": casadi.times,
        "divide": casadi.rdivide,
        "remainder": lambda a, b: a - b * casadi.floor(a / b),
        "maximum": casadi.fmax,
        "minimum": casadi.fmin,
        "greater": casadi.gt,
        "equal": casadi.eq,
        "isnan": lambda a: casadi.ne(a, a),
        "where": casadi.if_else,
        "abs": casadi.fabs,
        "arcsinh": casadi.asinh,
        "logistic": lambda z, top: top / (1 + casadi.exp(casadi.fmin(z, _LARGEST_EXPONENT))),
    }
    columns = (casadi.MX(casadi.DM(o)) if isinstance(o, np.ndarray) else o for o in operands)
    stretched = (casadi.repmat(column, node.width // column.numel()) for column in columns)
    return (functions.get(node.name) or getattr(casadi, node.name))(*stretched)


def write_casadi(plant: Any, path: PathLike) -> None:
    """For ``casadi.Function.load``. CasADi writes only to a path of its own."""
    with tempfile.TemporaryDirectory() as folder, atomic_output(path, "CasADi function") as output:
        to_casadi(plant).save(str(draft := Path(folder, "step.casadi")))
        output.write(draft.read_bytes())
