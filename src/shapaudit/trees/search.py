"""Placing many values among sorted cut points, several times faster than numpy does."""

import numpy as np

from shapaudit.arrays import Array, Floats, Ints, frozen
from shapaudit.runtime.jit import kernel

_BLOCK = 512
_COMPARED = 32


def count_below(cuts: Floats, values: Floats) -> Ints:
    """Return the number of the sorted `cuts` that lie below each value, and -1 for NaN."""
    codes = np.empty(len(values), np.uint16 if len(cuts) < 2**16 - 1 else np.uint32)
    values, cuts = (frozen(np.ascontiguousarray(array, np.float64)) for array in (values, cuts))
    code_by_rank(values, cuts, codes)
    return np.subtract(codes, 1, dtype=np.int64)


@kernel
def code_by_rank(values: Floats, cuts: Floats, codes: Array) -> None:
    """Code each value as 1 plus the number of cuts below it, and NaN as 0."""
    # Comparing with a few cuts in vectors is quicker than looking any up. So every `stride`-th is
    # compared, and a block's binary searches between them advance together, without a branch.
    stride = 1
    while len(cuts) > _COMPARED * stride:
        stride *= 2
    ladder, below = np.empty(len(cuts) + 4 * stride), np.empty(_BLOCK, np.uint32)
    for k in range(len(ladder)):
        ladder[k] = cuts[k] if k < len(cuts) else np.inf
    for start in range(0, len(values), _BLOCK):
        block, out = values[start : start + _BLOCK], codes[start : start + _BLOCK]
        for i in range(len(block)):
            below[i] = 0
        for k in range(stride - 1, len(cuts), 4 * stride):
            a, b = ladder[k], ladder[k + stride]
            c, d = ladder[k + 2 * stride], ladder[k + 3 * stride]
            for i in range(len(block)):
                x = block[i]
                below[i] += np.uint32(stride) * np.uint32((a < x) + (b < x) + (c < x) + (d < x))
        half = stride >> 1
        while half:
            upper = ladder[half - 1 :]
            for i in range(len(block)):
                below[i] += half * (upper[below[i]] < block[i])
            half >>= 1
        for i in range(len(block)):
            out[i] = below[i] + (block[i] == block[i])
