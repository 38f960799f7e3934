"""Scoring rows into a file, with a map for each photo or a list of a recording's events beside it."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from greedy_core.drawing.images import at_size, with_heat
from greedy_core.errors import InputError
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from greedy_core.readers.photos.image_files import read_whole_image
from greedy_core.readers.raw import Raw
from greedy_core.readers.write import replacing, write_rows
from greedy_infra.store import Store

from ..versions.registered import outputs, refuse_to_overwrite


def write_scores(
    store: Store, model: Model, data: str, output: Path, maps: Path | None = None, **options: Any
) -> dict[str, Any]:
    """Write the scores, and say what was found. The options are those of `Model.score`."""
    if maps and Path(data).is_dir() and maps.resolve().is_relative_to(Path(data).resolve()):
        raise InputError(f"{maps} is inside {data}, so its pictures would be read as data.\nChoose another folder.")
    scorer = _Scorer(model, options, maps)
    method = scorer.with_maps if maps else partial(model.score, **options)
    refuse_to_overwrite(data, output)
    scores: Iterator[pd.DataFrame] = map(scorer.counted, outputs(store, model, method, data, in_turn=maps is not None))
    if output.suffix.lower() == ".npy":  # which holds numbers alone, so it gets nothing that names the rows
        scores = (frame.loc[:, "anomaly":] for frame in scores)
    result: dict[str, Any] = {"rows": write_rows(scores, output), "output": str(output)}
    if model.detector:
        rate = options.get("false_alarms") or model.detector.alarms.usual_rate
        result |= {"alarms": scorer.alarms, "false_alarms": rate}
    if scorer.events:
        events = pd.concat(scorer.events)
        path = output.with_name(f"{output.stem}.events.csv")
        write_rows([events], path)
        result |= {"events": _records(events), "events_output": str(path)}
    return result


@dataclass
class _Scorer:
    """Keeps count of the alarms and events, and writes any maps."""

    model: Model
    options: dict[str, Any]
    maps: Path | None
    alarms: int = 0
    events: list[pd.DataFrame] = field(default_factory=list)
    stems: set[str] = field(default_factory=set)  # of the maps so far

    def with_maps(self, raw: Raw, notes: Notes) -> pd.DataFrame:
        scores, maps = self.model.inspect(raw, notes=notes, **self.options)
        for row, heat in enumerate(maps):
            self._write_map(raw, row, heat, scores["anomaly"].iloc[row])
        return scores

    def counted(self, scores: pd.DataFrame) -> pd.DataFrame:
        if self.model.detector:
            self.alarms += int(scores["alarm"].sum())
            if self.model.preprocessor.sequence:
                self.events.append(self.model.events(scores))
        return scores

    def _write_map(self, raw: Raw, row: int, heat: np.ndarray, score: float) -> None:
        assert self.maps is not None and self.model.detector is not None
        preprocessor = self.model.preprocessor
        if preprocessor.photos and getattr(raw, "paths", None):
            photo = read_whole_image(raw.paths[row], preprocessor.photos)
            name = raw.names[row]
        else:
            photo = preprocessor.transform(raw[row : row + 1]).reshape(preprocessor.layout.image or ())
            name = str(len(self.stems))
        stem = str(PurePosixPath(name).with_suffix(""))
        stem = name if stem in self.stems else stem  # a.jpg beside a.png
        self.stems.add(stem)

        heat = at_size(heat, photo.shape[:2])
        values = io.BytesIO()
        np.save(values, heat)
        threshold = self.model.detector.alarms.threshold(self.options.get("false_alarms"))
        picture = with_heat(photo, heat, score - threshold)
        for suffix, content in ((".npy", values.getvalue()), (".map.png", picture)):
            with replacing(self.maps / (stem + suffix)) as file:
                file.write(content)


def _records(events: pd.DataFrame) -> list[dict[str, Any]]:
    """As JSON can hold them."""
    as_text = {name: str for name, dtype in events.dtypes.items() if dtype.kind not in "iuf"}
    return events.astype(as_text).to_dict("records")
