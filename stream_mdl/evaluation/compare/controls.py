"""The two entries of a comparison that are not learners of their own."""

from collections.abc import Sequence

import numpy as np

from stream_mdl.compiled import Array
from stream_mdl.learning.loop import Job
from stream_mdl.work import OUTCOME, OVERRUN, Kind, Status, Work

_POOL = 1 << 20
_REMEMBERED_ANSWERS = 500_000  # at least, and at most twice as many


class DomainShuffler:
    """Gives each event the domain of a random event so far.

    Swapping domains within a batch would change nothing where each file is a domain.
    """

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(abs(seed))
        self._pool = np.zeros(_POOL, np.uint64)  # a reservoir sample of the events' domains
        self._seen = 0
        self._by_id = np.zeros(_POOL, np.uint64)  # written once, so late labels find their events

    def shuffled(self, work: Work) -> Work:
        requests = work.requests.copy()
        kinds, identities = requests["kind"], requests["identity"]
        content = kinds == Kind.CONTENT
        identities[content] = self._draw(identities[content])

        slots, has_id = requests["key"] % _POOL, requests["key"] != 0
        new = content & has_id & (self._by_id[slots] == 0)
        self._by_id[slots[new]] = identities[new]
        by_id = has_id & (content | (kinds == Kind.LATE_LABEL))
        identities[by_id] = self._by_id[slots[by_id]]

        # With one name for all, domains are told apart by identity alone.
        requests["name_start"], requests["name_length"] = len(work.packed), 1
        requests["known_group"] = -1
        packed = np.append(work.packed, np.zeros(OVERRUN, np.uint8))
        return work._replace(requests=requests, packed=packed)

    def _draw(self, identities: Array) -> Array:
        numbers = self._seen + np.arange(len(identities))
        self._seen += len(identities)
        slots = np.where(numbers < _POOL, numbers, self._random.integers(numbers + 1))
        self._pool[slots[slots < _POOL]] = identities[slots < _POOL]
        return self._pool[self._random.integers(min(self._seen, _POOL), size=len(identities))]


class Incumbent:
    """Grades the answers that another classifier gave, also when the label comes later."""

    def __init__(self) -> None:
        self._waiting: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def outcomes(self, job: Job, answers: Sequence[int | None]) -> Array:
        """`job` says which labels count. An event without an answer is not graded."""
        outcomes = np.zeros(len(answers), OUTCOME)
        outcomes["predicted"] = [answer or 0 for answer in answers]
        keys, status, labels = (
            job.work.requests["key"],
            job.outcomes["status"],
            job.outcomes["graded"],
        )
        joined = status == Status.JOINED
        waits = (status == Status.PREDICTED) & (keys != 0) & (labels == 0)
        for position in np.flatnonzero(waits | joined).tolist():
            key = int(keys[position])
            served = self._waiting.pop(key, 0) or self._older.pop(key, 0)
            if joined[position]:
                outcomes["predicted"][position] = answers[position] or served
            elif answer := answers[position]:
                self._waiting[key] = answer
        if len(self._waiting) >= _REMEMBERED_ANSWERS:
            self._waiting, self._older = {}, self._waiting
        outcomes["graded"] = np.where(outcomes["predicted"], labels, 0)
        return outcomes
