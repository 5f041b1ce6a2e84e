"""The manual agrees with the code: its examples work, its tables are current, and its links lead somewhere."""

import re
import runpy

import pytest

import nmn_core
import nmn_schemas
from nmn_core import check_plugin, kit
from nmn_schemas import NmnError
from plugin_tools import EXAMPLES, ROOT

DOCS = ROOT / "docs"
SUPERLATIVE = EXAMPLES / "superlative"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def python_blocks(name):
    return re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)


def reference():
    return "".join(page(path.name) for path in [DOCS / "api.md", *DOCS.glob("plugin*.md")])


def test_the_tutorial_quotes_every_file_of_the_example_as_it_is():
    quoted = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", page("tutorial.md"), re.DOTALL | re.MULTILINE))
    files = [
        SUPERLATIVE / "pyproject.toml",
        *SUPERLATIVE.glob("*.py"),
        *SUPERLATIVE.glob("nmn_*/*.py"),
        *SUPERLATIVE.glob("tests/*.py"),
    ]
    assert quoted == {file.relative_to(SUPERLATIVE).as_posix(): file.read_text(encoding="utf-8") for file in files}


def test_the_tutorials_mistake_fails_as_it_says(site):
    declaration, body = ((SUPERLATIVE / "nmn_superlative" / name).read_text() for name in ("__init__.py", "neural.py"))
    one_file = body + declaration.replace('"nmn_superlative.neural:Superlative"', "Superlative")
    site.load_text("idea", one_file.replace("beaten.amax(dim=2)", "beaten.mean(dim=2)"))
    with pytest.raises(NmnError, match=r"fails 1 check\(s\):\nmodule Superlative, padding"):
        check_plugin("idea")


def test_the_tutorials_training_idea_keeps_the_contract(site):
    site.load_text("idea", python_blocks("tutorial.md")[-1])
    assert {"late-relations", "decisive", "impatient"} <= set(re.findall(r"[\w-]+", str(check_plugin("idea"))))


def test_the_opening_examples_of_the_reference_work(site, capsys):
    site.load_text("absent", python_blocks("plugin-modules.md")[0])
    site.load_text("impatient", python_blocks("plugin-training.md")[0])
    assert "Absent" in str(check_plugin("absent"))
    assert "impatient" in str(check_plugin("impatient"))
    exec(python_blocks("plugin-helpers.md")[0], {})
    assert "66.7% of the boxes" in capsys.readouterr().err


def test_the_generated_tables_are_current():
    filled = runpy.run_path(str(DOCS / "generate.py"))["filled"]
    stale = [path.name for path in DOCS.glob("*.md") if filled(page(path.name)) != page(path.name)]
    assert stale == [], "run: python docs/generate.py"


@pytest.mark.parametrize("name", [name for name in nmn_schemas.__all__ if name.endswith(("Spec", "Slot"))])
def test_the_reference_describes_every_field_of_a_declaration(name):
    assert f"<!-- generated: fields {name} -->" in reference()
    fields = getattr(nmn_schemas, name).model_fields
    assert [key for key, field in fields.items() if not field.description and key != "name"] == []


@pytest.mark.parametrize("package", [nmn_core, kit, nmn_schemas])
def test_every_public_name_imports_and_is_documented(package):
    code = re.findall(r"```.*?```|`[^`]+`", reference(), re.DOTALL)
    shown = set(re.findall(r"\w+", " ".join(code)))
    assert [name for name in package.__all__ if getattr(package, name) is None or name not in shown] == []


def anchors(path):
    text = path.read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    named = re.findall(r'<a id="(.*?)">', text)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings] + named


def test_every_link_leads_somewhere():
    broken = []
    for path in [*DOCS.glob("*.md"), *ROOT.glob("*.md"), *EXAMPLES.glob("*/README.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = path.parent / file if file else path
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert broken == []
