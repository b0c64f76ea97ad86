"""The base of an AutoELM: a dense Gaussian process, an ensemble of them, or inducing rows."""

from dataclasses import dataclass, replace

import numpy as np

from stable_elm._numerics.arrays import Array, Rows
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.fingerprints import input_keys
from stable_elm._numerics.ops import NUMPY
from stable_elm._numerics.paired_test import choose
from stable_elm._numerics.replicates import Replicates
from stable_elm._numerics.sampling import shuffled_positions, subsample
from stable_elm._runtime.threads import own_threads
from stable_elm.data.batch import Batch
from stable_elm.data.folds import GroupedRows
from stable_elm.models.auto.draft import Draft, TermFolds
from stable_elm.models.auto.ensemble import ensemble_for
from stable_elm.models.auto.random_effects import with_random_effects
from stable_elm.models.auto.settings import MOST_DENSE_ROWS, AutoSettings
from stable_elm.models.auto.tuning import PRIOR, Tuned
from stable_elm.models.calibration.held_out import WINDOW, squared_errors
from stable_elm.models.kernels.auto import quickest_precision
from stable_elm.models.kernels.nystrom import InducingFeatures
from stable_elm.models.layers.feature_map import FeatureMap
from stable_elm.models.outputs.base import OneTarget, Output
from stable_elm.models.read_out import ReadOut
from stable_elm.models.solvers.dense import DensePosterior
from stable_elm.models.solvers.ensemble import Ensemble
from stable_elm.models.solvers.linear import LinearPosterior
from stable_elm.models.solvers.training_state import MomentState, RowState
from stable_elm.models.terms.base import keys_of, looked_up
from stable_elm.models.terms.stack import Stack

SMALL_RANK = 150
_ROWS_FOR_BLUR = 400
_CANDIDATES_PER_ROW, _MOST_CANDIDATES = 2.5, 3000
_BASIS_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Bases:
    """Each comes as a draft, with any random effects."""

    batch: Batch  # with the targets as they are learned
    tuned: Tuned
    settings: AutoSettings

    def first(
        self, output: Output, solved: DensePosterior | None, grouped: GroupedRows | None
    ) -> Draft:
        """``solved`` is the tuning's own solution, which may serve."""
        batch, read_out = self.batch, ReadOut(self._empty_state()).learn(self.batch)
        if isinstance(state := read_out.state, RowState):
            assert state.rows is not None
            read_out = self._dense(read_out, state.rows, isinstance(output, OneTarget), solved)
            assert isinstance(read_out.base, DensePosterior | Ensemble)
            rows = read_out.base.rows
            folds = TermFolds(np.arange(len(rows) * (read_out.base.width > 1)), rows.weights)
        else:
            in_hand = batch.sample if batch.forgetting == 1 else batch.gather(len(batch.sample))
            replicates = Replicates.of(in_hand)
            assert isinstance(state.features, InducingFeatures)
            rows, basis = replicates.members, state.features.basis
            folds = TermFolds(_typical(rows, basis), replicates.observations.weights)
        folds = replace(folds, groups=_group_numbers(rows, grouped, output) if grouped else None)
        return self._with_effects(_smallest(Draft.of(read_out, rows, folds)))

    def _empty_state(self) -> RowState:
        rank = self.settings.max_rank
        return RowState(
            self.tuned.kernel,
            PRIOR,
            self.settings.block_size,
            max_rank=rank,
            tolerance=_BASIS_TOLERANCE,
            n_candidates=max(min(int(_CANDIDATES_PER_ROW * rank), _MOST_CANDIDATES), rank),
            most_dense_rows=MOST_DENSE_ROWS,
            dtype=self._precision_of_pass(),
        )

    def _precision_of_pass(self) -> str:
        """What a rough kernel's inducing rows cannot explain is noise too, and hides round-off."""
        kernel, noise, blur = self.tuned.kernel, self.tuned.noise_ratio, 0.0
        if self.batch.n_distinct > MOST_DENSE_ROWS:
            with own_threads():  # the two BLAS pools would compete
                embedded = kernel.embed(NUMPY, subsample(self.batch.sample, _ROWS_FOR_BLUR).X)
                precision = Factor.of(kernel.gram(embedded), 1.0, noise).precision
            blur = float(np.median(1 / precision) - noise)
        return quickest_precision(kernel.layer.components, noise + blur / 4)

    def _dense(
        self, read_out: ReadOut, rows: Rows, is_one_number: bool, solved: DensePosterior | None
    ) -> ReadOut:
        grouped = self.batch.grouped
        # The ensemble's evidence takes the runs as independent, and as never out of date.
        are_runs = self.batch.forgetting == 1 and not (grouped and grouped.source != "suspected")
        if is_one_number and are_runs and self.settings.n_steps:
            read_out = replace(read_out, ensemble=ensemble_for(rows, self.settings))
        replicates = Replicates.of(rows)
        if read_out.ensemble or not replicates.observations.are_even:
            return read_out  # uneven weights need a penalty of their own
        # Solving with the noise that was found in tuning saves an eigendecomposition.
        if not (solved and np.array_equal(solved.rows.weights, replicates.members.weights)):
            solved = replace(self.tuned, warp=None).solve(rows)
        return replace(read_out, solution=solved)

    def _with_effects(self, draft: Draft) -> Draft:
        is_text = np.zeros(draft.rows.X.shape[1], bool)
        for span in self.settings.token_spans:
            is_text[span] = span.stop - span.start > 1
        return with_random_effects(draft, is_text)

    def again(self, plain: Draft, stack: Stack) -> Draft:
        """The same base, for what the stack's offset leaves."""
        return self._with_effects(
            self._under(plain, stack, getattr(plain.read_out.state, "features", None))
        )

    def under_linear_model(self, plain: Draft, stack: Stack) -> Draft:
        """Where that answers alone, the base only gives a variance, so few inducing rows serve."""
        features = getattr(plain.read_out.state, "features", None)
        if plain.read_out.base.width > 2 * SMALL_RANK:
            candidates = subsample(plain.rows, 2 * SMALL_RANK).X
            features = InducingFeatures.select(
                self.tuned.kernel, candidates, SMALL_RANK, _BASIS_TOLERANCE
            )
        return self._under(plain, stack, features)

    def _under(self, plain: Draft, stack: Stack, features: FeatureMap | None) -> Draft:
        def less(rows: Rows) -> Rows:
            return rows.with_targets(rows.Y - stack.offset(rows.X)) if stack.offset else rows

        read_out, state = plain.read_out, plain.read_out.state
        if features:
            empty = ReadOut(MomentState(features, PRIOR, state.block_size, state.dtype))
            read_out = empty.learn(self.batch.less(stack.offset) if stack.offset else self.batch)
        else:
            assert isinstance(state, RowState) and state.rows is not None
            solution = None
            if isinstance(base := read_out.base, DensePosterior):
                groups = replace(
                    base.groups, means=less(base.groups.means), members=less(base.rows)
                )
                solution = base.for_targets(groups)
            state = replace(state, rows=less(state.rows))
            read_out = ReadOut(state, solution=solution, ensemble=read_out.ensemble)
        return Draft.of(read_out, less(plain.rows), plain.folds, stack)


