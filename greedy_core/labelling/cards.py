"""Each row as a person needs it, to label it."""

import base64
import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from ..features.preprocess import Preprocessor
from ..modalities import modality_of
from ..readers.labels.keys import KEY
from ..readers.labels.label_columns import ROW, SUGGESTED
from ..readers.labels.label_tables import LABEL
from ..readers.labels.stretches import END, START
from ..readers.notes import Notes
from ..readers.photos.image_files import read_whole_image
from ..readers.sound.sound_files import decode
from ..readers.tables.spelling import spell

PHOTO_SIDE = 900  # pixels
MOST_SOUND_BYTES = 50_000_000  # in one page
MOST_FIELDS = 200
SOUND_TYPES = {".flac": "audio/flac", ".mp3": "audio/mpeg", ".ogg": "audio/ogg"}


@dataclass(frozen=True)
class Card:
    cells: dict[str, str]  # its line of the table, but for the label
    caption: str
    fields: list[tuple[str, str]] = field(default_factory=list)  # the columns to read
    image: str = ""  # a data address, as is the sound
    sound: str = ""
    legend: Sequence[tuple[str, str]] = ()


def cards_of(
    table: pd.DataFrame, features: np.ndarray, files: Sequence[Path | None], preprocessor: Preprocessor, notes: Notes
) -> list[Card]:
    """`files` are the rows' photos or sounds, where they have any."""
    modality = modality_of(preprocessor.layout)
    has_originals = preprocessor.photos is not None and all(files)
    pictures = [] if has_originals else modality.pictures_to_label(torch.from_numpy(features), preprocessor)
    naming = [name for name in table if name in ("file", START, END, preprocessor.id) or _places(name, preprocessor)]
    cards = []
    room = MOST_SOUND_BYTES
    for row, (line, file) in enumerate(zip(table.drop(columns=LABEL).to_dict("records"), files, strict=True)):
        cells = {str(name): "" if pd.isna(cell) else spell(cell) for name, cell in line.items()}
        caption = " · ".join(f"{name} {cells[name]}" for name in naming) or f"row {cells[ROW]}"
        if preprocessor.photos and file and has_originals:
            cards.append(Card(cells, caption, image=_photo(read_whole_image(file, preprocessor.photos))))
        elif pictures:
            sound = _sound(file, cells) if file and preprocessor.clips and room > 0 else ""
            room -= len(sound)
            notes.tally("The page has no room for more sound, so some clips have no player", bool(file and not sound))
            cards.append(Card(cells, caption, image=pictures[row].source, sound=sound, legend=pictures[row].legend))
        else:
            fields = [(name, cell) for name, cell in cells.items() if name not in (ROW, KEY, SUGGESTED, *naming)]
            cards.append(Card(cells, caption, fields[:MOST_FIELDS] or _numbers(features[row], preprocessor)))
    return cards


def _places(name: str, preprocessor: Preprocessor) -> bool:
    return preprocessor.sequence is not None and name in (preprocessor.sequence.group, preprocessor.sequence.by)


def _numbers(features: np.ndarray, preprocessor: Preprocessor) -> list[tuple[str, str]]:
    """An array's row, which has no columns in the table."""
    values = np.asarray(preprocessor.inverse(features[None])).ravel()[:MOST_FIELDS]
    return [(f"x{place}", f"{value:.4g}") for place, value in enumerate(values)]


def _photo(pixels: np.ndarray) -> str:
    photo = Image.fromarray(pixels)
    photo.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
    content = io.BytesIO()
    kind = "png" if max(photo.size) <= PHOTO_SIDE // 4 else "jpeg"
    photo.save(content, kind, quality=88)
    return _address(f"image/{kind}", content.getvalue())


def _sound(file: Path, cells: dict[str, str]) -> str:
    """The whole clip, or the stretch of it that is to be labelled."""
    if START not in cells:
        return _address(SOUND_TYPES.get(file.suffix.lower(), "audio/wav"), file.read_bytes())
    samples, rate = _samples(file)
    stretch = samples[round(float(cells[START]) * rate) : round(float(cells[END]) * rate)]
    content = io.BytesIO()
    with wave.open(content, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes((stretch.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return _address("audio/wav", content.getvalue())


def _samples(file: Path) -> tuple[np.ndarray, int]:
    first = decode(file)[0]
    return first.channels.mean(axis=1), first.rate


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
