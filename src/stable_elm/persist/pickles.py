"""An estimator's fitted state in a pickle: the schema's values, and no class of ours."""

from collections.abc import Callable
from typing import Any

from stable_elm._runtime.state import Settings, finished
from stable_elm.persist.entries import Store
from stable_elm.persist.migrations.chain import read_state
from stable_elm.persist.schema.models import FORMAT_VERSION, write_state


def packed(attributes: dict[str, Any]) -> dict[str, Any]:
    if "_fitted" not in attributes:
        return attributes
    state = write_state(finished(attributes["_fitted"]), Store())
    return attributes | {"_fitted": {"format_version": FORMAT_VERSION, "state": state}}


def unpacked(held: Any, settings: Callable[[], Settings]) -> Any:
    if not isinstance(held, dict):  # the first release pickled its records as they were
        return read_state(held, 1, Store(), settings)
    if (version := held["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"This pickle holds a model in the later format version {version}. Upgrade stable-elm."
        )
    return read_state(held["state"], version, Store(), settings)
