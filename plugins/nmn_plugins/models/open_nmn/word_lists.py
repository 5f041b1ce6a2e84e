"""The everyday words that the model starts from, and a user's additions to them."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from nmn_plugins.extractors.open.extractor import NAMES
from nmn_plugins.models.open_nmn.geometry import LAYOUTS
from nmn_schemas import NmnError, cause_of, normal_word

WORDS = Path(__file__).with_name("words.toml")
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


def word_lists(own: str | None) -> WordLists:
    """A user's words come first in their lists, and so count as the commonest."""
    merged = WordLists()
    for path in [NAMES, WORDS, Path(own)] if own else [NAMES, WORDS]:
        for name, table in _read(path):
            known = getattr(merged, name)
            for spelt, words in table.items():
                # "colour" adds to the list "color".
                meant = merged.aliases.get(spelt, []) if name == "attributes" and spelt not in known else []
                key = meant[0] if len(meant) == 1 and meant[0] in known else spelt
                known[key] = list(dict.fromkeys([*words, *known.get(key, [])]))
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
