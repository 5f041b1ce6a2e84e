import re
import runpy

import pytest

import nmn_schemas
from nmn_core import check_plugin
from nmn_schemas import NmnError, Slot
from nmn_schemas.declarations import Declaration
from plugin_tools import EXAMPLES, ROOT

SUPERLATIVE = EXAMPLES / "superlative"


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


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
    site.load_text("idea", re.findall(r"```python\n(.*?)```", page("tutorial.md"), re.DOTALL)[-1])
    assert {"late-relations", "decisive", "impatient"} <= set(re.findall(r"[\w-]+", str(check_plugin("idea"))))


def test_the_modules_page_is_current():
    generated = runpy.run_path(str(ROOT / "docs" / "modules_page.py"))["page"]()
    assert page("modules.md") == generated, "run: python docs/modules_page.py"


def test_the_reference_has_every_declaration_and_field():
    text = page("plugins.md")
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##)", text, re.DOTALL | re.MULTILINE))
    for name in (name for name in nmn_schemas.__all__ if name.endswith("Spec")):
        for field in getattr(nmn_schemas, name).model_fields.keys() - Declaration.model_fields.keys():
            assert re.search(rf"`{field}[`(]", sections[name]), f"{name}.{field}"
    assert all(f"`{field}`" in text for field in [*Declaration.model_fields, *Slot.model_fields])
