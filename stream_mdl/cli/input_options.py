"""Options shared by the commands that read a user's files or map a user's fields."""

import functools
from typing import TYPE_CHECKING, Any, Literal

import click

from stream_mdl.cli.sections import Command, Decorator, in_section
from stream_mdl.cli.setting_options import NumberRange

if TYPE_CHECKING:
    from stream_mdl.mapping import FieldMap

FORMATS = ("jsonl", "csv", "mbox", "eml", "text", "svmlight", "blitzer")

_PATH = click.Path(exists=True, allow_dash=True)
_CONTENT_FIELDS = {
    "domain": "The {} that names the account, mailbox or product type.",
    "text": "The {} with the text. Repeat it to join several.",
    "email": "The {} with a raw mail message.",
    "features": "A {} with a number, or a map of names to numbers. Repeatable.",
    "id": "The {} with the event's id.",
}
_FIELDS = _CONTENT_FIELDS | {
    "label": "The {} with the label or rating.",
    "weight": "The {} that says how much the label counts.",
}


class _Repeatable(click.Option):
    """An option with several values, of which a settings file may give just one."""

    def value_from_envvar(self, ctx: click.Context) -> Any:
        value = self.resolve_envvar_value(ctx)
        return value.split(",") if value else None  # names and labels may hold spaces

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        return super().type_cast_value(ctx, [value] if isinstance(value, str | int) else value)


def _option(name: str, *aliases: str, for_run: bool, multiple: bool, **settings: Any) -> Decorator:
    return click.option(
        f"--{name.replace('_', '-')}",
        *aliases,
        name,
        cls=_Repeatable if multiple else click.Option,
        multiple=multiple,
        envvar=f"STREAM_MDL_{name.upper()}" if for_run else None,
        **settings,
    )


def _field_options(noun: Literal["column", "field"], parts: dict[str, str]) -> list[Decorator]:
    for_run = noun == "field"
    return [
        _option(
            f"{part}_{noun}",
            *([f"--{part}-column"] if for_run else []),
            for_run=for_run,
            multiple=part in ("text", "features"),
            metavar="NAME",
            help=description.format(noun),
        )
        for part, description in parts.items()
    ]


def _label_options(*, for_run: bool = False) -> list[Decorator]:
    side = functools.partial(_option, for_run=for_run, multiple=True, metavar="LABELS")
    return [
        side("positive", help="Labels that mean spam, or a good review, with commas between them."),
        side("negative", help="Labels that mean ham, or a bad review."),
        _option(
            "rating_boundary",
            for_run=for_run,
            multiple=False,
            type=float,
            help="Labels are ratings: positive above this, negative below, unlabelled on it.",
        ),
    ]


def _pop_field_map(arguments: dict[str, Any], noun: str) -> "FieldMap":
    from stream_mdl.mapping import FieldMap

    return FieldMap(
        **{part: arguments.pop(f"{part}_{noun}", None) for part in _FIELDS},
        positive=arguments.pop("positive", ()),
        negative=arguments.pop("negative", ()),
        boundary=arguments.pop("rating_boundary", None),
    )


def mapping_options(command: Command) -> Command:
    """Pass the command `convert`, for `events.Decoder`; None if nothing is mapped."""

    @functools.wraps(command)
    def with_convert(*context: Any, **arguments: Any) -> Any:
        fields = _pop_field_map(arguments, "field")
        convert = None if fields == type(fields)() else fields.convert
        return command(*context, convert=convert, **arguments)

    options = [*_field_options("field", _FIELDS), *_label_options(for_run=True)]
    return in_section("Your own fields and labels", options, with_convert)


_READING: dict[str, dict[str, Any]] = {
    "format": {
        "type": click.Choice(FORMATS),
        "help": "Read every file as this, whatever its name and first bytes suggest.",
    },
    "encoding": {"default": "utf-8", "metavar": "NAME", "help": "Of tables and text files."},
    "shuffle": {
        "default": None,
        "help": "Put all events in random order.  [default: if files are sorted by label]",
    },
    "interleave": {"is_flag": True, "help": "Mix the domains, keeping the order within each."},
    "seed": {"default": 0, "help": "Fixes every random choice."},
    "label_delay": {
        "type": click.IntRange(min=0),
        "default": 0,
        "metavar": "EVENTS",
        "help": "Send each label on its own, this many events late.",
    },
    "withhold_labels": {
        "type": NumberRange(0, 1),
        "default": 0.0,
        "metavar": "SHARE",
        "help": "Drop this share of the labels.",
    },
}


def _with_source(command: Command, paths: Decorator, *, only_content: bool = False) -> Command:
    reading = ("format", "encoding") if only_content else tuple(_READING)

    @functools.wraps(command)
    def with_source(*context: Any, paths: tuple[str, ...], **arguments: Any) -> Any:
        from producers.source import Source

        fields = _pop_field_map(arguments, "column")
        settings = {name: arguments.pop(name) for name in reading}
        source = Source(paths, fields, only_content=only_content, **settings)
        return command(*context, source=source, **arguments)

    columns = _field_options("column", _CONTENT_FIELDS if only_content else _FIELDS)
    labels = [] if only_content else _label_options()
    flags = {name: f"--{name.replace('_', '-')}" for name in reading}
    flags["shuffle"] = "--shuffle/--no-shuffle"
    others = [click.option(flags[name], **_READING[name]) for name in reading]
    heading = "Reading each PATH (a file, folder or tar archive, or - for standard input)"
    return in_section(heading, [paths, *columns, *labels, *others], with_source)


def input_options(command: Command) -> Command:
    """Add PATH... and the options for reading them; pass the command one `source`."""
    paths = click.argument("paths", nargs=-1, required=True, type=_PATH, metavar="PATH...")
    return _with_source(command, paths)


def optional_input_options(command: Command) -> Command:
    """`input_options` for a command that also works with `source.paths` empty."""
    return _with_source(command, click.argument("paths", nargs=-1, type=_PATH, metavar="[PATH...]"))


def content_options(command: Command) -> Command:
    """`input_options` for a command that only predicts. `source.paths` may also hold texts."""
    paths = click.argument("paths", nargs=-1, metavar="[TEXT | PATH]...")
    return _with_source(command, paths, only_content=True)
