"""Photographs. They are rotated upright by their EXIF tag, and all coordinates refer to the upright picture."""

from typing import IO

import numpy as np
from etils import epath
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hpejax.errors import UserError, reading, require
from hpejax.runtime.files import PathLike, in_natural_order, replacing

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".avif")
MAX_PIXELS = 120_000_000

# Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF", "GIF")
_TRANSPOSED = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.
_EXPECTED = "a JPEG, PNG, WebP, BMP, TIFF or AVIF image"


def read_photo(path: PathLike) -> Image.Image:
    """In RGB. What is transparent becomes white."""
    with reading(path, _EXPECTED), epath.Path(path).open("rb") as file:
        image = ImageOps.exif_transpose(_opened(file))
        if image.mode.startswith("I;16"):  # Pillow would clip these at 255.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        require(image.mode not in ("I", "F"), "it has 32 bits a pixel, with no known white. Save it with 8 or 16.")
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")


def photo_size(path: PathLike) -> tuple[int, int]:
    """The upright width and height, without decoding."""
    with reading(path, _EXPECTED), epath.Path(path).open("rb") as file:
        image = _opened(file)
        return image.size[::-1] if image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED else image.size


def write_photo(path: PathLike, image: UInt8[np.ndarray, "H W 3"]) -> None:
    """In the format that the extension names."""
    with replacing(path) as file:
        kind = Image.registered_extensions()[epath.Path(path).suffix.lower()]
        Image.fromarray(image).save(file, kind, **{"quality": 92} if kind == "JPEG" else {})


def list_photos(folder: PathLike) -> list[epath.Path]:
    """Those directly in the folder, with `2.jpg` before `10.jpg`."""
    files = (path for path in epath.Path(folder).iterdir() if not path.name.startswith("."))
    return in_natural_order(path for path in files if path.suffix.lower() in (*SUFFIXES, ".heic", ".heif"))


def _opened(file: IO[bytes]) -> Image.Image:
    try:
        image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        raise UserError(
            f"it is not {_EXPECTED}, or is damaged. Export a phone's HEIC photos as JPEG. A video needs a video's "
            "extension, such as .mp4."
        ) from None
    require(image.width * image.height <= MAX_PIXELS, f"it is over the limit of {MAX_PIXELS // 10**6} megapixels.")
    return image
