"""Cross-modal pre-training of a compact LXMERT: masked words, masked regions, matching and answers."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nmn_core import Corpus, Hardware, Regions
from nmn_core.kit import quiet_transformers
from nmn_plugins.features.bert import masked_words, transformer
from nmn_plugins.features.bert.masked_words import IGNORED, MASKED
from nmn_plugins.features.bert.settings import HEAD_SIZE
from nmn_schemas import normal_question

MISMATCHED = 0.25
IMAGES_KEPT = 2500  # in memory


def stack_regions(images: list[Regions]) -> tuple[Tensor, Tensor, Tensor]:
    """Padded features, boxes as fractions of the image, which LXMERT expects, and a mask of the real regions."""
    counts = np.array([len(each.boxes) for each in images])
    present = np.arange(counts.max()) < counts[:, None]
    features = np.zeros((*present.shape, images[0].features.shape[1]), np.float32)
    corners = np.zeros((*present.shape, 4), np.float32)
    for row, each in enumerate(images):
        features[row, : counts[row]], corners[row, : counts[row]] = each.features, each.corners
    return torch.from_numpy(features), torch.from_numpy(corners), torch.from_numpy(present)


def pretrain_lxmert(folder: Path, corpus: Corpus, settings: Any, hardware: Hardware) -> None:
    questions, source = corpus.questions, corpus.regions
    assert source
    transformers, tokenizer = quiet_transformers(), masked_words.local_tokenizer(corpus)
    mean, scale = map(torch.from_numpy, corpus.scaling())
    answers = np.unique(questions.answer[corpus.rows])
    config = transformers.LxmertConfig(
        vocab_size=len(tokenizer),
        hidden_size=settings.hidden,
        num_attention_heads=settings.hidden // HEAD_SIZE,
        intermediate_size=2 * settings.hidden,
        l_layers=settings.layers,
        r_layers=settings.layers,
        x_layers=settings.layers,
        visual_feat_dim=len(mean),
        num_qa_labels=len(answers),
        visual_obj_loss=False,  # Not all regions come with a detector's labels.
        visual_attr_loss=False,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
    )
    model = transformers.LxmertForPreTraining(config)

    first_images = questions.images_of(corpus.rows)[:IMAGES_KEPT]
    kept = dict(zip(first_images, source.read(first_images), strict=True))

    def regions_of(shown: np.ndarray) -> list[Regions]:
        images = [questions.images[image] for image in shown.tolist()]
        others = iter(source.read([image for image in images if image not in kept]))
        return [kept[image] if image in kept else next(others) for image in images]

    def loss(rows: np.ndarray) -> Tensor:
        shown = questions.image[rows]
        swapped = torch.rand(len(rows)).numpy() < MISMATCHED
        swapped[0] = False  # Some question must keep its answer, or the mean loss would be NaN.
        shown = np.where(swapped, np.roll(shown, 1), shown)
        matched = torch.from_numpy(shown == questions.image[rows])
        features, corners, present = stack_regions(regions_of(shown))
        features = (features - mean) * scale
        hidden = torch.rand(present.shape) < MASKED
        texts = [normal_question(questions[row].question) for row in rows]
        ids = transformer.Pieces(tokenizer, texts, config.max_position_embeddings).padded()
        masked, labels = masked_words.mask_words(ids, len(tokenizer))
        inputs = {
            "input_ids": masked,
            "attention_mask": ids > 0,
            "labels": labels,
            "visual_feats": features * ~hidden[:, :, None],
            "visual_pos": corners,
            "visual_attention_mask": present,
            "matched_label": matched.long(),
            "ans": torch.from_numpy(np.searchsorted(answers, questions.answer[rows])).masked_fill(~matched, IGNORED),
        }
        # Visible regions are predicted too, so that the frozen states keep what the detector saw.
        targets = {"feat": (features.to(hardware.device), present.to(hardware.device))}
        return model(**{name: each.to(hardware.device) for name, each in inputs.items()}, obj_labels=targets).loss

    masked_words.pretrain(folder, model, loss, corpus, settings, hardware)
    # The standardisation goes into the first layer, so the result reads raw features like any other LXMERT.
    first = model.lxmert.encoder.visn_fc.visn_fc
    with torch.no_grad():
        first.weight *= scale
        first.bias -= first.weight @ mean
    model.lxmert.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
