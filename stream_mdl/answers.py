"""Predictions, and the words behind them."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from stream_mdl.events import Event
from stream_mdl.learning.loop import Job
from stream_mdl.work import MAP_SECTION, PARTS, TEXT_SECTION, Status

_LONGEST_WORD = 100  # so that no prediction can outgrow its topic's limit


class Word(Struct):
    """A word, word pair or named feature, and what it added to the score."""

    text: str
    source: str  # `text`, `features`, or a section of the mail
    shared: float
    group: float
    own: float


class Explanation(Struct):
    """`shared + group + own + bias` is the score, over all features and not only those listed."""

    score: float
    shared: float
    group: float
    own: float
    bias: float
    words: list[Word]


class Prediction(Struct, gc=False):
    id: int | str | None
    domain: str
    label: int  # 1 or -1
    probability: float  # of the label 1
    group: int
    partition: int | UnsetType = UNSET  # with `offset`, where the event is in its topic
    offset: int | UnsetType = UNSET
    unsure: bool | UnsetType = UNSET  # present only when true
    explanation: Explanation | UnsetType = UNSET


def predictions(
    events: Sequence[Event],
    job: Job,
    *,
    words: int = 0,
    offsets: Sequence[int] | None = None,
) -> tuple[Sequence[int], list[Prediction]]:
    """The positions of the events that have content, and their predictions."""
    outcomes, positions = job.outcomes, np.flatnonzero(job.outcomes["status"] == Status.PREDICTED)
    places = positions.tolist()
    if len(places) < len(events):
        outcomes, events = outcomes[positions], [events[at] for at in places]
        offsets = offsets and [offsets[at] for at in places]
    columns = (
        [e.id for e in events],
        [e.domain for e in events],
        *(outcomes[name].tolist() for name in ("predicted", "probability", "group")),
        *((repeat(job.partition), offsets) if offsets else ()),
    )
    answers = list(map(Prediction, *columns))
    for at in np.flatnonzero(outcomes["unsure"]):
        answers[at].unsure = True
    if words:
        for answer, position in zip(answers, places, strict=True):
            answer.explanation = _explanation(job, position, words)
    return places, answers


def _explanation(job: Job, position: int, most_words: int) -> Explanation:
    request, outcome = job.work.requests[position], job.outcomes[position]
    span = slice(request["first"], request["end"])
    parts, origins = job.parts[span].astype(np.float64), job.work.origins[span]
    words = []
    if len(parts):
        # A measurement or an opening word has several features, which are shown as one.
        distinct, places = np.unique(origins, return_inverse=True)
        sums = np.zeros((len(distinct), PARTS))
        np.add.at(sums, places, parts)
        for at in np.argsort(-abs(sums.sum(1)), kind="stable")[:most_words]:
            start, end, section = distinct[at].tolist()
            text = " ".join(job.work.packed[start:end].tobytes().decode().lower().split())
            text = text[:_LONGEST_WORD]
            words.append(Word(text, _source(section), *sums[at].tolist()))
    shared, group, own = parts.sum(0).tolist()
    return Explanation(float(outcome["score"]), shared, group, own, float(outcome["bias"]), words)


def _source(section: int) -> str:
    if section in (TEXT_SECTION, MAP_SECTION):
        return "text" if section == TEXT_SECTION else "features"
    from stream_mdl.features.mail import Section

    return Section(section).name.lower()
