"""From the tree of format 3 to that of format 4.

A model that was saved again from an earlier format kept its gaps in format 3, as empty entries.
Format 4 has none, so each gets the value under which the model answers as it did.
"""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import whole_columns
from stable_elm.dynamics.uncertainty import N_SHAPES, SCORES
from stable_elm.persist.entries import Store
from stable_elm.persist.migrations.format_3_predictors import predictor

_ANY_MOVE = 1e24  # beside this no change is a jump, and it still fits single precision in C


def upgraded(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    if tree["kind"] == "plant":
        return _plant(tree, store)
    tree = tree | {"inputs": _inputs(tree["inputs"])}
    return _table_model(tree, store) if tree["kind"] == "table_model" else tree


def _inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    if not inputs["encoding"]:
        return inputs
    columns = [column | {"reading": "", "aliases": []} for column in inputs["encoding"]["columns"]]
    return inputs | {"encoding": {"columns": columns}}


def _table_model(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    # It widened for every row alike, and took a later date for a far input.
    factors = tree.pop("widening")
    tree["drift"] = (
        None if factors is None else {"factors": factors, "column": None, "horizon": 1.0}
    )
    tree["outside_rule"] = tree["outside_rule"] | {"open_columns": []}
    if not tree["profile"]["n_rows"]:
        tree["profile"] = tree["profile"] | {"is_whole": _are_whole(tree, store)}
    outputs = tree["targets"].get("columns", [])
    return tree | {"predictors": [predictor(each, outputs, store) for each in tree["predictors"]]}


def _plant(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    n_inputs, n_outputs = (tree["channels"][size] for size in ("n_inputs", "n_outputs"))
    low, high = (store.get(tree["envelope"][end]) for end in ("low", "high"))
    neutral = {
        "holds": np.zeros(n_inputs, int),  # no input is ever taken for frozen
        "moves": np.full(n_inputs, _ANY_MOVE),
        "spread": np.zeros(n_outputs),
        "mean_input": (low + high)[n_outputs:] / 2,
    }
    tree = tree | {name: store.put(array) for name, array in neutral.items() if tree[name] is None}
    if tree["dynamics"]["kind"] == "transfer":
        tree["dynamics"] = _transfer_functions(tree["dynamics"], store)
    return tree | {"uncertainty": tree["uncertainty"] and _uncertainty(tree["uncertainty"], store)}


def _transfer_functions(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    """It held every input for as long as the longest delay, and so do its stored steppers."""
    paths = [path for equation in tree["equations"] for path in equation["paths"]]
    lags = [path["delay"] + n - 1 for path in paths if (n := len(store.get(path["b"])))]
    return tree | {
        "held_lags": store.put(np.full(tree["n_inputs"], max(lags, default=0))),
        "equations": [equation | {"level_spread": 0.0} for equation in tree["equations"]],
    }


def _uncertainty(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    """A gain's error was normal, the sum of its four shapes'. The times had no intervals."""
    m = store.get(tree["time_constants"]).shape[1]
    sums = np.repeat(np.eye(m), N_SHAPES, axis=1)
    variances = [np.diag(sums @ store.get(matrix) @ sums.T) for matrix in tree["covariances"]]
    errors = np.multiply.outer(SCORES, np.sqrt(np.maximum(variances, 0)))[None]
    return tree | {"errors": store.put(errors)}


def _are_whole(tree: dict[str, Any], store: Store) -> Any:
    """Which columns hold whole numbers, as far as the rows that a kernel model holds can tell."""
    kept = tree["predictors"][0]["read_out"]["kept"]
    rows = kept["rows"]["inputs"] if "rows" in kept else kept["features"].get("basis")
    return (
        tree["profile"]["is_whole"] if rows is None else store.put(whole_columns(store.get(rows)))
    )
