from typing import Any

import numpy as np
from PIL import Image

from nmn_core import Extractor, Hardware, Regions
from nmn_core.kit import Backbone, digest
from nmn_plugins.extractors.detr.detector import LONG_SIDE, SHORT_SIDE, Detector


class Detr(Extractor):
    def __init__(self, settings: Any, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        self.detector = Detector(settings.detector, hardware)
        self.backbone = Backbone(settings.backbone, hardware)

    def fingerprint(self, given_boxes: bool) -> str:
        detection = None if given_boxes else [self.detector.pretrained.fingerprint, SHORT_SIDE, LONG_SIDE]
        return digest(self.backbone.extractor, detection)[:8]

    def regions(self, picture: Image.Image, boxes: np.ndarray | None = None) -> Regions:
        """The backbone describes how a box looks. The detector adds its own vector, which says what the box is."""
        if boxes is not None:
            return self.backbone.regions(picture, boxes)
        found = self.detector.detect(picture, self.settings.regions)
        regions = self.backbone.regions(picture, found.boxes)
        regions.features = np.hstack([regions.features, found.states])
        regions.labels = [(name, "") for name in found.names]
        return regions
