"""The bodies of the plugin `reasoning` that tell objects apart, here in the way that Count does."""

from nmn_core import Parts
from nmn_plugins.models.open_nmn.counting import ClearMembers
from nmn_plugins.modules.reasoning import calculus


class OfClearMembers(calculus.OfObjects):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.members = parts.shared("members", ClearMembers)


class Quantity(OfClearMembers, calculus.Quantity): ...


class All(OfClearMembers, calculus.All): ...


class Exceeds(OfClearMembers, calculus.Exceeds): ...


class Except(OfClearMembers, calculus.Except): ...


class Extreme(OfClearMembers, calculus.Extreme): ...


class Nth(OfClearMembers, calculus.Nth): ...


class Closest(OfClearMembers, calculus.Closest): ...


class Farthest(OfClearMembers, calculus.Farthest): ...


class Between(OfClearMembers, calculus.Between): ...


class PartOf(OfClearMembers, calculus.PartOf): ...
