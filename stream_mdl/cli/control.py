"""`stream-mdl forget`, `pause` and `resume`: orders that reach the workers through the topic."""

from contextlib import closing
from typing import Any

import click

from stream_mdl.cli.kafka_options import sending_options
from stream_mdl.cli.sections import Sectioned
from stream_mdl.errors import Refused
from stream_mdl.transport.connect import Connection, connect


@click.command(cls=Sectioned)
@click.argument("domains", nargs=-1, required=True, metavar="DOMAIN...")
@sending_options
def forget(domains: tuple[str, ...], **destination: Any) -> None:
    """Erase domains: their own weights, waiting events and metrics."""
    _order("forget", [{"domain": domain, "forget": True} for domain in domains], **destination)


@click.command(cls=Sectioned)
@click.argument("domains", nargs=-1, metavar="[DOMAIN...]")
@sending_options
def pause(domains: tuple[str, ...], **destination: Any) -> None:
    """Stop learning from these domains, or from all. Predictions go on."""
    _order("pause", _pausing(domains, is_paused=True), **destination)


@click.command(cls=Sectioned)
@click.argument("domains", nargs=-1, metavar="[DOMAIN...]")
@sending_options
def resume(domains: tuple[str, ...], **destination: Any) -> None:
    """Undo a pause of these domains, or the pause of all."""
    _order("resume", _pausing(domains, is_paused=False), **destination)


def _pausing(domains: tuple[str, ...], *, is_paused: bool) -> list[dict[str, Any]]:
    orders = [{"domain": domain, "pause": is_paused} for domain in domains]
    return orders or [{"pause_all": is_paused}]


def _order(
    verb: str, orders: list[dict[str, Any]], connection: Connection, topic: str, wait: float
) -> None:
    from producers.replay import deliver, patiently
    from stream_mdl.events import MAX_NAME_BYTES, Event, check
    from stream_mdl.transport.log import NoTopic

    bad_name = Refused(f"a domain's name takes 1 to {MAX_NAME_BYTES} bytes of UTF-8")
    try:
        events, rejections = check([Event(**order) for order in orders])
    except UnicodeError:
        raise bad_name from None
    if rejections:
        raise bad_name
    with closing(connect(connection)) as log:
        found = patiently(lambda: log.describe(topic), wait)
        if not found:
            raise NoTopic(topic)
        deliver(events, log, found, patience=wait)
    whom = "all domains" if events[0].domain is None else f"{len(events):,} domain(s)"
    click.echo(f"Sent {verb} to {topic} for {whom}. It takes effect when a worker reads it.")
