"""Events as arrays: what feature extraction hands to the learning loop, and what comes back."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, record_type

# More would let one enormous document outweigh many ordinary ones.
MAX_EVENT_FEATURES = 1000
PHRASE_BIT = 1  # set in the hash of a word pair or of a marked opening word, and in no other
# Every array of features has room for this many more, as vectors and prefetches run past its end.
OVERRUN = 64


class Kind(IntEnum):
    REJECTED = 0
    CONTENT = 1
    LATE_LABEL = 2
    FORGET = 3
    PAUSE = 4  # the request's label is 1 to pause and -1 to resume
    PAUSE_ALL = 5


REQUEST = record_type(
    identity=np.uint64,  # the hash of the domain's name
    key=np.uint64,  # the hash of the domain and the id; 0 without an id
    timestamp=np.int64,
    name_start=np.int64,
    first=np.int64,  # the event's features are hashes[first:end]
    end=np.int64,
    threshold=np.float64,
    weight=np.float32,
    name_length=np.uint8,
    kind=np.uint8,
    label=np.int8,  # 0 without a label
    known_group=np.int8,  # -1 where the learner chooses
)

# Where in `Work.packed` a feature came from. Mail sections are numbered from 1.
ORIGIN = record_type(start=np.int64, end=np.int64, section=np.int64)
TEXT_SECTION, MAP_SECTION = 0, -1


class Work(NamedTuple):
    requests: Array  # of REQUEST
    packed: Array  # bytes that hold the names and the texts
    hashes: Array  # uint32, distinct within an event; its phrases come last
    values: Array  # float32; empty where the learner takes no counts, and all are 1
    origins: Array  # of ORIGIN; empty unless an explanation is wanted


class Status(IntEnum):
    NOTHING = 0  # a rejected record, or a pause
    PREDICTED = 1
    JOINED = 2  # a late label found its event
    REPEATED = 3
    CHANGED = 4
    UNKNOWN_ID = 5
    FORGOTTEN = 6


# For a late label, the prediction and the group are those that were served.
OUTCOME = record_type(
    probability=np.float64,
    score=np.float64,
    bias=np.float64,  # set only when explaining
    identity=np.uint64,
    recent_error=np.float32,  # of the domain, after this event
    status=np.uint8,
    predicted=np.int8,
    graded=np.int8,  # the label that the prediction was graded by, or 0
    group=np.int8,
    moved=np.bool_,  # the label made the domain change its group
    unsure=np.bool_,
)

# The columns of an explanation, which has a row for each feature.
SHARED_PART, GROUP_PART, OWN_PART, PARTS = 0, 1, 2, 3

TOTALS = record_type(
    events=np.int64,  # those with content, each of which got a prediction
    labelled=np.int64,
    errors=np.int64,
    rejected=np.int64,
    expired=np.int64,  # left the waiting log with no label
    unmatched=np.int64,  # late labels that found no event; they count as rejected too
)
