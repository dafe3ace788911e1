"""The learners of the MDR paper: `mdr-paper`, `single`, `separate` and `feature-splitting`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stream_mdl.compiled import Array, aligned_zeros
from stream_mdl.learning.mixing import Blend
from stream_mdl.learning.paper.equations import PAIR
from stream_mdl.learning.paper.kernel import STATE, WEIGHT, Arrays, run
from stream_mdl.learning.paper.recipe import recipe_for, shared_classifiers, takes_counts
from stream_mdl.settings import ModelSettings
from stream_mdl.work import MAX_EVENT_FEATURES


class Paper:
    owns_phrases = True

    def __init__(self, settings: ModelSettings) -> None:
        assert settings.hash_bits
        groups, recipe = shared_classifiers(settings), recipe_for(settings)
        rows = 1 << settings.hash_bits if recipe["has_shared"][0] else 1
        self.counts = takes_counts(settings)
        self.arrays: Any = Arrays(
            aligned_zeros((rows, groups), WEIGHT),
            recipe,
            np.zeros(MAX_EVENT_FEATURES, PAIR),
            np.zeros(groups),
        )
        self.shared: Mapping[str, Array] = {"weights": self.arrays.weights}
        pairs = [(2 * group, 2 * group + 1) for group in range(groups)]
        self.blends: Mapping[str, Blend] = {"weights": Blend(weights=pairs)}
        self.blank_state = np.zeros(1, STATE)
        self.blank_per_group = np.zeros(groups, np.float32)  # mistakes, less the fewest
        self.run: Callable[..., int] = run

    @staticmethod
    def row_bytes(settings: ModelSettings) -> int:
        return WEIGHT.itemsize * shared_classifiers(settings)

    def agreement(self, state: Array, per_group: Array, group: Array) -> Array:
        return np.full(len(state), np.nan)
