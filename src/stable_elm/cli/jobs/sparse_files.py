"""LIBSVM files that are too wide for a table. They reach the model as one sparse matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import is_classifier

from stable_elm._runtime.state import set_state, state_of
from stable_elm.data.roles import Roles
from stable_elm.data.training_file import training_table
from stable_elm.io.columns import as_text
from stable_elm.io.reading import gather
from stable_elm.io.sparse import WIDEST_EXPANDED
from stable_elm.io.table_file import ReadOptions, TableError, TableFile, in_memory

_FIRST_INDEX = {"indices from 0": 0, "indices from 1": 1}


def lacks_names(file: TableFile) -> bool:
    return file.matrix is not None and len(file.names) == 1


def is_wide(file: TableFile) -> bool:
    if file.matrix is None:
        return False
    return lacks_names(file) or len(np.unique(file.matrix.indices)) > WIDEST_EXPANDED


def _first_index(file: TableFile) -> int:
    """As scikit-learn's reader decides, so that a model takes its matrices too."""
    return int(file.matrix.indices.min(initial=1) > 0)


@dataclass(frozen=True)
class SparseRows:
    X: Any
    y: pa.Table
    first_index: int

    @classmethod
    def for_training(
        cls, file: TableFile, task: str | None, options: ReadOptions
    ) -> tuple[Self, str]:
        """And the task. It is judged as for any table, with one input that stands for them all."""
        labels = gather(file.select({"label": None}))
        if labels["label"].is_null(nan_is_null=True).to_numpy().any():
            raise TableError("A label is NaN. Remove such rows.")
        stand_in = in_memory(labels.append_column("x", pa.repeat(0.0, len(labels))), ["label"])
        table, task = training_table(stand_in, Roles(task=task), options)
        first = _first_index(file)
        return cls(file.matrix[:, first:], table.in_hand()[1], first), task

    @classmethod
    def for_model(
        cls, model: Any, file: TableFile, options: ReadOptions, *flags: Any
    ) -> Self | None:
        """None unless the model was fitted on such rows. Indices that it never had are ignored."""
        fitted = state_of(model)
        if not fitted.inputs.projection:
            return None
        if any(flags):
            raise TableError(
                "--target, --weight, --by, --report and --scheduler are not for wide sparse rows."
            )
        if file.matrix is None:
            raise TableError("This model was fitted on sparse rows, so give it a LIBSVM file.")
        first = next(
            (
                _FIRST_INDEX[file_style]
                for file_style in fitted.file_styles
                if file_style in _FIRST_INDEX
            ),
            None,
        )
        if first is None:
            options.note(
                f"Index {(first := _first_index(file))} is taken as the model's first column."
            )
        X = file.matrix[:, first:]
        X.resize(X.shape[0], fitted.inputs.n_columns)
        labels = gather(file.select({"label": None}))["label"]
        return cls(X, pa.table({(fitted.targets.names or ["label"])[0]: labels}), first)

    def typed_for(self, model: Any) -> pa.Table:
        """The labels, as the model's classes are written."""
        if not is_classifier(model):
            return self.y
        kind, name = model.classes_.dtype, self.y.column_names[0]
        if kind.kind in "OU":
            return pa.table({name: as_text(self.y[name].combine_chunks())})
        return pa.table({name: self.y[name].cast(pa.from_numpy_dtype(kind))})

    def fit(self, model: Any) -> None:
        model.fit(self.X, self.y)
        style = [name for name, first in _FIRST_INDEX.items() if first == self.first_index]
        set_state(model, state_of(model).as_read_from_file(None, style))
