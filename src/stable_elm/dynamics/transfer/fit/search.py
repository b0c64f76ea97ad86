"""Choosing an equation's delays, orders and curves, one move at a time, by Schwarz's criterion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.transfer.equation import (
    SLOWEST_POLE,
    WANDERING_POLE,
    Equation,
    Path,
    StaticCurve,
    largest_root,
    monic,
)
from stable_elm.dynamics.transfer.prediction_error import EquationFit, Samples, delayed

_LONGEST_DELAY, _HIGHEST_ORDER, _HIGHEST_NOISE_ORDER = 150, 12, 3
_N_TIME_CONSTANTS, _N_STEPS, _MOST_SWEEPS = 12, 12, 8
_LEAST_PRICE = 0.004  # of a parameter, for each sample: on a long record anything is significant
_SLOW = 0.05  # a time constant, as a share of the record, that may be an integrator's
_CURVE_SIZES = (2, 4)
# In parameters. A stretch of a random walk looks as if it returned to a level (Dickey and Fuller),
# or followed a slow lag of some input.
_WORTH_OF_WANDERING, _BIAS = 1.5, 5.0
_PROOF_OF_INTEGRATING = 4.0  # in parameters, against a lag that settles well within the record


@dataclass(frozen=True)
class StructureSearch:
    records: list[Samples]
    least_delay: int = 1  # u[t] may be a controller's answer to y[t]
    may_curve: bool = False

    @property
    def _n_samples(self) -> int:
        return sum(len(record.y) for record in self.records)

    @property
    def _longest(self) -> int:
        return max(len(record.y) for record in self.records)

    @property
    def _price(self) -> float:
        return max(np.log(self._n_samples), _LEAST_PRICE * self._n_samples)

    def score(self, fit: EquationFit) -> float:
        """The deviance, and a price for each free parameter, delay and initial state."""
        n, equation = self._n_samples, fit.equation
        size = len(equation.parameters) + equation.noise_order / 2
        size -= _WORTH_OF_WANDERING * bool(equation.held_pole)
        for path in equation.paths:
            has_slow_tail = len(path.f) > 1 and _time_constant(path) > _SLOW * self._longest
            size += (len(path.b) > 0) + len(path.f) / 2 + _WORTH_OF_WANDERING * has_slow_tail
        return 2 * n * np.log(fit.deviation) + size * self._price

    def _is_slow(self, fit: EquationFit) -> bool:
        return max(map(_time_constant, fit.equation.paths), default=0) > _SLOW * self._longest

    def best(self) -> EquationFit:
        with np.errstate(all="ignore"):
            fit, integrator = self._started(integrates=False), self._started(integrates=True)
            is_driven = any(len(path.b) for path in integrator.equation.paths)
            may_integrate = self._is_slow(fit) or self.score(integrator) < self.score(fit)
            fit = self.grown(fit)
            if is_driven and may_integrate:
                # Quick moves alone, such as one sine wave, cannot tell a lag from an integrator.
                margin = 0 if self._is_slow(fit) else _PROOF_OF_INTEGRATING * self._price
                integrator = self.grown(integrator)
                fit = integrator if self.score(integrator) + margin < self.score(fit) else fit
            if fit.equation.noise_order < 2:
                return fit
            better = self._better(fit, self._high_orders(fit))
            return fit if better is fit else self.grown(better)

    def _high_orders(self, fit: EquationFit) -> Iterator[Equation]:
        """A noise of high order may have taken over resonances, which then no small move finds."""
        plain = EquationFit(
            replace(fit.equation, c=np.empty(0), d=np.empty(0), held_pole=0.0), self.records
        )
        for j, order in product(range(len(fit.equation.paths)), (4, 8, _HIGHEST_ORDER)):
            path = self._by_linear_regression(plain, j, self.least_delay, order, order, 20)
            for noisy in (plain.equation, _wandering(plain.equation)):
                yield noisy.with_path(j, path)

    def grown(self, fit: EquationFit) -> EquationFit:
        """Until no move pays."""
        with np.errstate(all="ignore"):
            for _ in range(_MOST_SWEEPS):
                before, fit = fit, self._better(fit, _noise_moves(fit.equation))
                for j in range(len(fit.equation.paths)):
                    fit = self._better(fit, self._path_moves(fit, j))
                fit = self._better(fit, self._curve_moves(fit))
                if fit is before:
                    break
            return fit.improved(3 * _N_STEPS).rescaled()

    def _fitted(self, equation: Equation) -> EquationFit:
        return EquationFit(equation, self.records).improved(_N_STEPS).rescaled()

    def _better(self, fit: EquationFit, equations: Iterable[Equation]) -> EquationFit:
        best = fit
        for equation in equations:
            if equation.is_stable and equation.depth < self._longest // 3:
                trial = self._fitted(equation)
                best = min(best, trial, key=self.score) if self._is_resolved(trial) else best
        return best if self.score(best) < self.score(fit) - 1 else fit

    def _is_resolved(self, fit: EquationFit) -> bool:
        """A record cannot show where a far slower lag would settle."""
        slowest = max(map(_time_constant, fit.equation.paths), default=0)
        return slowest < self._longest * (2 * _SLOW if fit.equation.integrates else 1)

    def _started(self, integrates: bool) -> EquationFit:
        """A first-order lag for each input. Each is sought again once the others are known."""
        paths = (Path(),) * self.records[0].u.shape[1]
        fit = self._fitted(_wandering(Equation(paths, integrates)))
        for j in [*range(len(paths))] * 2:
            lags = (fit.equation.with_path(j, path) for path in self._first_order_paths(fit, j))
            fit = self._better(fit, lags)
        return fit

    def _partial_problem(self, fit: EquationFit, j: int) -> Iterator[tuple[Array, Array]]:
        """For each record: input j, and what it should explain from the equation's depth on."""
        equation = fit.equation
        for part in fit.parts:
            u = equation.paths[j].curve(part.samples.u[:, j])
            target = part.disturbance + equation.accumulated(part.effects[:, j])
            yield equation.accumulated(u - u[0]), target - target[0]

    def _first_order_paths(self, fit: EquationFit, j: int) -> Iterator[Path]:
        """The best of each sign, on a grid of time constants and of all the delays."""
        poles = np.exp(-1 / np.geomspace(0.3, self._longest / 3, _N_TIME_CONSTANTS))
        n_delays = min(self._longest // 4, _LONGEST_DELAY) + 1 - self.least_delay
        cross, squares = np.zeros((2, len(poles), n_delays))
        for u, target in self._partial_problem(fit, j):
            u, target = fit.equation.whitened(u), fit.equation.whitened(target)
            for k, pole in enumerate(poles):
                lagged = delayed(lfilter([1.0], [1, -pole], u), n_delays, self.least_delay)
                lagged = lagged[len(u) - len(target) :]
                lagged -= lagged.mean(axis=0)
                cross[k] += target @ lagged
                squares[k] += np.einsum("tk,tk->k", lagged, lagged)
        evidence = cross / np.sqrt(squares + 1e-12)
        for at in {int(evidence.argmax()), int(evidence.argmin())}:
            k, delay = divmod(at, n_delays)
            b = cross[k, delay] / (squares[k, delay] + 1e-12)
            yield Path(delay + self.least_delay, np.array([b]), -poles[[k]])

    def _path_moves(self, fit: EquationFit, j: int) -> Iterator[Equation]:
        path = fit.equation.paths[j]
        moves = self._neighbours(fit, j) if len(path.b) else self._first_order_paths(fit, j)
        for moved in (*moves, *self._resonances(fit, j)):
            if moved.delay >= self.least_delay and len(moved.f) <= _HIGHEST_ORDER:
                yield fit.equation.with_path(j, moved)
        if len(path.b):
            yield fit.equation.with_path(j, Path())

    def _neighbours(self, fit: EquationFit, j: int) -> Iterator[Path]:
        path = fit.equation.paths[j]
        delay, b, n_poles = path.delay, path.b, len(path.f)
        yield from (replace(path, delay=delay + shift) for shift in (-1, 1))
        yield replace(path, b=np.r_[b, 0])
        yield replace(path, b=np.r_[0, b], delay=delay - 1)
        for lag in {1, max(min(delay - self.least_delay, round(_time_constant(path) / 4)), 1)}:
            pole = lag / (lag + 1)  # one more lag takes over some of the dead time
            f = np.convolve(monic(path.f), [1, -pole])[1:]
            yield replace(path, b=b * (1 - pole), f=f, delay=max(delay - lag, self.least_delay))
        if len(b) > 1:
            yield replace(path, b=np.r_[b[:-2], b[-2:].sum()])
            yield replace(path, b=np.r_[b[:2].sum(), b[2:]], delay=delay + 1)
        for n_zeros, n_fewer in product({1, 2, max(len(b) - 1, 1)}, (1, 2)):
            if n_poles >= n_fewer:
                yield self._by_linear_regression(fit, j, delay, n_zeros, n_poles - n_fewer)

    def _resonances(self, fit: EquationFit, j: int) -> Iterator[Path]:
        """Poles with zeros, which also give an inverse response or a slow tail."""
        path = fit.equation.paths[j]
        delays = {self.least_delay, max(path.delay // 2, self.least_delay), path.delay}
        for delay in sorted(delays - {0} or delays):
            yield self._by_linear_regression(fit, j, delay, len(path.f) + 1, len(path.f) + 1)
        for order in (len(path.f) + 2, len(path.f) + 6):
            yield self._by_linear_regression(fit, j, self.least_delay, order, order)

    def _by_linear_regression(
        self, fit: EquationFit, j: int, delay: int, n_zeros: int, n_poles: int, n_rounds: int = 5
    ) -> Path:
        """Steiglitz and McBride's iteration: ARX, on signals filtered by the last 1 / F."""
        path, signals = fit.equation.paths[j], []
        for u, target in self._partial_problem(fit, j):
            taps = delayed(u, n_zeros, delay)[len(u) - len(target) :]
            level = np.ones((len(target), 1))
            columns = np.hstack([taps, -delayed(target, n_poles), level, target[:, None]])
            signals.append(fit.equation.whitened(columns[min(n_poles, len(target) - 1) :]))
        f = path.f
        for _ in range(n_rounds):
            rows = np.vstack([lfilter([1.0], monic(f), columns, axis=0) for columns in signals])
            if not np.isfinite(rows).all():
                return path
            coef = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
            f = _stabilised(coef[n_zeros:-1])
        return replace(path, delay=delay, b=coef[:n_zeros], f=f)

    def _curve_moves(self, fit: EquationFit) -> Iterator[Equation]:
        equation = fit.equation
        for size in _CURVE_SIZES if self.may_curve else ():
            for j, path in enumerate(equation.paths):
                u = np.concatenate([record.u[:, j] for record in self.records])
                if len(path.b) and len(path.curve.weights) < size < len(np.unique(u)):
                    yield equation.with_path(j, replace(path, curve=_straight(u, size)))
            total = np.concatenate([part.total for part in fit.parts])
            if len(equation.curve.weights) < size and np.ptp(total) and not equation.integrates:
                yield replace(equation, curve=_straight(total, size))
        if len(equation.curve.weights):
            yield replace(equation, curve=StaticCurve())
        for j, path in enumerate(equation.paths):
            if len(path.curve.weights):
                yield equation.with_path(j, replace(path, curve=StaticCurve()))


def with_unbiased_pole(fit: EquationFit) -> EquationFit:
    """The disturbance's slowest pole, set free, and then raised by its bias of about 5 / n."""
    equation, n = replace(fit.equation, held_pole=0.0), sum(len(part.times) for part in fit.parts)
    fit = EquationFit(equation, fit.records).improved(_N_STEPS).rescaled()
    roots = np.roots(monic(fit.equation.d))
    if not len(roots) or (slowest := roots[np.argmax(roots.real)]).imag or slowest.real < 0.9:
        return fit
    pole = min(float(slowest.real) + _BIAS * len(fit.parts) / n, WANDERING_POLE)
    d = np.poly(np.r_[np.delete(roots, np.argmax(roots.real)), pole]).real[1:]
    return EquationFit(replace(fit.equation, d=d, held_pole=pole), fit.records).rescaled()


def disturbance_of(errors: list[Array]) -> Equation:
    """The ARMA model of these records of errors, which should have a size of about 1."""
    records = [Samples(np.empty((len(e), 0)), e, np.ones(len(e))) for e in errors]
    return with_unbiased_pole(StructureSearch(records).best()).equation


def _noise_moves(equation: Equation) -> Iterator[Equation]:
    c, d = equation.c, equation.d
    if (order := equation.noise_order) < _HIGHEST_NOISE_ORDER:
        yield replace(equation, c=np.r_[c, 0])
        yield replace(equation, d=np.r_[d, 0])
        slow = (np.convolve(monic(old), [1, -root])[1:] for old, root in ((c, 0.9), (d, 0.98)))
        yield replace(equation, c=next(slow), d=next(slow))
    if len(c):
        yield replace(equation, c=_stabilised(c[:-1]))
    if order:
        yield replace(equation, c=_stabilised(c[:-1]), d=_stabilised(d[:-1]), held_pole=0.0)
        yield _wandering(equation)
    if equation.held_pole:
        yield replace(equation, d=d * 0.9 ** np.arange(1, len(d) + 1), held_pole=0.0)


def _wandering(equation: Equation) -> Equation:
    """With a random walk, seen through white noise."""
    return replace(
        equation, c=np.array([-0.3]), d=np.array([-WANDERING_POLE]), held_pole=WANDERING_POLE
    )


def _stabilised(coefficients: Array) -> Array:
    if largest_root(coefficients) <= SLOWEST_POLE:
        return coefficients
    roots = np.roots(monic(coefficients))
    return np.poly(roots / np.maximum(abs(roots) / 0.999, 1)).real[1:]


def _time_constant(path: Path) -> float:
    return float(-1 / np.log(max(largest_root(path.f), 1e-9)))


def _straight(z: Array, n_units: int) -> StaticCurve:
    """With units spread over the range of z, and no weight on them yet."""
    return StaticCurve(
        np.linspace(z.min(), z.max(), n_units), float(np.ptp(z)) / n_units * 1.5, np.zeros(n_units)
    )
