"""Timing, data and table printing shared by the benchmarks."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("SHAPAUDIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def best_time(call, *, repeats=5, patience=3.0):
    """Return the shortest wall time of `call`, repeating until `patience` seconds are spent."""
    times = []
    while len(times) < repeats and sum(times) < patience:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def in_process(*arguments, env=None):
    """Run Python with `arguments`, and return the wall time and the peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def made_up(rows, columns, seed=0):
    """Return correlated features, a third of them whole numbers, and an outcome that uses all."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((columns, rows), np.float32)
    X[1::2] += 0.5 * X[: columns - 1 : 2]
    y = rng.normal(size=rows) + X[0] * X[1] + (X[2] > 0) * X[3]
    for j, column in enumerate(X):
        y += np.sin(column + j) * 2 / np.sqrt(1 + j)
    X[2::3] = np.round(3 * X[2::3])
    return pd.DataFrame(X.T, columns=[f"x{j}" for j in range(columns)], dtype=float), y


def timed_cell(seconds, peer=None, rough=False):
    """Write our time and, in brackets, the peer's over it."""
    own = f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"
    if peer is None:
        return own
    ratio = peer / seconds
    return f"{own} ({'~' * rough}{ratio:.{2 if ratio < 1 else int(ratio < 10)}f}x)"


def show(rows):
    """Print records as a Markdown table."""
    table = pd.DataFrame(rows)

    def cell(value):
        if isinstance(value, float):
            return "" if value != value else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{value:,}" if type(value) is int else str(value)

    lines = [table.columns, ["---"] * table.shape[1], *table.to_dict("split")["data"]]
    print("\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines), flush=True)
