"""The hook that every plugin implements, built-in or not."""

from collections.abc import Callable

import pluggy

# A plugin sets `nmn_interface` to the version it was written for.
INTERFACE = 1

hookspec = pluggy.HookspecMarker("nmn")
hookimpl = pluggy.HookimplMarker("nmn")

Register = Callable[..., None]


@hookspec
def nmn_register(register: Register) -> None:
    """Call `register` with any number of declarations from `nmn_schemas`."""
