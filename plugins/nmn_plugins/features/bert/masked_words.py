"""How `--encoder local` pre-trains a compact BERT or LXMERT."""

import string
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Corpus, Hardware
from nmn_core.kit import fit_encoder, quiet_transformers
from nmn_plugins.features.bert.transformer import SPECIAL_TOKENS
from nmn_schemas import question_tokens

MOST_WORDS = 8000
MASKED = 0.15
IGNORED = -100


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


def pretrain(
    folder: Path,
    model: nn.Module,
    loss: Callable[[np.ndarray], Tensor],
    corpus: Corpus,
    settings: Any,
    hardware: Hardware,
) -> None:
    """`loss` takes the rows of a batch."""
    steps = settings.steps or int(np.clip(2 * len(corpus.rows) // settings.batch_size, 300, 50_000))

    def batch_loss() -> Tensor:
        return loss(corpus.rows[torch.randint(len(corpus.rows), (settings.batch_size,)).numpy()])

    fit_encoder(folder, model, batch_loss, steps, settings.learning_rate, hardware)
