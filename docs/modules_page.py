"""Writes docs/modules.md from the built-in declarations: python docs/modules_page.py"""

from pathlib import Path

from nmn_core.base.registry import TOOLKIT, load, registry
from nmn_schemas import ModuleSpec

HEAD = """\
# Modules

Generated from the declarations by `python docs/modules_page.py`. `nmn modules list` also shows installed plugins'
modules, `nmn modules show NAME` gives one's wording and models, and [the tutorial](tutorial.md) adds one.

A signature reads `Name[text arguments](inputs) -> output`. In the
bodies, t is an argument's text vector, V the regions, a an attention and b a boolean; x = r(W t), y = r(W (V a))
and Yᵢ = r(W Vᵢ), where r is ReLU, σ the sigmoid and S the softmax.
"""


def row(spec):
    body = (load(spec.neural).__doc__ or "").partition("\n")[0] if spec.neural else ""
    cells = [f"`{spec.signature}`", spec.summary, body]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page():
    lines = [HEAD]
    plugins = [plugin for plugin in registry().plugins.values() if plugin.package == TOOLKIT]
    modules = {each.name: [spec for spec in each.declarations if isinstance(spec, ModuleSpec)] for each in plugins}
    # The three families come first, in the order in which a program uses them.
    for name, specs in (dict.fromkeys(("attention", "boolean", "answer")) | modules).items():
        if specs:
            lines += [f"## {name} ({len(specs)})\n", "| Module | Meaning | Neural body |"]
            lines += ["|---" * 3 + "|", *map(row, specs), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("modules.md").write_text(page(), encoding="utf-8")
