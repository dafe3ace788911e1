from pathlib import Path

import click

from stream_mdl.cli import output
from stream_mdl.cli.setting_options import state_option


@click.command()
@click.argument("snapshot", type=click.Path(dir_okay=False, path_type=Path))
@state_option
def rollback(snapshot: Path, state: Path) -> None:
    """Go back to SNAPSHOT: a name that `inspect` lists, or the path of a copy.

    Stop the workers first. They then read again all that came after it.
    """
    from stream_mdl.state.rollback import roll_back
    from stream_mdl.state.store import Store

    offsets = roll_back(Store(state), snapshot if snapshot.exists() else state / snapshot)
    output.print_table("Next offsets", ("partition", "offset"), offsets.items())
