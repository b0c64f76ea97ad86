"""LIBSVM's sparse text format."""

import io
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stable_elm.tables.io.files import TableError, TableFile, check_size, in_memory

_ROW = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?(,\d+)*(\s+(\d+|qid):[-+.\w]+)*\s*(#.*)?")
_MOST_UNUSED_INPUTS = 1000


def is_libsvm(head: str) -> bool:
    lines = [line.strip() for line in head.splitlines()[:20]]
    rows = [line for line in lines if line and not line.startswith("#")]
    first_with_inputs = next((row for row in rows if ":" in row), None)
    return first_with_inputs is not None and all(map(_ROW.fullmatch, (rows[0], first_with_inputs)))


def read_libsvm(text: str) -> TableFile:
    """Columns are named by the file's own indices, whether these start at 0 or at 1."""
    from sklearn.datasets import load_svmlight_file

    if re.search(r"^\s*\d+,\d", text, re.MULTILINE):
        raise TableError("It is LIBSVM with several labels to a row, which is not read.")
    try:
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise TableError(f"It is not valid LIBSVM: {error}.") from None
    used = np.unique(X.indices)
    indices = range(0 if 0 in used else 1, X.shape[1])
    check_size(X.shape[0], len(indices))
    zeros = pa.array(np.zeros(len(y)))  # one array serves every column that no row uses
    columns = dict.fromkeys(indices, zeros)
    columns.update(zip(used.tolist(), map(pa.array, X[:, used].toarray("F").T), strict=True))
    table = pa.table([y, *columns.values()], ["label", *(f"feature{j}" for j in indices)])
    unused = [f"feature{j}" for j, column in columns.items() if column is zeros]
    left_out = dict.fromkeys(unused if len(unused) > _MOST_UNUSED_INPUTS else (), "always zero")
    return replace(in_memory(table, ["label"], sparse=True), left_out=left_out)
