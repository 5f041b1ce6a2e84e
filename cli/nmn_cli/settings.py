import json
from typing import Annotated

from pydantic_core import to_jsonable_python
from typer import Argument

from nmn_cli import options
from nmn_cli.output import group
from nmn_core import registry
from nmn_core.kit import examples, print_json, print_table, settings_section
from nmn_schemas import RunConfig, Settings

app = group("The keys that --set, --config and --vary take.")


@app.command("list", epilog=examples("nmn settings list", "nmn settings list nscl --json"))
def list_settings(
    name: Annotated[
        str | None, Argument(help="A model, backend, dataset or other declaration. By default all.", show_default=False)
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List settings with their meanings. A model may choose other values than these defaults, to suit the data."""
    declared = [spec for plugin in registry().plugins.values() for spec in plugin.declarations if spec.settings]
    sections = [settings_section(name)] if name else declared
    classes = ({} if name else {"": RunConfig}) | {f"{spec.name}.": spec.settings or Settings for spec in sections}
    listed = [
        {
            "key": prefix + key,
            "default": to_jsonable_python(info.get_default(call_default_factory=True)),
            "meaning": info.description or "",
        }
        for prefix, kind in classes.items()
        for key, info in kind.model_fields.items()
        if prefix + key != "settings"
    ]
    if as_json:
        print_json(listed)
    else:
        print_table(
            ["key", "default", "meaning"],
            [(each["key"], json.dumps(each["default"]), each["meaning"]) for each in listed],
        )
