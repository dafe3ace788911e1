"""`stream-mdl adapt`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from stream_mdl.cli import output
from stream_mdl.cli.input_options import input_options
from stream_mdl.cli.sections import Sectioned

if TYPE_CHECKING:
    from producers.source import Source

COMBINATIONS, FITTED = ("l2", "kl"), ("fead", "pooled", "easyadapt")
_FITTING = ("method", "out", "sources", "domain", "targets", "penalty")
_OPTIONS_OF = {
    **dict.fromkeys(COMBINATIONS, ("method", "out", "sources", "domain", "weighting")),
    **dict.fromkeys(FITTED, _FITTING),
    "fead": (*_FITTING, "groups", "evenness"),
    "score": ("score", "each"),
}


@click.command(cls=Sectioned)
@click.option(
    "--method",
    type=click.Choice(COMBINATIONS + FITTED),
    default="l2",
    help="l2 and kl combine states. The others train on files.",
)
@click.option(
    "--state",
    "--out",
    "out",
    type=click.Path(path_type=Path),
    help="Where the result goes: a new state folder for l2 and kl, else a model file.",
)
@click.option(
    "--source", "sources", multiple=True, metavar="DOMAIN", help="Repeatable.  [default: all]"
)
@click.option("--domain", help="The new domain. In files, its events are the target's.")
@click.option(
    "--weighting",
    type=click.Choice(("uniform", "variance")),
    default="variance",
    help="l2, kl: variance favours the sources that know a feature best.",
)
@click.option(
    "--target",
    "targets",
    type=click.Path(exists=True),
    multiple=True,
    help="Files with the target's events, in place of --domain. Repeatable.",
)
@click.option(
    "--group",
    "groups",
    multiple=True,
    default=("total", "frequent"),
    metavar="NAME[=PART,...]",
    help="fead: a group of text, mail sections or features:PATTERN. Repeatable.",
)
@click.option("--penalty", type=float, help="On squared logistic weights.  [default: 0.005]")
@click.option(
    "--evenness",
    type=float,
    help="fead: pulls the groups' weights together; 0 is the poster's algorithm.  [default: 30]",
)
@click.option(
    "--score",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Train nothing: score the files with this model file.",
)
@click.option("--each", is_flag=True, help="With --score, print a JSON line for each event.")
@output.json_option
@input_options
def adapt(source: "Source", as_json: bool, **options: Any) -> None:
    """Build a model for a new domain.

    With l2 or kl, each PATH is a state, and the classifiers of its domains are combined. With fead
    or its baselines, each PATH holds labelled events, and the target needs a few labels too.
    """
    mode, context = "score" if options["score"] else options["method"], click.get_current_context()
    for option in context.command.params:
        is_foreign = option.name in options and option.name not in _OPTIONS_OF[mode]
        if is_foreign and context.get_parameter_source(str(option.name)) != ParameterSource.DEFAULT:
            where = "--score" if mode == "score" else f"--method {mode}"
            raise click.UsageError(f"{option.opts[0]} has no meaning with {where}")
    source.shuffle = bool(source.shuffle)  # a fitted model does not depend on the order
    if mode == "score":
        summary = _score(source, options["score"], options["each"])
    elif options["out"] is None:
        raise click.UsageError("say where the result goes with --state (or --out)")
    else:
        summary = (_combine if mode in COMBINATIONS else _fit)(source, options)
    if not options["each"]:
        (output.print_json if as_json else output.print_summary)(summary)


def _combine(source: "Source", options: dict[str, Any]) -> dict[str, object]:
    from stream_mdl.adaptation.combine import adapt
    from stream_mdl.model import Model
    from stream_mdl.state.store import Store

    if Store(options["out"]).paths():
        raise click.UsageError(f"{options['out']} holds a model already; name a new folder")
    model = adapt(
        [Model.load(path) for path in source.paths],
        options["sources"],
        domain=options["domain"],
        combination=options["method"],
        weighting=options["weighting"],
    )
    model.save(options["out"])
    return {"learner": model.pipeline.settings.learner, "saved": str(options["out"])}


def _fit(source: "Source", options: dict[str, Any]) -> dict[str, object]:
    from stream_mdl.adaptation.documents import Documents
    from stream_mdl.adaptation.fead import Fead

    domain, wanted, out = options["domain"], set(options["sources"]), options["out"]
    if (domain is None) == (not options["targets"]):
        raise click.UsageError("name the target with either --domain or --target")
    if out.exists() or not out.parent.is_dir():
        raise click.UsageError(f"{out} must be a new file, in a folder that exists")
    groups: dict[str, list[str]] = {
        name: parts.split(",") if parts else []
        for name, _, parts in (group.partition("=") for group in options["groups"])
    }
    taught, tuning, seen = Documents(groups=groups), Documents(groups=groups), set()
    with output.progress_bar("reading", source.total_bytes) as advance:
        for chunk in source.chunks():
            events = [event for event in chunk.batch.events if event.domain]
            seen |= {event.domain for event in events} & (wanted | {domain})
            tuning.add([event for event in events if event.domain == domain])
            others = (e for e in events if e.domain != domain and e.label)
            taught.add([event for event in others if not wanted or event.domain in wanted])
            advance(chunk.bytes_read)
    if missing := (wanted | {domain}) - seen - {None}:
        raise click.ClickException(f"the files have no domain {min(missing)!r}")
    if options["targets"]:
        for chunk in dataclasses.replace(source, paths=options["targets"]).chunks():
            tuning.add(chunk.batch.events)
    given = {name: options[name] for name in ("penalty", "evenness") if options[name] is not None}
    model = Fead.fit_documents(taught, tuning, groups=groups, method=options["method"], **given)
    model.save(out)
    weights = {f"weight_of_{name}": weight for name, weight in model.group_weights.items()}
    return {**weights, "saved": str(out)}


def _score(source: "Source", path: Path, each: bool) -> dict[str, object]:
    import numpy as np

    from stream_mdl.adaptation.documents import Documents
    from stream_mdl.adaptation.fead import Fead
    from stream_mdl.evaluation.scores import Scores
    from stream_mdl.work import OUTCOME

    model, scores, count = Fead.load(path), Scores(), 0
    source.only_content = each
    for chunk in source.chunks():
        documents = Documents(chunk.batch.events)
        events = [chunk.batch.events[at] for at in documents.positions]
        outcomes = np.zeros(len(events), OUTCOME)
        outcomes["probability"] = model.probabilities(documents)
        outcomes["graded"] = [event.label or 0 for event in events]
        scores.add(outcomes)
        count += len(events)
        for event, p in zip(events, outcomes["probability"].tolist(), strict=True) if each else ():
            label = 1 if p > 0.5 else -1
            output.print_json(
                {"id": event.id, "domain": event.domain, "label": label, "probability": p}
            )
    labelled, errors = int(scores.counts.sum()), scores.at(0.5).errors
    return {
        "events": count,
        "labelled": labelled,
        "errors": errors,
        "rejected": source.rejected,
        "error_rate": errors / labelled if labelled else None,
        "log_loss": scores.log_loss,
        "auc": scores.auc,
    }
