"""The lowest layers of a small BERT, in a form that ships in a few megabytes and loads without transformers."""

from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from nmn_core import Hardware
from nmn_core.kit import Pretrained, frozen_linear, read_record, write_text
from nmn_plugins.parsers.generator import HEAD_SIZE, GeneratorSettings
from nmn_plugins.parsers.generator.blocks import Attention
from nmn_plugins.parsers.generator.encoders import PieceEncoder, read_tokenizer
from nmn_schemas import NmnError

PUBLISHED = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS = 3
EMBEDDING_RANK = 160
PRETRAINED_RATE = 0.15  # of the learning rate


class BertShape(BaseModel):
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    max_position_embeddings: int


class RowScale(nn.Module):
    """A matrix as the product of its values and a scale per row, so that the values can be stored as bytes.

    Adam's steps do not depend on the scale, so in training it also slows the pretrained layers down.
    """

    scale: Tensor

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.full((rows, 1), PRETRAINED_RATE))

    def forward(self, values: Tensor) -> Tensor:
        matrix = values * self.scale
        # Autocast would convert the matrix at each use, and `parametrize.cached` keeps it only as it is returned.
        device = matrix.device.type
        return matrix.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else matrix

    def right_inverse(self, matrix: Tensor) -> Tensor:
        return matrix / self.scale


class _FastProduct(torch.autograd.Function):
    """`frozen_linear` with gradients, which are products of the same kind."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(states, weight)
        return frozen_linear(states, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weight = context.saved_tensors
        rows = gradient.flatten(0, -2)
        of_weight = frozen_linear(rows.T, states.flatten(0, -2).T, None)
        return frozen_linear(gradient, weight.T, None), of_weight, rows.sum(dim=0)


class WideLinear(nn.Linear):
    """Most of the time goes here, so it takes the product that a CPU is fastest at, as autocast does itself."""

    def forward(self, states: Tensor) -> Tensor:
        if torch.is_autocast_enabled(states.device.type):
            return super().forward(states)
        return _FastProduct.apply(states, self.weight, self.bias)


class BertLayer(nn.Module):
    def __init__(self, shape: BertShape) -> None:
        super().__init__()
        width = shape.hidden_size
        self.attention = Attention(width, WideLinear)
        self.attention_norm = nn.LayerNorm(width)
        self.feed = nn.Sequential(
            WideLinear(width, shape.intermediate_size), nn.GELU(), WideLinear(shape.intermediate_size, width)
        )
        self.feed_norm = nn.LayerNorm(width)
        for linear in [each for each in self.modules() if isinstance(each, nn.Linear)]:
            register_parametrization(linear, "weight", RowScale(linear.out_features))

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        attended = self.attention(states, self.attention.remember(states), present[:, None, None])
        states = self.attention_norm(states + attended)
        return self.feed_norm(states + self.feed(states))

    def load_published(self, layer: Any) -> None:
        heads = layer.attention.self
        for linear, sources in (
            (self.attention.query, [heads.query]),
            (self.attention.memory, [heads.key, heads.value]),
            (self.attention.out, [layer.attention.output.dense]),
            (self.feed[0], [layer.intermediate.dense]),
            (self.feed[2], [layer.output.dense]),
        ):
            linear.weight = torch.cat([source.weight for source in sources])
            linear.bias = nn.Parameter(torch.cat([source.bias for source in sources]))
        self.attention_norm.load_state_dict(layer.attention.output.LayerNorm.state_dict())
        self.feed_norm.load_state_dict(layer.output.LayerNorm.state_dict())


class SmallBert(PieceEncoder):
    """The pieces' embeddings are not trained, so that words that training never shows keep their sense."""

    codes: Tensor  # (pieces, rank): the embeddings' principal components, as bytes
    basis: Tensor  # (rank, width)
    offsets: Tensor  # (positions, width): all that is added to an embedding

    def __init__(self, files: Path, settings: GeneratorSettings) -> None:
        super().__init__(files)
        shape = read_record(files / "bert.json", BertShape)
        width = shape.hidden_size
        rank = min(EMBEDDING_RANK, width)
        self.register_buffer("codes", torch.zeros(shape.vocab_size, rank, dtype=torch.int8))
        self.register_buffer("basis", torch.zeros(rank, width))
        self.register_buffer("offsets", torch.zeros(shape.max_position_embeddings, width))
        self.norm = nn.LayerNorm(width)
        self.drop = nn.Dropout(settings.dropout)
        self.layers: Any = nn.ModuleList(BertLayer(shape) for _ in range(LAYERS))
        self.project = nn.Linear(width, settings.width)

    @staticmethod
    def freeze(files: Path, name: str) -> None:
        published = _published(name)
        write_text(files / "bert.json", BertShape.model_validate(published.config).model_dump_json())
        write_text(files / "tokenizer.json", read_tokenizer(published.path).to_str())

    def load_published(self, name: str) -> None:
        model = _published(name).load("BertModel", Hardware("cpu", "float32"))
        embeddings = model.embeddings
        mean = embeddings.word_embeddings.weight.mean(dim=0)
        centred = embeddings.word_embeddings.weight - mean
        axes = torch.linalg.eigh(centred.T @ centred).eigenvectors.T[-len(self.basis) :]
        codes, scales = as_bytes(axes @ centred.T)
        self.codes.copy_(codes.T)
        self.basis.copy_(axes * scales)
        self.offsets.copy_(embeddings.position_embeddings.weight + embeddings.token_type_embeddings.weight[0] + mean)
        self.norm.load_state_dict(embeddings.LayerNorm.state_dict())
        for own, published in zip(self.layers, model.encoder.layer, strict=False):
            own.load_published(published)

    def encode_pieces(self, ids: Tensor, present: Tensor) -> Tensor:
        # A question of 1,000 characters can have more pieces than BERT has positions.
        places = torch.arange(ids.shape[1], device=ids.device).clamp(max=len(self.offsets) - 1)
        states = self.drop(self.norm(self.codes[ids].float() @ self.basis + self.offsets[places]))
        for layer in self.layers:
            states = layer(states, present)
        return states


def as_bytes(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Signed bytes, and the scale of each row, whose product is nearly the matrix."""
    scales = matrix.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / 127
    return (matrix / scales).round().to(torch.int8), scales


def _published(name: str) -> Pretrained:
    remedy = f"Give --encoder a BERT like {PUBLISHED}, by name or folder."
    published = Pretrained(name, "The parser's encoder", remedy).require("bert")
    config = published.config
    with published.loading():
        if config["hidden_size"] != HEAD_SIZE * config["num_attention_heads"] or config["num_hidden_layers"] < LAYERS:
            raise NmnError(f"it must have {LAYERS} or more layers, with attention heads of size {HEAD_SIZE}")
    return published
