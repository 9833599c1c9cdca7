"""Totals to tie the pack back to the source data."""

import numpy as np
import pandas as pd

from shapaudit.arrays import Bools, Floats
from shapaudit.data.sample import Sample


def reconcile(sample: Sample, mean: Floats, held_out: Bools | None) -> pd.DataFrame:
    """Return item and value: counts and totals, and what the model's `mean` expects in all."""
    assert sample.y is not None
    weighted = "" if (sample.weights == 1).all() else ", weighted"
    target = sample.outcome
    items: dict[str, float] = {"Rows read, all of them analysed": len(sample)}
    if held_out is not None:
        items["Rows declared held out from the model's training"] = int(held_out.sum())
    if sample.groups is not None:
        items["Groups of rows"] = int(sample.groups.max()) + 1
    if weighted:
        items["Total weight"] = sample.weights.sum()
        items["Rows of zero weight"] = int(np.sum(sample.weights == 0))
    if sample.exposure is not None:
        items[f"Total exposure{weighted}"] = sample.mass.sum()
        items["Smallest exposure"] = sample.exposure.min()
        items["Largest exposure"] = sample.exposure.max()
    amounts = sample.weights * sample.y
    items[f"Total of {target}{weighted}"] = total = float(amounts.sum())
    if sample.exposure is not None and (idle := sample.exposure == 0).any():
        total = float(amounts[~idle].sum())
        items["Rows of zero exposure, which carry no weight"] = int(idle.sum())
        items[f"Total of {target} on rows of zero exposure"] = amounts[idle].sum()
        items[f"Total of {target} on the other rows"] = total
    items["Total that the model expects"] = float(sample.mass @ mean)
    per = "Mean" if sample.exposure is None else "Per unit of exposure, mean"
    items[f"{per} of {target}"] = total / sample.mass.sum()
    if sample.positive is None:
        items[f"Largest {target} in one row"] = sample.y.max()
    return pd.DataFrame({"item": list(items), "value": np.array(list(items.values()), float)})
