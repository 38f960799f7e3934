"""The largest input that is accepted."""

from ..errors import InputError

ROWS = 1_000_000_000  # of a Parquet file, which can claim any number in a few bytes
SPARSE_ROWS = 1_000_000  # of a sparse matrix in which 99 rows in 100 are empty
COLUMNS = 10_000  # of a table
FEATURES = 200_000  # of an array, or a table once encoded
CLASSES = 1_000
CELL_CHARACTERS = 100_000
LINE_BYTES = 2_000_000
IMAGE_PIXELS = 64_000_000  # of a file
IMAGE_FILE_SIDE = 65_535  # as in JPEG; each row and column of an image costs memory of its own
IMAGE_SIDE = 1024  # after resizing
WORKBOOK_BYTES = 200_000_000  # unpacked
WORKBOOK_CELLS = 10_000_000  # of a sheet, up to its furthest cell
UNPACKED_BYTES = 200_000_000  # beyond which a compressed file may unpack to no more than
UNPACKED_RATIO = 500  # this many times its size


def check_rows(rows: int, where: str) -> None:
    if rows > ROWS:
        raise InputError(f"{where} claims {rows:,} rows, and the limit is {ROWS:,}. Check it, or take a sample.")


def check_unpacked(where: str, packed: int, unpacked: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise InputError(
            f"{where}: {packed:,} of its bytes unpack to {unpacked:,}, and the limit is {UNPACKED_RATIO} times "
            "as many. If that much really is data, save it without compression."
        )


def check_image(width: int, height: int, where: str) -> None:
    if width * height > IMAGE_PIXELS or max(width, height) > IMAGE_FILE_SIDE:
        raise image_too_large(where, f": it is {width:,} × {height:,}")


def image_too_large(where: str, size: str = "") -> InputError:
    return InputError(
        f"{where} is over the limit of {IMAGE_PIXELS:,} pixels, or of {IMAGE_FILE_SIDE:,} a side{size}. Shrink it."
    )


def check_width(width: int, where: str) -> None:
    if not 0 < width <= FEATURES:
        raise InputError(f"{where}: each row has {width:,} values; it must have 1 to {FEATURES:,}.")


def check_columns(columns: int, where: str) -> None:
    if columns > COLUMNS:
        raise too_many_columns(where, columns)


def too_many_columns(where: str, columns: int) -> InputError:
    return InputError(
        f"{where}: the table has {columns:,} columns, and the limit is {COLUMNS:,}. "
        "Remove some, or save the numbers as a .npy array."
    )
