"""What happens before a worker joins its group: its topics and its state must fit each other."""

import logging
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_mdl.errors import Refused
from stream_mdl.pipeline import Pipeline
from stream_mdl.service.patience import Patience
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.topics import Topics
from stream_mdl.settings import ModelSettings, Policy, checked, require_same, split
from stream_mdl.state import snapshot
from stream_mdl.state.mix_log import MixLog
from stream_mdl.state.snapshot import Manifest, Progress, Snapshot, TopicRef
from stream_mdl.state.store import Store, sources_at
from stream_mdl.transport.log import Log, Topic

logger = logging.getLogger(__name__)

_WAITS_FOR_STRANGERS = 30  # longer than a killed member stays in its group


def blank_pipeline(store: Store, settings: WorkerSettings, given: Mapping[str, Any]) -> Pipeline:
    """An empty model with the settings of the stored one, if there is any."""
    of_model, policy = split(given)
    sources = _first_sources(store, settings)
    if not sources:
        return Pipeline(checked(ModelSettings, of_model), policy)
    stored = snapshot.newest(sources).manifest
    require_same(stored.settings, of_model)
    for name, then in msgspec.structs.asdict(stored.policy).items():
        if name in given or then == getattr(policy, name):
            continue
        if _would_drop_state(name, stored.policy, policy):
            policy = msgspec.structs.replace(policy, **{name: then})
            logger.info("--%s stays at %s, as stored", name.replace("_", "-"), then)
        else:
            logger.warning(
                "--%s is back at its default; the stored model ran with another value",
                name.replace("_", "-"),
            )
    return Pipeline(stored.settings, policy)


def tie_state(
    log: Log, store: Store, settings: WorkerSettings, topics: Topics, pipeline: Pipeline
) -> Manifest:
    """Return the newest manifest, after writing one for these topics if there is none.

    So the starting offsets are stored before any event is read, and all workers share them.
    """
    with store.starting():
        own = store.best()
        stored = snapshot.newest(own).manifest if own else None
        changed = _changes(stored, topics) if stored and stored.topic else []
        if changed and not settings.accept_gap:
            raise Refused(
                f"{'; '.join(changed)}, so the stored offsets mean nothing. "
                "Add --accept-gap to keep the model and read the new topic from --start-at"
            )
        is_tied = stored and stored.topic and not changed
        if stored and is_tied and (stored.feedback_topic or not topics.feedback):
            require_same(stored.settings, msgspec.structs.asdict(pipeline.settings))
            return stored

        if sources := _first_sources(store, settings):
            snapshot.restore(pipeline, sources)
        pipeline.regroup(topics.events.partitions)
        origin = topics.as_origin()
        is_same_topic = stored and stored.topic == origin["topic"]
        capture = snapshot.capture(
            pipeline,
            _first_progress(log, settings, topics, own),
            state_id=(stored and stored.state_id) or uuid.uuid4().hex[:12],
            partitions=store.dealt() if is_same_topic else topics.events.partitions,
            **origin,
        )
        MixLog(store.folder).clear()
        store.write(capture)
        return capture.manifest


def require_shareable_feedback(topics: Topics) -> None:
    """Without that, a further worker could only ever stand by."""
    events, feedback = topics
    if feedback and events.partitions not in (1, feedback.partitions):
        raise Refused(
            f"several workers need {feedback.name} to have as many partitions as "
            f"{events.name}, and to be keyed by domain"
        )


def check_skip(store: Store, settings: WorkerSettings, topics: Topics) -> None:
    stored = store.furthest()
    for text, (partition, offsets) in zip(settings.skip, settings.skipped(), strict=True):
        if partition >= topics.events.partitions:
            raise Refused(f"--skip {text}: the topic {settings.topic} has no such partition")
        if offsets.start < (reached := stored.get(partition, Progress()).offset):
            logger.warning(
                "--skip %s does not undo what is before offset %d; roll back for that",
                text,
                reached,
            )


def require_own_group(log: Log, group: str, state_id: str, patience: Patience) -> None:
    """A member with another state would take partitions whose domains it does not know."""
    for waits in range(_WAITS_FOR_STRANGERS):
        members = patience.retry(lambda: log.members(group))
        if all(member.startswith(state_id) for member in members):
            return
        if not waits:
            logger.warning("the group %s has a member with another state; waiting for it", group)
        patience.pause()
    raise Refused(
        f"the group {group} has a member that does not share this state folder; "
        "give workers of one group the same --state, or use another --group-id"
    )


def _would_drop_state(name: str, then: Policy, now: Policy) -> bool:
    return {
        "memory": now.memory_bytes < then.memory_bytes,
        "label_wait": now.label_wait < then.label_wait,
        "waiting_share": True,  # either way, one table shrinks
    }.get(name, False)


def _first_sources(store: Store, settings: WorkerSettings) -> dict[int, Snapshot]:
    return store.best() or (sources_at(Path(settings.init_from)) if settings.init_from else {})


def _changes(stored: Manifest, topics: Topics) -> list[str]:
    pairs = (stored.topic, topics.events), (stored.feedback_topic, topics.feedback)
    return [
        f"the topic {now.name} was deleted and made again"
        if then.name == now.name
        else f"this state belongs to the topic {then.name}, not {now.name}"
        for then, now in pairs
        if then and now and (then.name, then.id) != (now.name, now.id)
    ]


def _first_progress(
    log: Log, settings: WorkerSettings, topics: Topics, own: Mapping[int, Snapshot]
) -> dict[int, Progress]:
    """Stored offsets for a topic that is still the same, and `start_at` for a new one."""
    reached = {p: source.manifest.progress[p] for p, source in own.items()}
    before = snapshot.newest(own).manifest if own else None

    def offsets(topic: Topic, then: TopicRef | None, stored: dict[int, int]) -> dict[int, int]:
        if then == TopicRef(topic.name, topic.id):
            return {p: stored.get(p, 0) for p in range(topic.partitions)}
        if (moment := settings.start_time()) is not None:
            return log.offsets_at(topic.name, moment)
        latest = settings.start_at == "latest"
        return {p: s.end if latest else s.first for p, s in log.spans(topic.name).items()}

    epoch = max((progress.epoch + 1 for progress in reached.values()), default=0)
    stored = {p: progress.offset for p, progress in reached.items()}
    starts = offsets(topics.events, before.topic if before else None, stored)
    progress = {partition: Progress(epoch, offset) for partition, offset in starts.items()}
    if topics.feedback:
        stored = {p: offset for each in reached.values() for p, offset in each.feedback.items()}
        then = before.feedback_topic if before else None
        for partition, offset in offsets(topics.feedback, then, stored).items():
            progress[partition % len(progress)].feedback[partition] = offset
    return progress
