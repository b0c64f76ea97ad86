"""``identify``."""

from typing import Any

import numpy as np

from stable_elm.narx.held_out import correlation_time
from stable_elm.narx.lagged_fit import UNSTABLE
from stable_elm.narx.model import NARX
from stable_elm.narx.plant import Plant
from stable_elm.narx.records import read_records
from stable_elm.narx.selection import POOR_FREE_RUN
from stable_elm.narx.state_space.model import FEWEST_SAMPLES, StateSpaceELM
from stable_elm.narx.trial import Trial

_CLEAR_GAIN, _TIE = 0.95, 1.01
_FEWEST_FOR_UNITS = 300  # outputs measured; the units bring about half as many parameters
_WHITE, _EXACT = 1.5, 1e-6  # a correlation time, and an error in standard deviations


def identify(
    u: Any,
    y: Any,
    *,
    horizon: int | None = None,
    time: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
) -> Plant:
    """Return the `NARX` or `StateSpaceELM`, linear or not, that does best on held-out blocks.

    Each is scored on the four quarters of the records, by fits that leave that quarter out. A
    state-space model must save 5% of NARX's error. The model's ``summary_`` says what was chosen.

    Parameters
    ----------
    u, y : signals of equal length, or lists of them for separate records
        ``u`` is None for a series with no inputs.
    horizon : int, optional
        Choose for predictions this many samples ahead, instead of for a free run.
    time : time stamps, or a list of them, optional
    random_state : int, Generator, RandomState or None
    """
    channels, records = read_records(u, y, time)
    narx = NARX(horizon=horizon, random_state=random_state)
    lagged = narx._trial(channels, records, 1.0)
    is_long = max(len(record.y) for record in records) >= 2 * FEWEST_SAMPLES
    if lagged.folds is None or not (channels.n_inputs and is_long):
        return narx._accept(lagged)
    least = lagged.score(horizon)
    if least < _EXACT:
        return narx._accept(lagged)

    # White errors from a linear model leave nothing to find but a model with fewer states.
    is_explained = lagged.state.is_linear and correlation_time(lagged.free_run_errors) < _WHITE
    latent = StateSpaceELM(random_state=random_state)
    if is_explained or lagged.folds.y.size < _FEWEST_FOR_UNITS:
        latent.n_hidden = 0
    best: tuple[Plant, Trial] = narx, lagged
    rivals = [(f"{'linear' if lagged.state.is_linear else 'nonlinear'} NARX", least)]
    for trial in latent._trials(channels, records):
        score = trial.score(horizon)
        rivals.append((f"{'linear' if trial.state.is_linear else 'nonlinear'} state space", score))
        # A stable model can imitate the controller of an unstable plant, but only roughly.
        is_false = UNSTABLE in lagged.notes and score > POOR_FREE_RUN
        if score < (_TIE if is_explained else _CLEAR_GAIN) * least and not is_false:
            best, least = (latent, trial), score
    return best[0]._accept(best[1], rivals=tuple(rivals))
