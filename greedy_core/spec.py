"""The spec: the one document that drives the command, the Python API and the deployments."""

import difflib
import re
import reprlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import ErrorDetails

from .config import Config
from .datasets.spec import DataSpec
from .disturbances.named import Disturbances
from .document import Document, apply_overrides, check_size, read_document
from .errors import InputError
from .features.layout import Layout
from .finetune import TunerSpec
from .learners import LayerSpec
from .learners.base import LayerSettings
from .learners.embedding import EmbeddingSettings
from .learners.hub import HubSettings
from .modalities import modality_of
from .readers import limits
from .stack import resolve

__all__ = ["Spec", "apply_overrides", "kinds", "load_spec", "parse_spec"]

MAX_LAYERS = 16
MAX_NAME = 64
MAX_FAULTS_SHOWN = 5
HUB_SIDE = 320  # pixels; encoders mostly take the middle 224 of a photo whose shorter side is 256
_LOCATIONS = ("train", "labels", "test", "test_labels")


class Spec(Config):
    """What to train, and on which data."""

    name: str = Field(coerce_numbers_to_str=True)
    seed: int = Field(0, ge=0, lt=2**32)
    data: DataSpec
    layers: tuple[LayerSpec, ...]
    finetune: TunerSpec | None = None
    warm_start: bool = False

    def resolved_layers(self, layout: Layout, rows: int, labelled: int) -> list[LayerSettings]:
        """Every layer's settings for such rows, with the defaults filled in. What doesn't suit them is refused."""
        self.check_disturbances(layout)
        return resolve(self.layers, self.finetune, layout, rows, labelled)

    def require_predictions(self, command: str) -> None:
        if self.data.raises_alarms:
            raise InputError(
                f"`{command}` ranks models by their predictions, and the task anomaly makes none.\n"
                "Run each spec, and try them on a few bad rows with `greedy evaluate`."
            )

    def check_disturbances(self, layout: Layout) -> None:
        for section in (self.data, *self.layers, self.finetune):
            if disturbances := getattr(section, "disturbances", None):
                if layout.texts or any(isinstance(layer, EmbeddingSettings) for layer in self.layers):
                    raise InputError("disturbances: texts and published encoders take none. Remove that key.")
                disturbances.check(layout)

    def shared_disturbances(self, layout: Layout) -> Disturbances | None:
        """The data's disturbances, or else the usual ones, if any layer or the fine-tuner would use them."""
        if not any(map(self._shares_disturbances, (*self.layers, self.finetune))):
            return None
        return self.data.disturbances or modality_of(layout).usual_disturbances(layout)

    def with_shared_disturbances(self, disturbances: Disturbances) -> "Spec":
        def changed(section: Any) -> Any:
            shares_them = self._shares_disturbances(section)
            return section.model_copy(update={"disturbances": disturbances}) if shares_them else section

        return self.model_copy(update={"layers": tuple(map(changed, self.layers)), "finetune": changed(self.finetune)})

    def _shares_disturbances(self, section: Any) -> bool:
        """Whether the section uses disturbances, and names none of its own."""
        if not hasattr(section, "disturbances"):
            return False
        if section.disturbances and "disturbances" in section.model_fields_set:
            return False
        is_layer = isinstance(section, LayerSettings)
        return is_layer or self.data.disturbances is not None or any(layer.convolutional for layer in self.layers)

    @model_validator(mode="after")
    def _suits_its_task(self) -> Self:
        if self.data.raises_alarms and self.finetune:
            raise ValueError("the task anomaly learns from no labels, so it takes no `finetune`. Remove that")
        return self

    @model_validator(mode="after")
    def _reads_photos_large_enough(self) -> Self:
        """Defects are a few pixels wide, and a published encoder has a size of its own."""
        starts_from_hub = any(isinstance(layer, HubSettings) for layer in self.layers)
        side = limits.IMAGE_SIDE if self.data.raises_alarms else HUB_SIDE if starts_from_hub else None
        if side and not (self.data.image_size or self.data.longest_side):
            self.__dict__["data"] = self.data.model_copy(update={"longest_side": side})
        return self

    @field_validator("name")
    @classmethod
    def _is_safe_everywhere(cls, name: str) -> str:
        # It becomes part of paths, of deployment names and of NAME/VERSION and NAME@ALIAS.
        if len(name) > MAX_NAME or not re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", name):
            example = re.sub(r"\W+", "-", name)[:MAX_NAME].strip("-") or "churn"
            raise ValueError(
                f"{reprlib.repr(name)} can't name a model. "
                f'Use up to {MAX_NAME} letters, digits, "-", "_" and inner dots, such as "{example}"'
            )
        return name

    @field_validator("layers", mode="before")
    @classmethod
    def _is_a_stack(cls, layers: object) -> object:
        if not isinstance(layers, list | tuple):
            raise ValueError("must be a list of layers, such as [{kind: rbm, units: 500}]")
        if len(layers) > MAX_LAYERS:
            raise ValueError(f"there are {len(layers):,}, and the limit is {MAX_LAYERS}. Use fewer")
        return layers

    @field_validator("layers")
    @classmethod
    def _layers_share_disturbances(cls, layers: tuple[Any, ...], info: ValidationInfo) -> tuple[Any, ...]:
        return tuple(_with_disturbances(layer, info.data.get("data")) for layer in layers)

    @field_validator("finetune")
    @classmethod
    def _finetune_shares_disturbances(cls, finetune: Any, info: ValidationInfo) -> Any:
        return finetune and _with_disturbances(finetune, info.data.get("data"))


