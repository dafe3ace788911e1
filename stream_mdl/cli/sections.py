"""Headings in `--help`, for the commands that have dozens of options."""

from collections.abc import Callable, Iterable
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

OWN = "Options"


def in_section(heading: str, options: Iterable[Decorator], command: Command) -> Command:
    """Add options to a command, in order and under a heading."""
    for option in reversed(list(options)):
        command = option(command)
        vars(command)["__click_params__"][-1].section = heading
    return command


class Sectioned(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {OWN: []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "section", OWN), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
