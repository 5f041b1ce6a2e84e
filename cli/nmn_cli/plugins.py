from itertools import groupby

from nmn_cli import options
from nmn_cli.output import examples, group, print_json, print_table
from nmn_core.registry import Plugin, registry

app = group("The installed plugins.")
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
