"""The built wheel carries the licences of all that is in it."""

import re
import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


def read_info(wheel, name):
    return wheel.read(next(each for each in wheel.namelist() if each.endswith(f".dist-info/{name}")))


def test_the_metadata_names_each_licence_and_its_text_is_there(wheel):
    metadata = message_from_bytes(read_info(wheel, "METADATA"))
    assert metadata["License-Expression"] == "MIT AND Apache-2.0 AND BSD-2-Clause-Views"
    texts = {name: read_info(wheel, f"licenses/{name}").decode() for name in metadata.get_all("License-File")}
    assert "Permission is hereby granted" in texts["LICENSE"]
    assert "END OF TERMS AND CONDITIONS" in texts["LICENSES/Apache-2.0.txt"]
    assert "Copyright (c) 2014, Aishwarya Agrawal" in texts["LICENSES/VQA.txt"]


def test_the_notice_names_the_files_of_others_where_they_are_now(wheel):
    named = set(re.findall(r"nmn_\w+/\S+", read_info(wheel, "licenses/NOTICE").decode()))
    assert named <= set(wheel.namelist())
    assert {"weights.safetensors", "tokenizer.json", "vqa_scoring.py"} <= {Path(each).name for each in named}
