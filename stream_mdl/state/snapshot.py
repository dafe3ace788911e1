"""A snapshot: a model's parameters together with the offsets that they have reached."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from stream_mdl.compiled import Array
from stream_mdl.errors import Refused
from stream_mdl.learning.parameters import Parameters
from stream_mdl.pipeline import Pipeline, Totals
from stream_mdl.settings import ModelSettings, Policy, require_same, split
from stream_mdl.state.archive import Archive


class Progress(Struct):
    """How far one partition's state has come. Of two, the higher `rank` is the one to use."""

    epoch: int = 0  # raised by a rollback, an accepted gap or added partitions
    offset: int = 0  # of the next record to read
    feedback: dict[int, int] = {}  # the next offsets of the feedback partitions that go with it
    totals: Totals = Totals()
    forgotten: dict[int, int] = {}  # the times of recent orders, by the hash of the domain

    @property
    def rank(self) -> tuple[int, int]:
        return self.epoch, self.offset + sum(self.feedback.values())


class TopicRef(Struct, frozen=True):
    name: str
    id: str


class Manifest(Struct, kw_only=True):
    settings: ModelSettings
    policy: Policy
    progress: dict[int, Progress]
    lessons: int = 0  # in the shared table
    # The rest is absent for a model that was trained on files.
    state_id: str = ""
    topic: TopicRef | None = None
    feedback_topic: TopicRef | None = None
    # How many partitions the domains are dealt among; for a while after some are added, the old
    # number. `progress` has those that this worker owned.
    partitions: int = 1

    @property
    def known_partitions(self) -> int:
        return max(self.partitions, 1 + max(self.progress, default=0))


class Capture(NamedTuple):
    """A snapshot that is not yet written. It shares no memory with the live model."""

    manifest: Manifest
    arrays: dict[str, Array]


class Snapshot:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.arrays = Archive(path)
        try:
            self.manifest = msgspec.json.decode(self.arrays.about, type=Manifest)
        except msgspec.ValidationError as error:
            raise Refused(f"{path} is not a snapshot of an online model: {error}") from error


def newest(sources: Mapping[int, Snapshot]) -> Snapshot:
    return max(sources.values(), key=lambda snapshot: snapshot.path.name)


def best_taught(sources: Mapping[int, Snapshot]) -> Snapshot:
    """Workers mix before each snapshot, so this one's shared table holds what the others do."""
    return max(sources.values(), key=lambda s: (s.manifest.lessons, s.path.name))


def capture(pipeline: Pipeline, progress: Mapping[int, Progress], **origin: Any) -> Capture:
    """`origin` gives the manifest's fields that tie it to a topic."""
    with pipeline.lock:
        stamped = {
            partition: msgspec.structs.replace(
                reached,
                feedback=dict(reached.feedback),
                forgotten=dict(reached.forgotten),
                totals=Totals(*pipeline.tallies[partition].tolist()),
            )
            for partition, reached in progress.items()
        }
        manifest = Manifest(
            settings=pipeline.settings,
            policy=pipeline.policy,
            progress=stamped,
            lessons=int(pipeline.parameters.control["lessons"][0]),
            **origin,
        )
        return Capture(manifest, pipeline.parameters.export())


def restore(pipeline: Pipeline, sources: Mapping[int, Snapshot]) -> None:
    """Replace the model with these partitions' states, and the best of their shared tables."""
    latest = best_taught(sources)
    with pipeline.lock:
        restore_shared(pipeline, latest)
        if sources == dict.fromkeys(latest.manifest.progress, latest):
            _take_totals(pipeline, sources, pipeline.parameters.restore_domains(latest.arrays))
        else:
            add_partitions(pipeline, sources)


def restore_shared(pipeline: Pipeline, source: Snapshot) -> None:
    """Replace the model with one that has no domains."""
    with pipeline.lock:
        pipeline.parameters = Parameters(pipeline.settings, pipeline.policy)
        pipeline.parameters.restore_shared(source.arrays)
        pipeline.tallies.clear()


def add_partitions(pipeline: Pipeline, sources: Mapping[int, Snapshot]) -> None:
    by_file: defaultdict[Path, dict[int, Snapshot]] = defaultdict(dict)
    for partition, snapshot in sources.items():
        by_file[snapshot.path][partition] = snapshot
    with pipeline.lock:
        for part in by_file.values():
            arrays = next(iter(part.values())).arrays
            _take_totals(pipeline, part, pipeline.parameters.absorb_domains(arrays, part))


def _take_totals(pipeline: Pipeline, sources: Mapping[int, Snapshot], pushed_out: int) -> None:
    for partition, snapshot in sources.items():
        pipeline.tallies[partition][:] = snapshot.manifest.progress[partition].totals
    pipeline.tallies[min(sources)] += Totals(expired=pushed_out)


def open_whole(sources: Mapping[int, Snapshot], given: Mapping[str, Any]) -> Pipeline:
    """One model with the domains of all workers. Settings not given are the stored ones."""
    stored = newest(sources).manifest
    files = len({snapshot.path for snapshot in sources.values()})
    policy = msgspec.structs.asdict(stored.policy)
    if files > 1:
        policy["memory"] = stored.policy.memory_bytes * files
    of_model, wanted_policy = split({**policy, **given})
    require_same(stored.settings, of_model)
    pipeline = Pipeline(stored.settings, wanted_policy)
    restore(pipeline, sources)
    return pipeline
