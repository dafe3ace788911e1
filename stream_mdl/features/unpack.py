"""Reads MessagePack that this process has just written, so it checks nothing.

One call of msgspec packs a whole batch, which is the cheapest way to get strings into a kernel.
Each function takes a position, and returns the position after what it read.
"""

import numpy as np

from stream_mdl.compiled import Array, inline, signed

_FIXSTR, _TRUE, _BIN8, _FLOAT64, _UINT8, _INT8 = 0xA0, 0xC3, 0xC4, 0xCB, 0xCC, 0xD0
_STR8, _ARRAY16 = 0xD9, 0xDC


@inline
def byte_at(packed: Array, position: int) -> int:
    return signed(packed[np.uint64(position)])


@inline
def _big_endian(packed: Array, start: int, width: int) -> int:
    value = 0
    for position in range(start, start + width):
        value = value << 8 | byte_at(packed, position)
    return value


@inline
def read_count(packed: Array, position: int) -> tuple[int, int]:
    """The length of an array or a map."""
    marker = byte_at(packed, position)
    if marker < _ARRAY16:
        return marker & 0x0F, position + 1
    width = 2 << (marker & 1)
    return _big_endian(packed, position + 1, width), position + 1 + width


@inline
def read_string(packed: Array, position: int) -> tuple[int, int]:
    """Where the bytes of a string or of a binary value start and end."""
    marker = byte_at(packed, position)
    if marker < _BIN8:
        return position + 1, position + 1 + (marker & 0x1F)
    width = 1 << (marker - (_BIN8 if marker < _STR8 else _STR8))
    start = position + 1 + width
    return start, start + _big_endian(packed, position + 1, width)


@inline
def is_string(packed: Array, position: int) -> bool:
    """Or a binary value."""
    marker = byte_at(packed, position)
    return marker & 0xE0 == _FIXSTR or _STR8 <= marker < _ARRAY16 or _BIN8 <= marker < _BIN8 + 3


@inline
def read_integer(packed: Array, position: int) -> tuple[int, int]:
    marker = byte_at(packed, position)
    if not _UINT8 <= marker < _STR8:
        return marker - 256 if marker >= 0x80 else marker, position + 1
    width = 1 << (marker & 3)
    unused_bits = 64 - 8 * width if marker >= _INT8 else 0
    value = _big_endian(packed, position + 1, width) << unused_bits >> unused_bits
    return value, position + 1 + width


@inline
def read_number(packed: Array, position: int) -> tuple[float, int]:
    """A float, a boolean or an integer."""
    marker = packed[position]
    if marker == _FLOAT64:
        return np.int64(_big_endian(packed, position + 1, 8)).view(np.float64), position + 9
    if marker | 1 == _TRUE:
        return 1.0 if marker == _TRUE else 0.0, position + 1
    value, position = read_integer(packed, position)
    return float(value), position
