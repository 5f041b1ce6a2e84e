"""Why a score may flatter: the run, its encoder or its parser has met the data before."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nmn_core.base.files import read_record
from nmn_core.base.registry import registry
from nmn_core.data.data import Data
from nmn_core.data.fingerprints import question_fingerprints
from nmn_core.data.questions import Questions
from nmn_core.network.inputs import ImageSource
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.image_sources import image_fingerprints
from nmn_core.runs.parser import Parser
from nmn_core.runs.run_images import RunImages
from nmn_schemas import ParserSpec


def seen_by_run(run: FrozenRun, data: Data, found: ImageSource, images: list[str]) -> str | None:
    """Images are told by their content. Their ids count only where the data is the run's own."""
    known = run.images
    own_data = (
        data.location == run.config.data or known.trained_content is None and data.spec.name == run.config.dataset
    )
    if own_data and (reason := known.seen_by_id(images, "run")):
        return reason
    return known.seen(image_fingerprints(data, found, images), "run") if known.trained_content else None


def seen_by_encoder(run: FrozenRun, data: Data, splits: Sequence[str]) -> str | None:
    if run.features is None or run.record.encoder is None:
        return None
    if _among(splits, run.features.spec.seen, data) and (run.record.encoder.published or run.features.published):
        return f"the encoder {run.features.name} was trained on this split's images"
    return None


def seen_by_parser(
    parser: Parser, data: Data, splits: Sequence[str], questions: Questions, rows: np.ndarray
) -> str | None:
    known, config = read_record(parser.folder.images, RunImages), parser.blueprint.config
    if known.trained_content is None:
        if _among(splits, registry().get(ParserSpec, str(config.parser)).seen, data):
            return f"the parser {config.parser} was trained on some of this split's questions"
        return known.seen_by_id(questions.images_of(rows), "parser") if data.spec.name == config.dataset else None
    return known.seen(question_fingerprints(questions, rows), "parser", "questions")


def _among(splits: Sequence[str], seen: dict[str, tuple[str, ...]], data: Data) -> bool:
    return any(split.partition("-")[0] in seen.get(data.spec.name, ()) for split in splits)


def caveats(report: Mapping[str, Any]) -> list[str]:
    """What the reader of these scores must know."""
    notes = {
        "seen": "SEEN DATA: {}, so this is not a fair test",
        "unfinished": "UNFINISHED: {}",
        "untrained": "UNTRAINED: no epoch did as well as the first weights on the held-out images, so those were kept",
        "lacking_options": "OPTIONS: {:,} question(s) have an option that is not among the run's answers",
    }
    return [note.format(report[key]) for key, note in notes.items() if report.get(key)]
