"""Sizes and schedules that follow the amount of data."""

from typing import Any

from nmn_core.model import DataSize

FEW_IMAGES = 1500  # below this, a model that reads detector features learns its training images by heart
ENOUGH_QUESTIONS = 20_000


def scaled_defaults(size: DataSize) -> dict[str, Any]:
    large = size.questions > 200_000
    per_scene = min(40, max(0, ENOUGH_QUESTIONS - size.questions) // max(size.scenes, 1))
    questions = size.questions + per_scene * size.scenes
    epochs = 12 if questions > 5_000 else 30
    return {
        "nmn.width": 768 if large else 512 if size.answers > 200 else 128,
        "nmn.feature_dropout": 0.3 if size.images < FEW_IMAGES and size.answers > 200 else 0.0,
        "nmn.context": 0.25,
        "batch_size": 1024 if large else 128,
        "learning_rate": 1e-3 if size.answers > 200 else 4e-3,
        "weight_decay": 0.01,
        "clip": 5.0,
        "epochs": epochs,
        "forcing_decay": round(2 / epochs, 3),
        "loss_weights.attention": 5.0,
        "weak_teacher": True,
        "synthesize": per_scene,
    }
