"""The vectors of the words that nmn itself knows, which come with the package."""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

VECTORS = Path(__file__).with_name("words.safetensors")


def read_built_in_words(towers: str) -> dict[str, np.ndarray]:
    """`towers` identifies the models in use. Other models' vectors mean nothing to them, so they get none."""
    with safe_open(VECTORS, "numpy") as stored:
        if stored.metadata()["towers"] != towers:
            return {}
        vectors = stored.get_tensor("vectors").astype(np.float32)
        return dict(zip(json.loads(stored.metadata()["words"]), vectors, strict=True))


def write_built_in_words(towers: str, words: list[str], vectors: np.ndarray) -> None:
    save_file({"vectors": vectors.astype(np.float16)}, VECTORS, {"towers": towers, "words": json.dumps(words)})
