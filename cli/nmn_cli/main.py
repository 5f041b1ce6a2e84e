"""The `nmn` command. The core imports a name when it is first used, so `--help` never loads torch."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from nmn_cli import (
    ablate,
    ask,
    cache,
    compare,
    data,
    evaluate,
    explain,
    features,
    modules,
    parser,
    plugins,
    settings,
    train,
)
from nmn_cli.output import group
from nmn_core import registry
from nmn_core.kit import build_command, examples, tune_process
from nmn_schemas import CommandSpec, NmnError


class WithPluginCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *self._declared()]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        spec = self._declared().get(cmd_name)
        return build_command(spec) if spec else super().get_command(ctx, cmd_name)

    def _declared(self) -> dict[str, CommandSpec]:
        declared = registry().all(CommandSpec)
        for name in declared.keys() & self.commands.keys():
            raise NmnError(
                f"The plugin {registry().origin(declared[name]).plugin!r} declares the command {name!r}, "
                "which nmn has. Rename it."
            )
        return declared


app = group(
    "Neural module networks: answer questions about images with programs whose every step can be inspected.",
    epilog=examples("nmn train --features lxmert --matching soft", "nmn eval runs/nmn-1", "nmn modules list"),
    add_completion=True,
    kind=WithPluginCommands,
)
app.add_typer(train.app)
app.add_typer(evaluate.app)
app.add_typer(explain.app)
app.add_typer(ask.app)
app.add_typer(compare.app)
app.add_typer(ablate.app)
app.add_typer(modules.app, name="modules")
app.add_typer(plugins.app, name="plugins")
app.add_typer(data.app, name="data")
app.add_typer(features.app, name="features")
app.add_typer(parser.app, name="parser")
app.add_typer(settings.app, name="settings")
app.add_typer(cache.app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nmn {version('nmn-toolkit')}")
        raise typer.Exit


def _add_plugins(files: list[Path] | None) -> None:
    """Before the command is looked up, since one of them may declare it. Loader workers read the variable too."""
    if files:
        os.environ["NMN_PLUGINS"] = os.pathsep.join([os.environ.get("NMN_PLUGINS", ""), *map(str, files)])


@app.callback()
def before_any_command(
    plugin: Annotated[
        list[Path] | None,
        typer.Option(callback=_add_plugins, is_eager=True, help="A .py file to load as a plugin. May be repeated."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # A console may lack a question's letters.
    tune_process()
    atexit.register(gc.freeze)  # Collecting all of torch's objects would delay the exit by up to a second.
    try:
        app()
    except (NmnError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
