"""The interfaces that need no broker: `evaluate`, Python, and starting up."""

import json
import os
import tempfile
import time
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from timeit import timeit

from benchmarks.speed.peers import river_model
from benchmarks.speed.timing import OURS, PEERS, header, medians, row, timed
from stream_mdl import Model
from stream_mdl.adaptation.fead import Fead
from stream_mdl.service.health import Health
from stream_mdl.service.http import serve
from stream_mdl.service.metrics import Metrics

RIVER_EVENTS = 5000
SINGLE_CALLS = 100_000


def evaluate(files: dict, rounds: int) -> None:
    header(
        "Shape", "Events", "Ours, events/s", "x VW, wall", "x VW, CPU", "x River", "MiB", "VW's MiB"
    )
    for shape, (count, ours, theirs) in files.items():
        contenders = {
            "ours": partial(_cost, *OURS, "evaluate", ours, "--json"),
            "vw": partial(_cost, *PEERS, "vw", theirs),
            "river": partial(_printed, *PEERS, "river", ours, RIVER_EVENTS),
        }
        (wall, cpu, peak), (vw_wall, vw_cpu, vw_peak), (river, _) = medians(
            contenders, rounds
        ).values()
        ratios = vw_wall / wall, vw_cpu / cpu, river / RIVER_EVENTS * count / wall
        figures = (f"{ratio:.1f}" for ratio in ratios)
        row(shape, f"{count:,}", f"{count / wall:,.0f}", *figures, round(peak), round(vw_peak))


def _cost(*words):
    return timed(*words)[:3]


def _printed(*words):
    return list(map(float, timed(*words).output.split()))


def python(files: dict, rounds: int) -> None:
    header("Shape", "`learn_one`, us", "x River", "`predict_one`, us", "x River")
    Model().learn_many(map(str, range(20_000)), [True, False] * 10_000)  # loads every kernel
    for shape, (_, path, _) in files.items():
        with path.open("rb") as lines:
            events = [json.loads(line) for line in islice(lines, SINGLE_CALLS)]
        labels = [event.pop("label") > 0 for event in events]
        contenders = {
            "ours": partial(_calls, Model, events, labels),
            "river": partial(_calls, river_model, events[:RIVER_EVENTS], labels[:RIVER_EVENTS]),
        }
        found = medians(contenders, rounds)
        pairs = zip(found["ours"], found["river"], strict=True)
        row(shape, *(f"{n:.1f}" for ours, river in pairs for n in (ours * 1e6, river / ours)))


def _calls(make, events, labels):
    model, started = make(), time.perf_counter()
    for event, label in zip(events, labels, strict=True):
        model.learn_one(event, label)
    learned = time.perf_counter()
    for event in events:
        model.predict_one(event)
    return (learned - started) / len(events), (time.perf_counter() - learned) / len(events)


def start(files: dict, rounds: int) -> None:
    header("Start", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        sample, state = Path(folder, "sample.jsonl"), Path(folder, "state")
        with next(iter(files.values()))[1].open("rb") as lines:
            sample.write_bytes(b"".join(islice(lines, 20_000)))
        empty_cache = "env", f"STREAM_MDL_CACHE={folder}{os.sep}cache"
        first = timed(*empty_cache, *OURS, "evaluate", sample, "--json", "--state", state)
        row("The first `evaluate`, which compiles", f"{first.wall:.1f}")
        commands = {
            "`--help`": ["--help"],
            "`predict`": ["predict", "--state", state, "--text", "hi"],
        }
        found = medians({n: partial(_cost, *OURS, *c) for n, c in commands.items()}, rounds + 2)
        for name, (wall, _, _) in found.items():
            row(name, f"{wall:.2f}")


def sizes(files: dict, rounds: int) -> None:
    """Each learner, and saving and loading, at two sizes."""
    header("Task", "20,000 reviews, us each", "200,000 reviews, us each")
    with files["reviews"][1].open("rb") as lines:
        events = [json.loads(line) for line in islice(lines, 200_000)]
    for learner in ("mdr", "mdr-paper", "single", "separate", "feature-splitting"):
        _tasks(learner, events[:500])
        small, large = (_tasks(learner, events[:count]) for count in (20_000, 200_000))
        for task in small if learner == "mdr" else ["learn_many"]:
            row(f"`{task}`, {learner}", f"{small[task]:.1f}", f"{large[task]:.1f}")


def requests(files: dict, rounds: int) -> None:
    """HTTP and FEAD, at two sizes."""
    header("Task", "Reviews", "us each", "Reviews", "us each")
    with files["reviews"][1].open("rb") as lines:
        events = [json.loads(line) for line in islice(lines, 22_000)]
    pairs, model = [(event, event["label"]) for event in events], Model()
    model.learn_many(*zip(*pairs, strict=True))
    metrics = Metrics(model.pipeline)
    health = Health(metrics)
    health.set_not_ready(None)
    server = serve("127.0.0.1:0", metrics, health, model, token=None, owns=bool, partition=len)
    with closing(server), closing(HTTPConnection(server.address)) as connection:

        def post(count):
            connection.request("POST", "/predict", json.dumps(events[:count]))
            assert len(json.load(connection.getresponse())) == count

        def fead(count):
            Fead.fit(pairs[:count], pairs[-count // 10 :])

        for name, task, counts, repeats in (
            ("`POST /predict`", post, (1, 10), 200),
            ("`POST /predict`", post, (100, 1000), 10),
            ("`Fead.fit`", fead, (2000, 20_000), 1),
        ):
            task(counts[0])
            took = (timeit(partial(task, n), number=repeats) / repeats / n for n in counts)
            row(
                name,
                *(f"{x:,.0f}" for n, t in zip(counts, took, strict=True) for x in (n, t * 1e6)),
            )


def _tasks(learner: str, events: list) -> dict:
    model, took = Model(learner=learner), {}
    with tempfile.TemporaryDirectory() as folder:
        tasks = {
            "learn_many": lambda: model.learn_many(events, [event["label"] for event in events]),
            "predict_many": lambda: model.predict_many(events),
            "save": lambda: model.save(folder),
            "load": lambda: Model.load(folder),
        }
        for name, task in tasks.items():
            started = time.perf_counter()
            task()
            took[name] = (time.perf_counter() - started) / len(events) * 1e6
    return took
