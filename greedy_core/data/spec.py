"""The `data` section of a spec."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..config import Config
from . import limits

# YAML reads `target: 15` and `missing: [-999]` as numbers.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)]
Side = Annotated[int, Field(ge=1, le=limits.IMAGE_SIDE)]
Task = Literal["classification", "regression"]
ColumnType = Literal["number", "category", "flag", "date", "ignore"]


class Reading(Config):
    """How the files are written. A model keeps this, and reads new files the same way."""

    columns: tuple[Text, ...] | None = Field(None, min_length=1, description="names, for a file with no header row")
    missing: tuple[Text, ...] = Field((), description="more ways to write a gap")
    decimal: Literal[".", ","] | None = Field(None, description="the decimal mark, where numbers hold commas")
    date_order: Literal["day_first", "month_first"] | None = Field(None, description="how to read 01/02/2024")
    encoding: str = Field("utf-8", description="of text files")
    image_size: tuple[Side, Side] | None = Field(None, description="height and width that images are resized to")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'"{name}" is not a text encoding; try utf-8, cp1252 or utf-16') from None
        return codecs.lookup(name).name


class DataSpec(Reading):
    root: str = Field(".", description="a folder, or an s3:// or https:// prefix")
    train: str = Field(min_length=1, description="a file, a folder or a glob")
    target: Text | None = Field(None, description="the column that holds the labels")
    labels: str | None = Field(None, description="a file of labels, in the order of the rows or joined by id")
    id: Text | None = Field(None, description="the column that names each row; never a feature")
    task: Task | None = None
    test: str | None = Field(None, description="test rows; without them, a stable split of train")
    test_fraction: float = Field(0.1, ge=0, lt=1)
    test_labels: str | None = None
    label_budget: int | None = Field(None, ge=1, description="use only this many labels, validation included")
    types: dict[Text, ColumnType] = Field({}, description="column types, where the inferred one is wrong")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.test_labels and not self.test:
            raise ValueError("test_labels needs test, the rows that they label")
        if self.id is not None and self.id == self.target:
            raise ValueError("id and target name the same column")
        return self

    @property
    def reading(self) -> Reading:
        settings: dict[str, Any] = {name: getattr(self, name) for name in Reading.model_fields}
        return Reading(**settings)

    def locations(self) -> dict[str, str]:
        """The settings that name files, such as {"train": "train.csv"}."""
        return {key: value for key in ("train", "labels", "test", "test_labels") if (value := getattr(self, key))}
