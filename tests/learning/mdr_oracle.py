"""The default learner in plain float64, for fully labelled events and the default groups.

It leaves out what no short, calm stream reaches: ageing, upsets and complaints.
"""

import math
from collections import Counter, defaultdict

import numpy as np
from scipy.special import ndtr

from stream_mdl.learning.mdr.tuning import Tuning

T, GROUPS = Tuning(), 7


def squash(z):
    return 0.5 + 0.5 * z / np.sqrt(1 + z * z)


def correction(z):
    z = min(8, max(-8, z))
    pull = math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / ndtr(z)
    return pull, pull * (pull + z)


def move(mean, gain, x, margin, variance, direction, prior, gain_factor):
    """New means and gains after one step."""
    pull, shrinkage = correction(margin / math.sqrt(1 + variance) - T.wanted_margin)
    if pull < T.least_pull:
        return mean, gain
    mean = mean + direction * pull / math.sqrt(1 + variance) * prior / (1 + gain) * x
    gain = gain + abs(direction) * shrinkage / (1 + variance) * prior * gain_factor * x * x
    return mean, np.minimum(T.most_gain, gain)


class Head:
    def __init__(self, mean, variance, drift):
        self.mean, self.prior, self.drift = np.array(mean), np.array(variance), drift
        self.variance = self.prior.copy()

    def learn(self, inputs, label, total, spread, weight):
        pull, shrinkage = correction(label * total / spread)
        reach = self.variance * inputs / spread
        self.mean += weight * label * pull * reach
        self.variance += weight * (self.drift * self.prior - shrinkage * reach**2)
        self.variance = np.minimum(self.prior, self.variance)


class Account:
    def __init__(self, first_beliefs):
        self.beliefs, self.own = first_beliefs, defaultdict(lambda: (0.0, 0.0))
        self.head = Head(np.zeros(5), T.domain_head_variance, T.domain_head_drift)
        self.evidence, self.vote = np.full(3, 1 / 3), np.zeros(3)
        self.lessons, self.rate = 0, 0.5


