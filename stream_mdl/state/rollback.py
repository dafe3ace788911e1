"""Makes an earlier snapshot the current one."""

from pathlib import Path

import msgspec
import numpy as np

from stream_mdl.compiled import Array
from stream_mdl.errors import Refused
from stream_mdl.state import snapshot
from stream_mdl.state.mix_log import MixLog
from stream_mdl.state.snapshot import Progress, Snapshot
from stream_mdl.state.store import Store, sources_at


def roll_back(store: Store, target: Path) -> dict[int, int]:
    """Return the offsets from which workers will read again. They must all be stopped."""
    with store.alone():
        current = sources_at(store.folder)
        now, then = snapshot.newest(current).manifest, Snapshot(target)
        if (then.manifest.state_id, then.manifest.topic) != (now.state_id, now.topic):
            raise Refused(f"{target} belongs to another state or topic than {store.folder}")
        then.arrays.verify()
        sources = dict.fromkeys(then.manifest.progress, then)
        wanted = set(range(then.manifest.known_partitions))
        if wanted - sources.keys():  # other workers had the rest
            sources = store.best(until=target.name) | sources
        if missing := wanted - sources.keys():
            raise Refused(f"no snapshot of partitions {sorted(missing)} is as old as {target.name}")

        pipeline = snapshot.open_whole(sources, {})
        # A domain that has gone since must not come back, as it may have been forgotten.
        rows = np.concatenate([_domains_of(current, source) for source in set(current.values())])
        parameters = pipeline.parameters
        parameters.keep(np.isin(parameters.domains.common["identity"], rows["identity"]))
        pipeline.policy = now.policy

        epoch = 1 + max(source.manifest.progress[p].epoch for p, source in current.items())
        progress = {partition: Progress(epoch) for partition in current}
        for partition, source in sources.items():
            reached = source.manifest.progress[partition]
            progress[partition] = msgspec.structs.replace(reached, epoch=epoch)
        MixLog(store.folder).clear()
        store.write(
            snapshot.capture(
                pipeline,
                progress,
                state_id=now.state_id,
                topic=now.topic,
                feedback_topic=then.manifest.feedback_topic,
                partitions=min(source.manifest.partitions for source in sources.values()),
            )
        )
        return {partition: reached.offset for partition, reached in sorted(progress.items())}


def _domains_of(current: dict[int, Snapshot], source: Snapshot) -> Array:
    """Those of the partitions for which this file is the current one."""
    rows = source.arrays["domains/common"]
    return rows[np.isin(rows["partition"], [p for p, best in current.items() if best is source])]
