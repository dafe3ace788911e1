"""Signs that files are being read with a wrong or missing option."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from producers.chunks import Chunk
from producers.files import Options
from producers.files.tables import wrong_encoding
from stream_mdl.errors import Refused
from stream_mdl.events import Event
from stream_mdl.mapping import UNKNOWN_LABEL

logger = logging.getLogger(__name__)

MIN_MISREAD = 10  # fewer records than this may just be bad ones

_ADDRESS = re.compile(r"[^\s@]{1,64}@[\w.-]{1,255}")


def refuse_if_misread(chunk: Chunk, options: Options) -> None:
    """With a wrong option, the records that do pass are a skewed sample or are mislabelled."""
    (events, rejections), fields = chunk.batch, options.fields
    counts = Counter(rejection.detail for rejection in rejections.values())
    enough = {wrong_encoding(options.encoding): MIN_MISREAD}
    if not (fields.positive and fields.negative):
        enough[UNKNOWN_LABEL] = max(MIN_MISREAD, len(events) // 4)
    for position, (_, detail) in sorted(rejections.items()):
        if detail in enough and counts[detail] >= enough[detail]:
            raise Refused(
                f"{chunk.origin(position)}, and {counts[detail] - 1} more of {len(events)} "
                f"records: {detail}"
            )


def refuse_addresses(chunk: Chunk, options: Options) -> None:
    """In most people's data, `email` is an address."""
    first = [event for event in chunk.batch.events[:MIN_MISREAD] if event.domain]
    if first and all(_is_only_an_address(event) for event in first):
        raise Refused(
            f"{chunk.files[0]} has addresses in {options.fields.email or 'email'!r}, where whole "
            "mail messages belong: name the text with --text-column"
        )


def _is_only_an_address(event: Event) -> bool:
    is_alone = event.text is None and event.features is None
    return is_alone and isinstance(event.email, str) and bool(_ADDRESS.fullmatch(event.email))


def expect_both_labels(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """One class alone may be a lesson for a saved model. Beside unlabelled mail it is a slip."""
    seen: set[object] = set()
    unlabelled_mail = ""
    remaining = iter(chunks)
    for chunk in remaining:
        for event, file in zip(chunk.batch.events, chunk.files, strict=True):
            if event.domain:
                seen.add(event.label)
                if event.label is None and event.id is None and isinstance(event.email, bytes):
                    unlabelled_mail = unlabelled_mail or file
        yield chunk
        if seen >= {1, -1}:
            yield from remaining
            return
    found, missing = ("positive", "negative") if 1 in seen else ("negative", "positive")
    lack = f"every label is {found}, and a model needs both kinds"
    if not seen:
        logger.warning("the input holds no events that can be used")
    elif seen == {None}:
        logger.warning("no event has a label, so nothing is learned")
    elif unlabelled_mail:
        raise Refused(
            f"{lack}. Mail such as {unlabelled_mail} has none: name its folder, "
            f"as in --{missing} {'Inbox' if 1 in seen else 'Quarantine'}"
        )
    else:
        logger.warning("%s: name the other labels with --%s", lack, missing)
