"""Free text as numbers: the hashes of its character n-grams."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stable_elm._numerics.arrays import Array
from stable_elm.data.encoding.association import Association

_MOST_NGRAMS, _LONGEST = 384, 5000  # of one text, and its characters that are read
_FEWEST_ROWS, _FEWEST_TEXTS, _MOST_JUDGED = 100, 30, 5000
_N_SHUFFLES, _CLEAR = 40, 3.5  # deviations of the shuffled scores


@cache
def _vectorizer() -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), n_features=2**23, binary=True, norm=None
    )


def _ngrams(column: pa.Array) -> Any:
    texts = pc.utf8_slice_codeunits(column.fill_null(""), 0, _LONGEST).to_pylist()
    return _vectorizer().transform(texts)


def ngram_numbers(column: pa.Array, width: int) -> Array:
    """A row for each text, padded with 0. Of too many n-grams the lowest hashes stay (MinHash)."""
    numbers = np.zeros((len(column), width))
    if len(column):
        (found := _ngrams(column)).sort_indices()
        rows = np.repeat(np.arange(len(column)), np.diff(found.indptr))
        fits = (places := np.arange(found.nnz) - found.indptr[rows]) < width
        numbers[rows[fits], places[fits]] = found.indices[fits] + 1
    return numbers


def text_widths(table: pa.Table, targets: pa.Table | None) -> dict[str, int]:
    """The columns of free text that tell of the targets, with the n-grams to keep of each cell.

    Names and addresses tell nothing, and so stay identifiers. The tables are plain ones.
    """
    if targets is None or len(table) < _FEWEST_ROWS:
        return {}
    association, pairs = (
        Association(table, targets),
        zip(table.column_names, table.columns, strict=True),
    )
    widths = {n: _width(c.combine_chunks(), association) for n, c in pairs if c.type == pa.string()}
    return {name: width for name, width in widths.items() if width}


def _width(column: pa.Array, association: Association) -> int:
    counts = column.drop_null().value_counts().field("counts").to_numpy()
    if len(counts) < _FEWEST_TEXTS:
        return 0
    n_words = pc.mean(pc.count_substring_regex(column, r"\S+")).as_py()
    new_share = np.count_nonzero(counts == 1) / counts.sum()
    if not (new_share > 0.1 and (n_words >= 3 or (n_words >= 1.5 and new_share > 0.5))):
        return 0

    step = -(-len(column) // _MOST_JUDGED)
    found, scores = _ngrams(column[::step]), association.scores[::step]
    width = int(np.clip(np.quantile(np.diff(found.indptr), 0.98), 2, _MOST_NGRAMS))
    ngrams, n_texts = np.unique(found.indices, return_counts=True)
    found = found[:, ngrams].multiply((n_texts > 1) / np.sqrt(n_texts)).tocsr()
    rng = np.random.default_rng(0)
    # Whether like texts have like targets: yᵀ K y, against its values for shuffled targets.
    orders = [scores, *(rng.permutation(scores) for _ in range(_N_SHUFFLES))]
    own, *others = (np.sum((found.T @ (y - y.mean(axis=0))) ** 2) for y in orders)
    return width if own > np.mean(others) + _CLEAR * np.std(others) else 0
