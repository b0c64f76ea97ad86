"""One equation for an output: the posterior's likeliest structure, refined, and then any curves.

Least squares alone would slide along whatever the record cannot tell, such as a larger gain behind
a slower lag. So Levenberg-Marquardt refines the equation with each gain tied to its posterior
median. Further zeros and curves are then tried, and kept by Schwarz's criterion (BIC).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import mode
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.paths import PathPrior
from stable_elm.dynamics.transfer.equation import WANDERING_POLE, Equation, Path, StaticCurve
from stable_elm.dynamics.transfer.fit.bank import INTEGRATOR, Bank, Shape
from stable_elm.dynamics.transfer.fit.effects import effects_of
from stable_elm.dynamics.transfer.fit.noises import SLOW_UPSET
from stable_elm.dynamics.transfer.fit.sampler import DRAWS_PER_SWEEP, Chain, Draw, Posterior
from stable_elm.dynamics.transfer.prediction_error import EquationFit, EquationPrior, Samples
from stable_elm.dynamics.uncertainty import Effect

N_STEPS, _N_ROUNDS, _MOST_MOVES = 20, 3, 4
_LEAST_PRICE = 0.004  # of a parameter, for each sample: on a long record anything is significant
_OF_A_CURVE = 1.5  # in parameters, beyond its own: a false one spoils a gain
_CURVE_SIZES = (2, 4)
_DOUBT = 0.35  # the share of draws without a slot that is enough to leave it out
_TIE = 0.5  # of a gain's posterior deviation
_SPEED_TIE = 0.15  # of 1 / τ
_FIRM = 1e-4  # the deviation of a tie that is to hold


class Structure(NamedTuple):
    fit: EquationFit
    effects: list[Effect]
    probed: list[Effect]  # for the intervals


@dataclass(frozen=True)
class Identification:
    records: list[Samples]
    priors: list[PathPrior]
    seed: int

    def best(self, may_curve: bool) -> Structure:
        with np.errstate(all="ignore"):
            first = self._sampled(self.records, Equation((Path(),) * len(self.priors)))
            fit = self._grown(first, may_curve)
            if not fit.equation.is_linear:
                # A curve that was missing counted as noise, so the structure is drawn again.
                again = self._sampled(_straightened(fit), fit.equation)
                fit = min(fit, self._grown(again, may_curve), key=_score)
            return first._replace(fit=fit)

    def _sampled(self, records: list[Samples], curves: Equation) -> Structure:
        posterior = Chain(records, self.priors, self.seed).posterior()
        effects, slots = effects_of(posterior, self.priors, probes=False), []
        for j, effect in enumerate(effects):
            by_sweep = [[draw for draw in sweep if draw.source == j] for sweep in posterior.sweeps]
            effects[j] = _with_likeliest_orders(by_sweep, effect)
            slots.append(_median_slots(by_sweep, effects[j]))
        integrates = any(shape.family == INTEGRATOR for path in slots for shape, _ in path)
        paths = [
            replace(_path(posterior.bank, path, integrates), curve=old.curve) if path else Path()
            for path, old in zip(slots, curves.paths, strict=True)
        ]
        equation = Equation(tuple(paths), integrates, StaticCurve() if integrates else curves.curve)
        fit = self._fitted(_with_noise(equation, posterior), effects)
        return Structure(fit, effects, effects_of(posterior, self.priors))

    def _fitted(self, equation: Equation, effects: list[Effect]) -> EquationFit:
        """A tie is exact only where it was made, so it is made again as the fit moves."""
        fit = EquationFit(equation, self.records).rescaled()
        for _ in range(_N_ROUNDS):
            tied = EquationFit(fit.equation, self.records, _tied(fit.equation, effects))
            fit = tied.improved(N_STEPS).rescaled()
        return fit

    def _grown(self, structure: Structure, may_curve: bool) -> EquationFit:
        """By one move at a time, for as long as one pays."""
        fit, effects, _ = structure
        for _ in range(_MOST_MOVES):
            best = fit
            for equation in _moves(fit, _CURVE_SIZES * may_curve):
                tried = self._fitted(equation, effects)
                if (pruned := _without_idle_curves(tried)) is not tried.equation:
                    is_new = len(pruned.parameters) > len(fit.equation.parameters)
                    tried = self._fitted(pruned, effects) if is_new else fit
                best = min(best, tried, key=_score)
            if best is fit:
                break
            fit = best
        return fit


def _price(fit: EquationFit) -> float:
    """Of a parameter."""
    return max(np.log(fit.weight), _LEAST_PRICE * fit.weight)


def _score(fit: EquationFit) -> float:
    """For each sample, since a longer delay leaves fewer."""
    equation = fit.equation
    curves = (equation.curve, *(path.curve for path in equation.paths))
    size = len(equation.parameters) + _OF_A_CURVE * sum(len(c.weights) > 0 for c in curves)
    return 2 * np.log(fit.deviation) + size * _price(fit) / fit.weight


def _with_likeliest_orders(by_sweep: list[list[Draw]], effect: Effect) -> Effect:
    """It keeps the draws of the likeliest number of slots, and of those the commonest orders."""
    orders = [_orders(draws) for draws in by_sweep for _ in range(DRAWS_PER_SWEEP)]
    kept = [each for each, is_kept in zip(orders, effect.is_kept, strict=True) if is_kept]
    n_slots = int(np.quantile(list(map(len, kept)) or [0], _DOUBT, method="lower"))
    likeliest = mode([each for each in kept if len(each) == n_slots] or [()])
    return replace(effect, is_kept=effect.is_kept & [each == likeliest for each in orders])


def _median_slots(by_sweep: list[list[Draw]], effect: Effect) -> list[tuple[Shape, float]]:
    """The shapes and gains of the draw that is nearest to the median."""
    if not effect.gains[alike := np.flatnonzero(effect.is_kept)].any():
        return []
    distances = abs(effect.steps[alike] - np.median(effect.steps[alike], axis=0)).sum(axis=1)
    sweep, at = divmod(alike[int(np.argmin(distances))], DRAWS_PER_SWEEP)
    slots = [
        (shapes[0].moved(weights[:, at])._replace(delay=shapes[0].delay), weights[:, at].sum())
        for _, shapes, weights in by_sweep[sweep]
    ]
    if len(slots) > 1:
        return slots
    # A dead time that is surely no whole number of samples takes the two beside it.
    (shape, gain), draws = slots[0], [by_sweep[at // DRAWS_PER_SWEEP][0] for at in alike]
    delays = [shapes[0].delay + np.clip(w[1] / w.sum(axis=0), -1, 1) for _, shapes, w in draws]
    low, middle, high = np.maximum(np.quantile(delays, [0.025, 0.5, 0.975]), min(shape.delay, 1))
    if np.ceil(low) <= high:
        return [(shape._replace(delay=round(middle)), gain)]
    shares = enumerate([1 - middle % 1, middle % 1], int(middle))
    return [(shape._replace(delay=delay), gain * share) for delay, share in shares]


def _orders(draws: list[Draw]) -> tuple[float, ...]:
    """For each slot: one pole, two, or an integrator."""
    families = (draw.shapes[0].family for draw in draws)
    return tuple(sorted(family if family in (0, INTEGRATOR) else 1 for family in families))


def _path(bank: Bank, slots: list[tuple[Shape, float]], integrates: bool) -> Path:
    """The slots over one denominator. Where the equation integrates, this is their rate."""
    tops: dict[tuple[float, float, float], Polynomial] = {}  # by their poles
    for shape, gain in slots:
        b, f1, f2 = bank.section(shape)
        top, poles = gain * b * Polynomial.basis(shape.delay), (1.0, f1, f2)
        if shape.family == INTEGRATOR:
            poles = (1.0, -f2, 0.0)
        elif integrates:
            top *= Polynomial([1, -1])
        tops[poles] = tops.get(poles, 0) + top
    top, bottom = Polynomial([0]), Polynomial([1])
    for poles, part in tops.items():
        top, bottom = top * Polynomial(poles) + part * bottom, bottom * Polynomial(poles)
    delay = min(shape.delay for shape, _ in slots)
    return Path(delay, top.coef[delay:], bottom.coef[1:])


def _with_noise(equation: Equation, posterior: Posterior) -> Equation:
    """It leans to a slow pole, since the sampler's start-up decays take over part of an upset."""
    pole = float(np.quantile([noise.pole for noise in posterior.noises], 0.75, method="higher"))
    c, d = mode(noise for noise in posterior.noises if noise.pole == pole).polynomials
    d_damped = np.trim_zeros(np.array(d) * WANDERING_POLE ** np.arange(len(d)), "b")
    held = pole * WANDERING_POLE * (pole > SLOW_UPSET)  # least squares would make it quicker
    return replace(equation, c=np.array(c[1:]), d=d_damped[1:], held_pole=held)


