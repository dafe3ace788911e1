"""CPU time and peak memory of each file reader, on generated reviews, at two sizes."""

import csv
import gzip
import io
import json
import multiprocessing
import random
import re
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from producers.source import Source
from stream_mdl.mapping import FieldMap

Reviews = Iterator[tuple[str, str, str]]  # domain, label, text
WORDS = 100


def reviews(count: int) -> Reviews:
    rng = random.Random(0)
    vocabulary = [str(number) for number in range(20_000)]
    texts = [" ".join(rng.choices(vocabulary, k=WORDS)) for _ in range(1000)]
    for _ in range(count):
        yield f"d{rng.randrange(10)}", rng.choice(("spam", "ham")), rng.choice(texts)


def json_lines(rows: Reviews) -> Iterator[str]:
    for domain, label, text in rows:
        yield json.dumps({"domain": domain, "label": 1 if label == "spam" else -1, "text": text})


def message(text: str) -> str:
    return f"From: a@example.org\nSubject: {text[:30]}\n\n{text}\n"


def counts(text: str) -> str:
    return " ".join(f"{word}:{count}" for word, count in Counter(text.split()).items())


def tagged(label: str, text: str) -> str:
    rating = 5 if label == "spam" else 1
    return (
        f"<review>\n<rating>\n{rating}\n</rating>\n<review_text>\n{text}\n</review_text>\n</review>"
    )


def as_lines(lines: Callable[[Reviews], Iterator[str]]) -> Callable[[Path, Reviews], None]:
    def write(path: Path, rows: Reviews) -> None:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
            file.writelines(line + "\n" for line in lines(rows))

    return write


def write_csv(path: Path, rows: Reviews) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("domain", "label", "text"), *rows])


def write_folder(path: Path, rows: Reviews) -> None:
    for number, (domain, label, text) in enumerate(rows):
        (path / domain / label).mkdir(parents=True, exist_ok=True)
        (path / domain / label / f"{number}.eml").write_text(message(text))


def write_tar(path: Path, rows: Reviews) -> None:
    with tarfile.open(path, "w") as archive:
        for number, (domain, label, text) in enumerate(rows):
            member = tarfile.TarInfo(f"{domain}/{label}/{number}.eml")
            member.size = len(content := message(text).encode())
            archive.addfile(member, io.BytesIO(content))


CASES = {
    "JSON Lines": ("a.jsonl", as_lines(json_lines), {}),
    "JSON Lines, gzip": ("a.jsonl.gz", as_lines(json_lines), {}),
    "JSON Lines, mapped": ("a.jsonl", as_lines(json_lines), {"fields": FieldMap(text=("text",))}),
    "JSON Lines, shuffled": ("a.jsonl", as_lines(json_lines), {"shuffle": True}),
    "CSV": ("a.csv", write_csv, {}),
    "mbox": ("a.mbox", as_lines(lambda rows: ("From a\n" + message(t) for *_, t in rows)), {}),
    "Folders": ("mail", write_folder, {}),
    "tar": ("a.tar", write_tar, {}),
    "svmlight": ("a.svm", as_lines(lambda rows: ("1 " + counts(t) for *_, t in rows)), {}),
    "Blitzer, counts": (
        "a.review",
        as_lines(lambda rows: (f"{counts(t)} #label#:{y}" for _, y, t in rows)),
        {},
    ),
    "Blitzer, tagged": ("a.review", as_lines(lambda rows: (tagged(y, t) for _, y, t in rows)), {}),
}


def measure(source: Source, count: int) -> str:
    start = time.process_time()
    read = sum(len(chunk.lines) for chunk in source.chunks())
    seconds = time.process_time() - start
    if read != count or source.rejected:
        raise RuntimeError(f"{source.paths}: {read} events read, {source.rejected} rejected")
    # getrusage would report the parent's peak.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return f"{seconds / count * 1e6:.1f} us, {peak // 1024} MB"


@click.command(help=__doc__)
@click.option("--events", default=10_000, help="The smaller size; the larger is ten times that.")
def main(events: int) -> None:
    sizes = (events, 10 * events)
    print(f"| Per event, and peak memory | {sizes[0]:,} events | {sizes[1]:,} events |")
    print("|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh_process:
        for title, (name, write, settings) in CASES.items():
            cells = [title]
            for size in sizes:
                with tempfile.TemporaryDirectory() as folder:
                    write(Path(folder, name), reviews(size))
                    source = Source((str(Path(folder, name)),), **({"shuffle": False} | settings))
                    cells.append(fresh_process.apply(measure, (source, size)))
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
