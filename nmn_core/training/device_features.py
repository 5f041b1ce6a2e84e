"""Keeps region features on the accelerator where they fit, so that a batch brings only their places."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from nmn_core.base.hardware import Hardware
from nmn_core.features.feature_store import from_bits
from nmn_core.network.batch import Batch

MOST_OF_FREE = 0.25  # The rest is for the steps, and for other runs on the same device.
ROWS_AT_ONCE = 1 << 16


def room_for_features(device: torch.device) -> float:
    """In bytes. A CPU reads them where they lie."""
    return MOST_OF_FREE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


class DeviceFeatures:
    def __init__(self, stored: np.ndarray, hardware: Hardware) -> None:
        self.dtype = hardware.dtype
        # The last row is the padding's.
        self.table = torch.zeros(len(stored) + 1, stored.shape[1], dtype=torch.bfloat16, device=hardware.device)
        for first in range(0, len(stored), ROWS_AT_ONCE):
            part = from_bits(np.array(stored[first : first + ROWS_AT_ONCE]))
            self.table[first : first + len(part)] = part

    def fill(self, batch: Batch) -> Batch:
        """Of a batch that `Inputs.batch` has made `without_features`."""
        assert batch.regions
        features = functional.embedding(batch.regions.stored, self.table).to(self.dtype)
        larger = tuple(map(self.fill, batch.larger))
        return replace(batch, regions=batch.regions._replace(stored=features), larger=larger)
