"""One drawn photo, saved in the ways that labs save theirs."""

import struct
import zlib
from functools import cache

import cv2
import numpy as np
from PIL import Image

import petri_core.intake.decode  # noqa: F401  it teaches Pillow to write HEIC too
from petri_core.synthetic.plates import draw_plate
from tests.support.bench import encoded

# What has to be done to an upright picture so that each EXIF orientation turns it back.
UNDO = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
UNDO |= {6: "ROTATE_90", 7: "TRANSVERSE", 8: "ROTATE_270"}


@cache
def upright():
    return draw_plate(7, 1, width=320, height=240).rgb


def turned(pixels, orientation, format):
    image, exif = Image.fromarray(pixels), Image.Exif()
    if orientation in UNDO:
        image = image.transpose(Image.Transpose[UNDO[orientation]])
    exif[0x0112] = orientation
    lossy = {"quality": 95} if format in ("JPEG", "WEBP", "HEIF") else {}
    return encoded(image, format, exif=exif.tobytes(), **lossy)


def deep(rgb, bits, suffix):
    values = np.rint(rgb[..., ::-1] / 255 * (2**bits - 1)).astype(np.uint16)
    return cv2.imencode(suffix, values)[1].tobytes()


def several_pages():
    return encoded(upright(), "TIFF", save_all=True, append_images=[Image.new("L", (9, 9))])


def huge_png():
    """Its header says 200.02 megapixels."""
    png = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 10_001) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


SAME_PHOTO = {
    "turned.JPG": lambda rgb: turned(rgb, 6, "JPEG"),
    "phone.Jpeg": lambda rgb: encoded(
        rgb, "MPO", quality=95, save_all=True, append_images=[Image.new("RGB", (40, 30))]
    ),
    "phone.heic": lambda rgb: encoded(rgb, "HEIF", quality=95),
    "heic-inside.jpg": lambda rgb: turned(rgb, 8, "HEIF"),
    "plain.png": lambda rgb: encoded(rgb, "PNG"),
    "plain.tif": lambda rgb: encoded(rgb, "TIFF"),
    "plain.webp": lambda rgb: encoded(rgb, "WEBP", quality=95),
    "plain.bmp": lambda rgb: encoded(rgb, "BMP"),
    "16-bit.png": lambda rgb: deep(rgb, 16, ".png"),
    "12-bit.png": lambda rgb: deep(rgb, 12, ".png"),
    "16-bit.tif": lambda rgb: deep(rgb, 16, ".tif"),
    "12-bit.tif": lambda rgb: deep(rgb, 12, ".tif"),
    "cmyk.jpg": lambda rgb: encoded(Image.fromarray(rgb).convert("CMYK"), quality=95),
    "palette.png": lambda rgb: encoded(Image.fromarray(rgb).quantize(256), "PNG"),
    "alpha.png": lambda rgb: encoded(Image.fromarray(rgb).convert("RGBA"), "PNG"),
}
