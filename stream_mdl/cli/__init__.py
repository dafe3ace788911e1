"""The `stream-mdl` command. Modules here import heavy libraries late, so that help is quick."""

import atexit
import gc
import importlib
import logging
import os
from typing import Any

import click

from stream_mdl.errors import StreamMdlError

# Each command is the function of its name in this module of the package.
COMMANDS = {
    "demo": "demo",
    "replay": "replay",
    "run": "run",
    "evaluate": "evaluate",
    "compare": "compare",
    "inspect": "inspect",
    "rollback": "rollback",
    "predict": "predict",
    "adapt": "adapt",
    "reproduce": "reproduce",
    "generate": "generate",
    "forget": "control",
    "pause": "control",
    "resume": "control",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except StreamMdlError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            # Only making a folder raises this one.
            cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{cause or error}") from error
        except MemoryError as error:
            raise click.ClickException("out of memory: give a smaller --memory") from error

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Whole first paragraphs, which click would cut short."""
        helps = {name: getattr(self.get_command(ctx, name), "help", "") for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, " ".join(text.split("\n\n")[0].split())) for name, text in helps.items()]
            )


@click.group(
    cls=Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 120,
    },
)
@click.version_option(package_name="stream-mdl")
def main() -> None:
    """Classify mail and reviews for very many domains, and learn from every label."""
    # Nothing here gains from its threads, and they spin for a while on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make objects by the hundred thousand, and collecting among them is time lost.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("stream_mdl", "producers"):
        logging.getLogger(package).setLevel(logging.INFO)
