import os
import subprocess
import sys

import torch

from nmn_core.base.weights import read_tensors, write_tensors

REPLACING = """
import itertools, os, sys
os.chdir(sys.argv[1])
print(flush=True)
for version in itertools.cycle("01"):
    os.link(version, "next")
    os.replace("next", "weights")
"""


def test_a_file_that_training_keeps_replacing_is_read_whole(tmp_path):
    for version in (0, 1):
        write_tensors(tmp_path / str(version), {"w": torch.full((64,), version + 1.0)}, "note " * 8 * version)
    os.link(tmp_path / "1", tmp_path / "weights")
    with subprocess.Popen([sys.executable, "-c", REPLACING, tmp_path], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        try:
            read = [read_tensors(tmp_path / "weights") for _ in range(2000)]
            assert writer.poll() is None
        finally:
            writer.kill()
    assert all(tensors["w"].tolist() == [2.0 if notes else 1.0] * 64 for tensors, notes in read)
