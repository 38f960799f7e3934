"""Reading image files, and photos that are sent to a model."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ...errors import InputError
from .. import limits
from ..notes import Notes
from ..opening import damaged, readable
from ..raw import Raw
from ..reading import Reading
from ..sent_files import file_bytes, one_per_row, with_index_of
from .pixels import Photos, deep_values, has_colour, is_deep, to_bytes

LONGEST_SIDE = 64  # unless the spec says otherwise; dense layers gain little from more
_SAMPLE = 100  # files, from which the size and the colour are taken
_USUAL = 0.25  # the share of them that makes a size the usual one; failing that, it is the median
_DARK_TOP_BYTE = 16  # below it, as when 12 bits are stored in 16, too few levels are left
_TURNS = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}
_SENT_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # some of Pillow's others start programs


def survey_photos(paths: Sequence[Path]) -> Photos:
    """Look at every file before any work is done: refuse what is too large, and find the range of deep pixels."""
    extremes: dict[str, list[float]] = {}
    for path in paths:
        with _opened(path) as image:
            if is_deep(image):
                values = deep_values(image)
                values = values[np.isfinite(values)]
                if values.size:
                    extremes.setdefault(values.dtype.kind, []).extend([values.min().item(), values.max().item()])
    return Photos.fit(extremes)


def image_shape(paths: Sequence[Path], reading: Reading, photos: Photos) -> tuple[int, ...]:
    """The shape that every image is brought to: their usual size when upright, in colour if any has colour."""
    sizes: Counter[tuple[int, int]] = Counter()
    colour = False
    for path in paths[:: max(1, len(paths) // _SAMPLE)]:
        with _opened(path) as image:
            upright, whole_size = _upright(image, (16, 16))
            sizes[whole_size] += 1
            colour = colour or has_colour(to_bytes(upright, (16, 16, 3), photos, Notes(), path.name))
    size = reading.image_size
    if size is None:
        [((height, width), count)] = sizes.most_common(1)
        if count < _USUAL * sizes.total():
            height, width = np.median(list(sizes.elements()), axis=0).tolist()
        shrink = min(1, (reading.longest_side or LONGEST_SIDE) / max(height, width))
        size = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    return (*size, 3) if colour else size


def read_image(path: Path, name: str, shape: tuple[int, ...], photos: Photos, notes: Notes) -> np.ndarray:
    with _opened(path) as image:
        return _pixels(image, shape, photos, notes, name)


def read_whole_image(path: Path, photos: Photos) -> np.ndarray:
    """The image upright, at its own size, as [height, width, 3]."""
    with _opened(path) as image:
        upright, _ = _upright(image, (max(image.size),) * 2)
        return to_bytes(upright, (upright.height, upright.width, 3), photos, Notes(), path.name)


def as_pixels(raw: Raw, shape: tuple[int, ...], photos: Photos | None, notes: Notes) -> Raw:
    """Photos that are sent to a model, as they would be read from their files. Other rows are left as they are.

    A photo is its file's bytes, those in base64, or a Pillow image. For a model that was trained on image files, and
    so has `photos`, it may also be pixels of any size, channels last.
    """
    sent = one_per_row(raw)
    if sent is None or not len(sent):
        return raw
    whole_files = isinstance(sent[0], str | bytes | Image.Image)
    if not whole_files and (photos is None or not _need_converting(sent, shape, photos)):
        return raw
    pixels = np.empty((len(sent), *shape), np.uint8)
    for row, photo in enumerate(sent):
        name = f"Photo {row + 1}"
        with _decoded(photo, name, photos or Photos()) as image:
            pixels[row] = _pixels(image, shape, photos or Photos(), notes, name)
    return with_index_of(raw, pixels)


def _pixels(image: Image.Image, shape: tuple[int, ...], photos: Photos, notes: Notes, name: str) -> np.ndarray:
    if getattr(image, "is_animated", False):
        notes.tally("Images with several frames or pages gave only their first", examples=[name])
    deep_colour = image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in getattr(image, "tile", []))
    upright, whole_size = _upright(image, shape)
    if whole_size != shape[:2]:
        notes.tally(f"Images were resized to a height of {shape[0]} and a width of {shape[1]}", examples=[name])
    if deep_colour and np.asarray(upright)[..., :3].max() < _DARK_TOP_BYTE:
        raise InputError(
            f"{name} has colours of 16 bits, which are read by their top 8, and those are nearly black. "
            "Save it with 8 bits, or stretch it to the full range."
        )
    return to_bytes(upright, shape, photos, notes, name)


def _upright(image: Image.Image, shape: tuple[int, ...]) -> tuple[Image.Image, tuple[int, int]]:
    """The image, decoded and turned as its EXIF says, and its whole height and width that way up."""
    shorter, longer = sorted(image.size)
    image.draft(None, (4 * shape[1], 4 * shape[0]))  # a JPEG decodes much faster at a fraction of its size
    image.load()  # which turns a TIFF, and then drops its orientation
    # Pillow's `exif_transpose` also writes the EXIF again, which fails if any other tag has an unusual type.
    turn = _TURNS.get(str(image.getexif().get(ExifTags.Base.Orientation)))
    upright = image if turn is None else image.transpose(turn)
    return upright, (longer, shorter) if upright.height > upright.width else (shorter, longer)


@contextmanager
def _opened(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """Open a file, or the `content` that was sent in its place."""
    # Given a name, Pillow maps the file into memory, and then scrambles a TIFF that lies on its side.
    with readable(path, SyntaxError, ValueError), path.open("rb") if content is None else io.BytesIO(content) as stream:
        try:
            image = Image.open(stream, formats=None if content is None else _SENT_FORMATS)
        except Image.DecompressionBombError:
            raise limits.image_too_large(path.name) from None
        except UnidentifiedImageError:
            raise damaged(path, "it is no image, or its pixels are of a rare type such as 64-bit floats") from None
        with image:
            limits.check_image(image.width, image.height, path.name)
            yield image


def _need_converting(sent: Sequence | np.ndarray, shape: tuple[int, ...], photos: Photos) -> bool:
    """Whether the rows are pictures, and not yet as the model's files were read."""
    rows = sent[:1] if isinstance(sent, np.ndarray) and sent.dtype != object else sent
    try:
        arrays = [np.asarray(row) for row in rows]
    except ValueError:
        return False
    if not all(_is_picture(array) for array in arrays):
        return False
    deep = bool(photos.ranges) and arrays[0].dtype != np.uint8
    return deep or any(np.atleast_3d(array).shape != shape for array in arrays)


