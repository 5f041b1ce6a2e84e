"""One update of the weights, the same for one process or several."""

import math

import torch

from nmn_core.hardware import Hardware
from nmn_core.network.batch import Batch
from nmn_core.network.model import Model, Result
from nmn_core.network.values import Exact
from nmn_core.teaching.multi_task_loss import Losses, MultiTaskLoss
from nmn_schemas import NmnError, RunConfig

WARM_UP = 0.03


def cosine_share(step: int, steps: int, warm_up: float) -> float:
    """Of the peak learning rate. It rises over the share `warm_up` of the steps."""
    return min(1.0, (step + 1) / (warm_up * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


class Optimizer:
    def __init__(self, model: Model, config: RunConfig, hardware: Hardware, steps: int) -> None:
        self.model, self.config, self.hardware, self.steps = model, config, hardware, steps
        self.loss = MultiTaskLoss(
            list(model.terms.values()), config.loss_weights, hardware.device, config.balance_modules
        )
        self.parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
        # One buffer holds all gradients. A module that a batch, or one process, never calls has a zero gradient.
        sizes = [each.numel() for each in self.parameters.values()]
        self.gradient = torch.zeros(sum(sizes), device=hardware.device)
        for each, part in zip(self.parameters.values(), self.gradient.split(sizes), strict=True):
            each.grad = part.as_strided(each.shape, each.stride())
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

    def update(self, batch: Batch | None, step: int) -> Losses:
        """`batch` is this process's share, if it has one. Returns the losses of the whole batch."""
        self.gradient.zero_()
        result, nothing = None, self.gradient.new_zeros(len(self.model.terms))
        losses = Losses(nothing, nothing)
        if batch:
            with self.hardware.autocast():
                result = self.model(batch)
                losses = self.model.loss(batch, result)
        whole = Losses(*self.hardware.sum(torch.stack([losses.sums.detach(), losses.counts])))
        if losses.sums.requires_grad:
            self.loss(Losses(losses.sums, whole.counts)).backward()
        norm = self.hardware.sum(self.gradient).dot(self.gradient).sqrt()
        if not (norm + whole.sums.sum()).isfinite():
            raise NmnError(
                f"The loss or its gradient is not finite at step {step + 1}, in {self._culprit(result, whole)}. "
                "The last checkpoint is kept. Try a lower learning_rate, or check that module's body."
            )
        if self.config.clip:
            self.gradient.mul_((self.config.clip / norm).clamp(max=1))
        for group in self.inner.param_groups:
            group["lr"] = self.rate(step)
        self.inner.step()
        return whole

    def _culprit(self, result: Result | None, losses: Losses) -> str:
        if result and result.trace:
            for group, output in zip(result.trace.schedule.groups, result.trace.outputs, strict=True):
                if not (output.value if isinstance(output, Exact) else output).isfinite().all():
                    return f"the module {group.module}"
        terms = [name for name, total in zip(self.model.terms, losses.sums, strict=True) if not total.isfinite()]
        weights = [
            name for name, each in self.parameters.items() if each.grad is not None and not each.grad.isfinite().all()
        ]
        return ", ".join(terms or weights[-3:]) or "the gradient's norm"
