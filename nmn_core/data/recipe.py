"""The name of regions that nmn extracted, by which a run finds their extractor again."""

from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import from_json

from nmn_schemas import NmnError, cause_of

_PREFIX = "nmn-extract "
RECIPE_FORMAT = 2


class Recipe(BaseModel):
    format: int = RECIPE_FORMAT
    extractor: str
    settings: dict[str, Any] = {}
    boxes: bool = False  # the user supplies them
    fingerprint: str

    @property
    def name(self) -> str:
        return _PREFIX + self.model_dump_json()

    @classmethod
    def parse(cls, name: str) -> Self | None:
        """None for regions from anywhere else."""
        if not name.startswith(_PREFIX):
            return None
        try:
            fields = from_json(name.removeprefix(_PREFIX))
            if fields["format"] > RECIPE_FORMAT:
                raise ValueError(f"its name has format {fields['format']}")
            return cls.model_validate(_from_format_1(fields) if fields["format"] == 1 else fields)
        except (ValueError, KeyError, TypeError) as error:
            raise NmnError(f"The extractor {name!r} is unknown here ({cause_of(error)}). Upgrade nmn.") from error


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """It had one extractor, and left its detector out where the boxes came from a file."""
    settings = {key: fields[key] for key in ("detector", "backbone", "regions") if key in fields}
    return {
        "extractor": "detr",
        "settings": settings,
        "boxes": "detector" not in fields,
        "fingerprint": fields["fingerprint"],
    }


def same_extractor(first: str, second: str) -> bool:
    """Extracted regions are told by their models' weights, wherever those lay."""
    recipes = [Recipe.parse(name) for name in (first, second)]
    identities = {(each.extractor, each.boxes, each.fingerprint) for each in recipes if each}
    return len(identities) == 1 if all(recipes) else first == second


def described(name: str) -> str:
    """An extractor's name, for a message."""
    if (recipe := Recipe.parse(name)) is None:
        return repr(name)
    settings = [f"{recipe.extractor}.{key}={value}" for key, value in recipe.settings.items()]
    return f"{recipe.extractor!r} ({', '.join([*settings, f'weights and code {recipe.fingerprint}'])})"
