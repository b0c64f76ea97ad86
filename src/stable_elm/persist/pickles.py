"""An estimator's fitted state in a pickle: the schema's values, and no class of ours."""

from collections.abc import Callable
from typing import Any

from stable_elm._runtime.state import Settings
from stable_elm.persist import format_2
from stable_elm.persist.entries import Store
from stable_elm.persist.format_1.migration import migrated
from stable_elm.persist.schema.models import FORMAT_VERSION, STATE, write_state


def packed(attributes: dict[str, Any]) -> dict[str, Any]:
    if "_fitted" not in attributes:
        return attributes
    state = write_state(attributes["_fitted"], Store())
    return attributes | {"_fitted": {"format_version": FORMAT_VERSION, "state": state}}


def unpacked(held: Any, settings: Callable[[], Settings]) -> Any:
    if not isinstance(held, dict):  # the first release pickled the records of format 1
        return migrated(held, settings())
    if (version := held["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"This pickle holds a model in the later format version {version}. Upgrade stable-elm."
        )
    return (format_2.migrated if version == 2 else STATE.read)(held["state"], Store())
