"""Finds the tokens of a settled text by the roles of its bytes, and hashes them."""

from typing import Any, NamedTuple, cast

import numpy as np

from stream_mdl.compiled import Array, inline, signed
from stream_mdl.features.characters import BLOCK, GAP, LETTER, TAIL
from stream_mdl.hashing import EMPTY_HASH, U64, hash_bytes, stir
from stream_mdl.lanes import (
    bits,
    count_bits,
    gather,
    leading,
    load,
    lowest_bit,
    store,
    where,
)

MOST_TOKENS = 4096  # of one text; ordinary prose fills a bag with a fifth of them
LANES = 8
_WORD = 8  # bytes
_LENGTH_SHIFT = 16  # clear of the marks that are added to a hash


class Tokens(NamedTuple):
    roles: Array  # as long as `Work.packed`
    starts: Array
    ends: Array
    hashes: Array
    tails: Array  # the eight bytes up to the end; 0 for a token of one or two
    marks: Array  # what the context adds to each hash


def blank_tokens(packed: Array) -> Tokens:
    """Lanes past the last token are read too, so they start with positions that can be."""
    return Tokens(np.empty_like(packed), *np.full((5, MOST_TOKENS + 2 * BLOCK), _WORD, np.int64))


@inline
def find_tokens(tokens: Tokens, position: int, stop: int) -> int:
    """Fill in their starts and ends, and return their number."""
    roles, started, ended = tokens.roles, 0, 0
    while position < stop and ended < MOST_TOKENS:
        inside = ~bits(load(roles, position, BLOCK) == GAP)
        started += _note(tokens.starts, started, position, inside & ~_joined(roles, position))
        position += 1
        ended += _note(tokens.ends, ended, position, inside & ~_joined(roles, position))
        position += BLOCK - 1
    return min(ended, MOST_TOKENS)


@inline
def _joined(roles: Array, position: int) -> U64:
    """A bit for each byte of a block that belongs to the token of the byte before."""
    here, before = load(roles, position, BLOCK), load(roles, position - 1, BLOCK)
    return U64(bits((here == TAIL) | (here == LETTER) & (before == LETTER)))


@inline
def _note(positions: Array, at: int, first: int, found: U64) -> int:
    """Write down where the bits are. A few too many do no harm, and spare a branch for each."""
    count = count_bits(found)
    for run in range(at, at + count, 2 * LANES):
        for number in range(2 * LANES):
            positions[U64(run + number)] = first + lowest_bit(found)
            found &= found - U64(1)
    return signed(count)


@inline
def hash_tokens(packed: Array, tokens: Tokens, count: int) -> None:
    """A token's first and last eight bytes are nearly always all of it."""
    for first in range(0, count, LANES):
        lengths = load(tokens.ends, first, LANES) - load(tokens.starts, first, LANES)
        head = gather(packed, 0, tokens.starts, first, lengths)
        tail = gather(packed, -_WORD, tokens.ends, first, lengths)
        is_short = lengths < _WORD
        head = where(is_short, head & (1 << lengths * 8) - 1, head)
        ends = stir(head ^ EMPTY_HASH, where(is_short, 0, tail))
        store(tokens.hashes, first, ends + (lengths << _LENGTH_SHIFT))
        store(tokens.tails, first, where(lengths > 2, tail, 0))
        long = bits((lengths > 2 * _WORD) & leading(count - first, LANES))
        while long:
            token, long = first + lowest_bit(long), long & long - U64(1)
            middle = hash_bytes(packed, tokens.starts[token] + _WORD, tokens.ends[token] - _WORD)
            tokens.hashes[token] = stir(U64(tokens.hashes[token]), middle)


def hash_of_short_word(word: bytes) -> int:
    """What `hash_tokens` gives for up to seven bytes."""
    with np.errstate(over="ignore"):
        hashed = cast(Any, stir).py_func(EMPTY_HASH ^ U64(int.from_bytes(word, "little")), U64(0))
    return int(hashed.view(np.int64)) + (len(word) << _LENGTH_SHIFT)
