"""Opens pictures the way a viewer shows them."""

import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from nmn_core.base.console import say, track
from nmn_core.base.file_kinds import refuse_other_kind
from nmn_core.base.files import inside
from nmn_core.base.process import ahead
from nmn_schemas import NmnError, cause_of
from nmn_schemas.limits import MAX_PICTURE_PIXELS

Item = TypeVar("Item")
Result = TypeVar("Result")
StoredPicture = Path | bytes | Image.Image
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif")
_SRGB = ImageCms.createProfile("sRGB")
OVERSHOOT = 0.02  # Resizing leaves some levels a little below black.
_WHITES = (1, 2**8 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
# By EXIF's orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_picture(file: Path | bytes) -> Image.Image:
    """An upright sRGB picture, with white behind anything transparent."""
    return decode_picture(file)[0]


def decode_picture(file: Path | bytes, side: int | None = None, image: str = "") -> tuple[Image.Image, tuple[int, int]]:
    """The picture, and its whole upright size. A JPEG may come reduced, with a shorter side of at least `side`."""
    name = f"The picture {image!r}" if isinstance(file, bytes) else file
    _register_heic()
    try:
        with Image.open(BytesIO(file) if isinstance(file, bytes) else file) as stored:
            if stored.width * stored.height > MAX_PICTURE_PIXELS:
                raise Image.DecompressionBombError
            longer, shorter = max(stored.size), min(stored.size)
            if side:
                stored.draft(None, (side, side))
            picture = as_shown(stored)
            return picture, (longer, shorter) if picture.width >= picture.height else (shorter, longer)
    except Image.DecompressionBombError as error:
        raise NmnError(f"{name} has more than {MAX_PICTURE_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        if isinstance(file, Path):
            refuse_other_kind(file, "a picture")
        raise NmnError(f"{name} cannot be read as a picture. Save it as JPEG or PNG.") from error
    # Pillow calls a broken PNG a syntax error, and the HEIC decoder raises the last three.
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise NmnError(f"{name} cannot be read as a picture: {cause_of(error)}") from error


@cache
def _register_heic() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()


def as_shown(picture: Image.Image) -> Image.Image:
    """Applies the orientation, the bit depth, the colour profile and the transparency."""
    picture.load()  # A TIFF turns itself upright as it loads.
    # `ImageOps.exif_transpose` would also write the other tags back, and fails on a mistyped one.
    turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    profile = picture.info.get("icc_profile")
    if picture.mode == "F" or picture.mode.startswith("I"):
        levels = _eight_bits(np.asarray(picture), _WHITES[2:3] if picture.mode.startswith("I;16") else _WHITES)
        white_is_zero = picture.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0
        picture = Image.fromarray(~levels if white_is_zero else levels)
    alpha = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else None
    colours = picture.convert({"CMYK": "CMYK", "L": "L", "LA": "L"}.get(picture.mode, "RGB"))
    with suppress(ImageCms.PyCMSError):  # Viewers ignore a profile that is damaged or does not fit.
        if profile and not ImageCms.getProfileDescription(BytesIO(profile)).startswith("sRGB"):
            colours = ImageCms.profileToProfile(colours, BytesIO(profile), _SRGB, outputMode="RGB") or colours
    shown = colours.convert("RGB")
    if alpha:
        shown.putalpha(alpha)
        shown = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown).convert("RGB")
    shown.info = {}
    return shown if turn is None else shown.transpose(turn)


def _eight_bits(levels: np.ndarray, whites: tuple[int, ...]) -> np.ndarray:
    """Pillow would clip them. White is the top of the smallest usual range that holds them all."""
    if levels.dtype == np.int32 and levels.min() < 0:
        levels = levels.view(np.uint32)  # Pillow reads unsigned 32-bit levels as signed ones.
    levels = np.nan_to_num(levels.astype(np.float32), posinf=0)
    usual_top = np.quantile(levels, 0.99)  # A few highlights may lie above white.
    white = next((each for each in whites if usual_top <= each * 1.01), usual_top)
    return (levels * (255 / white)).round().clip(0, 255).astype(np.uint8)


def given_picture(picture: Any) -> Image.Image:
    """From a PIL image, an open file or its bytes, or an array of (height, width) with or without 3 or 4 channels."""
    if isinstance(picture, bytes | bytearray | memoryview):
        return open_picture(bytes(picture))
    if isinstance(picture, Image.Image):
        return as_shown(picture)
    if hasattr(picture, "read"):
        return open_picture(picture.read())
    is_tensor = hasattr(picture, "is_floating_point")
    if is_tensor:
        picture = picture.detach().cpu()
    levels = np.asarray(picture.float() if is_tensor and picture.is_floating_point() else picture)
    if levels.ndim == 3 and levels.shape[0] in (1, 3, 4) and levels.shape[2] > 4:
        levels = levels.transpose(1, 2, 0)  # torch puts the channels first.
    if levels.ndim == 3 and levels.shape[2] == 1:
        levels = levels[:, :, 0]
    if (
        levels.ndim < 2
        or levels.shape[2:] not in ((), (3,), (4,))
        or levels.dtype.kind not in "buif"
        or not levels.size
    ):
        raise NmnError(f"A {type(picture).__name__} of shape {levels.shape} is no picture. Give (height, width, 3).")
    if np.quantile(levels.astype(np.float32), 0.01) < -OVERSHOOT * levels.max():
        raise NmnError("The picture has negative values, as a normalised one does. Give it as it was before that.")
    return as_shown(Image.fromarray(levels if levels.dtype == np.uint8 else _eight_bits(levels.clip(min=0), _WHITES)))


def find_picture(folder: Path, image: str) -> Image.Image | None:
    """Opens the `picture_path`, if there is one."""
    path = picture_path(folder, image)
    return open_picture(path) if path else None


def picture_path(folder: Path, image: str) -> Path | None:
    """The file in `folder` whose name, with or without its suffix, is the image's id."""
    if (named := inside(folder, image)).is_file():
        return named
    suffixes = (*PICTURE_SUFFIXES, *map(str.upper, PICTURE_SUFFIXES))
    found = list(filter(Path.is_file, (folder / (image + suffix) for suffix in suffixes)))
    if rivals := [path for path in found if not path.samefile(found[0])]:
        raise NmnError(f"{found[0]} and {rivals[0].name} both have the id {image!r}. Remove or rename one.")
    return found[0] if found else None


def image_id(name: str) -> str:
    """A picture's file name without its folder and suffix."""
    path = PureWindowsPath(name.strip())  # It splits at both kinds of slash.
    stem = path.stem if path.suffix.lower() in PICTURE_SUFFIXES else path.name
    return unicodedata.normalize("NFC", stem).strip()  # macOS stores accents apart from their letters.


def required_picture(find: Callable[[str], Item | None], image: str) -> Item:
    if (picture := find(image)) is None:
        raise NmnError(f"The data has no picture for the image {image!r}. Add it, or remove its questions.")
    return picture


def read_each(items: Collection[Item], read: Callable[[Item], Result]) -> tuple[list[Result], list[str]]:
    """What could be read of some pictures, and the problem of each other one."""

    def attempt(item: Item) -> Result | NmnError:
        try:
            return read(item)
        except NmnError as error:
            return error

    results = list(track(ahead(attempt, items), "Checking pictures", len(items)))
    problems = [str(each) for each in results if isinstance(each, NmnError)]
    return [each for each in results if not isinstance(each, NmnError)], problems


def pictures_in(folder: Path, key: Callable[[str], str] = image_id) -> dict[str, Path]:
    """By the `key` of their file names."""
    if not folder.is_dir():
        raise NmnError(f"{folder} is not a folder. Give the folder that holds the pictures.")
    pictures: dict[str, Path] = {}
    others = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir() or path.suffix.lower() not in PICTURE_SUFFIXES:
            others.append(path.name)
        elif (first := pictures.setdefault(image := key(path.name), path)) != path:
            raise NmnError(f"{first} and {path.name} would both have the id {image!r}. Rename one.")
    if not pictures:
        raise NmnError(f"{folder} has no pictures ({', '.join(PICTURE_SUFFIXES)}). Folders in it are not searched.")
    if others:
        say(f"Leaving out {len(others):,} folder(s) or file(s) of other kinds, such as {others[0]}")
    return pictures
