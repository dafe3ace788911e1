"""Score, explain and learn one event. docs/learner.md describes the whole."""

import math
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, inline, signed
from stream_mdl.learning.learner import Domain, Example
from stream_mdl.learning.mdr import groups, head, trust, weights
from stream_mdl.learning.mdr.probit import correction, normal_cdf, rough_cdf, squash
from stream_mdl.learning.mdr.state import (
    AGREEING,
    BIAS,
    CONTRAST,
    GROUP,
    INVERTED,
    MAIN,
    MEAN,
    OWN,
    SHARED,
    Arrays,
)
from stream_mdl.work import GROUP_PART, OWN_PART, SHARED_PART


class Scored(NamedTuple):
    probability: float
    score: float  # in standard deviations
    group: int
    margins: weights.Margins
    group_margin: float
    rivals: int
    taught: int
    agreement: float  # with the shared weights, from -1 to 1
    sign: float  # the same, supposing that the domain is informative
    discount: float  # of the margins, for their variance
    inputs: head.Inputs
    spread: float
    fingerprint: np.uint32


class Weights(NamedTuple):
    """How much one label counts."""

    own: float
    shared: float
    counts: float
    sample: float  # as evidence of how well the domain is predicted
    population_sample: float
    upset: float


@inline
def score(arrays: Arrays, domain: Domain, example: Example) -> Scored:
    fingerprint = trust.find_text(arrays, example)
    rivals = groups.load_beliefs(arrays, domain)
    taught = groups.favourite(arrays, domain, rivals)
    margins = weights.combine(arrays, example, taught, rivals)
    groups.centre(arrays, rivals)
    group_margin = groups.expected_margin(arrays, rivals)

    stance = trust.stance_of(arrays, domain.state)
    agreement = stance[AGREEING] - stance[INVERTED]
    sign = agreement / (stance[AGREEING] + stance[INVERTED])
    discount = 1 / math.sqrt(1 + arrays.tuning[0].variance_discount * margins.variance)
    inputs = (
        sign * discount * margins.shared,
        sign * margins.contrast,
        sign * discount * group_margin,
        discount * margins.own,
        1.0,
    )
    total, spread = head.weigh(arrays, domain.state, inputs)
    return Scored(
        normal_cdf(total / spread),
        total / spread,
        _group_of(arrays, domain, taught),
        margins,
        group_margin,
        rivals,
        taught,
        agreement,
        sign,
        discount,
        inputs,
        spread,
        fingerprint,
    )


@inline
def _group_of(arrays: Arrays, domain: Domain, favourite: int) -> int:
    if domain.known_group >= 0:
        return signed(domain.known_group)
    if trust.is_contrary(arrays, domain.state):
        return signed(arrays.layout[0].contrary_group)
    return favourite if groups.belongs(arrays, favourite) else MAIN


@inline
def explain(
    arrays: Arrays, domain: Domain, example: Example, scored: Scored, parts: Array
) -> float:
    state, margins = domain.state, scored.margins
    unit = scored.discount * margins.scale / scored.spread
    per_shared = head.coefficient(arrays, state, SHARED) * scored.sign * unit
    per_group = head.coefficient(arrays, state, GROUP) * scored.sign * unit
    per_own = head.coefficient(arrays, state, OWN) * unit
    per_lean = head.coefficient(arrays, state, CONTRAST) * scored.sign / scored.spread
    for feature in range(len(example.hashes)):
        row, value = arrays.scratch.rows[feature], arrays.scratch.values[feature]
        lean = arrays.scratch.leans[feature] * margins.contrast_scale
        shared, group = arrays.cells[row + MEAN], groups.expected_weight(arrays, row, scored.rivals)
        own = example.own_mean[feature] if feature < len(example.own_mean) else 0.0
        parts[feature, SHARED_PART] = per_shared * shared * value + per_lean * lean
        parts[feature, GROUP_PART] = per_group * group * value
        parts[feature, OWN_PART] = per_own * own * value
    return head.coefficient(arrays, state, BIAS) / scored.spread


