"""The work that is done for each feature: shared, group and own weights, and class counts."""

import math
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, Record, inline, prefetch, real, signed
from stream_mdl.hashing import U64
from stream_mdl.lanes import Lanes, converted, filled, gather, leading, load, store, total, where
from stream_mdl.learning.learner import Example
from stream_mdl.learning.mdr.probit import correction
from stream_mdl.learning.mdr.state import GAIN, LINE_CELLS, MAIN, MEAN, NEGATIVE, POSITIVE, Arrays

F32 = np.float32
_ONE = F32(1)
_TOTAL_PRIOR = 100.0
_LANES, _AHEAD = 8, 40
_AGED_MEAN, _AGED_EVIDENCE, _NEGLIGIBLE = 0.95, 0.5, 1e-6


class Margins(NamedTuple):
    shared: float
    own: float
    contrast: float  # of the class counts, as in naive Bayes
    variance: float  # of the shared and own margins together
    group_variance: float  # of the group that the domain teaches
    scale: float  # gives the feature values unit length
    contrast_scale: float


class Step(NamedTuple):
    """A feature's mean moves by `mean * value * variance`, and its gain by `gain * value**2`."""

    mean: float
    gain: float
    is_short: bool  # the margin fell short of the one that is wanted


@inline
def _counts_cell(arrays: Arrays) -> int:
    return signed(arrays.layout[0].row_cells - 2)


@inline
def _find_rows(arrays: Arrays, hashes: Array) -> None:
    """Also those that follow the event's, so that they can be fetched ahead."""
    layout = arrays.layout[0]
    for first in range(0, len(hashes) + _AHEAD, _LANES):
        rows = converted(load(hashes, first, _LANES), np.int64) >> layout.row_shift
        store(arrays.scratch.rows, first, rows * layout.row_cells)


@inline
def _cells(arrays: Arrays, first: int, cell: int) -> Lanes:
    return gather(arrays.cells, cell, arrays.scratch.rows, first, _zeros())


@inline
def _zeros() -> Lanes:
    return filled(F32(0), _LANES)


@inline
def _magnitude(numbers: Lanes) -> Lanes:
    return where(numbers < 0, 0 - numbers, numbers)


@inline
def _give_values(arrays: Arrays, features: int, taught: int) -> tuple[float, float, float, float]:
    """A feature counts more if it leans to one class, and less if it is very common.

    Returns the sums of the squared values, of their variances, of those in a group, and of leans.
    """
    tuning, totals, scratch = arrays.tuning[0], arrays.totals[0], arrays.scratch
    negatives, positives = totals.negative + _TOTAL_PRIOR, totals.positive + _TOTAL_PRIOR
    half = (negatives + positives) / 2
    per_negative, per_positive, counts = half / negatives, half / positives, _counts_cell(arrays)
    prior, boost = tuning.count_prior, tuning.lean_boost
    common, damping = tuning.common_count, 1 + tuning.common_damping
    length = variance = group_variance = contrast = _zeros()
    for first in range(0, features, _LANES):
        for lane in range(_LANES):
            prefetch(arrays.cells, scratch.rows[U64(first + _AHEAD + lane)])
        negative = _cells(arrays, first, counts + NEGATIVE) * per_negative
        positive = _cells(arrays, first, counts + POSITIVE) * per_positive
        count, live = negative + positive, leading(features - first, _LANES)
        lean = where(live, (positive - negative) / (count + prior), 0)
        rareness = where(live, (common + count) / (common + damping * count), 0)
        value = (1 + boost * _magnitude(lean)) * rareness
        store(scratch.leans, first, lean)
        store(scratch.values, first, value)
        length += value * value
        variance += value * value / (1 + _cells(arrays, first, 2 * MAIN + GAIN))
        group_variance += value * value / (1 + _cells(arrays, first, 2 * taught + GAIN))
        contrast += lean
    return total(length), total(variance), total(group_variance), total(contrast)


@inline
def _sum_rows(arrays: Arrays, features: int, groups: int) -> None:
    """A line at a time, which is the shared and six groups' weights at once."""
    cells, rows, values = arrays.cells, arrays.scratch.rows, arrays.scratch.values
    for cell in range(0, 2 * groups, LINE_CELLS):
        sums = filled(F32(0), LINE_CELLS)
        for first in range(0, features, _LANES):
            part = filled(F32(0), LINE_CELLS)
            for lane in range(_LANES):
                feature = U64(first + lane)
                part += load(cells, cell + rows[feature], LINE_CELLS) * values[feature]
            sums += part
        store(arrays.scratch.sums, cell, sums)


@inline
def _sum_own(arrays: Arrays, example: Example) -> tuple[float, float]:
    margin = variance = _zeros()
    for first in range(0, len(example.own_mean), _LANES):
        live = leading(len(example.own_mean) - first, _LANES)
        value = load(arrays.scratch.values, first, _LANES)
        margin += where(live, load(example.own_mean, first, _LANES) * value, 0)
        variance += where(live, value * value / (1 + load(example.own_gain, first, _LANES)), 0)
    return total(margin), total(variance)


