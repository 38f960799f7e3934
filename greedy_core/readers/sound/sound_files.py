"""Decoding all of an audio file, or saying why that can't be done.

FFmpeg decodes MP3 and FLAC to their last frame, whatever length their headers give. libsndfile decodes the other
formats, in which FFmpeg mistakes big-endian samples and pads short clips.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..opening import damaged, readable

LONGEST_SECONDS = 600
MOST_SAMPLES = 100_000_000  # over all channels
_MOST_BYTES = 8 * MOST_SAMPLES

_OTHER_FORMATS = (b"RIFX", b"RF64", b"riff", b"FORM", b"NIST", b".snd", b"caff")  # that go by the name of WAV
_WAV_START = re.compile(rb"RIFF....WAVE", re.DOTALL)
_OGG_PAGE = re.compile(rb"OggS\x00([\x00-\x07])")
_FLAC_OR_TAG_START = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22|ID3[\x02-\x04]\x00[\x00\x10\x20\x40\x80][\x00-\x7f]{4}")
_MP3_FRAME_COUNT = re.compile(rb"(?:Xing|Info)\x00\x00\x00[\x01\x03\x05\x07\x09\x0b\x0d\x0f](....)", re.DOTALL)
_TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LYRICS")
_UNKNOWN_SIZE = 0x7FFF0000  # a WAV file that was written to a pipe claims this many bytes or more
_SHORTER = "it is shorter than its header says"


@dataclass(frozen=True)
class Sound:
    """Samples at one rate. A file holds several of these if it was made by joining others end to end."""

    channels: np.ndarray  # [samples, channels]
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.channels) / self.rate


def decode(path: Path, content: bytes | None = None) -> list[Sound]:
    """The sounds in a file, or in the `content` that was sent in its place, in their order."""
    if not (find_spec("av") and find_spec("soundfile")):
        raise InputError('Audio files need the extra `audio`. Run: pip install "greedy-pretrain[audio]"')
    if content is None:
        with readable(path):
            if path.stat().st_size > _MOST_BYTES:
                raise _too_long(path)
            content = path.read_bytes()
    if not content:
        raise InputError(f"{path} is empty. Remove it, or save it again.")

    pieces = []
    seconds = 0.0
    samples = 0
    for piece in _pieces(content, path):
        seconds += piece.seconds
        samples += piece.channels.size
        if round(seconds, 3) > LONGEST_SECONDS or samples > MOST_SAMPLES:
            raise _too_long(path)
        pieces.append(piece)
    if not samples:
        raise InputError(f"{path} is empty: it holds no samples. Remove it, or record it again.")
    runs = groupby(pieces, lambda piece: (piece.rate, piece.channels.shape[1]))
    sounds = [Sound(np.concatenate([piece.channels for piece in run]), rate) for (rate, _), run in runs]
    return [sound for sound in sounds if sound.seconds]


def _pieces(content: bytes, path: Path) -> Iterator[Sound]:
    """Decoders stop where the first of several joined files ends, so each of those is decoded by itself."""
    if content.startswith(b"RIFF"):
        for part in _cut_at(content, [start.start() for start in _WAV_START.finditer(content)]):
            yield _by_libsndfile(part, path)
    elif content.startswith(b"OggS"):
        for part in _cut_at(content, _ogg_starts(content, path)):
            yield _by_libsndfile(part, path)
    elif content.startswith(_OTHER_FORMATS):
        yield _by_libsndfile(content, path)
    else:
        parts = _cut_at(content, [start.start() for start in _FLAC_OR_TAG_START.finditer(content)])
        for part in filter(None, map(_without_tag, parts)):
            yield from _by_ffmpeg(part, path)


def _cut_at(content: bytes, starts: list[int]) -> list[bytes]:
    return [content[start:end] for start, end in pairwise(sorted({0, *starts, len(content)}))]


def _ogg_starts(content: bytes, path: Path) -> list[int]:
    """Where each link of a chain begins. A decoder passes over a broken page, so one is refused here."""
    starts = []
    was_first = False
    end = 0
    while page := _OGG_PAGE.search(content, end):
        is_first = bool(page[1][0] & 2)
        if page.start() > end and not is_first:
            raise damaged(path, "some of its pages are missing")
        if is_first and not was_first:
            starts.append(page.start())
        was_first = is_first
        table = page.start() + 27  # the byte before it is its length, and it lists the sizes of the page's segments
        body = table + sum(content[table - 1 : table])
        end = body + sum(content[table:body])
    if end > len(content):
        raise damaged(path, "it ends in the middle of a page")
    return starts


def _without_tag(part: bytes) -> bytes:
    """What follows an ID3 tag, whose length is written with seven bits to a byte."""
    if not part.startswith(b"ID3"):
        return part
    length = sum(byte << shift for byte, shift in zip(part[6:10], (21, 14, 7, 0), strict=False))
    return part[10 + length :].lstrip(b"\0")


def _by_libsndfile(part: bytes, path: Path) -> Sound:
    import soundfile

    stream = io.BytesIO(part)
    try:
        with soundfile.SoundFile(stream) as file:
            if file.frames * file.channels > MOST_SAMPLES:
                raise _too_long(path)
            channels = file.read(file.frames, always_2d=True)
            # The library reads what there is of a WAV file that was cut short, and says so only in its log.
            claimed = re.search(r"^ *(?:data|SSND|Riff size) : (\d+) \(should be", file.extra_info, re.MULTILINE)
            if len(channels) < file.frames or (claimed and int(claimed[1]) < _UNKNOWN_SIZE):
                raise damaged(path, _SHORTER)
            if part.startswith(b"RIFF") and _is_more_sound(part[stream.tell() :]):
                raise damaged(path, "it is longer than its header says, as when a recorder is stopped by force")
            return Sound(channels, file.samplerate)
    except soundfile.LibsndfileError as error:
        raise _undecodable(part, path, error.error_string) from None


def _is_more_sound(rest: bytes) -> bool:
    """Whether what follows a WAV file's samples is neither padding, nor a tag, nor another of its chunks."""
    rest = rest.lstrip(b"\0")
    is_chunk = re.match(rb"[\w ]{4}", rest) and int.from_bytes(rest[4:8], "little") <= len(rest)
    return len(rest) > 128 and not is_chunk and not rest.startswith(_TAGS)


