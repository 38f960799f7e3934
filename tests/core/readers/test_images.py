"""An image keeps its contrast and its way up, however it was saved."""

import base64
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from greedy_core.errors import InputError
from greedy_core.readers.reading import Reading
from greedy_core.readers.source import Source
from greedy_core.readers.tables.header import Expected
from tests.support.tables import features_of, prepared

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)
PIXELS[:, 0, :2] = 0, 255
DEPTHS = {
    "fractions.tif": PIXELS / np.float32(255),
    "floats.tif": PIXELS.astype(np.float32),
    "kelvin.tif": 280 + PIXELS / np.float32(10),
    "bytes in 16 bits.png": PIXELS.astype(np.uint16),
    "12 bits.tif": PIXELS.astype(np.uint16) * 16,
    "12 bits.pgm": PIXELS.astype(np.uint16) * 16,
    "16 bits.png": PIXELS.astype(np.uint16) * 257,
    "narrow.png": PIXELS.astype(np.uint16) + 30_000,
    "signed.tif": PIXELS.astype(np.int32) * 8 - 1_000,
}


def save_all(folder, arrays, suffix=".png", **options):
    folder.mkdir()
    for number, array in enumerate(arrays):
        Image.fromarray(array).save(folder / f"{number}{suffix}", **options)
    return folder


@pytest.mark.parametrize("name", DEPTHS)
def test_deep_pixels_keep_their_contrast(name, tmp_path):
    deep = save_all(tmp_path / "deep", DEPTHS[name], name[-4:])
    expected = PIXELS.reshape(6, 64) / 255
    data = prepared(tmp_path, train="deep")
    np.testing.assert_allclose(data.train.head(6), expected, atol=0.005)
    assert "as black" in data.notes[0]

    save_all(tmp_path / "bytes", PIXELS)
    np.testing.assert_allclose(features_of(deep, prepared(tmp_path, train="bytes").preprocessor), expected, atol=0.005)


def test_a_dark_picture_stays_dark_when_it_comes_alone(tmp_path):
    deep = PIXELS.astype(np.uint16) * 257
    deep[0] //= 16
    folder = save_all(tmp_path / "deep", deep)
    preprocessor = prepared(tmp_path, train="deep").preprocessor
    expected = (deep[:1].reshape(1, 64) >> 8) / 255
    np.testing.assert_allclose(features_of(folder / "0.png", preprocessor), expected, atol=1e-6)
    np.testing.assert_allclose(preprocessor.transform(preprocessor.rows(deep[:1].tolist())), expected, atol=1e-6)


def test_signed_bytes_keep_their_order(tmp_path):
    save_all(tmp_path / "signed", PIXELS ^ 128, ".tif", tiffinfo={339: 2})
    np.testing.assert_allclose(prepared(tmp_path, train="signed").train.head(6), PIXELS.reshape(6, 64) / 255, atol=1e-6)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_the_commonest_size_is_that_of_the_upright_photos(suffix, tmp_path):
    upright = np.zeros((200, 100), np.uint8)
    upright[:100] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # turn a quarter clockwise to view
    save_all(tmp_path / "photos", [np.rot90(upright).copy(), np.rot90(upright // 2).copy()], suffix, exif=exif)
    data = prepared(tmp_path, train="photos")
    assert data.train.layout.image == (64, 32, 1)
    picture = data.train.head(1).reshape(64, 32)
    assert picture[:28].min() > 0.95 and picture[36:].max() < 0.05


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(suffix, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    folder = save_all(tmp_path / "photos", PIXELS[:1], suffix, exif=exif, lossless=True)
    with (folder / f"0{suffix}").open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("L"))
    [pixels] = Source([folder], Reading(), Expected())
    np.testing.assert_array_equal(pixels[0], expected)


def test_a_tag_of_the_wrong_type_does_not_stop_a_jpeg_from_being_turned(tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    save_all(tmp_path / "photos", [PIXELS[:2].reshape(16, 8)], ".jpg", exif=exif)
    assert prepared(tmp_path, train="photos").train.layout.image == (8, 16, 1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".gif", ".tif", ".webp", ".bmp"])
def test_an_image_that_was_cut_short_is_refused(suffix, tmp_path):
    path = save_all(tmp_path / "photos", [np.tile(PIXELS[0], (8, 8))], suffix) / f"0{suffix}"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="truncated or damaged"):
        prepared(tmp_path, train="photos")


def test_a_white_drawing_on_nothing_is_not_lost(tmp_path):
    save_all(tmp_path / "icons", np.stack([np.full_like(PIXELS, 255), PIXELS], axis=-1))
    np.testing.assert_allclose(prepared(tmp_path, train="icons").train.head(6), PIXELS.reshape(6, 64) / 255, atol=1e-6)


def deep_colour_png(path, values):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in values)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b""))
    return path


