"""Events as a sparse matrix, and groups of its columns."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
from scipy import sparse

from stream_mdl.compiled import Array
from stream_mdl.errors import Refused
from stream_mdl.events import Event
from stream_mdl.features.extract import extract
from stream_mdl.features.mail import Section
from stream_mdl.learning.logistic import Sample
from stream_mdl.work import MAP_SECTION, TEXT_SECTION, Kind, Work

Groups = Mapping[str, Sequence[str]]

_NAME_PREFIX = "features:"
_SECTIONS = {"text": (TEXT_SECTION, Section.TEXT), "features": (MAP_SECTION,)} | {
    section.name.lower(): (section,) for section in Section if section is not Section.TEXT
}
_BATCH = 1000


class Documents:
    """The hashed features of events with content, and which of them fall in each group.

    A group's parts are `text`, sections of mail, `features`, or `features:PATTERN` for some names.
    """

    def __init__(self, events: Iterable[Event] = (), groups: Groups | None = None) -> None:
        self._groups = {name: parts for name, parts in (groups or {}).items() if parts}
        for part in (part for parts in self._groups.values() for part in parts):
            if part not in _SECTIONS and not part.startswith(_NAME_PREFIX):
                raise Refused(
                    f"a feature group cannot hold {part!r}; its parts may be "
                    f"{', '.join(_SECTIONS)} or {_NAME_PREFIX}PATTERN"
                )
        self._requests: list[Array] = []
        self._hashes: list[Array] = []
        self._members: dict[str, list[Array]] = {name: [] for name in self._groups}
        self.add(list(events))

    def add(self, events: Sequence[Event]) -> None:
        for start in range(0, max(1, len(events)), _BATCH):
            work = extract(events[start : start + _BATCH], origins=bool(self._groups))
            hashes = work.hashes[: work.requests["end"].max(initial=0)].copy()
            self._requests.append(work.requests)
            self._hashes.append(hashes)
            for name, parts in self._groups.items():
                self._members[name].append(_members(work, hashes, parts))

    @property
    def hashes(self) -> Array:
        return np.concatenate(self._hashes)

    @property
    def positions(self) -> Array:
        """Which of the events have content, and so a row."""
        return np.flatnonzero(np.concatenate(self._requests)["kind"] == Kind.CONTENT)

    def members(self, group: str) -> Array:
        return np.concatenate(self._members[group])

    def sample(self, vocabulary: Array) -> Sample:
        """Rows of unit length, less the features that the sorted vocabulary lacks."""
        requests = np.concatenate(self._requests)[self.positions]
        sizes = requests["end"] - requests["first"]
        # Looked up in their own order, hashes would miss the cache of a large vocabulary.
        keys = self.hashes.astype(np.uint64) << 32
        keys |= np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
        keys.sort()
        hashes = (keys >> 32).astype(np.uint32)
        columns = np.searchsorted(vocabulary, hashes)
        known = np.append(vocabulary, 0)[columns] == hashes
        known &= columns < len(vocabulary)
        rows = keys[known].astype(np.int32)  # their low halves
        entries = (np.maximum(sizes, 1) ** -0.5)[rows], (rows, columns[known].astype(np.int32))
        matrix = sparse.csr_array(entries, shape=(len(sizes), len(vocabulary)))
        return Sample(matrix, requests["label"], requests["weight"].astype(np.float64))


def vocabulary_of(*documents: Documents) -> Array:
    hashes = np.sort(np.concatenate([part.hashes for part in documents]))
    distinct: Array = hashes[np.diff(hashes, prepend=-1) > 0]
    return distinct


def _members(work: Work, hashes: Array, parts: Sequence[str]) -> Array:
    origins = work.origins[: len(hashes)]
    chosen = np.isin(origins["section"], [s for part in parts for s in _SECTIONS.get(part, ())])
    if patterns := [part.removeprefix(_NAME_PREFIX) for part in parts if part not in _SECTIONS]:
        named = np.flatnonzero(origins["section"] == MAP_SECTION)
        for at in named[np.unique(hashes[named], return_index=True)[1]]:
            name = work.packed[origins["start"][at] : origins["end"][at]].tobytes().decode()
            chosen[at] |= any(fnmatchcase(name, pattern) for pattern in patterns)
    members: Array = hashes[chosen]
    return members
