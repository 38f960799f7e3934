"""A whole model: preprocessing, the pretrained stack and any fine-tuning. It works on raw rows."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from .anomaly.detector import Detector
from .anomaly.events import events_in
from .answers.coverage import Calibration
from .answers.reasons import culprits, reasons
from .config import Config
from .datasets.dataset import CHUNK_ROWS
from .errors import InputError
from .features.one_row import features_of_row, without_features
from .features.preprocess import Preprocessor
from .features.scale import BEYOND
from .features.windows import Recorded
from .finetune import TunerSpec, restore
from .finetune.base import Tuned
from .learners import load_layer
from .moved import answer_to_old_paths
from .readers.notes import Notes
from .readers.raw import Raw, frame_of
from .stack import Stack
from .task import StoredTask
from .task.base import Task
from .training.device import choose_device

FORMAT = 1
DETECTOR = "detector.safetensors"
_OPTIONS = {"predict": ("threshold", "coverage", "explain"), "embed": (), "score": ("false_alarms", "explain")}
log = logging.getLogger("greedy")

answer_to_old_paths()  # a pickled model names this module before those of its parts


class _Description(Config):
    format: int
    layers: int
    preprocessor: Preprocessor
    target: StoredTask | None
    finetune: TunerSpec | None
    classes: int | None  # None if it doesn't predict


@dataclass(frozen=True, eq=False)
class Model:
    """`predict`, `embed` and `score` take a DataFrame, a list of dicts or an array, and keep a DataFrame's index.

    What they had to fill, clip or ignore is added to `notes`, or else logged as warnings.
    """

    preprocessor: Preprocessor
    stack: Stack
    tuned: Tuned | None = None
    target: Task | None = None
    calibration: Calibration | None = None
    detector: Detector | None = None

    @property
    def network(self) -> Tuned | Stack:
        return self.tuned or self.stack

    @property
    def predicts(self) -> bool:
        return self.tuned is not None and self.tuned.predicts

    @property
    def raises_alarms(self) -> bool:
        """Whether that is its task. Most other models can too."""
        return self.target is not None and self.target.raises_alarms

    @property
    def main_method(self) -> str:
        return "score" if self.raises_alarms else "predict" if self.predicts else "embed"

    def on_best_device(self) -> "Model":
        """The same model, for answering many rows. If its layers are heavy and there is a GPU, they run there."""
        if not self.stack.is_heavy:
            return self
        device = choose_device()
        detector = self.detector and replace(self.detector, viewer=replace(self.detector.viewer, device=device))
        return replace(self, stack=self.stack.on(device), tuned=self.tuned and self.tuned.on(device), detector=detector)

    def predict(
        self,
        raw: Any,
        *,
        threshold: float | None = None,
        coverage: float | None = None,
        explain: int | None = None,
        check_units: bool = True,
        notes: Notes | None = None,
    ) -> pd.DataFrame:
        """The id, `prediction` and one `p_<class>` column per class, in the rows' order.

        With `threshold`, the second of two classes is predicted from that probability up. `coverage` adds a set of
        classes, or an interval, that holds the truth for that share of rows. `explain` adds that many reasons.
        Rows in other units than training's are refused, unless the caller means to measure how the model errs there.
        """
        if self.raises_alarms:
            raise InputError("This model raises alarms, and predicts nothing. Use `score`.")
        if self.tuned is None or self.target is None or not self.predicts:
            raise InputError(
                "This model has not been fine-tuned on labels, so it can't predict. "
                "Label some rows, which `greedy to-label` can choose, and run a spec with a target and a `finetune`. "
                "`greedy embed` gives its features as it is."
            )
        given = raw
        raw, features = self._read(given, notes)
        if check_units and self.preprocessor.checks_units:
            assert isinstance(features, np.ndarray)
            if len(features) > 1:
                self.preprocessor.check_units(raw)
            elif np.abs(features).max(initial=0) >= BEYOND or not self.preprocessor.columns:
                self.preprocessor.check_units(self.preprocessor.rows(given))  # an ordinary single row is spared this
        smooth = self.preprocessor.sequence.smooth if self.preprocessor.sequence else 0
        outputs = _in_parts(self.tuned.predict, features, smooth)
        answers: dict[Any, Any] = self.target.answers(outputs, threshold)
        if coverage is not None:
            answers |= self.target.within(self.target.in_units(outputs), self.calibrated().allowed_miss(coverage))
        if explain is not None:
            answers.update(self._reasons(features, self.target.explained(outputs, threshold), explain).items())
        ids = self.preprocessor.ids(raw)
        index = raw.index if isinstance(raw, pd.DataFrame) else None
        return frame_of([*_named_columns(ids), *answers.items()], index)

    def embed(self, raw: Any, layer: int | None = None, *, notes: Notes | None = None) -> pd.DataFrame:
        """The id and one `f<unit>` column per unit of that layer (from 1), or of the top one."""
        if layer is not None and not self.stack.layers:
            raise InputError(f"There is no layer {layer}: this model has no layers. Leave it out to get the inputs.")
        if layer is not None and not 1 <= layer <= len(self.stack.layers):
            raise InputError(f"There is no layer {layer}: this model has layers 1 to {len(self.stack.layers)}.")
        raw, features = self._read(raw, notes)
        codes = _in_parts(lambda part: self.network.encode(part, layer), features)
        return self._beside_rows(raw, pd.DataFrame(codes).add_prefix("f"))

    def score(
        self, raw: Any, *, false_alarms: float | None = None, explain: int | None = None, notes: Notes | None = None
    ) -> pd.DataFrame:
        """What names each row, and then `anomaly`, `p_value` and `alarm`. A higher score is more unusual.

        `false_alarms` is the share of normal rows that may raise one. `explain` adds that many columns or channels.
        """
        return self.inspect(raw, false_alarms=false_alarms, explain=explain, notes=notes, with_maps=False)[0]

    def inspect(
        self,
        raw: Any,
        *,
        false_alarms: float | None = None,
        explain: int | None = None,
        notes: Notes | None = None,
        with_maps: bool = True,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """What `score` gives, and each photo's map, as [rows, down, across] in the units of the scores."""
        detector = self.detector
        if detector is None and (false_alarms is not None or explain is not None or with_maps):
            raise InputError("This version has only a bare score, with no alarms, reasons or maps. Train a new one.")
        if detector and with_maps and not detector.has_maps:
            raise InputError("Maps need photos, the task anomaly, and a `hub` layer or layers with `patch`.")
        threshold = detector and detector.alarms.threshold(false_alarms)
        raw, features = self._read(raw, notes)
        coding = self.preprocessor.coding
        if detector and coding.kind == "array" and not coding.layout.image and isinstance(features, np.ndarray):
            features = coding.with_wild_values(features, raw, self.preprocessor.reading)
        maps = np.empty((0, 0, 0))
        if detector and with_maps:
            assert isinstance(features, np.ndarray)
            found = detector.inspect(torch.tensor(features))
            scores, maps = found.scores.numpy(), np.asarray(found.maps)
        else:
            scores = self._scores(raw, features)
        answers: dict[Any, Any] = {"anomaly": scores}
        if detector:
            answers |= {"p_value": detector.alarms.p_values(scores), "alarm": scores > threshold}
        if detector and explain is not None:
            blame = _in_parts(detector.blame, features)
            if coding.kind == "table" and blame.shape[1] == coding.layout.width and not self.preprocessor.sequence:
                blame = self.preprocessor.unfamiliar(raw).blamed(blame)
            answers.update(culprits(blame, self.preprocessor, self.stack, explain).items())
        index = raw.index if isinstance(raw, pd.DataFrame) else None
        names = self.preprocessor.names_of(raw) if detector else self.preprocessor.ids(raw)
        return frame_of([*_named_columns(names), *answers.items()], index), maps

    def events(self, scores: pd.DataFrame) -> pd.DataFrame:
        """The start, end and peak of each run of alarms in what `score` gave for some recordings."""
        if self.preprocessor.sequence is None or self.detector is None:
            raise InputError("Events are runs of alarms in a recording, and this model gives none.")
        return events_in(scores, self.preprocessor)

    def _scores(self, raw: Raw, features: np.ndarray | Recorded) -> np.ndarray:
        anomaly = self.detector.score if self.detector else self.network.anomaly
        if isinstance(features, Recorded) or self.preprocessor.photos:  # each reading gets its window's score
            return _in_parts(anomaly, features)
        return self.preprocessor.unfamiliar(raw).score(features, lambda rows: _in_parts(anomaly, rows))

    def answer(
        self, raw: Any, method: str | None = None, *, notes: Notes | None = None, **options: Any
    ) -> pd.DataFrame:
        """Call the method that a request names, or else the main one, with the options that are not None."""
        methods: dict[str, Callable[..., pd.DataFrame]] = {
            "predict": self.predict,
            "embed": self.embed,
            "score": self.score,
        }
        method = self.main_method if method is None else method
        if method not in methods:
            raise InputError(f"The method is one of: {', '.join(methods)}.")
        options = {name: value for name, value in options.items() if value is not None}
        if misplaced := [name for name in options if name not in _OPTIONS[method]]:
            raise InputError(f"{', '.join(misplaced)} can't go with the method {method}.")
        return methods[method](raw, notes=notes, **options)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for number, layer in enumerate(self.stack.layers, start=1):
            (folder / f"layer-{number}.safetensors").write_bytes(layer.to_bytes())
        if self.tuned:
            tensors = {name: tensor.contiguous().clone() for name, tensor in self.tuned.tensors().items()}
            (folder / "finetuned.safetensors").write_bytes(safetensors.torch.save(tensors))
        if self.calibration:
            self.calibration.save(folder)
        if self.detector:
            (folder / DETECTOR).write_bytes(self.detector.to_bytes())
        description = _Description(
            format=FORMAT,
            layers=len(self.stack.layers),
            preprocessor=self.preprocessor,
            target=self.target,
            finetune=self.tuned.settings if self.tuned else None,
            classes=len(self.tuned.task.classes) if self.tuned and self.tuned.task else None,
        )
        (folder / "model.json").write_text(description.model_dump_json(), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "Model":
        stored = json.loads((folder / "model.json").read_bytes())
        if stored["format"] > FORMAT:
            raise InputError(f"This model has format {stored['format']}, from a newer release. Upgrade Greedy.")
        described = _Description.model_validate(stored)
        paths = [folder / f"layer-{number + 1}.safetensors" for number in range(described.layers)]
        stack = Stack(tuple(load_layer(path.read_bytes()) for path in paths))
        tuned = None
        if described.finetune:
            tensors = safetensors.torch.load((folder / "finetuned.safetensors").read_bytes())
            task = None if described.classes is None else described.target
            tuned = restore(described.finetune, stack, task, tensors)
        detector = None
        if (folder / DETECTOR).exists():
            detector = Detector.from_bytes((folder / DETECTOR).read_bytes(), stack, described.preprocessor.layout)
        return Model(described.preprocessor, stack, tuned, described.target, Calibration.load(folder), detector)

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            raise InputError(
                "A coverage needs scores on labels that the model didn't learn from, and this version kept none. "
                "Train a new version, with test rows or with data.folds above 0."
            )
        return self.calibration

    def _reasons(
        self, features: np.ndarray | Recorded, explained: Callable[[np.ndarray], np.ndarray], count: int
    ) -> pd.DataFrame:
        """The columns that moved each row's answer."""
        coding = self.preprocessor.coding
        if isinstance(features, Recorded):
            raise InputError("An explanation names a row's cells, and this model takes windows. Leave out explain.")
        if coding.kind != "table":
            raise InputError("An explanation names a table's columns, and this model takes arrays. Leave out explain.")

        def measure(rows: np.ndarray) -> np.ndarray:
            assert self.tuned is not None and self.target is not None
            return explained(self.target.in_units(_in_parts(self.tuned.predict, rows)))

        return reasons(measure, features, coding, count)

    def _read(self, data: Any, notes: Notes | None) -> tuple[Raw, np.ndarray | Recorded]:
        """The data as raw rows, and their features."""
        if notes is not None:
            features = features_of_row(data, self.preprocessor, notes)
            if features is not None:
                return without_features(data, self.preprocessor), features
            raw = self.preprocessor.rows(data, notes)
            if self.preprocessor.sequence:
                return raw, self.preprocessor.recorded(raw, notes)
            features = self.preprocessor.transform(raw, notes)
            if self.stack.embedding and len(features):
                self.stack.embedding.note(torch.from_numpy(features), notes)
            return raw, features
        notes = Notes()
        read = self._read(data, notes)
        for note in notes:
            log.warning("%s", note)
        return read

    def _beside_rows(self, raw: Raw, answers: pd.DataFrame) -> pd.DataFrame:
        """The answers with their rows' ids and index."""
        ids = self.preprocessor.ids(raw)
        if ids is not None:
            answers = pd.concat([ids, answers], axis=1)
        return answers.set_axis(raw.index) if isinstance(raw, pd.DataFrame) else answers


def _named_columns(ids: pd.Series | pd.DataFrame | None) -> list[tuple[Any, pd.Series]]:
    if isinstance(ids, pd.Series):
        return [(ids.name, ids)]
    return [] if ids is None else list(ids.items())


def _in_parts(function: Callable[[Tensor], Tensor], features: np.ndarray | Recorded, smooth: int = 0) -> np.ndarray:
    if isinstance(features, Recorded):
        return features.by_reading(lambda windows: _in_parts(function, windows), smooth)
    if not len(features):  # some layers can't take no rows, so a blank one shows how wide the answer is
        return function(torch.zeros(1, features.shape[1]))[:0].numpy()
    if len(features) <= CHUNK_ROWS:
        return function(torch.tensor(features)).numpy()
    parts = torch.tensor(features).split(CHUNK_ROWS)
    return torch.cat([function(part) for part in parts]).numpy()
