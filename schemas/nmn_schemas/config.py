"""The configuration of a run. Each field is a `--set` key."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from nmn_schemas.declarations import Settings

LOCAL = "local"  # the encoder that is pre-trained on the training questions
Share = Annotated[float, Field(ge=0, le=1)]


class RunConfig(Settings):
    # What `nmn features extract` and `nmn parser train` use unless they are told another.
    default_extractor: ClassVar[str] = "detr"
    default_parser: ClassVar[str] = "generator"

    data: str = Field("demo", description="A dataset's folder, or the name of one that needs no folder.")
    dataset: str | None = Field(None, description="The dataset plugin, where two claim the folder.")
    regions: str | None = Field(None, description="The file of region features to use, where the data has several.")
    extractor: str | None = Field(None, description="The extractor that makes the regions from the data's pictures.")
    parser: str | None = Field(None, description="The trained parser that writes the programs that questions lack.")
    train_splits: tuple[str, ...] = Field((), description="The splits to train on. By default the dataset chooses.")
    report_split: str | None = Field(None, description="The split to score at the end. By default the dataset chooses.")
    heldout: float = Field(
        0.1, gt=0, lt=1, description="The share of training images that is set aside to choose the best epoch."
    )
    heldout_limit: PositiveInt = Field(1000, description="The most images to set aside.")

    model: str = Field("nmn", description="The model to train.")
    features: str = Field("lxmert", description="The feature backend, which turns words and regions into vectors.")
    encoder: str | None = Field(
        None, description="The backend's frozen encoder: a name on the model hub, a path, or `local` to pre-train one."
    )
    modules: tuple[str, ...] = Field((), description="Outside modules, or plugins of modules, that join the run.")
    replace: dict[str, str] = Field({}, description="`replace.Select=Mine` gives Select the bodies of module Mine.")
    preset: str | None = Field(None, description="A named bundle of settings, such as `paper`.")
    init: str | None = Field(None, description="A run to fine-tune. Training starts from its weights and encoder.")

    matching: str = Field(
        "soft", description="How true objects are matched to regions: `soft`, `hard` or a plugin's way."
    )
    teacher_forcing: bool = Field(True, description="Whether steps sometimes get the teacher's values as inputs.")
    forcing: str = Field("linear", description="The schedule that sets the probability of forcing.")
    forcing_start: Share = Field(1.0, description="The probability of a forced input in the first epoch.")
    forcing_decay: Share = Field(0.1, description="How much that probability falls each epoch.")
    multi_task: bool = Field(
        True, description="Whether every step with a true value has a loss, and not just the answer."
    )
    losses: tuple[str, ...] = Field((), description="Loss terms that join the model's own.")
    loss_weights: dict[str, NonNegativeFloat] = Field(
        {}, description="A weight for a value type or loss term, as in `loss_weights.attention=2`. Others weigh 1."
    )
    balance_modules: bool = Field(
        True, description="Whether a rare module weighs as much in the loss as a frequent one."
    )
    weak_teacher: bool = Field(
        False, description="Whether to learn from the detector's labels, where regions have them."
    )
    synthesize: NonNegativeInt = Field(
        0, description="How many questions to synthesize for each training image with a scene graph."
    )
    curriculum: bool = Field(False, description="Whether to train on easy questions first.")
    replay: Share = Field(0.2, description="The share of a curriculum's epoch that is drawn from earlier levels.")

    epochs: PositiveInt = Field(10, description="The number of passes over the training questions.")
    batch_size: PositiveInt = Field(128, description="The number of questions in an update, over all processes.")
    questions_per_image: PositiveInt = Field(
        1, description="How many questions about one image are drawn into a batch together."
    )
    optimizer: Literal["adamw", "sgd"] = Field("adamw", description="The optimizer: `adamw` or `sgd`.")
    learning_rate: PositiveFloat = Field(1e-3, description="The learning rate at its peak.")
    schedule: Literal["cosine", "constant"] = Field(
        "cosine", description="The learning rate's course: `cosine`, which warms up and then decays, or `constant`."
    )
    weight_decay: NonNegativeFloat = Field(0.0, description="The weight decay, which applies to weight matrices only.")
    clip: NonNegativeFloat = Field(0.0, description="The largest norm that a gradient may have, or 0 for no limit.")
    seed: NonNegativeInt = Field(
        0, description="It fixes the first weights, the order of questions, forcing and dropout."
    )

    device: str = Field("auto", description="A torch device, or `auto` for CUDA when it is present and else the CPU.")
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="`float32`, `bfloat16`, or `auto` for bfloat16 where the hardware has it."
    )
    workers: NonNegativeInt | None = Field(
        None, description="The number of processes that load batches. By default it is 0 on a CPU, and else up to 6."
    )
    cache_features: bool = Field(
        True, description="Whether to cache the encoder's output. If not, each batch is encoded as it comes."
    )
    checkpoint_seconds: NonNegativeFloat = Field(120, description="The time between checkpoints within an epoch.")
    callbacks: tuple[str, ...] = Field((), description="Callbacks that watch training, and may stop it.")
    tensorboard: bool = Field(False, description="Whether to add the callback `tensorboard`, also to a resumed run.")

    settings: dict[str, dict[str, Any]] = Field({}, description="Plugins' settings, by declaration.")

    @property
    def all_callbacks(self) -> list[str]:
        return list(dict.fromkeys([*self.callbacks, *(["tensorboard"] if self.tensorboard else [])]))


class LocalSettings(Settings):
    """Base of a feature backend's settings that shape `--encoder local` alone."""

    def unused(self, config: RunConfig) -> dict[str, str]:
        if config.encoder == LOCAL and not config.init:
            return {}
        return dict.fromkeys(type(self).model_fields, "it shapes only a new --encoder local")
