"""What a historian's export adds to a table: quality flags, and one row for each tag and time."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing
from stable_elm.dynamics.records.resampling import BAD
from stable_elm.io.reading import find_columns, gather
from stable_elm.io.table_file import ReadOptions, TableFile, check_size, in_memory

_FLAG_NAME = re.compile(r"(?i)(^|[\W_])(quality|qual|status|flag|q)([\W_]?(flag|code))?(_\d+)?$")
_GOOD = r"(?i)^(good.*|g|ok|valid|normal|19[2-9]|2[01]\d)$"  # OPC's good codes start at 192
_TAG_NAME = re.compile(r"(?i)(tag|point|sensor|signal|variable|item)[\W_]?(name|id)?")
_VALUE_NAME = re.compile(r"(?i)value|val|reading")


def flag_columns(file: TableFile, options: ReadOptions) -> dict[str, Array]:
    """By name, whether each row is flagged as bad. A column that is named may have any spelling."""
    named, flags = find_columns(() if file.is_pivoted else options.quality, file.names), {}
    for name in (name for name in file.names if name in named or _FLAG_NAME.search(name)):
        cells = gather(file.select({name: "category"}))[name].combine_chunks()
        counts = cells.drop_null().value_counts().sort("descending", by="counts")
        is_good = pc.match_substring_regex(cells, _GOOD).fill_null(False)
        is_spelled_good = (
            2 * pc.sum(is_good).as_py() > len(cells) - cells.null_count and len(counts) <= 20
        )
        if name in named and len(counts) and not pc.any(is_good).as_py():
            is_good = pc.equal(cells, counts[0]["values"]).fill_null(False)
        if name in named or is_spelled_good:
            flags[name] = np.array(pc.and_(pc.invert(is_good), cells.is_valid()))
            options.note(
                f"Column {name!r} holds quality flags, of which {flags[name].sum():,} are bad."
            )
    return flags


def is_flagged(name: str, flags: dict[str, Array], names: list[str]) -> Array | bool:
    """By the flags that bear its name or follow it. A lone one with no such name is for the row."""
    following = names[names.index(name) + 1 : names.index(name) + 2]
    owners = {flag: [n for n in names if n != flag and flag.startswith(n)] for flag in flags}
    for flag, bad in flags.items():
        if name == max(owners[flag], key=len, default=None) or (
            not owners[flag] and (len(flags) == 1 or [flag] == following)
        ):
            return bad
    return False


def tag_and_value(file: TableFile, options: ReadOptions) -> list[str]:
    """The columns of a table with one row for each tag and time; none for any other table."""
    if bool(options.tag) != bool(options.value):
        raise ValueError("--tag and --value go together.")
    if options.tag and options.value:
        return find_columns([options.tag, options.value], file.names)
    tags, values = (
        [n for n in file.names if named.fullmatch(n)] for named in (_TAG_NAME, _VALUE_NAME)
    )
    if len(tags) != 1 or len(values) != 1:
        return []
    cells = gather(file.select({tags[0]: None}))[tags[0]]
    return [tags[0], values[0]] if pa.types.is_string(cells.type) else []


def by_tag(file: TableFile, columns: list[str], time: str, options: ReadOptions) -> TableFile:
    """With a column for each tag, in the order in which they first appear."""
    (tag, value), flags = columns, flag_columns(file, options)
    table = gather(file.select({time: None, tag: "category", value: "number"}))
    cells = np.nan_to_num(table[value].cast(pa.float64()).to_numpy(), nan=BAD)
    cells[np.any([np.zeros(len(cells), bool), *flags.values()], axis=0)] = BAD
    is_whole = np.array(pc.and_(table[time].is_valid(), table[tag].is_valid()))
    table, cells = table.filter(is_whole), cells[is_whole]
    stamps, tags = table[time].unique().sort(), table[tag].unique()
    check_size(len(stamps), len(tags))
    wide = np.full((len(tags), len(stamps)), np.nan)
    wide[pc.index_in(table[tag], tags).to_numpy(), pc.index_in(table[time], stamps).to_numpy()] = (
        cells
    )
    options.note(f"Each row holds one {value!r} of one {tag!r}: {listing(tags.to_pylist())}.")
    signals = [pa.array(column, from_pandas=True) for column in wide]
    return replace(
        in_memory(pa.table([stamps, *signals], [time, *tags.to_pylist()])),
        styles=file.styles,
        is_pivoted=True,
    )
