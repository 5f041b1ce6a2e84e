"""Layers for models that learn from pixels and tokens, with no frozen encoder in between."""

from contextlib import nullcontext
from functools import cache

import torch
from torch import Tensor, nn

from nmn_core.base.hardware import Hardware
from nmn_schemas import Vocabulary


def centred(pixels: Tensor) -> Tensor:
    """Bytes as values from -1 to 1, in the memory order that convolutions are fastest in."""
    return pixels.contiguous(memory_format=torch.channels_last) / 127.5 - 1


def with_coordinates(maps: Tensor) -> Tensor:
    """Appends two maps to (pictures, channels, height, width): x and y, each from -1 to 1."""
    pictures, _, height, width = maps.shape
    axes = [torch.linspace(-1, 1, size, device=maps.device, dtype=maps.dtype) for size in (width, height)]
    coordinates = torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=2).expand(pictures, -1, -1, -1)
    return torch.cat([maps.permute(0, 2, 3, 1), coordinates], dim=3).permute(0, 3, 1, 2)


@cache
def _processor_has_bfloat16() -> bool:
    return Hardware("cpu").precision == "bfloat16"


class QuestionEncoder(nn.Module):
    """Learned word embeddings, and a recurrent network's state after the question's last token."""

    def __init__(self, vocabulary: Vocabulary, kind: type[nn.GRU | nn.LSTM], word_size: int, size: int) -> None:
        super().__init__()
        self.words = nn.Embedding(Vocabulary.first_token + len(vocabulary.tokens), word_size)
        # Training never meets an unknown word, so it stays neutral.
        nn.init.zeros_(self.words.weight[: Vocabulary.first_token])
        self.recurrent = kind(word_size, size, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        # Under bfloat16, oneDNN has no recurrent layers for a processor that lacks the type.
        needs_float32 = tokens.is_cpu and not _processor_has_bfloat16()
        with torch.autocast("cpu", enabled=False) if needs_float32 else nullcontext():
            # Padding comes last and cannot reach an earlier state. Packing it away would wait for the device.
            states, _ = self.recurrent(self.words(tokens))
        last = (tokens > 0).sum(dim=1) - 1
        return states.take_along_dim(last[:, None, None], dim=1)[:, 0]
