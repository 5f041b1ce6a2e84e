"""Checks in the first seconds all that can be told to fail, and estimates the disk that each step needs."""

from nmn_core.base.lineage import model_spec
from nmn_core.base.registry import registry
from nmn_core.data.data import Data
from nmn_core.data.dataset import RegionPreview
from nmn_core.data.recipe import Recipe, same_extractor
from nmn_core.features.encoder import EncoderPreview
from nmn_core.features.features import can_pretrain, locate_encoder, preview_encoder
from nmn_core.runs.image_sources import no_regions
from nmn_schemas import LOCAL, FeatureSpec, NmnError, RunConfig

USUAL_REGIONS = 36
USUAL_SIZE, LOCAL_SIZE = 768, 128  # of text vectors
QUESTIONS_PER_IMAGE = 12
# Per question: its row in the table, its text vectors, and its steps that the teacher gives a value.
TABLE_BYTES, TEXT_VECTORS, TAUGHT_STEPS = 600, 5, 4


def check_encoder_and_its_regions(config: RunConfig) -> EncoderPreview:
    """The published encoder's name says enough to refuse the wrong regions before a large download."""
    if config.encoder == registry().get(FeatureSpec, config.features).published != LOCAL and not config.init:
        data = Data(config)
        check_regions(data, check_splits(data), EncoderPreview(published=True))
    return check_encoder(config)


def check_encoder(config: RunConfig) -> EncoderPreview:
    if config.encoder is None or config.init:
        return EncoderPreview()
    spec = registry().get(FeatureSpec, config.features)
    if config.encoder != LOCAL:
        return preview_encoder(spec, config.encoder, locate_encoder(spec, config.encoder))
    if not can_pretrain(spec):
        raise NmnError(
            f"The feature backend {spec.name!r} cannot pre-train an encoder. Give --encoder a model's name or path."
        )
    return EncoderPreview()


def check_splits(data: Data) -> list[list[str]]:
    """The splits to train on, and then those to report on."""
    reported = data.splits_behind(data.report_split) if data.report_split else data.train_splits
    groups = [data.train_splits] if reported == data.train_splits else [data.train_splits, reported]
    for splits in groups:
        data.key(splits)
    if len(set(data.train_splits)) < len(data.train_splits):
        raise NmnError(f"--train-split names a split twice: {', '.join(data.train_splits)}.")
    return groups


def check_regions(data: Data, groups: list[list[str]], encoder: EncoderPreview) -> list[RegionPreview]:
    config = data.config
    if "regions" not in model_spec(config.model).reads:
        return []
    previews = []
    for splits in groups:
        preview = RegionPreview() if data.extracts(splits) else data.dataset.preview_regions(splits)
        if preview is None:
            raise no_regions(data, splits)
        require_fitting_regions(
            config, encoder, config.extractor if data.extracts(splits) else preview.extractor, preview.feature_size
        )
        previews.append(preview)
    first, last = previews[0], previews[-1]
    if first.extractor and last.extractor and not same_extractor(first.extractor, last.extractor):
        raise NmnError(
            f"{data.location} has regions from {first.extractor!r} to train on, and from {last.extractor!r} for "
            f"{data.report_split}. One extractor must have made both."
        )
    if first.feature_size and last.feature_size and first.feature_size != last.feature_size:
        raise NmnError(
            f"{data.location} has {first.feature_size} features per region to train on, and {last.feature_size} for "
            f"{data.report_split}. One extractor must have made both."
        )
    return previews


def require_fitting_regions(
    config: RunConfig, encoder: EncoderPreview, extractor: str | None, size: int | None
) -> None:
    spec, model = registry().get(FeatureSpec, config.features), model_spec(config.model)
    if encoder.published and spec.extractor and extractor not in (None, spec.extractor):
        raise NmnError(
            f"{spec.published} was trained on regions from {spec.extractor!r}, and these come from {extractor!r}. "
            f"Download {spec.extractor_download}, or use --encoder local."
        )
    if encoder.feature_size and size not in (None, encoder.feature_size):
        raise NmnError(
            f"The encoder {config.encoder!r} reads {encoder.feature_size} features per region, "
            f"and the data has {size}. "
            "Use --encoder local."
        )
    if (
        model.extractor
        and config.regions
        and getattr(Recipe.parse(extractor or ""), "extractor", None) != model.extractor
    ):
        raise NmnError(
            f"The model {model.name!r} reads regions from the extractor {model.extractor!r}, "
            f"and those in {config.regions} "
            f"come from {extractor!r}. Leave out --regions, and they are made from the pictures."
        )


class Sizes:
    """Estimates, in bytes, of what training writes to the cache."""

    def __init__(
        self, data: Data, groups: list[list[str]], encoder: EncoderPreview, regions: list[RegionPreview]
    ) -> None:
        config = data.config
        questions = sum(data.dataset.estimate(split) for splits in groups for split in splits)
        seen = regions[0] if regions else RegionPreview(per_image=1)
        per_image = seen.per_image or USUAL_REGIONS
        text = (encoder.size or (LOCAL_SIZE if config.encoder == LOCAL else USUAL_SIZE)) if config.encoder else 0
        if config.encoder and registry().get(FeatureSpec, config.features).cross_modal:
            region_numbers = questions * per_image * text
        else:
            region_numbers = (
                min(questions, seen.images or questions // QUESTIONS_PER_IMAGE) * per_image * (seen.feature_size or 0)
            )
        self.reading = questions * TABLE_BYTES
        self.regions = sum({each.cache_bytes for each in regions})
        self.encoding = int(2 * (region_numbers + questions * TEXT_VECTORS * text)) if config.cache_features else 0
        self.teaching = int(2 * questions * TAUGHT_STEPS * per_image)
