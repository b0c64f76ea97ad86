"""Whether two spellings in a fit are one level.

"North" and "NORTH" are most likely one place, but the genotypes "AA" and "Aa" are two. How they
look cannot tell, so the targets do: spellings that differ only in case or spaces are one level
unless the targets differ between them. Common spellings of a code, which is no plain word, stay
apart.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from stable_elm.data.encoding.association import Association
from stable_elm.data.encoding.levels import level_key, loose_key, plain_key
from stable_elm.data.encoding.notices import warn_of_merging

_FEWEST_TO_TELL = 3  # rows of a spelling; the targets of fewer show nothing
_MOST_SLIP_SHARE = 0.1  # of the usual spelling's rows


def _rivals(counts: Mapping[str, float], key: Callable[[str], str]) -> Iterator[tuple[str, str]]:
    """Each spelling that has a commoner one, with the commonest."""
    by_key = defaultdict[str, list[str]](list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        by_key[key(name)].append(name)
    return ((name, usual) for usual, *others in by_key.values() for name in others)


def slips(counts: Mapping[str, float]) -> dict[str, str]:
    """Where no target can tell: rare spellings of a plain word, each with the usual one."""
    pairs = _rivals(counts, plain_key)
    return {
        name: usual for name, usual in pairs if counts[name] <= _MOST_SLIP_SHARE * counts[usual]
    }


def with_one_spelling(
    table: pa.Table, targets: pa.Table | None, kept: Collection[str]
) -> tuple[pa.Table, dict[str, dict[str, str]]]:
    """And by column, the spellings that were replaced. The tables are plain ones."""
    aliases = {}
    for position, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if column.type == pa.string() and name not in kept:
            counts = dict(row.values() for row in column.drop_null().value_counts().to_pylist())
            merged = slips(counts) if targets is None else _alike(table, targets, name, counts)
            if merged:
                others, usual = pa.array(merged), pa.array(merged.values())
                column = pc.coalesce(usual.take(pc.index_in(column, others)), column)
                table, aliases[name] = table.set_column(position, name, column), merged
                warn_of_merging(name, merged, "encoder=TableEncoder(use=[name]) (--use)")
    return table, aliases


def _alike(table: pa.Table, targets: pa.Table, name: str, counts: dict[str, int]) -> dict[str, str]:
    def are_told_apart(spelling: str, usual: str) -> bool:
        if counts[spelling] < _FEWEST_TO_TELL or level_key(spelling) == level_key(usual):
            return False
        is_common = counts[spelling] > _MOST_SLIP_SHARE * counts[usual]
        if is_common and plain_key(spelling) != plain_key(usual):
            return True  # a small table's targets may miss that "Ss" is not "SS"
        rows = pc.is_in(table[name], pa.array([spelling, usual]))
        return Association(table.filter(rows), targets.filter(rows)).is_shown_by(name)

    return dict(pair for pair in _rivals(counts, loose_key) if not are_told_apart(*pair))
