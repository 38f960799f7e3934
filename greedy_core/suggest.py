"""A short spec that suits some data, for `greedy init`."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import yaml

from .errors import InputError
from .modalities import modality_of
from .modalities.recipe import HEAD, Proposal, Recipe, Survey
from .readers.files import data_files
from .readers.labels.class_folders import folder_for_testing
from .readers.notes import Notes
from .readers.tables.cells import BadCell
from .spec import MAX_NAME, parse_spec
from .survey import survey_of

SCARCE = 1_000  # labels: with fewer, and most rows unlabelled, a test score costs more than it tells
MOST_REMEDIES = 5
WORDS = 768
ALARMS = "# After the run, `greedy score` gives each new row a score and an alarm."
NO_LABELS = "# To predict, give `init` a --target, or --labels with a folder that `to-label` will fill."
HUB_HINT = "# `greedy init --hub` starts from a published encoder instead, which is a download, and often better."


def suggest(
    paths: Sequence[Path],
    location: str,
    target: str | Sequence[str] | None = None,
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
        first_layers = [{"kind": "hub", "model": "any"}] if hub else []  # which decide how large photos are read
        spec = parse_spec({"name": "init", "data": data, "layers": first_layers}).data
        try:
            survey = survey_of(paths, labels[0] if labels else None, spec)
        except BadCell as fault:
            if not fault.remedy or len(spec.missing) >= MOST_REMEDIES:
                raise
            data |= fault.remedy
            reasons |= {"missing": "found among numbers; check that they mean a gap", "decimal": "as in 3,14"}
            continue
        if not survey.clock:
            break
        data["sequence"] = {"time": survey.clock}

    ids = survey.ids
    if ids and "id" not in data:
        data["id"], *ids = ids
        reasons["id"] = "differs in every row, so it is no feature; predictions carry it"
    if ids:
        data["types"] = spec.types | dict.fromkeys(ids, "ignore")
        reasons["types"] = "ignored columns look like ids"
    if survey.left_out:
        data["types"] = data.get("types", {}) | dict.fromkeys(survey.left_out, "ignore")
        reasons["types"] = "ignored columns are no steps of the series"
    if survey.group:
        data["group"] = survey.group
        reasons["group"] = "its rows are alike and share a label, so they stay on one side of every split"
    if survey.texts:
        data["types"] = data.get("types", {}) | dict.fromkeys(survey.texts, "text")
        reasons.setdefault("types", "text is read for its meaning; give a column the type ignore to leave it out")
    if survey.target:
        data["task"] = survey.target.task
        if survey.target.choices:
            reasons["task"] = f"{len(survey.target.choices):,} {'classes' if survey.target.classes else 'tags'}"
    modality = modality_of(survey.layout)
    recipe = _for_alarms(modality.recipe_for_alarms(survey)) if spec.raises_alarms else modality.recipe(survey)
    recipe = _from_hub(recipe, survey) if hub else recipe
    for key, proposal in recipe.data.items():
        is_merged = key == "sequence" and key in data
        data[key] = proposal.value | data[key] if is_merged else data.get(key, proposal.value)
        reasons[key] = proposal.reason
    # It predicts even if no label has come yet.
    predicts = bool(survey.target or spec.target or spec.labels) and not spec.raises_alarms
    if spec.raises_alarms and not {"test", "test_fraction"} & set(data):
        data["test_fraction"] = 0
        reasons["test_fraction"] = "alarms are set by cross-validation"
    scarce = survey.mostly_unlabelled and (survey.stretches or survey.labelled) < SCARCE
    if predicts and scarce and not {"test", "test_fraction"} & set(data):
        data["test_fraction"] = 0
        few = f"{survey.stretches} labelled stretches" if survey.stretches else f"{survey.labelled} labels"
        reasons["test_fraction"] = f"{few} are too few for a test set; runs are cross-validated"

    layers = recipe.layers.value
    ending = ALARMS if spec.raises_alarms else NO_LABELS
    in_stretches = f", in {survey.stretches:,} stretches" if survey.stretches else ""
    lines = [
        f"# {survey.rows:,} rows, {survey.labelled:,} of them labelled{in_stretches}; {survey.layout.in_words}.",
        *(f"# {_one_line(note)}" for note in survey.notes),
        f"name: {_yaml(_name(location))}",
        "data:",
        *(_commented(f"  {key}: {_yaml(value)}", reasons.get(key)) for key, value in data.items()),
        _commented("layers:" if layers else "layers: []", recipe.layers.reason),
        *(f"  - {_yaml(layer)}" for layer in layers),
        _commented(f"finetune: {_yaml(recipe.finetune.value)}", recipe.finetune.reason) if predicts else ending,
        *([HUB_HINT] if recipe.suits_hub else []),
    ]
    return "\n".join(lines) + "\n"


def written(spec: dict[str, Any], remarks: Sequence[str]) -> str:
    """A spec in the form in which `init` writes one. A root that is the working folder goes without saying."""
    lines = [f"# {_one_line(remark)}" for remark in remarks]
    for name, value in spec.items():
        if name == "data":
            kept = {key: item for key, item in value.items() if (key, item) != ("root", str(Path.cwd().resolve()))}
            lines += ["data:", *(f"  {key}: {_yaml(item)}" for key, item in kept.items())]
        elif name == "layers" and value:
            lines += ["layers:", *(f"  - {_yaml(layer)}" for layer in value)]
        else:
            lines.append(f"{name}: {_yaml(value)}")
    return "\n".join(lines) + "\n"


def _split_by_folders(paths: Sequence[Path], location: str) -> dict[str, str]:
    """`train` and `test` for a folder of photos or clips that has subfolders such as train, val and test."""
    held = folder_for_testing(data_files(paths, Notes()))
    if held is None or [held.parent] != [path.absolute() for path in paths]:
        return {}
    others = [path.name for path in held.parent.iterdir() if path != held and not path.name.startswith(".")]
    place = location.rstrip("/")
    return {"train": f"{place}/{others[0]}" if len(others) == 1 else location, "test": f"{place}/{held.name}"}


def _for_alarms(recipe: Recipe) -> Recipe:
    return replace(recipe, data=_without_disturbances(recipe))


def _without_disturbances(recipe: Recipe) -> dict[str, Proposal]:
    return {key: proposal for key, proposal in recipe.data.items() if key != "disturbances"}


def _from_hub(recipe: Recipe, survey: Survey) -> Recipe:
    encoder = modality_of(survey.layout).hub_encoder
    if encoder is None:
        raise InputError(
            "--hub starts from an encoder of text or photos, and this data has neither.\n"
            "Leave it out, or name a text column with --set data.types.COLUMN=text."
        )
    layer = {"kind": "hub", "model": encoder.value}
    if survey.layout.texts and survey.target and survey.target.has_cut_off:
        layer["words"] = WORDS  # a tag often rests on one word
    layers = Proposal([layer], encoder.reason)
    return Recipe(layers, HEAD, _without_disturbances(recipe))


def _commented(line: str, reason: str | None) -> str:
    return f"{line}  # {reason}" if reason else line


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
    if isinstance(value, float):
        return np.format_float_positional(value, trim="-")  # YAML reads 1e-05 as text
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _one_line(note: str) -> str:
    return "".join(character if character.isprintable() else " " for character in note)
