"""The one decoder: any photo's bytes to upright 8-bit sRGB."""

import io
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, TiffImagePlugin, UnidentifiedImageError

from petri_core.errors import UnreadableError
from petri_core.intake.limits import CAMERA_RAW

MAX_PIXELS = 200_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "HEIF")
USE_A_PHOTO = "Use JPEG, PNG, HEIC, TIFF, WebP or BMP."

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # Pillow's own limit is lower than MAX_PIXELS


@dataclass(frozen=True)
class Decoded:
    rgb: NDArray[np.uint8]
    width: int
    """Of the upright photo at full size, as is `height`."""
    height: int


def decode(data: bytes, shorter_side: int | None = None) -> Decoded:
    """With `shorter_side`, the photo is halved as long as that side stays at least so long."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            return _decode(image, data, shorter_side)
    except UnidentifiedImageError:
        raise UnreadableError(
            f"It is not a photo of a kind that petri reads. {USE_A_PHOTO}"
        ) from None
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:  # each codec has its own ways to fail on damaged bytes
        cause = str(error).strip().split("\n")[0]
        raise UnreadableError(f"The photo is damaged ({cause}). Upload it again.") from None


def halvings(side: int, at_least: int) -> int:
    return max(1, side // at_least).bit_length() - 1


def _decode(image: Image.Image, data: bytes, shorter_side: int | None) -> Decoded:
    _check_header(image)
    stored = image.size
    steps = halvings(min(stored), shorter_side or min(stored))
    wanted = max(stored) >> steps
    image.draft(None, (stored[0] >> steps, stored[1] >> steps))
    profile = image.info.get("icc_profile")
    if _is_deep(image, data):
        image = _from_deep(image, data)
    ImageOps.exif_transpose(image, in_place=True)
    wide = image.width >= image.height
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    if (factor := round(max(image.size) / wanted)) > 1:
        image = image.reduce(factor)
    width, height = sorted(stored, reverse=wide)
    return Decoded(np.asarray(_to_srgb(image, profile)), width, height)


def _check_header(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableError(
            f"It has {image.width:,} × {image.height:,} pixels, above the limit of "
            f"{MAX_PIXELS // 10**6} megapixels. Save a smaller copy."
        )
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        if ExifTags.Base.DNGVersion in image.tag_v2:
            raise UnreadableError(CAMERA_RAW)
        for page in range(1, image.n_frames):
            image.seek(page)
            if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1:  # 1 marks a thumbnail
                raise UnreadableError("It is a TIFF of several pages. Save each as its own file.")
        image.seek(0)


def _is_deep(image: Image.Image, data: bytes) -> bool:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (8,))) > 8)
    return image.format == "PNG" and data[24] == 16  # the bit depth in PNG's fixed header


def _from_deep(image: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps only the top 8 bits of colour, which leaves a 12-bit photo nearly black."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
    if image.mode.startswith(("I", "F")):
        flags = cv2.IMREAD_ANYDEPTH
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)  # upright, by the file's own tag
    if pixels is None:
        raise UnreadableError("The photo is damaged or cut short. Upload it again.")
    top = _full_scale(pixels)
    return Image.fromarray(cv2.convertScaleAbs(pixels, alpha=255 / top))


def _full_scale(pixels: NDArray[Any]) -> float:
    """The value that means white. Cameras store fewer bits in a 16-bit file without saying so."""
    bright = float(np.quantile(pixels[::3, ::3], 0.999))  # a hot pixel says nothing
    if pixels.dtype.kind == "f" and bright < 2:
        return 1
    # A dark 16-bit photo looks like a bright one of 10 or 14 bits, unless that is clipped.
    if (brightest := float(pixels.max())) in (2**10 - 1, 2**14 - 1):
        return brightest
    return next((2**bits - 1 for bits in (8, 12, 16) if bright < 2**bits), bright)


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                srgb = ImageCms.createProfile("sRGB")
                return ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
        except (ImageCms.PyCMSError, OSError):
            pass  # viewers too show a photo with a broken profile as sRGB
    return image if image.mode == "RGB" else image.convert("RGB")
