from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core import Corpus, Embedding, Encoder, EncoderPreview, Hardware, Regions
from nmn_core.kit import Pretrained
from nmn_plugins.features.bert import transformer
from nmn_plugins.features.lxmert import PUBLISHED
from nmn_plugins.features.lxmert.pretraining import pretrain_lxmert, stack_regions
from nmn_schemas import NmnError

PUBLISHED_SHAPE = {
    "hidden_size": 768,
    "vocab_size": 30522,
    "visual_feat_dim": 2048,
    "l_layers": 9,
    "r_layers": 5,
    "x_layers": 5,
}


class Lxmert(Encoder):
    """Calls `LxmertModel`'s three stacks apart, so that the object-only one runs just once per image."""

    def __init__(self, path: Path, settings: Any, hardware: Hardware) -> None:
        super().__init__(path, settings, hardware)
        self.model, self.tokenizer = transformer.load_frozen(path, "LxmertModel", hardware)
        self.at_once = 64 if hardware.device.type == "cpu" else 512

    @classmethod
    def locate(cls, name: str) -> Path:
        return Pretrained(name).require("lxmert").path

    @classmethod
    def preview(cls, path: Path) -> EncoderPreview:
        """No LXMERT of the published shape has been trained on anything but its regions and its images."""
        pretrained = Pretrained(path).require("lxmert")
        config = PUBLISHED_SHAPE | pretrained.config  # transformers' defaults are that shape.
        published = (
            config.items() >= PUBLISHED_SHAPE.items()
            or str(config.get("_name_or_path")).startswith(PUBLISHED.removesuffix("base-uncased"))
            or pretrained.is_copy_of(PUBLISHED)
        )
        return transformer.preview(pretrained)._replace(feature_size=config["visual_feat_dim"], published=published)

    @classmethod
    def pretrain(cls, folder: Path, corpus: Corpus, settings: Any, hardware: Hardware) -> None:
        pretrain_lxmert(folder, corpus, settings, hardware)

    def knows(self, word: str) -> bool:
        return self.tokenizer.unk_token not in self.tokenizer.tokenize(word)

    def embed(self, texts: list[str], images: list[Regions] | None) -> Embedding:
        """Words alone have no image to attend to, so they take the language stack's states."""
        pieces = transformer.Pieces(self.tokenizer, texts, self.model.config.max_position_embeddings)
        groups = pieces.groups(self.at_once, self.hardware.device)
        if images is None:
            return Embedding(
                transformer.in_order([(rows, self._language(ids)[:, 1:-1]) for rows, ids in groups]), pieces.spans
            )
        distinct = list({id(each): each for each in images}.values())
        places = {id(each): place for place, each in enumerate(distinct)}
        image_of = np.array([places[id(each)] for each in images])
        counts = np.array([len(each.boxes) for each in distinct])
        objects, padding = self._objects(distinct)
        words, regions = [], []
        for rows, ids in groups:
            chosen = image_of[rows]
            most = counts[chosen].max()
            language, vision = self._language(ids), objects[chosen, :most]
            mask = None if padding is None else padding[chosen, ..., :most]
            for layer in self.model.encoder.x_layers:
                language, vision = layer(language, None, vision, mask)[:2]
            words.append((rows, language[:, 1:-1]))
            regions.append((rows, [states[:count] for states, count in zip(vision, counts[chosen], strict=True)]))
        return Embedding(transformer.in_order(words), pieces.spans, transformer.in_order(regions))

    def _language(self, ids: Tensor) -> Tensor:
        states = self.model.embeddings(ids, torch.zeros_like(ids))
        for layer in self.model.encoder.layer:
            states = layer(states)[0]
        return states

    def _objects(self, images: list[Regions]) -> tuple[Tensor, Tensor | None]:
        """The states of the object-only stack, and the additive mask of any padding."""
        size, wanted = images[0].features.shape[1], self.model.config.visual_feat_dim
        if size != wanted:
            raise NmnError(
                f"This LXMERT reads {wanted} features per region, and the data has {size}. Use --encoder local."
            )
        features, corners, present = (
            each.to(self.hardware.device, self.hardware.dtype) for each in stack_regions(images)
        )
        uneven = len({len(each.boxes) for each in images}) > 1
        padding = (1 - present[:, None, None]) * torch.finfo(present.dtype).min if uneven else None
        parts = []
        for first in range(0, len(images), self.at_once):
            rows = slice(first, first + self.at_once)
            states = self.model.encoder.visn_fc(features[rows], corners[rows])
            for layer in self.model.encoder.r_layers:
                states = layer(states, None if padding is None else padding[rows])[0]
            parts.append(states)
        return torch.cat(parts), padding
