"""One round of a campaign: from its files to its model, its next runs and its best settings."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import set_state, state_of
from stable_elm.cli.jobs.matching import inputs_in, open_for
from stable_elm.cli.jobs.predictions import carried, with_carried
from stable_elm.experiments.campaign import Campaign
from stable_elm.experiments.constraints import names_in
from stable_elm.experiments.defining import defined
from stable_elm.experiments.definition import Definition, path_beside
from stable_elm.experiments.design import first_candidates
from stable_elm.experiments.learning import FEWEST_RESULTS, Learned
from stable_elm.experiments.optimize import best_candidates, optimize
from stable_elm.experiments.question import Question
from stable_elm.experiments.roles import Wishes, first_header
from stable_elm.experiments.sheet import Sheet, is_empty
from stable_elm.experiments.suggest import among_candidates, suggest, with_fixed
from stable_elm.io.reading import gather, open_table
from stable_elm.io.table_file import ReadOptions

_NO_SKILL = 0.95  # of the mean's error


@dataclass(frozen=True)
class Round:
    path: Path | None
    stored: Definition  # empty in the first round
    campaign: Campaign
    library: pa.Table | None

    @classmethod
    def of(cls, path: Path | None, options: ReadOptions, wishes: Wishes) -> Self:
        has_file = path is not None and path.is_file() and path_beside(path).is_file()
        stored = Definition.read(path_beside(path)) if path and has_file else Definition()
        for name, value in stored.reading.items():
            given = getattr(options, name)
            joined: Any = (
                given or value if isinstance(value, str) else [*dict.fromkeys([*value, *given])]
            )
            options = replace(options, **{name: joined})
        library, folder = None, path.parent if path else Path()
        if source := wishes.candidates or (stored.candidates and str(folder / stored.candidates)):
            file = open_table(source, ReadOptions(missing=options.missing))
            library = gather(file.select(dict.fromkeys(file.names)))
            wishes = replace(wishes, candidates=source)
        header = [*stored.other_columns, *stored.columns]
        header = first_header(wishes, library) if is_empty(path) and not header else header
        sheet = Sheet.of(path, options, header)
        definition = defined(sheet, stored, wishes, library)
        return cls(path, stored, Campaign.of(sheet, definition), library)

    def introduce(self, is_stored: bool = True) -> None:
        """Say what was assumed, or what the flags have changed."""
        campaign, definition, note = (
            self.campaign,
            self.campaign.definition,
            self.campaign.sheet.options.note,
        )
        if self.stored.settings:
            if changes := self.definition_for(self.path).changes_from(self.stored):
                where = "in the campaign" if is_stored else "for this answer alone"
                note(f"Changed {where}: {'; '.join(changes)}.")
        else:
            shown = (
                f"{n} = {v if isinstance(v, str) else listing(v, 8)}"
                for n, v in definition.settings.items()
            )
            note(f"Settings: {'; '.join(shown)}. Results: {listing(definition.results)}.")
            for name, columns in definition.results.items():
                if len(columns) > 1:
                    note(f"{listing(columns)} are replicates of {name!r}.")
            if hours := [n for n in definition.columns if campaign.sheet.form(n) == "duration"]:
                note(f"Durations count in hours: {listing(hours)}.")
            if others := definition.other_columns:
                note(f"Not settings: {listing(others, 30)} (change with --use or --drop).")
        if len(campaign.settings):
            counts = campaign.is_done.sum(), len(campaign.pending), len(campaign.failed)
            note("Runs: {} done, {} pending, {} failed.".format(*counts))

    def definition_for(self, sheet: Path | None) -> Definition:
        """As it is stored beside this sheet."""
        definition = self.campaign.definition
        if not (sheet and definition.candidates):
            return definition
        relative = os.path.relpath(definition.candidates, sheet.parent)
        return replace(definition, candidates=Path(relative).as_posix())

    @cached_property
    def learned(self) -> Learned | None:
        if learned := Learned.of(self.campaign):
            for j in range(len(learned.names)):
                self.campaign.sheet.options.note(learned.summary(j))
        return learned

    @property
    def required(self) -> Learned:
        if self.learned is None:
            raise ValueError(
                f"This needs {FEWEST_RESULTS} runs with each result that the goals name."
            )
        return self.learned

    @cached_property
    def _searched_model(self) -> Any:
        """Without the record from which a search would guess sums: the definition has those."""
        fitted, model = state_of(self.required.model), type(self.required.model)()
        set_state(model, replace(fitted, profile=replace(fitted.profile, moments=None)))
        return model

    @property
    def _offered(self) -> pa.Table:
        assert self.library is not None
        settings = self.campaign.definition.settings
        return self.library.select([n for n in settings if n in self.library.column_names])

    def _question(self, purpose: str, coverage: float) -> Question:
        limits = self.campaign.limits
        return Question.of(purpose, self._searched_model, target=None, coverage=coverage, **limits)

    def next_runs(self, n: int, coverage: float, seed: int) -> pa.Table:
        campaign, definition = self.campaign, self.campaign.definition
        limits, same = campaign.limits, definition.same
        runs = {"pending": campaign.pending, "failed": campaign.failed}
        if not self.learned:
            campaign.sheet.options.note(
                "With so few results, the new runs are spread over the bounds."
            )
            names, results = list(definition.settings), list(definition.results)
            limits["constraints"] = [
                text
                for text in definition.constraints
                if not set(names_in(text, names + results)) & set(results)
            ]
            runs = {"pending": campaign.settings}
        if self.library is None:
            model = self.learned and self._searched_model
            found = suggest(
                model, n, **runs, **limits, same=same, coverage=coverage, random_state=seed
            )
            return _readable(found, list(definition.settings))
        offered = self._offered
        if self.learned:
            question = self._question("suggest", coverage)
            found, rows = among_candidates(question, offered, n, same=same, **runs)
        else:
            made, rng = (
                [campaign.settings] * bool(len(campaign.settings)),
                np.random.default_rng(seed),
            )
            found, rows = first_candidates(offered, n, limits, made, same, rng)
        return self._named(found, rows)

    def _named(self, found: pa.Table, rows: Array) -> pa.Table:
        """Rows of the library, with the columns that are kept from it."""
        assert self.library is not None
        definition = self.campaign.definition
        found = _readable(found, list(definition.settings))
        kept = self.library.select(definition.keep)
        return with_carried(kept.take(rows), found) if definition.keep else found

    def best_runs(self, n: int, coverage: float, seed: int) -> pa.Table:
        """Where the model is no better than the mean, the best run so far is the better guess."""
        learned, campaign, limits = self.required, self.campaign, self.campaign.limits
        question = self._question("optimize", coverage)
        j, goal = question.goal.lone_target, question.goal
        if (
            j is not None
            and not goal.specifications
            and (errors := learned.errors(j))
            and errors[0] > _NO_SKILL * errors[1]
        ):
            cells = question.cells_of(learned.X)
            merits = np.where(
                question.is_allowed(cells), goal.aims[0].merit(learned.measured[:, j]), np.nan
            )
            if np.isfinite(merits).any():
                best = np.nanargmax(merits, keepdims=True)
                campaign.sheet.options.note(
                    "The model predicts no better than the mean, so this is the best run so far. "
                    f"It gave {learned.measured[best[0], j]:g}."
                )
                return _readable(
                    question.beside(learned.X.take(best), cells[best], False),
                    learned.X.column_names,
                )
        if self.library is not None:
            offered = with_fixed(question.axes, self._offered)
            return self._named(
                *best_candidates(question, offered.select(learned.X.column_names), n)
            )
        found = optimize(
            self._searched_model,
            n=n,
            failed=campaign.failed,
            coverage=coverage,
            random_state=seed,
            **limits,
        )
        return _readable(found, learned.X.column_names)


def chosen_candidates(
    model: Any,
    path: Path,
    options: ReadOptions,
    keep: tuple[str, ...],
    n: int,
    given: dict[str, Any],
) -> pa.Table:
    """For a model from a file."""
    file = open_for(model, path, options)
    X = gather(inputs_in(file, model, options, optional=given["fixed"]))
    limits = {name: value for name, value in given.items() if name not in ("random_state", "same")}
    table, rows = among_candidates(
        Question.of("suggest", model, **limits), X, n, same=given["same"]
    )
    return with_carried(gather(carried(file, keep)).take(rows), table) if keep else table


def _readable(runs: pa.Table, settings: list[str]) -> pa.Table:
    """With each prediction rounded to a hundredth of its interval's width, or finer."""
    columns = {name: runs[name] for name in runs.column_names if name not in settings}
    digits = {"chance": 3} if "chance" in columns else {}
    for name in (name for name in columns if f"{name}_lower" in columns):
        width = np.min(np.subtract(*(runs[f"{name}_{end}"] for end in ("upper", "lower"))))
        if width > 0:
            places = 2 - int(np.floor(np.log10(width)))
            digits |= dict.fromkeys((name, f"{name}_lower", f"{name}_upper"), places)
    for name, places in digits.items():
        runs = runs.set_column(
            runs.column_names.index(name), name, [runs[name].to_numpy().round(places)]
        )
    return runs
