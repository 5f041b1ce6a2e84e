"""Long work as a list of stages. The plan, the estimate of the disk and `--resume` all follow from that list."""

import shutil
from collections.abc import Callable
from typing import NamedTuple

from nmn_core.base.cache import Entry, cache_folder, require_room
from nmn_core.base.cache_cleaning import list_cache
from nmn_core.base.console import say, size_text


class Stage(NamedTuple):
    name: str
    build: Callable[[], None]  # It is quick where the cache has its work, and leaves what the later stages read.
    key: Callable[[], list[Entry]] = list  # Its entries in the cache. They are known once the earlier stages are built.
    size: int = 0  # about the bytes that it writes
    listed: bool = True  # The plan leaves out what takes a moment, or seems to have nothing to do.


def run_stages(stages: list[Stage], data: str, afterwards: str) -> None:
    """Opens the stages that the cache has, prints the plan, and builds the rest."""
    cached = 0
    while cached < len(stages) and all(entry.exists for entry in stages[cached].key()):
        stages[cached].build()
        cached += 1
    _announce(stages, cached, afterwards)
    _require_room(sum(stage.size for stage in stages[cached:]), data)
    for stage in stages[cached:]:
        stage.build()


def _announce(stages: list[Stage], cached: int, afterwards: str) -> None:
    shown = [(stage, at < cached) for at, stage in enumerate(stages) if stage.listed]
    width = max(len(stage.name) for stage, _ in shown)
    say("Plan:")
    for number, (stage, is_done) in enumerate(shown, 1):
        state = "cached" if is_done else f"to do, about {size_text(stage.size)}" if stage.size else "to do"
        say(f"  {number}. {stage.name:<{width}}  {state}")
    say(f"  {len(shown) + 1}. {afterwards}")


def _require_room(size: int, data: str) -> None:
    """A stage after one that is to do may yet find its work in the cache, so what that holds for the data counts."""
    if size:
        free = shutil.disk_usage(cache_folder()).free
        say(f"That needs about {size_text(size)} in {cache_folder()}, which has {size_text(free)} free.")
        held = sum(entry.bytes for entry in list_cache() if entry.data == data) if size > free else 0
        require_room(size, "this training", ", or encode on the fly with --set cache_features=false", held)
