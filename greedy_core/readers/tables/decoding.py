"""Reading a file as text, within the limits on its lines and on what it unpacks to."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ...errors import InputError
from .. import limits
from ..opening import decompressed, is_compressed, readable


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    for block in blocks_of(path, encoding):
        yield from io.StringIO(block, newline="")


def blocks_of(path: Path, encoding: str) -> Iterator[str]:
    """The text in pieces of whole lines, whose ends stay as they were written. Each is checked before it is given."""
    unpacked = 0
    lines = 0
    with _text_of(path, encoding) as (text, file):
        while block := text.read(limits.LINE_BYTES // 2):  # too short to hide a line that is too long
            last_line = max(block.rfind("\n"), block.rfind("\r")) + 1
            block += text.readline(limits.LINE_BYTES)
            if len(block) - last_line >= limits.LINE_BYTES:
                place = f"{path.name}, line {lines + count_lines(block[:last_line]) + 1:,}"
                cause = f"a line is over the limit of {limits.LINE_BYTES:,} bytes"
                raise InputError(f"{place}: {cause}. Shorten its cells.")
            lines += count_lines(block)
            unpacked += len(block)
            limits.check_unpacked(path.name, file.tell(), unpacked)
            yield block


def count_lines(text: str) -> int:
    """How many lines end in the text, whichever system wrote it."""
    lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
    return text.count("\n") + lone_returns


@contextmanager
def as_utf8(path: Path, encoding: str) -> Iterator[Path]:
    """Give the file itself if it is plain UTF-8, and else a copy that is, under the same name."""
    if encoding == "utf-8" and not is_compressed(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.stem if is_compressed(path) else path.name)
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(blocks_of(path, encoding))
        yield copy


def wrong_encoding(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: the text is not in the {encoding} encoding. Save it as UTF-8, or set data.encoding, "
        "for example to cp1252 or utf-16."
    )


@contextmanager
def _text_of(path: Path, encoding: str) -> Iterator[tuple[io.TextIOWrapper, IO[bytes]]]:
    """Give the text, and the file beneath it, whose position tells how much has been unpacked."""
    try:
        with readable(path), path.open("rb") as file, decompressed(file) as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, newline=""), file
    except UnicodeError:
        raise wrong_encoding(path.name, encoding) from None
