"""Models from the hub, on machines whose cache or network is not whole."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nmn_core.features.pretrained import Pretrained

MODEL = "google-bert/bert-base-uncased"
TOKENIZER = (
    f"from nmn_core.kit import Pretrained; print(*Pretrained({MODEL!r}, 'The model').path.glob('tokenizer.json'))"
)


def outcome(code, tmp_path, **variables):
    """The hub's client reads its settings when it is imported."""
    places = {"HF_HUB_CACHE": str(tmp_path / "hub"), "NMN_CACHE": str(tmp_path / "cache")}
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | places | variables, capture_output=True, text=True
    )


@pytest.fixture
def refusing_proxy():
    server = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)  # It answers every request with 501.
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    yield {
        "HTTPS_PROXY": address,
        "https_proxy": address,
        "NO_PROXY": "",
        "no_proxy": "",
        "HF_ENDPOINT": "https://localhost",
    }
    server.shutdown()


@pytest.fixture
def only_weights(tmp_path):
    whole = Pretrained(MODEL).path
    repository = tmp_path / "hub" / whole.parents[1].name
    shutil.copytree(whole.parents[1] / "refs", repository / "refs")
    (snapshot := repository / "snapshots" / whole.name).mkdir(parents=True)
    for name in ("config.json", "model.safetensors"):
        (snapshot / name).symlink_to((whole / name).resolve())


def test_what_a_cached_model_lacks_is_fetched(only_weights, tmp_path):
    assert "tokenizer.json" in outcome(TOKENIZER, tmp_path).stdout


def test_a_cached_model_opens_behind_a_refusing_proxy(only_weights, tmp_path, refusing_proxy):
    assert outcome(TOKENIZER, tmp_path, **refusing_proxy).returncode == 0


def test_a_proxys_refusal_is_one_line(tmp_path, refusing_proxy):
    arguments = ["train", "--features", "bert", "--encoder", "some/model"]
    command = f"import sys; from nmn_cli.main import main; sys.argv[1:] = {arguments}; main()"
    refused = outcome(f"import os; os.chdir({str(tmp_path)!r}); {command}", tmp_path, **refusing_proxy)
    assert "the model hub cannot be reached" in refused.stderr.splitlines()[-1] and "Traceback" not in refused.stderr
