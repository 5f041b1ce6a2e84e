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

from conftest import TINY, sets
from nmn_core import train
from nmn_core.weights import read_tensors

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


def start(folder):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["nmn_core.learning.training", "gensim.models", "torch._dynamo"])
    process = context.Process(target=train_with_own_cache, args=(folder,))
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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(uninterrupted, tmp_path, number):
    arguments = sets(SETTINGS | {"checkpoint_seconds": 1e6, "epochs": 500})
    command = [sys.executable, "-m", "nmn_cli", "train", *arguments, "--out", str(tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch"))
        process.send_signal(number)
        printed = process.stderr.read()
    assert process.returncode and "Stopped and saved" in printed and "Traceback" not in printed
    assert json.loads(read_tensors(tmp_path / "checkpoint.safetensors")[1])["batch"] > 0


def test_loader_workers_change_nothing(uninterrupted, tmp_path):
    train(tmp_path, settings=SETTINGS, workers=2)
    assert outcome(tmp_path) == uninterrupted[0]


def test_two_processes_make_the_same_updates_as_one(tmp_path):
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
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, *launch, "-m", "nmn_cli", "train", *sets(settings), "--out", str(tmp_path / "two")]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NMN_CACHE": str(tmp_path / "cache")}
    subprocess.run(command, check=True, timeout=600, env=os.environ | loopback)
    torch.testing.assert_close(
        read_tensors(tmp_path / "two" / "weights.safetensors")[0],
        read_tensors(alone.folder.weights)[0],
        atol=1e-4,
        rtol=1e-3,
    )
    one, two = (json.loads((tmp_path / name / "report.json").read_text()) for name in ("one", "two"))
    assert one == two
