"""The features of a text: its words and punctuation, and their pairs."""

import numpy as np

from stream_mdl.compiled import Array, inline
from stream_mdl.features.bag import Bag, Filled, describe, offer_phrases, offer_words, room, sift
from stream_mdl.features.characters import settle
from stream_mdl.features.tokens import LANES, Tokens, find_tokens, hash_of_short_word, hash_tokens
from stream_mdl.hashing import U64, join
from stream_mdl.lanes import bits, filled, load, lowest_bit, store

_ROUND = 256  # tokens that are offered to the bag at once
# A title or an opening often holds the verdict, so the first tokens count once more.
_OPENING_TOKENS = LANES
_NEGATED_TOKENS = 3
_OPENING, _NEGATED = 1 << 8, 1 << 9  # above the numbers of sections
_NEGATORS = tuple(map(hash_of_short_word, b"not no never nothing without cannot".split()))
_NEGATING_END = int.from_bytes(b"'t", "little")
_NEWLINE = ord("\n")
_ENDS_CLAUSE = np.isin(np.arange(256), list(b".,;:!?"))


@inline
def add_text(bag: Bag, kept: Filled, tokens: Tokens, span: tuple[int, int], section: int) -> Filled:
    """Add the tokens and token pairs of a folded text, until the bag is full.

    Learners that take counts get just those, as in the paper. For the others, the opening tokens
    and those that follow an English negation are marked.
    """
    packed = bag.work.packed
    count = find_tokens(tokens, span[0], settle(packed, tokens.roles, *span))
    hash_tokens(packed, tokens, count)
    _mark_negated(bag, tokens, count)
    for first in range(0, count, _ROUND):
        if room(bag, kept):
            kept = sift(bag, kept, _offer_round(bag, kept, tokens, (first, count), section))
    return kept


@inline
def _mark_negated(bag: Bag, tokens: Tokens, count: int) -> None:
    store(tokens.marks, 0, filled(0, LANES))
    for first in range(0, count, LANES):
        store(tokens.marks, first + LANES, filled(0, LANES))
        hashes = load(tokens.hashes, first, LANES)
        negates = load(tokens.tails, first, LANES) >> 48 == _NEGATING_END
        for negator in _NEGATORS:
            negates = negates | (hashes == negator)
        found = U64(0) if bag.counts else bits(negates)
        while found:
            _negate(bag.work.packed, tokens, first + lowest_bit(found) + 1, count)
            found &= found - U64(1)


@inline
def _negate(packed: Array, tokens: Tokens, first: int, count: int) -> None:
    for token in range(first, min(first + _NEGATED_TOKENS, count)):
        start = tokens.starts[token]
        if _ENDS_CLAUSE[packed[start]] or packed[start - 1] == _NEWLINE:
            break
        tokens.marks[token] = _NEGATED


@inline
def _offer_round(
    bag: Bag, at: Filled, tokens: Tokens, span: tuple[int, int], section: int
) -> Filled:
    first, count = span
    words, pairs = min(_ROUND, count - first), min(_ROUND, count - first - 1)
    openers = 0 if first or bag.counts else min(_OPENING_TOKENS, count)
    offer_phrases(bag, at.phrases, load(tokens.hashes, 0, LANES) + (section + _OPENING))
    for n in range(0, words, LANES):
        word = load(tokens.hashes, first + n, LANES) + section
        following = load(tokens.hashes, first + n + 1, LANES) + section
        offer_words(bag, at.words + n, word + load(tokens.marks, first + n, LANES))
        offer_phrases(bag, at.phrases + openers + n, join(word, following))
    for n in range(words if bag.is_detailed else 0):
        start, end = tokens.starts[first + n], tokens.ends[first + n]
        describe(bag, at.words + n, 1.0, (start, end, section))
        describe(bag, at.phrases + openers + n, 1.0, (start, tokens.ends[first + n + 1], section))
        if n < openers:
            describe(bag, at.phrases + n, 1.0, (start, end, section))
    return Filled(at.words + words, at.phrases + openers + pairs)
