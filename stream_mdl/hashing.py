"""Hashes that are the same in every process and on every platform.

`stir`, `join` and `scrambled` also take lanes.
"""

import numpy as np

from stream_mdl.compiled import Array, inline, signed

U64 = np.uint64
EMPTY_HASH = U64(0xCBF29CE484222325)
_FNV_PRIME = U64(0x100000001B3)
_SPREAD, _OTHER_SPREAD = U64(0x9E3779B97F4A7C15), U64(0xD6E8FEB86659FD93)


@inline
def absorb(state: U64, byte: int) -> U64:
    """One step of FNV-1a."""
    return (state ^ U64(byte)) * _FNV_PRIME


@inline
def hash_bytes(data: Array, start: int, end: int) -> U64:
    state = EMPTY_HASH
    for position in range(start, end):
        state = absorb(state, data[U64(position)])
    return state


@inline
def stir(state: U64, word: U64) -> U64:
    """Mix sixteen bytes at once."""
    mixed = state * _SPREAD
    mixed = ((mixed ^ mixed >> U64(32)) + word) * _OTHER_SPREAD
    return mixed ^ mixed >> U64(32)


@inline
def join(first: U64, second: U64) -> U64:
    """The hash of an ordered pair."""
    return first * _SPREAD + second


@inline
def scrambled(state: U64) -> U64:
    """32 bits that each depend on the whole state."""
    return ((state ^ (state >> U64(29))) * _SPREAD) >> U64(32)


@inline
def finish(state: U64) -> np.uint32:
    return np.uint32(scrambled(state))


@inline
def place(hashed: np.uint32, places: int) -> U64:
    """A number below `places`, which need not be a power of two. It keeps the hashes' order."""
    return (U64(hashed) * U64(places)) >> U64(32)


@inline
def murmur2(data: Array, start: int, end: int) -> int:
    """The hash by which Kafka's clients choose a key's partition."""
    multiplier, low_bits = 0x5BD1E995, 0xFFFFFFFF
    state = 0x9747B28C ^ (end - start)
    for at in range(start, end, 4):
        word = 0
        for byte in range(min(4, end - at)):
            word |= signed(data[at + byte]) << 8 * byte
        if end - at >= 4:
            word = word * multiplier & low_bits
            state = (state * multiplier ^ (word ^ word >> 24) * multiplier) & low_bits
        else:
            state = (state ^ word) * multiplier & low_bits
    state = (state ^ state >> 13) * multiplier & low_bits
    return state ^ state >> 15
