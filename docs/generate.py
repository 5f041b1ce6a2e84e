"""Fills the manual's reference tables from the code: python docs/generate.py

A page asks for a table with two comments, and whatever stands between them is replaced:

    <!-- generated: fields ModuleSpec -->
    <!-- end of generated -->

The first word names one of `TABLES`, and any others are its arguments.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

import nmn_schemas
from nmn_cli.main import app
from nmn_core.base.registry import TOOLKIT, load, registry
from nmn_schemas import CommandSpec, ModuleSpec, RunConfig
from nmn_schemas.declarations import Declaration

DOCS = Path(__file__).parent
GENERATED = re.compile(
    r"^<!-- generated: (?P<request>.*?) -->\n.*?^<!-- end of generated -->$", re.DOTALL | re.MULTILINE
)
FAMILIES = ("attention", "boolean", "answer", "reasoning")  # These come first.


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(columns), "|---" * len(columns) + "|", *map(line, rows)])


def built_in_declarations() -> dict[str, list[Declaration]]:
    """By plugin. Whatever else is installed stays out of the manual."""
    return {name: list(plugin.declarations) for name, plugin in registry().plugins.items() if plugin.package == TOOLKIT}


def module_tables() -> str:
    def row(spec: ModuleSpec) -> list[str]:
        formula = (load(spec.neural).__doc__ or "").partition("\n")[0] if spec.neural else ""
        return [f"`{spec.signature}`", spec.summary, formula]

    sections = []
    for plugin, specs in (dict.fromkeys(FAMILIES) | built_in_declarations()).items():
        if rows := [row(spec) for spec in specs if isinstance(spec, ModuleSpec)]:
            sections += [f"## The {plugin} plugin", table(["Module", "Meaning", "Neural body"], rows)]
    return "\n\n".join(sections)


def settings_table(fields: dict[str, FieldInfo], prefix: str = "") -> str:
    def row(key: str, field: FieldInfo) -> list[str]:
        default = to_jsonable_python(field.get_default(call_default_factory=True))
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
        return [f"`{prefix}{key}`", shown, field.description or ""]

    return table(["Key", "Default", "Meaning"], [row(key, field) for key, field in fields.items()])


def run_settings() -> str:
    return settings_table({key: field for key, field in RunConfig.model_fields.items() if key != "settings"})


def plugin_settings() -> str:
    specs = [spec for declared in built_in_declarations().values() for spec in declared if spec.settings]
    sections = []
    for spec in sorted(specs, key=lambda each: (each.kind, each.name)):
        rows = settings_table(spec.settings.model_fields, f"{spec.name}.")
        sections += [f"### The {spec.kind} {spec.name}", spec.summary, rows]
    return "\n\n".join(filter(None, sections))


def declaration_fields(name: str) -> str:
    """`Declaration` gives the fields that all kinds share, and any other name that kind's own."""

    def row(key: str, field: FieldInfo) -> list[str]:
        if field.is_required():
            default = "required"
        elif field.default_factory or field.default in (None, "", (), {}, frozenset()):
            default = ""
        else:
            default = f"`{field.default!r}`"
        return [f"`{key}`", default, field.description or ""]

    kind = Declaration if name == "Declaration" else getattr(nmn_schemas, name)
    inherited = Declaration.model_fields if name.endswith("Spec") else {}
    rows = [row(key, field) for key, field in kind.model_fields.items() if key not in inherited]
    return table(["Field", "Default", "Meaning"], rows)


def declaration_index() -> str:
    """Each kind of declaration, with a link to the page that has its heading."""
    pages = {
        name: page.name
        for page in DOCS.glob("*.md")
        for name in re.findall(r"^#+ (\w+Spec)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    }
    rows = []
    for name in (name for name in nmn_schemas.__all__ if name.endswith("Spec")):
        if name not in pages:
            raise SystemExit(f"No page of the manual has the heading '## {name}'. Add one, with its fields.")
        link = f'<a id="{name.lower()}"></a>[`{name}`]({pages[name]}#{name.lower()})'
        rows.append([link, getattr(nmn_schemas, name).__doc__])
    return table(["Declaration", "What it adds"], rows)


def commands_under(context: typer.Context) -> Iterator[typer.Context]:
    """The commands that can be run, without the groups that hold them."""
    group: Any = context.command
    own = {spec.name for specs in built_in_declarations().values() for spec in specs if isinstance(spec, CommandSpec)}
    for name in group.list_commands(context):
        if name in group.commands or name in own:
            inner = typer.Context(group.get_command(context, name), context, name)
            yield from commands_under(inner) if hasattr(inner.command, "commands") else [inner]


def spelling(parameter: Any) -> str:
    """As one types it. typer's own wording changes between its versions."""
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value if parameter.required else f"[{value}]"
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {value}"


def parameter_row(parameter: Any) -> list[str]:
    notes = [parameter.help or ""]
    if parameter.required and parameter.param_type_name == "option":
        notes.append("It is required.")
    elif parameter.default and parameter.show_default:
        notes.append(f"The default is `{parameter.default}`.")
    return [f"`{spelling(parameter)}`", " ".join(notes)]


def command_section(context: typer.Context) -> str:
    command = context.command
    arguments = [spelling(each) for each in command.params if each.param_type_name == "argument"]
    examples = [line.strip() for line in (command.epilog or "").splitlines() if line.startswith("  ")]
    parts = [f"## {context.command_path}", command.help]
    if arguments:
        parts.append(f"Usage: `{' '.join([context.command_path, *arguments])} [OPTIONS]`")
    if examples:
        parts.append("\n".join(["```sh", *examples, "```"]))
    if command.params:
        parts.append(table(["Argument or option", "Meaning"], map(parameter_row, command.params)))
    return "\n\n".join(parts)


def command_sections() -> str:
    root = typer.Context(typer.main.get_command(app), info_name="nmn")
    return "\n\n".join(map(command_section, [root, *commands_under(root)]))


TABLES: dict[str, Callable[..., str]] = {
    "modules": module_tables,
    "run-settings": run_settings,
    "plugin-settings": plugin_settings,
    "fields": declaration_fields,
    "declarations": declaration_index,
    "commands": command_sections,
}


def filled(page: str) -> str:
    def section(match: re.Match[str]) -> str:
        name, *arguments = match["request"].split()
        return f"<!-- generated: {match['request']} -->\n\n{TABLES[name](*arguments)}\n\n<!-- end of generated -->"

    return GENERATED.sub(section, page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
