"""All that `HiddenLayer` has learned."""

from dataclasses import dataclass

import numpy as np

from stable_elm._features.layer import Layer
from stable_elm._numerics.ops import NUMPY
from stable_elm.tables.encode.inputs import Inputs


@dataclass(frozen=True)
class FittedLayer:
    inputs: Inputs
    layer: Layer

    def verify(self) -> None:
        self.layer(self.inputs.evaluate(NUMPY, np.zeros((1, self.inputs.n_columns))))
