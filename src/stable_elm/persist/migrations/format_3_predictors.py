"""From the five kinds of predictor in format 3 to the one of format 4, with its list of terms."""

from typing import Any

import numpy as np

from stable_elm._numerics.arrays import pad_columns
from stable_elm.persist.entries import Store

Tree = dict[str, Any]
_ENDLESS = 1e30  # as good as infinite, and still a number in a file and in single precision
_GONE = 1e-12  # a strength at which forgetting has left nothing


def predictor(old: Tree, outputs: list[list[int]], store: Store) -> Tree:
    """``outputs`` holds the one-hot columns of each output's classes."""
    read_out = dict(old["read_out"])
    effects, local, stack = (read_out.pop(name) for name in ("effects", "local", "blend"))
    terms = _effects(effects, store) if effects and effects["strength"] > _GONE else []
    terms += [local | {"kind": "local_experts"}] if local else []
    terms += [_stack(stack, outputs, store)] if stack else []
    read_out |= {"terms": terms, "ensemble": None}
    if old["kind"] == "few_runs":
        used = read_out["kept"]["kernel"]["warp"]["used"]
        read_out["ensemble"] = {name: old[name] for name in ("kernels", "scaling")} | {
            "used": used,
            "reach": _ENDLESS,
            "knees": None,
        }
    if read_out["solution"]["kind"] == "linear":
        read_out["solution"] = read_out["solution"] | {"mixed_coef": None}
    calibration = {name: old[name] for name in ("fewest_to_lead", "link_offset", "links", "shapes")}
    calibration |= {name: old.get(name) for name in ("fewest_residuals", "outliers")}
    width, output = store.get(read_out["solution"]["coef"]).shape[1], _output(old)
    late = [_late(each, width, output["kind"] == "identity", store) for each in old.get("late", ())]
    return {
        "read_out": read_out,
        "output": output,
        "calibration": calibration | {"optimism": old.get("interval_inflation", 1.0)},
        "late": late + [_new_level(each, width, store) for each in old.get("level_variances", ())],
    }


def _output(old: Tree) -> Tree:
    kind = "identity" if old.get("column") is None else "one_target"
    kind = old["kind"] if old["kind"] in ("curve", "ordinal") else kind
    names = {
        "one_target": ("column", "warp"),
        "curve": ("smoothing",),
        "ordinal": ("ranks", "cuts"),
    }
    return {"kind": kind} | {name: old[name] for name in names.get(kind, ())}


def _effect(start: int, stop: int, store: Store, **entries: Any) -> Tree:
    observed = entries["observed"]
    usual = {"expected": 0 * observed, "keys": np.zeros(0, np.uint64), "left_out": observed[:0]}
    entries = usual | {"first_late": None, "is_ratio": False} | entries
    stored = {k: store.put(v) if isinstance(v, np.ndarray) else v for k, v in entries.items()}
    return {"start": start, "stop": stop} | stored


def _effects(old: Tree, store: Store) -> list[Tree]:
    """It held each value's variance and effect, and one sum of the terms for the scored rows."""
    terms = []
    for position, lookup in enumerate(old["lookups"]):
        table = old["strength"] * store.get(lookup["table"])
        unseen, variances = float(table[-1, 0]), table[:-1, :1]
        effect = _effect(
            lookup["column"],
            lookup["column"] + 1,
            store,
            values=store.get(lookup["values"]),
            weights=1 / variances[:, 0] - 1 / unseen,
            observed=table[:-1, 1:] / variances,
            prior_rows=1 / unseen,
            unseen_variance=unseen,
            keys=store.get(old["keys"]),
            left_out=store.get(old["left_out"]) * old["strength"] * (position == 0),
        )
        terms.append(effect | {"kind": "random_effect"})
    return terms


def _late(old: Tree, width: int, is_ratio: bool, store: Store) -> Tree:
    sums, expected = store.get(old["observed"]), store.get(old["expected"])
    return _effect(
        old["column"],
        old["column"] + 1,
        store,
        values=old["first"] + np.arange(len(sums), dtype=float),
        weights=sums[:, 0],
        observed=pad_columns(sums[:, 1:], width),
        expected=pad_columns(expected, width),
        prior_rows=0.1,
        unseen_variance=0.0,
        first_late=old["first"],
        is_ratio=is_ratio,
    )


def _new_level(old: list[Any], width: int, store: Store) -> Tree:
    """Formats 1 and 2 gave a further variance to a row with none of a category's indicators."""
    start, stop, variance = old
    known = {
        "values": np.ones(1),
        "weights": np.full(1, _ENDLESS),
        "observed": np.zeros((1, width)),
    }
    return _effect(start, stop, store, prior_rows=1.0, unseen_variance=variance, **known)


def _stack(old: Tree, outputs: list[list[int]], store: Store) -> Tree:
    stack, model = dict(old), dict(old["model"])
    posteriors = [
        p | {"coef": store.put(store.get(p["coef"])[:, None])} for p in model["posteriors"]
    ]
    model["design"] = model.pop("links") | {"axes": None}
    model |= {
        name: store.put(np.full(len(posteriors), model[name])) for name in ("centre", "scale")
    }
    link = stack.pop("link")
    return stack | {
        "kind": "stack",
        "model": model | {"posteriors": posteriors},
        "links": [[outputs[0], link]] if link else [],
        "carried": 0.0,
        "first_coef": None,
        "weight": None,
    }
