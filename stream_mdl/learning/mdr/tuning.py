"""The default learner's constants. One set serves all data."""

from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, record_type


class Tuning(NamedTuple):
    """The kernels read these at run time, so that a benchmark can switch each part off."""

    # Feature values
    lean_boost: float = 11.0  # a feature of one class only is this much larger than a neutral one
    common_damping: float = 2.3  # and a very common one this much smaller
    common_count: float = 500.0
    count_prior: float = 0.9
    most_count: float = 1000.0
    length_prior: float = 19.0
    contrast_length_prior: float = 4.8

    # Weights. A gain factor above 1 makes up for the covariances that are left out.
    shared_variance: float = 1.5
    group_variance: float = 12.0
    own_variance: float = 4.5
    shared_gain: float = 1.1
    group_gain: float = 1.1
    own_gain: float = 6.0
    most_gain: float = 5.0
    wanted_margin: float = 1.1  # in standard deviations, like CW's phi
    least_pull: float = 0.28  # smaller steps are skipped, which saves time
    contrast_credit: float = 1.3  # the contrast is part of the margin that a step must meet
    bias_credit: float = 0.75  # below 1, or the weights and the bias could chase each other
    variance_discount: float = 0.7

    # How much a label counts
    surprise_share: float = 0.89  # of its class count; the rest is counted however expected it was
    surprise_slope: float = 14.0
    rarity_slope: float = 6.0
    repeat_damping: float = 0.79
    free_repeats: float = 5.0
    least_repeat_weight: float = 0.05

    # Forgetting
    upset_from: float = 0.04  # a rise in the mean squared error
    upset_rate: float = 0.3
    upset_shrinkage: float = 0.55  # of a mean, in proportion to the precision that it loses
    upset_head_drift: float = 0.002
    ageing_period: float = 2**17  # labels

    # The head. Inputs: shared margin, contrast, group margin, own margin, 1.
    head_mean: tuple[float, ...] = (1.0, 0.68, 0.6, 1.0, 0.0)
    head_variance: tuple[float, ...] = (0.2, 0.012, 0.08, 0.1, 0.04)
    domain_head_variance: tuple[float, ...] = (0.035, 0.009, 0.05, 0.015, 0.28)
    head_drift: float = 4e-05
    domain_head_drift: float = 0.00037

    # Stances: agreeing, inverted, uninformative.
    stance_prior: tuple[float, ...] = (3.8, 0.2, 0.25)  # as a number of domains
    least_stance_prior: float = 0.002
    stance_switch: float = 0.0003
    label_noise: float = 0.0054
    least_trust: float = 0.02
    chance_bonus: float = 0.025
    labels_for_a_vote: float = 10.0

    # Groups
    group_sharpness: float = 2.4
    group_switch: float = 1e-08
    group_attraction: float = 0.08
    opening_advantage: float = 0.01
    group_memory: float = 500.0

    def as_array(self) -> Array:
        fields = {
            name: np.dtype((np.float64, np.shape(value))) for name, value in self._asdict().items()
        }
        return np.array([tuple(self)], record_type(**fields))
