"""The settings that say how files are written."""

import codecs
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from ..config import Config, is_unset
from . import limits

# YAML reads `target: 15` and `missing: [-999]` as numbers.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
Side = Annotated[int, Field(ge=1, le=limits.IMAGE_SIDE)]


class Reading(Config):
    """How the files are written. A model keeps this, and reads new files the same way."""

    columns: tuple[Text, ...] | None = Field(None, min_length=1, description="names, for a file with no header row")
    missing: tuple[Text, ...] = Field((), description="more ways to write a gap")
    keep_labels: tuple[Text, ...] = Field(
        (), description="real labels that look like no label, such as NA or -1", exclude_if=lambda labels: not labels
    )
    flag_columns: tuple[Text, ...] = Field((), description="data.target, if it is a list", exclude_if=lambda x: not x)
    decimal: Literal[".", ","] | None = Field(None, description="the decimal mark, where numbers hold commas")
    date_order: Literal["day_first", "month_first"] | None = Field(None, description="how to read 01/02/2024")
    encoding: str = Field("utf-8", description="of text files")
    image_size: tuple[Side, Side] | None = Field(None, description="height and width that images are resized to")
    longest_side: Side | None = Field(None, description="that larger images are shrunk to", exclude_if=is_unset)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'"{name}" is not a text encoding; try utf-8, cp1252 or utf-16') from None
        return codecs.lookup(name).name
