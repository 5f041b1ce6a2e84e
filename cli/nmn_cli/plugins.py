import shlex
import sys
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import nmn_core
from nmn_cli import options
from nmn_cli.output import group
from nmn_core import Plugin, PluginKind, new_plugin, registry
from nmn_core.kit import Assignments, examples, print_json, print_table

app = group("List, start and check plugins.")
NAMES_SHOWN = 3


@app.command("list", epilog=examples("nmn plugins list", "nmn --plugin my_module.py plugins list --json"))
def list_plugins(as_json: options.Json = False) -> None:
    """List every plugin, with what it declares or why it did not load."""
    plugins = registry().plugins.values()
    if as_json:
        print_json(
            [
                {
                    "name": each.name,
                    "package": each.package,
                    "version": each.version,
                    "declares": [{"kind": spec.kind, "name": spec.name} for spec in each.declarations],
                    "error": each.error,
                }
                for each in plugins
            ]
        )
    else:
        rows = [
            (each.name, f"{each.package} {each.version}" if each.package else "a file", _contents(each))
            for each in plugins
        ]
        print_table(["plugin", "from", "declares"], rows)


@app.command(epilog=examples("nmn plugins new every", "nmn plugins new dots --kind dataset"))
def new(
    name: Annotated[str, Argument(help="The name of the plugin and of its folder.", show_default=False)],
    kind: Annotated[PluginKind, Option(case_sensitive=False, help="What it adds.")] = PluginKind.modules,
) -> None:
    """Write an installable package with a small working plugin, a test and a README."""
    folder = new_plugin(Path(name), kind)
    print(f"Wrote {folder}. Next:")
    print(f"  pip install -e {shlex.quote(str(folder.resolve()))}\n  nmn plugins check {folder.name}")


@app.command(
    epilog=examples(
        "nmn plugins check", "nmn plugins check gqa --data ~/gqa", "nmn --plugin mine.py plugins check mine"
    )
)
def check(
    name: Annotated[str | None, Argument(help="A plugin. By default all of them.", show_default=False)] = None,
    data: options.Data = None,
    encoder: options.Encoder = None,
    assignments: Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Hold plugins to the contract, and say what to change. The exit code is 1 if a check fails."""
    plugins = [registry().plugin(name)] if name else list(registry().plugins.values())
    settings = options.requested(None, assignments, data=data, encoder=encoder)

    findings = []
    for plugin in plugins:
        with redirect_stdout(sys.stderr):
            found = list(nmn_core.run_checks(plugin, settings))
        findings += found
        if not as_json:
            counts = Counter(each.status for each in found)
            print(f"{plugin.name}: {', '.join(f'{count} {status}' for status, count in counts.items())}")
            for each in found:
                if each.status != "passed":
                    print(f"  {each.status.upper()} {each}")
    if as_json:
        print_json([asdict(each) for each in findings])
    if any(each.status == "failed" for each in findings):
        raise Exit(1)


def _contents(plugin: Plugin) -> str:
    if plugin.error:
        return f"DID NOT LOAD: {plugin.error}"
    kinds = {
        kind: [spec.name for spec in specs]
        for kind, specs in groupby(sorted(plugin.declarations, key=lambda spec: spec.kind), lambda spec: spec.kind)
    }
    return "; ".join(
        f"{kind}: {', '.join(names) if len(names) <= NAMES_SHOWN else f'{len(names)} of them'}"
        for kind, names in kinds.items()
    )
