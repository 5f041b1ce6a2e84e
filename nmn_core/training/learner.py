"""What a model or a parser brings to the training that they share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, ClassVar

from nmn_core.base.hardware import Hardware
from nmn_core.base.settings import Flat
from nmn_core.network.losses import Losses
from nmn_core.runs.folders import TrainingFolder
from nmn_core.training.checkpoint import Networks
from nmn_core.training.sampler import Sampler
from nmn_schemas import RunConfig


class Learner(ABC):
    """Its folder is one that this process may write. `prepare` sets the other attributes."""

    folder_kind: ClassVar[type[TrainingFolder[Any]]]

    config: RunConfig
    hardware: Hardware
    networks: Networks  # all that is trained; the first is what the folder keeps
    terms: dict[str, str]  # the loss's, each with its family
    sampler: Sampler

    starts_trained = False  # The first weights are a candidate for those that are kept.

    def __init__(self, folder: Any) -> None:
        self.folder = folder

    @abstractmethod
    def prepare(self, request: Flat, record: Any, may_be_unused: Collection[str] = ()) -> None:
        """All that comes before the first update, from the request or, when resuming, from the folder's record.

        A key of the request that can have no effect is refused, unless it `may_be_unused`.
        """

    @classmethod
    @abstractmethod
    def normal_request(cls, request: Flat) -> Flat:
        """The request in a form that means the same from any working folder."""

    @classmethod
    @abstractmethod
    def folder_name(cls, asked: RunConfig) -> str:
        """For a new folder, where none is given."""

    @classmethod
    @abstractmethod
    def require_same_data(cls, folder: TrainingFolder[Any], record: Any) -> None:
        """Refuses data that is not what the record's training began with."""

    @abstractmethod
    def batches(self, epoch: int, first: int) -> Iterator[Any]:
        """This process's share of the epoch's batches, from the `first` on. An empty share is None."""

    @abstractmethod
    def losses(self, batch: Any) -> Losses:
        """A sum and a count for each of `terms`."""

    @abstractmethod
    def validate(self, epoch: int, families: dict[str, float]) -> tuple[float, dict[str, Any], str]:
        """After an epoch with these losses: its held-out score, its metrics, and those as a line to print."""

    @abstractmethod
    def keep_weights(self) -> None:
        """Writes them as the best so far."""

    @abstractmethod
    def report(self) -> dict[str, Any]:
        """The final scores, of the weights that were kept."""

    def culprit(self, batch: Any) -> str | None:
        """The part that makes this batch's loss infinite, if it can be named."""
        return None

    def behaviour(self) -> dict[str, list[float]]:
        """What a checkpoint stores, for `require_behaviour`."""
        return {}

    def require_behaviour(self, stored: dict[str, list[float]]) -> None:  # noqa: B027
        """Refuses to go on with code that computes something else."""
