"""Opens pictures the way a viewer shows them."""

from pathlib import Path

from PIL import Image, ImageOps

from nmn_core.files import inside
from nmn_schemas import NmnError
from nmn_schemas.errors import explain
from nmn_schemas.limits import MAX_PICTURE_PIXELS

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
    except OSError as error:
        raise NmnError(f"{path} cannot be read as a picture: {explain(error)}") from error


def find_picture(folder: Path, image: str) -> Image.Image | None:
    """The picture in `folder` whose name, with or without its suffix, is the image's id."""
    for suffix in ("", *PICTURE_SUFFIXES, *map(str.upper, PICTURE_SUFFIXES)):
        if (path := inside(folder, image + suffix)).is_file():
            return open_picture(path)
    return None
