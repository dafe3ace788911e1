"""The docs' examples run, their links lead somewhere, and their tables are complete."""

import doctest
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import click
import msgspec
import pytest

from stream_mdl.answers import Prediction
from stream_mdl.cli import main
from stream_mdl.events import REASONS, Decoder, Event
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.settings import ModelSettings, Policy
from tests.support.examples import write_example_files

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: path.read_text() for name, path in PAGES.items()}


def blocks(page, language):
    return re.findall(rf"^ *```(?:{language})\n(.*?)^ *```", TEXTS[page], re.M | re.S)


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside the files that the docs speak of, and returns what it printed."""
    write_example_files(tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "STREAM_MDL_HTTP": "127.0.0.1:0"}

    def run(script):
        command = ["bash", "-o", "pipefail", "-ec", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def with_kafka(script, bootstrap, topic):
    script = re.sub(r"--topic \w+", f"--topic {topic}", script.replace("127.0.0.1:9092", bootstrap))
    return f"export STREAM_MDL_BOOTSTRAP={bootstrap}\n{script}"


@pytest.mark.parametrize("page", ["compare.md", "feedback.md", "files.md", "papers.md"])
def test_the_shell_examples_run_as_written(page, shell):
    printed = shell("".join(blocks(page, "sh")))
    assert "error rate" in printed
    assert set(re.findall(r"^ +rejected +(\S+)", printed, re.M)) == {"0"}


@pytest.mark.parametrize(("page", "result"), [("README.md", "error rate"), ("kafka.md", "resume")])
def test_the_examples_with_a_broker_run_as_written(page, result, shell, bootstrap, topic):
    local = [block for block in blocks(page, "sh") if "example.com" not in block]
    assert result in shell(with_kafka("".join(local), bootstrap, topic))


@pytest.mark.skipif(not shutil.which("curl"), reason="no curl")
def test_the_requests_shown_get_answers_with_the_keys_shown(shell, bootstrap, topic, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    replay = "stream-mdl generate --events 2000 | stream-mdl replay - --topic mail"
    shell(with_kafka(replay, bootstrap, topic))
    run = ["run", "--bootstrap", bootstrap, "--topic", topic, "--state", "s", "--http", address]
    worker = subprocess.Popen([sys.executable, "-m", "stream_mdl", *run], cwd=tmp_path)
    try:
        deadline = time.monotonic() + 300  # it may have to compile
        while '"group"' not in shell(f"curl -s {address}/domains/shopper-1 || true"):
            assert worker.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        examples = re.findall(r"^\$ (curl .*)\n(.*)", TEXTS["http.md"], re.M)
        assert examples
        for request, shown in examples:
            answer = shell(request.replace("127.0.0.1:9464", address))
            assert json.loads(answer).keys() == json.loads(shown).keys()
    finally:
        worker.terminate()
        worker.wait()


def test_the_records_shown_are_in_the_wire_format():
    event, prediction, _ = blocks("events.md", "json")
    shown = [block.encode() for block in (event, *blocks("mail.md", "json"))]
    assert [event.label for event in Decoder().decode(shown).events] == [1, -1]
    decoded = msgspec.json.decode(prediction, type=Prediction)
    assert msgspec.to_builtins(decoded) == json.loads(prediction)


def test_every_benchmark_shown_exists():
    shown = re.findall(r"python (?:-m )?benchmarks[./](\w+)", "".join(TEXTS.values()))
    assert shown and set(shown) <= {path.stem for path in (ROOT / "benchmarks").iterdir()}


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if ">>> " in text])
def test_the_python_examples_run_as_written(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testfile(str(PAGES[page]), module_relative=False)
    assert (result.failed, result.attempted > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_shown_has_the_options_shown(page):
    script = "".join(blocks(page, "sh|console|")).replace("\\\n", " ")
    for name, rest in re.findall(r"(?:^|[$|] )stream-mdl (\w+)([^|>\n]*)", script, re.M):
        command = main.get_command(None, name)
        known = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        shown = {word for word in shlex.split(rest, comments=True) if word.startswith("--")}
        assert shown <= known | {"--help"}, name


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_readme_lists_every_page():
    assert all(f"docs/{name}" in TEXTS["README.md"] for name in PAGES.keys() - {"README.md"})


def test_every_setting_of_run_is_described():
    everything = "".join(TEXTS.values())
    for option in main.get_command(None, "run").params:
        assert any(f"`{flag}" in everything for flag in option.opts), option.name


def test_the_numeric_defaults_shown_are_the_real_ones():
    shown = dict(re.findall(r"^\| `--([\w-]+)` \| ([\d.]+) \|", TEXTS["settings.md"], re.M))
    real = {
        field.name.replace("_", "-"): field.default
        for kind in (WorkerSettings, ModelSettings, Policy)
        for field in msgspec.structs.fields(kind)
        if type(field.default) in (int, float)
    }
    assert {name: float(value) for name, value in shown.items()} == real


def test_the_toml_example_is_accepted(tmp_path):
    (example,) = blocks("settings.md", "toml")
    (tmp_path / "run.toml").write_text(example)
    run = main.get_command(None, "run")
    context = run.make_context("run", ["--config", str(tmp_path / "run.toml")], click.Context(main))
    assert context.params["snapshot_every"] == tomllib.loads(example)["snapshot-every"]


def test_every_field_and_reason_of_the_wire_format_is_described():
    assert all(f"`{name}`" in TEXTS["events.md"] for name in (*Event.__struct_fields__, *REASONS))
