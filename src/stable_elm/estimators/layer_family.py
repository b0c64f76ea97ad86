"""The base of the families that draw one random layer."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from stable_elm._data.batch import Batch
from stable_elm._features.activations import Unit
from stable_elm._features.layer import Layer
from stable_elm._features.random_layer import Distribution, RandomLayer
from stable_elm._numerics.projection import Projection
from stable_elm._numerics.scaling import ColumnSummary
from stable_elm.estimators.one_read_out import OneReadOut


@dataclass(eq=False, repr=False)
class LayerFamily(OneReadOut):
    n_hidden: int = 200
    _: KW_ONLY
    activation: Unit = "sigmoid"
    weight_distribution: Distribution = "normal"
    weight_scale: float | str = "auto"
    bias_scale: float | str = "auto"
    direct_links: bool = False
    input_scaling: str = "standard"

    _n_hidden_keyword: ClassVar[str | None] = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        RandomLayer.of(self).check(self._n_hidden_keyword)

    def _projection(self, summary: ColumnSummary, rng: np.random.Generator) -> Projection:
        return RandomLayer.of(self).projection(summary, rng)

    def _draw_layer(self, batch: Batch, rng: np.random.Generator, **changes: Any) -> Layer:
        if batch.is_projected:
            return RandomLayer.of(self).after_projection(batch.sample.X)
        return replace(RandomLayer.of(self), **changes).draw(batch.summary, batch.sample.X, rng)
