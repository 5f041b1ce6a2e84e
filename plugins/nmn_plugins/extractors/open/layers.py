"""The layers that all four towers consist of, computed straight from a checkpoint's tensors.

Importing transformers takes longer than a photograph does. The tests compare these layers with that library's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from nmn_core.kit import frozen_linear
from nmn_plugins.extractors.open.weights import Weights

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "quick_gelu": lambda states: (1.702 * states).sigmoid_().mul_(states),
}


@dataclass
class Layers:
    """Each method takes the name that a layer has in the checkpoint. The other fields are config.json's."""

    weights: Weights
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float
    hidden_act: str

    def linear(self, name: str, states: Tensor) -> Tensor:
        return frozen_linear(states, self.weights[f"{name}.weight"].flatten(1), self.weights[f"{name}.bias"])

    def norm(self, name: str, states: Tensor) -> Tensor:
        weight = self.weights[f"{name}.weight"]
        return functional.layer_norm(states, weight.shape, weight, self.weights[f"{name}.bias"], self.layer_norm_eps)

    def feed_forward(self, name: str, states: Tensor) -> Tensor:
        return self.linear(f"{name}.fc2", ACTIVATIONS[self.hidden_act](self.linear(f"{name}.fc1", states)))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
        """Of (sequences, tokens, size) states. `mask` is added to the (sequences, heads, queries, keys) logits."""
        # On a CPU, torch's attention is slower in bfloat16.
        dtype = torch.float32 if queries.device.type == "cpu" else queries.dtype
        by_head = [
            each.unflatten(2, (self.num_attention_heads, -1)).transpose(1, 2).to(dtype)
            for each in (queries, keys, values)
        ]
        mask = None if mask is None else mask.to(dtype)
        attended = functional.scaled_dot_product_attention(by_head[0], by_head[1], by_head[2], mask)
        return attended.transpose(1, 2).flatten(2).to(queries.dtype)

    def encoder(self, name: str, states: Tensor, mask: Tensor | None = None) -> Tensor:
        """A transformer that normalises before each step."""
        for depth in range(self.num_hidden_layers):
            layer = f"{name}.layers.{depth}"
            normed = self.norm(f"{layer}.layer_norm1", states)
            queries, keys, values = (self.linear(f"{layer}.self_attn.{role}_proj", normed) for role in "qkv")
            states = states + self.linear(f"{layer}.self_attn.out_proj", self.attend(queries, keys, values, mask))
            states = states + self.feed_forward(f"{layer}.mlp", self.norm(f"{layer}.layer_norm2", states))
        return states

    def encode_each(self, name: str, sequences: list[Tensor], counts: list[Tensor]) -> list[Tensor]:
        """(tokens, size) sequences of any lengths, in one pass. A token is attended to as if it stood `count` times."""
        mask = pad_sequence(counts, batch_first=True).log()[:, None, None]
        encoded = self.encoder(name, pad_sequence(sequences, batch_first=True), mask)
        return [states[: len(sequence)] for states, sequence in zip(encoded, sequences, strict=True)]

    def embed_tokens(self, name: str, tokens: Tensor) -> Tensor:
        places = self.weights[f"{name}.position_embedding.weight"][: tokens.shape[1]]
        return self.weights.rows(f"{name}.token_embedding.weight", tokens) + places
