"""FEAD and its baselines, on sparse matrices.

Samdani and Yih, "Domain adaptation with ensemble of feature groups", IJCAI 2011.
"""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, sparse, special

from stream_mdl.compiled import Array
from stream_mdl.learning.logistic import (
    PENALTY,
    Sample,
    documents_with,
    log_loss,
    logistic,
    scores,
    stack,
)

EVENNESS = 30.0  # the pull on the groups' weights towards their mean; the poster has none
FREQUENT_FEATURES = 600
FREQUENT_SHARE = 0.002  # of the target's documents


def ensemble_weights(models: Sequence[Array], target: Sample, evenness: float = EVENNESS) -> Array:
    """Line 5 of the algorithm: the non-negative mixture with the least log loss on the target.

    A faint penalty keeps the weights finite where the target's few labels can all be met.
    """
    votes = np.column_stack([scores(target.matrix, model) for model in models])

    def objective(alpha: Array) -> tuple[float, Array]:
        loss, gradient = log_loss(votes @ alpha, target)
        pull = PENALTY * alpha + evenness * (alpha - alpha.mean())
        return loss + float(alpha @ pull) / 2, votes.T @ gradient + pull

    start, bounds = np.full(len(models), 1 / len(models)), [(0, None)] * len(models)
    return optimize.minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds).x


def fead(
    source: Sample,
    target: Sample,
    groups: Sequence[Array],
    penalty: float = PENALTY,
    evenness: float = EVENNESS,
) -> tuple[Array, Array]:
    """The poster's algorithm. Returns the model, and the weight of each group."""
    local = [logistic(source, group, penalty) for group in groups]
    alpha = ensemble_weights(local, target, evenness)
    both, model = stack(source, target), np.zeros(source.matrix.shape[1] + 1)
    for weight, group in zip(alpha, groups, strict=True):
        if weight > 0:
            model += weight * logistic(both, group, penalty)
    return model, alpha


def frequent(source: Sample, target: Sample) -> Array:
    """Of the columns that are common in the target, those that say most of the source's labels."""
    least = max(2, FREQUENT_SHARE * len(target.labels))
    candidates = np.flatnonzero(documents_with(target.matrix) >= least)
    present = source.matrix[:, candidates] != 0
    classes = np.array([source.labels < 0, source.labels > 0]) * source.weights
    with_feature = classes @ present
    joint = np.array([with_feature, classes.sum(1, keepdims=True) - with_feature]).clip(0)
    joint /= classes.sum()
    apart = joint.sum(0, keepdims=True) * joint.sum(1, keepdims=True)
    information = special.rel_entr(joint, apart).sum((0, 1))
    group = np.zeros(source.matrix.shape[1], bool)
    group[candidates[np.argsort(-information, kind="stable")[:FREQUENT_FEATURES]]] = True
    return group


def pooled(source: Sample, target: Sample, penalty: float = PENALTY) -> Array:
    return logistic(stack(source, target), penalty=penalty)


def easy_adapt(source: Sample, target: Sample, penalty: float = PENALTY) -> Array:
    """Daumé (2007): each feature has a shared copy, and one for each of the two domains."""
    both = stack(source, target)
    copies = sparse.block_array(
        [[source.matrix, source.matrix, None], [target.matrix, None, target.matrix]], format="csr"
    )
    model = logistic(both._replace(matrix=copies), penalty=penalty)
    shared, _, of_target = model[:-1].reshape(3, -1)
    return np.append(shared + of_target, model[-1])
