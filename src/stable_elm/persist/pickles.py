"""An estimator's fitted state in a pickle: the schema's values, and no class of ours."""

from typing import Any

from stable_elm._runtime.estimator import Estimator, set_state, settings_of, state_of
from stable_elm.persist import format_2
from stable_elm.persist.entries import Store
from stable_elm.persist.format_1.migration import migrated
from stable_elm.persist.schema.models import FORMAT_VERSION, STATE, write_state


def packed(attributes: dict[str, Any]) -> dict[str, Any]:
    if "_fitted" not in attributes:
        return attributes
    state = write_state(attributes["_fitted"], Store())
    return attributes | {"_fitted": {"format_version": FORMAT_VERSION, "state": state}}


def unpack(estimator: Estimator) -> None:
    if not estimator.__sklearn_is_fitted__():
        return
    held = state_of(estimator)
    if not isinstance(held, dict):  # the first release pickled the records of format 1
        set_state(estimator, migrated(held, settings_of(estimator)))
    elif held["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This pickle holds a model in the later format version {held['format_version']}. "
            "Upgrade stable-elm."
        )
    else:
        read = format_2.migrated if held["format_version"] == 2 else STATE.read
        set_state(estimator, read(held["state"], Store()))
