"""The cache never changes a result, and `nmn cache` frees it."""

import os
import random
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest

from conftest import ON_FOLDER, TINY, TINY_DEMO, sets
from nmn_core import load_data, train
from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.files import files_in
from nmn_core.base.registry import registry
from nmn_schemas import CommandSpec, ModuleSpec, NmnError
from plugin_tools import ROOT, plugin_text


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(cache):
    return {path.name for path in cache.glob("[!.]*") if not path.name.startswith("stamps")}


def keeping_its_time(path, edit):
    before = path.stat()
    edit(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def swap_words(path, draw):
    old, new = draw.sample(draw.choice([["star", "ring"], ["blue", "cyan"], ["small", "large"], ["above", "below"]]), 2)
    path.write_text(path.read_text().replace(old, new))


def shuffle_rows(path, draw):
    with h5py.File(path, "r+") as file:
        name = draw.choice(["boxes", "features"])
        file[name][:] = np.roll(file[name][:], draw.randint(1, 9), axis=0)


@pytest.mark.parametrize("seed", range(6))
def test_after_any_edit_a_warm_cache_gives_what_an_empty_one_does(tiny_run, demo_copy, tmp_path, monkeypatch, seed):
    def result():
        try:
            return tiny_run.evaluate("test", demo_copy)
        except NmnError as error:
            return str(error)

    draw, before = random.Random(seed), result()
    name = ["test.questions.jsonl", "test.scenes.jsonl", "regions.h5"][seed % 3]
    keeping_its_time(demo_copy / name, partial(shuffle_rows if name == "regions.h5" else swap_words, draw=draw))
    warm = result()
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "empty"))
    assert warm == result() != before


def test_pictures_behind_a_link_are_watched_and_modes_and_runs_are_not(demo_copy, tmp_path):
    elsewhere = shutil.move(demo_copy / "images", tmp_path / "elsewhere")
    (demo_copy / "images").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(elsewhere)
    before = load_data(demo_copy).picture_key()
    for path in (demo_copy / "train.questions.jsonl", elsewhere / "train-0.png"):
        path.chmod(0o400)
    train(demo_copy / "runs" / "first", data=demo_copy, settings=ON_FOLDER)
    assert load_data(demo_copy).picture_key() == before
    shutil.copy(elsewhere / "train-2.png", elsewhere / "train-1.png")
    assert load_data(demo_copy).picture_key() != before


def test_a_plugins_helper_file_is_part_of_its_code(site, monkeypatch):
    module = """ModuleSpec(name="Absent", inputs=["attention"], output="boolean",
        symbolic=lambda _, objects: rules.absent(objects))"""

    def answers(rule):
        (site.folder / "rules.py").write_text(f"def absent(objects): return {rule}")
        monkeypatch.delitem(sys.modules, "rules", raising=False)
        site.load_text("idea", plugin_text(module, code="import rules"))
        return {
            each.answer
            for each in load_data(settings=TINY_DEMO, modules=["Absent"]).examples("test")
            if "Absent" in each.id
        }

    assert (answers("True"), answers("False")) == ({"yes"}, {"no"})


@pytest.mark.parametrize("name", ["rules.py", "tables/deep.safetensors"])
def test_a_file_that_a_plugin_names_is_part_of_its_code(site, name):
    code = 'def rule(): return __import__("rules"), Path(__file__).parent / "tables" / "deep.safetensors"'
    module = 'ModuleSpec(name="Absent", inputs=["attention"], output="boolean", symbolic=rule)'
    (site.folder / "tables").mkdir()

    def stamp_with(content):
        (site.folder / name).write_text(content)
        site.load_text("idea", plugin_text(module, code=code))
        return code_stamp(registry().get(ModuleSpec, "Absent").symbolic)

    assert stamp_with("1") != stamp_with("22")


