"""How `--encoder local` pre-trains a compact BERT or LXMERT."""

import string
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nmn_core import Corpus
from nmn_core.console import progress, say
from nmn_core.encoding.inputs import question_tokens
from nmn_core.encoding.pretrained import quiet_transformers
from nmn_core.hardware import Hardware
from nmn_core.learning.checkpoint import restore_checkpoint, save_checkpoint
from nmn_core.learning.optimizer import cosine_share
from nmn_core.signals import deferred_stop
from nmn_plugins.features.transformer import SPECIAL_TOKENS
from nmn_schemas import NmnError

MOST_WORDS = 8000
MASKED = 0.15
IGNORED = -100
WARM_UP = 0.1
CHECKPOINT_SECONDS = 120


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
    """`loss` takes the rows of a batch. `folder` is removed at a stop, so the checkpoint lies beside it."""
    steps = settings.steps or int(np.clip(2 * len(corpus.rows) // settings.batch_size, 300, 50_000))
    checkpoint = folder.with_name(f"{folder.name}.safetensors")
    model.to(hardware.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate, fused=True)
    position, saved = restore_checkpoint(checkpoint, model, optimizer), time.monotonic()
    if position.batch:
        say(f"Resuming at step {position.batch + 1:,} of {steps:,}")
    with deferred_stop() as stop, progress("Pre-training", steps, position.batch) as advance:
        while (step := position.batch) < steps and not stop.is_set():
            for group in optimizer.param_groups:
                group["lr"] = settings.learning_rate * cosine_share(step, steps, WARM_UP)
            with hardware.autocast():
                value = loss(corpus.rows[torch.randint(len(corpus.rows), (settings.batch_size,)).numpy()])
            if not value.isfinite():
                raise NmnError("The loss of pre-training is not finite. Lower the backend's learning_rate with --set.")
            optimizer.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            position.batch += 1
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, model, optimizer, position)
                saved = time.monotonic()
            advance(1)
        if stop.is_set():
            save_checkpoint(checkpoint, model, optimizer, position)
            say("Pre-training is stopped and saved. It goes on when a run next needs this encoder.")
    checkpoint.unlink(missing_ok=True)
    model.cpu().eval()
