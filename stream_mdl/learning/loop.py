"""Predict, then update: the one loop that every learner and every interface goes through."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_mdl.compiled import Array, Record, inline, real, record_type, signed
from stream_mdl.lanes import bits, load, lowest_bit
from stream_mdl.learning import domains, own, waiting
from stream_mdl.learning.domains import STRANGER, DomainArrays
from stream_mdl.learning.learner import Domain, Example
from stream_mdl.learning.own import OwnArrays
from stream_mdl.learning.waiting import WaitingArrays
from stream_mdl.work import Kind, Status, Work

CONTROL = record_type(
    requests=np.int64,  # the clock by which domains are idle
    lessons=np.int64,  # labels that the shared table has learned, on any worker
    paused_at=np.int64,  # the time of the latest order to pause or resume all learning
    paused=np.bool_,
)
RULES = record_type(
    label_wait_ms=np.int64,
    undisputed_weight=np.float64,
    unsure=np.float64,
    unowned=np.uint32,  # a feature with this bit in its hash has no own weight
    own_weights=np.bool_,
    only_predict=np.bool_,
)
RECENT_LABELS = 100  # the memory of a domain's recent error
_NO_LESSON = -1
_LANES = 32


class Tables(NamedTuple):
    domains: DomainArrays
    own: OwnArrays
    waiting: WaitingArrays
    control: Array
    rules: Array
    scratch: Example


class Job(NamedTuple):
    work: Work
    outcomes: Array
    parts: Array  # empty unless an explanation is wanted
    totals: Array
    partition: int
    horizon: int  # a time that every partition has reached; no event expires by a later one


class Lesson(NamedTuple):
    """Features to score for a domain, and a label to learn unless that is 0."""

    row: int
    hashes: Array
    values: Array
    label: int
    weight: float


Callback = Callable[..., Any]


@inline
def run_requests(
    score: Callback,
    explain: Callback,
    learn: Callback,
    learner: Any,
    tables: Tables,
    job: Job,
    position: int,
) -> int:
    """Work from `position` on. Return the position reached, early if a table needs room.

    All lessons share one call of the learner, which keeps the compiled code small.
    """
    requests, rules = job.work.requests, tables.rules[0]
    while position < len(requests):
        request, outcome = requests[position], job.outcomes[position]
        if rules.only_predict:
            expiring = False
        elif domains.has_room(tables.domains) and own.has_room(tables.own):
            too_old = min(request.timestamp, job.horizon) - rules.label_wait_ms
            will_wait = request.key != 0 and request.kind == Kind.CONTENT
            expiring = waiting.must_expire(tables.waiting, too_old, will_wait)
        else:
            break
        if expiring:
            lesson = _expire(tables, job.totals[0])
        else:
            position += 1
            lesson = _take(tables, job, request, outcome)
        if lesson.row == _NO_LESSON:
            continue

        table, row = tables.domains, lesson.row
        common = table.common[row]
        identity = request.identity if row == STRANGER else common.identity
        known_group = request.known_group if row == STRANGER else common.known_group
        domain = Domain(identity, known_group, common, table.state[row], table.per_group[row])
        served = 0 if expiring else signed(outcome.predicted)
        example = _example(tables, lesson, domain, served, expiring)
        scored = score(learner, domain, example)
        _fetch_ahead(tables, job.work, position)
        if not expiring and request.kind == Kind.CONTENT:
            if len(job.parts):
                parts = job.parts[request.first : request.end]
                outcome.bias = explain(learner, domain, example, scored, parts)
            _serve(tables, request, outcome, scored)
            if rules.only_predict:
                continue
            _remember(tables, job, lesson, request, outcome)

        group = scored.group
        is_paused = tables.control[0].paused or common.paused
        if lesson.label and lesson.weight > 0 and not is_paused:
            group, own_changed = learn(
                learner, domain, example, scored, lesson.label, lesson.weight
            )
            tables.control[0].lessons += 1
            if own_changed and rules.own_weights:
                own.scatter(tables.own, example)
        moved, common.group = group != common.group, group
        if not expiring:
            outcome.moved = moved and common.events > 1  # a first group is no move
            _grade(common, job.totals[0], outcome)
    return position


@inline
def _fetch_ahead(tables: Tables, work: Work, ahead: int) -> None:
    if ahead + 1 < len(work.requests):
        domains.fetch_slot(tables.domains, work.requests[ahead + 1].identity)
    if ahead < len(work.requests):
        request = work.requests[ahead]
        domains.fetch_row(tables.domains, request.identity)
        hashes = work.hashes[request.first : request.end]
        if tables.rules[0].own_weights:
            own.fetch_first(tables.own, request.identity, hashes[: _owned(tables, hashes)])


@inline
def _owned(tables: Tables, hashes: Array) -> int:
    """How many of the features have own weights. They come first."""
    for first in range(0, len(hashes), _LANES):
        unowned = ~bits(load(hashes, first, _LANES) & tables.rules[0].unowned == 0)
        if lowest_bit(unowned) < _LANES:
            return min(len(hashes), first + signed(lowest_bit(unowned)))
    return len(hashes)


@inline
def _example(
    tables: Tables, lesson: Lesson, domain: Domain, served: int, undisputed: bool
) -> Example:
    count, scratch = _owned(tables, lesson.hashes), tables.scratch
    own_mean, own_gain = scratch.own_mean[:count], scratch.own_gain[:count]
    example = Example(lesson.hashes, lesson.values, own_mean, own_gain, served, undisputed)
    if lesson.row != STRANGER and tables.rules[0].own_weights:
        own.gather(tables.own, lesson.row, domain.common.identity, example)
    else:
        for feature in range(count):
            example.own_mean[feature] = example.own_gain[feature] = 0
    return example


@inline
def _nothing(tables: Tables) -> Lesson:
    return Lesson(_NO_LESSON, tables.scratch.hashes, tables.scratch.values, 0, 0.0)


@inline
def _recalled(tables: Tables, entry: Record, label: Any, weight: Any) -> Lesson:
    hashes, values = tables.scratch.hashes, tables.scratch.values
    count = waiting.recall(tables.waiting, entry, hashes, values)
    return Lesson(signed(entry.row), hashes[:count], values[:count], signed(label), real(weight))


@inline
def _expire(tables: Tables, totals: Record) -> Lesson:
    entry, weight = waiting.expire(tables.waiting), tables.rules[0].undisputed_weight
    if entry.label == 0 and tables.domains.common[entry.row].name_length:
        totals.expired += 1
        if weight > 0:
            return _recalled(tables, entry, entry.predicted, weight)
    return _nothing(tables)


@inline
def _take(tables: Tables, job: Job, request: Record, outcome: Record) -> Lesson:
    """Do all that a request asks for, short of scoring and learning."""
    work, control = job.work, tables.control[0]
    if request.kind == Kind.REJECTED:
        job.totals[0].rejected += 1
        return _nothing(tables)
    if request.kind == Kind.PAUSE_ALL:
        # Every partition carries a copy, and a late one must not undo a newer order.
        if request.timestamp >= control.paused_at:
            control.paused, control.paused_at = request.label > 0, request.timestamp
        return _nothing(tables)

    outcome.identity = request.identity
    row = _row_for(tables, job, request)
    if request.kind == Kind.CONTENT:
        first, end = request.first, request.end
        label, weight = signed(request.label), real(request.weight)
        return Lesson(row, work.hashes[first:end], work.values[first:end], label, weight)
    if request.kind == Kind.LATE_LABEL:
        return _join(tables, job.totals[0], row, request, outcome)
    if request.kind == Kind.PAUSE:
        tables.domains.common[row].paused = request.label > 0
    else:
        outcome.status = Status.FORGOTTEN.value
        if row != STRANGER:
            domains.erase(tables.domains, row)
    return _nothing(tables)


@inline
def _row_for(tables: Tables, job: Job, request: Record) -> int:
    name = job.work.packed[domains.name_span(request)]
    row = domains.find(tables.domains, request.identity, name)
    if tables.rules[0].only_predict:
        return row
    if row == STRANGER and (request.kind == Kind.CONTENT or request.kind == Kind.PAUSE):
        row = domains.admit(tables.domains, request.identity, name)
        tables.domains.common[row].known_group = request.known_group
        tables.domains.common[row].partition = job.partition
    if row != STRANGER:
        tables.control[0].requests += 1
        tables.domains.common[row].last_seen = tables.control[0].requests
    return row


@inline
def _join(tables: Tables, totals: Record, row: int, request: Record, outcome: Record) -> Lesson:
    number = waiting.NONE if row == STRANGER else waiting.find(tables.waiting, request.key, row)
    if number == waiting.NONE:
        outcome.status = Status.UNKNOWN_ID.value
        totals.unmatched += 1
        totals.rejected += 1
        return _nothing(tables)
    entry = waiting.entry_at(tables.waiting, number)
    outcome.probability, outcome.predicted = entry.probability, entry.predicted
    outcome.group = entry.group
    if entry.label == request.label:
        outcome.status = Status.REPEATED.value
        return _nothing(tables)
    if entry.label:
        outcome.status = Status.CHANGED.value
    else:
        outcome.status, outcome.graded = Status.JOINED.value, request.label
    entry.label = request.label
    return _recalled(tables, entry, request.label, request.weight)


@inline
def _serve(tables: Tables, request: Record, outcome: Record, scored: Any) -> None:
    outcome.status = Status.PREDICTED.value
    outcome.probability, outcome.score = scored.probability, scored.score
    outcome.group = scored.group
    outcome.predicted = 1 if scored.probability > request.threshold else -1
    outcome.unsure = abs(scored.probability - request.threshold) < tables.rules[0].unsure


@inline
def _remember(tables: Tables, job: Job, lesson: Lesson, request: Record, outcome: Record) -> None:
    job.totals[0].events += 1
    tables.domains.common[lesson.row].events += 1
    outcome.graded = request.label
    if request.key:
        entry = waiting.add(tables.waiting, request.key, lesson.row, lesson.hashes, lesson.values)
        entry.timestamp, entry.label = request.timestamp, request.label
        entry.probability, entry.predicted = outcome.probability, outcome.predicted
        entry.group = outcome.group


@inline
def _grade(common: Record, totals: Record, outcome: Record) -> None:
    if outcome.graded:
        wrong = outcome.graded != outcome.predicted
        common.labelled += 1
        common.errors += wrong
        common.recent_error += (wrong - common.recent_error) / min(common.labelled, RECENT_LABELS)
        totals.labelled += 1
        totals.errors += wrong
    outcome.recent_error = common.recent_error
