"""The `nmn` command. Each command imports the core when it runs, so that `--help` never loads torch."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, cast

import typer

from nmn_cli import ablate, concepts, data, evaluate, explain, features, modules, parser, plugins, train
from nmn_cli.output import examples, group
from nmn_core.process import tune_process
from nmn_schemas import NmnError

app = group(
    "Neural module networks: answer questions about images with programs whose every step can be inspected.",
    epilog=examples("nmn train --features lxmert --matching soft", "nmn eval runs/nmn-1", "nmn modules list"),
    add_completion=True,
)
app.add_typer(train.app)
app.add_typer(evaluate.app)
app.add_typer(explain.app)
app.add_typer(concepts.app)
app.add_typer(ablate.app)
app.add_typer(modules.app, name="modules")
app.add_typer(plugins.app, name="plugins")
app.add_typer(data.app, name="data")
app.add_typer(features.app, name="features")
app.add_typer(parser.app, name="parser")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nmn {version('nmn-toolkit')}")
        raise typer.Exit


@app.callback()
def before_any_command(
    plugin: Annotated[list[Path] | None, typer.Option(help="A .py file to load as a plugin. May be repeated.")] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    if plugin:
        # Loader workers read the variable too.
        os.environ["NMN_PLUGINS"] = os.pathsep.join([os.environ.get("NMN_PLUGINS", ""), *map(str, plugin)])


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # A console may lack a question's letters.
    tune_process()
    atexit.register(gc.freeze)  # Collecting all of torch's objects would delay the exit by up to a second.
    try:
        app()
    except (NmnError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
