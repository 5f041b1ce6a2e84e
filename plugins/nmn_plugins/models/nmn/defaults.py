"""Sizes and schedules that follow the amount of data and the width of its features."""

from typing import Any

from nmn_core import DataSize

FEW_IMAGES = 1500  # below this, a model that reads detector features learns its training images by heart
ENOUGH_QUESTIONS = 20_000
NARROW_FEATURES = 128
NARROW_RATE = 4e-3


def stable_rate(features: int) -> float:
    """The highest learning rate for region vectors of this width.

    Adam moves every weight by about the rate, so a step moves a projection further the more features it sums.
    The relate modules multiply two such projections, and diverge first.
    """
    return NARROW_RATE * (NARROW_FEATURES / max(features, NARROW_FEATURES)) ** 0.5


def scaled_defaults(size: DataSize, epochs: int | None = None) -> dict[str, Any]:
    """`epochs` is the number that the user asked for, if any."""
    open_vocabulary = size.answers > 200
    large = size.large
    wide = size.features > NARROW_FEATURES
    per_scene = min(40, max(0, ENOUGH_QUESTIONS - size.questions) // max(size.scenes, 1)) if open_vocabulary else 0
    questions = size.questions + per_scene * size.scenes
    # Thousands of words from few examples: this overfits early, and needs a short, gentle schedule.
    scarce = open_vocabulary and not large
    # A cross-modal encoder has aligned so few words already, and a narrow update takes as long for twice the batch.
    ample = size.cross_modal and questions > ENOUGH_QUESTIONS and not (open_vocabulary or large or wide)
    epochs = epochs or (30 if questions <= 5_000 else 6 if scarce else 8 if ample else 12)
    rate = 7e-4 if scarce else 1e-3 if open_vocabulary else 3e-3 if ample else NARROW_RATE
    return {
        "nmn.width": 768 if large else 512 if open_vocabulary else 128,
        "nmn.feature_dropout": 0.3 if size.images < FEW_IMAGES and open_vocabulary else 0.0,
        # An encoder gives words that fill the same places, such as "color" and "size", nearly the same vector.
        "nmn.learned_words": not open_vocabulary,
        "nmn.dropout": 0.2 if scarce else 0.0,
        "nmn.context": 0.25,
        "batch_size": 1024 if large else 256 if ample else 128,
        "questions_per_image": size.questions_per_image(1024) if large else 1,
        "learning_rate": min(rate, stable_rate(size.features)),
        "weight_decay": 0.01,
        "clip": 5.0,
        "epochs": epochs,
        "forcing_decay": min(1.0, 2 / epochs),
        "loss_weights.attention": 5.0,
        # In a small batch of real questions, one call of a rare module would outweigh dozens of QueryName's.
        "balance_modules": large or not (open_vocabulary or wide),
        "weak_teacher": True,
        "synthesize": per_scene,
    }
