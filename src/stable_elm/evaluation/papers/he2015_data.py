"""The data sets of He et al., from a folder or from OpenML."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm.io.reading import read_table


@dataclass(frozen=True)
class DataSet:
    """``inputs`` are positions among OpenML's columns once the target is taken out."""

    openml_id: int
    shape: tuple[int, int]
    is_classes: bool = False
    inputs: tuple[int, ...] | None = None  # None: the first shape[1]
    first_rows_only: bool = False
    swap_target_for: str | None = None


DATA_SETS = {
    "airfoil": DataSet(44957, (1503, 5)),
    "concrete": DataSet(44959, (1030, 8)),
    "energy": DataSet(44960, (768, 8)),
    # KEEL's Mortgage is its Treasury table with another column as the target.
    "mortgage": DataSet(42367, (1049, 15), swap_target_for="30Y-CMortgageRate"),
    "stock": DataSet(223, (950, 9)),
    "treasury": DataSet(42367, (1049, 15)),
    "automobile": DataSet(
        9, (159, 15), True, (0, 8, 9, 10, 11, 12, 15, 17, 18, 19, 20, 21, 22, 23, 24)
    ),
    "ecoli": DataSet(39, (336, 5), True, (0, 1, 4, 5, 6)),
    "glass": DataSet(41, (214, 9), True),
    "phoneme": DataSet(1489, (5404, 5), True),
    "vehicle": DataSet(54, (846, 18), True),
    "vowel": DataSet(307, (528, 10), True, tuple(range(-10, 0)), first_rows_only=True),
    "libras": DataSet(299, (360, 90), True),
}


def load_data_sets(folder: Path | None) -> dict[str, tuple[Array, Array]]:
    if folder and (
        absent := [name for name in DATA_SETS if not (folder / f"{name}.csv").is_file()]
    ):
        raise FileNotFoundError(f"{folder} lacks some data sets. {_instructions(absent)}")
    loaded = {}
    for name, spec in DATA_SETS.items():
        X, y = _from_file(folder / f"{name}.csv") if folder else _from_openml(name, spec)
        if X.shape != spec.shape:
            raise ValueError(
                f"{name} has shape {X.shape}, but the paper's has {spec.shape}. "
                f"{_instructions([name])}"
            )
        loaded[name] = X, y.astype(str if spec.is_classes else float)
    return loaded


def _from_file(path: Path) -> tuple[Array, Array]:
    *inputs, target = (column.to_numpy() for column in read_table(path).columns)
    return np.column_stack(inputs).astype(float), target


def _from_openml(name: str, spec: DataSet) -> tuple[Array, Array]:
    from sklearn.datasets import fetch_openml

    try:
        # This parser needs no pandas, and gives nominal inputs as numbers.
        bunch = fetch_openml(
            data_id=spec.openml_id, as_frame=False, parser="liac-arff", n_retries=1
        )
    except OSError as error:
        raise OSError(
            f"Could not download {name} from OpenML ({error}). {_instructions(list(DATA_SETS))}"
        ) from None
    X, y = np.array(bunch.data, dtype=float), np.asarray(bunch.target)
    if spec.swap_target_for:
        if spec.swap_target_for not in bunch.feature_names:
            raise ValueError(
                f"OpenML's table has no {spec.swap_target_for}. {_instructions([name])}"
            )
        column = bunch.feature_names.index(spec.swap_target_for)
        X[:, column], y = y, X[:, column].copy()
    kept = np.flatnonzero(~np.isnan(X).any(axis=1))[
        : spec.shape[0] if spec.first_rows_only else None
    ]
    return X[kept][:, spec.inputs or slice(spec.shape[1])], y[kept]


def _instructions(names: list[str]) -> str:
    wanted = "; ".join(
        f"{name}.csv ({spec.shape[0]} rows, {spec.shape[1]} inputs; openml.org/d/{spec.openml_id})"
        for name, spec in DATA_SETS.items()
        if name in names
    )
    return (
        "Save these as CSV files with a header, the continuous inputs, and the target last, in one "
        f"folder, and pass it as --data-dir: {wanted}. docs/papers.md gives the rows and columns."
    )
