import itertools
import json
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from conftest import TINY, sets
from nmn_core import train
from nmn_core.base.weights import read_tensors

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and fork")
# Dropout, coins and the curriculum all draw random numbers, and a checkpoint follows every update.
SETTINGS = TINY | {
    "demo.images": 16,
    "demo.test_images": 2,
    "epochs": 4,
    "batch_size": 32,
    "nmn.width": 16,
    "nmn.dropout": 0.2,
    "curriculum": True,
    "checkpoint_seconds": 0,
}


def outcome(folder):
    metrics = [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return (folder / "weights.safetensors").read_bytes(), metrics


def train_with_own_cache(folder):
    os.environ["NMN_CACHE"] = f"{folder}.cache"
    train(folder, resume=True, settings=SETTINGS)


def start(folder, work=train_with_own_cache, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["nmn_core.api.run", "gensim.models", "torch._dynamo"])
    process = context.Process(target=work, args=(folder, *arguments))
    process.start()
    return process


def wait_for(path, process):
    while not path.exists():
        assert process.is_alive()
        time.sleep(0.002)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    """The outcome, and how long preparing and training each took."""
    folder = tmp_path_factory.mktemp("whole") / "run"
    process, times = start(folder), []
    for name in ("request.json", "run.json", "report.json"):
        wait_for(folder / name, process)
        times.append(time.monotonic())
    process.join()
    return outcome(folder), {"request.json": times[1] - times[0], "run.json": times[2] - times[1]}


def test_ten_random_kills_give_the_uninterrupted_weights(uninterrupted, tmp_path):
    (expected, seconds), moments, killed = uninterrupted, random.Random(0), 0
    for attempt in range(30):
        # Every third kill falls while the data, the encoder and the caches are being built.
        folder, phase = tmp_path / str(attempt), "run.json" if attempt % 3 else "request.json"
        process = start(folder)
        wait_for(folder / phase, process)
        time.sleep(moments.uniform(0, 0.9 * seconds[phase]))
        process.kill()
        process.join()
        killed += not (folder / "report.json").exists()
        start(folder).join()
        assert outcome(folder) == expected
        if killed == 10:
            break
    assert killed == 10


ENDLESS = SETTINGS | {"checkpoint_seconds": 1e6, "epochs": 500}


def launch(*arguments):
    """In a process group of its own. Its `stderr` ends only when every process that it started has."""
    command = [sys.executable, "-m", "nmn_cli", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)


def saved_position(folder):
    return json.loads(read_tensors(folder / "checkpoint.safetensors")[1])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_trainer_and_its_loader_workers_saves_first(tmp_path, number):
    long_epochs = ENDLESS | {"workers": 2, "demo.images": 200, "batch_size": 1, "checkpoint_seconds": 1}
    with launch("train", *sets(long_epochs), "--out", tmp_path) as process:
        while not (tmp_path / "checkpoint.safetensors").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        time.sleep(0.1)
        before = saved_position(tmp_path)["batch"]
        os.killpg(process.pid, number)
        printed = process.stderr.read()
    assert process.returncode and "Stopped and saved" in printed and "Traceback" not in printed
    assert saved_position(tmp_path)["batch"] > before


def test_an_ablations_jobs_save_and_stop_with_it(tmp_path):
    settings = {key: value for key, value in ENDLESS.items() if key != "features"} | {"batch_size": 2}
    arguments = [*sets(settings), "--features", "fasttext", "--seeds", 1, "--jobs", 2, "--out", tmp_path, "--resume"]
    rows = ("no-multi_task.teacher_forcing", "multi_task.no-teacher_forcing")
    runs = [tmp_path / f"fasttext.hard.{name}" / "seed-0" for name in rows]
    epochs = [0, 0]
    for send, number in [(os.kill, signal.SIGKILL), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)]:
        with launch("ablate", *arguments) as process:
            for run, before in zip(runs, epochs, strict=True):
                while not (run / "checkpoint.safetensors").exists() or saved_position(run)["epoch"] == before:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.05)
            send(process.pid, number)
            printed = process.stderr.read()
        assert "Traceback" not in printed and ("nmn ablate --resume" in printed or number == signal.SIGKILL)
        assert all(saved_position(run)["batch"] > 0 for run in runs)
        epochs = [saved_position(run)["epoch"] for run in runs]
    assert len(list(tmp_path.glob("*/seed-0"))) == 2


