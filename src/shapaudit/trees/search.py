"""Placing many values among sorted cut points, several times faster than numpy does."""

import numpy as np

from shapaudit.arrays import Array, Floats, Ints, frozen
from shapaudit.trees.lanes import kernel


def count_below(cuts: Floats, values: Floats) -> Ints:
    """Return the number of the sorted `cuts` that lie below each value, and -1 for NaN."""
    if len(cuts) == 0:
        return -np.isnan(values).astype(np.int64)
    codes = np.empty(len(values), np.uint16 if len(cuts) < 2**16 - 1 else np.uint32)
    values, cuts = (frozen(np.ascontiguousarray(array, np.float64)) for array in (values, cuts))
    code_by_rank(values, cuts, codes)
    return np.subtract(codes, 1, dtype=np.int64)


@kernel
def code_by_rank(values: Floats, cuts: Floats, codes: Array) -> None:
    """Code each value as 1 plus the number of cuts below it, and NaN as 0."""
    # A block's binary searches advance together, so that none waits on a branch or a load.
    below = np.empty(512, np.uint32)
    for start in range(0, len(values), 512):
        block, out = values[start : start + 512], codes[start : start + 512]
        for i in range(len(block)):
            below[i] = 0
        left = len(cuts)
        while left > 1:
            half = left >> 1
            upper = cuts[half - 1 :]
            for i in range(len(block)):
                below[i] += half * (upper[below[i]] < block[i])
            left -= half
        for i in range(len(block)):
            out[i] = (below[i] + 1 + (cuts[below[i]] < block[i])) * (block[i] == block[i])
