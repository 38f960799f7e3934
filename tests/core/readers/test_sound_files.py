"""An audio file is decoded whole, or refused with the true cause."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile

from greedy_core.errors import InputError
from greedy_core.readers.sound import sound_files
from greedy_core.readers.sound.clips import survey_clips
from greedy_core.readers.sound.sound_files import decode

RATE = 16_000
# Loud noise and then a quiet tone, so that a variable-rate file's first frames are its largest.
SAMPLES = np.r_[np.random.default_rng(0).normal(0, 0.2, RATE), 0.1 * np.sin(np.arange(2 * RATE) / 5)]
FORMATS = ["WAV", "FLAC", "OGG", "MP3"]
TAG_IN_FRONT = b"ID3\x04\x00\x00\x00\x00\x08\x00" + b"\xff\xf3\x48\xc4" * 256  # a picture may look like frames
TAG_BEHIND = b"TAG" + bytes(125)


def encoded(kind, samples=SAMPLES, rate=RATE, **options):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, format=kind, **options)
    return stream.getvalue()


def samples_of(content):
    [sound] = decode(Path("clip"), content)
    return sound.channels


def without_xing_header(content):
    return content[content.index(content[:2], content.index(b"LAME")) :]


def wav_of(bits):
    width = -(-bits // 8)
    form = struct.pack("<IHHIIHH", 16, 1, 1, RATE, RATE * width, width, bits)
    body = b"WAVEfmt " + form + b"data" + struct.pack("<I", 100 * width) + bytes(range(100)) * width
    return b"RIFF" + struct.pack("<I", len(body)) + body


def with_data_size(content, size):
    return content[:40] + struct.pack("<I", size) + content[44:]


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((kind, {}) for kind in FORMATS), ("FLAC", {"subtype": "PCM_24"}), ("WAV", {"endian": "BIG"}), ("NIST", {})],
)
@pytest.mark.parametrize("length", [400, len(SAMPLES)])
def test_a_plain_file_gives_the_samples_that_libsndfile_does(kind, options, length):
    content = encoded(kind, np.c_[SAMPLES, SAMPLES[::-1]][:length], **options)
    expected = soundfile.read(io.BytesIO(content))[0]
    np.testing.assert_allclose(samples_of(content), expected, atol=1e-5 if kind == "MP3" else 0)


@pytest.mark.parametrize("kind", FORMATS)
def test_files_that_were_joined_are_read_whole(kind):
    second = encoded(kind, np.c_[SAMPLES, SAMPLES], 22_050)
    sounds = decode(Path("clip"), encoded(kind) + encoded(kind) + second)
    assert (sounds[0].rate, sounds[-1].rate) == (RATE, 22_050)
    assert sum(sound.seconds for sound in sounds) == pytest.approx(6 + 3 * RATE / 22_050, abs=0.3 * (kind == "MP3"))


@pytest.mark.parametrize("kind", ["MP3", "FLAC"])
def test_tags_between_joined_files_are_no_sound(kind):
    alone = samples_of(encoded(kind))
    np.testing.assert_array_equal(samples_of(2 * (TAG_IN_FRONT + encoded(kind) + TAG_BEHIND)), np.r_[alone, alone])


def test_a_variable_rate_mp3_with_no_xing_header_is_read_and_measured_whole(tmp_path):
    (path := tmp_path / "clip.mp3").write_bytes(without_xing_header(encoded("MP3")))
    assert soundfile.info(path).duration < 2.5
    assert 3 <= decode(path)[0].seconds < 3.2
    assert survey_clips([path], None).frames == 384


def test_files_that_were_written_to_a_pipe_state_no_length():
    flac = encoded("FLAC")
    np.testing.assert_array_equal(samples_of(flac[:22] + bytes(20) + flac[42:]), samples_of(flac))
    wav = encoded("WAV")
    np.testing.assert_array_equal(samples_of(with_data_size(wav, 2**32 - 1)), samples_of(wav))


@pytest.mark.parametrize("rest", [bytes(3000), TAG_BEHIND, b"LIST" + struct.pack("<I", 504) + b"INFO" + b"x" * 500])
def test_what_follows_a_wav_files_samples_may_be_other_things(rest):
    assert len(samples_of(encoded("WAV") + rest)) == len(SAMPLES)


@pytest.mark.parametrize("size", [0, 8000])
def test_a_wav_whose_header_was_never_finished_is_refused(size):
    with pytest.raises(InputError, match="longer than its header says"):
        samples_of(with_data_size(encoded("WAV"), size))


@pytest.mark.parametrize("bits", [36, 48, 64])
def test_a_wav_of_wide_whole_numbers_is_refused_as_such(bits):
    with pytest.raises(InputError, match=f"has samples of {bits} bits"):
        samples_of(wav_of(bits))


@pytest.mark.parametrize("kind", [*FORMATS, "RF64"])
def test_a_file_that_was_cut_short_is_refused(kind):
    content = encoded(kind)
    with pytest.raises(InputError, match="truncated or damaged"):
        samples_of(content[: len(content) * 4 // 5])


@pytest.mark.parametrize("kind", ["FLAC", "OGG", "MP3"])
def test_a_file_with_a_hole_is_refused(kind):
    content = encoded(kind, np.tile(SAMPLES, 3))
    middle = len(content) // 2
    with pytest.raises(InputError, match="truncated or damaged"):
        samples_of(content[:middle] + bytes(2000) + content[middle + 2000 :])


def test_the_limit_on_length_counts_all_that_is_decoded(monkeypatch):
    monkeypatch.setattr(sound_files, "LONGEST_SECONDS", 5)
    with pytest.raises(InputError, match="is too long"):
        samples_of(2 * encoded("MP3"))


def test_a_playlist_does_not_open_the_files_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.mp3").write_bytes(encoded("MP3"))
    with pytest.raises(InputError, match="can't be decoded"):
        samples_of(b"ffconcat version 1.0\nfile other.mp3\n")
