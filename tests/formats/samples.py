"""One small model for each shape that a stored model can have. Each function may write into the working folder."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from PIL import Image
from sklearn.datasets import load_digits

from tests.support.normal import cloth, machine, parts, write_cloths
from tests.support.recordings import SEQUENCE, recordings
from tests.support.series import waves
from tests.support.texts import messages, text_encoder
from tests.support.tiny import customers

QUICK = {"units": 4, "epochs": 2}
RBMS = [{"kind": "rbm", **QUICK}] * 2
MIXED = [{"kind": kind, **QUICK} for kind in ("rbm", "autoencoder", "supervised", "sparse_coding")]
MULTISCALE = {"kind": "multiscale", "units": 2, "scales": 2, "linear": 1}
TRAINED = 70  # of the 80 rows that `times`, `readings` and `photos` make


@dataclass(frozen=True)
class Sample:
    """A spec's three parts, and the rows on which the model's answers are kept."""

    data: dict
    layers: list
    finetune: dict | None
    rows: pd.DataFrame | np.ndarray
    methods: tuple = ("embed", "score", "predict")
    options: dict = field(default_factory=dict)  # of `predict`
    half_spent: bool = False  # whether the first half of `rows` trained it, which tests its record of those labels
    evidence: bool = False  # whether to keep what the gate holds the next version to


def churn(finetune, layers=RBMS, target="churned", **more):
    data = {"train": customers(), "id": "id", "target": target, "test_fraction": 0.25}
    return Sample(data, layers, finetune, customers(20, start=1000), **more)


def digits(layers, finetune=None, **data):
    known = load_digits()
    data |= {"train": (known.images[:300] * 15).astype(np.uint8), "labels": known.target[:300]}
    rows = np.arange(3 * 64, dtype=np.uint8).reshape(3, 8, 8)
    return Sample(data, layers, finetune, rows, ("embed", "score", "predict") if finetune else ("embed", "score"))


def convolutional():
    layers = [
        {"kind": "kmeans", "patch": 3, "pool": 2, **QUICK},
        {"kind": "contrastive", "patch": 2, **QUICK},
        {"kind": "kmeans", **QUICK},
    ]
    finetune = {"kind": "backprop", "epochs": 2, "frozen": False}
    return digits(layers, finetune, shape=[8, 8, 1], disturbances={"flip": True, "shift": 0.1})


def convolutional_dbn():
    layers = [{"kind": "rbm", "patch": 3, "pool": 4, "pooling": "probabilistic", **QUICK}, *RBMS]
    return digits(layers, {"kind": "up_down", "epochs": 2}, shape=[8, 8, 1])


def half_spent(data, all_rows):
    rows = all_rows[TRAINED - 10 : TRAINED + 10]
    return Sample(data | {"test_fraction": 0}, RBMS[:1], {"kind": "knn"}, rows, half_spent=True)


def times():
    """A table with times of day and durations, whose labels hold a class named NA."""
    minutes = np.arange(80) * 17
    table = pd.DataFrame(
        {
            "id": [f"row {number}" for number in range(80)],
            "at": [f"{minute // 60:02}:{minute % 60:02}" for minute in minutes],
            "took": pd.to_timedelta(minutes**2, "s"),
            "region": np.resize(["EU", "NA", "US"], 80),
        }
    )
    return half_spent({"train": table[:TRAINED], "id": "id", "target": "region", "keep_labels": ["NA"]}, table)


def readings():
    """An array with a wild value, a gap, and a number that stands for one."""
    values = np.random.default_rng(0).normal(size=(80, 3))
    values[TRAINED - 1, 0] = -9999
    values[TRAINED - 2, 1] = np.nan
    values[TRAINED - 3, 2] = 999
    return half_spent({"train": values[:TRAINED], "labels": np.arange(TRAINED) % 2, "missing": [999]}, values)


def place_in_classes(folder, number, suffix):
    path = Path(folder, "odd" if number % 2 else "even", f"{number}{suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def photos():
    """Files of 12-bit images. The last is dark, and only the stored range keeps it so."""
    pixels = np.random.default_rng(0).integers(0, 4096, (80, 6, 6), np.uint16)
    pixels[-1] //= 32
    for number, picture in enumerate(pixels[:TRAINED]):
        Image.fromarray(picture).save(place_in_classes("pictures", number, ".png"))
    return half_spent({"train": "pictures"}, pixels)


def signal(data, rows):
    layers = [{"kind": "contrastive", "units": 4, "patch": 3, "pool": 7, "epochs": 1}]
    return Sample(data | {"folds": 0}, layers, {"kind": "backprop", "frozen": True}, rows, ("predict",))


def sensors():
    data = {"train": recordings(4, 40), "target": "activity", "group": "person", "sequence": SEQUENCE}
    return signal(data, recordings(2, 30, seed=1)[:40])


def audio():
    """Clips, of which the last has another sample rate."""
    for number in range(6):
        path = place_in_classes("clips", number, ".wav")
        soundfile.write(path, 0.5 * np.sin(np.arange(1000) * (number + 1) / 5), 11_025 if number == 5 else 8000)
    return signal({"train": "clips"}, pd.DataFrame({"clip": [path.read_bytes()]}))


def texts(first_layer):
    data = {"train": messages(40).drop(columns="topic"), "target": "urgent", "types": {"text": "text"}, "folds": 0}
    rows = messages(5, start=40)[["text", "amount"]]
    return Sample(data, [first_layer], {"kind": "self_training"}, rows, ("predict",))


def tags(layers):
    table = messages(40)
    table["tags"] = table["topic"] + np.resize(["", "|again", ""], 40)
    data = {"train": table[["text", "tags"]], "target": "tags", "task": "multilabel", "types": {"text": "text"}}
    return Sample(data | {"folds": 0}, layers, {"kind": "linear"}, messages(5, start=40)[["text"]], ("predict",))


def series(as_table):
    """Series of several lengths."""
    values, classes = waves(40, 20)
    values[::5, 15:] = np.nan
    layers = [MULTISCALE]
    data = {"shape": [20, 1], "folds": 0, "test_fraction": 0}
    if as_table:
        rows = pd.DataFrame(values[:, :, 0]).add_prefix("t")
        data |= {"train": rows[:30].assign(pitch=classes[:30]), "target": "pitch"}
        return Sample(data, layers, {"kind": "self_training"}, rows[30:])
    np.save("series.npy", values[:30])
    np.save("pitches.npy", classes[:30])
    return Sample(
        data | {"train": "series.npy", "labels": "pitches.npy"}, layers, {"kind": "self_training"}, values[30:]
    )


def whole_recordings():
    values, classes = waves(20, 20)
    table = pd.DataFrame({"unit": np.repeat(range(20), 20), "value": values.ravel(), "pitch": classes.repeat(20)})
    sequence = {"by": "unit", "window": 20, "whole": True}
    data = {"train": table[:320], "target": "pitch", "sequence": sequence, "folds": 0, "test_fraction": 0}
    return Sample(data, [MULTISCALE], {"kind": "self_training"}, table[325:].drop(columns="pitch"), ("predict",))


def alarms(data, layers, rows):
    return Sample(data | {"task": "anomaly", "test_fraction": 0}, layers, None, rows, ("score",))


def photo_alarms():
    write_cloths("cloths", range(12), size=(16, 20))
    layers = [{"kind": "kmeans", "patch": 5, "pool": 3, **QUICK}]
    return alarms({"train": "cloths"}, layers, np.stack([cloth(20, (16, 20)), cloth(21, (16, 20), hole=(8, 8))]))


def with_evidence(sample):
    return replace(sample, data=sample.data | {"folds": 2}, methods=("predict",), half_spent=False, evidence=True)


DBM = {"kind": "dbm", "epochs": 2, "predictor": {"epochs": 2}}
EVERY_OPTION = {"threshold": 0.3, "coverage": 0.9, "explain": 2}
SAMPLES = {
    "backprop": partial(churn, {"kind": "backprop", "epochs": 2}, MIXED),
    "regression": partial(churn, {"kind": "linear", "epochs": 2}, target="spend"),
    "knn": partial(churn, {"kind": "knn"}),
    "dbm": partial(churn, DBM),
    "dbm-features": partial(churn, DBM | {"predictor": {"epochs": 2, "posterior": False}}),
    "semi_supervised": partial(churn, {"kind": "semi_supervised", "epochs": 2}),
    "two-smoothers": partial(churn, {"kind": "semi_supervised", "epochs": 2}, RBMS[:1], methods=("predict",)),
    "autoencoder": partial(churn, {"kind": "autoencoder", "epochs": 2}, methods=("embed", "score")),
    "up_down": partial(churn, {"kind": "up_down", "epochs": 2}),
    "calibrated": partial(churn, {"kind": "linear", "epochs": 5}, [], methods=("predict",), options=EVERY_OPTION),
    "images": partial(digits, RBMS),
    "convolutional": convolutional,
    "convolutional-dbn": convolutional_dbn,
    "times": times,
    "readings": readings,
    "photos": photos,
    "sensors": sensors,
    "audio": audio,
    "series": partial(series, as_table=False),
    "wide-series": partial(series, as_table=True),
    "whole-recordings": whole_recordings,
    "ngrams": partial(texts, {"kind": "ngrams", "units": 4}),
    "hub": lambda: texts({"kind": "hub", "model": text_encoder(Path("encoder"))}),
    "table-alarms": lambda: alarms({"train": parts(40)}, RBMS[:1], parts(5, seed=1)),
    "photo-alarms": photo_alarms,
    "recording-alarms": lambda: alarms(
        {"train": machine(200).drop(columns="time"), "sequence": {"window": 16}},
        [],
        machine(30, 1).drop(columns="time"),
    ),
    "tags": lambda: tags([{"kind": "ngrams", "units": 4}]),
    "hub-words": lambda: tags([{"kind": "hub", "model": text_encoder(Path("wordy")), "words": 4}]),
    "table-evidence": lambda: with_evidence(churn({"kind": "knn"}, [])),
    "array-evidence": lambda: with_evidence(readings()),
}
