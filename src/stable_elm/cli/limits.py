"""The flags that limit a search: bounds, fixed values and constraints."""

from typing import Any

import click

from stable_elm.cli import options

target = click.option(
    "--target",
    metavar="NAME",
    help="Which of several targets, or the class whose probability is meant.",
)
bound = options.repeatable(
    "--bound",
    "bounds",
    help="Range of a column, or COL=A,B for a category. Default: as in training.",
    metavar="COL=LOW:HIGH",
)
continuous = options.repeatable(
    "--continuous", help="Allow fractions in a column that held whole numbers."
)
_SEARCH = (
    click.option("--goal", default="max", metavar="max|min|VALUE", help="What to seek."),
    bound,
    options.repeatable("--fix", "fixed", help="Hold a column.", metavar="COL=VALUE"),
    options.repeatable(
        "--constraint", "constraints", help='Such as "cement + slag <= 500".', metavar="TEXT"
    ),
    continuous,
    target,
    options.coverage,
    options.seed,
    options.table_output,
)


def search(command: options.Command) -> options.Command:
    return options.applied(_SEARCH, command)


def keywords(model: Any, flags: dict[str, Any]) -> dict[str, Any]:
    """The flags as Python's arguments. Columns may be typed in any case."""
    from stable_elm._runtime.state import state_of
    from stable_elm.tables.io.reading import find_columns

    inputs, given = state_of(model).inputs, dict(flags)
    levels = dict(zip(inputs.labels, inputs.levels, strict=True))

    def by_column(texts: tuple[str, ...], flag: str) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for text in texts:
            if "=" not in text:
                raise click.UsageError(f"{flag} needs COL=..., but got {text!r}.")
            exact = max((n for n in levels if text.startswith(f"{n}=")), key=len, default=None)
            typed = exact or text.partition("=")[0]
            (name,) = find_columns([exact or typed.strip()], inputs.labels)
            if name in pairs:
                raise click.UsageError(f"{flag} names {name!r} twice.")
            pairs[name] = text[len(typed) + 1 :].strip()
        return pairs

    def sides(name: str, text: str) -> list[str | None]:
        if levels[name]:
            return [text] if text in levels[name] else [level.strip() for level in text.split(",")]
        if text.count(":") != 1:
            raise click.UsageError(f"--bound {name!r} needs LOW:HIGH, but got {text!r}.")
        return [side.strip() or None for side in text.split(":")]

    given["bounds"] = {
        n: sides(n, typed) for n, typed in by_column(flags["bounds"], "--bound").items()
    }
    given["continuous"] = find_columns(flags["continuous"], inputs.labels)
    given["random_state"] = given.pop("seed")
    return given | ({"fixed": by_column(flags["fixed"], "--fix")} if "fixed" in flags else {})
