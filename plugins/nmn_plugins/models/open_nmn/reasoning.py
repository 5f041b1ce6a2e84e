"""The bodies of the plugin `reasoning` that tell objects apart, here in the way that Count does."""

from nmn_core import Parts
from nmn_plugins.models.open_nmn.counting import likely_members
from nmn_plugins.modules.reasoning import calculus


class OfLikelyMembers(calculus.OfObjects):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.members = likely_members(parts)


class Quantity(OfLikelyMembers, calculus.Quantity): ...


class All(OfLikelyMembers, calculus.All): ...


class Exceeds(OfLikelyMembers, calculus.Exceeds): ...


class Except(OfLikelyMembers, calculus.Except): ...


class Extreme(OfLikelyMembers, calculus.Extreme): ...


class Nth(OfLikelyMembers, calculus.Nth): ...


class Closest(OfLikelyMembers, calculus.Closest): ...


class Farthest(OfLikelyMembers, calculus.Farthest): ...


class Between(OfLikelyMembers, calculus.Between): ...


class PartOf(OfLikelyMembers, calculus.PartOf): ...
