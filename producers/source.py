"""A user's files as one stream of events."""

import codecs
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from producers import feedback, files, misreading, order
from producers.chunks import Chunk
from stream_mdl.errors import Refused
from stream_mdl.events import Rejection
from stream_mdl.mapping import FieldMap

logger = logging.getLogger(__name__)

MAX_REPORTS = 20


@dataclass
class Source:
    """Reads files, orders their events, and logs what is wrong with them."""

    paths: tuple[str, ...]
    fields: FieldMap = field(default_factory=FieldMap)
    format: str | None = None
    encoding: str = "utf-8"
    shuffle: bool | None = None  # None: only if the events are sorted by label
    interleave: bool = False
    seed: int = 0
    label_delay: int = 0
    withhold_labels: float = 0.0
    only_content: bool = False  # for predicting: labels are ignored, and prose is one text
    rejected: int = field(default=0, init=False)  # in the latest pass over the files

    @property
    def total_bytes(self) -> int | None:
        """What `Chunk.bytes_read` will reach; None if some input is a pipe."""
        return files.total_bytes(self.paths)

    def chunks(self, answer_column: str | None = None) -> Iterator[Chunk]:
        """One pass over the files. `answer_column` holds another classifier's answers."""
        self.rejected = 0
        fields = replace(self.fields, label="", weight="") if self.only_content else self.fields
        encoding = _codec(self.encoding)
        options = files.Options(fields, self.format, encoding, answer_column, self.only_content)
        chunks = self._reported(files.read(self.paths, options), options)
        if self.only_content:
            return chunks
        chunks = self._ordered(misreading.expect_both_labels(chunks))
        if self.withhold_labels:
            chunks = feedback.withhold_labels(chunks, self.withhold_labels, seed=self.seed)
        if self.label_delay:
            chunks = feedback.delay_labels(chunks, self.label_delay)
        return chunks

    def report(self, chunk: Chunk, rejections: Mapping[int, Rejection]) -> None:
        """Count and log rejections. Those that a chunk arrives with are reported already."""
        for position, (reason, detail) in sorted(rejections.items()):
            self.rejected += 1
            if self.rejected <= MAX_REPORTS:
                logger.warning("%s: %s (%s)", chunk.origin(position), detail, reason)
            elif self.rejected == MAX_REPORTS + 1:
                logger.warning("further rejected records are counted but not listed")

    def _reported(self, chunks: Iterable[Chunk], options: files.Options) -> Iterator[Chunk]:
        for number, chunk in enumerate(chunks):
            if number == 0:
                misreading.refuse_addresses(chunk, options)
            misreading.refuse_if_misread(chunk, options)
            self.report(chunk, chunk.batch.rejections)
            yield chunk

    def _ordered(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        if self.shuffle:
            return order.shuffled(chunks, self.seed)
        if self.interleave:
            chunks = order.interleaved(chunks, self.seed)
        elif self.shuffle is None and not files.has_pipe(self.paths):  # a pipe may never end
            chunks = order.shuffled_if_sorted(chunks, self.seed)
        return order.warn_if_sorted(chunks) if self.shuffle is None else chunks


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise Refused(f"--encoding {encoding} is not a known text encoding") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
