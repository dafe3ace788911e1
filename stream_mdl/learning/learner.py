"""What a learner is given, and what it must provide.

A learner has three compiled functions, which `loop.run_requests` calls with its `arrays`:

    score(arrays, domain, example)    a named tuple with `probability`, `score` and `group`;
                                      it changes nothing but scratch space
    explain(arrays, domain, example, scored, parts)
                                      fill a row of parts for each feature, and return the bias;
                                      together they add up to the score
    learn(arrays, domain, example, scored, label, weight)
                                      return the domain's next group, and whether the
                                      example's own weights were changed
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from stream_mdl.compiled import Array, Record
from stream_mdl.learning.mixing import Blend
from stream_mdl.settings import ModelSettings


class Domain(NamedTuple):
    identity: int  # a hash of the name, right even for a domain that has no state yet
    known_group: int  # the group that the user chose, which it must score with and keep; else -1
    common: Record  # of `domains.COMMON`; learners only read it
    state: Record  # the learner's own fields
    per_group: Array  # float32 values whose number depends on the settings


class Example(NamedTuple):
    """An event's distinct features, and the domain's own weights for the first of them.

    Each array may be overrun. What follows the hashes is mostly the next event's, to be prefetched.
    """

    hashes: Array  # uint32
    values: Array  # float32; empty where all are 1
    own_mean: Array  # float32; 0 for a feature that the domain has not learned
    own_gain: Array  # float32 precision gained over the prior; stored only where it is above 0
    served: int = 0  # the answer that a late label grades; 0 for any other label
    undisputed: bool = False  # the label is only the prediction that was served


class Learner(Protocol):
    counts: bool  # whether it takes counts of features, or their presence
    owns_phrases: bool  # whether phrases have own weights; if so, every feature has
    blank_state: Array  # one record: the state of a new domain
    blank_per_group: Array

    def __init__(self, settings: ModelSettings) -> None:
        """`settings.hash_bits` is set."""

    @property
    def arrays(self) -> Any:
        """The named tuple that its compiled functions work on."""

    @property
    def shared(self) -> Mapping[str, Array]:
        """Those of its arrays that belong in a snapshot."""

    @property
    def blends(self) -> Mapping[str, Blend]:
        """Those of `shared` that several workers mix, and how."""

    @property
    def run(self) -> Callable[..., int]:
        """A kernel that calls `loop.run_requests`."""

    @staticmethod
    def row_bytes(settings: ModelSettings) -> int:
        """The size of one row of the shared table."""

    def agreement(self, state: Array, per_group: Array, group: Array) -> Array:
        """How far each domain agrees with the population, from -1 to 1. NaN if not known."""
