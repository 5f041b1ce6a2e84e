"""The two readers of a question. Each gives one vector per word."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from nmn_core import Hardware
from nmn_core.kit import Pretrained, quiet_transformers, read_record, write_text
from nmn_plugins.parsers.generator import GeneratorSettings
from nmn_plugins.parsers.generator.arrays import QuestionArrays, stacked
from nmn_plugins.parsers.generator.blocks import EncoderBlock, positions
from nmn_schemas import NmnError, cause_of, question_tokens

PUBLISHED = "google-t5/t5-small"
GROUP_SIZE = 24  # questions that a pretrained encoder reads at once when parsing


class Words(BaseModel):
    words: list[str]


class LocalEncoder(nn.Module):
    """A compact transformer over whole words, trained from scratch."""

    def __init__(self, files: Path, settings: GeneratorSettings) -> None:
        super().__init__()
        self.numbers = {word: at for at, word in enumerate(read_record(files / "words.json", Words).words, 1)}
        self.embedding = nn.Embedding(len(self.numbers) + 1, settings.width)  # 0 is any other word
        self.neighbours = nn.Linear(3 * settings.width, settings.width)
        self.blocks = nn.ModuleList(EncoderBlock(settings.width, settings.dropout) for _ in range(settings.layers))

    @staticmethod
    def freeze(files: Path, questions: Iterable[str]) -> None:
        counts = Counter(word for question in questions for word in question_tokens(question))
        words = Words(words=sorted(word for word, count in counts.items() if count > 1))
        write_text(files / "words.json", words.model_dump_json())

    def forward(self, questions: list[QuestionArrays], mask: Tensor, unseen: Tensor) -> Tensor:
        numbers = stacked([np.array([self.numbers.get(word, 0) for word in each.words]) for each in questions])
        words = self.embedding(torch.from_numpy(numbers).to(mask.device) * ~unseen) * mask[..., None]
        padded = functional.pad(words, (0, 0, 1, 1))
        states = words + self.neighbours(torch.cat([padded[:, :-2], words, padded[:, 2:]], dim=2))
        states = states + positions(0, mask.shape[1], states)
        for block in self.blocks:
            states = block(states, mask)
        return states


class Shape(BaseModel):
    """All that is kept of a T5's configuration. The rest can name code to load."""

    vocab_size: int
    d_model: int
    d_kv: int
    d_ff: int
    num_layers: int
    num_heads: int
    feed_forward_proj: str = "relu"
    relative_attention_num_buckets: int = 32
    relative_attention_max_distance: int = 128


class PieceEncoder(nn.Module, ABC):
    """A pretrained encoder of word pieces. A word's vector is the mean of its pieces'."""

    project: nn.Module  # to the decoder's width

    def __init__(self, files: Path) -> None:
        super().__init__()
        self.tokenizer = read_tokenizer(files)

    @staticmethod
    @abstractmethod
    def freeze(files: Path, name: str) -> None:
        """Writes `tokenizer.json`, and whatever else `__init__` needs of the published model."""

    @abstractmethod
    def load_published(self, name: str) -> None: ...

    @abstractmethod
    def encode_pieces(self, ids: Tensor, present: Tensor) -> Tensor:
        """(questions, pieces, width), where `present` is false at padding."""

    def forward(self, questions: list[QuestionArrays], mask: Tensor, unseen: Tensor) -> Tensor:
        encodings = self.tokenizer.encode_batch([each.text for each in questions])
        count = mask.shape[1]
        # A small group of like length needs next to no padding, and its states stay in the processor's cache.
        by_length = sorted(range(len(questions)), key=lambda row: len(encodings[row]))
        groups = [by_length[first : first + GROUP_SIZE] for first in range(0, len(questions), GROUP_SIZE)]
        if self.training:
            groups = [list(range(len(questions)))]
        parts = [
            self._encode_words([questions[row] for row in rows], [encodings[row] for row in rows], count, mask.device)
            for rows in groups
        ]
        words = torch.cat(parts)[np.argsort(np.concatenate(groups))]
        # T5 knows relative places alone, and the decoder follows the question from left to right.
        return words + positions(0, count, words) / 2

    def _encode_words(
        self, questions: list[QuestionArrays], encodings: list[Encoding], count: int, device: torch.device
    ) -> Tensor:
        """(questions, count, width)"""
        owners = [
            np.searchsorted(question.ends, [end for _, end in encoding.offsets])
            for question, encoding in zip(questions, encodings, strict=True)
        ]
        ids = torch.from_numpy(stacked([np.array(each.ids) for each in encodings], -1)).to(device)
        spoken = stacked([np.array(each.special_tokens_mask) == 0 for each in encodings])
        owner = torch.from_numpy(np.where(spoken, stacked(owners), -1)).to(device)
        pieces = self.encode_pieces(ids.clamp(min=0), ids >= 0)
        belongs = (owner[:, None] == torch.arange(count, device=device)[:, None]).float()
        return self.project(belongs / belongs.sum(dim=2, keepdim=True).clamp(min=1) @ pieces)


class T5Encoder(PieceEncoder):
    """Its embeddings and lowest third stay as published, so that unseen words keep their sense."""

    def __init__(self, files: Path, settings: GeneratorSettings) -> None:
        super().__init__(files)
        transformers = quiet_transformers()
        shape = read_record(files / "t5.json", Shape)
        self.t5 = transformers.T5EncoderModel(transformers.T5Config(**dict(shape), dropout_rate=settings.dropout))
        self.t5.get_input_embeddings().requires_grad_(False)
        self.t5.encoder.block[: shape.num_layers // 3].requires_grad_(False)
        self.project = nn.Sequential(nn.LayerNorm(shape.d_model), nn.Linear(shape.d_model, settings.width))

    @staticmethod
    def freeze(files: Path, name: str) -> None:
        path, model = _published(name)
        write_text(files / "t5.json", Shape.model_validate(model.config.to_dict()).model_dump_json())
        write_text(files / "tokenizer.json", read_tokenizer(path).to_str())

    def load_published(self, name: str) -> None:
        self.t5.load_state_dict(_published(name)[1].state_dict())

    def encode_pieces(self, ids: Tensor, present: Tensor) -> Tensor:
        return self.t5(input_ids=ids, attention_mask=present).last_hidden_state


def read_tokenizer(folder: Path) -> Tokenizer:
    path = folder / "tokenizer.json"
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # The tokenizers library raises nothing narrower.
        raise NmnError(f"{path} is missing or damaged: {cause_of(error)}. Restore it from a copy.") from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _published(name: str) -> tuple[Path, Any]:
    remedy = "Give --encoder a T5's name or folder, or `local` to train from scratch with no download."
    pretrained = Pretrained(name, "The parser's encoder", remedy)
    model = pretrained.load("T5EncoderModel", Hardware("cpu", "float32"))
    return pretrained.path, model
