"""Every region's scores for every listed concept, which the steps of a batch share."""

from typing import NamedTuple

import torch
from torch import Tensor

from nmn_core import RegionBatch
from nmn_core.kit import frozen_linear
from nmn_plugins.models.open_nmn.geometry import areas

# From the detector's logit and the encoder's cosine to one logit; rounded from a fit to GQA's val graphs.
# benchmarks/zero_shot_constants.py fits them afresh.
DETECTOR_WEIGHT = 1.35
ENCODER_WEIGHT = 50.0
UNDETECTED = -6.0  # the detector's logit for any word on the whole picture, which it cannot judge
PEAK = 3  # The detector's odds are raised to this power, so that their sum is near their maximum.
TINY = 1e-30
WHOLE = 0.999  # of the picture's area


class Percepts(NamedTuple):
    detected: Tensor  # (questions, regions, concepts): the detector's odds, to the power PEAK
    likely: Tensor  # (questions, regions, concepts): exp(both models' logit - level)
    level: Tensor  # (questions, regions): the best concept's logit
    names: Tensor  # (questions, regions): the sum of `likely` over all names
    certainty: Tensor  # (questions, regions): the detector's best logit for any name
    baseline: Tensor  # (questions, regions): the encoder's mean cosine
    whole: Tensor  # (questions, regions): true for the whole picture


def pretrained_scores(features: Tensor, whole: Tensor, words: Tensor, split: int) -> tuple[Tensor, Tensor]:
    """The detector's logits and the encoder's cosines, each (..., words). A vector has `split` of the detector's."""
    size = words.shape[1]
    detections, cosines = (
        frozen_linear(features[..., half].contiguous(), words[:, half].contiguous(), None).float()
        for half in (slice(split), slice(split, size))
    )
    return detections.add_(features[..., size, None]).masked_fill_(whole[..., None], UNDETECTED), cosines


@torch.no_grad()
def perceive(regions: RegionBatch, concepts: Tensor, names: int, split: int) -> Percepts:
    """`concepts` are word vectors, of which the first `names` are names."""
    if regions.repeats:
        distinct, places, _ = regions.repeats
        once = RegionBatch(regions.stored, regions.boxes[distinct], regions.mask[distinct])
        return Percepts(*(each[places] for each in perceive(once, concepts, names, split)))
    whole = areas(regions.boxes) > WHOLE
    detections, cosines = pretrained_scores(regions.features, whole, concepts, split)
    baseline = cosines.mean(dim=2)
    logits = cosines.sub_(baseline[..., None]).mul_(ENCODER_WEIGHT).add_(detections, alpha=DETECTOR_WEIGHT)
    level = logits.amax(dim=2)
    likely = logits.sub_(level[..., None]).clamp_(min=-60).exp_()
    certainty = detections[..., :names].amax(dim=2)
    detected = detections.clamp_(-20, 20).mul_(PEAK).exp_()
    return Percepts(detected, likely, level, likely[..., :names].sum(dim=2), certainty, baseline, whole)