def _with_disturbances(section: Any, data: DataSpec | None) -> Any:
    """Hand the data's disturbances to a section that can use them and has none, so that its key covers them."""
    takes_them = "disturbances" in type(section).model_fields and section.disturbances is None
    if not takes_them or data is None or data.disturbances is None:
        return section
    section = section.model_copy(update={"disturbances": data.disturbances})
    section.model_fields_set.discard("disturbances")  # the user didn't write them here, and a sweep may change them
    return section


def load_spec(path: str | Path, overrides: Sequence[str] = ()) -> Spec:
    """Read a spec file. A relative `data.root` starts at the file's folder, or, in an override, at the working one."""
    path = Path(path).expanduser()
    folder = path.absolute().parent
    document = _rooted(read_document(path), base=folder, default=folder)
    document = apply_overrides(document, overrides)
    document = _rooted(document, base=Path.cwd(), default=folder)
    return parse_spec(document)


def parse_spec(document: Document) -> Spec:
    """Validate a spec, with one message for all that is wrong with it."""
    check_size(document)
    try:
        return Spec.model_validate(document)
    except ValidationError as error:
        raise InputError(_explain(error.errors())) from None


def kinds(union: Any) -> dict[str, type[Config]]:
    """Map each kind in `LayerSpec` or `TunerSpec` to its settings class."""
    return {get_args(member.model_fields["kind"].annotation)[0]: member for member in _sections(union)}


def _with_model_folder(document: Document, base: Path) -> Document:
    """Where a `hub` layer's model is a folder under `base`, name it by its whole path."""
    match document.get("layers"):
        case [{"kind": "hub", "model": str(model)} as first, *others] if model and base.joinpath(model).is_dir():
            return {**document, "layers": [{**first, "model": str((base / model).resolve())}, *others]}
    return document


def _rooted(document: Document, base: Path, default: Path) -> Document:
    """Make `data.root` absolute. A relative one starts at `base`, and a missing one is `default`."""
    document = _with_model_folder(document, base)
    data = document.get("data")
    if not isinstance(data, dict):
        return document
    root = data.get("root")
    if root is None:
        root = str(default.resolve())
    elif isinstance(root, str | int) and "://" not in str(root):
        root = str((base / Path(str(root)).expanduser()).resolve())
    return {**document, "data": {**data, "root": root}}


