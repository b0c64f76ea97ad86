"""``stable-elm inspect``."""

import json
from pathlib import Path

import click

import stable_elm
from stable_elm._runtime.text import cell, text_table
from stable_elm.cli import options
from stable_elm.cli.console import show


@click.command("inspect")
@options.model_argument
@options.as_json
def command(model_file: Path, as_json: bool) -> None:
    """Show what a model file holds."""
    from stable_elm.cli.jobs.inspecting import describe

    facts, inputs = describe(stable_elm.load(model_file))
    if as_json:
        show(json.dumps({"inputs": inputs} | facts))
        return
    facts["parameters"] = [f"{name}={value}" for name, value in facts["parameters"].items()]
    for name, value in facts.items():
        items = value if isinstance(value, list) else [value]
        show(f"{name.replace('_', ' '):18}{', '.join(cell('', item) for item in items)}")
    if inputs:
        show("\n" + text_table(inputs))
