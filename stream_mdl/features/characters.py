"""Takes case and composition out of a text, and gives each of its bytes a role."""

import re
import unicodedata

import numpy as np

from stream_mdl.compiled import Array, inline, signed
from stream_mdl.lanes import Lanes, bits, filled, leading, load, lowest_bit, store, where

# A character parts words, stands as a token by itself, or belongs to a word.
GAP, ALONE, LETTER = 0, 1, 2
TAIL = 3  # the further bytes of a character that stands alone
BLOCK = 64  # bytes that are looked at together; buffers have twice this to spare at their end

# Fixed here, not taken from the interpreter's Unicode tables, so that hashes never change.
_WIDE_RANGES = (
    (0x0080, GAP),  # Latin-1 controls and punctuation
    (0x00A2, ALONE),  # currency signs
    (0x00A6, GAP),
    (0x00C0, LETTER),
    (0x060C, GAP),  # Arabic comma
    (0x060E, LETTER),
    (0x061B, GAP),  # Arabic semicolon and question mark
    (0x0620, LETTER),
    (0x0964, GAP),  # danda
    (0x0966, LETTER),
    (0x0E00, ALONE),  # Thai, Lao, Tibetan and Burmese have no spaces
    (0x10A0, LETTER),
    (0x1780, ALONE),  # Khmer
    (0x1800, LETTER),
    (0x2000, GAP),  # general punctuation
    (0x20A0, ALONE),  # currency signs, symbols and older emoji
    (0x2C00, LETTER),
    (0x2E00, GAP),
    (0x2E80, ALONE),
    (0x3000, GAP),  # CJK punctuation
    (0x3040, ALONE),  # kana and Han
    (0xA500, LETTER),
    (0xF900, ALONE),
    (0xFB00, LETTER),
    (0xFE00, GAP),  # variation selectors
    (0xFE70, LETTER),
    (0xFEFF, GAP),
    (0x10000, LETTER),
    (0x1F000, ALONE),  # emoji and rare Han
    (0xE0000, GAP),
)
# `fold` is slow, and changes none of these common characters, nor any text of them and ASCII.
_SETTLED_RANGES = (
    (0x0080, 0x009F),  # controls
    (0x00A1, 0x00A7),  # Latin-1 signs
    (0x00AB, 0x00AE),
    (0x00E0, 0x00FF),  # small Latin-1 letters
    (0x200D, 0x200D),  # the joiner of emoji
    (0x2012, 0x2016),  # dashes
    (0x2018, 0x2023),  # quotation marks
    (0x2060, 0x2069),  # invisible marks
    (0x2600, 0x27BF),  # older emoji
    (0x2B00, 0x2BFF),
    (0x3001, 0x3029),  # CJK punctuation
    (0x3041, 0x3096),  # hiragana
    (0x30A1, 0x30FE),  # katakana
    (0x4E00, 0x9FFF),  # Han
    (0xAC00, 0xD7A3),  # Hangul syllables
    (0xFE0F, 0xFE0F),  # the emoji selector
    (0x1F1E6, 0x1F1FF),  # flags
    (0x1F300, 0x1FAFF),  # emoji
)
_RANGE_STARTS, _RANGE_ROLES = np.array(_WIDE_RANGES, np.int32).T.copy()
_SETTLED_FIRSTS, _SETTLED_LASTS = np.array(_SETTLED_RANGES, np.int32).T.copy()
# Python sorts a run of accents in quadratic time, so a long text is normalised in pieces. Where it
# can, a piece ends before Latin, kana, Han or a Hangul syllable, which changes nothing.
_LONGEST_PIECE = 256
_PIECE = re.compile(
    rf".{{1,{_LONGEST_PIECE}}}(?=[\0-\u02ff\u1100-\u1112\u3041-\u3096\u4e00-\u9fff\uac00-\ud7a3]|\Z)"
    rf"|.{{1,{_LONGEST_PIECE}}}",
    re.DOTALL,
)
_CURLED_APOSTROPHE = ord("\N{RIGHT SINGLE QUOTATION MARK}")
APOSTROPHE, _UNDERSCORE, _SMALL_A, _CAPITAL_A, _ZERO, _FIRST_SIGN, _LAST_SIGN = b"'_aA0!~"
_LAST_ASCII = 0x7F


def fold(text: str) -> str:
    """Remove differences of case and composition. `settle` does so for ASCII."""
    return text if text.isascii() else "".join(map(_folded, _PIECE.findall(text)))


def _folded(piece: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", piece).casefold())


@inline
def _ascii_bytes(packed: Array, position: int, stop: int) -> int:
    """How many there are from here on, within one block."""
    wide = bits(load(packed, position, BLOCK) > _LAST_ASCII)
    return min(signed(lowest_bit(wide)), stop - position)


@inline
def _wide_character(packed: Array, position: int) -> tuple[int, int]:
    """Its code point, and its number of bytes."""
    lead = signed(packed[position])
    width = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    code = lead & (0x7F >> width)
    for following in range(position + 1, position + width):
        code = code << 6 | signed(packed[following]) & 0x3F
    return code, width


@inline
def _count_below(limits: Array, code: int) -> int:
    count = 0
    for limit in limits:
        count += limit < np.int32(code)
    return count


@inline
def needs_folding(packed: Array, position: int, stop: int) -> bool:
    while position < stop:
        position += _ascii_bytes(packed, position, stop)
        while position < stop and packed[position] > _LAST_ASCII:
            code, width = _wide_character(packed, position)
            if _count_below(_SETTLED_FIRSTS, code + 1) == _count_below(_SETTLED_LASTS, code):
                return True
            position += width
    return False


@inline
def settle(packed: Array, roles: Array, start: int, stop: int) -> int:
    """Lower the case and straighten the apostrophes in place, and return the text's new end.

    Its bytes get their roles, with a gap before them and a block of gaps after.
    """
    source = target = start
    roles[start - 1] = GAP
    while source < stop:
        count, block = _ascii_bytes(packed, source, stop), load(packed, source, BLOCK)
        block = where(block - _CAPITAL_A < 26, block + (_SMALL_A - _CAPITAL_A), block)
        store(packed, target, where(leading(count, BLOCK), block, load(packed, target, BLOCK)))
        is_letter = (block - _SMALL_A < 26) | (block - _ZERO < 10)
        is_letter = is_letter | (block == APOSTROPHE) | (block == _UNDERSCORE)
        is_visible = block - _FIRST_SIGN < _LAST_SIGN + 1 - _FIRST_SIGN
        store(roles, target, where(is_letter, LETTER, where(is_visible, ALONE, _gaps())))
        source, target = source + count, target + count
        while source < stop and packed[source] > _LAST_ASCII:
            source, target = _settle_wide(packed, roles, source, target)
    store(roles, target, _gaps())
    return target


@inline
def _gaps() -> Lanes:
    return filled(np.uint8(GAP), BLOCK)


@inline
def _settle_wide(packed: Array, roles: Array, source: int, target: int) -> tuple[int, int]:
    code, width = _wide_character(packed, source)
    if code == _CURLED_APOSTROPHE:
        packed[target], roles[target] = APOSTROPHE, LETTER
        return source + width, target + 1
    role = _RANGE_ROLES[_count_below(_RANGE_STARTS, code + 1) - 1]
    for byte in range(width):
        packed[target + byte] = packed[source + byte]
        roles[target + byte] = TAIL if byte and role == ALONE else role
    return source + width, target + width