@inline
def learn(
    arrays: Arrays, domain: Domain, example: Example, scored: Scored, label: int, weight: float
) -> tuple[int, bool]:
    counted = _weigh_label(arrays, domain, example, scored, label, weight)
    own_changed = _learn_weights(arrays, domain, example, scored, label, counted)
    if counted.upset > 0:
        upset = counted.upset * min(1.0, counted.counts)
        weights.unsettle(arrays, len(example.hashes), scored.taught, upset)
    _learn_stance(arrays, domain, scored, label, counted)
    _learn_head(arrays, domain, scored, label, counted)
    trust.count_label(domain.state, label, min(1.0, weight))
    trust.cast_vote(arrays, domain.state)
    weights.age(arrays)
    favourite = groups.favourite(arrays, domain, scored.rivals)
    return _group_of(arrays, domain, favourite), own_changed


@inline
def _probability_of(label: int, positive: float) -> float:
    return positive if label > 0 else 1 - positive


@inline
def _weigh_label(
    arrays: Arrays, domain: Domain, example: Example, scored: Scored, label: int, weight: float
) -> Weights:
    tuning, rate = arrays.tuning[0], domain.state.positive_rate
    # A step already meets its margin, so many times that step would overshoot.
    own = weight if weight <= 1 else 1 + math.log(weight) / 2
    contradicts = label != example.served if example.served else label * scored.score <= 0
    fair = 0.0 if example.undisputed else trust.fairness(arrays, domain, contradicts)
    if fair < 1:
        is_complaint = contradicts and not example.undisputed
        own *= fair + (1 - fair) * trust.complaint_balance(arrays, label, is_complaint)
    sample = min(1.0, weight) * fair
    repeats = trust.count_repeat(arrays, scored.fingerprint)
    fresh = min(1.0, tuning.free_repeats / (1 + repeats))
    upset = trust.upset(arrays)
    believed = max(tuning.least_trust, upset, trust.disowned(arrays, 2.0), abs(scored.agreement))
    rarity = min(1.0, tuning.rarity_slope * (1 - _probability_of(label, rate)))
    variety = min(1.0, tuning.rarity_slope * 4 * rate * (1 - rate))
    novelty = fresh / (1 + tuning.repeat_damping * repeats)
    # Weights learn only from mistakes, so they may go on learning a text that was labelled wrongly.
    hearing = tuning.least_repeat_weight * (repeats < trust.MOST_REPEATS)
    shared = own * believed * rarity * max(hearing, novelty)
    counts = own * believed * rarity * novelty
    typical = sample * fresh * fresh * variety
    trust.track_loss(arrays, _probability_of(-label, scored.probability) ** 2, believed, typical)
    return Weights(own, shared, counts, sample, typical * believed, upset)


@inline
def _learn_weights(
    arrays: Arrays, domain: Domain, example: Example, scored: Scored, label: int, counted: Weights
) -> bool:
    """MDR's update: one step on the combined margin, shared out by variance."""
    tuning, margins, features = arrays.tuning[0], scored.margins, len(example.hashes)
    # What an inverted domain says is learned the right way up.
    sign = 1.0 if scored.agreement >= 0 else -1.0
    unit = scored.discount * max(1.0, arrays.population[0].head_mean[SHARED])
    bias = tuning.bias_credit * head.coefficient(arrays, domain.state, BIAS) / unit
    base = sign * (margins.shared + tuning.contrast_credit * margins.contrast) + margins.own + bias
    _learn_group(arrays, domain, features, scored, (label * base, label * sign), counted)
    _credit_group(arrays, domain, scored, label, counted)

    combined = label * (base + sign * scored.group_margin)
    step = weights.step_size(combined, margins.variance, tuning)
    if step.mean:
        pull, scale = label * sign * counted.shared, margins.scale
        shared = weights.scaled(step, pull, scale, tuning.shared_variance, tuning.shared_gain)
        weights.update_column(arrays, features, MAIN, shared)
        own = weights.scaled(step, label * counted.own, scale, tuning.own_variance, tuning.own_gain)
        weights.update_own(arrays, example, own)

    surprise = min(1.0, tuning.surprise_slope * (1 - _probability_of(label, scored.probability)))
    amount = counted.counts * (1 + tuning.surprise_share * (surprise - 1))
    weights.count_class(arrays, features, label * sign, amount)
    return step.mean > 0


