"""Soft and hard matching."""

from nmn_core import Register, hookimpl
from nmn_schemas import MatcherSpec

nmn_interface = 1


@hookimpl
def nmn_register(register: Register) -> None:
    register(
        MatcherSpec(name="soft", summary="Every box that overlaps a true object.", matcher=f"{__name__}.matchers:Soft"),
        MatcherSpec(name="hard", summary="Each true object's best box.", matcher=f"{__name__}.matchers:Hard"),
    )
