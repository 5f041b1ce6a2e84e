import json
import os
import subprocess
import sys

import pytest

from nmn_core import code_stamp, hookimpl, register_plugin
from nmn_core.base.registry import registry
from nmn_schemas import ModuleSpec, NmnError
from plugin_tools import EXAMPLES, plugin_text

pytestmark = pytest.mark.usefixtures("site")

MINE = 'ModuleSpec(name="Mine", output="attention")'


def modules(outcome):
    return {each["name"]: each["plugin"] for each in outcome.json}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import a_package_that_is_not_there", "No module named 'a_package_that_is_not_there'"),
        ("def broken(:", "SyntaxError"),
        ("import sys; sys.exit('needs a licence')", "needs a licence"),
        (plugin_text(MINE).replace("nmn_interface = 1", "nmn_interface = 2"), "written for interface 2"),
        (plugin_text(MINE).replace("nmn_interface = 1", ""), "does not set `nmn_interface`"),
        (plugin_text(MINE).replace("@hookimpl", ""), "@hookimpl"),
        (plugin_text(MINE).replace("nmn_register", "nmn_regster"), "nmn_regster"),
        (plugin_text(MINE, '"Other"'), "must pass declarations"),
        (plugin_text('ModuleSpec(name="Mine", output="attention", phrase="{colour}")'), "uses {colour}"),
    ],
)
def test_a_plugin_that_fails_is_named_and_the_rest_go_on(site, nmn, text, cause):
    site.install_text("nmn-aardvark", "aardvark", text)
    site.install_text("nmn-zebra", "zebra", plugin_text(MINE.replace("Mine", "Zebra")))
    listed = nmn("modules", "list", "--json")
    assert "Plugin 'aardvark' (nmn-aardvark) did not load" in listed.err and cause in listed.err
    assert modules(listed).items() >= {"Select": "attention", "Zebra": "zebra"}.items()
    assert "Mine" not in modules(listed)
    assert cause in next(each["error"] for each in nmn("plugins", "list", "--json").json if each["name"] == "aardvark")
    assert cause in nmn("train", "--modules", "aardvark", "--out", site.folder / "run").err
    checked = nmn("plugins", "check", "aardvark")
    assert checked.code == 1 and cause in checked.out


@pytest.mark.parametrize(
    ("name", "declaration", "remedy"),
    [
        ("attention", MINE, "`pip uninstall nmn-aardvark`"),
        ("aardvark", MINE.replace("Mine", "select"), "`pip uninstall nmn-aardvark`"),
        ("aardvark", 'BodySpec(model="nmn", module="Select", neural="a:B")', "--set replace.Select="),
    ],
)
def test_a_clash_is_an_error_that_names_both(site, nmn, name, declaration, remedy):
    site.install_text("nmn-aardvark", name, plugin_text(declaration))
    outcome = nmn("modules", "list")
    assert outcome.code == 1 and remedy in outcome.err
    assert "'attention' (nmn-toolkit)" in outcome.err and f"{name!r} (nmn-aardvark)" in outcome.err


def test_a_plugins_name_does_not_capture_a_module(site):
    site.install_text("nmn-select", "select", plugin_text(MINE))
    assert list(registry().modules(["Select"])) == ["Select"]


def test_what_a_plugin_prints_stays_out_of_json(site, nmn):
    site.install_text("nmn-chatty", "chatty", plugin_text(MINE, code="print('hello')"))
    assert modules(nmn("modules", "list", "--json"))["Mine"] == "chatty"


def test_a_single_file_is_a_plugin_however_it_was_saved(nmn, tmp_path):
    file = tmp_path / "my idée.py"
    file.write_text(plugin_text(MINE), encoding="utf-8-sig", newline="\r\n")
    assert modules(nmn("--plugin", file, "modules", "list", "--json"))["Mine"] == "my idée"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("absent.py", None, "is not a Python file"),
        ("notes.txt", "", "is not a Python file"),
        ("empty.py", "", "does not set `nmn_interface`"),
        ("wrong.py", "x = 1\ny = 1 / 0\n", "line 2, did not load. ZeroDivisionError"),
        ("clash.py", plugin_text(MINE.replace("Mine", "Count")), "both declare the module 'Count'"),
    ],
)
def test_a_bad_file_stops_the_command(nmn, tmp_path, name, text, message):
    if text is not None:
        (tmp_path / name).write_text(text)
    outcome = nmn("--plugin", tmp_path / name, "modules", "list")
    assert outcome.code == 1 and name in outcome.err and message in outcome.err


def test_an_edited_file_replaces_its_earlier_self_unless_it_is_broken(site):
    site.load_text("idea", plugin_text(MINE))
    site.load_text("idea", plugin_text(MINE.replace("Mine", "Mind")))
    with pytest.raises(NmnError, match="both declare"):
        site.load_text("idea", plugin_text(MINE.replace("Mine", "Count")))
    assert list(registry().modules(["idea"])) == ["Mind"]


def test_a_notebooks_caches_last_until_its_cell_runs_again():
    def symbolic(scene):
        return frozenset()

    symbolic.__module__ = "__main__"

    class Cell:
        nmn_interface = 1

        @hookimpl
        def nmn_register(self, register):
            register(ModuleSpec(name="Nothing", output="attention", symbolic=symbolic))

    register_plugin(Cell)
    first = code_stamp(symbolic)
    assert list(registry().modules(["Cell"])) == ["Nothing"] and code_stamp(symbolic) == first
    register_plugin(Cell)
    assert code_stamp(symbolic) != first


FEW_PICTURES = "--set demo.images=2 --set demo.test_images=1 --set demo.questions=1"


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "modules list",
        "plugins list",
        "plugins new every",
        f"data synthesize demo {FEW_PICTURES} --out more",
        f"score answers.json --data demo {FEW_PICTURES} --split test",
    ],
)
def test_light_commands_import_neither_torch_nor_transformers(site, tmp_path, command):
    (tmp_path / "answers.json").write_text('[{"questionId": "1each-test-0-1", "prediction": "yes"}]')
    projects = [EXAMPLES / "superlative", EXAMPLES / "easy-vqa"]
    for project in projects:
        site.install(project)
    script = (
        "import atexit, json, sys\nfrom nmn_cli.main import main\n"
        "atexit.register(lambda: print(json.dumps(sorted(sys.modules))))\nmain()"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, *command.split()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [site.folder, *projects]))},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = set(json.loads(done.stdout.splitlines()[-1]))
    assert not loaded & {"torch", "transformers"}
    assert command == "--help" or {"nmn_superlative", "nmn_easy_vqa"} <= loaded


def test_a_stamp_follows_the_code_that_sibling_plugins_share(tmp_path, monkeypatch):
    (tmp_path / "family" / "child").mkdir(parents=True)
    for name, text in {"__init__": "", "shared": "SIZE = 1", "child/__init__": "def encode(): ..."}.items():
        (tmp_path / "family" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    before = code_stamp("family.child:encode")
    (tmp_path / "family" / "shared.py").write_text("SIZE = 2")
    assert code_stamp("family.child:encode") != before
