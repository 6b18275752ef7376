"""Decoding image files."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastframes._convert.episodes import Array, library

# Not all that Pillow knows: it opens some formats by running another program.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP")
_JPEG = b"\xff\xd8\xff"
_SIGNATURES = (_JPEG, b"\x89PNG\r\n", b"II*\0", b"MM\0*")


def decode(files: Sequence[Any]) -> Iterator[Array]:
    """The pictures in image files' bytes."""
    return map(np.asarray, map(_opened, files))


def is_file(row: Any) -> bool:
    """Whether a row of an array is a run of bytes that starts as an image file does."""
    if isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype.str[1:] in ("u1", "i1"):
        row = row[:12].tobytes()
    if not isinstance(row, bytes | np.void):
        return False
    start = (row if isinstance(row, bytes) else row.tobytes())[:12]
    return start.startswith(_SIGNATURES) or (start[:4], start[8:]) == (b"RIFF", b"WEBP")


def decode_undeclared(files: Sequence[Any]) -> Iterator[Array]:
    """For the rows of an array whose first `is_file`. A palette gives its colours."""
    for image in map(_opened, files):
        if image.format == "JPEG" and image.width == 1:
            raise lost_to_jpeg("a vector")
        yield np.asarray(image.convert("RGB") if image.mode in ("P", "CMYK") else image)


def as_shown(file: bytes) -> Array:
    """Upright, and in colours if it has a palette."""
    image = library("PIL.ImageOps").exif_transpose(_opened(file))
    if image.mode in ("P", "CMYK"):
        image = image.convert("RGBA" if "transparency" in image.info else "RGB")
    picture = np.asarray(image)
    return picture.astype(picture.dtype.newbyteorder("="), copy=False)


def lost_to_jpeg(what: str) -> ValueError:
    return ValueError(
        f"it is {what} that was stored as a JPEG, as Minari 0.5.3 does, which lost its values. "
        "Record it again with a later Minari, or leave it out with keys"
    )


def _opened(file: Any) -> Any:
    pillow = library("PIL.Image")
    try:
        return pillow.open(io.BytesIO(file), formats=_FORMATS)
    except pillow.UnidentifiedImageError:
        raise ValueError("an image is damaged, or is not a JPEG, PNG, TIFF or WebP") from None
