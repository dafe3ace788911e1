"""Keeps a forgotten domain from coming back through a record that is older than the order.

Partitions and the feedback topic are read at different paces, so such a record may be read after
it. The order's time is kept with its partition's offsets, until all reading has passed it.
"""

from collections.abc import Callable, Mapping

import numpy as np

from stream_mdl.learning.loop import Job
from stream_mdl.service.topics import CLOCK_SKEW_MS
from stream_mdl.state.snapshot import Progress
from stream_mdl.work import Kind


def remember(reached: Progress, job: Job) -> None:
    orders = job.work.requests[job.work.requests["kind"] == Kind.FORGET]
    for identity, time in orders[["identity", "timestamp"]].tolist():
        reached.forgotten[identity] = max(time, reached.forgotten.get(identity, time))


def revived(progress: Mapping[int, Progress], job: Job) -> set[str]:
    """The domains that this job has brought back, and which must be erased again."""
    names = set()
    for orders in [reached.forgotten for reached in progress.values() if reached.forgotten]:
        requests = job.work.requests
        admits = (requests["kind"] == Kind.CONTENT) | (requests["kind"] == Kind.PAUSE)
        early = np.flatnonzero(admits & (requests["timestamp"] < max(orders.values())))
        for at, identity in zip(early.tolist(), requests["identity"][early].tolist(), strict=True):
            if identity in orders and requests["timestamp"][at] < orders[identity]:
                start, length = requests[["name_start", "name_length"]][at].tolist()
                names.add(job.work.packed[start : start + length].tobytes().decode())
    return names


def retire(progress: Mapping[int, Progress], horizon: Callable[[], int]) -> bool:
    """Drop the orders that every partition has passed. Return whether there were any."""
    holders = [reached for reached in progress.values() if reached.forgotten]
    passed = horizon() - CLOCK_SKEW_MS if holders else 0
    holders = [reached for reached in holders if min(reached.forgotten.values()) < passed]
    for reached in holders:
        reached.forgotten = {name: at for name, at in reached.forgotten.items() if at >= passed}
    return bool(holders)