@inline
def combine(arrays: Arrays, example: Example, taught: int, groups: int) -> Margins:
    """Give each feature its value, and sum the weights over them. It fills `group_margins`."""
    tuning, scratch, features = arrays.tuning[0], arrays.scratch, len(example.hashes)
    _find_rows(arrays, example.hashes)
    length, variance, group_variance, contrast = _give_values(arrays, features, taught)
    square = 1 / (length + tuning.length_prior)
    scale = math.sqrt(square)
    contrast_scale = 1 / math.sqrt(features + tuning.contrast_length_prior)
    _sum_rows(arrays, features, groups)
    own, own_variance = _sum_own(arrays, example)
    for group in range(groups):
        scratch.group_margins[group] = scratch.sums[2 * group + MEAN] * scale
    return Margins(
        scratch.group_margins[MAIN],
        own * scale,
        contrast * contrast_scale,
        (variance * tuning.shared_variance + own_variance * tuning.own_variance) * square,
        group_variance * tuning.group_variance * square,
        scale,
        contrast_scale,
    )


@inline
def step_size(margin: float, variance: float, tuning: Record) -> Step:
    """The soft form of CW's constraint, that the margin be some deviations above zero."""
    spread = math.sqrt(1 + variance)
    excess = margin / spread - tuning.wanted_margin
    pull, shrinkage = correction(excess)
    if pull < tuning.least_pull:
        return Step(0.0, 0.0, False)
    return Step(pull / spread, shrinkage / (1 + variance), excess < 0)


@inline
def scaled(step: Step, direction: float, scale: float, variance: float, gain: float) -> Step:
    """One part's share of a step, by its prior variance. `direction` is label times weight."""
    share = variance * scale
    gain *= step.gain * abs(direction) * share * scale
    return Step(step.mean * direction * share, gain, step.is_short)


@inline
def update_column(arrays: Arrays, features: int, group: int, step: Step) -> None:
    mean, gain, most = F32(step.mean), F32(step.gain), F32(arrays.tuning[0].most_gain)
    cells = arrays.cells[2 * group :]
    for feature in range(features):
        value, row = arrays.scratch.values[feature], U64(arrays.scratch.rows[feature])
        gained = cells[row + U64(GAIN)]
        cells[row + U64(MEAN)] += mean * value / (_ONE + gained)
        cells[row + U64(GAIN)] = min(most, gained + gain * value * value)


@inline
def update_own(arrays: Arrays, example: Example, step: Step) -> None:
    """A mild step makes no new weights. They would be half again as many, for no gain."""
    means, gains, most = example.own_mean, example.own_gain, arrays.tuning[0].most_gain
    least = -1 if step.is_short else 0
    for first in range(0, len(means), _LANES):
        gained = load(gains, first, _LANES)
        live = leading(len(means) - first, _LANES) & (gained > least)
        value = where(live, load(arrays.scratch.values, first, _LANES), 0)
        store(means, first, load(means, first, _LANES) + step.mean * value / (1 + gained))
        gained += step.gain * value * value
        store(gains, first, where(gained < most, gained, most))


@inline
def count_class(arrays: Arrays, features: int, label: float, amount: float) -> None:
    """Old counts fade as new ones come, so a word can change its meaning."""
    negative, positive = F32(amount * (label < 0)), F32(amount * (label > 0))
    added = where(leading(POSITIVE, 2), negative, filled(positive, 2))
    kept, cells = 1 - amount / arrays.tuning[0].most_count, arrays.cells[_counts_cell(arrays) :]
    for feature in range(features):
        row = arrays.scratch.rows[feature]
        store(cells, row, load(cells, row, 2) * kept + added)
    arrays.totals[0].negative += real(negative) * features
    arrays.totals[0].positive += real(positive) * features


@inline
def unsettle(arrays: Arrays, features: int, taught: int, upset: float) -> None:
    """Drop some of the evidence about the event's features, so that they relearn fast."""
    dropped, counts = upset * arrays.tuning[0].upset_rate, _counts_cell(arrays)
    kept, shrinkage = F32(1 - dropped), F32(dropped * arrays.tuning[0].upset_shrinkage)
    for feature in range(features):
        row = arrays.cells[arrays.scratch.rows[feature] :]
        store(row, counts, load(row, counts, 2) * kept)
        row[MEAN] *= _ONE - shrinkage * row[GAIN] / (_ONE + row[GAIN])
        row[GAIN] *= kept
        if taught != MAIN:
            row[2 * taught + GAIN] *= kept


def fading(columns: int) -> Array:
    row = [_AGED_MEAN, _AGED_EVIDENCE] * columns + [_AGED_EVIDENCE] * 2
    return np.resize(np.array(row, F32), max(len(row), LINE_CELLS))


@inline
def age(arrays: Arrays) -> None:
    """Without this, words that came once would in time fill every row, and drown new ones.

    From the second period on, each label ages its share of the table.
    """
    period, clock = signed(arrays.tuning[0].ageing_period), signed(arrays.clock[0])
    arrays.clock[0] = clock + 1 if clock + 1 < 2 * period else period
    if clock < period:
        return
    since, until = (clock - period) / period, (clock - period + 1) / period
    lines = len(arrays.cells) // LINE_CELLS - 1
    for line in range(int(since * lines), int(until * lines)):
        cell = line * LINE_CELLS
        factors = load(arrays.fading, cell & len(arrays.fading) - 1, LINE_CELLS)
        aged = load(arrays.cells, cell, LINE_CELLS) * factors
        store(arrays.cells, cell, where(_magnitude(aged) > _NEGLIGIBLE, aged, 0))  # else slow
        prefetch(arrays.cells, cell + _AHEAD * LINE_CELLS)
    texts = len(arrays.recent_texts)
    for text in range(int(since * texts), int(until * texts)):
        arrays.recent_texts[text].repeats >>= 1
    kept = 1 + math.log(_AGED_EVIDENCE) / period
    arrays.totals[0].negative *= kept
    arrays.totals[0].positive *= kept