def _sections(annotation: Any) -> list[type[Config]]:
    """List the settings classes that a type annotation allows, however deep in unions and tuples they are."""
    if isinstance(annotation, type) and issubclass(annotation, Config):
        return [annotation]
    return [section for argument in get_args(annotation) for section in _sections(argument)]


def _follow(location: Sequence[int | str]) -> tuple[str, list[type[Config]]]:
    """Write pydantic's location as the user would after `--set`, and list the classes that may stand there."""
    steps: list[int | str] = []
    sections: list[type[Config]] = [Spec]
    for step in location:
        if len(sections) > 1 and isinstance(step, str):  # not a key, but the kind that pydantic chose
            sections = [section for section in sections if step in kinds(section)]
            continue
        steps.append(step)
        if sections and isinstance(step, str):
            field = sections[0].model_fields.get(step)
            sections = _sections(field.annotation) if field else []
    return ".".join(map(str, steps)) or "The spec", sections


def _explain(faults: list[ErrorDetails]) -> str:
    # A misspelt key also leaves the real one missing, which is no second fault.
    misspelt = {fault["loc"][:-1] for fault in faults if fault["type"] == "extra_forbidden"}
    faults = [fault for fault in faults if fault["type"] != "missing" or fault["loc"][:-1] not in misspelt]
    lines = [_describe(fault) for fault in faults[:MAX_FAULTS_SHOWN]]
    if len(faults) > MAX_FAULTS_SHOWN:
        lines.append(f"And {len(faults) - MAX_FAULTS_SHOWN:,} more.")
    return "\n".join(lines)


def _describe(fault: ErrorDetails) -> str:
    place, sections = _follow(fault["loc"])
    given = fault["input"]
    match fault["type"]:
        case "extra_forbidden":
            *parent, key = fault["loc"]
            _, parent_sections = _follow(parent)
            return f"{place}: unknown key. {_nearest(key, parent_sections[0].model_fields, 'keys')}"
        case "missing":
            return f"{place} is missing. Add it to the spec."
        case "union_tag_invalid":
            advice = _nearest(given["kind"], _kinds_of(sections), "kinds")
            return f"{place}.kind: unknown kind {reprlib.repr(given['kind'])}. {advice}"
        case "union_tag_not_found":
            typos = difflib.get_close_matches("kind", [str(key) for key in given], n=1)
            found = f' (there is "{typos[0]}")' if typos else ""
            return f"{place}.kind is missing{found}. Set kind to one of: {', '.join(_kinds_of(sections))}."
        case "model_type" | "model_attributes_type":
            keys = "kind" if len(sections) > 1 else ", ".join(sections[0].model_fields)
            return f"{place}: {reprlib.repr(given)} must be a mapping, as in {{key: value}}, that sets {keys}."
        case "value_error":
            return f"{place}: {str(fault['ctx']['error']).rstrip('.')}."
        case "string_type" if isinstance(given, list) and place.removeprefix("data.") in _LOCATIONS:
            return f"{place} takes no list. Name the files' folder, or a glob that fits them all, such as week-*.csv."
        case "string_type" if isinstance(given, list | dict):
            return f"{place}: {reprlib.repr(given)} should be one name."
        case "string_type":
            return f"{place}: {reprlib.repr(given)} should be text. Put it in quotes."
        case "less_than_equal":
            return f"{place}: {reprlib.repr(given)} is over the limit. Use {fault['ctx']['le']:,} or less."
        case _:
            return f"{place}: {fault['msg'].replace('Input should', 'should', 1)}, not {reprlib.repr(given)}."


def _kinds_of(sections: Sequence[type[Config]]) -> list[str]:
    return [kind for section in sections for kind in kinds(section)]


def _nearest(word: object, valid: Iterable[str], noun: str) -> str:
    """Suggest the valid word that is most like this one, if any is, and list them all."""
    options = list(valid)
    close = difflib.get_close_matches(str(word)[:100].lower(), options, n=1, cutoff=0.5)
    guess = f'Did you mean "{close[0]}"? ' if close else ""
    return f"{guess}The {noun} here are: {', '.join(options)}."
