import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from petri_core.errors import UnreadableError
from petri_core.intake.decode import decode
from petri_core.intake.limits import check_file
from tests.support.bench import encoded, photo
from tests.support.photos import SAME_PHOTO, deep, huge_png, several_pages, turned, upright


def distance(data, expected):
    rgb = decode(data).rgb
    assert (rgb.shape, rgb.dtype) == (expected.shape, np.uint8)
    return np.abs(rgb.astype(int) - expected).mean()


@pytest.mark.parametrize("kind", SAME_PHOTO)
def test_a_photo_is_the_same_however_it_was_saved(kind):
    assert distance(SAME_PHOTO[kind](upright()), upright()) < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_turned_only_by_its_tag_comes_out_upright(format, orientation):
    data = turned(upright(), orientation, format)
    assert distance(data, upright()) < 4
    reduced = decode(data, shorter_side=100)
    assert (reduced.width, reduced.height, reduced.rgb.shape) == (320, 240, (120, 160, 3))


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_a_turned_grey_photo_of_16_bits_is_turned_once(format):
    grey = cv2.cvtColor(upright(), cv2.COLOR_RGB2GRAY)
    data = turned(grey.astype(np.uint16) * 16, 6, format)
    assert distance(data, np.dstack([grey] * 3)) < 2


def test_a_hot_pixel_does_not_darken_a_12_bit_photo_nor_is_a_dim_16_bit_one_brightened():
    hot = np.rint(upright()[..., ::-1] / 255 * 4095).astype(np.uint16)
    hot[0, 0] = 65535
    assert distance(cv2.imencode(".png", hot)[1].tobytes(), upright()) < 1
    assert distance(deep(upright() // 5, 16, ".png"), upright() // 5) < 1


def test_grey_has_three_equal_channels():
    grey = Image.fromarray(upright()).convert("L")
    assert distance(encoded(grey, "PNG"), np.asarray(grey.convert("RGB"))) == 0


def test_what_is_transparent_is_white():
    clear = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    assert decode(encoded(clear, "PNG")).rgb.min() == 255


def test_a_colour_profile_is_applied():
    # sRGB with its red and blue primaries swapped: red numbers mean blue.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "wide".encode("utf-16-be"))
    stored = np.ascontiguousarray(upright()[..., ::-1])
    assert distance(encoded(stored, "PNG", icc_profile=profile), upright()) < 1
    assert distance(encoded(upright(), "PNG", icc_profile=b"broken"), upright()) == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: photo(1)[: len(photo(1)) // 2], "damaged"),
        (lambda: deep(upright(), 16, ".png")[:9000], "damaged"),
        (lambda: b"file,label\n", "not a photo"),
        (
            several_pages,
            "several pages",
        ),
        (lambda: encoded(upright(), "TIFF", tiffinfo={50706: b"\1\4\0\0"}), "RAW"),
    ],
)
def test_a_bad_photo_is_refused_with_its_cause(data, cause):
    with pytest.raises(UnreadableError, match=cause):
        decode(data(), shorter_side=1)


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("a.jpg", 0, "empty"),
        ("a.jpg", 513 * 2**20, "512 MB"),
        ("a.NEF", 9, "Export it as JPEG"),
        ("a.mov", 9, "still photo"),
        ("a.zip", 9, "Unpack"),
    ],
)
def test_some_files_are_refused_unread(name, size, cause):
    with pytest.raises(UnreadableError, match=cause):
        check_file(name, size)


def test_a_huge_photo_is_refused_from_its_header():
    with pytest.raises(UnreadableError, match="200 megapixels"):
        decode(huge_png())


def test_half_a_jpeg_stays_unreadable_once_ultralytics_is_imported():
    script = (
        "import sys, petri_core.prepare.segmenter\n"
        "from petri_core.intake.decode import decode\n"
        "decode(sys.stdin.buffer.read())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=photo(1)[:4000], capture_output=True
    )
    assert b"UnreadableError: The photo is damaged" in done.stderr


@given(st.sampled_from(sorted(SAME_PHOTO)), st.integers(0, 400), st.binary(min_size=1, max_size=6))
def test_damaged_bytes_give_a_photo_or_a_clear_refusal(kind, place, noise):
    data = SAME_PHOTO[kind](upright()[:32, :48].copy())
    try:
        rgb = decode(data[:place] + noise + data[place + len(noise) :]).rgb
    except UnreadableError:
        return
    assert (rgb.ndim, rgb.shape[2], rgb.dtype) == (3, 3, np.uint8)
