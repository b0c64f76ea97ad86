"""The PyTorch path beside plain PyTorch and our own NumPy path, on one device.

    python benchmarks/gpu.py [--device cuda]
    STABLE_ELM_TEST_DEVICE=cuda pytest -k device

Plain PyTorch forms the features, H.T @ H and a Cholesky factor, at a fixed penalty. Ours also
checks and scales the inputs, and chooses the penalty. Both start from arrays on the host.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import torch
from speed import best_time, problem, rmse

from stable_elm import ELMRegressor

ON_A_PROCESSOR = [(100_000, 32, 1000)]
ON_A_GPU = [(1_000_000, 16, 100), (1_000_000, 32, 1000), (1_000_000, 64, 4000), (60_000, 784, 8000)]


def plain(X: np.ndarray, y: np.ndarray, n_hidden: int, dtype: str, device: str) -> Any:
    kind = {"dtype": getattr(torch, dtype), "device": device}
    inputs, targets = torch.as_tensor(X, **kind), torch.as_tensor(y[:, None], **kind)
    weights = torch.randn(X.shape[1] + 1, n_hidden, **kind) / X.shape[1] ** 0.5
    gram, cross = torch.eye(n_hidden, dtype=torch.float64, device=device), 0
    for rows, own in zip(*(t.split(2**28 // n_hidden) for t in (inputs, targets)), strict=True):
        hidden = torch.addmm(weights[-1], rows, weights[:-1]).sigmoid_()
        gram, cross = gram + hidden.T @ hidden, cross + (hidden.T @ own).double()
    return torch.cholesky_solve(cross, torch.linalg.cholesky_ex(gram)[0]).cpu()  # which waits


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    print(
        "| N × d, L | Precision | Seconds | Over plain PyTorch | Over NumPy | RMSE over NumPy's |"
    )
    for n_rows, n_inputs, n_hidden in ON_A_PROCESSOR if device == "cpu" else ON_A_GPU:
        (X, y), (X_test, y_test) = problem(n_rows, n_inputs), problem(20_000, n_inputs, seed=1)
        for dtype in ("float64", "float32"):
            models = [
                ELMRegressor(n_hidden, dtype=dtype, device=on, random_state=0)
                for on in (device, None)
            ]
            ours, on_host = (best_time(partial(model.fit, X, y)) for model in models)
            peer = best_time(partial(plain, X, y, n_hidden, dtype, device))
            errors = np.divide(*(rmse(model.predict(X_test), y_test) for model in models))
            print(
                f"| {n_rows:,} × {n_inputs}, {n_hidden:,} | {dtype} | {ours:.2f} | "
                f"{ours / peer:.2f} | {ours / on_host:.2f} | {errors:.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
