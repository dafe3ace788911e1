"""A slip on the command line gets one line that names it."""

import pytest
from click.testing import CliRunner

from stream_mdl.cli import main
from stream_mdl.transport.memory import MemoryLog

KAFKA = "--bootstrap 127.0.0.1:1 --topic t"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("text,label\n" + "a,1\nb,0\n" * 5)
    (tmp_path / "list.toml").write_text("snapshot-every = [1]")
    (tmp_path / "fraction.toml").write_text("groups = 2.5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate a.csv --withhold-labels nan", "nan is not a number"),
        ("demo --seconds nan", "nan is not a number"),
        ("evaluate a.csv --threshold 1", "`threshold` must be a number < 1"),
        ("evaluate a.csv --memory 999999TB", "smaller --memory"),
        ("evaluate a.csv --state a.csv/state", "a.csv/state: Not a directory"),
        (f"replay a.csv {KAFKA} --rate nan", "nan is not a number"),
        (f"run {KAFKA} --state s --config list.toml", "`snapshot-every` takes one value"),
        (f"run {KAFKA} --state s --config fraction.toml", "'2.5' is not a valid integer"),
    ],
)
def test_a_bad_value_is_named(line, message):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code != 0
    assert message in result.stderr.splitlines()[-1]


def test_an_interrupted_replay_says_that_events_are_already_sent(monkeypatch):
    def press_control_c_in_a_pause(seconds):
        if seconds:
            raise KeyboardInterrupt

    monkeypatch.setattr("stream_mdl.cli.replay.connect", lambda _: MemoryLog())
    monkeypatch.setattr("time.sleep", press_control_c_in_a_pause)
    result = CliRunner().invoke(main, f"replay a.csv {KAFKA} --rate 0.01".split())
    assert result.exit_code == 1
    assert "interrupted. Up to about 1 events are already in 't'" in result.stderr


def test_help_lists_every_option_of_run_with_the_workers_own_first():
    text = CliRunner().invoke(main, ["run", "--help"]).stdout
    assert all(option.opts[0] in text for option in main.get_command(None, "run").params)
    order = ["--topic", "Reaching Kafka:", "--bootstrap", "The model", "--groups", "The policy"]
    assert sorted(order, key=text.index) == order


def test_a_bad_setting_is_named_alike_for_a_new_and_a_saved_model():
    def last_line(line):
        return CliRunner().invoke(main, f"evaluate a.csv {line}".split()).output.splitlines()[-1]

    new = last_line("--groups 0")
    last_line("--state saved --memory 16MiB")
    assert last_line("--state saved --groups 0") == new
    assert "`groups` must be a whole number >= 1" in new
