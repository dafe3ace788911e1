"""The features of a text, by strings and regular expressions."""

import re
import unicodedata
from bisect import bisect_right

from stream_mdl.features.characters import _WIDE_RANGES, ALONE, LETTER
from stream_mdl.work import MAX_EVENT_FEATURES

NEGATORS = {"not", "no", "never", "nothing", "without", "cannot"}
ROUND = 256


def folded(text):
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def role(character):
    if character.isascii():
        return "L" if re.match(r"[\w']", character) else "A" if "!" <= character <= "~" else " "
    _, found = _WIDE_RANGES[bisect_right(_WIDE_RANGES, (ord(character), 9)) - 1]
    return {LETTER: "L", ALONE: "A"}.get(found, " ")


def plain_features(text, counts):
    """Each feature's name, its first stretch of text and its count: words, then phrases."""
    text = folded(text).replace("\u2019", "'")
    spans = [found.span() for found in re.finditer("L+|A", "".join(map(role, text)))]
    tokens, marked, reach = [text[start:end] for start, end in spans], [], 0
    for token, (start, _) in zip(tokens, spans, strict=True):
        reach *= token not in set(".,;:!?") and text[start - 1] != "\n"
        marked.append((token, "negated") if reach > 0 and not counts else (token,))
        reach = 3 if token in NEGATORS or re.fullmatch(".+'t", token) else reach - 1

    words, phrases = {}, {}

    def add(found, name, shown):
        if len(words) + len(phrases) < MAX_EVENT_FEATURES:
            found.setdefault(name, [shown, 0])[1] += 1

    for first in range(0, len(tokens), ROUND):
        for n in range(first, min(first + ROUND, len(tokens))):
            add(words, marked[n], tokens[n])
        for token in tokens[: 0 if first or counts else 8]:
            add(phrases, (token, "opening", ""), token)
        for n in range(first, min(first + ROUND, len(tokens) - 1)):
            add(phrases, f"{tokens[n]} {tokens[n + 1]}", text[spans[n][0] : spans[n + 1][1]])
    return words | phrases
