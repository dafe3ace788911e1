"""`run` against plain consumers, timed by when the broker appended their predictions."""

import os
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.speed.peers import PARTITIONS
from benchmarks.speed.timing import OURS, PEERS, header, medians, row, timed
from stream_mdl.transport.connect import Connection, connect

CLIENTS = ("confluent", "kafka-python")
# A slower consumer reads less of the topic. Ours reads all of it.
PEER_EVENTS = {"nothing": 100_000, "vw": 25_000, "river": 4000}
LATENCY_SECONDS = 70  # takes in one snapshot at the default interval


class Bench:
    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self.log = connect(Connection(bootstrap))
        self._admin = AdminClient({"bootstrap.servers": bootstrap})

    @contextmanager
    def topic(self):
        name = f"speed-{uuid.uuid4().hex[:8]}"
        config = {"message.timestamp.type": "LogAppendTime"}
        self._admin.create_topics([NewTopic(name, PARTITIONS, config=config)])[name].result()
        self.log.ensure(name, PARTITIONS)
        try:
            yield name
        finally:
            self.log.delete(name)
            self.log.delete(f"{name}.rejected")

    def command(self, who: str, client: str, topic: str, output: str, state: str, count: int):
        if who != "ours":
            return [*PEERS, "consume", who, client, self.bootstrap, topic, output, str(count)]
        where = ["--bootstrap", self.bootstrap, "--topic", topic, "--predictions-topic", output]
        return [*OURS, "run", *where, "--state", state, "--client", client, "--http", "127.0.0.1:0"]

    def count(self, topic: str) -> int:
        return sum(span.end for span in self.log.spans(topic).values())

    def append_times(self, topic: str) -> list[np.ndarray]:
        """In milliseconds, for each partition."""
        times, left = [[] for _ in range(PARTITIONS)], self.count(topic)
        with closing(self.log.reader(topic)) as reader:
            reader.assign(dict.fromkeys(range(PARTITIONS), 0))
            while left:
                for records in reader.poll(1, 20_000):
                    times[records.partition] += records.timestamps
                    left -= len(records.offsets)
        return [np.array(each, np.int64) for each in times]

    def rate(self, who: str, client: str, topic: str):
        with self.topic() as output, tempfile.TemporaryDirectory() as state:
            words = self.command(who, client, topic, output, state, PEER_EVENTS.get(who, 0))
            cost = timed(*words, *["--stop-at-end"] * (who == "ours"))
            times = np.concatenate(self.append_times(output))
        return (times > times.min()).sum() / np.ptp(times) * 1000, cost.peak_mib

    def p99(self, who: str, path: Path, rate: float) -> float:
        with path.open("rb") as lines:
            events = [msgspec.json.decode(line) for line in islice(lines, 300_000)]
        records = cycle([(e["domain"].encode(), msgspec.msgpack.encode(e)) for e in events])
        with (
            self.topic() as topic,
            self.topic() as output,
            tempfile.TemporaryDirectory() as state,
            closing(self.log.writer()) as writer,
            subprocess.Popen(
                self.command(who, CLIENTS[0], topic, output, state, 10**12)
            ) as process,
        ):
            try:
                writer.send(topic, *zip(next(records), strict=True), 0)
                writer.flush()
                while not self.count(output):
                    time.sleep(0.2)
                started, sent = time.monotonic(), 0
                while (elapsed := time.monotonic() - started) < LATENCY_SECONDS:
                    if due := list(islice(records, int(elapsed * rate) - sent)):
                        writer.send(topic, *zip(*due, strict=True))
                        sent += len(due)
                    time.sleep(0.005)
                writer.flush()
                while self.count(output) <= sent:
                    time.sleep(0.2)
            finally:
                process.terminate()
            # Both keep a partition's order, so the n-th prediction is for the n-th event.
            pairs = zip(self.append_times(topic), self.append_times(output), strict=True)
            return np.percentile(np.concatenate([out - in_ for in_, out in pairs]), 99)

    def idle_share(self, client: str, seconds: float = 15) -> float:
        def used() -> float:
            fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
            return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

        with (
            self.topic() as topic,
            self.topic() as output,
            tempfile.TemporaryDirectory() as state,
            subprocess.Popen(self.command("ours", client, topic, output, state, 0)) as process,
        ):
            time.sleep(6)
            before = used()
            time.sleep(seconds)
            share = (used() - before) / seconds
            process.terminate()
        return share


def throughput(bench: Bench, files: dict, rounds: int) -> dict:
    """Returns our rate for each shape and client."""
    header(
        "Shape",
        "Client",
        "Ours, events/s",
        "x VW",
        "x River",
        "x do-nothing loop",
        "MiB",
        "`replay`, events/s",
    )
    rates = {}
    for shape, (count, path, _) in files.items():
        for client in CLIENTS:
            with bench.topic() as topic:
                where = "--bootstrap", bench.bootstrap, "--topic", topic, "--client", client
                replay = timed(*OURS, "replay", path, *where)
                names = "ours", "vw", "river", "nothing"
                found = medians({n: partial(bench.rate, n, client, topic) for n in names}, rounds)
            ours, peak = found.pop("ours")
            ratios = (f"{ours / theirs:.2f}" for theirs, _ in found.values())
            row(shape, client, f"{ours:,.0f}", *ratios, round(peak), f"{count / replay.wall:,.0f}")
            rates[shape, client] = ours
    return rates


def latency(bench: Bench, path: Path, rate: float, rounds: int) -> None:
    header("Reviews/s", "Our p99, ms", "Do-nothing loop's p99, ms")
    found = [[bench.p99(who, path, rate) for who in ("ours", "nothing")] for _ in range(rounds)]
    cells = (f"{np.median(p):.0f} ({min(p):.0f} to {max(p):.0f})" for p in np.transpose(found))
    row(f"{rate:,.0f}", *cells)


def idle(bench: Bench) -> None:
    header("Client", "Share of a core while idle")
    for client in CLIENTS:
        row(client, f"{bench.idle_share(client):.1%}")
