"""One output's Box-Jenkins equation, with a static curve on each input and on the output.

y = level + curve(Σ B/F curve(u[t - delay])) + (C/D) e, on standardised signals, where e is white.
Polynomials are in the lag operator, and F, C and D are held without their leading 1.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array

SLOWEST_POLE = 0.9995
WANDERING_POLE = 0.999  # a random walk over any run, and yet the model has one equilibrium


def _none() -> Array:
    return np.empty(0)


def monic(coefficients: Array) -> Array:
    return np.concatenate([[1.0], coefficients])


def largest_root(coefficients: Array) -> float:
    if len(coefficients) < 2:
        return float(abs(coefficients).sum())
    companion = np.eye(len(coefficients), k=-1)
    companion[0] = -coefficients
    return float(abs(np.linalg.eigvals(companion)).max())


@dataclass(frozen=True)
class StaticCurve:
    """z + Σ weight g((z - centre) / width), with g(a) = a / √(1 + a²). With no units it is z."""

    centres: Array = field(default_factory=_none)
    width: float = 1.0
    weights: Array = field(default_factory=_none)

    def units(self, z: Array) -> Array:
        a = (z[:, None] - self.centres) / self.width
        return a / np.sqrt(1 + a * a)

    def __call__(self, z: Array) -> Array:
        return z + self.units(z) @ self.weights if len(self.weights) else z

    def slope(self, z: Array) -> Array:
        return 1 + (1 - self.units(z) ** 2) ** 1.5 @ self.weights / self.width


@dataclass(frozen=True)
class Path:
    """From one input. With no ``b`` that input has no effect."""

    delay: int = 0
    b: Array = field(default_factory=_none)
    f: Array = field(default_factory=_none)
    curve: StaticCurve = field(default_factory=StaticCurve)

    @property
    def lags(self) -> Array:
        return self.delay + np.arange(len(self.b))


@dataclass(frozen=True)
class Equation:
    """Where it ``integrates``, the sum of the paths and the ``level`` is the output's rate."""

    paths: tuple[Path, ...]
    integrates: bool = False
    curve: StaticCurve = field(default_factory=StaticCurve)
    level: float = 0.0
    c: Array = field(default_factory=_none)
    d: Array = field(default_factory=_none)
    deviation: float = 1.0  # of e
    held_pole: float = 0.0  # a root that D is held to have; 0 holds none
    level_spread: float = (
        0.0  # of a record's own level; for an integrator, of its drift in a sample
    )

    @property
    def depth(self) -> int:
        return max((path.delay + len(path.b) - 1 for path in self.paths if len(path.b)), default=0)

    @property
    def noise_order(self) -> int:
        return max(len(self.c), len(self.d))

    @property
    def has_own_levels(self) -> bool:
        return bool(self.level_spread) and not self.integrates

    @property
    def is_linear(self) -> bool:
        return not any(len(curve.weights) for curve in (self.curve, *(p.curve for p in self.paths)))

    @property
    def is_stable(self) -> bool:
        polynomials = self.c, self.d, *(path.f for path in self.paths)
        return all(largest_root(polynomial) <= SLOWEST_POLE for polynomial in polynomials)

    @property
    def parameters(self) -> Array:
        of_paths = [part for path in self.paths for part in (path.b, path.f, path.curve.weights)]
        return np.concatenate([*of_paths, self.curve.weights, [self.level], self.c, self.d])

    def with_parameters(self, values: Array) -> Self:
        taken = 0

        def like(part: Array) -> Array:
            nonlocal taken
            taken += len(part)
            return values[taken - len(part) : taken]

        def curve(old: StaticCurve) -> StaticCurve:
            return (
                StaticCurve(old.centres, old.width, like(old.weights)) if len(old.weights) else old
            )

        paths = tuple(Path(p.delay, like(p.b), like(p.f), curve(p.curve)) for p in self.paths)
        shape, level = curve(self.curve), float(like(np.zeros(1))[0])
        return replace(self, paths=paths, curve=shape, level=level, c=like(self.c), d=like(self.d))

    def with_path(self, position: int, path: Path) -> Self:
        return replace(self, paths=(*self.paths[:position], path, *self.paths[position + 1 :]))

    def whitened(self, signal: Array) -> Array:
        """D/C of it, along its first axis."""
        return lfilter(monic(self.d), monic(self.c), signal, axis=0) if self.noise_order else signal

    def accumulated(self, signal: Array) -> Array:
        return np.cumsum(signal, axis=0) if self.integrates else signal
