"""Reading audio files, and clips that are sent to a model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...config import Config
from ...errors import InputError
from ..notes import Notes
from ..opening import damaged
from ..raw import Raw
from ..sent_files import file_bytes, one_per_row, with_index_of
from .mel import BANDS, FRAMES_A_SECOND, log_mel, with_length
from .sound_files import decode

LIBRARIES = ("av", "soundfile", "scipy")  # that a model of clips needs
RATES = range(4_000, 16_001)  # that clips are brought to; speech has little above 8 kHz
LENGTHS = (32, 48, 64, 96, 128, 192, 256, 384, 512)  # in frames; few, so that new clips seldom change the choice
MOST_FRAMES = 6_000
_MOST_UPSAMPLING = 1.2  # a clip at a lower rate lacks the top bands, which a model takes for another sound
_INVERTED = -1 / 3  # a correlation between channels
_DROWNS = 4  # a channel that is this many times as loud as the others can't be cancelled by them


class Clips(Config):
    """What a model keeps of the audio files that it was trained on."""

    rate: int
    frames: int | None  # of a row; None if the files are kept whole, and each frame is a row

    @property
    def shape(self) -> tuple[int, int]:
        assert self.frames is not None
        return self.frames, BANDS


def survey_clips(paths: Sequence[Path], shape: tuple[int, ...] | None) -> Clips:
    """Look at every file, and choose their lowest rate and a length that holds nine in ten whole."""
    if shape and (shape[1:] != (BANDS,) or shape[0] > MOST_FRAMES):
        raise InputError(
            f"data.shape is {list(shape)}, but audio is read as [frames, {BANDS}], with {FRAMES_A_SECOND} frames a "
            f"second and at most {MOST_FRAMES:,}. Correct it, or remove it."
        )
    rate = RATES[-1]
    seconds = []
    for path in paths:
        sounds = decode(path)  # since a header may give a wrong length, or none
        rate = min(rate, *(sound.rate for sound in sounds))
        seconds.append(sum(sound.seconds for sound in sounds))
    needed = np.quantile(seconds, 0.9) * FRAMES_A_SECOND
    length = next((length for length in LENGTHS if length >= needed), LENGTHS[-1])
    return Clips(rate=max(rate, RATES[0]), frames=shape[0] if shape else length)


def as_frames(raw: Raw, clips: Clips, notes: Notes) -> Raw:
    """Clips that are sent to a model, as their files' bytes or those in base64. Other rows are left as they are."""
    sent = sent_clips(raw)
    if sent is None:
        return raw
    frames = [read_clip(Path(name), name, clips, notes, content) for name, content in sent.items()]
    return with_index_of(raw, np.stack(frames))


def sent_clips(raw: Raw) -> dict[str, bytes] | None:
    """A name and the bytes for each row, if the rows are files."""
    sent = one_per_row(raw)
    if sent is None or not len(sent) or not isinstance(sent[0], str | bytes):
        return None
    files = {}
    for number, clip in enumerate(sent, start=1):
        name = f"Clip {number}"
        if not isinstance(clip, str | bytes):
            raise InputError(f"{name} is not a file. Send the file's bytes in base64.")
        files[name] = file_bytes(clip, name)
    return files


def read_clip(path: Path, name: str, clips: Clips, notes: Notes, content: bytes | None = None) -> np.ndarray:
    """The frames of a file, or of the `content` that was sent in its place, cut or padded to the length of a row."""
    frames = whole_frames(path, content, name, clips.rate, notes)
    length, _ = clips.shape
    if len(frames) > length:
        notes.tally(f"Clips were cut to their loudest {length / FRAMES_A_SECOND:g} seconds", examples=[name])
    return with_length(frames, length)


def whole_frames(path: Path, content: bytes | None, name: str, rate: int, notes: Notes) -> np.ndarray:
    """All the log-mel frames of a file, or of the `content` that was sent in its place, once brought to that rate."""
    from scipy.signal import resample_poly  # other models are served without scipy

    parts = []
    sounds = decode(path, content)
    for sound in sounds:
        if not np.isfinite(sound.channels).all():
            raise damaged(path, "its samples can't be read as numbers")
        if rate > max(RATES[0], _MOST_UPSAMPLING * sound.rate):
            raise InputError(
                f"{name} has {sound.rate:,} samples a second, and the model listens at {rate:,}, so the higher pitches "
                "that it goes by are missing. Record at the model's rate or above, or train on such clips too."
            )
        samples = _mixed_down(sound.channels, name, notes)
        samples = samples - samples.mean()
        parts.append(samples if sound.rate == rate else resample_poly(samples, rate, sound.rate))
    if not any(np.ptp(sound.channels, axis=0).any() for sound in sounds):
        raise InputError(f"{name} is silent: every sample is the same. Remove it, or record it again.")
    if any(sound.channels.shape[1] > 1 for sound in sounds):
        notes.tally("Clips with several channels were mixed down to one", examples=[name])
    if any(sound.rate != rate for sound in sounds):
        notes.tally(f"Clips were resampled to {rate:,} Hz", examples=[name])
    return log_mel(np.concatenate(parts), rate)


def _mixed_down(channels: np.ndarray, name: str, notes: Notes) -> np.ndarray:
    """The mean of the channels, less any that is the inverse of those before it, and so would cancel their sound."""
    mix, *others = channels.T
    count = 1
    for channel in others:
        covariance = np.mean((mix - mix.mean()) * channel)
        is_inverted = covariance < _INVERTED * mix.std() * channel.std()
        if is_inverted and channel.std() < _DROWNS * mix.std():
            notes.tally("Channels that would cancel the others were left out", examples=[name])
        else:
            mix = mix + channel
            count += 1
    return mix / count
