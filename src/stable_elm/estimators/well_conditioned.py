"""The well-conditioned ELM of Zhao et al. (Section IV): input weights chosen so that κ(H) is small.

The read-out is plain least squares (Eq. 5), whose sensitivity to noise is bounded by κ(H) (Eq. 8).
So this family chooses its layer, where the others penalise their read-out. Linear units follow
Table 1, in `models.layers.weight_selection`, and their number Eq. 13-14. The paper stops there.
Other units are selected from a pool, in `models.layers.forward_selection`.
"""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.replicates import Replicates
from stable_elm._runtime.checks import check_flag, check_integer, check_number
from stable_elm._runtime.memory_limits import require_memory
from stable_elm._runtime.warnings import ModelWarning, warn
from stable_elm.data.batch import Batch
from stable_elm.estimators._base import attributes
from stable_elm.estimators._base.base_elm import BaseELM
from stable_elm.estimators._base.families import PaperFamily
from stable_elm.estimators._base.tasks import Classification, Regression
from stable_elm.models.layers.activations import Unit
from stable_elm.models.layers.forward_selection import select_units
from stable_elm.models.layers.layer import Layer
from stable_elm.models.layers.weight_selection import cross_validated_count, orthogonal_weights
from stable_elm.models.solvers.evidence import Prior
from stable_elm.models.solvers.training_state import MomentState

_SELECTION_ROWS = 10_000


@dataclass(eq=False, repr=False)
class _WellConditionedELM(PaperFamily):
    n_hidden: int | str = "auto"  # type: ignore[assignment]
    _: KW_ONLY
    activation: Unit = "linear"
    n_folds: int = 5
    minimum_norm: bool = True
    pool_size: int = 500
    max_condition: float = 1000.0
    input_scaling: str = "standard"  # its units are chosen, so a floor gains nothing

    _n_hidden_keyword = "auto"
    _projection = BaseELM._projection
    _paper_settings: ClassVar[dict[str, Any]] = {"input_scaling": "unit", "minimum_norm": False}
    condition_number_ = property(attributes.condition_number)
    output_weights_ = property(attributes.output_weights)
    intercept_ = property(attributes.intercept)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_folds", self.n_folds, 2)
        check_flag("minimum_norm", self.minimum_norm)
        check_integer("pool_size", self.pool_size, 1)
        check_number("max_condition", self.max_condition, "[1, 1e6]")
        if self.direct_links:
            raise ValueError("direct_links must be False: they would undo the conditioning of H.")

    def _sample_size(self) -> int:
        return _SELECTION_ROWS

    def _empty_state(self, batch: Batch, rng: np.random.Generator) -> MomentState:
        wanted = None if isinstance(self.n_hidden, str) else int(self.n_hidden)
        is_linear = self.activation == "linear"
        layer = (self._orthogonal_layer if is_linear else self._pruned_layer)(batch, wanted, rng)
        if wanted is not None and layer.n_units < wanted:
            limit = "the rank of [X, 1]" if is_linear else "max_condition or pool_size"
            warn(
                f"n_hidden={wanted} was lowered to {layer.n_units}, the most that {limit} allows.",
                ModelWarning,
            )
        return self._least_squares(layer, keeps_root=not is_linear)

    def _least_squares(self, layer: Layer, keeps_root: bool) -> MomentState:
        prior = Prior(bool(self.fit_intercept), "gcv", 0.0)
        return MomentState(layer, prior, self.block_size, keeps_root=keeps_root)

    def _root(self, layer: Layer, batch: Batch) -> Array:
        """R with RᵀR = HᵀH over all the rows."""
        moments = self._least_squares(layer, keeps_root=True).learn(batch).moments
        return moments.about_zero().matrix[:, : layer.width]

    def _orthogonal_layer(
        self, batch: Batch, wanted: int | None, rng: np.random.Generator
    ) -> Layer:
        layer = self._draw_layer(batch, rng, n_hidden=1)
        first, seed = layer.weights[:, 0], int(rng.integers(2**31))
        require_memory(
            40 * len(first) ** 2,
            f"Selecting weights for {len(first) - 1:,} inputs",
            "Use ELMRegressor.",
        )
        select = partial(orthogonal_weights, first=first, seed=seed, minimum_norm=self.minimum_norm)
        identity = replace(layer, weights=np.eye(len(first)))
        if wanted is None and not _is_replicated(groups := Replicates.of(batch.sample)):
            rows = replace(groups.members, X=identity(groups.members.X))
            wanted = cross_validated_count(rows, select, seed, self.n_folds, self.fit_intercept)
        weights = select(self._root(identity, batch))
        return replace(layer, weights=np.ascontiguousarray(weights[:, :wanted]))

    def _pruned_layer(self, batch: Batch, wanted: int | None, rng: np.random.Generator) -> Layer:
        pool = self._draw_layer(batch, rng, n_hidden=self.pool_size)
        groups = Replicates.of(batch.sample)
        rows = groups.members
        require_memory(48 * len(rows) * pool.width, "The pool of units", "Lower pool_size.")
        left_out = groups.observations.weights
        candidates = Rows(pool(rows.X), rows.Y, rows.weights)
        units = select_units(candidates, self.max_condition, wanted, self.fit_intercept, left_out)
        if not batch.is_complete or batch.forgetting != 1:  # hold the bound on all rows
            root = self._root(replace(pool, weights=pool.weights[:, units]), batch)
            while len(units) > 1 and np.linalg.cond(root[:, : len(units)]) > self.max_condition:
                units.pop()
        return replace(pool, weights=pool.weights[:, units])


def _is_replicated(groups: Replicates) -> bool:
    """Whether new rows will mostly repeat known inputs, so that none should be held out whole."""
    return bool(groups.repeats.sum() > len(groups.means))


@dataclass(eq=False, repr=False)
class WellConditionedELMRegressor(Regression, _WellConditionedELM):
    """Least squares on hidden units chosen to keep κ(H) small  (Zhao et al.).

    With linear units the columns of H are orthogonal and of equal length, so κ = 1 (Table 1).
    With other units, the best of a random pool are added one by one while κ stays within
    ``max_condition``, which gives a small, pruned model.

    It takes the parameters of `HiddenLayer` (but not ``direct_links`` or ``dtype``),
    ``fit_intercept``, ``encoder`` and ``block_size`` as in `ELMRegressor`, and these.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        "auto" chooses by cross-validation for linear units (Section IV.C), and by leave-one-out
        for others. Linear units cannot outnumber the rank of [X, 1].
    activation : str, default="linear"
    n_folds : int, default=5
        Folds for choosing the number of linear units.
    minimum_norm : bool, default=True
        Where [X, 1] is rank-deficient, drop the part of each linear unit's weights that no
        training row sees. H is unchanged, and new rows are predicted with less noise.
    pool_size : int, default=500
        Nonlinear candidates to choose from.
    max_condition : float, default=1000
        The bound on κ(H) for nonlinear units.

    Attributes
    ----------
    condition_number_, output_weights_, intercept_, n_hidden_
    """


@dataclass(eq=False, repr=False)
class WellConditionedELMClassifier(Classification, _WellConditionedELM):
    """`WellConditionedELMRegressor` on one-hot targets, with calibrated probabilities."""
