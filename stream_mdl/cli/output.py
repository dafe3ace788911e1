"""Tables and JSON on standard output, progress on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click
import msgspec

if TYPE_CHECKING:
    from stream_mdl.reports import DomainReport, GroupReport

SOME_WERE_SKIPPED = 3  # the exit status

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not tables.")


def print_json(value: Any) -> None:
    click.echo(msgspec.json.encode(value))


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def error_rate(errors: int, labelled: int) -> str:
    return percent(errors / labelled if labelled else None)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(title), title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(f"{c:,}" if type(c) is int else printable(str(c))) for c in row))
    if table.rows:
        Console(width=None if sys.stdout.isatty() else 400).print(table)


def print_groups(groups: "Iterable[GroupReport]") -> None:
    print_table(
        "Groups",
        ("group", "domains", "labelled", "errors", "error rate"),
        (
            (g.group, g.domains, g.labelled, g.errors, error_rate(g.errors, g.labelled))
            for g in groups
        ),
    )


def print_domains(title: str, domains: "Iterable[DomainReport]") -> None:
    print_table(
        title,
        ("domain", "group", "events", "labelled", "errors", "error rate", "recent", "agreement"),
        (
            (
                d.domain + " (paused)" * d.paused,
                d.group,
                d.events,
                d.labelled,
                d.errors,
                error_rate(d.errors, d.labelled),
                percent(d.recent_error if d.labelled else None),
                "-" if d.agreement is None else f"{d.agreement:+.2f}",
            )
            for d in domains
        ),
    )


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the amount done. It shows only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.update(task, completed=done)


def print_summary(figures: Mapping[str, object]) -> None:
    def shown(name: str, value: object) -> object:
        if isinstance(value, float):
            return percent(value) if name.endswith("rate") else f"{value:.4f}"
        return "-" if value is None else value

    rows = ((name.replace("_", " "), shown(name, value)) for name, value in figures.items())
    print_table("", ("Overall", ""), rows)
