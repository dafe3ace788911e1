"""Penalised logistic regression on a sparse matrix.

A model is a vector with a weight for each column, and then a bias.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from stream_mdl.compiled import Array, inline, kernel

PENALTY = 0.005  # of the squared weights, for rows of unit length

_TOLERANCE = 1e-5  # of the objective
_MOST_ROUNDS = 15
_USUAL_CURVATURE = 1e-3  # of a document's loss; most documents end far from the boundary


class Sample(NamedTuple):
    matrix: Any  # a CSR array, with a row for each document
    labels: Array  # 1 or -1; 0 without a label
    weights: Array

    def take(self, rows: Array) -> "Sample":
        return Sample(self.matrix[rows], self.labels[rows], self.weights[rows])

    def labelled(self) -> "Sample":
        return self if self.labels.all() else self.take(np.flatnonzero(self.labels))


class _Rows(NamedTuple):
    """A sample's CSR arrays and labels, for compiled code."""

    starts: Array
    columns: Array
    values: Array
    labels: Array


def stack(*samples: Sample) -> Sample:
    matrices, labels, weights = zip(*samples, strict=True)
    return Sample(sparse.vstack(matrices, "csr"), np.concatenate(labels), np.concatenate(weights))


def scores(matrix: Any, model: Array) -> Array:
    """The log odds of the positive label."""
    log_odds: Array = matrix @ model[:-1] + model[-1]
    return log_odds


def log_loss(log_odds: Array, sample: Sample) -> tuple[float, Array]:
    """The log loss, and its gradient by the log odds."""
    margins = sample.labels * log_odds
    gradient = -sample.weights * sample.labels * special.expit(-margins)
    return -float(sample.weights @ special.log_expit(margins)), gradient


def documents_with(matrix: Any) -> Array:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def logistic(sample: Sample, group: Array | None = None, penalty: float = PENALTY) -> Array:
    """Penalised logistic regression on the columns that `group` marks.

    It is solved without the columns that occur once: all those of one document act as one.
    """
    counts = documents_with(sample.matrix) * (1 if group is None else group)
    common, lone = sample.matrix[:, counts > 1], sample.matrix[:, counts == 1]
    lengths = np.sqrt(lone.power(2).sum(1))
    # Blocks that are all CSR are joined without a conversion.
    blocks = common, sparse.diags_array(lengths), np.ones((len(lengths), 1))
    matrix = sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")
    solution = _minimise(Sample(matrix, sample.labels, sample.weights), penalty)
    model = np.zeros(len(counts) + 1)
    model[np.append(counts > 1, False)] = solution[: common.shape[1]]
    per_document = solution[common.shape[1] : -1] / np.where(lengths > 0, lengths, 1)
    model[np.append(counts == 1, False)] = lone.T @ per_document
    model[-1] = solution[-1]
    return model


def _minimise(sample: Sample, penalty: float) -> Array:
    """Sweeps settle in a few rounds where features outnumber documents, as with text.

    There Newton's method needs ever more steps as the sample grows. It is quick elsewhere.
    """
    matrix, count = sample.matrix, len(sample.labels)
    rows = _Rows(matrix.indptr, matrix.indices, matrix.data, sample.labels.astype(np.float64))
    reaches, lengths = sample.weights / penalty, matrix.power(2).sum(1)
    model, duals, chance = np.zeros(matrix.shape[1]), np.zeros(count), np.random.default_rng(0)
    for _ in range(_MOST_ROUNDS):
        gap, loss = _sweep(rows, reaches, lengths, chance.permutation(count), duals, model)
        if gap < _TOLERANCE * (loss + float(model @ model) / 2):
            return model
        close = np.flatnonzero(duals > duals.mean() / 2)  # to the boundary; the rest hardly move
        for _ in range(2):
            _sweep(rows, reaches, lengths, chance.permutation(close), duals, model)
    return _newton(sample, penalty, model)


@kernel
def _sweep(
    rows: _Rows, reaches: Array, lengths: Array, order: Array, duals: Array, model: Array
) -> tuple[float, float]:
    """Dual coordinate ascent. A row's dual is the probability of its wrong label, once settled.

    Returns the duality gap and the loss that it met on its way, both over the penalty.
    """
    gap = loss = 0.0
    for row in order:
        first, end = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
        margin = 0.0
        for at in range(first, end):
            margin += model[np.uint64(rows.columns[at])] * rows.values[at]
        margin *= rows.labels[row]
        old = duals[row]
        row_loss = max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))
        loss += reaches[row] * row_loss
        gap += reaches[row] * (row_loss + old * margin - _entropy(old))
        duals[row] = _best_dual(margin, old, reaches[row] * lengths[row])
        step = (duals[row] - old) * reaches[row] * rows.labels[row]
        for at in range(first, end):
            model[np.uint64(rows.columns[at])] += step * rows.values[at]
    return gap, loss


@inline
def _entropy(p: float) -> float:
    return -p * math.log(p) - (1 - p) * math.log1p(-p) if 0 < p < 1 else 0.0


@inline
def _best_dual(margin: float, old: float, stiffness: float) -> float:
    """Solves for the margin after the step. From 0, Newton's method cannot overshoot it."""
    after, dual = 0.0, 0.5
    for _ in range(100):
        step = (margin + stiffness * (dual - old) - after) / (1 + stiffness * dual * (1 - dual))
        after += step
        dual = 1 / (1 + math.exp(after))
        if abs(step) < 1e-3:
            break
    return dual


def _newton(sample: Sample, penalty: float, start: Array) -> Array:
    matrix, transposed = sample.matrix, sample.matrix.T
    # Unscaled, a frequent column's curvature grows with the sample, and the steps with it.
    scales = (penalty + _USUAL_CURVATURE * (transposed.power(2) @ sample.weights)) ** -0.5
    curvature, last = np.zeros(len(sample.labels)), math.inf

    def objective(scaled: Array) -> tuple[float, Array]:
        model = scaled * scales
        log_odds = matrix @ model
        loss, gradient = log_loss(log_odds, sample)
        # Newton-CG asks for curvature only at the point that its line search tried last.
        curvature[:] = sample.weights * special.expit(log_odds) * special.expit(-log_odds)
        slope = (transposed @ gradient + penalty * model) * scales
        return loss + penalty * float(model @ model) / 2, slope

    def curve(_: Array, scaled: Array) -> Any:
        direction = scaled * scales
        return (transposed @ (curvature * (matrix @ direction)) + penalty * direction) * scales

    def stop_once_settled(intermediate_result: Any) -> None:
        """SciPy's own bound, on the size of a step, means less or more by the columns' number."""
        nonlocal last
        if last - intermediate_result.fun < _TOLERANCE * intermediate_result.fun:
            raise StopIteration
        last = intermediate_result.fun

    options: Any = {"hessp": curve, "callback": stop_once_settled, "options": {"xtol": 0}}
    solved = optimize.minimize(objective, start / scales, method="Newton-CG", jac=True, **options)
    model: Array = solved.x * scales
    return model
