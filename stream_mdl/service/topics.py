"""The topics that a worker reads, and which of their offsets it can."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from stream_mdl.errors import Refused
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.state.snapshot import TopicRef
from stream_mdl.transport.log import Log, NoTopic, Span, Topic

logger = logging.getLogger(__name__)

CLOCK_SKEW_MS = 60_000  # how far producers' timestamps may be out of order


class Topics(NamedTuple):
    events: Topic
    feedback: Topic | None

    def as_origin(self) -> dict[str, Any]:
        """The fields that tie a manifest to these topics."""
        feedback = self.feedback and TopicRef(self.feedback.name, self.feedback.id)
        return {"topic": TopicRef(self.events.name, self.events.id), "feedback_topic": feedback}


def find_topics(log: Log, settings: WorkerSettings) -> Topics:
    def find(name: str) -> Topic:
        topic = log.describe(name)
        if topic is None:
            raise NoTopic(name)
        if topic.compacted:
            raise Refused(
                f"the topic {name} is compacted, which drops events that share a key; "
                "set its cleanup.policy to delete"
            )
        return topic

    feedback = find(settings.feedback_topic) if settings.feedback_topic else None
    return Topics(find(settings.topic), feedback)


def ends_of(spans: Mapping[int, Span]) -> dict[int, int]:
    return {partition: span.end for partition, span in spans.items()}


def readable_offsets(
    topic: str, offsets: Mapping[int, int], spans: Mapping[int, Span], *, accept_gap: bool
) -> dict[int, int]:
    """The offsets that must move because their partitions no longer reach them."""
    moved, gaps = {}, []
    for partition, offset in offsets.items():
        first, end = spans[partition]
        if offset < first:
            moved[partition] = first
            gaps.append(f"offsets {offset} to {first - 1} of partition {partition} were never read")
        elif offset > end:
            moved[partition] = end
            gaps.append(f"partition {partition} ends at {end}, but was read up to {offset}")
    if gaps and not accept_gap:
        raise Refused(
            f"records are gone from the topic {topic}: {'; '.join(gaps)}. "
            "Add --accept-gap to go on without them"
        )
    for gap in gaps:
        logger.warning("accepting a gap in %s: %s", topic, gap)
    return moved
