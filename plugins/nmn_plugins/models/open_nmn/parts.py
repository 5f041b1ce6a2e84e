"""What the bodies of `open-nmn` are built from."""

import torch
from torch import Tensor
from torch.nn import functional

from nmn_core import Blueprint, RegionParts
from nmn_plugins.extractors.open.extractor import OpenExtractor
from nmn_plugins.models.open_nmn.answers import Answers
from nmn_plugins.models.open_nmn.built_in_vectors import read_vectors
from nmn_plugins.models.open_nmn.lexicon import Lexicon, Words
from nmn_plugins.models.open_nmn.memory import AnswerMemory
from nmn_plugins.models.open_nmn.scorers import Describing, Naming, Objectness, Relating
from nmn_plugins.models.open_nmn.word_lists import word_lists

REGION_LENGTH = 0.5


class OpenParts(RegionParts):
    concepts: Tensor  # (concepts, size) word vectors
    is_name: Tensor  # (concepts,)
    is_scene: Tensor  # (concepts,)
    categories: Tensor  # (categories, concepts)
    centre: Tensor  # (size,) the mean word
    answer_text: Tensor  # (answers, size), centred
    caution: Tensor  # logits taken off an answer that no list gives for the question
    region_mean: Tensor
    region_scale: Tensor  # zero until training has measured it

    def __init__(self, blueprint: Blueprint) -> None:
        settings = blueprint.settings
        super().__init__(blueprint, settings.width, dropout=0.0, tied=True, favour_options=True)
        assert isinstance(blueprint.extractor, OpenExtractor)
        self.extractor = blueprint.extractor
        self.split = self.extractor.detector_size
        self.first_edition = settings.edition == 1
        self.lexicon = lexicon = Lexicon(word_lists(settings.words, settings.edition))
        self._vectors = read_vectors(self.extractor.word_space)
        self.register_buffer("concepts", self.vectors(lexicon.concepts), persistent=False)
        self.register_buffer("is_scene", lexicon.mask(lexicon.lists.attributes.get("scene", ())), persistent=False)
        self.register_buffer("is_name", lexicon.mask(lexicon.names), persistent=False)
        categories = [lexicon.mask(lexicon.members(category)) for category in word_lists(None, settings.edition).names]
        self.register_buffer("categories", torch.stack(categories).float(), persistent=False)
        self.register_buffer("centre", self.extractor.words(self.extractor.names).mean(dim=0), persistent=False)
        self.register_buffer("caution", torch.tensor(0.0))
        self.register_buffer("region_mean", torch.zeros(blueprint.region_size))
        self.register_buffer("region_scale", torch.zeros(blueprint.region_size))
        self.text_size = len(self.centre)
        answers = self.words(self.answers)
        self.answer_words = Answers(self.answers, answers, lexicon, blueprint.vocabulary.reserved)
        self.register_buffer("answer_text", self.centred(answers), persistent=False)
        self.memory = AnswerMemory(blueprint.vocabulary)
        self.objectness = Objectness()
        self.naming = Naming(self)
        self.describing = Describing(self)
        self.relating = Relating(self)

    def newer(self, **weights: float) -> dict[str, float]:
        """The first weights of cues that the first edition's rules lack."""
        return {} if self.first_edition else weights

    def vectors(self, words: list[str]) -> Tensor:
        if lacking := [word for word in words if word not in self._vectors]:
            self._vectors.update(zip(lacking, self.extractor.words(lacking), strict=True))
        return torch.stack([self._vectors[word] for word in words])

    def words(self, words: list[str]) -> Words:
        return self.lexicon.words(words, self.vectors(words)).to(self.centre.device)

    def centred(self, words: Words) -> Tensor:
        """Both models put all words in a narrow cone, so the learned layers read what sets a word apart."""
        halves = (words.vectors - self.centre).tensor_split([self.split], dim=1)
        return torch.cat([functional.normalize(half, dim=1) for half in halves], dim=1)

    def standardised(self, features: Tensor) -> Tensor:
        return (features - self.region_mean).mul_(self.region_scale)

    def measure_regions(self, features: Tensor) -> None:
        """Centres (regions, size) features for the learned projection, and gives each model's vectors one length."""
        self.region_mean.copy_(features.mean(dim=0))
        centred = features - features.mean(dim=0)
        for half in (slice(self.split), slice(self.split, self.text_size)):
            self.region_scale[half] = REGION_LENGTH / (centred[:, half].norm(dim=1).mean() + 1e-6)
