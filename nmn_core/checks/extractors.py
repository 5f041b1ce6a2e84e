"""The checks of a region extractor."""

from contextlib import suppress

import numpy as np
import torch

from nmn_core.base.registry import load
from nmn_core.base.settings import settings_of
from nmn_core.checks import samples
from nmn_core.checks.sample_run import FLOAT32
from nmn_core.checks.suite import Suite, check, expect, expect_same
from nmn_core.data.regions import Regions
from nmn_core.features.extraction import Extractor
from nmn_schemas import NmnError


class ExtractorSuite(Suite):
    def _extractor(self) -> Extractor:
        return load(self.spec.extractor)(settings_of(self.spec, self.config), FLOAT32)

    @check(
        "output",
        "`regions(picture)` returns `Regions` of the picture's size, "
        "with 1 to 1,000 boxes in pixels and a finite row of "
        "features for each, of one length for all pictures.",
    )
    def gives_sound_regions(self) -> None:
        self.extractor = self._extractor()
        self.pictures = [samples.picture("a"), samples.picture("b").resize((samples.SIDE + 31, samples.SIDE - 17))]
        self.found = [self.extractor.regions(each) for each in self.pictures]
        for picture, regions in zip(self.pictures, self.found, strict=True):
            expect(isinstance(regions, Regions), f"it returns a {type(regions).__name__}")
            expect(not regions.problem(), str(regions.problem()))
            expect((regions.width, regions.height) == picture.size, f"it gives a {picture.size} picture another size")
        expect(len({each.features.shape[1] for each in self.found}) == 1, "the features' length follows the picture")

    @check("repeatable", "Put networks in `eval()`, and seed any random weights: `ask` builds the extractor again.")
    def gives_the_same_again(self) -> None:
        again = self._extractor()
        expect(again.fingerprint(False) == self.extractor.fingerprint(False), "a second one has another fingerprint")
        regions = again.regions(self.pictures[1])
        for part in ("boxes", "features"):
            found, wanted = (torch.tensor(getattr(each, part)).float() for each in (regions, self.found[1]))
            expect_same(found, wanted, f"from a second extractor, for the {part}")

    @check("boxes", "Describe just the `boxes` that are given, or raise `NmnError` to say that you take none.")
    def describes_given_boxes(self) -> None:
        boxes = np.array([[5, 10, 40, 60], [50, 20, 90, 95]], np.float32)
        with suppress(NmnError):
            regions = self.extractor.regions(self.pictures[0], boxes)
            expect(not regions.problem(), str(regions.problem()))
            expect(regions.boxes.shape == boxes.shape and np.allclose(regions.boxes, boxes), "it returns other boxes")
