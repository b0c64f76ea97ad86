"""Identifying a dynamic model from files, and testing it on samples that it did not learn."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import state_of
from stable_elm._runtime.warnings import DataWarning, ModelWarning, suppress_warnings
from stable_elm.cli.jobs.plant_files import PlantColumns, PlantRecord
from stable_elm.dynamics.diagnostics import Run, run_against, scores_ahead
from stable_elm.dynamics.identify import identify
from stable_elm.dynamics.narx import NARX
from stable_elm.dynamics.plant import Plant
from stable_elm.dynamics.records.record import read_records
from stable_elm.dynamics.state_space_elm import StateSpaceELM
from stable_elm.dynamics.transfer_functions import TransferFunctions
from stable_elm.estimators.registry import BY_FLAG

_TESTED_SHARE = 0.25
_STRUCTURES = {TransferFunctions: "transfer", NARX: "narx", StateSpaceELM: "state-space"}


@dataclass(frozen=True)
class PlantChoice:
    """What the user fixed of the model; the rest is found from the records."""

    structure: str
    family: str | None
    output_lags: int | Sequence[int] | str
    input_lags: int | Sequence[int] | str
    dead_time: int
    horizon: int | None
    season: int | None
    kind: str
    seed: int
    drop_outliers: bool
    paths: tuple[str, ...]
    max_dead_time: int | None

    @property
    def is_informed(self) -> bool:
        return bool(self.paths) or self.max_dead_time is not None

    @property
    def is_lagged(self) -> bool:
        lags = self.output_lags, self.input_lags, self.dead_time
        return bool(self.family) or lags != ("auto", "auto", 0)

    def fit(self, columns: PlantColumns, records: list[PlantRecord]) -> Plant:
        u = [record.columns(columns.inputs) for record in records] if columns.inputs else None
        y = [record.columns(columns.outputs) for record in records]
        time = [record.time for record in records]
        shared: dict[str, Any] = {"drop_outliers": self.drop_outliers, "random_state": self.seed}
        known: dict[str, Any] = {
            "paths": _paths(self.paths, columns),
            "max_dead_time": self.max_dead_time,
        }
        if self.structure == "auto" and not self.is_lagged:
            return identify(
                u,
                y,
                season=self.season or "auto",
                horizon=self.horizon,
                time=time,
                kind=self.kind,
                **known,
                **shared,
            )
        model: Plant = StateSpaceELM(**shared)
        if self.structure == "transfer":
            model = TransferFunctions(**known, **shared)
        elif self.structure != "state-space":
            estimator = BY_FLAG[self.family].estimator(is_classes=False) if self.family else None
            shared |= {"horizon": self.horizon, "dead_time": self.dead_time, "season": self.season}
            model = NARX(estimator, self.output_lags, self.input_lags, **shared)
        return model._fit_records(*read_records(u, y, time))


def _paths(
    texts: tuple[str, ...], columns: PlantColumns
) -> dict[tuple[str, str], list[str]] | None:
    """A tag's own name may hold a colon, so each pair of names is tried."""
    pairs = {f"{y}:{u}".casefold(): (y, u) for y in columns.outputs for u in columns.inputs}
    paths: dict[tuple[str, str], list[str]] = {}
    for text in texts:
        pair, _, facts = text.rpartition("=")
        if (key := pair.strip().casefold()) not in pairs:
            raise ValueError(
                f"--path needs OUTPUT:INPUT=FACT, where the outputs are {listing(columns.outputs)} "
                f"and the inputs {listing(columns.inputs)}; got {text!r}."
            )
        stated = (fact.strip().lower().replace("-", "_") for fact in facts.split(","))
        paths.setdefault(pairs[key], []).extend(stated)
    return paths or None


@dataclass(frozen=True)
class PlantTest:
    """A record, and a model that has not learned it."""

    model: Plant
    columns: PlantColumns
    record: PlantRecord
    n_initial: int
    where: str

    @classmethod
    def on_file(
        cls, model: Plant, columns: PlantColumns, record: PlantRecord, path: Path
    ) -> "PlantTest":
        record = record.scorable(model)
        return cls(model, columns, record, record.n_to_start(model, columns.outputs), str(path))

    @classmethod
    def on_last_quarter(
        cls, choice: PlantChoice, columns: PlantColumns, records: list[PlantRecord], saved: Plant
    ) -> "PlantTest":
        """A shorter record may hide the season, and a model without it would be another model."""
        if (season := getattr(saved, "season_", None) or 1) > 1:
            choice = replace(choice, season=season)
        *earlier, last = records
        cut = int(len(last.table) * (1 - _TESTED_SHARE))
        with suppress_warnings(DataWarning, ModelWarning):  # they were given for the saved model
            model = choice.fit(columns, [*earlier, last.part(0, cut)])
        n_initial = last.n_to_start(model, columns.outputs)
        record = last.part(max(cut - max(n_initial, model.n_initial_), 0)).scorable(model)
        where = "the last quarter, by a model identified in the same way without it"
        return cls(model, columns, record, n_initial, where)

    def scored(self, horizon: int | None, needs_run: bool) -> tuple[list[Any], str, Run | None]:
        """The scores, their method in words, and any free run."""
        has_gaps, names = not state_of(self.model).dynamics.reads_outputs, self.columns.outputs
        u = self.record.signals(self.columns.inputs, "u", has_gaps)
        y, stamps = self.record.signals(names, "y", has_gaps), self.record.stamps(self.model)
        if has_gaps or not horizon:
            run = run_against(self.model, u, y, stamps, self.n_initial, 0.95)
            return run.scores(names), f"Free run on {self.where}", run
        scores = scores_ahead(self.model, u, y, horizon, names)
        drawn = run_against(self.model, u, y, stamps, self.n_initial, 0.95) if needs_run else None
        return scores, f"Predictions {horizon} ahead on {self.where}", drawn


def responses_of(model: Plant) -> list[dict[str, Any]]:
    """No rows for a model with no inputs, or with no equilibrium to move from."""
    with suppress(ValueError):
        return list(model.responses().to_pylist())
    return []


def structure_of(model: Plant, columns: PlantColumns) -> dict[str, Any]:
    return {
        "outputs": columns.outputs,
        "inputs": columns.inputs,
        "structure": _STRUCTURES[type(model)],
        "output_lags": getattr(model, "output_lags_", []),
        "input_lags": getattr(model, "input_lags_", []),
        "season": getattr(model, "season_", None),
        "is_linear": model.is_linear_,
        "responses": responses_of(model),
    }
