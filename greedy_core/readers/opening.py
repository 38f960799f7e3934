"""Opening a local file, whether or not it is compressed, and saying why it can't be read."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ..errors import InputError

_FAULTS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def open_archive(file: Path | IO[bytes]) -> zipfile.ZipFile:
    """Open a zip file, such as a workbook. Of several that were joined end to end, only the last would be seen."""
    archive = zipfile.ZipFile(file)
    if min((member.header_offset for member in archive.infolist()), default=0) > 0:
        archive.close()
        raise joined(Path(file.name))
    return archive


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    path = Path(file.name)
    archive = open_archive(file)
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(members) != 1:
        raise InputError(f"{path.name} holds {len(members)} files. Unpack it, and name the file or the folder.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a method of compression that Python lacks
        raise InputError(f"{path.name} can't be unpacked here ({error}). Unpack it, and name the file.") from None


_DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _DECOMPRESSORS


def suffix_of(path: Path) -> str:
    """The suffix that names the file's format, such as ".csv" for train.CSV.gz."""
    unpacked = Path(path.stem) if is_compressed(path) else path
    return unpacked.suffix.lower()


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Give the file's bytes, decompressed."""
    with readable(path), path.open("rb") as file, decompressed(file) as stream:
        yield stream


def decompressed(file: IO[bytes]) -> IO[bytes]:
    suffix = Path(file.name).suffix.lower()
    return _DECOMPRESSORS[suffix](file) if suffix in _DECOMPRESSORS else file


@contextmanager
def readable(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Report a failure to read as the file's fault."""
    faults: tuple[type[Exception], ...] = (*_FAULTS, *also)
    try:
        yield
    except InputError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except faults as error:
        raise damaged(path, str(error)) from None


def joined(path: Path) -> InputError:
    return InputError(f"{path.name} is several files joined end to end. Keep each as a file, in one folder.")


def damaged(path: Path, detail: str) -> InputError:
    return InputError(f"{path.name} is truncated or damaged ({detail.rstrip('.')}). Save or download it again.")
