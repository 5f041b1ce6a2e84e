"""The loop in which a feature backend pre-trains its local encoder."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from nmn_core.base.console import progress, say
from nmn_core.base.hardware import Hardware
from nmn_core.base.process import deferred_stop
from nmn_core.training.checkpoint import restore_checkpoint, save_checkpoint
from nmn_core.training.optimizer import cosine_share
from nmn_schemas import NmnError

WARM_UP = 0.1
CHECKPOINT_SECONDS = 120


def fit_encoder(
    folder: Path, model: nn.Module, loss: Callable[[], Tensor], steps: int, learning_rate: float, hardware: Hardware
) -> None:
    """Makes `steps` updates, each on a batch that `loss` draws with torch's generator. It goes on after a stop.

    `folder` is the one that `Encoder.pretrain` got. That is removed at a stop, so the checkpoint lies beside it.
    """
    checkpoint, networks = folder.with_name(f"{folder.name}.safetensors"), {"": model}
    model.to(hardware.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, fused=True)
    position = restore_checkpoint(checkpoint, networks, optimizer)
    saved = time.monotonic()
    if position.batch:
        say(f"Resuming at step {position.batch + 1:,} of {steps:,}")
    with deferred_stop() as stop, progress("Pre-training", steps, position.batch) as advance:
        while (step := position.batch) < steps and not stop.is_set():
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * cosine_share(step, steps, WARM_UP)
            with hardware.autocast():
                value = loss()
            if not value.isfinite():
                raise NmnError("The loss of pre-training is not finite. Lower the backend's learning_rate with --set.")
            optimizer.zero_grad()
            value.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            position.batch += 1
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, networks, optimizer, position)
                saved = time.monotonic()
            advance(1)
        if stop.is_set():
            save_checkpoint(checkpoint, networks, optimizer, position)
            say("Pre-training is stopped and saved. It goes on when a run next needs this encoder.")
    checkpoint.unlink(missing_ok=True)
    model.cpu().eval()
