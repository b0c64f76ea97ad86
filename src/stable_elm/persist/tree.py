"""A model as a JSON tree with numbered arrays. Only the types listed here can be built."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import stable_elm
from stable_elm._core.arrays import Array
from stable_elm.persist.records import RECORDS
from stable_elm.tables.inputs import HasFittedState

_NAME_OF_RECORD = {kind: name for name, kind in RECORDS.items()}


def _estimator_class(name: str) -> Any:
    kind = getattr(stable_elm, name) if name in stable_elm.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, HasFittedState) else None


class Flattener:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return list(map(self, value))
        if isinstance(value, list | range):
            return {"list": list(map(self, value))}
        if isinstance(value, np.ndarray):
            return (
                {"text": value.tolist()}
                if value.dtype.kind == "O"
                else {"array": self._number(value)}
            )
        if type(value) in _NAME_OF_RECORD:
            fields = {f.name: self(getattr(value, f.name)) for f in dataclasses.fields(value)}
            return {"record": _NAME_OF_RECORD[type(value)], "fields": fields}
        if type(value) is Pipeline:
            return {"pipeline": self(tuple(value.steps))}
        if type(value) is _estimator_class(type(value).__name__):
            return self._estimator(value)
        raise TypeError(
            f"Cannot save a {type(value).__name__}: only stable_elm's own estimators, and "
            "pipelines of them, can be stored without pickle."
        )

    def _number(self, array: Array) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]

    def _estimator(self, estimator: Any) -> dict[str, Any]:
        parameters = estimator.get_params(deep=False)
        if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
            parameters["random_state"] = None  # the weights that it drew are stored
        if "dtype" in parameters:
            parameters["dtype"] = np.dtype(parameters["dtype"]).name
        state = vars(estimator).get("_fitted")
        return {
            "estimator": type(estimator).__name__,
            "parameters": {name: self(value) for name, value in parameters.items()},
            "state": self(state.settled() if hasattr(state, "settled") else state),
            "output": _output_container(estimator),
        }


def _output_container(estimator: Any) -> str | None:
    """What ``set_output`` was given, for which scikit-learn has no public getter."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")


def rebuild(node: Any, arrays: list[Array], migrations: Sequence[Callable[[Any], None]]) -> Any:
    """Each of ``migrations`` brings an estimator's state up by one format version."""

    def built(child: Any) -> Any:
        return rebuild(child, arrays, migrations)

    def each(nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: built(child) for name, child in nodes.items()}

    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return tuple(map(built, node))
        case {"list": list(children)}:
            return list(built(children))
        case {"array": int(number)}:
            return arrays[number]
        case {"text": list(cells)}:
            return np.array(cells, dtype=object)
        case {"record": str(name), "fields": dict(fields)} if name in RECORDS:
            if not migrations:
                return RECORDS[name](**each(fields))
            record: Any = object.__new__(RECORDS[name])  # with its old fields, as from a pickle
            vars(record).update(each(fields))
            return record
        case {"pipeline": list(steps)}:
            return Pipeline(list(built(steps)))
        case {"estimator": str(name), "parameters": dict(parameters)} if _estimator_class(name):
            estimator = _estimator_class(name)(**each(parameters))
            if node["state"] is not None:
                estimator._fitted = built(node["state"])
            for migrate in migrations:
                migrate(estimator)
            if node.get("output"):
                estimator.set_output(transform=node["output"])
            return estimator
    raise ValueError(f"unknown entry {str(node)[:60]}")