def _is_picture(array: np.ndarray) -> bool:
    """A side of four or less is taken to be channels in the wrong place, or one photo given without its batch."""
    channels_last = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    return array.dtype.kind in "buif" and channels_last and min(array.shape[:2]) > 4


@contextmanager
def _decoded(photo: object, name: str, photos: Photos) -> Iterator[Image.Image]:
    if isinstance(photo, Image.Image):
        yield photo.copy()
    elif isinstance(photo, str | bytes):
        with _opened(Path(name), file_bytes(photo, name)) as image:
            yield image
    else:
        yield _from_values(np.asarray(photo), name, photos)


def _from_values(values: np.ndarray, name: str, photos: Photos) -> Image.Image:
    if not _is_picture(values):
        raise InputError(f"{name} is neither a file nor pixels shaped [height, width] or [height, width, channels].")
    limits.check_image(values.shape[1], values.shape[0], name)
    values = values[..., 0] if values.shape[2:] == (1,) else values
    low, high = values.min(), values.max()
    fits_bytes = low >= 0 and high <= 255
    if values.ndim == 2 and values.dtype != np.uint8 and (photos.ranges or not fits_bytes):
        unsigned = low >= 0 and high < 1 << 16 and "i" not in photos.ranges  # JSON doesn't tell the two apart
        whole = np.uint16 if unsigned else np.int32
        return Image.fromarray(values.astype(np.float32 if values.dtype.kind == "f" else whole))
    if not fits_bytes:
        raise InputError(f"{name} has pixels from {low:g} to {high:g}. Give colours from 0 to 255, or from 0 to 1.")
    if values.dtype.kind in "bf":
        values = np.rint(values * 255.0 if high <= 1 else values)
    return Image.fromarray(values.astype(np.uint8))
