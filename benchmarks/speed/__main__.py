import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import click

from benchmarks.speed import kafka, local, shapes
from tests.support.broker import local_broker

EVENTS = {"tweets": 2_000_000, "reviews": 500_000, "mail": 500_000}
LOCAL = {
    part.__name__: part
    for part in (local.evaluate, local.python, local.start, local.sizes, local.requests)
}
PARTS = (*LOCAL, "kafka", "latency", "idle")


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--shape", "chosen", multiple=True, type=click.Choice(EVENTS), default=list(EVENTS))
@click.option("--events", type=int, help="The length of every stream.")
@click.option("--rounds", default=3)
@click.option("--bootstrap", help="Without it, a broker is started from Maven.")
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the streams in this folder.")
def main(data, parts, chosen, events, rounds, bootstrap, keep):
    """Time ours and the peers in turn, on the corpora in the folder DATA."""
    parts = parts or PARTS
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        counts = {shape: events or EVENTS[shape] for shape in chosen}
        files = {s: (count, *shapes.write(data, s, count, folder)) for s, count in counts.items()}
        for name, part in LOCAL.items():
            if name in parts:
                part(files, rounds)
        if set(parts) <= LOCAL.keys():
            return
        bench = kafka.Bench(bootstrap or stack.enter_context(local_broker()).bootstrap)
        stack.enter_context(closing(bench.log))
        if "kafka" in parts or "latency" in parts:
            rates = kafka.throughput(bench, files, rounds)
        if "latency" in parts:
            kafka.latency(bench, files["reviews"][1], rates["reviews", "confluent"] / 2, rounds)
        if "idle" in parts:
            kafka.idle(bench)


main()