def _tied(equation: Equation, effects: list[Effect]) -> EquationPrior:
    """A gain g is Σ b / (1 + Σ f), so the tie Σ b - g Σ f = g is linear in the parameters.

    1 + Σ f is about 1 / τ. It is tied too, since at 0 any gain would meet the first tie.
    """
    centre, rows, ties = equation.parameters, np.eye(len(equation.parameters)), []
    places = equation.with_parameters(np.arange(len(rows))).paths
    for path, place, effect in zip(equation.paths, places, effects, strict=True):
        if not len(path.b):
            continue
        draws = (effect.rates if equation.integrates else effect.gains)[effect.is_kept]
        low, gain, high = np.quantile(draws, [0.16, 0.5, 0.84])
        if equation.integrates and abs(path.b.sum()) < _FIRM**2 * abs(path.b).sum():
            low = gain = high = 0.0  # this path settles, though another integrates
        speed = 1 + path.f.sum()
        centre[place.b[0]] += gain * speed - path.b.sum()
        of_b, of_f = (rows[at].sum(axis=0) / speed for at in (place.b, place.f))
        ties.append((of_b - gain * of_f) / max(_TIE * (high - low) / 2, _FIRM))
        ties.append(of_f / _SPEED_TIE)
        ties += list(
            rows[place.b[abs(path.b) <= _FIRM**2 * abs(path.b).max()]] / _FIRM
        )  # between two slots' delays
    precision = EquationPrior.vague(equation).precision
    return EquationPrior(centre, precision + sum(np.outer(tie, tie) for tie in ties))


