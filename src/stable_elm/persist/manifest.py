"""A model as a JSON tree with numbered arrays. Only the types listed here can be built."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

import stable_elm
from stable_elm._numerics.arrays import Array
from stable_elm._runtime.estimator import Estimator, function_name, settings_of
from stable_elm._runtime.state import set_state, state_of
from stable_elm.dynamics.stepper import Stepper
from stable_elm.persist.entries import Store
from stable_elm.persist.migrations.chain import read_state
from stable_elm.persist.migrations.old_modules import bare_class
from stable_elm.persist.schema.models import FORMAT_VERSION, write_state


def _estimator_class(name: str) -> Any:
    kind = getattr(stable_elm, name) if name in stable_elm.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, Estimator) else None


class FileStore(Store):
    def __init__(self, arrays: list[Array], version: int = FORMAT_VERSION) -> None:
        self.arrays, self._version = arrays, version
        self._numbers: dict[int, int] = {}

    def put(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and np.isinf(value):  # an open bound; JSON has no word for it
            return {"infinity": 1 if value > 0 else -1}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return list(map(self.put, value))
        if isinstance(value, list | range):
            return {"list": list(map(self.put, value))}
        if isinstance(value, Mapping):
            return {"dict": self.put(tuple(value.items()))}
        if isinstance(value, np.ndarray):
            is_text = value.dtype.kind == "O"
            return {"text": value.tolist()} if is_text else {"array": self._number(value)}
        if type(value) is Pipeline:
            return {"pipeline": self.put(tuple(value.steps))}
        if type(value) is Stepper:
            return {"stepper": self.put(value.__reduce__()[1])}
        if type(value) is _estimator_class(type(value).__name__):
            return self._put_estimator(value)
        raise TypeError(
            f"Cannot save a {type(value).__name__}: only stable_elm's own estimators, and "
            "pipelines of them, can be stored without pickle."
        )

    def _number(self, array: Array) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]

    def _put_estimator(self, estimator: Any) -> dict[str, Any]:
        parameters = estimator.get_params(deep=False)
        if isinstance(parameters.get("random_state"), np.random.Generator | np.random.RandomState):
            parameters["random_state"] = None  # the weights that it drew are stored
        if (bounds := parameters.get("target_bounds")) is not None:
            parameters["target_bounds"] = tuple(np.asarray(side).tolist() for side in bounds)
        for name in ("activation", "similarity"):
            if callable(parameters.get(name)):
                raise ValueError(
                    f"Cannot save a model whose {name} is a function, since a model file holds no "
                    "code. Pickle the model instead."
                )
        if callable(distribution := parameters.get("weight_distribution")):
            parameters["weight_distribution"] = function_name(
                distribution
            )  # its weights are stored
        if "device" in parameters:
            parameters["device"] = None  # so that the file works anywhere
        if "dtype" in parameters:
            parameters["dtype"] = np.dtype(parameters["dtype"]).name
        is_fitted = estimator.__sklearn_is_fitted__()
        return {
            "estimator": type(estimator).__name__,
            "parameters": {name: self.put(value) for name, value in parameters.items()},
            "state": write_state(state_of(estimator), self) if is_fitted else None,
            # What set_output was given, for which scikit-learn has no public getter.
            "output": getattr(estimator, "_sklearn_output_config", {}).get("transform"),
        }

    def get(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return tuple(map(self.get, node))
            case {"infinity": (1 | -1) as sign}:
                return sign * np.inf
            case {"list": list(children)}:
                return list(self.get(children))
            case {"dict": list(pairs)}:
                return dict(self.get(pairs))
            case {"array": int(number)}:
                return self.arrays[number]
            case {"text": list(cells)}:
                return np.array(cells, dtype=object)
            case {"record": str(name), "fields": dict(fields)} if self._version == 1:
                record = bare_class(name.title().replace("_", ""))()  # auto_head is AutoHead
                vars(record).update(self._get_each(fields))
                return record
            case {"stepper": list(parts)}:
                (stepper := Stepper(*self.get(parts)))._verify()
                return stepper
            case {"pipeline": list(steps)}:
                return Pipeline(list(self.get(steps)))
            case {"estimator": str(name), "parameters": dict(given)} if _estimator_class(name):
                return self._completed(_estimator_class(name)(**self._get_each(given)), node)
        raise ValueError(f"unknown entry {str(node)[:60]}")

    def _get_each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.get(child) for name, child in nodes.items()}

    def _completed(self, estimator: Any, node: dict[str, Any]) -> Any:
        if node["state"] is not None:
            state = read_state(node["state"], self._version, self, lambda: settings_of(estimator))
            state.verify()
            set_state(estimator, state)
        if node.get("output"):
            estimator.set_output(transform=node["output"])
        return estimator
