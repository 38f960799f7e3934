import gzip
import struct

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from scipy import sparse

from greedy_core.datasets.read import read_rows
from greedy_core.errors import InputError
from greedy_core.readers import limits, raw
from greedy_core.readers.array_files import read_npy
from tests.support.tables import prepared

PIXELS = np.random.default_rng(0).integers(0, 256, (100, 8, 8), np.uint8)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture(autouse=True)
def _many_chunks(monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_CELLS", 2000)


def test_every_form_of_the_same_images_gives_the_same_features(tmp_path):
    (tmp_path / "images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS)))
    fractions = PIXELS / np.float32(255)
    forms = [
        "images-idx3-ubyte.gz",
        PIXELS,
        PIXELS.reshape(100, 64),
        np.asfortranarray(PIXELS),
        fractions.astype(">f8"),
    ]
    for form in forms:
        data = prepared(tmp_path, train=form, test_fraction=0)
        assert np.array_equal(data.train.head(100), fractions.reshape(100, 64))
        assert (data.train.layout.bernoulli, data.train.layout.image) == (64, (8, 8, 1))
        for rows in PIXELS, fractions:
            np.testing.assert_allclose(data.preprocessor.transform(rows), fractions.reshape(100, 64), atol=1e-6)


def test_real_values_are_standardised_and_keep_every_column(tmp_path):
    values = np.random.default_rng(0).normal(1e6, [1, 50, 0], (1500, 3))
    values[3, 0] = np.nan
    data = prepared(tmp_path, train=values, test_fraction=0)
    expected = np.nan_to_num((values - np.nanmean(values, 0)) / np.maximum(np.nanstd(values, 0), 1e-9))
    np.testing.assert_allclose(data.train.head(1500), expected, atol=1e-5)
    assert data.train.layout.gaussian == 3
    assert data.train.layout.span == (np.nanmin(values), np.nanmax(values))
    np.testing.assert_allclose(data.preprocessor.inverse(expected[:3]), values[:3], rtol=1e-6)


def test_a_sparse_matrix_is_split_and_read_as_the_dense_one(tmp_path):
    ones = (PIXELS.reshape(100, 64) > 200).astype(np.uint8)
    sparse.save_npz(tmp_path / "ones.npz", sparse.csc_matrix(ones))
    packed, dense = prepared(tmp_path, train="ones.npz"), prepared(tmp_path, train=ones)
    assert (packed.digest, packed.test_digest) == (dense.digest, dense.test_digest)
    assert dense.train.head(100).max() == 1
    assert np.array_equal(
        packed.preprocessor.transform(packed.sample().raw), dense.preprocessor.transform(dense.sample().raw)
    )


def test_bad_arrays_name_their_cause(tmp_path):
    (tmp_path / "short.idx").write_bytes(idx(PIXELS)[:-1])
    (tmp_path / "short.gz").write_bytes(gzip.compress(idx(PIXELS))[:-20])
    (tmp_path / "twice.idx").write_bytes(idx(PIXELS) * 2)
    (tmp_path / "text.npy").write_text("1,2,3")
    (tmp_path / "huge.idx").write_bytes(struct.pack(">HBB2I", 0, 8, 2, 2**31, limits.FEATURES + 1))
    for settings, message in [
        ({"train": "short.idx"}, "short.idx is truncated"),
        ({"train": "short.gz"}, "short.gz is truncated"),
        ({"train": "text.npy"}, "text.npy is truncated or damaged"),
        ({"train": "twice.idx"}, "goes on after the last of its 100 rows"),
        ({"train": "huge.idx"}, "1 to 200,000"),
        ({"train": "absent.npy"}, "no such file"),
        ({"train": np.array([[{}]])}, "holds object values"),
        ({"train": PIXELS[:0]}, "no rows"),
        ({"train": PIXELS, "labels": np.arange(99) % 2}, "99 labels, but train.npy has 100 rows"),
        ({"train": PIXELS, "labels": np.arange(101) % 2}, "101 labels"),
        ({"train": PIXELS, "target": "y"}, "not a table"),
        ({"train": PIXELS, "test": PIXELS[:, :4]}, "32 values, but the model was trained on 64"),
    ]:
        with pytest.raises(InputError, match=message):
            prepared(tmp_path, **settings)


def save_images(folder, names):
    for name, pixels in zip(names, PIXELS, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


def test_subfolders_name_the_classes_of_images(tmp_path):
    names = ["cat/a.png", "cat/b.PNG", "dog/a.png", "dog/deep/b.png", "loose.png", "unlabelled/a.png"]
    save_images(folder := tmp_path / "images", names)
    (folder / "cat" / ".DS_Store").touch()
    Image.fromarray(PIXELS[2]).convert("RGBA").save(folder / "dog/a.png")
    Image.fromarray(PIXELS[3].astype(np.uint16) * 257).save(folder / "dog/deep/b.png")
    data = prepared(tmp_path, train="images")
    assert data.target.classes == ("cat", "dog")
    np.testing.assert_array_equal(data.labels.values, [0, 0, 1, 1, np.nan, np.nan])
    np.testing.assert_allclose(data.train.head(6), PIXELS[:6].reshape(6, 64) / 255, atol=1e-6)
    [(rows, _)] = read_rows([folder], data.preprocessor)
    assert data.preprocessor.ids(rows).tolist() == names


def test_images_are_brought_to_one_size_within_the_limit(tmp_path, monkeypatch):
    save_images(folder := tmp_path / "images", ["a.png", "b.png"])
    Image.new("RGB", (30, 20), "red").save(folder / "c.png")
    data = prepared(tmp_path, train="images", image_size=(4, 6))
    assert data.train.layout.image == (4, 6, 3)
    assert data.train.head(3)[2, :3].tolist() == [1, 0, 0]
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 500)
    with pytest.raises(InputError, match=r"c\.png is over the limit"):
        prepared(tmp_path, train="images")
    (folder / "c.png").unlink()
    (folder / "a.png").write_bytes((folder / "a.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"a\.png is truncated"):
        prepared(tmp_path, train="images")


def test_an_array_may_be_compressed_with_zstd_if_it_is_stored_by_row(tmp_path):
    def rows_of(values):
        np.save(tmp_path / "a.npy", values)
        (tmp_path / "a.npy.zst").write_bytes(pa.compress((tmp_path / "a.npy").read_bytes(), "zstd", asbytes=True))
        return np.concatenate(list(read_npy(tmp_path / "a.npy.zst")))

    values = np.arange(12.0).reshape(4, 3)
    assert np.array_equal(rows_of(values), values)
    with pytest.raises(InputError, match="stored column by column"):
        rows_of(np.asfortranarray(values))
