"""Runs that plugins declare, and that need no training."""

import json
from pathlib import Path

from PIL import Image

from nmn_core.base.cache_keys import cached, stamp
from nmn_core.base.code_stamps import code_stamp
from nmn_core.base.files import write_text
from nmn_core.base.hardware import Hardware
from nmn_core.base.lineage import model_spec, own_keys
from nmn_core.base.registry import load, registry
from nmn_core.base.settings import Flat, build_config, normal_key, recorded_settings, settings_of
from nmn_core.base.weights import named_weights, write_tensors
from nmn_core.features.extraction import Extraction
from nmn_core.network.modular import body_declaration, neural_body
from nmn_core.runs.folders import RunFolder
from nmn_core.runs.frozen_run import FrozenRun
from nmn_core.runs.new_records import extended, package_versions, runnable_modules, with_answers
from nmn_core.runs.run_images import RunImages
from nmn_schemas import DatasetSpec, NmnError, RunSpec, Vocabulary
from nmn_schemas.run_record import RunRecord

BLANK_SIDE = 64


def run_path(name: str | Path, hardware: Hardware, settings: Flat | None = None) -> Path:
    """A run's folder. A built-in run is written to the cache, with `settings` over its own."""
    spec = None if RunFolder(Path(name)).started else registry().find(RunSpec, str(name))
    if spec is None:
        if settings:
            raise NmnError(f"{name} keeps the settings that it was trained with. Leave out --set.")
        return Path(name)
    config = build_config(spec.config, settings or {})
    config = config.model_copy(
        update={"modules": tuple(extended(list(build_config(spec.config).modules), config.modules))}
    )
    model = model_spec(config.model)
    if not model.extractor or "text" in model.reads:
        raise NmnError(
            f"The run {spec.name!r} has no data to start from, so its model needs an `extractor` and no text."
        )
    extraction = Extraction(model.extractor, config.settings.get(model.extractor, {}), hardware)
    for key in map(normal_key, own_keys(settings or {}, model.name)):
        if key != "modules" and key.partition(".")[0] not in (model.name.lower(), extraction.spec.name.lower()):
            raise NmnError(f"{key} cannot change {spec.name}, which is not trained. Leave it out.")
    answers = load(model.network).answers(settings_of(model, config))
    modules = runnable_modules(
        config, [*(model.modules or DatasetSpec.model_fields["modules"].default), *config.modules]
    )
    used = [
        model,
        extraction.spec,
        *modules.values(),
        *filter(None, (body_declaration(model.name, each) for each in modules.values())),
    ]
    config = config.model_copy(update={"extractor": extraction.spec.name, "settings": recorded_settings(used, config)})

    def write(path: Path) -> None:
        blank = Image.new("RGB", (BLANK_SIDE, BLANK_SIDE), "gray")
        size = extraction.extractor.feature_size or extraction.regions("blank", blank).features.shape[1]
        record = RunRecord(
            config=config,
            versions=package_versions(used),
            origins=list({(each.kind, each.name): registry().origin(each) for each in used}.values()),
            modules={name: each.signature for name, each in modules.items()},
            training_questions="",
            extractor=extraction.recipe.name,
            feature_size=size,
            region_size=size + 4,
        )
        vocabulary = with_answers(Vocabulary(), answers, model)
        images = RunImages(trained=[], heldout=[], trained_content=[])
        run = FrozenRun(RunFolder(path), record, vocabulary, images, None, None, None, None, hardware)
        run.extraction = extraction
        run.freeze(run.folder)
        write_tensors(run.folder.weights, named_weights(run.model))
        write_text(run.folder.report, json.dumps({"calibration": run.model.calibration.model_dump()}))

    bodies = [code_stamp(neural_body(model.name, each)) for each in modules.values()]
    files = [Path(value) for value in config.settings.get(model.name, {}).values() if isinstance(value, str)]
    identity = [config, answers, extraction.key, code_stamp(model.network), bodies, stamp(filter(Path.is_file, files))]
    return cached(spec.name, identity, write)
