"""The everyday words that the model starts from, and a user's additions to them."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from nmn_plugins.extractors.open.extractor import NAMES
from nmn_plugins.models.open_nmn.geometry import LAYOUTS
from nmn_schemas import NmnError, cause_of, normal_word

# Each edition adds a file, so that a trained run goes on reading the lists that it was trained with.
EDITIONS = [Path(__file__).with_name(name) for name in ("words.toml", "more_words.toml")]
Spelled = Annotated[str, AfterValidator(normal_word), Field(min_length=1)]
Table = dict[Spelled, list[Spelled]]


class WordLists(BaseModel):
    model_config = ConfigDict(extra="forbid")

    names: Table = {}  # by category
    attributes: Table = {}  # by type
    aliases: Table = {}
    layouts: Table = {}
    subjects: Table = {}
    objects: Table = {}
    seldom: Table = {}
    kinds: Table = {}  # by the plain name
    traits: Table = {}
    carried: Table = {}  # by what carries them


def word_lists(own: str | None, edition: int = len(EDITIONS)) -> WordLists:
    """A user's words come first in their lists, and so count as the commonest."""
    merged = WordLists()
    built_in = [NAMES, *EDITIONS[:edition]]
    for path in [*built_in, Path(own)] if own else built_in:
        for name, table in _read(path):
            known = getattr(merged, name)
            for spelt, words in table.items():
                # "colour" adds to the list "color".
                meant = merged.aliases.get(spelt, []) if name == "attributes" and spelt not in known else []
                key = meant[0] if len(meant) == 1 and meant[0] in known else spelt
                earlier = known.get(key, [])
                known[key] = list(dict.fromkeys(earlier + words if path in built_in else words + earlier))
    if unknown := [layout for layout in merged.layouts if layout not in LAYOUTS]:
        raise NmnError(f"{own} has the layout {unknown[0]!r}. Use one of {', '.join(LAYOUTS)}.")
    return merged


def _read(path: Path) -> WordLists:
    try:
        return WordLists.model_validate(tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig")))
    except (OSError, ValidationError, ValueError) as error:
        raise NmnError(
            f"The word list {path} cannot be read: {cause_of(error).rstrip('.')}. Give a TOML file in UTF-8, with "
            'lines such as tool = ["chisel", "rasp"] under [names] or [attributes].'
        ) from error
