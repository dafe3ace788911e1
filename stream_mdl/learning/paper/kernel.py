"""Algorithm 1 of the paper. Its baselines are the same loop with another recipe."""

import math
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, Record, inline, kernel, prefetch, real, record_type, signed
from stream_mdl.hashing import U64, finish, join, place
from stream_mdl.learning.learner import Domain, Example
from stream_mdl.learning.loop import Job, Tables, run_requests
from stream_mdl.learning.paper.equations import (
    combined_variance,
    distribute,
    line_search,
    shares,
    step_size,
)
from stream_mdl.learning.paper.recipe import Rule
from stream_mdl.work import GROUP_PART, OWN_PART, SHARED_PART

WEIGHT = record_type(mean=np.float32, gain=np.float32)
STATE = record_type(
    lessons=np.uint32,  # also reseeds the choice among tied groups
    log_sharpness=np.float32,  # the learned scale from confidence to log odds
)
# Huge values or contradictory labels would otherwise take a weight past float32.
_LARGEST = 1e12
_FIRST_SHARPNESS, _SHARPNESS_RANGE = 4.0, 4.0
_FIRST_RATE, _LEAST_RATE = 0.7, 0.02
_MOST_LOG_ODDS = 15.0
_AHEAD = 24


class Arrays(NamedTuple):
    weights: Array  # of WEIGHT, by row and group
    recipe: Array
    pairs: Array  # scratch: the event that was scored last
    group_scores: Array  # scratch


class Scored(NamedTuple):
    probability: float
    score: float
    group: int
    variance: float
    log_odds: float


@inline
def _row(arrays: Arrays, hashed: np.uint32) -> U64:
    return place(hashed, len(arrays.weights))


@inline
def choose_group(recipe: Record, domain: Domain) -> int:
    """The group with the fewest mistakes. Ties fall at random, but the same way in a replay."""
    if domain.known_group >= 0 or not recipe.learns_groups:
        return max(0, signed(domain.known_group))
    mistakes, fewest, ties = domain.per_group, np.inf, 0
    for count in mistakes:
        ties = 1 if count < fewest else ties + (count == fewest)
        fewest = min(fewest, count)
    draw = finish(join(join(recipe.seed, U64(domain.state.lessons)), U64(domain.identity)))
    skipped = signed(place(draw, ties))
    for group in range(len(mistakes)):
        skipped -= mistakes[group] == fewest
        if skipped < 0:
            return group
    return 0


@inline
def score(arrays: Arrays, domain: Domain, example: Example) -> Scored:
    recipe = arrays.recipe[0]
    group = choose_group(recipe, domain)
    scale = 1 / math.sqrt(max(1, len(example.hashes))) if recipe.unit_length else 1.0
    margin = variance = 0.0
    for feature, hashed in enumerate(example.hashes):
        prefetch(arrays.weights, _row(arrays, example.hashes[U64(feature + _AHEAD)]))
        shared, pair = arrays.weights[_row(arrays, hashed), group], arrays.pairs[feature]
        shared_gain, own_gain = real(shared.gain), real(example.own_gain[feature])
        pair.value = example.values[feature] * scale if len(example.values) else scale
        pair.shared_share, pair.own_share = shares(recipe, shared_gain, own_gain)
        pair.shared_variance, pair.own_variance = 1 / (1 + shared_gain), 1 / (1 + own_gain)
        mean = pair.shared_share * shared.mean + pair.own_share * example.own_mean[feature]
        margin += mean * pair.value
        variance += combined_variance(pair) * pair.value**2
    log_odds = _log_odds(domain, margin, recipe.phi * variance)
    return Scored(1 / (1 + math.exp(-log_odds)), margin, group, variance, log_odds)


@inline
def _log_odds(domain: Domain, margin: float, demanded: float) -> float:
    """The paper predicts only a sign. This keeps it, and scales by the margin that CW demands."""
    if demanded <= 0:
        return 0.0
    sharpness = _FIRST_SHARPNESS * math.exp(domain.state.log_sharpness)
    confidence = math.copysign(math.log1p(abs(margin) / demanded), margin)
    return _clipped(sharpness * confidence, _MOST_LOG_ODDS)