@inline
def _learn_group(
    arrays: Arrays,
    domain: Domain,
    features: int,
    scored: Scored,
    line: tuple[float, float],
    counted: Weights,
) -> None:
    """`line` is the label's margin without any group, and the sign that a group's margin gets."""
    tuning, scale, (base, side) = arrays.tuning[0], scored.margins.scale, line
    taught, variance = scored.taught, scored.margins.variance
    if taught != MAIN:
        variance += scored.margins.group_variance
        margin = base + side * arrays.scratch.group_margins[taught]
        step = weights.step_size(margin, variance, tuning)
        if step.mean:
            # A group that everyone belongs to must not take over from the shared weights.
            pull = side * counted.shared * (1 - arrays.groups[taught].share)
            step = weights.scaled(step, pull, scale, tuning.group_variance, tuning.group_gain)
            weights.update_column(arrays, features, taught, step)
    unit = 1 / math.sqrt(1 + variance)
    groups.revise_beliefs(arrays, domain, scored.rivals, (base * unit, side * unit), counted.sample)


@inline
def _credit_group(
    arrays: Arrays, domain: Domain, scored: Scored, label: int, counted: Weights
) -> None:
    part = head.coefficient(arrays, domain.state, GROUP) * scored.inputs[GROUP] / scored.spread
    saved = squash(label * (part - scored.score)) ** 2 - squash(-label * scored.score) ** 2
    groups.credit(arrays, scored.taught, scored.rivals, saved, counted.population_sample)


@inline
def _learn_stance(
    arrays: Arrays, domain: Domain, scored: Scored, label: int, counted: Weights
) -> None:
    """Only shared weights tell agreeing from inverted: own or group weights can learn either.

    A group does help to tell both from uninformative.
    """
    shared, margins = arrays.population[0].head_mean, scored.margins
    unit, noise = label / scored.spread, arrays.tuning[0].label_noise
    bias = head.coefficient(arrays, domain.state, BIAS)
    verdict = (
        shared[SHARED] * scored.discount * margins.shared + shared[CONTRAST] * margins.contrast
    )
    agreeing = rough_cdf(unit * (bias + verdict)) + noise
    inverted = rough_cdf(unit * (bias - verdict)) + noise
    verdict += shared[GROUP] * scored.discount * scored.group_margin
    sign, alone = (1.0, agreeing) if scored.agreement >= 0 else (-1.0, inverted)
    helped = (rough_cdf(unit * (bias + sign * verdict)) + noise) / alone
    # Without the bonus, a domain could stay trusted for good on a model that knows nothing.
    rate = float(domain.state.positive_rate)
    bonus = 1 + arrays.tuning[0].chance_bonus * 4 * rate * (1 - rate)
    by_chance = bonus * _probability_of(label, rate) + noise
    likelihoods = agreeing * helped, inverted * helped, by_chance
    trust.revise_stance(arrays, domain.state, likelihoods, counted.sample)


@inline
def _learn_head(
    arrays: Arrays, domain: Domain, scored: Scored, label: int, counted: Weights
) -> None:
    tuning, inputs = arrays.tuning[0], scored.inputs
    pull, shrinkage = correction(label * scored.score)
    pull, shrinkage = label * pull / scored.spread, shrinkage / scored.spread**2
    weight = counted.population_sample
    step = weight * pull, weight * shrinkage
    drift = weight * max(tuning.head_drift, tuning.upset_head_drift * counted.upset)
    head.update(arrays.population[0], inputs, step, tuning.head_variance, drift)
    weight = counted.sample
    step, drift = (weight * pull, weight * shrinkage), weight * tuning.domain_head_drift
    head.update(domain.state, inputs, step, tuning.domain_head_variance, drift)
