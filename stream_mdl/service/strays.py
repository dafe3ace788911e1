"""Erases forgotten domains whose state lies with another worker than the one that was told.

Such a stray is held under a partition that its name does not lead to, because the topic is
not keyed by domain.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from stream_mdl.compiled import Array
from stream_mdl.learning.domains import partitions_of
from stream_mdl.pipeline import Pipeline

_IDENTITY = np.dtype("<u8")
_SECONDS_BETWEEN_LOOKS = 1.0
_DAY = 24 * 3600


class Strays:
    """Each worker appends the hashes of forgotten names to its own file of the day."""

    def __init__(
        self, pipeline: Pipeline, state: Path, slot: int, clock: Callable[[], float]
    ) -> None:
        self._pipeline, self._slot, self._clock = pipeline, slot, clock
        self._folder = state / "forgotten"
        self._read: dict[Path, int] = {}
        self._due = 0.0

    def announce(self, identities: Array) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with (self._folder / f"{_today()}-w{self._slot}.hashes").open("ab") as file:
            file.truncate(file.tell() - file.tell() % _IDENTITY.itemsize)  # after a torn write
            file.write(identities.astype(_IDENTITY).tobytes())

    def start_over(self) -> None:
        """Partitions were taken, and their snapshots may be older than any announcement."""
        self._read, self._due = {}, 0.0

    def erase(self, partitions: int) -> bool:
        """Return whether any were found."""
        if self._clock() < self._due:
            return False
        self._due = self._clock() + _SECONDS_BETWEEN_LOOKS
        identities = self._announced()
        if not len(identities):
            return False
        with self._pipeline.lock:
            parameters = self._pipeline.parameters
            domains = parameters.domains
            doomed = np.isin(domains.common["identity"], identities) & domains.living
            named = domains.common[doomed]
            homes = partitions_of(named, domains.arrays.names, partitions)
            doomed[doomed] = homes != named["partition"]
            if doomed.any():
                parameters.keep(~doomed)
            return bool(doomed.any())

    def _announced(self) -> Array:
        found = [np.empty(0, _IDENTITY)]
        for path in self._folder.glob("[0-9]*-w*.hashes"):
            with suppress(FileNotFoundError):
                read = self._read.get(path, 0)
                found.append(np.fromfile(path, _IDENTITY, offset=read))
                self._read[path] = read + found[-1].nbytes
                if int(path.name.partition("-")[0]) < _today() - 1:
                    path.unlink()
        return np.concatenate(found)


def _today() -> int:
    return int(time.time() // _DAY)
