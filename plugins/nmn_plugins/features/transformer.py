"""What the BERT and LXMERT backends share: loading, word pieces, and the pre-training loop."""

import math
import string
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Corpus
from nmn_core.console import track
from nmn_core.encoding.inputs import question_tokens
from nmn_core.encoding.pretrained import frozen_model, quiet_transformers
from nmn_core.hardware import Hardware
from nmn_core.network.products import frozen_linear
from nmn_schemas import NmnError

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
MOST_WORDS = 8000
MASKED = 0.15
IGNORED = -100


def load_frozen(path: Path, architecture: str, hardware: Hardware) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    model = frozen_model(path, architecture, hardware)
    tokenizer = quiet_transformers().BertTokenizerFast.from_pretrained(path)
    if not len(SPECIAL_TOKENS) < len(tokenizer) <= model.config.vocab_size:
        raise NmnError("it has no tokenizer that fits the model; save one into the same folder")
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear:
            model.set_submodule(name, _FrozenLinear(layer))
    return model, tokenizer


class _FrozenLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, states: Tensor) -> Tensor:
        return frozen_linear(states, self.weight, self.bias)


class Pieces:
    """Tokenised texts."""

    def __init__(self, tokenizer: Any, texts: list[str], longest: int) -> None:
        backend = tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        encodings = backend.encode_batch(texts)
        self.ids = [each.ids for each in encodings]
        self.spans = [each.offsets[1:-1] for each in encodings]
        self.lengths = np.array(list(map(len, self.ids)))
        if self.lengths.max() > longest:
            raise NmnError(
                f"The question {texts[self.lengths.argmax()][:60]!r}... has {self.lengths.max()} word pieces, and the "
                f"encoder reads {longest}. Shorten it."
            )

    def groups(self, size: int, device: torch.device) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Texts of one length go together, so nothing is padded."""
        for length in np.unique(self.lengths):
            same = np.flatnonzero(self.lengths == length)
            for rows in np.array_split(same, -(-len(same) // size)):
                yield rows, torch.tensor([self.ids[row] for row in rows], device=device)

    def padded(self) -> Tensor:
        return torch.tensor([ids + [0] * (self.lengths.max() - len(ids)) for ids in self.ids])


def in_order(parts: list[tuple[np.ndarray, Any]]) -> Tensor:
    """Joins per-group results, each a tensor or a list with an entry per row, in the order of the rows."""
    rows = np.concatenate([rows for rows, _ in parts])
    entries = [entry for _, entries in parts for entry in entries]
    return torch.cat([entries[place] for place in np.argsort(rows)])


def local_tokenizer(corpus: Corpus) -> Any:
    """The corpus's words, and single characters to spell any other."""
    sample = corpus.rows[:: max(1, len(corpus.rows) // 200_000)]
    texts = [corpus.questions[row].question for row in sample]
    counts = Counter(token for text in texts for token in question_tokens(text))
    answers = [corpus.questions.answers[index] for index in np.unique(corpus.questions.answer[corpus.rows])]
    counts.update(token for answer in answers for token in question_tokens(answer))
    letters = sorted({*string.ascii_lowercase, *string.digits, *string.punctuation, *"".join(counts)})
    words = [
        *SPECIAL_TOKENS,
        *letters,
        *(f"##{letter}" for letter in letters),
        *(word for word, _ in counts.most_common(MOST_WORDS)),
    ]
    return quiet_transformers().BertTokenizerFast(
        vocab={word: index for index, word in enumerate(dict.fromkeys(words))}
    )


def mask_words(ids: Tensor, vocabulary: int) -> tuple[Tensor, Tensor]:
    """BERT's masking: the inputs, and the labels."""
    ordinary = ids >= len(SPECIAL_TOKENS)
    draws = torch.rand(ids.shape).masked_fill(~ordinary, 2)
    chosen = draws < MASKED
    chosen.view(-1)[draws.argmin()] = True  # With no label at all, the mean loss would be NaN.
    fate = torch.rand(ids.shape)
    replaced = torch.where(
        fate < 0.8, SPECIAL_TOKENS.index("[MASK]"), torch.randint(len(SPECIAL_TOKENS), vocabulary, ids.shape)
    )
    return torch.where(chosen & (fate < 0.9), replaced, ids), ids.masked_fill(~chosen, IGNORED)


def pretraining_steps(corpus: Corpus, settings: Any) -> int:
    return settings.steps or int(np.clip(2 * len(corpus.rows) // settings.batch_size, 300, 50_000))


def pretrain(
    model: nn.Module, loss: Callable[[np.ndarray], Tensor], corpus: Corpus, settings: Any, hardware: Hardware
) -> None:
    """`loss` takes the rows of a batch."""
    steps = pretraining_steps(corpus, settings)
    model.to(hardware.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate, fused=True)
    for step in track(range(steps), "Pre-training", steps):
        for group in optimizer.param_groups:
            group["lr"] = (
                settings.learning_rate * min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2
            )
        with hardware.autocast():
            value = loss(corpus.rows[torch.randint(len(corpus.rows), (settings.batch_size,)).numpy()])
        if not value.isfinite():
            raise NmnError("The loss of pre-training is not finite. Lower the backend's learning_rate with --set.")
        optimizer.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    model.cpu().eval()
