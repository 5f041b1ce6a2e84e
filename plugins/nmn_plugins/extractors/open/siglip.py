"""SigLIP (Zhai et al., 2023), which describes each box by the patches under it."""

import json
import math
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from nmn_core.kit import frozen_linear
from nmn_plugins.extractors.open.towers import Towers

PROMPT = "a photo of a {}."
SHARED_PATCHES = 2  # between neighbouring tiles
HEAD = "vision_model.head"
_EITHER_TOWER = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
}


class View(NamedTuple):
    """A picture as the encoder has seen it."""

    patches: Tensor  # (rows, columns, size)
    whole: Tensor  # (size,) the vector of the picture as a whole


class Siglip(Towers):
    role = "encoder"
    model_types = ("siglip",)
    defaults = {"vision_config": _EITHER_TOWER, "text_config": _EITHER_TOWER}

    @property
    def size(self) -> int:
        return len(self.patch_embedding)

    @property
    def vision_name(self) -> str:
        return "vision_model"

    def read_tokenizer(self, folder: Path) -> Tokenizer:
        """The text tower reads its last position, so it needs the padding that it was trained with."""
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        length = len(self.weights.stored("text_model.embeddings.position_embedding.weight"))
        padding = json.loads((folder / "tokenizer_config.json").read_bytes())["pad_token"]
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(padding))
        return tokenizer

    def words(self, words: list[str]) -> Tensor:
        text = self.text
        tokens = self.tokens([PROMPT.format(word) for word in words])
        states = text.encoder("text_model.encoder", text.embed_tokens("text_model.embeddings", tokens))
        return _unit(text.linear("text_model.head", text.norm("text_model.final_layer_norm", states[:, -1])))

    def view(self, pictures: list[Image.Image], tiles: int, overview: bool) -> list[View]:
        """Tiles of the size that the model knows see better than one enlarged picture.

        With `overview`, the whole picture's vector comes from one more tile that holds all of it.
        """
        grids = [tile_grid(picture.size, tiles) for picture in pictures]
        embedded = [self._embed(picture, grid) for picture, grid in zip(pictures, grids, strict=True)]
        if overview:
            embedded += [self._embed(picture, (1, 1)) for picture in pictures]
        states = self.vision.encoder("vision_model.encoder", torch.cat(embedded))
        states_by_picture = self.vision.norm("vision_model.post_layernorm", states).split(list(map(len, embedded)))
        tiled = states_by_picture[: len(pictures)]
        wholes = states_by_picture[len(pictures) :] if overview else tiled
        return [
            View(self._joined(own, grid), self._pooled(whole.flatten(0, 1)[None])[0])
            for own, grid, whole in zip(tiled, grids, wholes, strict=True)
        ]

    def describe(self, patches: Tensor, corners: Tensor) -> Tensor:
        """(boxes, size). The pooling head gets each box's mean patch: left to choose, it would look at the scene."""
        left, top, right, bottom = corners.unbind(dim=1)
        rows = _coverage(top, bottom, patches.shape[0])
        columns = _coverage(left, right, patches.shape[1])
        means = (rows[:, :, None] * columns[:, None]).flatten(1) @ patches.flatten(0, 1)
        return self._pooled(means[:, None].to(self.hardware.dtype))

    @property
    def _stride(self) -> int:
        """The patches from one tile to the next."""
        return self.span - SHARED_PATCHES

    def _embed(self, picture: Image.Image, grid: tuple[int, int]) -> Tensor:
        """(tiles, patches, size), row by row."""
        width, height = ((tiles * self._stride + SHARED_PATCHES) * self.patch_side for tiles in grid)
        pixels = self.patches(picture.resize((width, height), Image.Resampling.BICUBIC))
        patches = self.vision.linear("vision_model.embeddings.patch_embedding", pixels)
        tiles = patches.unfold(0, self.span, self._stride).unfold(1, self.span, self._stride)
        return tiles.flatten(0, 1).flatten(2).mT.contiguous() + self.position_embedding

    def _joined(self, tiles: Tensor, grid: tuple[int, int]) -> Tensor:
        """From (tiles, patches, size) to (rows, columns, size). A patch that tiles share gets their mean."""
        across, down = grid
        stride = self._stride
        shape = (down * stride + SHARED_PATCHES, across * stride + SHARED_PATCHES)
        sums = torch.zeros(*shape, tiles.shape[2], device=tiles.device)
        counts = torch.zeros(*shape, 1, device=tiles.device)
        for tile, (top, left) in zip(tiles, product(range(down), range(across)), strict=True):
            place = slice(top * stride, top * stride + self.span), slice(left * stride, left * stride + self.span)
            sums[place] += tile.unflatten(0, (self.span, self.span))
            counts[place] += 1
        return sums / counts

    def _pooled(self, states: Tensor) -> Tensor:
        """The pooling head, from (sets, patches, size) states to (sets, size) unit vectors."""
        vision = self.vision
        probe = self.weights[f"{HEAD}.probe"].repeat(len(states), 1, 1)
        weights = self.weights[f"{HEAD}.attention.in_proj_weight"].chunk(3)
        biases = self.weights[f"{HEAD}.attention.in_proj_bias"].chunk(3)
        queries, keys, values = map(frozen_linear, (probe, states, states), weights, biases)
        pooled = vision.linear(f"{HEAD}.attention.out_proj", vision.attend(queries, keys, values))[:, 0]
        return _unit(pooled + vision.feed_forward(f"{HEAD}.mlp", vision.norm(f"{HEAD}.layernorm", pooled)))


def tile_grid(size: tuple[int, int], most: int) -> tuple[int, int]:
    """Tiles across and down: many, and nearly square."""

    def merit(grid: tuple[int, int]) -> float:
        return math.log(grid[0] * grid[1]) - abs(math.log(size[0] / grid[0] * grid[1] / size[1])) / 2

    return max(((across, most // across) for across in range(1, most + 1)), key=merit)


def _coverage(starts: Tensor, ends: Tensor, cells: int) -> Tensor:
    """(spans, cells): the share of each span that lies in each cell. An empty span counts as a very short one."""
    edges = torch.linspace(0, 1, cells + 1, device=starts.device)
    inside = (torch.minimum(ends[:, None] + 1e-4, edges[1:]) - torch.maximum(starts[:, None] - 1e-4, edges[:-1])).relu()
    return inside / inside.sum(dim=1, keepdim=True)


def _unit(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors.float(), dim=1)
