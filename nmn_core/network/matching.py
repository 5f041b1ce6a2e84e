"""The interface of a matcher, which ties a scene's objects to the detector's regions."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor

from nmn_core.data.regions import overlaps
from nmn_schemas import Objects, Scene

# An object whose best box overlaps it less than this was not detected.
IOU_FLOOR = 0.1
IOU_MATCH = 0.5


class Matcher(ABC):
    def __init__(self, settings: Any) -> None:
        self.settings = settings

    @abstractmethod
    def match(self, iou: np.ndarray) -> np.ndarray:
        """From (objects, regions) overlaps to a boolean array: the regions that stand for each object."""

    @abstractmethod
    def activate(self, logits: Tensor, mask: Tensor) -> Tensor:
        """From (calls, regions) logits to memberships in [0, 1], zero where `mask` is false."""

    @abstractmethod
    def logits(self, memberships: Tensor) -> Tensor:
        """Logits for memberships that a module computed directly, so that `loss` applies to them too."""

    @abstractmethod
    def loss(self, logits: Tensor, target: Tensor, scored: Tensor) -> Tensor:
        """One loss per call. `target` is 0 or 1, and only the regions in `scored` count."""

    @staticmethod
    def near_boxes(iou: np.ndarray) -> np.ndarray:
        """Per object, the boxes that overlap it by more than half, or else its best box."""
        return (iou > IOU_MATCH) | Matcher.best_boxes(iou)

    @staticmethod
    def best_boxes(iou: np.ndarray) -> np.ndarray:
        return np.arange(iou.shape[1]) == iou.argmax(axis=1)[:, None]


class Alignment:
    """One image's objects, matched to its regions."""

    def __init__(self, scene: Scene, corners: np.ndarray, matcher: Matcher | None) -> None:
        """Without a matcher it holds what counts as landing on an object, which is the same for every run."""
        iou = overlaps(np.array([each.box for each in scene.objects], np.float32).reshape(-1, 4), corners)
        self.scene = scene
        self.best = iou.max(axis=1)
        self.found = (self.best >= IOU_FLOOR).tolist() + [False]  # The last is the image as a whole.
        self.matches = matcher.match(iou) if matcher else Matcher.near_boxes(iou)

    def regions(self, objects: Objects) -> np.ndarray | None:
        """Which regions show these objects. None if there are objects, and the detector found none of them."""
        found = [each.index for each in objects if self.found[each.index]]
        if len(found) == 1:
            return self.matches[found[0]]
        return np.logical_or.reduce(self.matches[found]) if found or not objects else None
