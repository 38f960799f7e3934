"""Audio as a table with a row per 10 ms frame, for labels that have a start and an end."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd

from ...errors import InputError
from ..folders import relative_names
from ..hashes import array_hashes
from ..notes import Notes
from ..raw import Raw, chunk_rows
from ..tables.frames import STRINGS
from .clips import sent_clips, whole_frames
from .mel import BANDS, FRAMES_A_SECOND

FILE = "file"
TIME = "time"
SOUND = "sound"  # a digest of the whole recording, by which a frame is known whatever its file is called
BAND_NAMES = [f"band_{band:02}" for band in range(1, BANDS + 1)]


class Recordings:
    """Preparing data takes several passes, so each file is decoded once, into a temporary file."""

    def __init__(self, paths: Sequence[Path], rate: int) -> None:
        self.paths = paths
        self.names = relative_names(paths)
        self.notes = Notes()
        self.lengths = np.zeros(len(paths), int)  # in frames
        self.digests = np.zeros(len(paths), np.uint64)
        with TemporaryFile() as spool:
            for number, path in enumerate(paths):
                frames = whole_frames(path, None, self.names[number], rate, self.notes)
                spool.write(frames.astype(np.float16).tobytes())  # which holds eighths of a decibel exactly
                self.lengths[number] = len(frames)
                self.digests[number] = _digest(frames)
            spool.flush()
            self._frames = np.memmap(spool, np.float16, "r").reshape(-1, BANDS)
        self.starts = self.lengths.cumsum() - self.lengths

    def tables(self, name: str) -> Iterator[pd.DataFrame]:
        """Chunks of frames, each of which holds whole recordings. Messages call them `name`."""
        chunk_of = self.starts // chunk_rows(BANDS)
        for chunk in np.unique(chunk_of):
            files = np.flatnonzero(chunk_of == chunk)
            first = self.starts[files[0]]
            frames = self._frames[first : first + self.lengths[files].sum()]
            table = _table([self.names[file] for file in files], self.digests[files], self.lengths[files], frames)
            table.index += first + 1
            table.attrs["file"] = name
            yield table


def as_recordings(raw: Raw, rate: int, notes: Notes) -> pd.DataFrame:
    """Recordings that are sent to a model, as a table of their frames. Such a table is left as it is."""
    if isinstance(raw, pd.DataFrame) and BAND_NAMES[0] in raw:
        return raw
    sent = sent_clips(raw)
    if sent is None:
        raise InputError("This model takes audio files. Send each file's bytes in base64, one file a row.")
    recordings = [whole_frames(Path(name), content, name, rate, notes) for name, content in sent.items()]
    digests = np.array([_digest(frames) for frames in recordings])
    lengths = np.array([len(frames) for frames in recordings])
    return _table(list(sent), digests, lengths, np.concatenate(recordings))


def _table(names: list[str], digests: np.ndarray, lengths: np.ndarray, frames: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(np.asarray(frames, np.float32), columns=BAND_NAMES)
    table.insert(0, FILE, pd.array(names, STRINGS).repeat(lengths))
    table.insert(1, TIME, np.concatenate([np.arange(length) for length in lengths]) / FRAMES_A_SECOND)
    table.insert(2, SOUND, digests.view(np.int64).repeat(lengths))
    return table


def _digest(frames: np.ndarray) -> np.uint64:
    return array_hashes(frames.reshape(1, -1))[0]
