"""The `data` section of a spec."""

from typing import Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from ..disturbances.named import Disturbances
from ..errors import InputError
from ..features.schema import ColumnType
from ..features.sequence import SequenceSpec
from ..readers.labels.tags import name_of_flags, tags_in
from ..readers.reading import Reading, Text
from ..readers.sound.recordings import FILE, TIME
from ..task import task_named
from ..task.multilabel import Multilabel

FOLDS = 5
CONTEXT = 11  # the frames of audio that a prediction for the middle one goes by


class DataSpec(Reading):
    root: str = Field(".", description="a folder, or an s3:// or https:// prefix")
    train: str = Field(min_length=1, description="a file, a folder or a glob")
    target: Text | None = Field(None, description="the column that holds the labels")
    labels: str | None = Field(None, description="a file of labels, in the order of the rows or joined by id")
    id: Text | None = Field(None, description="the column that names each row; never a feature")
    group: Text | None = Field(None, description="rows that share it stay on one side of every split; never a feature")
    sequence: SequenceSpec | None = Field(None, description="for a table with a row per reading")
    task: str | None = None
    test: str | None = Field(None, description="test rows; without them, a stable split of train")
    test_fraction: float = Field(0.1, ge=0, lt=1)
    test_labels: str | None = None
    folds: int = Field(FOLDS, ge=0, le=100)
    label_budget: int | None = Field(None, ge=1, description="use only this many labels, validation included")
    types: dict[Text, ColumnType] = Field({}, description="column types, where the inferred one is wrong")
    shape: tuple[PositiveInt, ...] | None = Field(
        None, min_length=1, max_length=3, description="what a row of an array is, channels last"
    )
    disturbances: Disturbances | None = Field(None, description="changes to a row that keep its label")

    @model_validator(mode="before")
    @classmethod
    def _flags_are_one_target(cls, data: Any) -> Any:
        names = data.get("target") if isinstance(data, dict) else None
        if not isinstance(names, list | tuple) or not names:
            return data
        names = [str(name) for name in names]
        if len(names) == 1:
            return data | {"target": names[0]}
        if odd := [name for name in names if tags_in(name) != [name]]:
            raise ValueError(f'a tag can\'t be named "{odd[0]}". Rename that column')
        if data.get("task") not in (None, Multilabel.name):
            raise ValueError(f"several targets are flags, so the task is {Multilabel.name}. Or name one target")
        return data | {"target": name_of_flags(names), "flag_columns": names, "task": Multilabel.name}

    @field_validator("task")
    @classmethod
    def _is_known(cls, task: str | None) -> str | None:
        return task and task_named(task).name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds == 1:
            raise ValueError("one fold would leave no label to train on. Set folds to 2 or more, or to 0 for none")
        if self.test_labels and not self.test:
            raise ValueError("test_labels needs test, the rows that they label")
        if self.id is not None and self.id == self.target:
            raise ValueError("id and target name the same column")
        if self.target in self.placing:
            raise ValueError(f'"{self.target}" is the target, so group and sequence must name other columns')
        return self

    @property
    def raises_alarms(self) -> bool:
        return self.task is not None and task_named(self.task).raises_alarms

    @property
    def reading(self) -> Reading:
        settings: dict[str, Any] = {name: getattr(self, name) for name in Reading.model_fields}
        return Reading(**settings)

    @property
    def ignored(self) -> list[str]:
        """The columns that are left out of the features and of a row's hash."""
        typed = [name for name, kind in self.types.items() if kind == "ignore"]
        return [*typed, self.group] if self.group else typed

    @property
    def placing(self) -> list[str]:
        """The columns that say where a row belongs: its group, its recording and its time. None is a feature."""
        return [*filter(None, [self.group]), *(self.sequence.columns if self.sequence else [])]

    def for_frames(self, window: int | None = None) -> Self:
        """These settings for audio that is read as a table of frames. `window` is used if they give none."""
        sequence = self.sequence or SequenceSpec(window=window or CONTEXT)
        misfits = {
            "shape": self.shape,
            "id": self.id,
            "types": self.types,
            "sequence.by": sequence.by not in (None, FILE),
            "sequence.time": sequence.time not in (None, TIME),
        }
        for setting, is_set in misfits.items():
            if is_set:
                raise InputError(
                    f"data.{setting} doesn't apply to audio that is read frame by frame. Remove it. "
                    "data.sequence.window says how many frames the model sees at once."
                )
        sequence = sequence.model_copy(update={"by": FILE, "time": TIME})
        return self.model_copy(update={"sequence": sequence, "types": {FILE: "ignore"}})

    def locations(self) -> dict[str, str]:
        """The settings that name files, such as {"train": "train.csv"}."""
        return {key: value for key in ("train", "labels", "test", "test_labels") if (value := getattr(self, key))}
