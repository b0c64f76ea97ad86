"""A model as one estimator, for the code that reads its parts."""

import copy
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

from stable_elm._runtime.state import set_state, state_of
from stable_elm.data.encoding.encoder import TableEncoder
from stable_elm.estimators._base.base_elm import BaseELM


def single_estimator(model: Any, purpose: str) -> BaseELM:
    """The estimator itself, or the last step of a pipeline with its encoder folded in."""
    if isinstance(model, Pipeline) and len(model) == 2:
        encoder, last = model[0], model[1]
        if (
            isinstance(encoder, TableEncoder)
            and isinstance(last, BaseELM)
            and not state_of(last).inputs.encoding
        ):
            model = copy.copy(last)
            set_state(model, replace(state_of(last), inputs=state_of(encoder).inputs))
    if not isinstance(model, BaseELM):
        raise ValueError(
            f"{purpose} needs one of stable_elm's regressors or classifiers, alone or after a "
            f"TableEncoder; this is a {type(model).__name__}."
        )
    return model
