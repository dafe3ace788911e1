"""The state folder: which snapshot to use for each partition, and which to delete."""

import fcntl
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from stream_mdl.errors import Refused
from stream_mdl.state import archive
from stream_mdl.state.archive import Damaged
from stream_mdl.state.snapshot import Capture, Progress, Snapshot

logger = logging.getLogger(__name__)

SUFFIX = ".snapshot"
_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_ABANDONED_SECONDS = 3600


class Store:
    """File names start with a time that only rises, so they sort by age and are never reused."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._damaged: dict[Path, str] = {}
        self._sound: set[Path] = set()

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob(f"[0-9]*T*Z-w*{SUFFIX}"))

    def snapshots(self) -> list[Snapshot]:
        """Oldest first, without those known to be damaged."""
        while True:
            found = []
            try:
                for path in self.paths():
                    if path not in self._damaged:
                        with self._noting_damage(path):
                            found.append(Snapshot(path))
            except FileNotFoundError:
                continue  # a worker pruned it, so there is a newer one
            return found

    def best(
        self, partitions: Collection[int] | None = None, *, until: str | None = None
    ) -> dict[int, Snapshot]:
        """The furthest sound snapshot of each partition that has any, up to a file name."""
        ranked = _ranked([s for s in self.snapshots() if until is None or s.path.name <= until])
        manifests = [snapshot.manifest for rivals in ranked.values() for snapshot in rivals]
        known = max((manifest.known_partitions for manifest in manifests), default=1)
        chosen: dict[int, Snapshot] = {}
        for partition in range(known) if partitions is None else partitions:
            for snapshot in ranked[partition]:
                if snapshot.path not in self._sound and snapshot.path not in self._damaged:
                    with self._noting_damage(snapshot.path):
                        snapshot.arrays.verify()
                        self._sound.add(snapshot.path)
                if snapshot.path in self._sound:
                    chosen[partition] = snapshot
                    break
            if partition not in chosen and partition < known and self._damaged:
                raise Refused(
                    f"{self.folder} has no sound snapshot of partition {partition}: "
                    f"{'; '.join(self._damaged.values())}. Put a copy back, or empty the folder "
                    "to start with a blank model"
                )
        return chosen

    def furthest(self) -> dict[int, Progress]:
        """How far each partition is stored, by the manifests alone."""
        return {
            p: rivals[0].manifest.progress[p] for p, rivals in _ranked(self.snapshots()).items()
        }

    def dealt(self) -> int:
        """How many partitions the stored domains are dealt among."""
        ranked = _ranked(self.snapshots()).values()
        return min((rivals[0].manifest.partitions for rivals in ranked), default=1)

    def write(self, capture: Capture, slot: int = 0) -> int:
        """Return the size of the file."""
        moment = datetime.now(UTC)
        if paths := self.paths():
            newest = datetime.strptime(paths[-1].name.partition("-")[0], _TIME_FORMAT)
            moment = max(moment, newest.replace(tzinfo=UTC) + timedelta(microseconds=1))
        path = self.folder / f"{moment:{_TIME_FORMAT}}-w{slot}{SUFFIX}"
        return archive.write(path, capture.manifest, capture.arrays)

    def prune(self, keep: int) -> None:
        """Delete each file that is not among the `keep` best of any partition."""
        snapshots = self.snapshots()
        kept = {s.path for rivals in _ranked(snapshots).values() for s in rivals[:keep]}
        outlived = [path for path in self._damaged if sum(path < other for other in kept) >= keep]
        for path in {s.path for s in snapshots} - kept | set(outlived):
            path.unlink(missing_ok=True)
            self._damaged.pop(path, None)
        for path in self.folder.glob(".*.tmp"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()

    @contextmanager
    def slot(self) -> Iterator[int]:
        """Work here as the lowest worker number that no live process holds."""
        with ExitStack() as held:
            if not self._lock(held, "use", fcntl.LOCK_SH | fcntl.LOCK_NB):
                raise Refused(f"{self.folder} is being rewritten by another command")
            for number in itertools.count():
                if self._lock(held, f"worker-{number}", fcntl.LOCK_EX | fcntl.LOCK_NB):
                    for unfinished in self.folder.glob(f".*-w{number}{SUFFIX}.tmp"):
                        unfinished.unlink(missing_ok=True)
                    yield number
                    return

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Workers take turns here, so that only one of them writes the first snapshot."""
        with ExitStack() as held:
            self._lock(held, "start", fcntl.LOCK_EX)
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        with ExitStack() as held:
            if not self._lock(held, "use", fcntl.LOCK_EX | fcntl.LOCK_NB):
                raise Refused(f"{self.folder} is in use by another process; stop that first")
            yield

    def gather(self, held: ExitStack) -> bool:
        """Whether this is the one worker that may take every partition, while `held` is open."""
        return self._lock(held, "gather", fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _lock(self, held: ExitStack, name: str, how: int) -> bool:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder / f".{name}.lock"
        path.touch(0o600)
        file = held.enter_context(path.open("r+b"))
        try:
            fcntl.flock(file, how)
        except BlockingIOError:
            return False
        return True

    @contextmanager
    def _noting_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except Damaged as damage:
            logger.warning("passing over a snapshot: %s", damage)
            self._damaged[path] = str(damage)


def _ranked(snapshots: list[Snapshot]) -> defaultdict[int, list[Snapshot]]:
    """For each partition, its snapshots with the furthest first; among equals, the newest.

    Those of an earlier topic are left out, as their partitions are not these.
    """
    ranked, newest_first = defaultdict(list), snapshots[::-1]
    latest = max(newest_first, key=_epoch, default=None)
    for snapshot in newest_first:
        if latest and snapshot.manifest.topic == latest.manifest.topic:
            for partition in snapshot.manifest.progress:
                ranked[partition].append(snapshot)
    for partition, rivals in ranked.items():
        rivals.sort(key=lambda s: s.manifest.progress[partition].rank, reverse=True)
    return ranked


def _epoch(snapshot: Snapshot) -> int:
    return max((reached.epoch for reached in snapshot.manifest.progress.values()), default=0)


def sources_at(path: Path) -> dict[int, Snapshot]:
    """Each partition's snapshot, from a state folder or from one snapshot file."""
    if path.is_file():
        snapshot = Snapshot(path)
        return dict.fromkeys(snapshot.manifest.progress, snapshot)
    if sources := Store(path).best():
        return sources
    raise Refused(f"{path} holds no snapshot")
