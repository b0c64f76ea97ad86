"""How the CPU time of reading, fitting and predicting grows with a file.

    python benchmarks/readers.py [--only FORMAT ...]

Each line is the time for ten times the rows, columns, row groups or files, over the time for the
smaller file. Linear cost gives 10 or less. Needs the test extra.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from click.testing import CliRunner
from sklearn.datasets import dump_svmlight_file
from threadpoolctl import threadpool_limits

from stable_elm import read_table
from stable_elm.cli.main import main as command

LONG_ENOUGH = 1.5  # seconds, over which the machine's noise averages out
QUICK = ["--model", "elm", "--folds", "0", "--set", "n_hidden=10"]


def write_arff(frame, path, parts):
    names = "".join(f"@attribute {name} real\n" for name in frame)
    path.write_text(f"@relation r\n{names}@data\n{frame.to_csv(index=False, header=False)}")


def write_folder(suffix, write):
    def write_all(frame, path, parts):
        path.mkdir()
        for number, rows in enumerate(np.array_split(np.arange(len(frame)), parts)):
            write(frame.iloc[rows], path / f"{number:05}{suffix}", 1)

    return write_all


WRITERS = {
    "csv": lambda frame, path, _: frame.to_csv(path, index=False),
    "quoted csv": lambda frame, path, _: frame.to_csv(path, index=False, quoting=1),
    "gzip": lambda frame, path, _: frame.to_csv(path, index=False, compression="gzip"),
    "spaces": lambda frame, path, _: frame.to_csv(path, index=False, sep=" "),
    "excel": lambda frame, path, _: frame.to_excel(path.open("wb"), index=False),
    "parquet": lambda frame, path, n: frame.to_parquet(path, row_group_size=len(frame) // n),
    "arff": write_arff,
    "libsvm": lambda frame, path, _: dump_svmlight_file(frame.iloc[:, :-1], frame.y, str(path)),
    "matlab": lambda frame, path, _: scipy.io.savemat(
        path, {"X": frame.iloc[:, :-1].to_numpy(), "y": frame.y.to_numpy()}, appendmat=False
    ),
}
WRITERS["csv folder"] = write_folder(".csv", WRITERS["csv"])
WRITERS["parquet folder"] = write_folder(".parquet", WRITERS["parquet"])
# The smaller file's rows, columns and parts, and the factors that give the larger.
GROWTHS = {
    "rows": ((3000, 8, 1), (10, 1, 1)),
    "columns": ((20, 400, 1), (1, 10, 1)),
    "row groups": ((20_000, 8, 400), (10, 1, 10)),
    "files": ((2000, 8, 40), (10, 1, 10)),
}


def run(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)))
    assert result.exit_code == 0, result.output


def cpu_seconds(work, repeats):
    times = []
    while len(times) < repeats and sum(times) < LONG_ENOUGH:
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def measure(write, n_rows, n_columns, n_parts):
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(4)
    frame = pd.DataFrame(values, columns=[*(f"x{j}" for j in range(n_columns - 1)), "y"])
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "data"), Path(folder, "m.elm")
        write(frame, data, n_parts)
        steps = (
            lambda: read_table(data),
            lambda: run("fit", data, *QUICK, "-o", model),
            lambda: run("predict", model, data, "-o", Path(folder, "out.csv")),
        )
        return np.array([cpu_seconds(step, repeats=20) for step in steps])


def sparse_file():
    rows = "".join(f"{i % 7}.5 1:{i} 2:{i % 5}\n" for i in range(40)) + "1.5 99999:1\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").write_text(rows)
        seconds = cpu_seconds(lambda: run("fit", Path(folder, "data")), repeats=1)
    print(f"41 LIBSVM rows with index 99,999, fitted at the defaults: {seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WRITERS, default=list(WRITERS))
    print(f"{'format':16}{'ten times the':14}{'read':>6}{'fit':>6}{'predict':>9}   larger fit, s")
    for name in parser.parse_args().only:
        growths = ["rows", "columns"] + ["row groups"] * (name == "parquet")
        for growth in ["files"] if "folder" in name else growths:
            shape, factors = GROWTHS[growth]
            if growth == "rows" and name in ("csv", "gzip", "parquet", "matlab"):
                shape = (10 * shape[0], *shape[1:])  # or fixed costs would hide the growth
            small = measure(WRITERS[name], *shape)
            large = measure(WRITERS[name], *np.multiply(shape, factors))
            read, fit, predict = large / small
            line = f"{name:16}{growth:14}{read:6.1f}{fit:6.1f}{predict:9.1f}{large[1]:9.1f}"
            print(line, flush=True)
    sparse_file()


if __name__ == "__main__":
    with threadpool_limits(1):  # idle BLAS threads spin, which counts as CPU time
        main()
