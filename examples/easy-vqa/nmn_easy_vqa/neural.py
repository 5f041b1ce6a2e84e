from nmn_core import Exact, FixedBody


class Negate(FixedBody):
    def forward(self, call, truth):
        return Exact(1 - truth)
