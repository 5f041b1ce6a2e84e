"""The errors that users see, and the pieces their messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError


class NmnError(Exception):
    """A problem that the user can mend. The CLI prints the message without a traceback."""


class PluginError(NmnError):
    """A fault in a plugin's code, which must not pass for one in the data."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when they are few."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {', '.join(sorted(names.values()))}." if 0 < len(names) <= 12 else ""


def cause_of(error: Exception) -> str:
    """The cause of an error on one line, without pydantic's banner and links."""
    if isinstance(error, ValidationError):
        return "; ".join(
            ": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ")]))
            for each in error.errors()[:3]
        )
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    return str(error).strip().partition("\n")[0] or type(error).__name__


def sentence(clause: str) -> str:
    """With a full stop, unless it ends in a mark already."""
    return clause if clause.endswith((".", "?", "!")) else f"{clause}."
