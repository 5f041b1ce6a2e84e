from nmn_core import LossTerm


class Entropy(LossTerm):
    def forward(self, trace, targets):
        share = trace.values("attention").clamp(1e-6, 1 - 1e-6)
        present = trace.mask[trace.steps("attention")]
        entropy = -(share * share.log() + (1 - share) * (1 - share).log())
        return (entropy * present).sum(dim=1) / present.sum(dim=1)
