"""The vectors of the listed words that the extractor does not bring.

They lie here because the extractor's files are part of the key under which regions are cached.
"""

import json
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

VECTORS = Path(__file__).with_name("more_words.safetensors")


def read_vectors(word_space: str) -> dict[str, Tensor]:
    """There are none for other pretrained models than those that made them."""
    with safe_open(VECTORS, "pt") as stored:
        words = json.loads(stored.metadata().get(word_space, "[]"))
        return dict(zip(words, stored.get_tensor("vectors").float(), strict=False))


def write_vectors(word_space: str, words: list[str], vectors: Tensor) -> None:
    save_file({"vectors": vectors.to(torch.float16)}, VECTORS, {word_space: json.dumps(words)})
