"""A state-space ELM: a filtered system that goes on learning."""

from dataclasses import dataclass, replace
from typing import Self

from stable_elm._numerics.arrays import Array, slices
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.state_space.filtered import FilteredSystem
from stable_elm.dynamics.state_space.system import System
from stable_elm.dynamics.state_space.updating import LONGEST_OPEN, LaplacePosterior


@dataclass(frozen=True)
class StateSpaceModel(FilteredSystem):
    posterior: LaplacePosterior
    open_samples: Record  # those that the posterior will fit again

    family = "state space"

    @property
    def description(self) -> str:
        kind = "linear" if self.is_linear else "nonlinear"
        integrator = ", with an integrator" * bool(self.posterior.floor[0] == 0)
        return f"{kind} state-space model of order {self.n_states}{integrator}"

    def verify(self) -> None:
        m, k, observer, posterior = self.n_inputs, self.n_outputs, self.observer, self.posterior
        self.system.verify(m, k)
        expected = [
            (self.n_states + k, [observer.mean, observer.noise, observer.covariance]),
            (m, [self.inputs.offset, self.inputs.scale]),
            (k, [self.outputs.offset, self.outputs.scale, posterior.weight]),
            (len(self.system.parameters), [posterior.centre, posterior.floor, posterior.precision]),
        ]
        n_open, samples = len(posterior.open_weights), self.open_samples
        is_right = (samples.u.shape, samples.y.shape) == ((n_open, m), (n_open, k))
        if not (is_right and all(set(a.shape) == {n} for n, arrays in expected for a in arrays)):
            raise ValueError("the parts of the state-space model do not match")

    def with_system(self, system: System) -> Self:
        return replace(self, observer=replace(self.observer, system=system))

    def learn(self, samples: Record, n_past: int, is_learned: Array, forgetting: float) -> Self:
        model, u, y = self if n_past else self._closed(), samples.u[n_past:], samples.y[n_past:]
        for part in slices(len(y), LONGEST_OPEN):
            model = model._closed() if len(model.open_samples.y) >= LONGEST_OPEN else model
            model = replace(
                model,
                open_samples=Record(u[part], y[part]).after(model.open_samples),
                posterior=model.posterior.extended(is_learned[part], forgetting),
            )
            if is_learned[part].any():
                model = model.with_system(model.posterior.fitted(model.system, *model._open))
        return model

    def without_evidence(self) -> Self:
        return replace(self, posterior=self.posterior.forgotten(0))

    def shifted(self, shift: Array) -> Self:
        outputs = replace(self.outputs, offset=self.outputs.offset + shift)
        return replace(self._closed(), outputs=outputs)

    @property
    def _open(self) -> tuple[Array, Array]:
        return self.inputs(self.open_samples.u), self.outputs(self.open_samples.y)

    def _closed(self) -> Self:
        posterior = self.posterior.closed(self.system, *self._open)
        return replace(self, posterior=posterior, open_samples=self.open_samples.last(0))