def test_a_stamp_follows_what_code_computes_and_not_its_prose(site):
    def stamp(body):
        site.load_text("idea", plugin_text('CommandSpec(name="idea", command=idea)', code=f"def idea(size):\n{body}"))
        return code_stamp(registry().get(CommandSpec, "idea").command)

    plain = stamp("    if size: raise NmnError('Too large.')\n    return 2 * size")
    assert plain == stamp(
        '    """Doubles."""\n    if size:\n        raise NmnError("Too big.")\n    return 2*size  # Why'
    )
    assert plain != stamp("    if size: raise NmnError('Too large.')\n    return 3 * size")


def test_comments_change_no_entry_and_an_upgrade_no_expensive_one(tmp_path, own_cache):
    packages = [ROOT / "nmn_core", ROOT / "schemas" / "nmn_schemas", ROOT / "plugins" / "nmn_plugins"]
    copy = tmp_path / "source"
    for package in packages:
        shutil.copytree(package, copy / package.name, ignore=shutil.ignore_patterns("__pycache__", "trained"))

    def kinds_built(name):
        before = entries(own_cache) if own_cache.exists() else set()
        command = [sys.executable, "-m", "nmn_cli", "train", *sets(TINY), "--out", name]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(copy)}, cwd=tmp_path, check=True)
        return {each.rpartition("-")[0] for each in entries(own_cache) - before}

    expensive = {"encoder", "encodings", "regions", "words"}
    assert expensive < kinds_built("first")
    for file in copy.rglob("*.py"):
        file.write_bytes(b"# A comment.\n" + file.read_bytes())
    assert not kinds_built("commented")
    with (copy / "nmn_core" / "teaching" / "teacher.py").open("a") as file:
        file.write("UPGRADED = True\n")
    upgraded = kinds_built("upgraded")
    assert "targets" in upgraded and not upgraded & expensive


@pytest.mark.parametrize("damage", ["flipped", "cut short"])
def test_every_damaged_entry_is_built_again(demo_copy, tmp_path, own_cache, damage):
    first = train(tmp_path / "first", data=demo_copy, settings=ON_FOLDER)
    for path in [file for entry in own_cache.glob("[!.]*") for file in files_in(entry) if file.stat().st_size]:
        content = path.read_bytes()
        half = len(content) // 2
        changed = content[:half] + (bytes(255 - each for each in content[half:]) if damage == "flipped" else b"")
        if not path.name.startswith("stamps"):
            keeping_its_time(path, partial(Path.write_bytes, data=changed))
    second = train(tmp_path / "second", data=demo_copy, settings=ON_FOLDER)
    assert second.folder.weights.read_bytes() == first.folder.weights.read_bytes()
    assert second.evaluate() == first.evaluate()


def test_cleaning_spares_a_running_job_other_data_and_strangers_files(nmn, demo_copy, tmp_path, own_cache):
    other = shutil.copytree(demo_copy, tmp_path / "other")
    job = (
        "import sys; from nmn_core import load_data; load_data(sys.argv[1]).questions('test'); "
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    subprocess.run([sys.executable, "-c", job, other], input=b"\n", check=True)
    (own_cache / "notes.txt").write_text("mine")
    with subprocess.Popen([sys.executable, "-c", job, demo_copy], **pipes) as running:
        running.stdout.readline()
        listed = {each["data"]: each for each in nmn("cache", "list", "--json").json if each["kind"] == "questions"}
        assert [(listed[str(data)]["in_use"], listed[str(data)]["bytes"] > 10_000) for data in (demo_copy, other)] == [
            (True, True),
            (False, True),
        ]
        assert nmn("cache", "clean", "--data", demo_copy, "--json").json["freed_bytes"] == 0
        assert nmn("cache", "clean", "--json").json["freed_bytes"] >= listed[str(other)]["bytes"]
        assert len(entries(own_cache)) == 2
        running.kill()
    nmn("cache", "clean")
    assert entries(own_cache) == {"notes.txt"}
