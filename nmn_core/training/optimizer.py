"""One update of the weights, the same for one process or several."""

import math
from typing import Any

import torch

from nmn_core.network.losses import Losses
from nmn_core.teaching.multi_task_loss import MultiTaskLoss
from nmn_core.training.checkpoint import named_parameters
from nmn_core.training.learner import Learner
from nmn_schemas import NmnError

WARM_UP = 0.03


def cosine_share(step: int, steps: int, warm_up: float) -> float:
    """Of the peak learning rate. It rises over the share `warm_up` of the steps."""
    return min(1.0, (step + 1) / (warm_up * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Optimizer:
    def __init__(self, learner: Learner) -> None:
        config, hardware = learner.config, learner.hardware
        self.learner, self.config, self.hardware = learner, config, hardware
        self.steps = config.epochs * learner.sampler.batches_per_epoch
        self.loss = MultiTaskLoss(
            list(learner.terms.values()), config.loss_weights, hardware.device, config.balance_modules
        )
        self.parameters = {
            name: each for name, each in named_parameters(learner.networks).items() if each.requires_grad
        }
        # One buffer holds all gradients. A module that a batch, or one process, never calls has a zero gradient.
        sizes = [each.numel() for each in self.parameters.values()]
        self.gradient = torch.zeros(sum(sizes), device=hardware.device)
        parts = zip(self.parameters.values(), self.gradient.split(sizes), strict=True)
        self._gradients = [(each, part.as_strided(each.shape, each.stride())) for each, part in parts]
        groups = [
            {
                "params": [each for each in self.parameters.values() if each.ndim > 1],
                "weight_decay": config.weight_decay,
            },
            {"params": [each for each in self.parameters.values() if each.ndim <= 1], "weight_decay": 0.0},
        ]
        kind = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.SGD
        self.inner = kind(groups, lr=config.learning_rate, fused=True)

    def rate(self, step: int) -> float:
        if self.config.schedule == "constant":
            return self.config.learning_rate
        return self.config.learning_rate * cosine_share(step, self.steps, WARM_UP)

    def update(self, batch: Any, step: int) -> Losses:
        """`batch` is this process's share, if it has one. Returns the losses of the whole batch."""
        for each in self.parameters.values():
            each.grad = None
        losses = (
            Losses(*self.gradient.new_zeros(2, len(self.learner.terms)))
            if batch is None
            else self.learner.losses(batch)
        )
        whole = Losses(*self.hardware.sum(torch.stack([losses.sums.detach(), losses.counts])))
        if losses.sums.requires_grad:
            self.loss(Losses(losses.sums, whole.counts)).backward()
        self._collect_gradients()
        squared_norm = self.hardware.sum(self.gradient).dot(self.gradient)
        norm, loss = torch.stack([squared_norm.sqrt(), whole.sums.sum()]).tolist()
        if not math.isfinite(norm + loss):
            raise NmnError(
                f"The loss or its gradient is not finite at step {step + 1}, in {self._culprit(batch, whole)}. "
                "The last checkpoint is kept. Try a lower learning_rate, or check that module's body."
            )
        if self.config.clip and norm > self.config.clip:
            self.gradient.mul_(self.config.clip / norm)
        for group in self.inner.param_groups:
            group["lr"] = self.rate(step)
        self.inner.step()
        return whole

    def _collect_gradients(self) -> None:
        if arrived := [(place, each.grad.to_dense()) for each, place in self._gradients if each.grad is not None]:
            places, gradients = zip(*arrived, strict=True)
            torch._foreach_copy_(places, gradients)
        if unused := [place for each, place in self._gradients if each.grad is None]:
            torch._foreach_zero_(unused)
        for each, place in self._gradients:
            # With a zero gradient, momentum and decay would go on moving a weight that a callback has frozen.
            each.grad = place if each.requires_grad else None

    def _culprit(self, batch: Any, losses: Losses) -> str:
        if batch is not None and (named := self.learner.culprit(batch)):
            return named
        terms = [name for name, total in zip(self.learner.terms, losses.sums, strict=True) if not total.isfinite()]
        weights = [
            name for name, each in self.parameters.items() if each.grad is not None and not each.grad.isfinite().all()
        ]
        return ", ".join(terms or weights[-3:]) or "the gradient's norm"
