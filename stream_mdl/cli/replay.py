"""`stream-mdl replay`."""

import logging
import sys
from contextlib import closing
from typing import TYPE_CHECKING

import click

from stream_mdl.cli import output
from stream_mdl.cli.input_options import input_options
from stream_mdl.cli.kafka_options import sending_options
from stream_mdl.cli.sections import Sectioned
from stream_mdl.cli.setting_options import NumberRange
from stream_mdl.errors import StreamMdlError
from stream_mdl.transport.connect import Connection, connect

if TYPE_CHECKING:
    from producers.source import Source

logger = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 6


@click.command(cls=Sectioned)
@sending_options
@click.option(
    "--partitions",
    type=click.IntRange(min=1),
    help=f"For a topic that has to be created.  [default: {DEFAULT_PARTITIONS}]",
)
@click.option(
    "--rate",
    type=NumberRange(min=0.001),
    metavar="EVENTS",
    help="Send at most this many a second.",
)
@input_options
def replay(
    source: "Source",
    connection: Connection,
    topic: str,
    wait: float,
    partitions: int | None,
    rate: float | None,
) -> None:
    """Send the events in files to a Kafka topic, keyed by domain.

    The exit status is 0 only if every record was acknowledged, and 3 if all were
    but for bad ones, which are listed and skipped.
    """
    from producers import replay as producer

    sent = 0
    with closing(connect(connection)) as log:
        size = partitions or DEFAULT_PARTITIONS
        found = producer.patiently(lambda: log.ensure(topic, size), wait)
        if partitions not in (None, found.partitions):
            logger.warning("%r exists, and keeps its %d partitions", topic, found.partitions)
        sending = producer.replay(source, log, found, rate=rate, patience=wait)
        try:
            with output.progress_bar("sending", source.total_bytes) as advance:
                for progress in sending:
                    sent = progress.sent
                    advance(progress.bytes_read)
        except (StreamMdlError, OSError, KeyboardInterrupt) as error:
            if not sent:
                raise
            raise click.ClickException(
                f"{str(error) or 'interrupted'}. "
                f"Up to about {sent:,} events are already in {topic!r}"
            ) from error
    click.echo(f"Events sent to {topic} and acknowledged: {sent:,}")
    if source.rejected:
        click.echo(f"Bad records skipped: {source.rejected:,}", err=True)
        sys.exit(output.SOME_WERE_SKIPPED)
