"""A run's frozen encoder: finding it, and turning its token states into a vector per argument."""

import hashlib
import re
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nmn_core.base.arrays import starts
from nmn_core.base.cache import Entry
from nmn_core.base.cache_keys import stamp
from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.console import say
from nmn_core.base.files import content_hash, files_in
from nmn_core.base.hardware import Hardware
from nmn_core.base.registry import load
from nmn_core.base.seeds import seeded
from nmn_core.data.fingerprints import region_digest
from nmn_core.data.regions import Regions
from nmn_core.features.encoder import Corpus, Encoder, EncoderPreview
from nmn_core.features.pretrained import loading
from nmn_schemas import LOCAL, Example, FeatureSpec, NmnError, normal_question

REVISION = 1  # Raise it if a change to the core changes the vectors, or what a local encoder learns from.
PROBE = "what is to the left of the small red thing"
WORDS_AT_ONCE = 1024


class Encoded(NamedTuple):
    sentences: Tensor  # (questions, size)
    arguments: Tensor  # (arguments, size)
    found: np.ndarray  # (arguments,) whether the question holds the argument's words
    regions: Tensor | None


class Features:
    """The encoder itself is loaded only when something is not in the cache."""

    def __init__(self, spec: FeatureSpec, name: str, path: Path, settings: Any, hardware: Hardware) -> None:
        self.spec, self.name, self.path, self.settings, self.hardware = spec, name, path, settings, hardware
        # A local encoder is copied into each run, so its content identifies it, and not its place.
        files = sorted(filter(Path.is_file, path.rglob("*"))) if name == LOCAL else []
        identity = list(map(content_hash, files)) or [stamp([path])]
        computed_on = [hardware.precision, hardware.device.type]
        self.key = [REVISION, spec.name, code_stamp(spec.encoder), identity, settings, computed_on]

    @cached_property
    def encoder(self) -> Encoder:
        with _loading(self.spec, self.name):
            return load(self.spec.encoder)(self.path, self.settings, self.hardware)

    @cached_property
    def published(self) -> bool:
        return self.name != LOCAL and preview_encoder(self.spec, self.name, self.path).published

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "encoder"}

    def words(self, words: list[str], keep: bool = True) -> Tensor:
        """(words, size) in float32. With `keep` they go through the cache."""

        def embed() -> np.ndarray:
            listed = words or [PROBE]  # An empty list still needs its width.
            with torch.no_grad():
                parts = [
                    self.encoder.embed_words(listed[at : at + WORDS_AT_ONCE])
                    for at in range(0, len(listed), WORDS_AT_ONCE)
                ]
            vectors = torch.cat(parts)[: len(words)].float().cpu()
            return require_finite(vectors, self.name).numpy()

        def write(path: Path) -> None:
            with path.open("wb") as file:
                np.save(file, embed())

        return torch.from_numpy(np.load(self.words_entry(words).get(write)) if keep else embed())

    def words_entry(self, words: list[str]) -> Entry:
        return Entry("words.npy", [self.key, words])

    @cached_property
    def probe(self) -> Tensor:
        return self.words([PROBE])[0]

    @torch.no_grad()
    def encode(self, examples: list[Example], images: list[Regions] | None) -> Encoded:
        """Of each example, this reads the question and the program's arguments."""
        texts = [normal_question(example.question) for example in examples]
        tokens, spans, regions = self.encoder.embed(texts, images)
        bounds = starts(np.array(list(map(len, spans)))).tolist()
        bags = [list(range(first, last)) for first, last in zip(bounds, bounds[1:], strict=False)]
        for example, text, places, first in zip(examples, texts, spans, bounds, strict=False):
            for word in (word for step in example.program or () for word in step.arguments):
                start, end = found.span() if (found := _mention(word).search(text)) else (0, 0)
                bags.append(
                    [first + index for index, (left, right) in enumerate(places) if left < end and right > start]
                )
        sizes = np.array(list(map(len, bags)))
        members = torch.tensor([index for bag in bags for index in bag], dtype=torch.long, device=tokens.device)
        means = functional.embedding_bag(
            members, tokens.float(), torch.from_numpy(starts(sizes)[:-1]).to(tokens.device)
        )
        require_finite(means, self.name)
        return Encoded(means[: len(texts)], means[len(texts) :], sizes[len(texts) :] > 0, regions)


@lru_cache(maxsize=1 << 14)
def _mention(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(word)}(?:e?s)?(?!\w)")


def locate_encoder(spec: FeatureSpec, name: str) -> Path:
    with _loading(spec, name):
        return Path(name) if Path(name).exists() else load(spec.encoder).locate(name)


def preview_encoder(spec: FeatureSpec, name: str, path: Path) -> EncoderPreview:
    with _loading(spec, name):
        preview = load(spec.encoder).preview(path)
    return preview._replace(published=preview.published or name == spec.published)


def require_finite(vectors: Tensor, encoder: str) -> Tensor:
    if not vectors.isfinite().all():
        raise NmnError(
            f"The encoder {encoder!r} gives NaN or infinity, so its weights are broken. Give --encoder another."
        )
    return vectors


def pretrained_encoder(spec: FeatureSpec, corpus: Corpus, settings: Any, hardware: Hardware) -> Path:
    """The local encoder for this corpus. It does not depend on the run's seed, so runs share it and its features."""

    def pretrain(folder: Path) -> None:
        say(f"Pre-training a compact {spec.name} encoder on {len(corpus.rows):,} training questions")
        folder.mkdir()
        with seeded("encoder"):
            load(spec.encoder).pretrain(folder, corpus, settings, hardware)

    folder = local_encoder_entry(spec, corpus, settings, hardware).get(pretrain) if hardware.is_main else None
    return folder if folder and hardware.processes == 1 else _from_the_first(folder, hardware)


def local_encoder_entry(spec: FeatureSpec, corpus: Corpus, settings: Any, hardware: Hardware) -> Entry:
    questions = [corpus.questions.digest, hashlib.sha256(corpus.rows.tobytes()).hexdigest()]
    regions = region_digest(corpus.regions, corpus.questions.images) if corpus.regions and spec.cross_modal else None
    code = [REVISION, spec.name, code_stamp(spec.encoder)]
    return Entry("encoder", [code, settings, questions, regions, hardware.precision])


def _from_the_first(folder: Path | None, hardware: Hardware) -> Path:
    """Machines with separate caches must use one encoder, and pre-training does not give the same weights on each."""
    own = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files_in(folder)} if folder else {}
    files = hardware.gather(own)[0]

    def write(copy: Path) -> None:
        for name, content in files.items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(content)

    return folder or Entry("encoder", [hashlib.sha256(each).hexdigest() for each in files.values()]).get(write)


def _loading(spec: FeatureSpec, name: str) -> AbstractContextManager[None]:
    remedy = "Give --encoder the path of a saved copy, or use --encoder local to pre-train a compact one on your data."
    return loading(f"The {spec.name} encoder", name, remedy)


def can_pretrain(spec: FeatureSpec) -> bool:
    return load(spec.encoder).pretrain.__func__ is not vars(Encoder)["pretrain"].__func__
