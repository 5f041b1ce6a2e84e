"""The configuration of a run. Each field is a `--set` key."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nmn_schemas.declarations import Settings

LOCAL = "local"  # the encoder that is pre-trained on the training questions
Share = Annotated[float, Field(ge=0, le=1)]


class RunConfig(Settings):
    data: str = Field("demo", description="A dataset's folder, or the name of one that needs no folder.")
    dataset: str | None = Field(None, description="The dataset plugin, where two claim the folder.")
    regions: str | None = Field(None, description="The file of region features, where the data has several.")
    extractor: str | None = Field(None, description="The extractor that makes the regions from the data's pictures.")
    parser: str | None = Field(None, description="The trained parser that writes the programs that questions lack.")
    train_splits: tuple[str, ...] = Field((), description="What to train on. By default the dataset says.")
    report_split: str | None = Field(None, description="What to score at the end. By default the dataset says.")
    heldout: float = Field(0.1, gt=0, lt=1, description="Share of training images that only choose the checkpoint.")
    heldout_limit: PositiveInt = Field(1000, description="The most images to hold out.")

    model: str = Field("nmn", description="The model plugin.")
    features: str = Field("lxmert", description="The feature backend.")
    encoder: str | None = Field(None, description="A model's name on the hub, a path, or `local`.")
    modules: tuple[str, ...] = Field((), description="Outside modules, or plugins of modules, that join the run.")
    replace: dict[str, str] = Field({}, description="`replace.Select=Mine` gives Select the bodies of module Mine.")
    preset: str | None = Field(None, description="A named bundle of settings.")
    init: str | None = Field(None, description="A run to fine-tune: its weights and encoder are the start.")

    matching: str = Field("soft", description="How true objects are matched to regions.")
    teacher_forcing: bool = Field(True, description="Feed modules the teacher's values as inputs.")
    forcing: str = Field("linear", description="The forcing schedule.")
    forcing_start: Share = Field(1.0, description="Probability of a forced input in the first epoch.")
    forcing_decay: Share = Field(0.1, description="How much that probability falls each epoch.")
    multi_task: bool = Field(True, description="Put a loss on every step that has a true value.")
    losses: tuple[str, ...] = Field((), description="Loss terms that join the model's own.")
    loss_weights: dict[str, NonNegativeFloat] = Field({}, description="Per value type or loss term; 1 by default.")
    balance_modules: bool = Field(True, description="A rare module weighs as much in the loss as a frequent one.")
    weak_teacher: bool = Field(False, description="Learn from the detector's labels, where regions have them.")
    synthesize: NonNegativeInt = Field(0, description="Questions to synthesize per training image with a scene graph.")
    curriculum: bool = Field(False, description="Train on easy questions first.")
    replay: Share = Field(0.2, description="Share of a curriculum epoch drawn from earlier levels.")

    epochs: PositiveInt = Field(10, description="Passes over the training questions.")
    batch_size: PositiveInt = Field(128, description="Questions per update, over all processes.")
    questions_per_image: PositiveInt = Field(1, description="How many questions of an image are drawn together.")
    optimizer: Literal["adamw", "sgd"] = Field("adamw", description="`adamw` or `sgd`.")
    learning_rate: PositiveFloat = Field(1e-3, description="The peak rate.")
    schedule: Literal["cosine", "constant"] = Field("cosine", description="`cosine`, with warm-up, or `constant`.")
    weight_decay: NonNegativeFloat = Field(0.0, description="Applied to weight matrices.")
    clip: NonNegativeFloat = Field(0.0, description="Largest gradient norm; 0 for no limit.")
    seed: NonNegativeInt = Field(0, description="Fixes weights, order, coins and dropout.")

    device: str = Field("auto", description="`auto` is CUDA when present, else the CPU.")
    precision: Literal["auto", "float32", "bfloat16"] = Field("auto", description="`auto`: bfloat16 where native.")
    workers: NonNegativeInt | None = Field(None, description="Loader processes. By default 0 on a CPU, up to 6 else.")
    cache_features: bool = Field(True, description="Off: encode each batch as it comes, and write no feature cache.")
    checkpoint_seconds: NonNegativeFloat = Field(120, description="Time between checkpoints inside an epoch.")
    callbacks: tuple[str, ...] = Field((), description="Callbacks that watch training, and may stop it.")
    tensorboard: bool = Field(False, description="Adds the callback `tensorboard`, also to a resumed run.")

    settings: dict[str, dict[str, Any]] = Field({}, description="Plugins' settings, by declaration.")


class LocalSettings(Settings):
    """Base of a feature backend's settings that shape `--encoder local` alone."""

    def unused(self, config: RunConfig) -> dict[str, str]:
        if config.encoder == LOCAL and not config.init:
            return {}
        return dict.fromkeys(type(self).model_fields, "it shapes only a new --encoder local")
