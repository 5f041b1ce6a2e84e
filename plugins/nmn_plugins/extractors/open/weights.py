"""A checkpoint's tensors. Its files are mapped into memory, so a tower that is not used is never read."""

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from nmn_core import Hardware
from nmn_core.kit import Pretrained
from nmn_schemas import NmnError


class Weights:
    def __init__(self, pretrained: Pretrained, hardware: Hardware) -> None:
        self.pretrained = pretrained
        self.hardware = hardware
        self._ready: dict[str, Tensor] = {}
        files = pretrained.safe_weights
        with pretrained.loading():
            try:
                self._stored = {name: tensor for file in files for name, tensor in load_file(file).items()}
            except SafetensorError as error:
                raise NmnError(f"its weights cannot be read: {error}") from error

    def __getitem__(self, name: str) -> Tensor:
        """On the hardware's device, and in its precision."""
        if name not in self._ready:
            self._ready[name] = self.stored(name).to(self.hardware.device, self.hardware.dtype)
        return self._ready[name]

    def rows(self, name: str, indices: Tensor) -> Tensor:
        """It reads no other rows, since SigLIP 2's table of tokens is half of its file."""
        return self.stored(name)[indices].to(self.hardware.device, self.hardware.dtype)

    def stored(self, name: str) -> Tensor:
        with self.pretrained.loading():
            if name not in self._stored:
                raise NmnError(f"it lacks the weight {name}")
        return self._stored[name]
