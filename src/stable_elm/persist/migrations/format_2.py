"""From the tree of format 2 to that of format 3.

The two differ in a few entries, and in where a plant holds its dynamics.
"""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.persist.entries import Store

# By an entry that marks a kind of record: the entries that it lacks.
_ADDED: dict[str, dict[str, Any]] = {
    "has_every_level": {"missing_words": [], "missing_codes": [], "n_tokens": 0, "n_unmarked": 0},
    "classes": {"ranking": []},
    "before": {"used": None},
    "solution": {"blend": None},
    "logarithmic": {"below": 0.0},
    "level_variances": {"late": []},
    "is_symmetric": {"step": 0.0},
    "smearing": {"shift": 0.0},
    "dependence": {"repeats": None, "moments": None},
    "season": {"jump_limits": None, "step_variance": None},
    "outside_rule": {
        "screen": {"targets": None, "strays": [], "n_far_rows": 0},
        "unfamiliar_rule": None,
        "widening": None,
        "pending": None,
    },
}
_REMOVED = ("target_fences", "n_refused")
_PLANT_ENTRIES = (
    *("channels", "envelope", "sample_time", "held_out_error", "band_factor", "drift"),
    *("n_held_out", "tail", "seed", "settings", "file_styles", "rest", "rivals", "clock", "usual"),
    *("holds", "moves", "spread", "moments", "is_count", "level", "mean_input", "uncertainty"),
)


def upgraded(tree: Any, store: Store) -> dict[str, Any]:
    tree = with_added_entries(tree, store)
    if "envelope" in tree:
        return _plant(tree)
    if tree["kind"] == "table_model":
        tree["profile"] = tree["profile"] or _empty_profile(tree, store)
        if tree["targets"]["kind"] == "numbers":
            tree["screen"] = tree["screen"] | {"targets": _target_summary(tree, store)}
    return tree


def _plant(tree: dict[str, Any]) -> dict[str, Any]:
    """Format 2 held a plant's dynamics among its other entries."""
    plant = {name: tree.get(name) for name in _PLANT_ENTRIES}
    if "recent" in tree:
        plant["tail"] = tree["tail"] | tree["recent"]
    return plant | {"kind": "plant", "dynamics": {"kind": tree["kind"]} | _dynamics(tree)}


def _dynamics(tree: dict[str, Any]) -> dict[str, Any]:
    names = {"view": "features", "reach": "near_horizon", "evidence": "posterior"}
    dynamics = {
        names.get(name, name): tree[name] for name in tree.keys() - {*_PLANT_ENTRIES, "kind"}
    }
    dynamics |= {name: tree["channels"][name] for name in ("n_inputs", "n_outputs")}
    if tree.get("kind") == "sensor":
        numbered = [f"u{i}" for i in range(dynamics["n_inputs"])]
        dynamics["labels"] = tree["channels"]["input_names"] or numbered
    if "members" in tree:
        dynamics["members"] = list(map(_dynamics, tree["members"]))
    if dynamics.pop("recent", None):
        dynamics["open_samples"] = {name: tree["tail"][name] for name in "uy"}
        for name in ("inputs", "outputs"):
            dynamics[name] = {"offset": tree[name]["mean"], "scale": tree[name]["scale"]}
    return dynamics


def with_added_entries(node: Any, store: Store) -> Any:
    if isinstance(node, list):
        return [with_added_entries(child, store) for child in node]
    if not isinstance(node, dict) or "parameters" in node:  # an inner estimator is read by itself
        return node
    node = {
        name: with_added_entries(child, store)
        for name, child in node.items()
        if name not in _REMOVED
    }
    for mark, entries in _ADDED.items():
        if mark in node:
            node |= entries
    if node.keys() == {"offset", "weight"}:  # a level, which had no filter
        node = {"offset": node["offset"], "bank": None, "unit": None, "interval": 1.0, "age": 0}
    if "solution" in node and (moments := node["kept"].get("moments")):
        n_features = len(store.get(node["solution"]["coef"]))
        parts = without_target_products(
            store.get(moments["matrix"]), moments["is_root"], n_features
        )
        moments["matrix"], moments["target_squares"] = map(store.put, parts)
    return node


def without_target_products(matrix: Array, is_root: bool, p: int) -> tuple[Array, Array]:
    """From the whole scatter of [p features | targets], or its root, the parts `Moments` holds."""
    if is_root:
        return matrix, row_squares(matrix[:, p:].T)
    return matrix[:p], matrix.diagonal()[p:].copy()


def _empty_profile(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    """For a model from format 1, which kept nothing of how its inputs move and go together."""
    width = len(store.get(tree["seen"]["mean"]))
    arrays = {
        "is_whole": np.zeros(width, bool),
        "dependence": np.zeros(tree["inputs"]["n_columns"]),
        "rows": np.empty((0, width)),
        "holds": np.zeros(width, int),
    }
    stored = {name: store.put(array) for name, array in arrays.items()}
    return stored | {"n_rows": 0, "repeats": None, "moments": None}


def _target_summary(tree: dict[str, Any], store: Store) -> dict[str, Any]:
    """Earlier formats hold no summary of the targets, but they do hold the latest ones."""
    latest = [_latest_targets(predictor, store) for predictor in tree["predictors"]]
    first, *others = (ColumnSummary.of(Y, np.ones(len(Y))) for Y in latest)
    summary = first.beside(*others).rounded_outwards()
    names = "mean", "deviation", "low", "high"
    return tree["seen"] | {name: store.put(getattr(summary, name)) for name in names}


def _latest_targets(predictor: dict[str, Any], store: Store) -> Array:
    """In the user's units."""
    read_out = predictor["read_out"]
    parts = read_out["scored"], read_out["kept"].get("rows") or read_out["unscored"]
    z = np.concatenate([store.get(part["targets"]) for part in parts if part])
    if not (warp := predictor.get("warp")):
        return z
    inside = np.clip(z, warp["low"], warp["high"])
    return warp["centre"] + warp["width"] * (np.sinh(inside) + (z - inside) * np.cosh(inside))