def _typical(rows: Rows, basis: Array) -> Array:
    """Positions of rows to score. An inducing row, when left out, fares worse than a new row."""
    order = shuffled_positions(len(rows))
    is_inducing = np.isin(input_keys(rows.X)[order], input_keys(basis))
    return order[~is_inducing if 2 * is_inducing.sum() < len(rows) else slice(None)][:WINDOW]


def _group_numbers(rows: Rows, grouped: GroupedRows, output: Output) -> Array:
    known = [keys_of(group.X, output.learned(group.Y)) for group in grouped.groups]
    is_known, at = looked_up(keys_of(rows.X, rows.Y), np.concatenate(known))
    numbers = np.full(len(rows), -1)
    numbers[is_known] = np.repeat(np.arange(len(known)), list(map(len, known)))[at]
    return numbers


def _smallest(draft: Draft) -> Draft:
    """With its first few inducing rows alone, if they do as well. Size grows as their square."""
    posterior, state = draft.read_out.base, draft.read_out.state
    if not isinstance(posterior, LinearPosterior) or posterior.width <= 2 * SMALL_RANK:
        return draft
    if (
        posterior.root.shape[1] - posterior.tuning.penalty * np.sum(posterior.root**2)
        > 2 * SMALL_RANK
    ):
        return draft  # it uses more degrees of freedom than so few could give
    assert isinstance(state, MomentState)
    small_state = state.leading(SMALL_RANK)
    read_out = replace(draft.read_out, state=small_state, solution=None)
    small = Draft.of(read_out, draft.rows, draft.folds)
    losses = squared_errors(small.held_out, draft.held_out)
    if choose([small, draft], losses, draft.held_out.counts()) is draft:
        return draft
    features = small_state.features
    assert isinstance(features, InducingFeatures)
    return Draft.of(
        small.read_out,
        draft.rows,
        replace(draft.folds, scored=_typical(draft.rows, features.basis)),
    )
