"""What the default learner remembers: the shared table, the population and each domain."""

from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, record_type

# A row of the shared table is the shared weight, a weight for each further group, and the counts.
WEIGHT = record_type(mean=np.float32, gain=np.float32)  # gain: precision over the prior's, less 1
MEAN, GAIN = NEGATIVE, POSITIVE = range(2)  # the two cells of a weight, and of the counts
MAIN = 0  # the group that has the shared weights and no more
LINE_CELLS = 16

TINY = 1e-9  # keeps a fading mean clear of subnormal floats, which are slow

HEAD_INPUTS = 5
SHARED, CONTRAST, GROUP, OWN, BIAS = range(HEAD_INPUTS)
STANCES = 3
AGREEING, INVERTED, UNINFORMATIVE = range(STANCES)

POPULATION = record_type(
    head_mean=np.dtype((np.float64, HEAD_INPUTS)),
    head_variance=np.dtype((np.float64, HEAD_INPUTS)),
    complaint_share=np.float64,  # of the labels that follow unlabelled events
    positive_complaints=np.float64,  # as a share of all complaints
    recent_loss=np.float64,  # mean squared errors
    usual_loss=np.float64,
)
TOTALS = record_type(
    negative=np.float64,  # the sums of all counts
    positive=np.float64,
    census=np.dtype((np.float64, STANCES)),  # how many domains take each stance
)
GROUP_RECORD = record_type(
    advantage=np.float64,  # the squared error that its weights have lately saved its members
    share=np.float64,  # of recent labels
    is_open=np.float64,
)
RECENT_TEXT = record_type(tag=np.uint32, repeats=np.uint32)

DOMAIN = record_type(
    head_mean=np.dtype((np.float32, HEAD_INPUTS)),
    head_variance=np.dtype((np.float32, HEAD_INPUTS)),
    stance_evidence=np.dtype((np.float32, STANCES)),  # from its own labels alone
    vote=np.dtype((np.float32, STANCES)),  # its entry in the census
    lessons=np.float32,
    positive_rate=np.float32,
    silence=np.float32,  # the events that have lately gone unlabelled
    unlabelled=np.uint32,  # as of its latest label
)
LAYOUT = record_type(
    chosen_groups=np.int64,  # those that a domain can choose; the main one counts
    contrary_group=np.int64,
    seed=np.uint64,
    row_cells=np.int64,
    row_shift=np.int64,  # turns a hash into a row
)


class Scratch(NamedTuple):
    """Filled by scoring an event, and read by explaining or learning it."""

    rows: Array  # where each starts among the cells
    leans: Array  # to the positive class, from -1 to 1
    values: Array  # of the features, before they are scaled to unit length
    sums: Array  # of the rows, each times its value
    group_margins: Array
    group_beliefs: Array


class Arrays(NamedTuple):
    cells: Array  # the shared table as floats, with a line to spare
    fading: Array  # the factors by which a row ages, or as many rows as fill a line
    population: Array
    totals: Array
    groups: Array
    recent_texts: Array
    clock: Array  # labels so far, less whole periods of ageing after the first
    layout: Array
    tuning: Array
    scratch: Scratch
