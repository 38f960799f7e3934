"""Folders of audio clips."""

import base64

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

from greedy_core.disturbances.named import Disturbances
from greedy_core.errors import InputError
from greedy_core.randomness import Random
from greedy_core.readers.notes import Notes
from greedy_core.readers.sound.clips import whole_frames
from greedy_core.readers.sound.mel import SILENCE, log_mel, with_length
from tests.support.tables import features_of, prepared


def tone(pitch, rate=8000, seconds=0.3):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(int(rate * seconds)) / rate)


@pytest.fixture
def clips(tmp_path):
    for name, pitch in {"low": 300, "high": 2000}.items():
        (tmp_path / "clips" / name).mkdir(parents=True)
        for take in range(5):
            soundfile.write(tmp_path / "clips" / name / f"{take}.wav", tone(pitch + 20 * take), 8000)
    return tmp_path / "clips"


@pytest.mark.parametrize("band", [3, 20, 38])
def test_a_tone_is_loudest_in_the_band_of_its_pitch(band):
    centres = 700 * np.expm1(np.linspace(np.log1p(20 / 700), np.log1p(4000 / 700), 42))[1:-1]
    frames = log_mel(tone(centres[band]), 8000)
    assert frames.shape == (30, 40)
    assert (frames[2:-2].argmax(axis=1) == band).all()


def test_a_long_clip_keeps_its_loudest_part_and_a_short_one_is_centred():
    frames = np.full((50, 40), SILENCE, np.float32)
    frames[31:41] = -5
    assert (with_length(frames, 10) == -5).all()
    assert (with_length(frames[31:41], 14)[:, 0] == -5).tolist() == [False] * 2 + [True] * 10 + [False] * 2


@pytest.mark.parametrize(("suffix", "rate"), [("wav", 44_100), ("flac", 22_050), ("ogg", 16_000), ("mp3", 32_000)])
def test_format_rate_channels_and_level_hardly_change_a_clip(clips, suffix, rate):
    (clips / "low" / "0.txt").write_text("a transcript")
    data = prepared(clips.parent, train="clips")
    assert (data.target.classes, data.train.layout.shape) == (("high", "low"), (32, 40))

    path = clips.parent / f"other.{suffix}"
    soundfile.write(path, np.outer(tone(2040, rate), [0.2, 0.4]), rate)
    other = features_of(path, data.preprocessor)
    nearest = torch.cdist(torch.from_numpy(other), data.train.head(10)).argmin()
    assert nearest in ([1, 2, 3] if suffix == "mp3" else [2])  # compression blurs a difference of 20 Hz
    sent = pd.DataFrame({"clip": [base64.b64encode(path.read_bytes()).decode()]})
    for given in (sent, [path.read_bytes()]):
        np.testing.assert_array_equal(data.preprocessor.transform(data.preprocessor.rows(given)), other)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: soundfile.write(path, np.zeros(800), 8000), "low/0.wav is silent"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000), "0.wav is empty: it holds no samples"),
        (lambda path: path.write_bytes(b""), "0.wav is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:1000]), "0.wav is truncated or damaged"),
        (lambda path: path.write_bytes(b"no sound" * 50), "0.wav is truncated or damaged"),
    ],
)
def test_a_bad_clip_is_refused_by_name(clips, spoil, message):
    spoil(clips / "low" / "0.wav")
    with pytest.raises(InputError, match=message):
        prepared(clips.parent, train="clips")


@pytest.mark.parametrize("gain", [-1, -0.5, -2])
def test_an_inverted_channel_does_not_cancel_the_clip(clips, gain):
    preprocessor = prepared(clips.parent, train="clips").preprocessor
    mono = soundfile.read(clips / "low" / "0.wav")[0]
    hiss = np.random.default_rng(0).normal(0, 0.02, len(mono))
    soundfile.write(clips.parent / "stereo.wav", np.c_[mono, gain * mono + hiss], 8000, "FLOAT")
    heard = features_of(clips.parent / "stereo.wav", preprocessor)
    np.testing.assert_array_equal(heard, features_of(clips / "low" / "0.wav", preprocessor))


@pytest.mark.parametrize("first", [tone(900), 0 * tone(900), -0.01 * tone(300)], ids=["other", "dead", "crosstalk"])
def test_other_channels_are_averaged(first, tmp_path):
    soundfile.write(tmp_path / "stereo.wav", np.c_[first, tone(300)], 8000, "DOUBLE")
    frames = whole_frames(tmp_path / "stereo.wav", None, "stereo.wav", 8000, Notes())
    np.testing.assert_allclose(frames, log_mel(first + tone(300), 8000), atol=0.125)


def test_a_clip_that_lacks_the_top_bands_is_refused_unless_training_had_its_rate(clips):
    slow = clips.parent / "slow.wav"
    soundfile.write(slow, tone(300, 5000), 5000)
    with pytest.raises(InputError, match="has 5,000 samples a second, and the model listens at 8,000"):
        features_of(slow, prepared(clips.parent, train="clips").preprocessor)

    slow = slow.rename(clips / "low" / "slow.wav")
    assert prepared(clips.parent, train="clips").preprocessor.clips.rate == 5000
    soundfile.write(slow, tone(300, 2000), 2000)
    assert prepared(clips.parent, train="clips").preprocessor.clips.rate == 4000


def test_masks_blank_stripes_and_a_tilt_is_a_straight_line(clips):
    layout = prepared(clips.parent, train="clips").train.layout
    ones = torch.ones(50, layout.width)
    masked = Disturbances(mask=0.25).apply(ones, layout, Random()).reshape(50, 32, 40)
    steps = masked.amax(dim=2, keepdim=True)
    bands = masked.amax(dim=1, keepdim=True)
    assert torch.equal(masked, steps * bands)
    assert 24 <= steps.sum(dim=1).min() < 32
    assert 30 <= bands.sum(dim=2).min() < 40

    tilted = Disturbances(tilt=0.5).apply(ones, layout, Random()).reshape(50, 32, 40) - 1
    torch.testing.assert_close(tilted, tilted[:, :1, -1:] * torch.linspace(-1, 1, 40).expand(1, 32, 40))
    assert 0.4 < tilted.max() <= 0.5
