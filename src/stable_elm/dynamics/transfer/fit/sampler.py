"""The posterior of one output's responses, averaged over structures by collapsed Gibbs sampling.

    y = level + start + Σ_inputs Σ_two slots gain · shape(u) + (1 - c q⁻¹) / D e

A slot is empty, or holds one shape of the bank. Each record has its own level and start. Given the
shapes, the model is linear and Gaussian, so the gains are integrated out, and a few correlations
give every shape's Bayes factor at once. A sweep draws each slot, then the noise, then the gains.

An input's slots are drawn with the gains of up to two similar inputs integrated out too, so that
they can trade an effect. The other gains are held, which keeps the time linear in the inputs.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.paths import PathPrior
from stable_elm.dynamics.transfer.fit.bank import INTEGRATOR, Bank, Shape
from stable_elm.dynamics.transfer.fit.noises import FIRST_NOISE, Noise
from stable_elm.dynamics.transfer.fit.observations import STARTS, Observations, Whitened
from stable_elm.dynamics.transfer.prediction_error import Samples

# The first sweeps take the noise for larger than it is, and then fill only one slot of each input.
_HOT_SWEEPS, _ONE_SLOT_SWEEPS, _BURN_IN, _N_SWEEPS = 6, 12, 24, 90
DRAWS_PER_SWEEP, _N_NOISE_MOVES, _PROBE_EVERY = 6, 3, 3
_N_SIMILAR, _ALIKE = 2, 0.3  # the last is a correlation
# Further slots: the response to where the input stood before each record, and the same for probes.
_BEFORE, _PROBES, _BEFORE_PROBES = 2, 3, 4
# Deviations of a gain, in the output's for one of the input's. Three give the prior heavy tails.
_WIDTHS, _PROBE_WIDTH = np.array([0.05, 0.5, 5.0]), 50.0
_SECOND_SLOT_ODDS = 0.004  # at 0.02, a slow second lag still took up a drift now and then
_LEAST_VARIANCE = 1e-8

Key = tuple[int, int]  # an input, and one of its slots


class Slot(NamedTuple):
    """A shape, with its slopes towards its neighbours, which let it lie between the bank's own."""

    shapes: list[Shape]
    mixing: Array  # from standard normal coefficients to the shapes' weights
    columns: Array  # of those coefficients
    gain: float = 0.0


class Draw(NamedTuple):
    """Of one slot, in one sweep."""

    source: int
    shapes: list[Shape]
    weights: Array  # (shapes, draws)


@dataclass(frozen=True)
class Posterior:
    bank: Bank
    sweeps: list[list[Draw]]
    noises: list[Noise]
    probed: list[list[Draw]]  # further sweeps, with probes beside the slots
    entangled: list[int]  # the inputs whose moves the others' all but explain


