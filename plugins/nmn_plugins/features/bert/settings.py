from pydantic import Field, PositiveFloat, PositiveInt

from nmn_schemas import LocalSettings

HEAD_SIZE = 32


class CompactTransformer(LocalSettings):
    hidden: PositiveInt = Field(128, multiple_of=HEAD_SIZE, description="The width of the local encoder.")
    layers: PositiveInt = Field(1, description="Its layers in each stack.")
    steps: PositiveInt | None = Field(
        None, description="Pre-training updates; by default two passes, and at least 300."
    )
    batch_size: PositiveInt = Field(64, description="Questions per pre-training update.")
    learning_rate: PositiveFloat = Field(1e-3, description="The peak rate of pre-training.")
