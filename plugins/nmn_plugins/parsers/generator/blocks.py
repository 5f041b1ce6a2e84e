"""Transformer layers that keep their keys and values, so that decoding computes each position once."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nmn_plugins.parsers.generator import HEAD_SIZE

REACH = 12  # words further apart count as this far
Memory = tuple[Tensor, Tensor]  # keys and values: (questions, heads, positions, HEAD_SIZE)


def positions(first: int, count: int, like: Tensor) -> Tensor:
    """Sinusoids, which unlike a table have no last position."""
    half = like.shape[-1] // 2
    rates = 100.0 ** -torch.linspace(0, 1, half, device=like.device)
    angles = torch.arange(first, first + count, device=like.device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class Attention(nn.Module):
    def __init__(self, width: int, linear: type[nn.Linear] = nn.Linear) -> None:
        super().__init__()
        self.query = linear(width, width)
        self.memory = linear(width, 2 * width)
        self.out = linear(width, width)

    def remember(self, states: Tensor) -> Memory:
        keys, values = self.memory(states).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2).chunk(2, dim=1)
        return keys, values

    def forward(self, states: Tensor, memory: Memory, bias: Tensor | None = None, causal: bool = False) -> Tensor:
        queries = self.query(states).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2)
        # On sequences this short, attention on a CPU is faster in float32.
        with torch.autocast(states.device.type, enabled=False):
            keys, values = (each.float() for each in memory)
            mixed = functional.scaled_dot_product_attention(queries.float(), keys, values, bias, is_causal=causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width)
        self.drop = nn.Dropout(dropout)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )


class EncoderBlock(Block):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        # A bias per head and offset. Heads start out looking left or right, some near and some far.
        offsets = torch.arange(-REACH, REACH + 1)
        heads = torch.arange(width // HEAD_SIZE)[:, None]
        side = offsets * (-1) ** heads
        self.nearness = nn.Parameter(-side.abs() / 2 ** (1 + heads // 2 * 2) - 3.0 * (side < 0) * (heads < 2))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        normal = self.norm(states)
        at = torch.arange(mask.shape[1], device=mask.device)
        bias = self.nearness[:, (at - at[:, None]).clamp(-REACH, REACH) + REACH]
        bias = bias.masked_fill(~mask[:, None, None], -torch.inf)
        states = states + self.drop(self.attention(normal, self.attention.remember(normal), bias))
        return states + self.drop(self.feed(states))


class DecoderBlock(Block):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__(width, dropout)
        self.question_norm = nn.LayerNorm(width)
        self.question = Attention(width)
        # Some heads start out looking at the words that the program has used, and some at those still to come.
        self.towards_used = nn.Parameter(torch.linspace(-3, 2, width // HEAD_SIZE))

    def forward(
        self, states: Tensor, question: Memory, mask: Tensor, used: Tensor, past: Memory | None
    ) -> tuple[Tensor, Memory]:
        """`states` are a whole program's, or with `past` those of the one choice that follows it."""
        normal = self.norm(states)
        own = self.attention.remember(normal)
        if past:
            own = torch.cat([past[0], own[0]], dim=2), torch.cat([past[1], own[1]], dim=2)
        states = states + self.drop(self.attention(normal, own, causal=past is None))
        bias = (used[:, None] * self.towards_used[:, None, None]).masked_fill(~mask[:, None, None], -torch.inf)
        states = states + self.drop(self.question(self.question_norm(states), question, bias))
        return states + self.drop(self.feed(states)), own
