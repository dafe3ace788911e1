from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from stream_mdl.cli import output
from stream_mdl.cli.setting_options import state_option

if TYPE_CHECKING:
    from stream_mdl.model import Model


@click.command()
@state_option
@click.option("--domain", help="Report on this domain alone.")
@click.option("--top", type=click.IntRange(0), default=20, help="How many domains to list.")
@output.json_option
def inspect(state: Path, domain: str | None, top: int, as_json: bool) -> None:
    """Show a saved model's lifetime counts, its groups, and its worst domains."""
    from stream_mdl import reports
    from stream_mdl.model import Model
    from stream_mdl.state.snapshot import open_whole
    from stream_mdl.state.store import Store, sources_at

    sources = sources_at(state)
    pipeline = open_whole(sources, {})
    if domain is not None:
        show_domain(Model(pipeline), domain, as_json)
        return
    totals, usage = pipeline.totals, pipeline.parameters.usage()
    topic = next(iter(sources.values())).manifest.topic
    summary = {
        **totals._asdict(),
        "domains": usage.domains,
        "error_rate": totals.errors / totals.labelled if totals.labelled else None,
        "own_weights": usage.own_weights,
        "waiting_events": usage.waiting_events,
        "paused": bool(pipeline.parameters.control["paused"][0]),
        "learner": pipeline.settings.learner,
        "topic": topic and topic.name,
        "fingerprint": reports.fingerprint(pipeline),
    }
    offsets = {p: s.manifest.progress[p].offset for p, s in sorted(sources.items()) if topic}
    groups, worst = reports.group_reports(pipeline), reports.worst_domains(pipeline, top)
    opposed = [d for d in reports.least_agreeing(pipeline, top) if (d.agreement or 0) < 0]
    snapshots = [path.name for path in Store(state).paths()]
    if as_json:
        lists = {"groups": groups, "worst": worst, "opposed": opposed, "snapshots": snapshots}
        output.print_json({**summary, "settings": pipeline.settings, "offsets": offsets, **lists})
        return
    output.print_groups(groups)
    output.print_domains("Domains, worst first", worst)
    output.print_domains("Domains that label against the population", opposed)
    output.print_table("Next offsets", ("partition", "offset"), offsets.items())
    output.print_table("", ("Snapshots",), ((name,) for name in snapshots))
    output.print_summary(summary)


def show_domain(model: "Model", name: str, as_json: bool) -> None:
    report = model.domain(name)
    if report is None:
        raise click.ClickException(f"the model has no domain {name!r}")
    if as_json:
        output.print_json({**msgspec.structs.asdict(report), "rejected": 0, "domains": 1})
    else:
        output.print_domains("", [report])
