"""Time to read a clean CSV file, beside `pandas.read_csv`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import best_time, show

import shapaudit as sa


def tables(rows):
    rng = np.random.default_rng(0)
    claims = {"claims": rng.poisson(0.1, rows)}
    factors = {f"factor{k}": rng.choice(list("ABCDEFGH"), rows) for k in range(4)}
    factors |= {f"count{k}": rng.integers(0, 10 ** (k + 1), rows) for k in range(4)}
    policies = {"id": np.arange(rows), "exposure": rng.uniform(0.01, 1, rows).round(2)}
    yield "portfolio", pd.DataFrame(claims | policies | factors)
    floats = {f"x{k}": rng.normal(size=rows) for k in range(10)}
    yield "full-precision floats", pd.DataFrame(claims | floats)


def time_file(path):
    return {
        "MB": path.stat().st_size / 1e6,
        "read_table (s)": best_time(lambda: sa.read_table(path)),
        "pandas.read_csv (s)": best_time(lambda: pd.read_csv(path)),
    }


def reading(rows=700_000):
    results = []
    with TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, table in tables(rows):
            table.to_csv(path, index=False)
            results.append({"table": name, "rows": rows, **time_file(path)})
    return results


def main():
    show(reading())


if __name__ == "__main__":
    main()
