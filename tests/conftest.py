import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # Parallel workers already fill the cores.

pytest_plugins = ["plugin_tools", "pages"]

# A demo and a model small enough to train in seconds.
TINY_DEMO = {"demo.images": 40, "demo.test_images": 8, "epochs": 2, "device": "cpu"}
TINY = TINY_DEMO | {"features": "fasttext"}


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One fresh cache for the whole session, shared by its parallel workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    os.environ["NMN_CACHE"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def samples():
    """The folder of real GQA, CLEVR and SHAPES samples."""
    if not os.environ.get("NMN_SAMPLE_DATA"):
        pytest.skip("NMN_SAMPLE_DATA is not set")
    return Path(os.environ["NMN_SAMPLE_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, cache):
    """A finished run on the tiny demo. Tests must not change it."""
    from nmn_core import train

    return train(tmp_path_factory.mktemp("tiny") / "run", settings=TINY)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def nmn(capsys, monkeypatch):
    """Runs the command in this process. An error that would show a traceback fails the test."""
    from nmn_cli.main import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["nmn", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


# For a folder of data, such as a copy of the demo.
ON_FOLDER = {"features": "fasttext", "encoder": "local", "epochs": 1, "device": "cpu"}


@pytest.fixture
def demo_copy(tiny_run, tmp_path):
    """The tiny demo, as a jsonl dataset that a test may change."""
    return shutil.copytree(tiny_run.data().dataset.root, tmp_path / "demo copy")


def sets(settings):
    """Settings as command-line arguments."""
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
