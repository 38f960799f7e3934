"""Reading a request's body: the rows that it holds, and what is asked of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from greedy_core.datasets.read import read_rows
from greedy_core.errors import InputError
from greedy_core.features.preprocess import Preprocessor
from greedy_core.readers.notes import Notes
from greedy_core.readers.raw import listed

JSON = "application/json"
FILE_NAMES = {"text/csv": "body.csv", "application/vnd.apache.parquet": "body.parquet"}
MEDIA_TYPES = (JSON, *FILE_NAMES)
_ROW_KEYS = ("dataframe_records", "dataframe_split", "inputs", "instances")


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Params(_Strict):
    """The arguments of `Model.answer`."""

    method: Literal["predict", "embed", "score"] | None = None
    threshold: float | None = None
    coverage: float | None = None
    explain: int | None = None
    false_alarms: float | None = None


class _Split(_Strict):
    """A table as pandas writes it with `orient="split"`."""

    data: list[Any]
    columns: list[str | int] | None = None
    index: list[Any] | None = None

    def rows(self) -> list[Any]:
        if self.columns is None:
            return self.data
        if len(set(self.columns)) < len(self.columns):
            raise InputError("dataframe_split: two columns have the same name. Rename one.")
        for number, row in enumerate(self.data):
            if not isinstance(row, list) or len(row) != len(self.columns):
                raise InputError(f"dataframe_split, row {number}: give a list of {len(self.columns)} cells.")
        return [dict(zip(self.columns, row, strict=True)) for row in self.data]


class _Body(_Strict):
    dataframe_records: list[Any] | None = None
    dataframe_split: _Split | None = None
    inputs: Any = None
    instances: list[Any] | None = None
    params: Params | None = None


_KEYS = {"The body": _Body.model_fields, "params": Params.model_fields, "dataframe_split": _Split.model_fields}


@dataclass(frozen=True)
class Question:
    chunks: Iterable[Any]  # of rows, in any form that a model takes
    params: Params


def read_body(content: bytes, media_type: str, preprocessor: Preprocessor, notes: Notes) -> Question:
    """`media_type` is one of `MEDIA_TYPES`. Whatever is wrong with the body is an InputError."""
    if media_type == JSON:
        return _read_json(content)
    return Question(_read_file(content, FILE_NAMES[media_type], preprocessor, notes), Params())


def _read_json(content: bytes) -> Question:
    try:
        body = _Body.model_validate_json(content)
    except ValidationError as error:
        raise _explained(error) from None
    given = [getattr(body, key) for key in _ROW_KEYS if getattr(body, key) is not None]
    if len(given) != 1:
        raise InputError(f"The body must hold its rows under exactly one of {listed(_ROW_KEYS)}.")
    rows = given[0].rows() if isinstance(given[0], _Split) else given[0]
    return Question([rows], body.params or Params())


def _explained(error: ValidationError) -> InputError:
    """The first fault, without the part of the body that pydantic would quote."""
    fault = error.errors()[0]
    path = [str(step) for step in fault["loc"]]
    if fault["type"] != "extra_forbidden":
        return InputError(f"{'.'.join(path) or 'The body'}: {fault['msg']}.")
    *parents, key = path
    place = ".".join(parents) or "The body"
    return InputError(f"{place}: {listed([key])} is not known. The keys are {listed(_KEYS[place])}.")


def _read_file(content: bytes, name: str, preprocessor: Preprocessor, notes: Notes) -> Iterator[Any]:
    """Read the body as `greedy predict` reads a file, except that text is UTF-8 whatever the training files were."""
    reading = preprocessor.reading.model_copy(update={"encoding": "utf-8"})
    with TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(content)
        for raw, _ in read_rows([path], preprocessor.model_copy(update={"reading": reading}), notes=notes):
            yield raw