class Chain:
    """Its state is the slots, their coefficients, the noise and the kind of start."""

    def __init__(self, records: list[Samples], priors: list[PathPrior], seed: int) -> None:
        self.data = Observations(records, priors[0].max_dead_time)
        self.bank, self._priors, self._rng = self.data.bank, priors, np.random.default_rng(seed)
        self._log_priors = {known: self.bank.log_prior(known) for known in set(priors)}
        self._sources = [j for j, known in enumerate(priors) if "zero" not in known.facts]
        self._slots: dict[Key, Slot] = {}
        self._coefficients: dict[Key, Array] = {}
        self._noise, self._start = FIRST_NOISE, len(STARTS) - 1
        self._variance = max(float(np.diff(self.data.y).var()), _LEAST_VARIANCE)
        self._spaces: dict[tuple[Noise, int, int], Whitened] = {}

    def _space(self, noise: Noise, start: int) -> Whitened:
        """The starts' prior need not follow the noise's size closely, and so can be kept."""
        key = noise, start, round(np.log(self._variance) / np.log(8))
        if key not in self._spaces:
            self._spaces[key] = Whitened(self.data, noise, start, 8.0 ** key[2])
        return self._spaces[key]

    def _columns(self, key: Key, start: int) -> Array:
        slot = self._slots[key]
        before = max(STARTS[start, -1], self.data.unrest[key[0]])
        return slot.columns if slot.shapes else slot.columns * before

    def _system(self, space: Whitened, keys: list[Key], y: Array) -> tuple[Array, ...]:
        """The regression of y on these slots' columns X, whose precision is L Lᵀ.

        Returns L⁻¹, L⁻¹ Xᵀy, yᵀy, and what the starts leave of [X | y].
        """
        white, left = space.pair(
            np.column_stack([*(self._columns(key, space.start) for key in keys), y])
        )
        gram = white.T @ left / self._variance
        inverse = np.linalg.inv(np.linalg.cholesky(gram[:-1, :-1] + np.eye(len(gram) - 1)))
        return inverse, inverse @ gram[:-1, -1], gram[-1, -1], left

    def _draw_gains(self, keys: list[Key], y: Array, n_draws: int = 1) -> list[Array]:
        inverse, fitted, *_ = self._system(self._space(self._noise, self._start), keys, y)
        draws = inverse.T @ (fitted[:, None] + self._rng.normal(size=(len(fitted), n_draws)))
        parts = np.split(draws, np.cumsum([self._slots[key].columns.shape[1] for key in keys]))[:-1]
        for key, part in zip(keys, parts, strict=True):
            self._coefficients[key] = part[:, 0]
        return parts

    def _odds(self, j: int, slot: int) -> float:
        """That this slot is filled. The more inputs have an effect, the likelier is another's."""
        if slot:
            return _SECOND_SLOT_ODDS
        # A stated sign or integrator says that there is an effect.
        if (j, 1) in self._slots or self._priors[j].facts - {"first_order"}:
            return 1e300
        n_others = len({k for k, _ in self._slots} - {j})
        return (1 + n_others) / (len(self._sources) - n_others)

    def _draw_slot(self, j: int, slot: int, keys: list[Key], y: Array) -> None:
        """Given ``y``, of which the slots in ``keys`` explain a part.

        The candidates are the bank's grid, and last the present shape, as its slopes have moved it.
        """
        space, log_prior = self._space(self._noise, self._start), self._log_priors[self._priors[j]]
        inverse, fitted, _, left = self._system(space, keys, y)
        shape, response, own_prior = self._vacated(j, slot, log_prior)
        delays, bin_sizes = self.bank.some_delays(shape.delay, self._rng)
        white, own_left = space.pair(response[:, None])
        products = np.c_[
            space.products(j, left)[:, delays].reshape(left.shape[1], -1), left.T @ white
        ]
        squares = np.append(space.squares(j)[delays], white.T @ own_left) / self._variance
        taken = inverse @ products[:-1] / self._variance
        cross = products[-1] / self._variance - fitted @ taken
        squares = np.maximum(squares - np.einsum("cs,cs->s", taken, taken), 1e-9 * abs(squares))
        precisions = squares + _WIDTHS[:, None] ** -2
        scores = (cross**2 / precisions - np.log(precisions)) / 2 - np.log(3 * _WIDTHS)[:, None]
        scores += np.append(log_prior[delays] + bin_sizes[:, None, None], own_prior)
        families = np.indices(log_prior[delays].shape)[1]
        # A faint integrator is only an upset by another name.
        scores[0, np.append(families, shape.family) == INTEGRATOR] = -np.inf
        scores = np.append(scores, -np.log(self._odds(j, slot)))
        shares = np.cumsum(np.exp(np.maximum(scores - scores.max(), -50)))
        if (pick := np.searchsorted(shares, self._rng.random() * shares[-1])) == precisions.size:
            return
        width, at = divmod(int(pick), len(cross))
        if at < len(cross) - 1:
            row, family, time = np.unravel_index(at, (len(delays), *log_prior.shape[1:]))
            shape = Shape(int(family), int(time), int(delays[row]))
        gain, mixing = cross[at] / precisions[width, at], shape.slopes
        mixing *= np.r_[_WIDTHS[width], np.full(len(mixing) - 1, gain)]
        self._slots[j, slot] = self._slot(j, shape.around, mixing)._replace(gain=gain)

    def _vacated(self, j: int, slot: int, log_prior: Array) -> tuple[Shape, Array, float]:
        """Empties a slot. Returns its shape, its response of gain 1, and the log of its prior."""
        if not (old := self._slots.pop((j, slot), None)):
            return Shape(0, 0, 1), np.zeros(len(self.data.y)), -np.inf
        weights = old.mixing @ (coefficients := self._coefficients[j, slot])
        shape = old.shapes[0].moved(weights)
        family = min(int(np.ceil(shape.family)), INTEGRATOR - (shape.family < INTEGRATOR))
        priors = log_prior[:, family, int(shape.time)]
        if shape.delay >= len(priors) or priors[shape.delay] == -np.inf:
            shape = shape._replace(delay=old.shapes[0].delay)
        return shape, old.columns @ coefficients / weights.sum(), priors[shape.delay]

    def _slot(self, j: int, shapes: list[Shape], mixing: Array) -> Slot:
        responses = [
            np.concatenate(
                [self.bank.response(shape, self.data.moves[span, j]) for span in self.data.spans]
            )
            for shape in shapes
        ]
        return Slot(shapes, mixing, np.transpose(responses) @ mixing)

    def _before(self, shapes: list[Shape], size: float) -> Slot:
        steps = np.transpose([self.bank.response(c, np.ones(self.bank.n)) for c in shapes])
        columns = block_diag(*(steps[: span.stop - span.start] for span in self.data.spans))
        return Slot([], np.empty((0, columns.shape[1])), columns * size)

    def _group(self, j: int, *more: int) -> tuple[set[int], Array]:
        """The inputs and up to two with an effect that are like them, and y without the others."""
        others = sorted({k for k, _ in self._slots} - {j}, key=lambda k: -self.data.likeness[j, k])
        least = _ALIKE * (len(self._sources) > 2 * _N_SIMILAR)  # a few cost little
        group = {j, *more, *(k for k in others[:_N_SIMILAR] if self.data.likeness[j, k] >= least)}
        held = (key for key in self._slots if key[0] not in group)
        return group, self.data.y - sum(
            self._columns(k, self._start) @ self._coefficients[k] for k in held
        )

    def _draw_input(self, j: int, n_slots: int) -> None:
        group, y = self._group(j)
        if (j, 1) in self._slots and self._rng.random() < 0.5:  # only the second can be emptied
            for each in (self._slots, self._coefficients):
                each[j, 0], each[j, 1] = each[j, 1], each[j, 0]  # type: ignore[assignment]
        for slot in range(1 if self._priors[j].facts & {"first_order", "integrating"} else n_slots):
            if not slot or (j, 0) in self._slots:
                keys = [key for key in self._slots if key[0] in group and key != (j, slot)]
                self._draw_slot(j, slot, keys, y)
        self._slots.pop((j, _BEFORE), None)
        if first := self._slots.get((j, 0)):
            self._slots[j, _BEFORE] = self._before(first.shapes[:1], first.gain)
        if keys := [key for key in self._slots if key[0] in group]:
            self._draw_gains(keys, y)

    def _draw_noise(self) -> None:
        """By Metropolis's rule, with the gains and the noise's size integrated out."""

        def evidence(noise: Noise, start: int) -> tuple[Any, Any]:
            space = self._space(noise, start)
            inverse, fitted, total, _ = self._system(space, list(self._slots), self.data.y)
            squares = max(total - fitted @ fitted, 1e-9 * total, 1e-300)
            occam = np.log(inverse.diagonal()).sum() - space.log_determinant
            return occam - len(self.data.y) / 2 * np.log(squares), squares

        score, squares = evidence(self._noise, self._start)
        for move in range(_N_NOISE_MOVES + 1):
            noise = self._noise.moved(self._rng) if move else self._noise
            start = self._start if move else int(self._rng.integers(len(STARTS)))
            tried = evidence(noise, start)
            if tried[0] - score > np.log(self._rng.random()):
                (score, squares), self._noise, self._start = tried, noise, start
        self._variance *= squares / self._rng.chisquare(len(self.data.y))
        self._variance = max(self._variance, _LEAST_VARIANCE)

    def _drawn(self, keys: list[Key], y: Array) -> list[Draw]:
        parts = zip(keys, self._draw_gains(keys, y, DRAWS_PER_SWEEP), strict=True)
        return [
            Draw(key[0], slot.shapes, slot.mixing @ part * self.data.units[key[0]])
            for key, part in parts
            if (slot := self._slots[key]).shapes
        ]

    def _probed(self, sources: list[int]) -> list[Draw]:
        """These inputs' draws with four free lags added, from slower than their moves to quicker.

        The prior favours small and simple responses, so it alone would settle what a poor test
        leaves open: the gain behind one sine wave, or which of two inputs in ratio had the effect.
        The probes show that as width.
        """
        (group, y), state = self._group(*sources), (dict(self._slots), dict(self._coefficients))
        for j in sources:
            time = self.data.moves[:, j].std() / max(np.diff(self.data.moves[:, j]).std(), 1e-9)
            delay = (
                self._slots[j, 0].shapes[0].delay if [j] == sources and (j, 0) in self._slots else 1
            )
            shapes = [self.bank.lag(time * factor, delay) for factor in (3, 1, 0.3, 0.05)]
            self._slots[j, _PROBES] = self._slot(j, shapes, _PROBE_WIDTH * np.eye(4))
            self._slots[j, _BEFORE_PROBES] = self._before(shapes, _PROBE_WIDTH)
        draws = self._drawn([key for key in self._slots if key[0] in group], y)
        self._slots, self._coefficients = state
        return [draw for draw in draws if draw.source in sources]

    def posterior(self) -> Posterior:
        sweeps, noises, probed = [], [], []
        moved = [j for j in self._sources if self.data.moves[:, j].any()]
        entangled = self.data.entangled(self._sources)
        parts = [entangled, *([j] for j in self._sources if j not in entangled)]
        for sweep in range(_N_SWEEPS):
            for j in self._rng.permutation(moved).tolist():
                self._draw_input(j, n_slots=1 + (sweep >= _ONE_SLOT_SWEEPS))
            self._draw_noise()
            self._variance *= max(1, 8 * (1 - sweep / _HOT_SWEEPS))
            sweeps.append(self._drawn(list(self._slots), self.data.y))
            noises.append(self._noise)
            if sweep >= _BURN_IN and not sweep % _PROBE_EVERY:
                probed.append([draw for part in parts if part for draw in self._probed(part)])
        return Posterior(self.bank, sweeps[_BURN_IN:], noises[_BURN_IN:], probed, entangled)
