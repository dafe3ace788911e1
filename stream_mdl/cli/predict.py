import dataclasses
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from stream_mdl.cli import output
from stream_mdl.cli.input_options import content_options
from stream_mdl.cli.sections import Sectioned
from stream_mdl.cli.setting_options import setting_options, state_option
from stream_mdl.events import Event, has_content
from stream_mdl.settings import Policy

if TYPE_CHECKING:
    from producers.source import Source
    from stream_mdl.answers import Explanation, Prediction

logger = logging.getLogger(__name__)

# One word, the start of a path, or a file's suffix at the end.
_LIKE_A_PATH = re.compile(r"\A\S*\Z|\A(\.{0,2}|~)/|/\Z|\.[a-z]\w{0,8}\Z", re.I)
_SHOWN_CHARACTERS = 60
_PLACES = 3


@click.command(cls=Sectioned)
@content_options
@state_option
@click.option("--text", "texts", multiple=True, help="A text to score. Repeatable.")
@click.option("--domain", help="Answer for this domain, whatever the input names.")
@click.option("--explain", is_flag=True, help="Show the words that mattered most.")
@click.option("--words", type=click.IntRange(1), default=10, help="How many --explain shows.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each prediction.")
@setting_options(Policy, only=("threshold", "domain_thresholds", "unsure"))
def predict(
    source: "Source",
    state: Path,
    texts: tuple[str, ...],
    domain: str | None,
    explain: bool,
    words: int,
    as_json: bool,
    settings: dict[str, Any],
) -> None:
    """Score texts, files or standard input with a saved model, and learn nothing.

    Thresholds that are not given are those that the model was saved with.
    """
    from stream_mdl.model import Model

    if _are_texts(source.paths):
        logger.info("no file has that name, so it is scored as text")
        texts, source = (*texts, *source.paths), dataclasses.replace(source, paths=())
    elif not texts and not source.paths:
        if sys.stdin.isatty():
            raise click.UsageError("give a text, a file, or something on standard input")
        source = dataclasses.replace(source, paths=("-",))

    model = Model.load(state, **settings)
    if domain and not model.domain(domain):
        logger.warning("the model has not seen the domain %r, and answers as for a new one", domain)
    scored = 0
    for origins, events in _inputs(texts, source):
        if domain is not None:
            events = [msgspec.structs.replace(event, domain=domain) for event in events]
        answers = model.classify_many(events, explain=words if explain else 0)
        _print(origins, answers, as_json)
        scored += len(answers)
    if not scored:
        raise click.ClickException("the input holds nothing to score")
    if source.rejected:
        logger.error("%d record(s) could not be scored", source.rejected)
        sys.exit(output.SOME_WERE_SKIPPED)


def _are_texts(arguments: Sequence[str]) -> bool:
    """Only where no argument can be a mistyped file name."""
    # Unlike `Path.exists`, this takes a text that is too long for a file name.
    missing = [a for a in arguments if a != "-" and not os.path.exists(a)]  # noqa: PTH110
    for argument in missing:
        in_a_folder = os.path.isdir(argument.partition("/")[0])  # noqa: PTH112
        if len(missing) < len(arguments) or in_a_folder or _LIKE_A_PATH.search(argument):
            raise click.UsageError(f"there is no file {argument!r}; to score a text, give --text")
    return bool(missing)


def _inputs(texts: Sequence[str], source: "Source") -> Iterator[tuple[list[str], list[Event]]]:
    """Batches of events with content, and where each came from."""
    if texts:
        cut = _SHOWN_CHARACTERS
        shown = [f'"{text[:cut]}{"..." * (len(text) > cut)}"' for text in texts]
        yield shown, [Event(text=text) for text in texts]
    for chunk in source.chunks() if source.paths else ():
        events = chunk.batch.events
        kept = [position for position, event in enumerate(events) if has_content(event)]
        yield list(map(chunk.origin, kept)), [events[position] for position in kept]


def _print(origins: list[str], answers: list["Prediction"], as_json: bool) -> None:
    for origin, answer in zip(origins, answers, strict=True):
        if as_json:
            output.print_json({**msgspec.to_builtins(answer), "input": origin})
            continue
        label = "positive" if answer.label > 0 else "negative"
        cells = (
            label + " (unsure)" * bool(answer.unsure),
            f"p={answer.probability:.4f}",
            f"domain={answer.domain}",
            f"group={answer.group}",
            origin,
        )
        click.echo(output.printable("  ".join(cells)))
        if answer.explanation is not msgspec.UNSET:
            header = ("word", "found in", "shared", "group", "own", "total")
            output.print_table("", header, _rows(answer.explanation))


def _rows(explanation: "Explanation") -> Iterator[tuple[str, ...]]:
    """The rest takes up the rounding, so that the figures add up as they are shown."""

    def row(name: str, source: str, parts: list[float], bias: float = 0) -> tuple[str, ...]:
        figures = [f"{figure:+z.{_PLACES}f}" for figure in (*parts, sum(parts) + bias)]
        return name, source, *[""] * (4 - len(figures)), *figures

    rest = whole = [
        round(p, _PLACES) for p in (explanation.shared, explanation.group, explanation.own)
    ]
    for word in explanation.words:
        parts = [round(part, _PLACES) for part in (word.shared, word.group, word.own)]
        rest = [left - part for left, part in zip(rest, parts, strict=True)]
        yield row(word.text, word.source, parts)
    bias = round(explanation.bias, _PLACES)
    yield row("(the rest)", "", rest)
    yield row("(bias)", "", [], bias)
    yield row("(score)", "", whole, bias)
