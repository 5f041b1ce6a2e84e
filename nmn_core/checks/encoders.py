"""The checks of a feature backend."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import load
from nmn_core.base.settings import settings_of
from nmn_core.checks import samples
from nmn_core.checks.sample_run import BFLOAT16, FLOAT32
from nmn_core.checks.suite import Skipped, Suite, check, expect, expect_near, expect_same, expect_tensor
from nmn_core.data.data import Data
from nmn_core.data.questions import Questions
from nmn_core.features.encoder import Corpus, Encoder
from nmn_core.features.features import can_pretrain, locate_encoder
from nmn_schemas import LOCAL, Example, FeatureSpec

PLAIN = list(range(samples.PLAIN))


class EncoderSuite(Suite):
    """It tries `--encoder` if given, else a local encoder pre-trained on the samples, else the published one."""

    spec: FeatureSpec

    def applies(self, check: str) -> bool:
        return check != "region order" or self.spec.cross_modal

    def _set_up(self) -> None:
        self.kind, self.settings = load(self.spec.encoder), settings_of(self.spec, self.config)
        self.name = self.config.encoder or (LOCAL if can_pretrain(self.spec) else self.spec.published)
        self.regions = samples.SampleRegions(self._feature_size())
        self.scratch = TemporaryDirectory(ignore_cleanup_errors=True)
        if self.name == LOCAL:
            self.path = Path(self.scratch.name) / LOCAL
            self.path.mkdir()
            questions = Questions.of(
                Example(image, image, samples.question(row), None, samples.ANSWERS[row])
                for row, image in enumerate(samples.IMAGES)
            )
            corpus = Corpus(questions, np.arange(len(questions)), self.regions)
            self.kind.pretrain(self.path, corpus, self.settings, Hardware("cpu"))
        else:
            self.path = locate_encoder(self.spec, self.name)
        self.encoder = self.kind(self.path, self.settings, FLOAT32)

    def _feature_size(self) -> int:
        """An encoder that is trained already reads regions of one size, which only real data can tell."""
        if self.name == LOCAL or not self.spec.cross_modal:
            return samples.FEATURE_SIZE
        data = Data(self.config) if "data" in self.config.model_fields_set else None
        if not (source := data and data.dataset.regions(data.splits)):
            raise Skipped(f"Give --data a dataset with the regions that {self.name} reads.")
        return source.feature_size

    @torch.no_grad()
    def _states(self, rows: list[int], encoder: Encoder | None = None) -> list[Tensor]:
        """Per question, its tokens' states and then its regions', in the plain images' order."""
        texts, names = [samples.question(row) for row in rows], [samples.IMAGES[row] for row in rows]
        images = self.regions.read(names) if self.spec.cross_modal else None
        tokens, spans, regions = (encoder or self.encoder).embed(texts, images)
        expect(len(spans) == len(texts), f"there are {len(spans)} lists of spans for {len(texts)} texts")
        for text, places in zip(texts, spans, strict=True):
            fit = places and all(0 <= start < end <= len(text) for start, end in places)
            expect(fit, f"the spans {places} are not characters of {text!r}")
        size = tokens.shape[-1]
        expect_tensor(tokens, (sum(map(len, spans)), size), "`tokens`")
        states = list(tokens.float().split(list(map(len, spans))))
        if images is None:
            return states
        counts = [len(each.boxes) for each in images]
        expect_tensor(regions, (sum(counts), size), "`regions`")
        assert regions is not None
        return [
            torch.cat([words, seen[np.argsort(samples.ORDER)] if row >= samples.SHUFFLED else seen])
            for row, words, seen in zip(rows, states, regions.float().split(counts), strict=True)
        ]

    def _plain(self, encoder: Encoder | None = None) -> Tensor:
        return torch.cat(self._states(PLAIN, encoder))

    @check(
        "output",
        "`embed` returns `Embedding(tokens, spans)`: one finite row per token, text after text, with no padding or "
        "special tokens, and each token's (start, end). A cross-modal backend adds one row per region. "
        "It must cope with words that it has never seen.",
    )
    def has_a_row_per_token(self) -> None:
        self._set_up()
        size, words = self._plain().shape[1], ["red", "to the left of", "xylophöne", "7"]
        with torch.no_grad():
            expect_tensor(self.encoder.embed_words(words), (len(words), size), "the output for words alone")

    @check("batch", "Put the model in `eval()`, and let no text or image depend on the others in its batch.")
    def batch_equals_single_calls(self) -> None:
        expect_same(torch.cat([self._states([row])[0] for row in PLAIN]), self._plain(), "one at a time")

    @check("padding", "Give the model attention masks for the padded tokens and regions.")
    def ignores_padding(self) -> None:
        expect_same(torch.cat(self._states([*PLAIN, samples.WIDE])[:-1]), self._plain(), "with padding")

    @check("region order", "Take a region's position from its box, and return the regions in the order given.")
    def ignores_region_order(self) -> None:
        shuffled = torch.cat(self._states([row + samples.SHUFFLED for row in PLAIN]))
        expect_same(shuffled, self._plain(), "with the regions in another order")

    @check("bfloat16", "Move the weights and every float input to `hardware.dtype`, or keep them all in float32.")
    def runs_in_bfloat16(self) -> None:
        expect_near(self._plain(self.kind(self.path, self.settings, BFLOAT16)), self._plain())

    @check("saving", "`pretrain` must save all weights inside its folder, and `__init__` must load them from `path`.")
    def survives_saving(self) -> None:
        before, path = self._plain(), self.path
        if self.name == LOCAL:
            path = shutil.copytree(path, path.with_name("in a run"))
        expect_same(self._plain(self.kind(path, self.settings, FLOAT32)), before, "loaded again")
