from typing import Annotated, Any

from typer import Argument

from nmn_cli import options
from nmn_cli.output import group
from nmn_core import registry
from nmn_core.kit import examples, print_json, print_table
from nmn_schemas import BodySpec, ModuleSpec

app = group("The modules that programs are made of.")


def describe(spec: ModuleSpec) -> dict[str, Any]:
    models = ([spec.model] if spec.neural else []) + [
        body.model for body in registry().all(BodySpec).values() if body.module == spec.name
    ]
    return {
        "name": spec.name,
        "family": spec.family,
        "inputs": list(spec.inputs),
        "output": spec.output,
        "plugin": registry().origin(spec).plugin,
        "arguments": [slot.name for slot in spec.slots],
        "signature": spec.signature,
        "summary": spec.summary,
        "phrase": spec.phrase,
        "models": models,
        "symbolic": spec.symbolic is not None,
    }


@app.command("list", epilog=examples("nmn modules list", "nmn modules list --json"))
def list_modules(as_json: options.Json = False) -> None:
    """List every installed module."""
    first = {name: place for place, name in enumerate(("attention", "boolean", "answer"))}
    modules = sorted(
        map(describe, registry().all(ModuleSpec).values()),
        key=lambda each: (first.get(each["family"], len(first)), each["plugin"] not in first),
    )
    if as_json:
        print_json(modules)
    else:
        rows = [
            (each["signature"].partition(" ->")[0], each["family"], each["plugin"], each["summary"]) for each in modules
        ]
        print_table(["module", "family", "plugin", "summary"], rows)


@app.command(epilog=examples("nmn modules show RelateSub"))
def show(
    name: Annotated[str, Argument(help="A module's name.", show_default=False)], as_json: options.Json = False
) -> None:
    """Show one module's declaration."""
    spec = registry().get(ModuleSpec, name)
    module = describe(spec)
    if as_json:
        print_json(module)
        return
    print(f"{spec.signature}\n{spec.summary}\n")
    for slot in spec.slots:
        takes = "a number" if slot.number else ", ".join(slot.closed or slot.values) or slot.domain
        print(f"Argument {slot.name}: {takes}{', an option' if slot.option else ''}")
    print(f"Reads as: {spec.phrase or 'nothing declared'}")
    print(f"Plugin: {module['plugin']}")
    print(f"Neural bodies for: {', '.join(module['models']) or 'no model'}")
    print(f"Symbolic body: {'yes' if spec.symbolic else 'no, so the teacher cannot guide it'}")
