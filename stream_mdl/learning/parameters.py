"""All that a model has learned, held within a memory budget."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from stream_mdl.compiled import Array
from stream_mdl.errors import Refused
from stream_mdl.learning import own
from stream_mdl.learning.catalogue import learner_class
from stream_mdl.learning.domains import Domains
from stream_mdl.learning.learner import Example, Learner
from stream_mdl.learning.loop import CONTROL, RULES, Job, Tables
from stream_mdl.learning.spare import Spare
from stream_mdl.learning.waiting import Waiting
from stream_mdl.settings import ModelSettings, Policy
from stream_mdl.work import MAX_EVENT_FEATURES, OVERRUN, PHRASE_BIT

# The live tables take this share of the budget, so that a snapshot's copy of them fits in 1.5x.
_LIVE_SHARE = 0.7
_USUAL_HASH_BITS = 20
_GROWTH_BYTES = 8 << 20  # what a large model may gain before it is copied

Arrays = Mapping[str, Array]


class Usage(NamedTuple):
    """Sizes are current. Evictions count from when the model was loaded."""

    domains: int
    own_weights: int
    waiting_events: int
    shared_bytes: int
    domain_bytes: int
    own_bytes: int
    waiting_bytes: int
    evicted_domains: int
    evicted_weights: int


class Parameters:
    def __init__(self, settings: ModelSettings, policy: Policy) -> None:
        live = int(policy.memory_bytes * _LIVE_SHARE)
        row_bytes = learner_class(settings).row_bytes(settings)
        bits = settings.hash_bits or min(
            _USUAL_HASH_BITS, (live // 3 // row_bytes).bit_length() - 1
        )
        free = live - (row_bytes << bits)
        if free < live // 10:
            raise Refused(
                f"a shared table with hash-bits = {bits} needs memory of at least "
                f"{(row_bytes << bits) / _LIVE_SHARE / 0.9 / 2**20 + 1:.0f}MiB"
            )
        self.settings = msgspec.structs.replace(settings, hash_bits=bits)
        self.learner = learner_class(settings)(self.settings)
        waiting_bytes = int(free * policy.waiting_share)
        own_bytes = (free - waiting_bytes) // 2 if settings.own_weights else 0
        self.domains = Domains(
            self.learner.blank_state, self.learner.blank_per_group, free - waiting_bytes - own_bytes
        )
        self.own = own.OwnWeights(own_bytes)
        self.waiting = Waiting(waiting_bytes)
        self.control = np.zeros(1, CONTROL)
        self._evicted_domains = 0
        self._spare = Spare()
        room = MAX_EVENT_FEATURES + OVERRUN
        values, own_mean, own_gain = np.zeros((3, room), np.float32)
        scratch = Example(np.zeros(room, np.uint32), values, own_mean, own_gain)
        self._fixed = {
            only_predict: (
                self.control,
                _rules(settings, policy, self.learner, only_predict),
                scratch,
            )
            for only_predict in (False, True)
        }

    def tables(self, only_predict: bool) -> Tables:
        """Good until a table grows or evicts."""
        arrays = self.domains.arrays, self.own.arrays, self.waiting.arrays
        return tuple.__new__(Tables, arrays + self._fixed[only_predict])

    def run(self, job: Job, *, only_predict: bool) -> None:
        position = 0
        while True:
            tables = self.tables(only_predict)
            position = self.learner.run(self.learner.arrays, tables, job, position)
            if position == len(job.outcomes):
                return
            self._make_room()

    def usage(self) -> Usage:
        return Usage(
            int(self.domains.living.sum()),
            self.own.count,
            self.waiting.count,
            sum(array.nbytes for array in self.learner.shared.values()),
            self.domains.nbytes,
            self.own.arrays.entries.nbytes,
            self.waiting.nbytes,
            self._evicted_domains,
            self.own.evicted,
        )

    def keep(self, kept: Array) -> Array:
        """Drop every domain but those marked, and all that it owns. Returns as `Domains.keep`."""
        new_rows = self.domains.keep(kept & self.domains.living)
        self.own.renumber(new_rows)
        self.waiting.renumber(new_rows)
        return new_rows

    def prepare_export(self, usage: Usage) -> None:
        """Make the next `export` quick. Any thread may call this while the model learns."""
        tables = usage.shared_bytes, usage.domain_bytes, usage.own_bytes, usage.waiting_bytes
        self._spare = Spare(sum(tables) + _GROWTH_BYTES * (sum(tables) > 10 * _GROWTH_BYTES))

    def export(self) -> dict[str, Array]:
        """A copy that holds nothing of any forgotten domain."""
        living = self.domains.living
        live = {
            "control": self.control,
            "own": self.own.arrays.entries,
            "own_room": np.array([self.own.most_buckets]),
            **_named("shared", self.learner.shared),
            **_named("domains", self.domains.export()),
        }
        spare, self._spare = self._spare, Spare()
        copy = {name: spare.copy(array) for name, array in live.items()}
        if not living[1:].all():
            own.scrub(copy["own"], living)
        return copy | _named("waiting", self.waiting.export(living, spare))

    def restore_shared(self, stored: Arrays) -> None:
        for name, array in self.learner.shared.items():
            array[...] = stored[f"shared/{name}"]
        self.control[...] = stored["control"]

    def restore_domains(self, stored: Arrays) -> int:
        """Take all domains exactly as exported, when there are none yet.

        Returns how many waiting events found no room, as may happen with less memory.
        """
        new_rows = self.domains.adopt(_part("domains", stored))
        if stored["own_room"][0] == self.own.most_buckets:
            self.own.adopt(stored["own"])
        else:
            self.own.absorb(stored["own"], new_rows * self.domains.living, self.domains.living)
        pushed_out = self.waiting.adopt(_part("waiting", stored))
        if self.domains.nbytes > self.domains.budget:
            self._evict()
        return pushed_out

    def absorb_domains(self, stored: Arrays, partitions: Collection[int]) -> int:
        """Add the exported domains of these partitions. Returns as `restore_domains` does."""
        common, first = stored["domains/common"], self.domains.rows
        taken = np.isin(common["partition"], list(partitions)) & (common["name_length"] > 0)
        new_rows = self.domains.absorb(_part("domains", stored), taken)
        # They have been idle for as long as they were, but on this model's clock.
        shift = self.control["requests"][0] - stored["control"]["requests"][0]
        self.domains.common["last_seen"][first:] += shift
        if self.domains.nbytes > self.domains.budget:
            new_rows = self._evict()[new_rows]
        self.own.absorb(stored["own"], new_rows, self.domains.living)
        pushed_out = self.waiting.absorb(_part("waiting", stored), new_rows, self.domains.living)
        if self.domains.merge_twins():
            self.keep(self.domains.living)
        return pushed_out

    def _make_room(self) -> None:
        if self.domains.is_full:
            self._evict()
        self.domains.grow_index()
        self.own.make_room(self.domains.common["name_length"])

    def _evict(self) -> Array:
        kept = self.domains.worth_keeping()
        self._evicted_domains += int(self.domains.living.sum() - kept.sum())
        return self.keep(kept)


def _rules(settings: ModelSettings, policy: Policy, learner: Learner, only_predict: bool) -> Array:
    rules = (
        int(policy.label_wait * 1000),
        policy.undisputed_weight,
        policy.unsure,
        0 if learner.owns_phrases else PHRASE_BIT,
        settings.own_weights,
        only_predict,
    )
    return np.array([rules], RULES)


def _named(part: str, arrays: Arrays) -> dict[str, Array]:
    return {f"{part}/{name}": array for name, array in arrays.items()}


def _part(part: str, stored: Arrays) -> dict[str, Array]:
    prefix = f"{part}/"
    return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}
