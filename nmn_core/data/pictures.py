"""Opens pictures the way a viewer shows them."""

import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from PIL import Image, ImageOps, UnidentifiedImageError

from nmn_core.base.console import say, track
from nmn_core.base.file_kinds import refuse_other_kind
from nmn_core.base.files import inside
from nmn_schemas import NmnError, cause_of
from nmn_schemas.limits import MAX_PICTURE_PIXELS

Item = TypeVar("Item")
PROBLEMS_SHOWN = 10
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


def open_picture(path: Path) -> Image.Image:
    """An upright RGB picture, with white behind anything transparent."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > MAX_PICTURE_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(stored)
            if upright.mode.startswith("I;16"):
                upright = upright.point(lambda level: level / 257)  # Conversion would clip 16 bits, not scale them.
            if not upright.has_transparency_data:
                return upright.convert("RGB")
            return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA")).convert(
                "RGB"
            )
    except Image.DecompressionBombError as error:
        raise NmnError(f"{path} has more than {MAX_PICTURE_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        refuse_other_kind(path, "a picture")
        raise NmnError(f"{path} cannot be read as a picture. Save it as JPEG or PNG.") from error
    except (OSError, SyntaxError) as error:  # Pillow calls a broken PNG a syntax error.
        raise NmnError(f"{path} cannot be read as a picture: {cause_of(error)}") from error


def find_picture(folder: Path, image: str) -> Image.Image | None:
    """The picture in `folder` whose name, with or without its suffix, is the image's id."""
    if (named := inside(folder, image)).is_file():
        return open_picture(named)
    suffixes = (*PICTURE_SUFFIXES, *map(str.upper, PICTURE_SUFFIXES))
    found = list(filter(Path.is_file, (folder / (image + suffix) for suffix in suffixes)))
    if rivals := [path for path in found if not path.samefile(found[0])]:
        raise NmnError(f"{found[0]} and {rivals[0].name} both have the id {image!r}. Remove or rename one.")
    return open_picture(found[0]) if found else None


def image_id(name: str) -> str:
    """A picture's file name without its folder and suffix."""
    path = PureWindowsPath(name.strip())  # It splits at both kinds of slash.
    stem = path.stem if path.suffix.lower() in PICTURE_SUFFIXES else path.name
    return unicodedata.normalize("NFC", stem).strip()  # macOS stores accents apart from their letters.


def required_picture(find: Callable[[str], Image.Image | None], image: str) -> Image.Image:
    if (picture := find(image)) is None:
        raise NmnError(f"The data has no picture for the image {image!r}. Add it, or remove its questions.")
    return picture


def picture_problems(items: Collection[Item], check: Callable[[Item], object]) -> list[str]:
    problems = []
    for item in track(items, "Checking pictures", len(items)):
        try:
            check(item)
        except NmnError as error:
            problems.append(str(error))
    return problems


def check_pictures(items: Collection[Item], check: Callable[[Item], object]) -> None:
    """Reading takes a hundredth of the time of extracting, so no bad file is left to stop a long job near its end."""
    if problems := picture_problems(items, check):
        listed = problems[:PROBLEMS_SHOWN] + (["..."] if len(problems) > PROBLEMS_SHOWN else [])
        heading = f"Nothing was extracted. Mend or remove {len(problems):,} of {len(items):,} pictures:"
        raise NmnError("\n  ".join([heading, *listed]))


def pictures_in(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise NmnError(f"{folder} is not a folder. Give the folder that holds the pictures.")
    pictures: dict[str, Path] = {}
    others = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() or path.suffix.lower() not in PICTURE_SUFFIXES:
            others.append(path.name)
        elif (first := pictures.setdefault(image := image_id(path.name), path)) != path:
            raise NmnError(f"{first} and {path.name} would both have the id {image!r}. Rename one.")
    if not pictures:
        raise NmnError(f"{folder} has no pictures ({', '.join(PICTURE_SUFFIXES)}). Folders in it are not searched.")
    if others:
        say(f"Leaving out {len(others):,} folder(s) or file(s) of other kinds, such as {others[0]}")
    return pictures
