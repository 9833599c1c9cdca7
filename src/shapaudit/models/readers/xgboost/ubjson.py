"""Decodes Universal Binary JSON as XGBoost writes it: every length is a 64-bit integer.

Its arrays become numpy arrays with no parsing, so it is several times faster than text JSON.
"""

from struct import Struct
from typing import Any

import numpy as np

_LENGTH = Struct(">xQ").unpack_from
_FORMATS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_TYPES = {marker[0]: np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _END, _ARRAY, _TYPED, _TEXT = b"{}[$S"


def loads(data: bytes | bytearray) -> Any:
    """Return the value that `data` holds."""
    return _value(bytes(data), 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """Return the value that starts at `at`, and where the next one starts."""
    marker = data[at]
    if marker == _ARRAY and data[at + 1] == _TYPED:
        values = np.frombuffer(data, _TYPES[data[at + 2]], _LENGTH(data, at + 4)[0], at + 13)
        return values, at + 13 + values.nbytes
    if marker == _TEXT:
        end = at + 10 + _LENGTH(data, at + 1)[0]
        return data[at + 10 : end].decode(), end
    if marker == _OBJECT:
        members, at = {}, at + 1
        while data[at] != _END:
            end = at + 9 + _LENGTH(data, at)[0]
            name = data[at + 9 : end].decode()
            members[name], at = _value(data, end)
        return members, at + 1
    if marker == _ARRAY:
        items, count, at = [], _LENGTH(data, at + 2)[0], at + 11
        for _ in range(count):
            item, at = _value(data, at)
            items.append(item)
        return items, at
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    kind = _TYPES[marker]
    return np.frombuffer(data, kind, 1, at + 1).item(), at + 1 + kind.itemsize
