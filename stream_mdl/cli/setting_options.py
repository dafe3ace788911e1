"""Flags, STREAM_MDL_* variables and TOML keys, all made from the fields of a settings class."""

import difflib
import functools
import logging
import math
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import Struct, inspect

from stream_mdl.cli.sections import OWN, Command, in_section
from stream_mdl.settings import ModelSettings, Policy

logger = logging.getLogger(__name__)

_HEADINGS: dict[type[Struct], str] = {
    ModelSettings: "The model, fixed for its life",
    Policy: "The policy, which may change between runs",
}


class NumberRange(click.FloatRange):
    """NaN is in every range of click's."""

    def convert(self, value: Any, param: Any, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def setting_options(*kinds: type[Struct], only: tuple[str, ...] = ()) -> Callable[..., Any]:
    """The command gets `settings`, a dict of just those that the user gave."""
    chosen = {kind: [f for f in _fields(kind) if not only or f.name in only] for kind in kinds}
    names = [field.name for fields in chosen.values() for field in fields]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(*arguments: Any, **options: Any) -> Any:
            values = {name: options.pop(name) for name in names}
            given = {name: value for name, value in values.items() if value not in (None, (), {})}
            return command(*arguments, settings=given, **options)

        decorated: Command = with_settings
        for kind, fields in reversed(chosen.items()):
            decorated = in_section(_HEADINGS.get(kind, OWN), map(_option, fields), decorated)
        return decorated

    return decorate


def _fields(kind: type[Struct]) -> tuple[inspect.Field, ...]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return info.fields


def _option(field: inspect.Field) -> Callable[[Command], Command]:
    assert isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema
    kind, text = field.type.type, field.type.extra_json_schema["description"]
    if isinstance(kind, inspect.UnionType):
        kind = next((t for t in kind.types if isinstance(t, inspect.StrType)), kind.types[0])
    flag = "--" + field.name.replace("_", "-")
    details: dict[str, Any] = {"required": field.required}
    if not field.required:
        details["default"] = None
    if isinstance(kind, inspect.BoolType):
        flag += f"/--no-{flag[2:]}"
    elif isinstance(kind, inspect.LiteralType):
        details["type"] = click.Choice(kind.values)
    elif isinstance(kind, inspect.DictType):
        form, _, meaning = text.partition(": ")  # as in "DOMAIN=GROUP: keep a domain in a group"
        text = f"{meaning[0].upper()}{meaning[1:]} Repeatable."
        details |= {"multiple": True, "callback": _pairs, "metavar": form}
    elif isinstance(kind, inspect.ListType):
        details["multiple"] = True
    else:
        details["type"] = {inspect.IntType: int, inspect.FloatType: float}.get(type(kind), str)
    if field.default not in (msgspec.NODEFAULT, None):
        shown = {"True": "on", "False": "off"}.get(str(field.default), str(field.default))
        text += f"  [default: {shown.removesuffix('.0')}]"
    return click.option(flag, envvar=f"STREAM_MDL_{field.name.upper()}", help=text, **details)


def _pairs(_: object, option: click.Parameter, pairs: tuple[str, ...] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or ()):
        raise click.BadParameter(f"write each as {option.metavar}")
    return {name: value for name, _, value in (pair.rpartition("=") for pair in pairs or ())}


def warn_of_misspelt_variables() -> None:
    """Only of near misses, since Kubernetes makes variables from the names of services."""
    known = [str(option.envvar) for option in click.get_current_context().command.params]
    for name in sorted(os.environ.keys() - {*known, "STREAM_MDL_CACHE"}):
        given = name.replace("_COLUMN", "_FIELD")
        if meant := difflib.get_close_matches(given, known, n=1, cutoff=0.9):
            logger.warning("%s is no setting, and is ignored: did you mean %s?", name, *meant)


def _read_config(context: click.Context, parameter: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path}: {error}") from None
    options = {option.name: option for option in context.command.params if option is not parameter}
    context.default_map = {}
    for key, value in table.items():
        option = options.get(key.replace("-", "_"))
        if option is None:
            raise click.BadParameter(f"{path}: there is no setting `{key}`")
        if isinstance(value, dict):
            value = [f"{name}={inner}" for name, inner in value.items()]
        if isinstance(value, list) and not option.multiple:
            raise click.BadParameter(f"{path}: `{key}` takes one value")
        # As text, values meet the same checks as flags: click would cut 2.5 to a whole number.
        texts = [str(one) for one in (value if isinstance(value, list) else [value])]
        context.default_map[option.name] = texts if option.multiple else texts[0]


config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    envvar="STREAM_MDL_CONFIG",
    is_eager=True,
    expose_value=False,
    callback=_read_config,
    help="A TOML file whose keys are these options. Flags and variables override it.",
)

state_option = click.option(
    "--state",
    type=click.Path(exists=True, path_type=Path),
    envvar="STREAM_MDL_STATE",
    required=True,
    help="A state folder, which may be in use, or one snapshot file.",
)
