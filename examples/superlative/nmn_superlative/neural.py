from torch import nn

from nmn_core import POSITION_SIZE, Exact, Place, positions


class Superlative(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.place = Place(parts.text_size, POSITION_SIZE)

    def forward(self, call, attention):
        scores = self.place(call.text("word"), positions(call.boxes))  # (calls, regions)
        # [call, i, j]: j is attended and clearly ahead of i, so two boxes on one object do not beat each other.
        beaten = attention[:, None] * (scores[:, None] - scores[:, :, None] - 3).sigmoid()
        return Exact(attention * (1 - beaten.amax(dim=2)))