def test_pre_training_goes_on_where_it_stopped(tmp_path, monkeypatch, capsys):
    settings = SETTINGS | {"features": "bert", "encoder": "local", "bert.steps": 8, "bert.hidden": 32, "epochs": 2}
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "first cache"))
    expected = train(tmp_path / "whole", settings=settings).folder.encoder / "model.safetensors"
    monkeypatch.setenv("NMN_CACHE", str(tmp_path / "second cache"))
    steps = itertools.count(1)

    def stop_after_three(*_):
        if next(steps) == 3:
            signal.raise_signal(signal.SIGTERM)

    with register_optimizer_step_post_hook(stop_after_three), pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run", settings=settings)
    resumed = train(tmp_path / "run", resume=True).folder.encoder / "model.safetensors"
    assert "Resuming at step 4 of 8" in capsys.readouterr().err
    assert resumed.read_bytes() == expected.read_bytes()


def train_on_a_small_disk(folder, room):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    with pytest.raises(OSError, match=f"{folder.name}.* cannot be written"):
        train_with_own_cache(folder)


@pytest.mark.parametrize("room", [2_000, 60_000, 1_000_000])
def test_a_failed_write_is_named_and_never_trusted(uninterrupted, tmp_path, room):
    process = start(tmp_path / "run", train_on_a_small_disk, room)
    process.join()
    assert process.exitcode == 0
    start(tmp_path / "run").join()
    assert outcome(tmp_path / "run") == uninterrupted[0]


def test_two_runs_fill_one_cache_at_once(uninterrupted, tmp_path):
    (tmp_path / "one.cache").mkdir()
    (tmp_path / "two.cache").symlink_to(tmp_path / "one.cache")
    for process in [start(tmp_path / name) for name in ("one", "two")]:
        process.join()
    assert outcome(tmp_path / "one") == outcome(tmp_path / "two") == uninterrupted[0]


def test_loader_workers_change_nothing(uninterrupted, tmp_path):
    train(tmp_path, settings=SETTINGS, workers=2)
    assert outcome(tmp_path) == uninterrupted[0]


@pytest.mark.parametrize("launcher", ["torchrun", "accelerate"])
def test_two_processes_make_the_same_updates_as_one(tmp_path, launcher):
    # With 7 questions a batch, most modules occur in one process only, and the shares are uneven.
    exact = {
        "nmn.dropout": 0,
        "precision": "float32",
        "optimizer": "sgd",
        "learning_rate": 0.02,
        "batch_size": 7,
        "epochs": 2,
    }
    settings = SETTINGS | exact | {"forcing_start": 0.5, "checkpoint_seconds": 100}
    alone = train(tmp_path / "one", settings=settings)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    starter = {
        "torchrun": f"torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}",
        "accelerate": "accelerate.commands.launch --multi_gpu --num_processes=2 --main_process_ip=127.0.0.1 "
        f"--main_process_port={port}",
    }[launcher]
    command = [
        sys.executable,
        "-m",
        *starter.split(),
        "-m",
        "nmn_cli",
        "train",
        *sets(settings),
        "--out",
        str(tmp_path / "two"),
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NMN_CACHE": str(tmp_path / "cache")}
    subprocess.run(command, check=True, timeout=600, env=os.environ | loopback)
    torch.testing.assert_close(
        read_tensors(tmp_path / "two" / "weights.safetensors")[0],
        read_tensors(alone.folder.weights)[0],
        atol=1e-4,
        rtol=1e-3,
    )
    one, two = (json.loads((tmp_path / name / "report.json").read_text()) for name in ("one", "two"))
    assert one.pop("calibration")["weights"] == pytest.approx(two.pop("calibration")["weights"], abs=0.01)
    assert one == two
