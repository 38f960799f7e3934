"""A short spec that suits some data, for `greedy init`."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from .datasets import harm
from .errors import InputError
from .features.layout import Layout
from .learners.autoencoder import GENTLE_START
from .readers.files import data_files
from .readers.labels.class_folders import folder_for_testing
from .readers.notes import Notes
from .readers.tables.cells import BadCell
from .spec import MAX_NAME, parse_spec
from .survey import Survey, is_long_sequence, picture_of, survey_of, usual_disturbances

SCARCE = 1_000  # labels: with fewer, and most rows unlabelled, a test score costs more than it tells
MOST_REMEDIES = 5
MANY_FRAMES = 20_000  # labelled; with more, a head on thousands of features is slow, and a network has enough
WIDE_CONTEXT = 17  # frames; it takes many labels to gain from so much context
LONG_AUDIO = 100_000  # frames; sparse codes need well-placed centroids, and so dozens of frames for each
GUESSES = 20_000  # twice as many would gain little, and take twice the time and memory
SEQUENCE_UNITS = (64, 64, 128)
TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PHOTO_ENCODER = "facebook/dinov2-small"
HUB_HINT = "# `greedy init --hub` starts from a published encoder instead, which is a download, and often better."


def suggest(
    paths: Sequence[Path],
    location: str,
    target: str | None = None,
    *,
    labels: tuple[Sequence[Path], str] | None = None,
    settings: dict[str, Any] | None = None,
    hub: bool = False,
) -> str:
    """Write a spec in YAML for the data at `location`, whose files are `paths`. `settings` are more keys of `data`.

    With `hub`, the spec starts from a published encoder. Nothing is downloaded until it runs.
    """
    data = {"train": location, "target": target, "labels": labels and labels[1], **(settings or {})}
    data = {key: value for key, value in data.items() if value is not None}
    reasons: dict[str, str] = {}
    if "test" not in data and (split := _split_by_folders(paths, location)):
        data |= split
        reasons["test"] = "held out for the score, and never trained on"
    while True:
        spec = parse_spec({"name": "init", "data": data, "layers": [{"kind": "rbm", "units": 1}]}).data
        try:
            survey = survey_of(paths, labels[0] if labels else None, spec)
            break
        except BadCell as fault:
            if not fault.remedy or len(spec.missing) >= MOST_REMEDIES:
                raise
            data |= fault.remedy
            reasons |= {"missing": "found among numbers; check that they mean a gap", "decimal": "as in 3,14"}

    ids = survey.ids
    if ids and "id" not in data:
        data["id"], *ids = ids
        reasons["id"] = "differs in every row, so it is no feature; predictions carry it"
    if ids:
        data["types"] = spec.types | dict.fromkeys(ids, "ignore")
        reasons["types"] = "ignored columns look like ids"
    if survey.group:
        data["group"] = survey.group
        reasons["group"] = "its rows are alike and share a label, so they stay on one side of every split"
    if survey.texts:
        data["types"] = data.get("types", {}) | dict.fromkeys(survey.texts, "text")
        reasons.setdefault("types", "text is read for its meaning; give a column the type ignore to leave it out")
    if survey.target:
        data["task"] = survey.target.task
        if survey.target.classes:
            reasons["task"] = f"{len(survey.target.classes):,} classes"
    picture = picture_of(survey)
    if picture and survey.shape:
        data.setdefault("shape", picture)
        reasons["shape"] = "height, width, channels"
    if survey.layout.centred and survey.layout.shape:
        window = WIDE_CONTEXT if survey.labelled >= MANY_FRAMES else survey.layout.shape[0]
        data["sequence"] = {"window": window, "smooth": 3, **data.get("sequence", {})}
        reasons["sequence"] = "each 10 ms frame gets a prediction, from this many frames around it"
    elif survey.layout.spectrum:
        data.setdefault("shape", survey.layout.shape)
        reasons["shape"] = "frames of 10 ms, and bands of pitch; longer clips are cut to their loudest part"
    if (picture and not hub) or (is_long_sequence(survey) and not survey.layout.spectrum):
        data.setdefault("disturbances", _disturbances(survey))
        reasons["disturbances"] = "changes that keep a label: remove any that don't"
        if survey.harmful:
            reasons["disturbances"] += f". The labels rule out {', '.join(survey.harmful)}"
    mostly_unlabelled = survey.labelled <= survey.rows / 2
    predicts = bool(survey.target or spec.target or spec.labels)  # even if no label has come yet
    scarce = mostly_unlabelled and (survey.stretches or survey.labelled) < SCARCE
    if predicts and scarce and not {"test", "test_fraction"} & set(data):
        data["test_fraction"] = 0
        few = f"{survey.stretches} labelled stretches" if survey.stretches else f"{survey.labelled} labels"
        reasons["test_fraction"] = f"{few} are too few for a test set; runs are cross-validated"

    embeds = hub or bool(survey.layout.texts)
    in_stretches = f", in {survey.stretches:,} stretches" if survey.stretches else ""
    lines = [
        f"# {survey.rows:,} rows, {survey.labelled:,} of them labelled{in_stretches}; {survey.layout.in_words}.",
        *(f"# {_one_line(note)}" for note in survey.notes),
        f"name: {_yaml(_name(location))}",
        "data:",
        *(
            f"  {key}: {_yaml(value)}" + (f"  # {reasons[key]}" if key in reasons else "")
            for key, value in data.items()
        ),
        *(_embedding(survey, predicts, hub) if embeds else _layers(survey, mostly_unlabelled)),
        _finetune(survey, predicts, mostly_unlabelled, embeds),
        *([HUB_HINT] if not hub and (picture or survey.layout.texts) else []),
    ]
    return "\n".join(lines) + "\n"


def _split_by_folders(paths: Sequence[Path], location: str) -> dict[str, str]:
    """`train` and `test` for a folder of photos or clips that has subfolders such as train, val and test."""
    held = folder_for_testing(data_files(paths, Notes()))
    if held is None or [held.parent] != [path.absolute() for path in paths]:
        return {}
    others = [path.name for path in held.parent.iterdir() if path != held and not path.name.startswith(".")]
    place = location.rstrip("/")
    return {"train": f"{place}/{others[0]}" if len(others) == 1 else location, "test": f"{place}/{held.name}"}


def _sequence_layers(layout: Layout) -> list[str]:
    """Three layers. The first pools any window to about 40 steps, and the last pools it to one."""
    assert layout.shape is not None
    steps = layout.shape[0]
    lines = ["layers:  # convolutional: each learns what two disturbed views of a window have in common"]
    for number, units in enumerate(SEQUENCE_UNITS, start=1):
        patch = min(7 if number == 1 else 5, max(2, steps // 4))
        positions = steps - patch + 1
        pool = {1: max(1, round(positions / 40)), 2: 2, 3: positions}[number]
        lines.append(f"  - {{kind: contrastive, units: {units}, patch: {patch}, pool: {pool}}}")
        steps = int(positions / pool + 0.5)
    return lines


def _audio_layers(layout: Layout) -> list[str]:
    """Two layers. The second pools a clip to its beginning, middle and end."""
    assert layout.shape is not None
    steps = int((layout.shape[0] - 5) / 3 + 0.5)
    return [
        "layers:  # convolutional: short sounds, then runs of them",
        "  - {kind: kmeans, units: 128, patch: 6, pool: 3}",
        f"  - {{kind: kmeans, units: 1024, patch: 4, pool: {max(1, round((steps - 3) / 3))}}}",
    ]


def _frame_layers(survey: Survey) -> list[str]:
    """Dense layers: pooling would lose which frame is the middle one."""
    if survey.labelled < MANY_FRAMES:
        sparse = ", threshold: 2.2" if survey.rows >= LONG_AUDIO else ""
        return ["layers:  # the common sounds of that length", f"  - {{kind: kmeans, units: 4096{sparse}}}"]
    return ["layers:  # each learns to restore masked values", *["  - {kind: autoencoder, units: 512}"] * 3]


def _disturbances(survey: Survey) -> dict[str, Any]:
    kept = harm.without(usual_disturbances(survey.layout), survey.harmful).model_dump(exclude_defaults=True)
    return kept if survey.layout.is_sequence else {"flip": False, **kept}


def _convolutional_layers(picture: tuple[int, int, int], rows: int) -> list[str]:
    """Two layers, which pool any picture to about 9 and then 3 positions a side."""
    side = math.isqrt(picture[0] * picture[1])
    shortest = min(picture[:2])
    patch = min(max(5, side // 8), shortest // 3, 16)
    pool = min(max(2, round((side - patch + 1) / 9)), (shortest - patch + 1) // 4)
    units = 3072 if rows >= 1_000 else 1024
    return [
        "layers:  # convolutional: edges and colours, then parts of objects",
        f"  - {{kind: kmeans, units: 96, patch: {patch}, pool: {pool}}}",
        f"  - {{kind: kmeans, units: {units}, patch: 2, pool: 3}}",
    ]


def _embedding(survey: Survey, predicts: bool, hub: bool) -> list[str]:
    layout = survey.layout
    if not hub:
        first = "{kind: ngrams, units: 512}  # the main directions of weighted character n-grams"
    elif layout.texts:
        first = f"{{kind: hub, model: {TEXT_ENCODER}}}  # for English; name another model for other languages"
    elif layout.image:
        first = f"{{kind: hub, model: {PHOTO_ENCODER}}}"
    else:
        raise InputError(
            "--hub starts from an encoder of text or photos, and this data has neither.\n"
            "Leave it out, or name a text column with --set data.types.COLUMN=text."
        )
    above = [] if predicts else ["  - {kind: autoencoder, units: 256, noise: masking}  # learns what is usual here"]
    return ["layers:", f"  - {first}", *above]


def _layers(survey: Survey, mostly_unlabelled: bool) -> list[str]:
    layout = survey.layout
    picture = picture_of(survey)
    if picture:
        return _convolutional_layers(picture, survey.rows)
    if layout.centred:
        return _frame_layers(survey)
    if is_long_sequence(survey):
        return _audio_layers(layout) if layout.spectrum else _sequence_layers(layout)
    units = _dense_units(survey.rows, layout.width)
    if layout.image and survey.target and mostly_unlabelled:
        layer = "  - {{kind: autoencoder, units: {}, activation: relu, noise_level: 0.5}}"
        return ["layers:  # each learns to restore masked values", layer.format(units), layer.format(units // 2)]
    if layout.image and layout.bernoulli and layout.image[2] == 1:
        return [
            "layers:  # a deep belief network, which can also draw samples",
            *[f"  - {{kind: rbm, units: {units}}}"] * 2,
        ]
    if layout.sources or not (layout.image or layout.bernoulli):
        return _table_layers(layout, units)
    return ["layers:  # each learns to restore masked values", *[f"  - {{kind: autoencoder, units: {units}}}"] * 2]


def _dense_units(rows: int, width: int) -> int:
    if rows < 1_000:
        return 128
    return 256 if rows < 10_000 or width < 200 else 512


def _table_layers(layout: Layout, units: int) -> list[str]:
    first = {"kind": "autoencoder", "units": units, "noise": "swap"}
    second: dict[str, object] = {"kind": "autoencoder", "units": units}
    reason = ""
    if layout.bernoulli != layout.width:  # the layers are rectified
        second |= GENTLE_START
        reason = "  # a gentle start keeps its units alive"
    return [
        "layers:  # the first learns to restore values that were swapped with other rows', and the second masked ones",
        f"  - {_yaml(first)}",
        f"  - {_yaml(second)}{reason}",
    ]


def _finetune(survey: Survey, predicts: bool, mostly_unlabelled: bool, embeds: bool) -> str:
    if not predicts:
        return "# To predict, name the labels in data.target or data.labels, and add: finetune: {kind: backprop}"
    if survey.layout.centred and survey.labelled >= MANY_FRAMES:
        return "finetune: {kind: backprop}"
    if survey.layout.spectrum:
        return f"finetune: {{kind: linear, guesses: {GUESSES}}}  # a head that also learns from unlabelled audio"
    if embeds or is_long_sequence(survey):
        return "finetune: {kind: self_training}  # a linear head, which also learns from any rows that have no label"
    if picture_of(survey):
        reason = "a head learns from its guesses at unlabelled rows; layers are tuned if that does better"
        return f"finetune: {{kind: backprop, guesses: {GUESSES}}}  # {reason}"
    if mostly_unlabelled:
        return "finetune: {kind: semi_supervised}  # keeps learning from the rows that have no label"
    return "finetune: {kind: backprop}"


def _name(location: str) -> str:
    parts = [part.partition(".")[0] for part in PurePosixPath(location.partition("?")[0]).parts]
    names = [re.sub(r"[\W_]+", "-", part).strip("-") for part in parts]
    return next((name[:MAX_NAME] for name in reversed(names) if name), "model")


def _yaml(value: object) -> str:
    """Write a value on one line, quoted wherever YAML would read text as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"([^\W\d]|/)[\w./-]*", value) and yaml.safe_load(value) == value:
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _one_line(note: str) -> str:
    return "".join(character if character.isprintable() else " " for character in note)
