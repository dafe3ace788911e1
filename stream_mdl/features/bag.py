"""Collects the distinct features of one event.

Features are offered in a row, and then sifted for repeats. Two short loops beat one long one.
"""

from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, inline, signed
from stream_mdl.hashing import U64, scrambled
from stream_mdl.lanes import Lanes, converted, load, store
from stream_mdl.work import MAX_EVENT_FEATURES, PHRASE_BIT, Work

_SLOT_BITS = 12
_SLOTS = 1 << _SLOT_BITS
# `seen` has slots of stamp and hash, then their positions, which only counts need, then the stamp.
SEEN_WORDS = 2 * _SLOTS + 1
_SLOT_MASK = U64(_SLOTS - 1)
_HASH_MASK = U64(2**32 - 1)
_LANES = 16
MOST_OFFERED = 300  # of each kind, before they are sifted
_ASIDE = MAX_EVENT_FEATURES + MOST_OFFERED
BAG_ROOM = 2 * _ASIDE  # what an open bag may use of `work.hashes`

Origin = tuple[int, int, int]


class Bag(NamedTuple):
    work: Work
    seen: Array
    first: int  # the event's place in `work.hashes`
    stamp: U64  # tells its entries in `seen` from those of earlier events
    counts: bool
    is_detailed: bool  # whether it keeps values and origins


class Filled(NamedTuple):
    """Where the next feature of each kind goes. Phrases are kept aside until `close`."""

    words: int
    phrases: int


@inline
def open_bag(work: Work, seen: Array, first: int) -> Bag:
    counts = len(work.values) > 0
    if seen[-1] == _HASH_MASK:
        for word in range(len(seen)):
            seen[word] = 0
    seen[-1] += U64(1)
    return Bag(work, seen, first, seen[-1] << U64(32), counts, counts or len(work.origins) > 0)


@inline
def empty(bag: Bag) -> Filled:
    return Filled(bag.first, bag.first + _ASIDE)


@inline
def room(bag: Bag, kept: Filled) -> int:
    return MAX_EVENT_FEATURES + 2 * bag.first + _ASIDE - kept.words - kept.phrases


@inline
def offer_words(bag: Bag, position: int, states: Lanes) -> None:
    store(bag.work.hashes, position, converted(scrambled(states), np.uint32) & ~PHRASE_BIT)


@inline
def offer_phrases(bag: Bag, position: int, states: Lanes) -> None:
    store(bag.work.hashes, position, converted(scrambled(states), np.uint32) | PHRASE_BIT)


@inline
def describe(bag: Bag, position: int, value: float, origin: Origin) -> None:
    """Each feature that is offered to a detailed bag needs this."""
    if bag.counts:
        bag.work.values[position] = value
    if len(bag.work.origins):
        record = bag.work.origins[position]
        record.start, record.end, record.section = origin


@inline
def sift(bag: Bag, kept: Filled, at: Filled) -> Filled:
    """Of the features from `kept` to `at`, keep the new ones that there is room for."""
    kept = Filled(_keep_new(bag, kept.words, at.words, room(bag, kept)), kept.phrases)
    return Filled(kept.words, _keep_new(bag, kept.phrases, at.phrases, room(bag, kept)))


@inline
def _keep_new(bag: Bag, start: int, stop: int, most: int) -> int:
    """It writes each feature, new or not: whether a word comes again is too hard to predict."""
    hashes, seen, end = bag.work.hashes, bag.seen, start
    following = hashes[U64(start)]
    for position in range(start, stop):
        if end - start == most:
            break
        hashed, following = following, hashes[U64(position + 1)]
        entry, slot = bag.stamp | U64(hashed), U64(hashed) >> U64(32 - _SLOT_BITS)
        while (seen[slot] ^ entry) - U64(1) < _HASH_MASK:  # the same stamp, but another hash
            slot = (slot + U64(1)) & _SLOT_MASK
        is_new = seen[slot] != entry
        seen[slot], hashes[U64(end)] = entry, hashed
        if bag.is_detailed:
            _move_details(bag, position, end)
            if bag.counts and is_new:
                seen[U64(_SLOTS) + slot] = end
            elif bag.counts:
                bag.work.values[seen[U64(_SLOTS) + slot]] += bag.work.values[position]
        end += signed(is_new)
    return end


@inline
def _move_details(bag: Bag, source: int, target: int) -> None:
    if bag.counts:
        bag.work.values[target] = bag.work.values[source]
    if len(bag.work.origins):
        bag.work.origins[target] = bag.work.origins[source]


@inline
def close(bag: Bag, kept: Filled) -> int:
    """Put the phrases right after the other features, and return where they end."""
    work, aside = bag.work, empty(bag).phrases
    phrases = kept.phrases - aside
    for phrase in range(0, phrases, _LANES):
        store(work.hashes, kept.words + phrase, load(work.hashes, aside + phrase, _LANES))
    for phrase in range(phrases if bag.is_detailed else 0):
        _move_details(bag, aside + phrase, kept.words + phrase)
    return kept.words + phrases
