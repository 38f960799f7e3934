"""A `hub` layer's codes and speed, beside those of each model's own library. It downloads both models.

python benchmarks/hub.py TEXTS.csv --column text [--texts 500] [--photos 16] [--rounds 3]

It needs the extras `hub` and `bench`. Each time is the best of the rounds, which alternate between the two.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from sklearn.datasets import load_sample_image
from torch import Tensor
from transformers import AutoImageProcessor, AutoModel

from greedy_core.datasets.prepare import prepare
from greedy_core.modalities.photos import Photos
from greedy_core.modalities.texts import Texts
from greedy_core.spec import parse_spec
from greedy_core.stack import pretrain

PHOTO_ENCODER = Photos.hub_encoder.value
TEXT_ENCODER = Texts.hub_encoder.value

Encoding = Callable[[], Tensor]


def by_greedy(model: str, train: Path, **data: object) -> Encoding:
    """Encode that file's rows as a run or a served model does, with no stored codes to draw on."""
    settings = {"train": str(train), "test_fraction": 0, **data}
    spec = parse_spec({"name": "hub", "data": settings, "layers": [{"kind": "hub", "model": model}]})
    rows = prepare(spec.data, train.with_suffix(""), seed=0).train
    stack = pretrain(spec.resolved_layers(rows.layout, rows.rows, 0), rows, seed=0)
    features = rows.head(rows.rows)
    return lambda: stack.encode(features)


def texts_by_library(texts: list[str]) -> Encoding:
    model = SentenceTransformer(TEXT_ENCODER, device="cpu")
    return lambda: model.encode(texts, convert_to_tensor=True)


def photos_by_library(photos: np.ndarray) -> Encoding:
    processor = AutoImageProcessor.from_pretrained(PHOTO_ENCODER, backend="pil")
    model = AutoModel.from_pretrained(PHOTO_ENCODER).eval()

    @torch.inference_mode()
    def encode() -> Tensor:
        inputs = processor([Image.fromarray(photo) for photo in photos], return_tensors="pt")
        return model(**inputs).pooler_output

    return encode


def sample_photos(count: int) -> np.ndarray:
    """Crops of a photo that scikit-learn ships."""
    photo = load_sample_image("china.jpg")
    corners = np.random.default_rng(0).integers(300, size=(count, 2))
    return np.stack([photo[top : top + 64, left : left + 64] for top, left in corners])


def measure(model: str, ours: Encoding, theirs: Encoding, rounds: int) -> None:
    seconds: dict[Encoding, list[float]] = {ours: [], theirs: []}
    codes = {}
    for encode in [ours, theirs] * rounds:
        began = time.perf_counter()
        codes[encode] = encode()
        seconds[encode].append(time.perf_counter() - began)
    difference = float((codes[ours] - codes[theirs]).abs().max())
    our_best = min(seconds[ours])
    their_best = min(seconds[theirs])
    print(f"| {model} | {difference:.1e} | {our_best:.2f} | {their_best:.2f} | {our_best / their_best:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--column", default="text")
    parser.add_argument("--texts", type=int, default=500)
    parser.add_argument("--photos", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    texts = pd.read_csv(options.table)[options.column].str.strip().drop_duplicates().head(options.texts)
    photos = sample_photos(options.photos)

    print("| model | largest difference | Greedy, s | its library, s | ratio |")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        texts.to_csv(folder / "texts.csv", index=False)
        ours = by_greedy(TEXT_ENCODER, folder / "texts.csv", types={options.column: "text"})
        measure(TEXT_ENCODER, ours, texts_by_library(texts.tolist()), options.rounds)
        np.save(folder / "photos.npy", photos)
        measure(
            PHOTO_ENCODER, by_greedy(PHOTO_ENCODER, folder / "photos.npy"), photos_by_library(photos), options.rounds
        )


if __name__ == "__main__":
    main()
