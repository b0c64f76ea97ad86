"""What a kind of dynamic model implements: one step, and how a measurement corrects its state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from stable_elm._numerics.arrays import Array, slices
from stable_elm._numerics.gradients import value_and_jacobian
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.recording import Node, Recorder
from stable_elm._runtime.values import cached_property
from stable_elm.dynamics.records.prepare import REFUSE, GapPolicy
from stable_elm.dynamics.records.record import Record

# From a memory, u[t] and y[t - 1] or None: the next memory, and the sample [y[t] | u[t]].
Tracker = Callable[[Array, Any, Any], tuple[Array, Array]]
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Dynamics(ABC):
    """x[t + 1], y[t] = step(x[t], u[t]), with u and y in the user's units.

    A kind gives the three abstract members. Everything else has a definition here in terms of
    them, which a kind may refine or replace by a fast path. Each row of a value is one run.
    """

    n_inputs: int
    n_outputs: int

    family: ClassVar[str] = "NARX"
    gap_policy: ClassVar[GapPolicy] = REFUSE
    reads_outputs: ClassVar[bool] = True  # a soft sensor needs none, and so takes none
    has_equilibrium: ClassVar[bool] = True

    @property
    def period(self) -> int:
        """The samples in a season."""
        return 1

    @property
    @abstractmethod
    def n_states(self) -> int: ...

    @abstractmethod
    def step(self, ops: Ops, x: Value, u: Value, noise: Value = 0.0) -> tuple[Value, Value]:
        """The next state and the outputs. ``noise`` is as `sampled_noise` draws it."""

    @property
    @abstractmethod
    def one_step_deviation(self) -> Array:
        """Of each output's error, in the units of `comparable`."""

    # What is said of a model.

    @property
    def n_initial(self) -> int:
        """The fewest samples from which a run can start."""
        return 1

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def feeds_back(self) -> bool:
        """Whether an output depends on the earlier ones."""
        return True

    @property
    def description(self) -> str:
        return f"model with {self.n_states} states"

    @property
    def windows(self) -> Array:
        """For each input, the outputs that one of its samples enters, feedback aside."""
        return np.full(self.n_inputs, self.n_initial + 1)

    def comparable(self, y: Array) -> Array:
        """Outputs in the units in which the model's errors keep one size."""
        return y

    def verify(self) -> None:
        """Raise if the parts, as read from a file, disagree on their shapes."""
        x, y = self.step(NUMPY, np.zeros((1, self.n_states)), np.zeros((1, self.n_inputs)))
        if (x.shape, y.shape) != ((1, self.n_states), (1, self.n_outputs)):
            raise ValueError("the step does not match the channels")

    # Following a plant. The memory is the state, and then whatever else a filter needs.

    @property
    def first_memory(self) -> Array:
        """Before any sample."""
        return np.zeros(self.n_states)

    def observe(self, ops: Ops, memory: Value, y: Value) -> Value:
        """Given the measured outputs of the last step."""
        return memory

    def advance(self, ops: Ops, memory: Value, u: Value) -> tuple[Value, Value]:
        """`step`, for the whole memory."""
        return self.step(ops, memory, u)

    def for_horizon(self, horizon: int) -> Self:
        """The model, with this one's memory, that predicts best so many samples ahead."""
        return self

    def tracker(self) -> Tracker:
        """`observe` and `advance` for one run. It leaves the memory that it is given alone."""

        def track(memory: Array, u: Any, y_previous: Any) -> tuple[Array, Array]:
            memory, inputs = memory[None], np.full((1, self.n_inputs), u, float)
            if y_previous is not None:
                memory = self.observe(
                    NUMPY, memory, np.full((1, self.n_outputs), y_previous, float)
                )
            memory, y = self.advance(NUMPY, memory, inputs)
            return memory[0], np.append(y, inputs)

        return track

    def _memories(self, u: Array, y: Array) -> Iterator[Array]:
        """Before each sample and after the last, with the latest output not yet observed."""
        track, memory = self.tracker(), self.first_memory
        yield memory
        for t in range(len(y)):
            yield (memory := track(memory, u[t], y[t - 1] if t else None)[0])

    def memory_after(self, u: Array, y: Array) -> Array:
        *_, memory = self._memories(u, y)
        return memory

    def states(self, u: Array, y: Array, times: Array) -> Array:
        """At these samples, given the outputs before each."""
        memories = np.array(list(self._memories(u, y[: times.max()])))[times]
        return self.observe(NUMPY, memories, y[times - 1])[:, : self.n_states]

    def state_after(self, u: Array, y: Array) -> Array:
        return self.states(u, y, np.array([len(y)]))[0]

    def kept(self, samples: Record) -> Record:
        """The latest samples, as far back as a later run needs them."""
        return samples.last(max(self.n_initial, 200))

    # Running.

    def run(self, u: Array, y_initial: Array) -> Array:
        """An output for each input, of which the first are ``y_initial``."""
        x = self.state_after(u, y_initial)[None]
        return np.vstack([y_initial, self.runs(x, u[len(y_initial) :])[1][0]])

    def runs(self, x: Array, u: Array, noise: Array | None = None) -> tuple[Array, Array]:
        """From several states under one input: the last states, and (runs, samples, outputs)."""
        y = np.empty((len(x), len(u), self.n_outputs))
        inputs = np.broadcast_to(u[:, None], (len(u), len(x), self.n_inputs))
        with np.errstate(all="ignore"):  # divergence is looked for afterwards
            for t, now in enumerate(inputs):
                x, y[:, t] = self.step(NUMPY, x, now, 0.0 if noise is None else noise[t])
        return x, y

    def ahead(self, u: Array, y: Array, horizon: int) -> Array:
        """Each y[t] from the outputs up to t - ``horizon``, or from the first ``n_initial``."""
        model, first, predicted = self.for_horizon(horizon), self.n_initial, y.copy()
        if (horizon := min(horizon, len(y) - first)) < 1:
            return predicted
        predicted[: first + horizon] = model.run(u[: first + horizon], y[:first])
        starts = np.arange(first + 1, len(y) - horizon + 1)
        for part in slices(len(starts), max(_CELLS_AT_ONCE // (self.n_states + 1), 1)):
            x = self.states(u, y, times := starts[part])
            with np.errstate(all="ignore"):
                for lead in range(horizon):
                    x, outputs = model.step(NUMPY, x, u[times + lead])
            predicted[times + horizon - 1] = outputs
        return predicted

    def tested(self, u: Array, y: Array, n_measured: int, horizon: int | None) -> Array:
        """What is scored against y, after its first samples: a free run, or predictions ahead."""
        predicted = self.ahead(u, y, horizon) if horizon else self.run(u, y[:n_measured])
        return predicted[n_measured:]

    # Uncertainty.

    def sampled_states(self, u: Array, y: Array, n_runs: int, rng: np.random.Generator) -> Array:
        return np.tile(self.state_after(u, y), (n_runs, 1))

    def sampled_noise(
        self, u: Array, run: Array, span: slice, n_runs: int, rng: np.random.Generator
    ) -> Array:
        """For a span of a free run, as (samples, runs, noises)."""
        shape = span.stop - span.start, n_runs, self.n_outputs
        return self.one_step_deviation * rng.standard_normal(shape)

    def centred(self, runs: Array, free_run: Array) -> Array:
        """Sampled runs, less any bias that should not count towards a band."""
        return runs

    def band(
        self, u: Array, run: Array, start: int, coverage: float, factor: Array
    ) -> tuple[Array, Array] | None:
        """Round a free run, where a formula gives it; None leaves it to sampled runs."""
        return None

    # Small moves.

    def state_scale(self, swings: Array) -> Array:
        """Each state's usual swing, given those of [y | u]."""
        return np.ones(self.n_states)

    @cached_property
    def recorded_step(self) -> tuple[Node, Node]:
        """[x⁺ | y], and y, of [x | u]."""
        point = (ops := Recorder()).input(self.n_states + self.n_inputs)
        x, y = self.step(ops, point[:, : self.n_states], point[:, self.n_states :])
        return ops.join([x, y]), y

    def slopes(self, x: Array, u: Array, outputs_only: bool = False) -> tuple[Array, Array]:
        """[x⁺; y], and its Jacobian by [x; u]."""
        return value_and_jacobian(self.recorded_step[outputs_only], np.r_[x, u])

    def matrices(self, x: Array, u: Array) -> tuple[Array, ...]:
        """A, B, C and D, for deviations from this point."""
        slopes, n = self.slopes(x, u)[1], self.n_states
        return slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:]

    def polynomials(self, x: Array, u: Array) -> list[tuple[Array, Array]]:
        """For each output and input in turn, the numerator and denominator of those, in q⁻¹."""
        A, B, C, D = self.matrices(x, u)
        bottom, impulses = np.poly(np.linalg.eigvals(A)).real, [D]
        for _ in A:
            impulses.append(C @ B)
            B = A @ B
        by_pair = np.reshape(impulses, (len(impulses), -1)).T
        return [(np.convolve(bottom, impulse)[: len(bottom)], bottom) for impulse in by_pair]

    # Learning.

    def learn(self, samples: Record, n_past: int, is_learned: Array, forgetting: float) -> Self:
        """The first ``n_past`` samples were learned before. ``is_learned`` is of the others."""
        raise ValueError(f"A {self.description} cannot learn further samples. Fit it again.")

    def shifted(self, shift: Array) -> Self:
        """The model of a plant whose outputs read so much higher."""
        raise ValueError(f"A {self.description} has no offset to correct.")
