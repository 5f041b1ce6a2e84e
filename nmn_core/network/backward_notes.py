"""For layers that form one gradient from what all their calls have noted."""

from collections import defaultdict
from typing import Generic, TypeVar

import torch

from nmn_schemas import NmnError

Note = TypeVar("Note")


class Notes(Generic[Note]):
    """Kept apart by backward pass, since one that asks only for other gradients leaves its notes unread."""

    def __init__(self) -> None:
        self._by_pass: dict[int, list[Note]] = defaultdict(list)

    def add(self, note: Note) -> None:
        if torch.is_grad_enabled():
            raise NmnError("The shared layers have first-order gradients only. Leave out `create_graph=True`.")
        self._by_pass[torch._C._current_graph_task_id()].append(note)

    def take(self) -> list[Note]:
        return self._by_pass.pop(torch._C._current_graph_task_id(), [])


def may_be_recomputed() -> bool:
    """Under `torch.utils.checkpoint`, code runs again in the backward pass, when nothing is shared any more."""
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
