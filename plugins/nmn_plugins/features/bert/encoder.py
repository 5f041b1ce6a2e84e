from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from nmn_core import Corpus, Embedding, Encoder, EncoderPreview, Hardware, Regions
from nmn_core.kit import Pretrained, quiet_transformers
from nmn_plugins.features.bert import masked_words, transformer
from nmn_plugins.features.bert.settings import HEAD_SIZE
from nmn_schemas import normal_question

TEXTS_AT_ONCE = 256


class Bert(Encoder):
    def __init__(self, path: Path, settings: Any, hardware: Hardware) -> None:
        super().__init__(path, settings, hardware)
        self.model, self.tokenizer = transformer.load_frozen(path, "BertModel", hardware)

    @classmethod
    def locate(cls, name: str) -> Path:
        return Pretrained(name).require("bert").path

    @classmethod
    def preview(cls, path: Path) -> EncoderPreview:
        return transformer.preview(Pretrained(path).require("bert"))

    def knows(self, word: str) -> bool:
        return self.tokenizer.unk_token not in self.tokenizer.tokenize(word)

    def embed(self, texts: list[str], images: list[Regions] | None) -> Embedding:
        pieces = transformer.Pieces(self.tokenizer, texts, self.model.config.max_position_embeddings)
        groups = pieces.groups(TEXTS_AT_ONCE, self.hardware.device)
        return Embedding(
            transformer.in_order([(rows, self.model(ids).last_hidden_state[:, 1:-1]) for rows, ids in groups]),
            pieces.spans,
        )

    @classmethod
    def pretrain(cls, folder: Path, corpus: Corpus, settings: Any, hardware: Hardware) -> None:
        """Masked words."""
        transformers, tokenizer = quiet_transformers(), masked_words.local_tokenizer(corpus)
        config = transformers.BertConfig(
            vocab_size=len(tokenizer),
            hidden_size=settings.hidden,
            num_hidden_layers=2 * settings.layers,
            num_attention_heads=settings.hidden // HEAD_SIZE,
            intermediate_size=2 * settings.hidden,
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )
        model = transformers.BertForMaskedLM(config)

        def loss(rows: np.ndarray) -> Tensor:
            texts = [normal_question(corpus.questions[row].question) for row in rows]
            ids = transformer.Pieces(tokenizer, texts, config.max_position_embeddings).padded()
            masked, labels, present = (
                each.to(hardware.device) for each in (*masked_words.mask_words(ids, len(tokenizer)), ids > 0)
            )
            return model(masked, attention_mask=present, labels=labels).loss

        masked_words.pretrain(folder, model, loss, corpus, settings, hardware)
        model.bert.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
