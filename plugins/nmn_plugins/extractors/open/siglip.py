"""SigLIP (Zhai et al., 2023), which describes each box by the patches under it."""

import math
from itertools import product

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from nmn_plugins.extractors.open.towers import Towers

PROMPT = "a photo of a {}."
SHARED_PATCHES = 2  # between neighbouring tiles


class Siglip(Towers):
    role = "encoder"
    architectures = {"siglip": "SiglipModel"}
    tokenizer_class = "PreTrainedTokenizerFast"  # The first SigLIP's own class needs the sentencepiece library.

    @torch.no_grad()
    def words(self, words: list[str]) -> Tensor:
        # The text tower reads its last position, so it needs the padding that it was trained with.
        length = self.model.config.text_config.max_position_embeddings
        texts = [PROMPT.format(word) for word in words]
        tokens = self.tokenizer(texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        return _unit(self.model.text_model(input_ids=tokens.input_ids.to(self.hardware.device)).pooler_output)

    @torch.no_grad()
    def whole(self, picture: Image.Image) -> Tensor:
        """(size,)"""
        side = self.model.config.vision_config.image_size
        return _unit(self.model.vision_model(self.pixels(picture, side, side)[None]).pooler_output)[0]

    @torch.no_grad()
    def describe(self, picture: Image.Image, corners: np.ndarray, tiles: int) -> Tensor:
        """(boxes, size). The pooling head gets each box's mean patch: left to choose, it would look at the scene."""
        patches = self._patches(picture, tiles)
        left, top, right, bottom = torch.from_numpy(corners).float().unbind(dim=1)
        rows = _coverage(top, bottom, patches.shape[0])
        columns = _coverage(left, right, patches.shape[1])
        means = (rows[:, :, None] * columns[:, None]).flatten(1) @ patches.flatten(0, 1)
        return _unit(self.model.vision_model.head(means[:, None].to(self.hardware.device, self.hardware.dtype)))

    def _patches(self, picture: Image.Image, tiles: int) -> Tensor:
        """(rows, columns, size). Tiles of the size that the model knows see better than one enlarged picture."""
        config = self.model.config.vision_config
        patch = config.patch_size
        span = config.image_size // patch
        stride = span - SHARED_PATCHES
        across, down = tile_grid(picture.size, tiles)
        rows = down * stride + SHARED_PATCHES
        columns = across * stride + SHARED_PATCHES
        pixels = self.pixels(picture, columns * patch, rows * patch)
        cut = pixels.unfold(1, span * patch, stride * patch).unfold(2, span * patch, stride * patch)
        tower = self.model.vision_model
        encoded = tower.encoder(inputs_embeds=tower.embeddings(cut.flatten(1, 2).transpose(0, 1)))
        states = tower.post_layernorm(encoded.last_hidden_state).float().cpu()
        sums = torch.zeros(rows, columns, config.hidden_size)
        counts = torch.zeros(rows, columns, 1)
        for state, (top, left) in zip(states, product(range(down), range(across)), strict=True):
            place = slice(top * stride, top * stride + span), slice(left * stride, left * stride + span)
            sums[place] += state.unflatten(0, (span, span))
            counts[place] += 1
        return sums / counts


def tile_grid(size: tuple[int, int], most: int) -> tuple[int, int]:
    """Tiles across and down: many, and nearly square."""

    def merit(grid: tuple[int, int]) -> float:
        return math.log(grid[0] * grid[1]) - abs(math.log(size[0] / grid[0] * grid[1] / size[1])) / 2

    return max(((across, most // across) for across in range(1, most + 1)), key=merit)


def _coverage(starts: Tensor, ends: Tensor, cells: int) -> Tensor:
    """(spans, cells): the share of each span that lies in each cell. An empty span counts as a very short one."""
    edges = torch.linspace(0, 1, cells + 1)
    inside = (torch.minimum(ends[:, None] + 1e-4, edges[1:]) - torch.maximum(starts[:, None] - 1e-4, edges[:-1])).relu()
    return inside / inside.sum(dim=1, keepdim=True)


def _unit(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors.float().cpu(), dim=1)
