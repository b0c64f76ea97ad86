"""Notes and warnings on standard error, and the check that outputs are safe to write."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from stable_elm._runtime.file_kinds import Kind
from stable_elm._runtime.files import check_writable, naming_failures, try_folder_of
from stable_elm._runtime.text import printable


@dataclass
class Console:
    """Each message is shown once, and kept for the report."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _shown: set[str] = field(default_factory=set)

    def note(self, message: str) -> None:
        if message not in self._shown:
            self._shown.add(message)
            self.notes.append(message)
            click.echo(printable(message), err=True)

    def saved(self, model_file: Path | None) -> None:
        unsaved = "The model was not saved: pass --output FILE to keep it."
        self.note(f"Saved the model to {model_file}." if model_file else unsaved)

    def show_validation(
        self, result: Any, model: Any, facts: dict[str, Any], report: Path | None, as_json: bool
    ) -> None:
        """``result`` is a `Validation`, or None if none was asked for."""
        for caution in result.cautions if result else ():
            self.warn(caution)
        if report:
            result._write_page(report, model, self.notes, self.warnings)
        if as_json:
            show(
                json.dumps(
                    facts | (result._as_dict() if result else {"validation": "", "scores": []})
                )
            )
        elif result:
            show(result)

    def warn(self, message: object, *_: Any, **__: Any) -> None:
        if str(message) not in self._shown:
            self._shown.add(str(message))
            self.warnings.append(str(message))
            click.echo(f"Warning: {printable(message)}", err=True)


pass_console: Callable[[Callable[..., None]], Callable[..., None]] = click.make_pass_decorator(
    Console, ensure=True
)


def show(result: object) -> None:
    with naming_failures("standard output"):
        click.echo(result)


def check_outputs(
    outputs: Mapping[Kind, Path | None], inputs: list[Path], is_sheet: bool = False
) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file.

    The table holds results, unless it ``is_sheet`` of a campaign, to which runs are added.
    """
    seen: list[Path] = []
    for kind, output in outputs.items():
        if output is None or (kind, str(output)) == ("table", "-"):
            continue
        for source in inputs:
            source = Path("/dev/stdin") if str(source) == "-" else source
            with naming_failures(output):
                is_same = output.is_file() and source.exists() and output.samefile(source)
            if is_same or (source.is_dir() and output.resolve().is_relative_to(source.resolve())):
                raise click.ClickException(
                    f"Refusing to write {output}: it is, or is in, an input."
                )
        if output.resolve() in seen:
            raise click.ClickException(f"Two outputs are both {output}. Give them different names.")
        if kind == "report" and output.suffix.lower() in (".pdf", ".png", ".docx", ".xlsx", ".csv"):
            raise click.ClickException(
                f"Cannot write {output}: a report is HTML, so name it .html."
            )
        check_writable(output, kind)
        try_folder_of(output)
        if kind == "table" and not is_sheet:
            from stable_elm.io.writing import check_table_output  # so that --help stays instant

            check_table_output(output)
        seen.append(output.resolve())
