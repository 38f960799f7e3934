"""The page that shows which images or clips to label."""

import base64
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ..drawing.images import image_grid
from ..drawing.parts import Picture, Section
from ..features.preprocess import Preprocessor
from ..modalities import modality_of
from .page import Page

PICTURE_PIXELS = 256
SOUND_TYPES = {".flac": "audio/flac", ".mp3": "audio/mpeg", ".ogg": "audio/ogg"}


def labelling_page(
    model: str, rows: Tensor, preprocessor: Preprocessor, captions: Sequence[str], sounds: Sequence[Path | None]
) -> str:
    """One self-contained HTML page, with a picture of each row over its caption, and a player for any sound."""
    modality = modality_of(preprocessor.layout)
    pictures = [
        Picture(image_grid(image[None], width=PICTURE_PIXELS), caption, pixels=True, sound=_address(sound))
        for image, caption, sound in zip(modality.as_images(rows, preprocessor), captions, sounds, strict=True)
    ]
    text = f"The most useful come first. {modality.about_images}"
    section = Section(f"{len(pictures):,} {modality.noun}", text, pictures, dense=True)
    return Page(title="What to label next", subtitle=f"Chosen by {model}", sections=[section]).html()


def _address(file: Path | None) -> str:
    if file is None:
        return ""
    media_type = SOUND_TYPES.get(file.suffix.lower(), "audio/wav")
    return f"data:{media_type};base64,{base64.b64encode(file.read_bytes()).decode()}"
