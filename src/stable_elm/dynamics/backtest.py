"""``backtest``: a model's forecasts from several origins, each after a fit to what came before."""

from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from stable_elm._runtime.checks import check_integer
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.warnings import DataWarning, suppress_warnings
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.record import Channels


def backtest(model: Any, u: Any, y: Any, horizon: int, n_origins: int = 5) -> pa.Table:
    """Fit the model again before each of several origins, and forecast from there.

    The origins are spread over the later half of the record. The result has a row for each origin
    and lead: ``origin`` (the samples learned), ``lead`` (from 1), ``measured``, ``prediction``,
    ``lower`` and ``upper``. With several outputs, the last four come for each, after its name.

    Parameters
    ----------
    model : TransferFunctions, NARX or StateSpaceELM
        It is cloned, so it keeps its parameters and nothing that it learned.
    u, y : one record
        ``u`` is None for a series with no inputs.
    horizon : int
    n_origins : int, default=5
    """
    if not isinstance(model, Plant):
        raise ValueError(f"backtest needs a dynamic model; got a {type(model).__name__}.")
    check_integer("horizon", horizon, 1)
    check_integer("n_origins", n_origins, 1)
    record = (channels := Channels.of(u, y)).record(u, y)
    last, first = len(record.y) - horizon, len(record.y) // 2
    if last - first + 1 < n_origins:
        raise ValueError(
            f"The later half of {len(record.y):,} samples is too short for {n_origins} origins "
            f"and a horizon of {horizon:,}."
        )
    tables = []
    with advancing("Backtesting", n_origins) as advance, suppress_warnings(DataWarning):
        for origin in np.linspace(last, first, n_origins, dtype=int)[::-1].tolist():
            past, later = record.part(0, origin), record.part(origin, origin + horizon)
            fitted = clone(model)._fit_records(channels, [past])
            signals = np.column_stack(
                fitted.forecast(horizon, later.u if u is not None else None).columns[1:]
            )
            named = {
                name: signals[:, k::3] for k, name in enumerate(("prediction", "lower", "upper"))
            }
            columns = {"origin": np.full(horizon, origin), "lead": np.arange(1, horizon + 1)}
            columns |= channels.columns({"measured": later.y} | named)
            tables.append(pa.table({n: pa.array(c, from_pandas=True) for n, c in columns.items()}))
            advance(1)
    return pa.concat_tables(tables)
