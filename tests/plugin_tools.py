"""What the plugin tests share. It has no assertions, so: PYTEST_DONT_REWRITE."""

import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from nmn_core import register_plugin
from nmn_core.base.registry import registry

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SAMPLES = Path(__file__).with_name("sample_plugins")


def plugin_text(*declarations, code=""):
    """A plugin's source, which registers these declarations."""
    return (
        "from nmn_core import hookimpl\nfrom nmn_schemas import *\nnmn_interface = 1\n"
        f"{textwrap.dedent(code)}\n@hookimpl\ndef nmn_register(register):\n    register({', '.join(declarations)})\n"
    )


class Site:
    """A folder of installed packages, which nmn finds through their entry points as it does any other."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch, self.imported = folder, monkeypatch, set()
        folder.mkdir()
        monkeypatch.syspath_prepend(folder)

    def install(self, project):
        """Does what `pip install -e` does. `.ci/examples` uses pip itself."""
        metadata = tomllib.loads((project / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        self.monkeypatch.syspath_prepend(project)
        self._record(metadata["name"], metadata["entry-points"]["nmn"])

    def install_text(self, package, plugin, text):
        module = package.replace("-", "_")
        (self.folder / f"{module}.py").write_text(text, encoding="utf-8")
        self._record(package, {plugin: module})

    def uninstall(self, package):
        (self._info(package) / "entry_points.txt").unlink()
        registry.cache_clear()

    def load_text(self, name, text):
        """As a single file."""
        (self.folder / f"{name}.py").write_text(text, encoding="utf-8")
        register_plugin(self.folder / f"{name}.py")

    def _info(self, package):
        return self.folder / f"{package.replace('-', '_')}-1.0.dist-info"

    def _record(self, package, points):
        info = self._info(package)
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text("[nmn]\n" + "".join(f"{key} = {at}\n" for key, at in points.items()))
        self.imported |= {module.partition(".")[0] for module in points.values()}
        self.monkeypatch.syspath_prepend(self.folder)  # This also makes Python look at the folder again.
        registry.cache_clear()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Whatever a test installs or registers is gone after it."""
    monkeypatch.setenv("NMN_PLUGINS", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    installed = Site(tmp_path / "site", monkeypatch)
    registry.cache_clear()
    yield installed
    for name in [name for name in sys.modules if name.partition(".")[0] in installed.imported]:
        del sys.modules[name]
    registry.cache_clear()