@inline
def _clipped(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@inline
def explain(
    arrays: Arrays, domain: Domain, example: Example, scored: Scored, parts: Array
) -> float:
    has_groups = arrays.weights.shape[1] > 1
    for feature, hashed in enumerate(example.hashes):
        pair, weight = arrays.pairs[feature], arrays.weights[_row(arrays, hashed), scored.group]
        shared = pair.shared_share * weight.mean * pair.value
        parts[feature, SHARED_PART] = 0 if has_groups else shared
        parts[feature, GROUP_PART] = shared if has_groups else 0
        parts[feature, OWN_PART] = pair.own_share * example.own_mean[feature] * pair.value
    return 0.0


@inline
def learn(
    arrays: Arrays, domain: Domain, example: Example, scored: Scored, label: int, weight: float
) -> tuple[int, bool]:
    """A weight below 1 takes that part of the step. One above 1 asks for more confidence."""
    recipe, part = arrays.recipe[0], min(weight, 1.0)
    domain.state.lessons += 1
    _calibrate(domain, scored, label, part)
    if recipe.learns_groups and domain.known_group < 0:
        _count_mistakes(arrays, domain, example, label, weight)
    margin, phi = label * scored.score, recipe.phi * math.sqrt(max(weight, 1.0))
    if recipe.rule == Rule.BASE:
        alpha = part * line_search(arrays.pairs[: len(example.hashes)], margin, phi)
    else:
        alpha = part * step_size(margin, scored.variance, phi)
    if alpha > 0:
        _update(arrays, example, scored.group, alpha * label, 2 * alpha * phi)
    return choose_group(recipe, domain), alpha > 0 and recipe.has_own


@inline
def _calibrate(domain: Domain, scored: Scored, label: int, weight: float) -> None:
    """One gradient step on the log loss."""
    gradient = _clipped(((label > 0) - scored.probability) * scored.log_odds, 3.0)
    rate = _LEAST_RATE + _FIRST_RATE / math.sqrt(1 + domain.state.lessons)
    moved = domain.state.log_sharpness + rate * weight * gradient
    domain.state.log_sharpness = _clipped(moved, _SHARPNESS_RANGE)


@inline
def _count_mistakes(
    arrays: Arrays, domain: Domain, example: Example, label: int, weight: float
) -> None:
    scores, mistakes = arrays.group_scores, domain.per_group
    for group in range(len(scores)):
        scores[group] = 0
    for feature, hashed in enumerate(example.hashes):
        row, value = _row(arrays, hashed), arrays.pairs[feature].value
        for group in range(len(scores)):
            scores[group] += arrays.weights[row, group].mean * value
    fewest = np.inf
    for group in range(len(scores)):
        mistakes[group] += weight * (label * scores[group] < 0)
        fewest = min(fewest, mistakes[group])
    for group in range(len(scores)):
        mistakes[group] -= fewest  # only the differences count, and float32 stops at 2^24


@inline
def _update(arrays: Arrays, example: Example, group: int, push: float, gain: float) -> None:
    recipe, own_mean, own_gain = arrays.recipe[0], example.own_mean, example.own_gain
    for feature, hashed in enumerate(example.hashes):
        pair, shared = arrays.pairs[feature], arrays.weights[_row(arrays, hashed), group]
        shared_step, shared_rise, own_step, own_rise = distribute(
            recipe, pair, push * pair.value, gain * pair.value**2
        )
        shared.mean = _clipped(shared.mean + shared_step, _LARGEST)
        shared.gain = min(shared.gain + shared_rise, _LARGEST)
        own_mean[feature] = _clipped(own_mean[feature] + own_step, _LARGEST)
        own_gain[feature] = min(own_gain[feature] + own_rise, _LARGEST)


@kernel
def run(arrays: Arrays, tables: Tables, job: Job, position: int) -> int:
    return run_requests(score, explain, learn, arrays, tables, job, position)
