"""Pictures are read as a viewer shows them."""

import io
import struct

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, ImageOps
from pillow_heif import from_pillow

from nmn_core.data.pictures import decode_picture, given_picture, open_picture
from nmn_schemas import NmnError

RED = (200, 30, 40)
RAMP = np.tile(np.linspace(0, 1, 64), (8, 1))


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_red_and_blue_exchanged():
    """sRGB's profile, as that of a space whose first channel is blue."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exchanged = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    return exchanged.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_colour_profile_is_applied(kind):
    stored = saved(Image.new("RGB", (32, 32), RED[::-1]), kind, icc_profile=with_red_and_blue_exchanged())
    assert open_picture(stored).getpixel((5, 5)) == pytest.approx(RED, abs=4)


def test_a_damaged_profile_is_ignored():
    assert open_picture(saved(Image.new("RGB", (8, 8), RED), "PNG", icc_profile=b"junk")).getpixel((0, 0)) == RED


def test_a_mistyped_exif_tag_leaves_the_orientation_to_be_read():
    orientation, gps = struct.pack("<HHIHH", 0x112, 3, 1, 6, 0), struct.pack("<HHII", 0x8825, 4, 1, 38)
    altitude_as_text = struct.pack("<HHHI4sI", 1, 5, 2, 2, b"0", 0)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + gps + bytes(4) + altitude_as_text
    picture = Image.new("RGB", (40, 20), "white")
    picture.paste(RED, (0, 0, 20, 20))
    upright = open_picture(saved(picture, "JPEG", exif=exif))
    assert upright.size == (20, 40) and upright.getpixel((10, 5)) == pytest.approx(RED, abs=6)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_once(kind, orientation):
    picture, exif = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)), Image.Exif()
    exif[0x112] = orientation
    stored = saved(picture, kind, exif=exif)
    assert open_picture(stored).tobytes() == ImageOps.exif_transpose(Image.open(io.BytesIO(stored))).tobytes()


@pytest.mark.parametrize(
    ("white", "kind"), [(1, "f4"), (255, "f4"), (255, "i4"), (2**16 - 1, "u2"), (2**16 - 1, "i4"), (2**31 - 1, "i4")]
)
def test_deep_and_float_levels_are_scaled(white, kind):
    picture = open_picture(saved(Image.fromarray((RAMP * white).astype(kind)), "TIFF"))
    np.testing.assert_allclose(np.asarray(picture)[:, :, 0], RAMP * 255, atol=1)


def test_a_deep_tiff_may_have_white_as_zero():
    stored = saved(Image.fromarray((RAMP * 65535).astype("u2")), "TIFF")
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    picture = open_picture(stored.replace(black_is_zero, white_is_zero))
    np.testing.assert_allclose(np.asarray(picture)[:, :, 0], 255 - RAMP * 255, atol=1)


def test_heic_is_read_whatever_its_name(tmp_path):
    from_pillow(Image.new("RGB", (64, 48), RED)).save(tmp_path / "cup.jpg")
    assert b"ftypheic" in (tmp_path / "cup.jpg").read_bytes()
    assert open_picture(tmp_path / "cup.jpg").getpixel((5, 5)) == pytest.approx(RED, abs=4)


def test_a_large_jpeg_is_decoded_at_the_size_that_is_needed():
    exif = Image.Exif()
    exif[0x112] = 6
    picture, size = decode_picture(saved(Image.new("RGB", (2000, 1000), RED), "JPEG", exif=exif), side=240)
    assert (picture.size, size) == ((250, 500), (1000, 2000))


def test_python_may_give_a_picture_in_any_usual_form():
    levels = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    picture = Image.fromarray(levels)
    forms = [picture, picture.convert("RGBA"), levels, levels / 255, torch.from_numpy(levels).permute(2, 0, 1) / 255]
    forms += [levels.astype(np.uint16), torch.from_numpy(levels).bfloat16(), io.BytesIO(saved(picture, "PNG"))]
    assert {given_picture(each).tobytes() for each in [*forms, saved(picture, "PNG")]} == {levels.tobytes()}
    for grey in (RAMP > 0.5, RAMP - 0.01):
        np.testing.assert_allclose(np.asarray(given_picture(grey))[:, :, 0], grey.clip(0, 1) * 255, atol=1)
    for wrong in (levels[None], levels / 127.5 - 1, object()):
        with pytest.raises(NmnError, match="picture"):
            given_picture(wrong)
