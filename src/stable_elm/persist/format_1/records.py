"""Format 1's records as bare objects, whether they come from a file or from a pickle.

A pickle names each record's class and module. Those that are gone are supplied here, empty.
"""

from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GONE = ("_core", "_readouts", "narx.identification", "tables.encoding", "tables.inputs")
_MOVED = {
    "estimators.cluster": "_data.cluster",
    "estimators.ingest": "_data.ingest",
    "estimators.sensitivity": "_model.importances",
    "estimators.targets": "_data.targets",
    "tables.encoder": "tables.encode.encoder",
    "tables.reading": "tables.io.reading",
}


@cache
def _empty_class(name: str) -> type:
    if not name[:1].isupper():
        raise AttributeError(name)
    return type(name, (), {})


def old_record(name: str, fields: dict[str, Any]) -> Any:
    """A file calls the class ``AutoHead`` by the name ``auto_head``."""
    record = _empty_class(name.title().replace("_", ""))()
    vars(record).update(fields)
    return record


class OldModules:
    """A finder for ``sys.meta_path``, asked only about modules that are nowhere else."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, own = name.partition(".")
        is_old = own in _MOVED or own in _GONE or own.partition(".")[0] in _GONE
        if package == "stable_elm" and is_old:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if moved := _MOVED.get(module.__name__.partition(".")[2]):
            vars(module)["__getattr__"] = import_module(f"stable_elm.{moved}").__getattribute__
        else:
            vars(module)["__getattr__"] = _empty_class