class Oracle:
    def __init__(self, bits):
        self.bits, self.accounts, self.repeats = bits, [], Counter()
        self.mean, self.gain = np.zeros((2, 1 << bits, GROUPS))
        self.counts, self.totals = np.zeros((1 << bits, 2)), np.full(2, 100.0)
        self.head = Head(T.head_mean, T.head_variance, T.head_drift)
        self.advantage, self.share, self.is_open = np.zeros((3, GROUPS))

    def account(self, first_beliefs):
        self.accounts.append(Account(first_beliefs))
        return self.accounts[-1]

    @property
    def census(self):
        return sum(account.vote for account in self.accounts)

    def stance(self, account):
        prior = self.census + T.stance_prior + T.least_stance_prior * self.census.sum()
        return prior * account.evidence / (prior @ account.evidence)

    def step(self, account, hashes, label):
        """The probability of the positive label, before this one is learned."""
        rows, words = hashes >> (32 - self.bits), hashes % 2 == 0
        negative, positive = (self.counts[rows] * self.totals.mean() / self.totals).T
        count = negative + positive
        lean = (positive - negative) / (count + T.count_prior)
        x = (1 + T.lean_boost * abs(lean)) / (
            1 + T.common_damping * count / (count + T.common_count)
        )
        x /= math.sqrt(x @ x + T.length_prior)
        own_mean, own_gain = np.array([account.own[word] for word in hashes[words]]).T

        shared, *groups = x @ self.mean[rows]
        groups = np.array([0, *(groups - self.share[1:] @ groups)])
        group, own = account.beliefs @ groups, x[words] @ own_mean
        contrast = lean.sum() / math.sqrt(len(x) + T.contrast_length_prior)
        variances = x**2 @ (1 / (1 + self.gain[rows]))
        variance = T.shared_variance * variances[0]
        variance += T.own_variance * x[words] ** 2 @ (1 / (1 + own_gain))
        discount = 1 / math.sqrt(1 + T.variance_discount * variance)
        agreeing, inverted, _ = self.stance(account)
        upright = np.array([discount * shared, contrast, discount * group])
        inputs = np.r_[upright * (agreeing - inverted) / (agreeing + inverted), discount * own, 1]
        head = self.head.mean + account.head.mean
        total = head @ inputs
        spread = math.sqrt(1 + (self.head.variance + account.head.variance) @ inputs**2)

        repeats = self.repeats[frozenset(hashes)]
        self.repeats[frozenset(hashes)] += 1
        fresh = min(1, T.free_repeats / (1 + repeats))
        novelty = fresh / (1 + T.repeat_damping * repeats)
        disowned = (self.census[2] / (max(1, self.census.sum()) + 2)) ** 4
        trust = max(abs(agreeing - inverted), T.least_trust, disowned)
        by_chance = account.rate if label > 0 else 1 - account.rate
        say = trust * min(1, T.rarity_slope * (1 - by_chance))
        sample = trust * fresh**2 * min(1, T.rarity_slope * 4 * account.rate * (1 - account.rate))
        sign = 1 if agreeing >= inverted else -1
        pull = label * sign * say * max(T.least_repeat_weight, novelty)

        bias = T.bias_credit * head[4] / discount / max(1, self.head.mean[0])
        base = sign * (shared + T.contrast_credit * contrast) + own + bias
        taught = 1 + account.beliefs[1:].argmax()
        margins = label * (base + sign * groups)
        with_group = variance + T.group_variance * variances[taught]
        combined = label * (base + sign * group), variance
        in_group = margins[taught], with_group
        for column, step, size in (
            (0, combined, (pull, T.shared_variance, T.shared_gain)),
            (taught, in_group, (pull * (1 - self.share[taught]), T.group_variance, T.group_gain)),
        ):
            old = self.mean[rows, column], self.gain[rows, column]
            self.mean[rows, column], self.gain[rows, column] = move(*old, x, *step, *size)
        new = move(own_mean, own_gain, x[words], *combined, label, T.own_variance, T.own_gain)
        is_short = combined[0] < T.wanted_margin * math.sqrt(1 + variance)
        for word, mean, gain in zip(hashes[words], *new, strict=True):
            if is_short or account.own[word][1] > 0:
                account.own[word] = mean, gain
        surprise = min(1, T.surprise_slope * ndtr(-label * total / spread))
        self.count(rows, label * sign, say * novelty * (1 + T.surprise_share * (surprise - 1)))

        self.choose_group(account, margins / math.sqrt(1 + with_group))
        with_and_without = np.array([total, total - head[2] * inputs[2]])
        self.credit(taught, np.diff(squash(-label * with_and_without / spread) ** 2)[0], sample)
        verdicts = np.cumsum(self.head.mean[:3] * upright)[[1, 1, 2]] * (1, -1, sign)
        likely = ndtr(label * (head[4] + verdicts) / spread) + T.label_noise
        helped = likely[2] / likely[0 if sign > 0 else 1]
        by_chance *= 1 + T.chance_bonus * 4 * account.rate * (1 - account.rate)
        self.vote(account, label, np.r_[likely[:2] * helped, by_chance + T.label_noise])
        self.head.learn(inputs, label, total, spread, sample)
        account.head.learn(inputs, label, total, spread, 1)
        return ndtr(total / spread)

    def count(self, rows, label, amount):
        self.counts[rows] *= 1 - amount / T.most_count
        self.counts[rows, int(label > 0)] += amount
        self.totals[int(label > 0)] += amount * len(rows)

    def choose_group(self, account, z):
        attraction = 1 + T.group_attraction * self.share * self.is_open
        beliefs = account.beliefs * squash(T.group_sharpness * z) * attraction
        account.beliefs = beliefs / beliefs.sum() * (1 - T.group_switch) + T.group_switch / GROUPS

    def credit(self, taught, saved, weight):
        rate = weight / T.group_memory
        self.share += rate * ((np.arange(GROUPS) == taught) - self.share)
        self.advantage[taught] += rate * (saved - self.advantage[taught])
        needed = T.opening_advantage / (1 + self.is_open[taught])
        self.is_open[taught] = self.advantage[taught] > needed

    def vote(self, account, label, likelihoods):
        revised = account.evidence * likelihoods / (account.evidence @ likelihoods)
        account.evidence = revised * (1 - 3 * T.stance_switch) + T.stance_switch
        account.lessons += 1
        account.rate += ((label > 0) - account.rate) / min(100, account.lessons + 2)
        account.vote = self.stance(account) * min(1, account.lessons / T.labels_for_a_vote)