def _undecodable(part: bytes, path: Path, detail: str) -> InputError:
    header = re.search(rb"fmt .{18}(..)", part, re.DOTALL)
    bits = int.from_bytes(header[1], "little") if header else 0
    if 32 < bits <= 64:
        return InputError(f"{path.name} has samples of {bits} bits. Save it with at most 32, or as floats.")
    return damaged(path, detail)


def _by_ffmpeg(part: bytes, path: Path) -> Iterator[Sound]:
    import av

    try:
        # Some of FFmpeg's other formats are playlists, which open files and addresses.
        formats = {"format_whitelist": "mp3,flac,wav"}
        with av.open(io.BytesIO(part), container_options=formats, metadata_errors="ignore") as file:
            frames = _flac_frames(file, path) if file.format.name == "flac" else _mp3_frames(file, part, path)
            for frame in frames:
                samples = frame.to_ndarray()
                channels = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
                full_scale = np.iinfo(samples.dtype).max + 1 if samples.dtype.kind in "iu" else 1
                yield Sound(channels.astype(np.float64) / full_scale, frame.sample_rate)
    except (av.FFmpegError, IndexError):
        raise damaged(path, "it can't be decoded as WAV, FLAC, OGG or MP3") from None


def _flac_frames(file: Any, path: Path) -> Iterator[Any]:
    stream = file.streams.audio[0]
    stream.codec_context.options = {"err_detect": "crccheck+explode"}
    end = None
    for frame in file.decode(stream):
        if end is not None and frame.pts != end:
            raise damaged(path, "some of its frames are missing")
        end = frame.pts + frame.samples
        yield frame
    if (end or 0) < (stream.duration or 0):  # one that was written to a pipe states no length
        raise damaged(path, _SHORTER)


def _mp3_frames(file: Any, part: bytes, path: Path) -> Iterator[Any]:
    """Tags may lie between the frames, and anything at all before the first or after the last."""
    import av

    packets = 0
    is_broken = False
    for packet in file.demux(file.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            is_broken |= packets > 0 and not bytes(packet).startswith(_TAGS)
            continue
        if is_broken and frames:
            raise damaged(path, "some of its frames can't be decoded")
        packets += 1
        yield from frames
    claimed = _MP3_FRAME_COUNT.search(part[:64])
    if claimed and packets + 1 < int.from_bytes(claimed[1], "big"):
        raise damaged(path, _SHORTER)


def _too_long(path: Path) -> InputError:
    return InputError(
        f"{path} is too long: a clip may have {LONGEST_SECONDS} seconds, and {MOST_SAMPLES:,} samples. "
        "Cut it into clips."
    )