def test_deep_colour_is_refused_where_its_top_bits_are_nearly_black(tmp_path):
    colours = np.stack(PIXELS[:3], axis=-1).astype(np.uint16)
    [pixels] = Source([deep_colour_png(tmp_path / "16.png", colours * 257)], Reading(), Expected())
    np.testing.assert_array_equal(pixels[0], colours)
    with pytest.raises(InputError, match=r"12\.png has colours of 16 bits"):
        list(Source([deep_colour_png(tmp_path / "12.png", colours * 16)], Reading(), Expected()))


def test_what_is_lost_of_an_image_is_named(tmp_path):
    save_all(tmp_path / "grey", PIXELS)
    (tmp_path / "odd").mkdir()
    first, second = map(Image.fromarray, PIXELS[:2])
    first.save(tmp_path / "odd/a.gif", save_all=True, append_images=[second])
    first.resize((9, 9)).save(tmp_path / "odd/b.png")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "odd/c.png")
    Image.new("LA", (8, 8)).save(tmp_path / "odd/d.png")
    notes = prepared(tmp_path, train="grey", test="odd").notes
    for note, word, name in zip(notes, ["frames", "resized", "made grey", "transparent"], "abcd", strict=False):
        assert word in note and f"1 ({name}." in note
    assert len(notes) >= 4


@pytest.mark.parametrize("suffix", [".png", ".bmp"])
def test_a_photo_in_any_form_is_read_as_its_file(suffix, tmp_path):
    random = np.random.default_rng(0)
    save_all(tmp_path / "small", random.integers(0, 256, (4, 8, 8, 3), np.uint8))
    preprocessor = prepared(tmp_path, train="small").preprocessor
    photos = [random.integers(0, 256, (side, 30, 3), np.uint8) for side in (20, 20, 25)]
    photos[0][0] = 0  # so that the BMP file ends in zeros
    paths = sorted(save_all(tmp_path / "large", photos, suffix).iterdir())
    expected = features_of(tmp_path / "large", preprocessor)
    files = [path.read_bytes() for path in paths]
    texts = [base64.encodebytes(file).decode() for file in files]
    forms = [
        files,
        np.array(files),
        np.array(texts),
        [f"data:image/png;base64,{text}" for text in texts],
        [{"b64": text} for text in texts],
        pd.DataFrame({"photo": files}),
        [Image.fromarray(photo) for photo in photos],
        [photo.tolist() for photo in photos],
        np.stack(photos[:2]) / 255,
        files[0],
    ]
    for form in forms:
        features = preprocessor.transform(preprocessor.rows(form))
        assert len(features) and np.array_equal(features, expected[: len(features)])
    for form, message in [
        (["photo.png"], "Photo 1 is text, but not base64"),
        ([files[0], b"hello?"], "Photo 2 is truncated or damaged"),
        (np.zeros((2, 3, 8, 8), np.uint8), r"\(3, 8, 8\)"),
    ]:
        with pytest.raises(InputError, match=message):
            preprocessor.transform(preprocessor.rows(form))


def test_a_model_of_plain_arrays_resizes_nothing(tmp_path):
    preprocessor = prepared(tmp_path, train=PIXELS).preprocessor
    with pytest.raises(InputError, match=r"\(8, 8\)"):
        preprocessor.transform(preprocessor.rows(np.zeros((2, 16, 16), np.uint8)))