def _moves(fit: EquationFit, curve_sizes: tuple[int, ...]) -> Iterator[Equation]:
    """One more zero for the paths of higher order, or curves on the inputs, or on the output."""
    equation, u = fit.equation, np.vstack([record.u for record in fit.records])
    total = np.concatenate([part.total for part in fit.parts])
    options = [
        [replace(p, b=np.r_[p.b, 1e-3 * p.b[-1]]) if len(p.f) > 1 else p for p in equation.paths]
    ]
    for size in curve_sizes:
        options.append(
            [
                replace(path, curve=_straight(x, size))
                if len(path.b) and len(path.curve.weights) < size < len(np.unique(x))
                else path
                for path, x in zip(equation.paths, u.T, strict=True)
            ]
        )
        if len(equation.curve.weights) < size and np.ptp(total) and not equation.integrates:
            yield replace(equation, curve=_straight(total, size))
    for paths in options:
        if any(new is not old for new, old in zip(paths, equation.paths, strict=True)):
            yield replace(equation, paths=tuple(paths))


def _straight(z: Array, n_units: int) -> StaticCurve:
    """With units spread over the range of z, and no weight on them yet."""
    centres = np.linspace(z.min(), z.max(), n_units)
    return StaticCurve(centres, float(np.ptp(z)) / n_units * 1.5, np.zeros(n_units))


def _without_idle_curves(fit: EquationFit) -> Equation:
    """All the inputs' curves were fitted at once, and Wald's test says which ones pay."""
    equation, precision = fit.equation, fit.normal_equations()[0]
    scales = np.outer(*[np.sqrt(abs(precision.diagonal()))] * 2)
    covariance = np.linalg.pinv(np.nan_to_num(precision / scales)) / scales
    for j, place in enumerate(equation.with_parameters(np.arange(len(covariance))).paths):
        at, path = place.curve.weights, equation.paths[j]
        if len(at):
            spread = np.linalg.pinv(covariance[np.ix_(at, at)])
            if path.curve.weights @ spread @ path.curve.weights < (len(at) + _OF_A_CURVE) * _price(
                fit
            ):
                equation = equation.with_path(j, replace(path, curve=StaticCurve()))
    return equation


def _straightened(fit: EquationFit) -> list[Samples]:
    """The records as the linear part sees them: behind the inputs' curves, before the output's."""
    equation, records = fit.equation, []
    for part in fit.parts:
        u = [path.curve(x) for path, x in zip(equation.paths, part.samples.u.T, strict=True)]
        y = part.samples.y[part.times] - equation.curve(part.total) + part.total
        records.append(Samples(np.transpose(u)[part.times], y, part.weights))
    return records
