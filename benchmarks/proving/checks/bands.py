"""Means over the rows that a band's printed label describes."""

import numpy as np
import pandas as pd

from benchmarks.proving.worlds import World


def members(column: pd.Series, label: str) -> np.ndarray:
    """Mark the rows that a reader would put in the band called `label`."""
    if label == "(missing)":
        return column.isna().to_numpy()
    if column.dtype == "category":
        return np.append(column.cat.categories.astype(str) == label, False)[column.cat.codes]
    values = column.to_numpy()
    match label.split():
        case [low, "to", "under", high]:
            return (values >= float(low)) & (values < float(high))
        case [low, "to", high]:
            return (values >= float(low)) & (values <= float(high))
        case ["under", high]:
            return values < float(high)
        case [low, "and", "over"]:
            return values >= float(low)
    return np.isclose(values, float(label), rtol=1e-6, atol=0)


def band_means(
    world: World,
    table: pd.DataFrame,
    values: np.ndarray | pd.DataFrame,
    rows: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """Average `values`, or each feature's own column, in each feature and level of `table`."""
    found, mass = np.empty(len(table)), world.mass[rows]
    for name, places in table.groupby("feature").indices.items():
        column = world.X[name].iloc[rows]
        own = mass * np.asarray(values[name] if values.ndim == 2 else values)[rows]
        labels = table["level"].iloc[places]
        named = {label: members(column, label) for label in labels if label != "(other)"}
        for place, label in zip(places, labels, strict=True):
            inside = named[label] if label in named else ~np.any(list(named.values()), axis=0)
            found[place] = (own @ inside) / (mass @ inside)
    return found
